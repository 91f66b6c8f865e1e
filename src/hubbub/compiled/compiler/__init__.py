"""Translates agents' methods into the typed language that backend/ lowers.

`translate` reads each method with the types of its arguments known, and writes a function on
plain ints, floats and bools. Every value is a run of such parts. Where a type is only learned
further down (in a loop, say), it is noted as a hint and the whole program is read again.

reading/      the user's source
typesystem/   types and values
syntax/       Python's statements and expressions
stdlib/       Python's built-ins, containers and standard library
numpy/        NumPy
cpython/      CPython's objects, through its C API
api/          hubbub's own API
lowering/     the output: functions, branches, loops and conversions

These are not passes. translate.py starts at each turn and walks the user's code once a reading,
through syntax/. That hands calls and operations to the next four, and all write through lowering/.
"""
