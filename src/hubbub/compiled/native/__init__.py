"""Machine code that all models share: rows, rosters, lists, draws and the spaces' indexes.

The kernels are in the language that backend/codegen.py describes, and never run as Python.
Everything here takes plain numbers. An address is an int; `w` is always that of the World.
Python owns all memory, and native code asks for more through `ask_python`.

layout, intrinsics, requests    shared structures; single instructions; calls back to Python
jit, runtime                    making machine code; the names that generated code can use
rows, rosters, turns            births and deaths; sets of agents; activations and steps
routines, sampling              the model's own code; the profiler's thread
mail, timers, events            messages; those that are delayed; the "event" schedule
partition                       the rows of a partition: its own agents, ghosts and stubs
deferred                        what a simultaneous turn leaves to the commit
chains, grid, lattice, network, continuous         the spaces' indexes
paths, roads, geometry          cheapest paths; travel along them; where things are on a map
bins, coarse, simd              two ways to find who is near in a continuous space
locality                        the order and the prefetching of a large spatial model's turns
lists, hashes, numbers, arrays  a turn's lists and dicts; exact arithmetic; NumPy
python_api, objects, dynamic, instances, heaps     Python's objects in a turn
directory, sweeps               agents' objects in a turn, and letting go of them
handles, plans, accessors, queries                 what Python code calls to use an agent
"""
