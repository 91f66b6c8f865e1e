"""Translates agents' methods into the typed language that backend/ lowers.

`translate` reads each method with the types of its arguments known, and writes a function on
plain ints, floats and bools. Every value is a run of such parts. Where a type is only learned
further down (in a loop, say), it is noted as a hint and the whole program is read again.

The folders are not passes. translate.py starts at each turn, and syntax/ walks the code from
there. It hands calls and operations to the four folders after it, and all write through lowering/.

reading/      the user's source
    source, hooks, effects         syntax trees; what the model's code asks for; what it changes
typesystem/   what is known about a value
    types, values, holdings        holdings has the types that attributes can keep
syntax/       Python's statements and expressions
    statements, expressions        a table each, by class of node, which leads to the other files
    calls, functions               binding arguments; which calls are inlined, and which stay calls
    class_tests, special           `type` and `isinstance`; the user's `__add__` and the like
stdlib/       Python's built-ins, containers and standard library
    library, writers               chooses who writes a call; what such a writer is
    python_calls                   functions that are marked with `@hb.python`
    built_ins, maths, prelude      written out as machine code; standard has what runs as it is
    containers, dicts              lists and tuples; the dicts and sets that stay in a turn
numpy/        NumPy
    arrays, indexing, ufuncs       arrays as values, their items, and elementwise operations
    tabled                         whole edge layers and rasters
    numpy_calls, numpy_prelude     functions and methods that are written out; by_numpy has the rest
cpython/      CPython's objects, through its C API
    objects, unboxing              to Python's own objects, and back
    object_operations, dispatch, instances   those objects' operators, attributes and methods
api/          hubbub's own API, mostly a file for each feature
    inputs, inferred, references   attributes of the model and of agents
    dates                          the commonest reads of a calendar, with no objects
    turns, deferred, prefetch      a turn; what it leaves to the commit; what is fetched ahead of it
    routines, headroom, agent_sets   the model's own code, its ints and its sets
lowering/     the output
    program, builder               all of it, and one function of it; a Builder is always `b`
    flow, convert, mixed           branches and loops; conversions; numbers of several classes
"""
