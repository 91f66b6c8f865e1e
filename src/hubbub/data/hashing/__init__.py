"""Turns a model's values into bytes, for the fingerprint.

flat.py      spells out numbers, text and trees of containers. Its bytes never change
contents.py  says what any object holds, and which objects are foreign
graph.py     hashes objects by those contents, however they refer to each other
"""
