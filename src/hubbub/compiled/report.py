"""What the compiler makes of a model, in words."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from hubbub.compiled import programs
from hubbub.compiled.attribute_store import Key
from hubbub.compiled.compiler.api.routines import function_of
from hubbub.compiled.compiler.lowering.program import Program, all_metrics
from hubbub.compiled.compiler.reading.hooks import has_loops, own_methods
from hubbub.compiled.compiler.translate import read_turns, texts_of
from hubbub.compiled.compiler.typesystem.types import BOXED, DYNAMIC, NEVER, options_of
from hubbub.compiled.model_code import WORTH_COMPILING
from hubbub.core.errors import CompileError
from hubbub.core.fields import schema_of
from hubbub.core.python import result_type
from hubbub.core.types import Maybe, Number, Type
from hubbub.simultaneous.namespaces import is_users

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

MARKED = "It is marked with @hb.python."
NO_LOOP = "It has no loop, so compiling it would gain nothing."
NOT_YET = (
    "If a step calls it, it is offered to the compiler once Python has used it on "
    f"{WORTH_COMPILING:,} agents."
)


def report(engine: "CompiledEngine") -> tuple[list[str], list[str]]:
    """The refusals, and the other sections. The model has had its setup."""
    try:
        engine.linker.prepare()
    except CompileError as error:
        refusals, types = _as_far_as_it_goes(engine)
        is_among = any(each in str(error) for each in refusals)
        return refusals if is_among else [str(error)], types
    program = engine.linker.program
    own = [each for each in program.compiled if is_users(each.__module__)]
    python = [f"{name}\n{_indented(why)}" for name, why in sorted(_python(engine).items())]
    return [], [
        *_section("Machine code", sorted({*map(_title, own)})),
        *_section("Python", python),
        *_types(program, program.attributes),
    ]


def _as_far_as_it_goes(engine: "CompiledEngine") -> tuple[list[str], list[str]]:
    classes, stages = engine.linker.wanted()
    residents = programs.residents_of(engine)
    try:
        with programs.deep_stack():
            program = read_turns(Program(engine.model, classes, stages, residents), None, False)
    except (CompileError, RecursionError):
        return [], []
    inferred = {key: program.hint(("attribute", *key)) for key in program.attributes}
    return texts_of(program.errors), _types(program, inferred)


def _python(engine: "CompiledEngine") -> dict[str, str]:
    """The reason for each method of the model that stays Python, and each function of a turn."""
    program, code = engine.linker.program, engine.linker.model_code
    cls = type(engine.model)
    hooks = code.hooks().values()
    found = {}
    for function in (it for each in own_methods(cls).values() for it in each):
        if function in hooks or has_loops(cls, function):
            found[function] = NOT_YET if has_loops(cls, function) else NO_LOOP
    starting = [getattr(cls, name) for name in ("__init__", "setup", "run_finished")]
    found = {it: why for it, why in found.items() if it not in program.compiled}
    found |= {it: "It runs only once." for it in starting if is_users(it.__module__)}
    found |= dict.fromkeys((*program.marked, *filter(result_type, hooks)), MARKED)
    for request, reasons in (program.refusals | code.dropped).items():
        if request.function is not all_metrics:
            found[function_of(request)] = "\n".join(reasons)
    return {_title(function): why for function, why in found.items()}


def _title(function: Callable[..., object]) -> str:
    if not inspect.isfunction(function := inspect.unwrap(function)):
        return getattr(function, "__qualname__", repr(function))
    name = function.__qualname__.replace(".<locals>", "")
    is_lambda = function.__name__ == "<lambda>"
    return f"{name}, line {function.__code__.co_firstlineno}" if is_lambda else name


def _types(program: Program, inferred: dict[Key, Type]) -> list[str]:
    def of(cls: type) -> Iterator[tuple[str, str]]:
        own = {name: kind for (owner, name), kind in inferred.items() if owner is cls}
        for name, field in schema_of(cls).fields.items():
            if name not in own:
                yield name, f"{_spelt(field.type)}, declared"
        yield from ((name, _spelt(kind)) for name, kind in own.items() if kind is not NEVER)

    rows = [(f"{cls.__name__}.{name}", it) for cls in program.classes for name, it in of(cls)]
    for each in program.inputs:
        if each.name:
            path = ".".join([program.model_class.__name__, *each.key])  # type: ignore[misc]
            rows.append((path, f"{_spelt(each.type)}{', declared' * each.is_declared}"))
    width = max((len(name) for name, _ in rows), default=0)
    return _section("Types", dict.fromkeys(f"{name:{width}}  {kind}" for name, kind in rows))


def _spelt(kind: Type) -> str:
    if isinstance(kind, Maybe):
        return f"{_spelt(kind.item)} | None"
    if isinstance(kind, Number):
        return " | ".join(f"np.{it.numpy}" if it.numpy else str(it) for it in options_of(kind))
    return "anything" if kind in (BOXED, DYNAMIC) else str(kind)


def _section(title: str, entries: Iterable[str]) -> list[str]:
    body = "\n".join(map(_indented, entries))
    return [f"{title}:\n{body}"] if body else []


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ")
