"""Calls of the functions that are marked with `@hb.python`.

The compiler does not read such a function. It goes by the names in its code, and leaves room for
whatever those could mean: attributes that it sets, classes that it adds, events that it sends.
"""

import dis
import inspect
from types import CodeType, FunctionType

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import mail
from hubbub.compiled.compiler.cpython import objects, unboxing
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.reading.effects import ADDS, SENDS
from hubbub.compiled.compiler.stdlib.writers import Function, Keywords
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.core.agent import Agent
from hubbub.core.assigned import assigned_by
from hubbub.core.reflection import nested_code
from hubbub.core.types import BOOL, Opaque, Type
from hubbub.messaging.events import Event
from hubbub.simultaneous.namespaces import is_users


def call(
    b: Builder, function: Function, declared: Type, positional: list[Value], keywords: Keywords
) -> Value:
    program, inner = b.program, inspect.unwrap(function)
    program.keeps_code = True
    program.marked.add(inner)
    if program.routine:
        program.routine.has_effects = True
    if inspect.isfunction(inner) and is_users(inner.__module__):
        _leave_room(b, inner, list(nested_code(program.assume_attribute(inner, "__code__"))))
    given = [objects.consumed(b, each) for each in positional]
    callee = objects.constant(b, function)
    b.show_place(inner)
    result = objects.call(b, callbacks.marked, objects.model(b), callee, *given, keywords=keywords)
    b.show_place()
    if isinstance(declared, Opaque):
        return result
    fitted = unboxing.fit(b, result, declared, f"The result of {function.__qualname__}")
    return Value(program.narrowed(declared), fitted.parts)


def _leave_room(b: Builder, function: FunctionType, codes: list[CodeType]) -> None:
    program, names = b.program, {name for code in codes for name in code.co_names}
    if names & {"activate", "set", "save", "fingerprint"}:
        b.stay_python(f"Only code that is Python itself can call {function.__name__}.")
    steps = [step for code in codes for step in dis.get_instructions(code)]
    loose = {step.argval for step in steps if step.opname == "STORE_ATTR"}
    loose |= names if "resize" in names else set()  # after which an array lies elsewhere
    named = [function.__globals__.get(name) for name in sorted(names)]
    classes = [each for each in named if isinstance(each, type)]
    if names & ADDS:
        for cls in (each for each in classes if issubclass(each, Agent)):
            program.add_class(cls)
            loose |= assigned_by(cls)
    if names & SENDS:
        events: list[type] = [each for each in classes if issubclass(each, Event)]
        for content in [str, *events]:
            mail.stored_type(b, content)
            program.link("content", content)
    for residents in program.residents if names & {"place", "scatter", "add_node"} else ():
        program.learn(residents, {*program.classes})
    program.settle("removes", BOOL)
    program.learn(program.loose, loose)
    program.left_on_model |= {(name,) for name in loose}
