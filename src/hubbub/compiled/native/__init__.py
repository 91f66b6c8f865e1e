"""Machine code that all models share: rows, rosters, lists, draws and the spaces' indexes.

Everything here takes plain numbers. An address is an int; `w` is always that of the World.
Python owns all memory, and native code asks for more through `host`.
"""
