"""A model between two steps, as data that either engine can load.

file                   the container, and its version
names, kinds           classes and functions by name, and declared types
encoder, decoder       any value, with its sharing and its cycles
arrays                 views and orders, which copying would lose
pickling               what is not data
outside, uses          globals and class attributes, which are not stored, and so must not change
agents, spaces, rows   what is stored in columns
state                  the whole
"""
