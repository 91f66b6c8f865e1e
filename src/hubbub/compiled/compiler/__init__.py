"""Translates agents' methods into the typed language that backend/ lowers.

`translate` reads each method with the types of its arguments known, and writes a function on
plain ints, floats and bools. Every value is a run of such parts. Where a type is only learned
further down (in a loop, say), it is noted as a hint and the whole program is read again.

source, hooks            find the user's code
types, values, program   what is known about values, and about the whole
mixed                    numbers whose class is known only at run time
special                  the operators that the user's tuples, events and enums define
builder, flow, convert   write code, branches and loops
statements, expressions, operators, attributes, calls, containers, iteration   Python's syntax
functions                which calls are written out in place, and which stay calls
library, maths, framework, prelude                                             what it can call
standard, standard_prelude                                 the library that it calls as it is
dicts, dict_prelude      the dicts and sets that stay within a turn
exceptions               `raise` and `try`
inputs, inferred, holdings   the attributes of the model and of agents, and their types
objects, unboxing        to Python's own objects, and back
object_operations, dispatch, instances   their operators, attributes and methods
spaces, grids, boxes, networks                                                 the spaces' methods
mail, turns              sending, and what a turn is made of
prefetch                 what large models fetch ahead of their turns
deferred                 what a simultaneous turn leaves to the commit
"""
