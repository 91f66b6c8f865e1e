"""The body of a Python function: inlined in its caller, or generated apart and called.

A small function is inlined, where it can see its caller's literals. A large one is called, so
that the generated code grows only as the user's does.
"""

import ast
from collections.abc import Hashable
from functools import lru_cache
from itertools import islice
from types import FunctionType

from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Block, Builder, Consumer, Frame, is_built_in
from hubbub.compiled.compiler.lowering.program import Stack
from hubbub.compiled.compiler.reading import effects
from hubbub.compiled.compiler.reading.source import FunctionNode, assigned_names, tree_of
from hubbub.compiled.compiler.stdlib.writers import Keywords
from hubbub.compiled.compiler.syntax import double_star, statements
from hubbub.compiled.compiler.typesystem.types import (
    NEVER,
    Closure,
    Lazy,
    can_show,
    closures_in,
    is_iterator,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, is_literal
from hubbub.compiled.native.layout import Fault
from hubbub.core.types import Ref

MAX_DEPTH = 900  # of recursion, about what Python allows
SMALL = 150  # syntax nodes
SHORT = 40  # generated lines, which are worth inlining again and again
OWN_NAME = "<name>"  # in a function's text, until it is known whether another has the same
_ANNOTATION = {"?": "bool", "q": "int", "d": "float"}


def call(b: Builder, function: FunctionType, node: FunctionNode, arguments: Keywords) -> Value:
    if is_built_in(function):
        return inline(b, function, node, arguments, None)
    for name, value in arguments.items():
        uses = (each for each in ast.walk(node) if getattr(each, "id", None) == name)
        if is_iterator(value.type) and len(list(uses)) > 1:
            raise b.refuse(f"{function.__name__} uses the iterator {name!r} twice. Pass a list.")
    kinds = [value.type for value in arguments.values()]
    program = b.program
    effects.note(program, function, node)
    request = program.routine and program.routine.request
    key = function, program.defers, request, program.is_turn, *kinds
    needs_caller = any(isinstance(kind, Lazy) or closures_in(kind) for kind in kinds)
    # A call of a kept method tries them all, and so may each of those: the copies would multiply.
    has_room = len(b.inlined) < 3 and node not in b.inlined and not b.tries_methods
    if needs_caller or (has_room and _is_small(node)):
        return _inline_unless_long(b, key, function, arguments)
    return _call_generated(b, key, function, arguments, as_if_inlined=False)


@lru_cache(maxsize=4096)
def _is_small(node: FunctionNode) -> bool:
    name = getattr(node, "name", "")
    nodes = list(islice(ast.walk(node), SMALL + 1))
    may_recur = any(name in (getattr(each, "id", 0), getattr(each, "attr", 0)) for each in nodes)
    return len(nodes) <= SMALL and not may_recur


@lru_cache(maxsize=4096)
def _local_names(node: FunctionNode) -> frozenset[str]:
    given = node.args
    rest = filter(None, [given.vararg, given.kwarg])
    parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, *rest]
    body = node.body if isinstance(node.body, list) else [node.body]
    return frozenset([*(each.arg for each in parameters), *assigned_names(body)])


def _callers(b: Builder) -> Stack:
    """What a traceback shows above a function that is called here. A hook has nothing above it."""
    return () if isinstance(b.location[1], FunctionNode) else b.stack()


def _write_body(b: Builder, node: FunctionNode) -> Value:
    """All but a final `return`, whose value is given back."""
    if isinstance(node, ast.Lambda):
        return statements.result(b, node.body)
    *before, last = node.body
    if not isinstance(last, ast.Return):
        statements.run(b, node.body)
        return NOTHING
    statements.run(b, before)
    return statements.result(b, last.value)


def inline(
    b: Builder,
    function: FunctionType,
    node: FunctionNode,
    arguments: Keywords,
    parent: Frame | None,
    consumer: Consumer | None = None,
) -> Value:
    """Put a function's body in place of its call. A generator has a `Builder.consumer`."""
    if b.inlined.count(node) > 4:
        raise b.refuse("Compiled code cannot recur through this function. Write a loop instead.")
    id, title = (b.frame.id, b.node, node), getattr(node, "name", "<lambda>")
    names = _local_names(node)
    frame = Frame(id, function, names, parent, title, _callers(b), double_star.passed_on(node))
    for name in names:
        b.env.pop((frame.id, name), None)
    b.env |= {(frame.id, name): value for name, value in arguments.items()}

    def body() -> None:
        b.env[flow.RESULT] = _write_body(b, node)

    with b.using(frame=frame, inlined=[*b.inlined, node], targets={}, consumer=consumer):
        flow.escapable(b, "return", body)
    result = flow.current(b, b.env.pop(flow.RESULT))
    if not isinstance(result.type, Closure):
        for name in names:
            b.env.pop((frame.id, name), None)
    return result


def _inline_unless_long(
    b: Builder, key: Hashable, function: FunctionType, arguments: Keywords
) -> Value:
    """If a function turns out long, later calls of the same form share one generated function.

    That must not change what compiles, or to which types. So the function gets the same literals,
    and is not shared if its callers could tell: by a literal that it returns, or by a list, whose
    type each of them could widen.
    """
    program, start = b.program, b.length
    literals = [is_literal(part) and part for each in arguments.values() for part in each.parts]
    key = key, len(b.inlined), program.is_lenient, *literals
    if key in program.too_long:
        return _call_generated(b, key, function, arguments, as_if_inlined=True)
    result = inline(b, function, tree_of(function), arguments, None)
    is_plain = can_show(result.type) and not any(map(is_literal, result.parts))
    needs_caller = program.has_recursion or any(closures_in(v.type) for v in arguments.values())
    if b.length - start > SHORT and is_plain and not needs_caller:
        program.too_long.add(key)
    return result


def _call_generated(
    b: Builder, key: Hashable, function: FunctionType, arguments: Keywords, as_if_inlined: bool
) -> Value:
    """Call a generated function, of which there is one for each `key`."""
    program = b.program
    depth = "depth" if program.has_mutual_recursion and program.under_way else "0"
    if key in program.under_way:
        b.stay_python("Compiled code cannot recur as deeply as Python can be told to.")
        if key != b.key:
            program.changed |= not program.has_mutual_recursion
            program.has_mutual_recursion = True
            program.called_early.add(key)
        depth, program.has_recursion = b.whole("depth + 1"), True
        problem = "maximum recursion depth exceeded"
        b.check(f"{depth} < {MAX_DEPTH}", lambda: RecursionError(problem))
        b.spend(8)
    elif key not in program.functions:
        if len(program.under_way) > 40:
            raise b.refuse(
                "These calls nest more than 40 deep, through many functions or with ever new "
                "types. Write a loop."
            )
        node = tree_of(function)
        frame = Frame(function, function, _local_names(node), passed_on=double_star.passed_on(node))
        callee = Builder(program, key, frame, node)
        callee.inlined = [*b.inlined, node] if as_if_inlined else []
        _define(callee, node, arguments, as_if_inlined)
        program.accesses[key] = list(dict.fromkeys(callee.accesses))
    b.accesses += program.accesses.get(key, ())
    name, first_site = program.functions[key]
    # A callee that has a copy for each class, as the caller has, lies as far from each copy.
    moves_along = first_site >= b.first_site or b.classes & _classes(arguments)
    sites = f"s + {first_site - b.first_site}" if moves_along else first_site
    if key in program.under_way:
        name, sites = (OWN_NAME, "s") if key == b.key else (name, first_site)
    parts = "".join(f", {part}" for value in arguments.values() for part in value.parts)
    kind = program.hint(("return", key))
    site = b.site(Fault, stack=_callers(b))
    program.object_uses += program.uses_objects
    program.scratch_uses += key in program.scratch_users
    with b.on_failure(f"unwind(w, {site})"):
        result = b.let(kind, f"{name}(w, t, {sites}, {depth}{parts})")
    if kind is NEVER:
        b.unreachable()
    return result


def _classes(arguments: Keywords) -> set[frozenset[type]]:
    return {each.type.classes for each in arguments.values() if isinstance(each.type, Ref)}


def _define(b: Builder, node: FunctionNode, arguments: Keywords, keeps_literals: bool) -> None:
    program, declared, b.classes = b.program, "", _classes(arguments)
    title = "".join(c for c in b.frame.function.__name__ if c.isascii() and c.isalnum())
    name = f"f{len(program.functions)}_{title}"
    program.functions[b.key] = name, b.first_site
    for each, value in arguments.items():
        parts = []
        for given, letter in zip(value.parts, value.type.parts, strict=True):
            declared += f", {(own := b.name())}: {_ANNOTATION[letter]}"
            parts.append(given if keeps_literals and is_literal(given) else own)
        b.env[b.frame.id, each] = Value(value.type, tuple(parts))
        b.own = b.own or (parts[0] if isinstance(value.type, Ref) else "")
    program.under_way.append(b.key)
    scratch_uses = program.scratch_uses
    try:
        b.attempt(lambda: statements.give_back(b, _write_body(b, node)))
    finally:
        program.under_way.pop()
    if program.scratch_uses > scratch_uses:
        program.scratch_users.add(b.key)
    results = [_ANNOTATION[c] for c in program.hint(("return", b.key)).parts] or ["None"]
    result = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"
    header = f"def {OWN_NAME}(w: int, t: int, s: int, depth: int{declared}) -> {result}:"
    # The classes that inherit a method mostly give it the same text, which is then compiled once.
    text = "\n".join(Block(header, [b.block]).render())
    text += f"  # {name}" * (b.key in program.called_early)  # so it must keep its name
    program.functions[b.key] = program.definitions.setdefault(text, name), b.first_site
