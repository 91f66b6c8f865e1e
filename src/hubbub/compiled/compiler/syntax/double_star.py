"""A function's `**keywords`.

They are a dict, unless the function passes them on with `**`. That call can be written only if the
compiler knows which keywords there are, so then they are a record, which allows only a few uses.
"""

import ast

from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.reading.source import FunctionNode, find
from hubbub.compiled.compiler.stdlib import library
from hubbub.compiled.compiler.syntax import expressions
from hubbub.compiled.compiler.typesystem.types import PassedOn
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, tuple_of
from hubbub.core.types import Fixed

ADVICE = (
    "If a function passes its **keywords on, compiled code must know which there are. Make the "
    "ones that it uses parameters, or use only get, pop and setdefault with a literal name, the "
    "last two outside any if, loop or try."
)


def _record(given: dict[str, Value]) -> Value:
    return tuple_of([*given.values()], PassedOn, tuple(given))


def _by_name(b: Builder, variable: str) -> dict[str, Value]:
    found = expressions.variable(b, variable)
    if not (isinstance(found.type, Fixed) and found.type.record is PassedOn):
        raise b.refuse(ADVICE)
    return dict(zip(found.type.names, found.items, strict=True))


def passed_on(function: FunctionNode) -> str:
    """The name of a function's **keywords, if it passes them on or has no use for them."""
    if not (parameter := function.args.kwarg):
        return ""
    uses = [each for each in find(function, ast.Name) if each.id == parameter.arg]
    passed = [each.value for each in find(function, ast.keyword) if not each.arg]
    return parameter.arg if not uses or any(each in passed for each in uses) else ""


def gather(b: Builder, function: FunctionNode, given: dict[str, Value]) -> Value:
    """The value of the parameter."""
    if not (name := passed_on(function)):
        return library.call(b, dict, [], given)
    for outer in ast.walk(function):  # loops and handlers follow only assignments
        for each in ast.walk(outer) if isinstance(outer, (ast.For, ast.While, ast.Try)) else ():
            match each:
                case ast.Attribute(ast.Name(owner), "pop" | "setdefault") if owner == name:
                    raise b.refuse(ADVICE)
    return _record(given)


def are_passed_on(b: Builder, variable: str) -> bool:
    home = expressions.home(b, variable)
    return home is not None and home.passed_on == variable


def call_method(b: Builder, variable: str, method: str, arguments: list[ast.expr]) -> Value:
    if method not in ("get", "pop", "setdefault") or not arguments:
        raise b.refuse(ADVICE)
    key, *default = expressions.values(b, arguments)
    given = _by_name(b, variable)
    name = getattr(key.type, "known", None)
    if name is None or (method != "get" and variable not in b.frame.names):
        raise b.refuse(ADVICE)
    found = given.get(name) or next(iter(default), None)
    if method == "pop":
        given.pop(name, None)
        found = found or b.fail(lambda: KeyError(name))
    elif method == "setdefault":
        given[name] = found or NOTHING
    if method != "get":
        b.env[b.frame.id, variable] = _record(given)
    return found or NOTHING


def of_call(b: Builder, node: ast.Call) -> dict[str, Value]:
    found: dict[str, Value] = {}
    for each in node.keywords:
        if each.arg:
            more = {each.arg: expressions.value(b, each.value)}
        elif isinstance(each.value, ast.Name) and are_passed_on(b, each.value.id):
            more = _by_name(b, each.value.id)
        else:
            raise b.refuse("Compiled code cannot pass a dict as **keywords. Write each one out.")
        if twice := sorted(found.keys() & more.keys()):
            raise b.refuse(f"This passes {twice[0]}= twice, once in **keywords. Drop one.")
        found |= more
    return found
