"""A model between two steps, as data that either engine can load.

file                   the container, and its version
names                  classes and functions, by name
encoder, decoder       any value, with its sharing and its cycles
agents, spaces, rows   the parts of a model that are stored in bulk
state                  the whole
"""
