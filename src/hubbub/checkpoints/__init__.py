"""A model between two steps, as data that either engine can load.

file                   the container, and its version
names                  classes and functions, by name
encoder, decoder       any value, with its sharing and its cycles
arrays, sets           views and orders, which copying would lose
pickling               what is not data
outside, uses          globals and class attributes, which are not stored, and so must not change
attributes             those of any object
agents, spaces, rows   the parts of a model that are stored in bulk
state                  the whole
"""
