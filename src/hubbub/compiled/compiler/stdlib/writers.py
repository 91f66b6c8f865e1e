"""What the tables of primitives hold.

A *writer* stands for a function or method that the user's code calls. It takes the Builder, and
then a Value for each argument, so its signature says which calls it accepts. It emits the code
for the call, and returns the result.
"""

import inspect
from collections.abc import Callable, Sequence

from hubbub.compiled.compiler.typesystem.values import Value

Writer = Callable[..., Value | None]
Function = Callable[..., object]  # one that Python runs, or whose source the compiler reads
Keywords = dict[str, Value]


def takes(function: Function, positional: Sequence[object], keywords: Keywords) -> bool:
    try:
        inspect.signature(function).bind(*positional, **keywords)
    except TypeError:
        return False
    return True
