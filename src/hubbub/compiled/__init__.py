"""The compiled engine: agents in native memory, and their methods in machine code.

engine                          `CompiledEngine`, which holds the following
store, schedule, queue          its parts; rosters and indexes are what the store makes
memory, fields                  native memory; the fields' columns

compiler/, backend/, native/    Python to a typed language; that to machine code; shared kernels
programs, linker                find or make a model's machine code; connect it and call it
callbacks, numpy_api, copies    what that code needs of Python and of NumPy
spaces/                         each kind of space: its native index, and how its methods compile
searches                        the memory in which machine code finds paths
limits                          errors that only this engine raises

proxies, attribute_store        an agent's Python object, and its undeclared attributes
access, plans                   let machine code take over the usual uses of that object
object_table, departed          for turns that work on Python's objects

model_code, arguments, rerouting, measuring            compile the model's own methods and metrics
simultaneous, lanes, lane_mail, lane_objects, commit   the "simultaneous" schedule
report, sampler, loop_watch, activity                  `hb.explain`, profiling, warnings, progress
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from hubbub.core.engine import engine_of
from hubbub.core.protocols import SpaceLike, index_of

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine
    from hubbub.compiled.indexes import NativeIndex

# `engine_of` and `index_of`, for what is known to be on this engine.
native_engine = cast(Callable[[object], "CompiledEngine"], engine_of)
native_index = cast(Callable[[SpaceLike], "NativeIndex"], index_of)
