"""From a model's agent classes to the source of one module."""

import ast
import inspect
from contextlib import suppress
from functools import partial
from typing import Any

from hubbub.compiled.compiler import flow, references, turns
from hubbub.compiled.compiler.builder import Block, Builder, Frame, Skipped
from hubbub.compiled.compiler.functions import OWN_NAME
from hubbub.compiled.compiler.hooks import refuse_type_identity
from hubbub.compiled.compiler.instances import is_users_code
from hubbub.compiled.compiler.prefetch import prefetching
from hubbub.compiled.compiler.program import Program, StartOver
from hubbub.compiled.compiler.types import (
    BOXED,
    DYNAMIC,
    NO_PATTERNS,
    Object,
    Table,
    is_pattern,
    space_type,
)
from hubbub.compiled.native.python_api import HAS_USUAL_OBJECTS
from hubbub.core.agent import HOOKS, TURN
from hubbub.core.errors import CompileError
from hubbub.core.types import Maybe, Number, Ref

MAX_READINGS = 60
_COMPILED = ("__init__", "__post_init__", "__init_subclass__")
MOST_REFUSALS = 30  # that one error shows


def translate(
    model: Any,
    classes: set[type],
    stages: set[str],
    residents: list[frozenset[type]],
    outgrown: Program | None,
) -> Program:
    """Raises CompileError. `outgrown` is a program that the same model no longer fits."""
    for uses_objects in (model._engine.objects_in_use is not None, True):
        program = Program(model, classes, stages, residents, uses_objects)
        program.spaces = [space_type(space) for space in model._engine.spaces]
        with suppress(StartOver):
            entry = _settle(program, outgrown)
            break
    if program.uses_objects and not HAS_USUAL_OBJECTS:
        raise CompileError(
            "These agents work on text, collections or other objects, which compiled code can do "
            "only on a usual build of Python, with the GIL. Use one, or engine='python'."
        )
    if program.errors:
        _blame_patterns(program)
        raise _all_refusals(program.errors)
    functions = [text.replace(OWN_NAME, name) for text, name in program.definitions.items()]
    program.text = "\n\n\n".join([*functions, entry]) + "\n"
    program.attributes = {key: program.hint(("attribute", *key)) for key in program.attributes}
    if program.uses_objects:
        _allow_for_callbacks(program)
    program.model, program.hints, program.visited = None, {}, {}  # it outlives the model
    return program


def _settle(program: Program, outgrown: Program | None) -> str:
    for each in outgrown.inputs if outgrown else ():
        # An attribute that flips between types then costs one more compilation, not one a flip.
        if (
            each.name
            and not each.is_declared
            and isinstance(each.type, (Number, Ref, Maybe, Object))
        ):
            program.hints["input", each.key] = (
                DYNAMIC if each.type == BOXED else program.narrowed(each.type)
            )
        if isinstance(each.type, Table):  # and so does a dict that grows
            now = each.read(program.model)
            if isinstance(now, dict) and len(now) != len(each.type.items):
                program.use_objects()
    for _ in range(MAX_READINGS):
        program.begin_reading()
        entry = _write_entry(program)
        if not program.changed:
            return entry
    raise CompileError(
        "The types in these agents' methods do not settle, as when a loop nests a list or "
        "tuple ever deeper. Keep each variable to one type."
    )


def _allow_for_callbacks(program: Program) -> None:
    """Collections and libraries call special methods and functions, which then run as Python."""
    classes = [*program.classes, *program.helpers]
    own = {
        cls: [
            n
            for n in dir(cls)
            if n[:2] == "__" and n not in _COMPILED and is_users_code(getattr(cls, n, None))
        ]
        for cls in classes
    }
    for cls, names in own.items():
        refuse_type_identity(cls, tuple(names))
    has_functions = any(map(inspect.isfunction, program.visited.values()))
    program.calls_back = bool(
        program.keeps_code or program.callables or has_functions or any(own.values())
    )


def _all_refusals(errors: list[CompileError]) -> CompileError:
    texts = list(dict.fromkeys(str(each) for each in errors if not isinstance(each, Skipped)))
    if len(texts) > 1:
        more = [f"And {len(texts) - MOST_REFUSALS} more."] * (len(texts) > MOST_REFUSALS)
        texts = [
            f"{len(texts)} things in this model do not compile.",
            *texts[:MOST_REFUSALS],
            *more,
        ]
    return CompileError("\n\n".join(texts))


def _blame_patterns(program: Program) -> None:
    """No change to the line that was refused would make such an agent compile."""
    for cls in program.classes:
        if base := next(filter(is_pattern, cls.__mro__), None):
            built = "is" if base is cls else f"is built on {base.__name__}, which is"
            raise CompileError(f"{cls.__name__} {built} {NO_PATTERNS}")


def _write_entry(program: Program) -> str:
    """The one function that the engine calls: it gives each agent in `order` a turn."""
    start = ast.Pass(lineno=1)
    b = Builder(program, "turns", Frame("turns", _write_entry, frozenset()), start)
    b.emit("t, s = as_world(w).links, 0")
    program.assume_of_model("class", type)

    def loop(classes: list[type], write: Any) -> None:
        def turn(place: str) -> None:
            b.emit(ahead := Block())
            if program.uses_objects:
                b.emit("empty_pool(w)")
            b.accesses = []
            agent = b.let(Ref(frozenset(classes), False, False), f"load(order, {place})")
            flow.branch(
                b,
                f"begin_turn(w, {agent.atom})",
                lambda: references.by_class(b, agent, lambda cls: cls, partial(write, b)),
            )
            ahead.lines.append(prefetching(program, b.accesses, place))

        flow.count(b, [], "count", turn)

    for number, stage in enumerate(program.stages):
        for cls in program.classes:
            for name in HOOKS if stage == TURN else [stage]:
                if not name.startswith("<"):  # the engine's own stages are no methods
                    program.assume_attribute(cls, name)
        program.defers = program.is_simultaneous and stage != "setup"
        classes, write = turns.stage(b, stage)
        if classes:
            b.attempt(partial(flow.branch, b, f"stage == {number}", partial(loop, classes, write)))
    header = "def turns(w: int, stage: int, order: int, count: int) -> None:"
    body: list[str | Block] = [b.block]
    if program.uses_objects:  # after a failure, the linker empties the pool
        taken = Block("try:", [b.block, "empty_pool(w)"])
        failed = Block("except Fault:", ["leave_gil(gil)", "raise"])
        body = ["gil = take_gil()", taken, failed, "leave_gil(gil)"]
    return "\n".join(Block(header, body).render())
