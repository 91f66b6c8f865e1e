"""Machine code that all models share: rows, rosters, lists, draws and the spaces' indexes.

The kernels are in the language that backend/codegen.py describes, and never run as Python.
Everything here takes plain numbers. An address is an int; `w` is always that of the World.
Python owns all memory, and native code asks for more through `host`.
"""
