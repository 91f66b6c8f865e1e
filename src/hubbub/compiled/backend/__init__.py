"""From the typed language of the kernels and the generated code to machine code.

codegen      the language, and its statements and expressions as LLVM IR
arithmetic   its operators and built-in functions
outlining    splits long functions
ir           its types, and the writing of instructions
cpython      calls from Python into machine code, and back
host         all that is particular to this computer: optimising, emitting and loading
cache        where object code is kept between processes
"""
