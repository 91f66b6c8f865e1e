"""From a model's agent classes to the source of one module."""

import ast
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import cast

from hubbub.compiled.compiler.api import references, routines, turns
from hubbub.compiled.compiler.api.prefetch import prefetching
from hubbub.compiled.compiler.cpython.instances import is_users_code
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Block, Builder, Frame, Skipped
from hubbub.compiled.compiler.lowering.program import Program, Request, StartOver, all_metrics
from hubbub.compiled.compiler.reading import effects
from hubbub.compiled.compiler.reading.hooks import parts_of, refuse_type_identity
from hubbub.compiled.compiler.syntax.functions import OWN_NAME
from hubbub.compiled.compiler.typesystem.types import (
    BOXED,
    DYNAMIC,
    NO_PATTERNS,
    ConstantDict,
    Object,
    is_pattern,
)
from hubbub.compiled.native.python_api import HAS_USUAL_OBJECTS
from hubbub.core.agent import HOOKS, TURN
from hubbub.core.errors import CompileError
from hubbub.core.types import Maybe, Number, Ref

MAX_READINGS = 60
_COMPILED = ("__init__", "__post_init__", "__init_subclass__")
MOST_REFUSALS = 30  # that one error shows
NEEDS_OBJECTS = (
    "It works on text, collections or objects. That would slow down the agents' turns, which do "
    "not, or keep them to one thread."
)
NO_GAIN = "It works on text, collections or objects, and on no agents, so little would be gained."


def translate(blank: Program, outgrown: Program | None, requests: list[Request]) -> Program:
    """Raises CompileError. `outgrown` is a program that the same model no longer fits."""
    of_turns = partial(read_turns, blank, outgrown)
    program = of_turns(False)
    if program.uses_objects and not HAS_USUAL_OBJECTS:
        raise CompileError(
            "These agents work on text, collections or other objects, which compiled code can do "
            "only on a usual build of Python, with the GIL. Use one, or engine='python'."
        )
    if program.errors:
        _blame_patterns(program)
        raise _all_refusals(program.errors)
    program = _with_routines(program, requests, of_turns)
    functions = [text.replace(OWN_NAME, name) for text, name in program.definitions.items()]
    program.text = "\n\n\n".join([*functions, program.text]) + "\n"
    program.attributes = {key: program.hint(("attribute", *key)) for key in program.attributes}
    if program.uses_objects:
        _allow_for_callbacks(program)
    program.hints, program.visited = {}, {}  # it outlives the model
    del program.model
    return program


def read_turns(blank: Program, outgrown: Program | None, uses_objects: bool) -> Program:
    """A copy of a new program, with the agents' code alone, and its refusals in `errors`."""
    program = blank.copy()
    program.uses_objects |= uses_objects
    with suppress(StartOver):
        _learn_from(program, outgrown)
        _settle(program)
        return program
    return read_turns(blank, outgrown, True)


def _learn_from(program: Program, outgrown: Program | None) -> None:
    for each in outgrown.inputs if outgrown else ():
        # An attribute that flips between types then costs one more compilation, not one a flip.
        is_inferred = each.name and not each.is_declared
        if is_inferred and isinstance(each.type, (Number, Ref, Maybe, Object)):
            kind = DYNAMIC if each.type == BOXED else program.narrowed(each.type)
            program.hints["input", each.key] = kind
        if isinstance(each.type, ConstantDict):  # and so does a dict that grows
            now = each.read(program.model)
            if isinstance(now, dict) and len(now) != len(each.type.items):
                program.use_objects()


def _settle(program: Program, with_turns: bool = True) -> None:
    for _ in range(MAX_READINGS):
        program.begin_reading()
        program.text = _write_entry(program, with_turns)
        if not program.changed:
            return
    raise CompileError(
        "The types in these agents' methods do not settle, as when a loop nests a list or "
        "tuple ever deeper. Keep each variable to one type."
    )


def _with_routines(
    turns: Program, requests: list[Request], of_turns: Callable[[bool], Program]
) -> Program:
    """Objects cost the turns speed, so only a routine that visits agents may bring them in."""
    program = _extended(turns, requests)
    needy = [request for request, why in program.refusals.items() if why == [NEEDS_OBJECTS]]
    needy = [request for request in needy if request.function is not all_metrics]
    may_try = HAS_USUAL_OBJECTS and not (turns.is_simultaneous and all(it.function for it in needy))
    if needy and may_try:
        with suppress(CompileError, RecursionError):
            if not (other := of_turns(True)).errors:
                other = _extended(other, requests)
                gained = [it for key, it in other.routines.items() if key not in program.routines]
                if any(each.visits_agents or not each.request.function for each in gained):
                    return other
                program.refusals |= {key: other.refusals.get(key, [NO_GAIN]) for key in needy}
    return program


def _extended(turns: Program, requests: list[Request]) -> Program:
    """With all the routines that compile. A failed one leaves no trace in the types."""
    requests, refusals = list(requests), dict[Request, list[str]]()
    while wanted := [each for each in requests if each not in refusals]:
        program = turns.copy()
        program.requests = wanted
        if not (failed := _failures(program, False) or _failures(program, True)):
            program.refusals = refusals
            return program
        refusals |= failed
        for request in failed:  # as Python, it may call methods that do compile
            requests += [each for each in parts_of(request) if each not in requests]
    turns.refusals = refusals
    return turns


def _failures(program: Program, with_turns: bool) -> dict[Request, list[str]]:
    try:
        _settle(program, with_turns)
    except StartOver:
        return {request: [NEEDS_OBJECTS] for request in _suspects(program)}
    except Exception as error:  # whatever goes wrong here, Python can still run this code
        why = f"The compiler gave up on this. {error}"
        return {request: [why] for request in _suspects(program)}
    found = {
        request: [NEEDS_OBJECTS] if routine.needs_objects else texts_of(routine.errors)
        for request, routine in program.routines.items()
        if routine.needs_objects or routine.errors
    }
    users = [request for request, routine in program.routines.items() if routine.uses_objects]
    if not found and users and (acting := effects.acting_callback(program)):
        why = f"A collection or a library may call {acting.__qualname__}, which acts on the model."
        found = {request: [why] for request in users}
    clashes = [
        f"Compiling this would change what the agents' code sees.\n{it}"
        for it in texts_of(program.errors)
    ]
    return found or {request: clashes for request in _suspects(program) if program.errors}


def _suspects(program: Program) -> list[Request]:
    """When it is not known which routine is at fault, the one that matters least goes first."""
    return [it for it in program.requests if it.function is all_metrics] or program.requests


def texts_of(errors: list[CompileError]) -> list[str]:
    return list(dict.fromkeys(str(each) for each in errors if not isinstance(each, Skipped)))


def _allow_for_callbacks(program: Program) -> None:
    """Collections and libraries call special methods and functions, which then run as Python."""
    has_functions = any(map(inspect.isfunction, program.visited.values()))
    program.calls_back = bool(program.keeps_code or program.callables or has_functions)
    for cls in (*program.classes, *program.helpers):
        special = [name for name in dir(cls) if name[:2] == "__" and name not in _COMPILED]
        own = tuple(name for name in special if is_users_code(getattr(cls, name, None)))
        refuse_type_identity(cls, own)
        program.calls_back |= bool(own)


def _all_refusals(errors: list[CompileError]) -> CompileError:
    texts = texts_of(errors)
    shown = texts[:MOST_REFUSALS]
    if len(texts) > 1:
        shown.insert(0, f"{len(texts)} things in this model do not compile.")
    if len(texts) > MOST_REFUSALS:
        shown.append(f"And {len(texts) - MOST_REFUSALS} more.")
    return CompileError("\n\n".join(shown))


def _blame_patterns(program: Program) -> None:
    """No change to the line that was refused would make such an agent compile."""
    for cls in program.classes:
        if base := next(filter(is_pattern, cls.__mro__), None):
            built = "is" if base is cls else f"is built on {base.__name__}, which is"
            raise CompileError(f"{cls.__name__} {built} {NO_PATTERNS}")


def _write_entry(program: Program, with_turns: bool) -> str:
    """The one function that the engine calls: it gives each agent in `order` a turn."""
    frame = Frame("turns", cast(FunctionType, _write_entry), frozenset())
    b = Builder(program, "turns", frame, ast.Pass(lineno=1))
    b.emit("t, s = as_world(w).links, 0")
    program.assume_of_model("class", type)

    def turn(write: turns.WriteTurn, classes: list[type], place: str) -> None:
        b.emit(ahead := Block())
        if program.uses_objects:
            b.emit("empty_pool(w)")
        scratch_uses = program.scratch_uses
        agent = b.let(Ref(frozenset(classes), False, False), f"load(order, {place})")
        b.own, b.accesses = agent.atom, [("own", "kinds")] * (len(classes) > 1)
        by_class = partial(references.by_class, b, agent, partial(write, b))
        flow.branch(b, f"begin_turn(w, {agent.atom})", by_class)
        ahead.lines.append(prefetching(program, b.accesses, place))
        program.scratch_uses = scratch_uses  # each turn starts afresh anyway

    def in_stage(number: int, classes: list[type], write: turns.WriteTurn) -> None:
        loop = partial(flow.count, b, [], "count", partial(turn, write, classes))
        b.attempt(partial(flow.branch, b, f"stage == {number}", loop))
        program.searched[number] = [each[1] for each in b.accesses if each[0] == "cells"]

    for number, stage in enumerate(program.stages if with_turns else ()):
        for cls in program.classes:
            for name in HOOKS if stage == TURN else [stage]:
                if not name.startswith("<"):  # the engine's own stages are no methods
                    program.assume_attribute(cls, name)
        program.defers = program.is_simultaneous and stage != "setup"
        classes, write = turns.stage(b, stage)
        if classes:
            in_stage(number, classes, write)
    for request in program.requests:
        if request.function:
            routines.write_call(b, request)
        else:
            routines.write_stage(b, request, lambda n, write: in_stage(n, program.classes, write))
    header = "def turns(w: int, stage: int, order: int, count: int) -> None:"
    b.emit("as_world(w).mark = 0")
    b.show_place(None)
    body: list[str | Block] = [b.block]
    if program.uses_objects:  # after a failure, the linker empties the pool
        taken = Block("try:", [b.block, "empty_pool(w)"])
        failed = Block("except Fault:", ["leave_gil(gil)", "raise"])
        body = ["gil = take_gil()", taken, failed, "leave_gil(gil)"]
    return "\n".join(Block(header, body).render())
