"""The compiled engine: agents in native memory, and their methods in machine code."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from hubbub.core.engine import engine_of

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

native_engine = cast(Callable[[object], "CompiledEngine"], engine_of)
