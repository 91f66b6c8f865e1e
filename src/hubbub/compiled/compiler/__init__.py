"""Translates agents' methods into the typed language that backend/ lowers.

`translate` reads each method with the types of its arguments known, and writes a function on
plain ints, floats and bools. Every value is a run of such parts. Where a type is only learned
further down (in a loop, say), it is noted as a hint and the whole program is read again.

source, hooks            find the user's code
types, values, program   what is known about values, and about the whole
builder, flow, convert   write code, branches and loops
mixed                    numbers whose class is known only at run time

Python's syntax:
statements, expressions, matching, exceptions, iteration, attributes, calls
operators, comparisons   and special, for those that the user's tuples, events and enums define
containers, indexing     items; dicts and dict_prelude, for the dicts and sets that stay in a turn
class_tests              `type` and `isinstance`
functions                which calls are written out in place, and which stay calls

What it can call:
library                  chooses among the following
built_ins, maths, prelude    written out as machine code
standard, standard_prelude   the parts of the standard library that run as they are
python_calls             functions that are marked with `@hb.python`

NumPy:
arrays, ufuncs           arrays as values, and elementwise operations
numpy_calls, numpy_prelude   functions and methods that are written out; by_numpy has the rest

State:
inputs, inferred, references   attributes of the model and of agents; holdings has their types
objects, unboxing              to Python's own objects, and back
object_operations, dispatch, instances   those objects' operators, attributes and methods

hubbub's own:
framework, births, mail, sending, spaces, grids, boxes, networks
turns                    what a turn is made of
routines, effects, headroom, agent_sets   the model's own code: what it changes, its ints, its sets
deferred                 what a simultaneous turn leaves to the commit
prefetch                 what large models fetch ahead of their turns
"""
