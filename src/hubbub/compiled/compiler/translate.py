"""From a model's agent classes to the source of one module."""

import ast
from functools import partial
from typing import Any

from hubbub.compiled.compiler import flow, references, turns
from hubbub.compiled.compiler.builder import Block, Builder, Frame
from hubbub.compiled.compiler.functions import OWN_NAME
from hubbub.compiled.compiler.prefetch import prefetching
from hubbub.compiled.compiler.program import Program
from hubbub.compiled.compiler.types import NO_PATTERNS, is_pattern, space_type
from hubbub.core.agent import HOOKS, TURN
from hubbub.core.errors import CompileError
from hubbub.core.types import Maybe, Number, Ref

MAX_READINGS = 60


def translate(
    model: Any,
    classes: set[type],
    stages: set[str],
    residents: list[frozenset[type]],
    outgrown: Program | None,
) -> Program:
    """Raises CompileError. `outgrown` is a program that the same model no longer fits."""
    program = Program(model, classes, stages, residents)
    program.spaces = [space_type(space) for space in model._engine.spaces]
    for each in outgrown.inputs if outgrown else ():
        # An attribute that flips between types then costs one more compilation, not one a flip.
        if each.name and not each.is_declared and isinstance(each.type, (Number, Ref, Maybe)):
            program.hints["input", each.key] = program.narrowed(each.type)
    for _ in range(MAX_READINGS):
        program.begin_reading()
        entry = _write_entry(program)
        if not program.changed:
            break
    else:
        raise CompileError(
            "The types in these agents' methods do not settle, as when a loop nests a list or "
            "tuple ever deeper. Keep each variable to one type."
        )
    if program.errors:
        _blame_patterns(program)
        raise program.errors[0].with_traceback(None)  # the compiler's own frames help nobody
    functions = [text.replace(OWN_NAME, name) for text, name in program.definitions.items()]
    program.text = "\n\n\n".join([*functions, entry]) + "\n"
    program.model, program.hints = None, {}  # the program outlives the model
    return program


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
                program.assume_attribute(cls, name)
        program.defers = program.is_simultaneous and stage != "setup"
        classes, write = turns.stage(b, stage)
        if classes:
            b.attempt(partial(flow.branch, b, f"stage == {number}", partial(loop, classes, write)))
    header = "def turns(w: int, stage: int, order: int, count: int) -> None:"
    return "\n".join(Block(header, [b.block]).render())
