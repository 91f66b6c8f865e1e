"""The model's own code: its hooks, its metrics, and the functions that it gives to agent sets.

Each becomes a *routine*, which the program's entry runs as it would a stage. Arguments and result
pass through the table. Unlike a turn, a routine that cannot be compiled is no error: it stays
Python. So must one that could be refused at run time, for which there is `Builder.stay_python`.
"""

import ast
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from types import FunctionType

from hubbub.compiled.compiler.api import headroom, inputs, mail, turns
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering.builder import Block, Builder, Frame
from hubbub.compiled.compiler.lowering.program import Program, Request, Routine, StartOver
from hubbub.compiled.compiler.reading import effects
from hubbub.compiled.compiler.reading.hooks import is_own_method
from hubbub.compiled.compiler.reading.source import tree_of
from hubbub.compiled.compiler.syntax import calls
from hubbub.compiled.compiler.typesystem.types import (
    BOXED,
    NONE,
    Callback,
    Closure,
    Held,
    ListOf,
    Object,
    Text,
    can_show,
    has_objects,
    types_in,
)
from hubbub.compiled.compiler.typesystem.values import Value, tuple_of
from hubbub.compiled.native.layout import RUN
from hubbub.core.columns import frozen
from hubbub.core.errors import CompileError
from hubbub.core.fields import schema_of
from hubbub.core.types import INT, Choice, Fixed, Maybe, Number, Type


def function_of(request: Request) -> FunctionType:
    """The user's function that a request is for."""
    given = [each.function for each in request.arguments if isinstance(each, Callback)]
    is_own = request.function and isinstance(request.arguments[0], Held)
    function: FunctionType = request.function if is_own else given[0]
    return function


def _at_its_start(b: Builder, request: Request) -> AbstractContextManager[None]:
    return turns.at_start_of(b, function_of(request), request)


def _load(b: Builder, kind: Type, offset: int) -> Value:
    if isinstance(kind, Callback):
        return _closure(b, kind.function, _load_all(b, kind.items, offset))
    if isinstance(kind, Fixed):
        return tuple_of(_load_all(b, kind.items, offset), kind.record, kind.names)
    if isinstance(kind, Object):
        b.program.notice(kind.cls)
        return objects.borrow(b, kind, f"load(t, {offset})")
    headroom.watch_words(b, kind, offset)
    return b.load(b.program.narrowed(kind), "t", offset)


def _closure(b: Builder, function: FunctionType, captured: list[Value]) -> Value:
    node, names = tree_of(function), function.__code__.co_freevars
    effects.note(b.program, function, node)
    around = Frame((function, "cells"), function, frozenset(names))
    b.env |= {(around.id, name): value for name, value in zip(names, captured, strict=False)}
    for default, value in zip(node.args.defaults, captured[len(names) :], strict=True):
        b.env[(around.id, default), "default"] = value
    return Value(Closure(node, around))


def _load_all(b: Builder, kinds: tuple[Type, ...], offset: int) -> list[Value]:
    """Values that follow each other in the table."""
    found = []
    for kind in kinds:
        found.append(_load(b, kind, offset))
        offset += len(kind.parts)
    return found


def _arguments(b: Builder, routine: Routine) -> list[Value]:
    return _load_all(b, routine.request.arguments, routine.arguments)


def _is_plain(kind: Type) -> bool:
    """Whether Python can rebuild such a result from its words."""
    if isinstance(kind, ListOf):
        is_ours = kind.sort == "set" or (kind.sort == "list" and not kind.is_copy)
        return is_ours and can_show(kind.item) and not has_objects(kind.item)
    return can_show(kind) and not has_objects(kind)


def _write_call(b: Builder, routine: Routine) -> None:
    result = calls.call_function(b, routine.request.function, _arguments(b, routine), {})
    result = replace(result, type=b.program.latest(result.type))
    if not _is_plain(result.type):
        result = Value(BOXED, (mail.keep(b, "result", result),))
    routine.result, routine.answer = result.type, b.program.reserve(len(result.parts))
    b.store(Value(Fixed((result.type,)), result.parts), "t", routine.answer)
    if routine.activates and routine.catches:
        raise b.refuse("Compiled code cannot both activate agents and catch errors.")


def _write_metrics(b: Builder, routine: Routine) -> None:
    """Adds a row to the linker's `measured`: the step, and the value of each metric."""
    program, (model,) = b.program, _arguments(b, routine)
    cls = program.model_class
    row = [Value(INT, ("as_world(w).steps",))]
    for number, name in enumerate(schema_of(cls).metrics, 1):
        function = program.assume_attribute(cls, name)
        if not is_own_method(function) or inputs.has_own(b, Held(cls), name):
            raise CompileError(f"{name} is no plain method.")
        b.emit(f"as_world(w).metric = {number}")
        with _at_its_start(b, Request(function, routine.request.arguments)):
            value = calls.call_function(b, function, [model], {})
            row.append(_as_recorded(b, replace(value, type=program.latest(value.type))))
    whole = tuple_of(row)
    b.store(whole, b.whole(f"reserve(w, {program.link('measured', None)}, {len(whole.parts)})"))
    b.emit("as_world(w).metric = 0")
    routine.result = whole.type
    if routine.needs_step:
        raise CompileError("A metric is taken outside the step.")


def _as_recorded(b: Builder, value: Value) -> Value:
    """What could be different after later steps is copied."""
    immutable = (Fixed, Maybe, Number, Choice, Text)
    if all(kind is NONE or isinstance(kind, immutable) for kind in types_in(value.type)):
        return value
    return Value(BOXED, (mail.keep(b, "result", objects.call(b, frozen, value)),))


def _reading(program: Program, request: Request, write: Callable[[Routine], None]) -> None:
    """Keep a routine's refusals apart from those of the turns."""
    stage, before = -1 - program.requests.index(request), len(program.errors)
    routine = program.routines[request] = Routine(request, stage)
    routine.arguments = program.reserve(len(Fixed(request.arguments).parts))
    object_uses = program.object_uses
    try:
        write(routine)
        routine.uses_objects = program.object_uses > object_uses
        program.errors += headroom.doubts(routine)
    except StartOver:
        routine.needs_objects = True
    except CompileError as error:
        program.errors.append(error)
    finally:
        program.routine, program.is_turn = None, True
    routine.errors, program.errors[before:] = program.errors[before:], []


def write_call(entry: Builder, request: Request) -> None:
    program, name = entry.program, f"routine{len(entry.program.routines)}"

    def write(routine: Routine) -> None:
        program.routine, program.is_turn, program.defers = routine, False, False
        program.link("text", "")  # so that `World.stage` always names one
        b = Builder(program, request, entry.frame, ast.Pass(lineno=1))
        with _at_its_start(b, request):
            b.attempt(lambda: (_write_metrics if program.is_measuring else _write_call)(b, routine))
        asked = Block(f"if count != {RUN}:", [headroom.precondition(routine), "return"])
        header = f"def {name}(w: int, t: int, s: int, count: int) -> None:"
        program.definitions["\n".join(Block(header, [asked, b.block]).render())] = name
        call = f"{name}(w, t, {b.first_site}, count)"
        entry.emit(Block(f"if stage == {routine.stage}:", [call]))

    _reading(program, request, write)


def write_stage(
    b: Builder, request: Request, loop: Callable[[int, "turns.WriteTurn"], None]
) -> None:
    """`loop(stage, write)` writes a turn for each agent of an activation."""

    def write(routine: Routine) -> None:
        def turn(b: Builder, cls: type, agent: Value) -> None:
            with _at_its_start(b, request):
                calls.call(b, _arguments(b, routine)[0], [agent], {})

        b.program.defers = b.program.is_simultaneous
        loop(routine.stage, turn)

    _reading(b.program, request, write)
