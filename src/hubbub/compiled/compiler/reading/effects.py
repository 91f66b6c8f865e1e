"""What the user's functions change, as far as their form shows.

A routine that changes nothing can be given up half way, and left to Python to take again.
"""

import ast
import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType
from typing import Any

from hubbub.compiled.compiler.lowering.program import Program
from hubbub.compiled.compiler.reading.hooks import is_own_method, last_name, nodes_from
from hubbub.compiled.compiler.reading.source import find
from hubbub.core.agent import Agent
from hubbub.core.assigned import assigned_by

SENDS = {"broadcast", "reply", "send"}
ADDS = {"add", "add_many"}
# The names of what hubbub does only for the model's own code and for turns.
_ACTS = SENDS | ADDS | {"activate", "cancel", "log", "migrate", "remove", "setattr"}
# And of all else that compiled code can call, and that changes something.
_CHANGES = _ACTS | {
    "advance", "head_for",
    "add_node", "append", "appendleft", "at", "clear", "connect", "copyto", "delattr",
    "difference_update", "discard", "disconnect", "extend", "extendleft", "fill", "fill_diagonal",
    "get_nowait", "heapify", "heappop", "heappush", "heappushpop", "heapreplace", "insert",
    "insort", "insort_left", "insort_right", "intersection_update", "move", "move_to_end", "next",
    "partition", "place", "pop", "popitem", "popleft", "print", "put", "put_nowait", "putmask",
    "resize", "reverse", "rotate", "scatter", "set", "setdefault", "setitem", "shuffle", "sort",
    "stop", "subtract", "symmetric_difference_update", "update", "write",
}  # fmt: skip
_COLLECTIONS = {"Counter", "defaultdict", "dict", "list", "set"}
_MAKERS = _COLLECTIONS | {"array", "copy", "len", "ones", "sorted", "zeros"}
_MODULES = {"math", "np", "numpy"}
_CHANGES_IN_MODULES = {"copyto", "fill_diagonal", "place", "put", "putmask"}


def _is_new(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return last_name(node.func) in _MAKERS
    displays = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
    return isinstance(node, (ast.Constant, ast.BinOp, *displays))


def _own_variables(tree: ast.AST) -> set[str]:
    """Those that only ever hold what the function itself has made."""
    fresh: list[ast.AST] = []
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                fresh += targets * all(map(_is_new, values))
            case ast.Assign(targets, value) if _is_new(value):
                fresh += targets
            case ast.AugAssign(target):
                fresh.append(target)
    stores = [it for it in find(tree, ast.Name) if isinstance(it.ctx, ast.Store)]
    others = {it.id for it in stores if it not in fresh}
    parameters = {it.arg for it in find(tree, ast.arg)}
    return {it.id for it in stores} - others - parameters


@lru_cache(maxsize=1024)
def changes_state(tree: ast.AST) -> bool:
    own = _own_variables(tree)

    def is_own(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id in own

    def changes(node: ast.AST) -> bool:
        match node:
            case ast.Attribute(_, name, context):  # a draw may be from an agent's stream
                return name == "random" or not isinstance(context, ast.Load)
            case ast.Subscript(owner, _, ast.Store() | ast.Del()):
                return not is_own(owner)
            case ast.AugAssign(ast.Name() as variable):
                return not is_own(variable)
            case ast.keyword("out"):
                return True
            case ast.Call(ast.Attribute(ast.Name(module), name)) if module in _MODULES:
                return name in _CHANGES_IN_MODULES
            case ast.Call(ast.Attribute(owner, name), given):  # a queue's `get` needs no argument
                return (name in _CHANGES or (name == "get" and not given)) and not is_own(owner)
            case ast.Call():
                return last_name(node.func) in _CHANGES - {"set"}
        return False

    return any(map(changes, ast.walk(tree)))


def note(program: Program, function: FunctionType, tree: ast.AST) -> None:
    """A function of the user's is being compiled."""
    program.compiled.add(function)
    if program.routine:
        program.routine.has_effects |= changes_state(tree)


def _callbacks(program: Program) -> Iterator[Any]:
    """The user's functions that a collection or a library might call."""
    for thing in program.visited.values():
        if inspect.isroutine(thing) or hasattr(type(thing), "cache_info"):
            thing = inspect.unwrap(thing)
            if not isinstance(getattr(thing, "__self__", None), Agent):
                yield getattr(thing, "__func__", thing)
    yield from (getattr(program.model_class, name, None) for name in program.methods)
    for cls in (*program.classes, *program.helpers):
        special = [name for name in dir(cls) if name[:2] == "__" and "init" not in name]
        yield from (getattr(cls, name, None) for name in special)


def acting_callback(program: Program) -> FunctionType | None:
    """One that may do what Python code cannot while machine code waits for it."""
    models = {*assigned_by(program.model_class), *vars(program.model)}

    def acts(node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            return node.attr in models
        return isinstance(node, ast.Call) and last_name(node.func) in _ACTS

    for function in filter(is_own_method, map(inspect.unwrap, _callbacks(program))):
        if any(acts(node) for node, _ in nodes_from(program.model_class, [function])):
            return function
    return None
