"""Finds or makes the machine code for a model."""

import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from hubbub.compiled import activity, native_index
from hubbub.compiled.backend.host import MachineCode
from hubbub.compiled.compiler.lowering.program import Program
from hubbub.compiled.compiler.translate import translate
from hubbub.compiled.compiler.typesystem.types import space_type
from hubbub.compiled.native import jit, runtime
from hubbub.core.errors import CompileError
from hubbub.core.python_store import collecting_seldom

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

# A sweep makes thousands of models of one class, and reading the classes again would take
# longer than a small run.
_recent: deque[tuple[object, Program]] = deque(maxlen=64)
_lock = threading.Lock()

# The compiler reads a function where it is called, which takes it up to about 100 calls of its own.
_FRAMES = 4000
_TOO_DEEP = "It nests its loops, branches or calls too deeply to compile."


@contextmanager
def deep_stack() -> Iterator[None]:
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(usual + _FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)


@lru_cache(maxsize=64)
def _machine_code(text: str) -> MachineCode:
    return jit.load_program(text, vars(runtime))


def suits(program: Program, engine: "CompiledEngine") -> bool:
    """Once a model's mail can hold objects, only a program that expects them can read it."""
    has_more = any(name in engine.attributes.names[cls] for cls, name in program.absent)
    return not has_more and (program.uses_objects or engine.objects_in_use is None)


def residents_of(engine: "CompiledEngine") -> list[frozenset[type]]:
    spaces = engine.spaces if len(engine.spaces) > 1 else []
    return [frozenset(native_index(space).classes) for space in spaces]


def candidates(
    engine: "CompiledEngine", classes: set[type], stages: set[str], outgrown: Program | None
) -> Iterator[Program]:
    """Programs that may fit the model, and lastly a new one that does."""
    spaces = [space_type(space) for space in engine.spaces]
    residents, requests = residents_of(engine), engine.code.requests()
    modes = engine.is_event, engine.is_simultaneous, engine.is_split, engine.sampler is not None
    covered = [frozenset(each) for each in (classes, stages, engine.queue.contents, requests)]
    key = type(engine.model), spaces, residents, modes, engine.is_in_container, covered
    for known, program in list(_recent):
        if known == key and program.holds() and suits(program, engine):
            yield program
    with _lock, activity.compiling(), collecting_seldom(), deep_stack():
        blank = Program(engine.model, classes, stages, residents)
        for wanted in (requests, []) if requests else ([],):
            with suppress(IndentationError, RecursionError):
                program = translate(blank, outgrown, wanted)
                program.code = _machine_code(program.text)
                program.refusals |= {it: [_TOO_DEEP] for it in requests if it not in wanted}
                break
        else:
            raise CompileError(
                "An agent's method nests its loops, branches or calls too deeply to compile, where "
                "each elif is one level. Move the inner ones into a method of their own, or turn a "
                "long chain of calls into a loop."
            )
        _recent.appendleft((key, program))
    yield program
