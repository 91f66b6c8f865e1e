"""Looks through a model's own Python code for what it will ask of the compiled engine.

Mostly this brings errors and compiling forward to before step 1. A class or stage that is missed
here is compiled when it turns up.
"""

import ast
import inspect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import FunctionType
from typing import TypeGuard

from hubbub.compiled.compiler.lowering.program import Request, all_metrics
from hubbub.compiled.compiler.reading.source import find, nodes_of, tree_of
from hubbub.compiled.compiler.typesystem.types import Held
from hubbub.core.agent import Agent, all_classes
from hubbub.core.assigned import assigned_by
from hubbub.core.errors import CompileError
from hubbub.core.fields import schema_of
from hubbub.core.python import result_type
from hubbub.core.reflection import cell_value, cells_of
from hubbub.simultaneous.namespaces import is_users

Found = tuple[ast.AST, FunctionType]  # a node, and the function that it is in


@dataclass
class ModelHooks:
    classes: set[type] = field(default_factory=set)  # that the model adds in its steps
    stages: set[str] = field(default_factory=set)


@lru_cache(maxsize=64)
def read_hooks(model: type) -> ModelHooks:
    refuse_type_identity(model, tuple(own_methods(model)))
    hooks, found = ModelHooks(), list(_reachable(model, ["step", "step_finished"]))
    activates_by_variable = False
    for node, function in found:
        if isinstance(node, ast.Call):
            arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
            made = arguments[0] if last_name(node.func) == "add_many" and arguments else node.func
            hooks.classes.update(_agent_classes(made, function))
            for stage in arguments if last_name(node.func) == "activate" else ():
                hooks.stages.update(_texts(stage, function, model))
                activates_by_variable |= not isinstance(stage, ast.Constant)
    for node, function in found if activates_by_variable else ():
        if isinstance(node, ast.For):
            hooks.stages.update(_texts(node.iter, function, model))
    return hooks


_LOOPS = (ast.For, ast.While, ast.comprehension, ast.Lambda)
_AGGREGATES = ("sum", "mean", "min", "max")


@lru_cache(maxsize=1024)
def has_loops(model: type, function: FunctionType) -> bool:
    """Whether a method is worth compiling, as it loops, or one that it calls does."""
    is_async = inspect.iscoroutinefunction(function)
    nodes = () if is_async or result_type(function) else nodes_from(model, [function])
    return any(isinstance(node, _LOOPS) or _sums_attribute(node) for node, _ in nodes)


def _sums_attribute(node: ast.AST) -> bool:
    """For one that is not declared, Python would go from agent to agent."""
    match node:
        case ast.Call(ast.Attribute(_, method), [ast.Constant(str(name))]) if method in _AGGREGATES:
            holders = (cls for cls in all_classes() if name in assigned_by(cls))
            return any(name not in schema_of(cls).fields for cls in holders)
    return False


@lru_cache(maxsize=1024)
def looping_calls(model: type, function: FunctionType) -> dict[ast.Call, FunctionType]:
    """Each place where a method calls one of the model's that `has_loops`, with that one.

    Those in lambdas and inner functions are left out, as these may be compiled themselves.
    """
    try:
        tree = tree_of(function)
    except CompileError:
        return {}
    names = [each.arg for each in find(tree, ast.arg)]
    own = tree.args.args[0].arg if tree.args.args else ""
    stored = {it.id for it in find(tree, ast.Name) if type(it.ctx) is not ast.Load}
    if names.count(own) != 1 or own in stored:
        return {}
    scopes = (ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    inner = [each for each in ast.walk(tree) if isinstance(each, scopes) and each is not tree]
    found, within = {}, {node for each in inner for node in ast.walk(each)}
    for call in find(tree, ast.Call):
        match call.func:
            case ast.Attribute(ast.Name(owner), name) if owner == own and call not in within:
                method = inspect.getattr_static(model, name, None)
                if _is_looping_method(method, model) and not _recurs(model, method):
                    found[call] = method
    return found


def _is_looping_method(function: object, model: type) -> TypeGuard[FunctionType]:
    return is_own_method(function) and has_loops(model, function)


def _recurs(model: type, function: FunctionType) -> bool:
    """Then it stays Python, and a way round through the engine would only use up the stack."""
    names = (getattr(node, "attr", "") for node, _ in nodes_from(model, [function]))
    return function.__name__ in names


def is_own_method(function: object) -> TypeGuard[FunctionType]:
    return inspect.isfunction(function) and is_users(function.__module__)


def parts_of(request: Request) -> list[Request]:
    """For the methods that one calls with no arguments, as their types are known beforehand."""
    model = request.arguments[0]
    if not isinstance(model, Held):
        return []
    if request.function is all_metrics:
        metrics = [getattr(model.cls, name) for name in schema_of(model.cls).metrics]
        return [Request(it, (model,)) for it in metrics if _is_looping_method(it, model.cls)]
    found = looping_calls(model.cls, request.function).items()
    return [Request(it, (model,)) for call, it in found if not (call.args or call.keywords)]


def own_methods(cls: type) -> dict[str, list[FunctionType]]:
    methods: dict[str, list[FunctionType]] = {}
    for base in cls.__mro__:
        for name, value in vars(base).items():
            function = value.fget if isinstance(value, property) else value
            is_ours = base.__module__.startswith(("hubbub.simulation", "hubbub.core"))
            if inspect.isfunction(function) and not is_ours:
                methods.setdefault(name, []).append(function)
    return methods


def _reachable(cls: type, starts: Iterable[str]) -> Iterator[Found]:
    methods = own_methods(cls)
    return nodes_from(cls, [function for name in starts for function in methods.get(name, [])])


def nodes_from(cls: type, waiting: list[FunctionType]) -> Iterator[Found]:
    """The nodes of some methods, and of the methods and neighbouring functions that they name."""
    methods, seen = own_methods(cls), set()
    while waiting:
        if (function := waiting.pop()) in seen:
            continue
        seen.add(function)
        for node in nodes_of(function):
            yield node, function
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("self", "super()"):
                waiting += methods.get(node.attr, [])
            named = _value(node, function)
            if inspect.isfunction(named) and named.__module__ == function.__module__:
                waiting.append(named)


def last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _value(node: ast.AST, function: FunctionType) -> object:
    """The global or enclosed variable that a node names, if any."""
    if not isinstance(node, ast.Name) or node.id in function.__code__.co_varnames:
        return None
    cells = cells_of(function)
    return cell_value(cells[node.id]) if node.id in cells else function.__globals__.get(node.id)


def _possible(node: ast.AST, function: FunctionType, model: type | None = None) -> Iterator[object]:
    """The constants that an expression chooses from, as far as its form shows."""
    if isinstance(node, (ast.Tuple, ast.List)):
        options = node.elts
    elif isinstance(node, ast.IfExp):
        options = [node.body, node.orelse]
    elif isinstance(node, ast.Subscript):
        options = [node.value]
    elif isinstance(node, ast.Call) and last_name(node.func) == "choice":
        options = node.args
    else:
        value = node.value if isinstance(node, ast.Constant) else _value(node, function)
        value = getattr(model, node.attr, None) if isinstance(node, ast.Attribute) else value
        yield from value if isinstance(value, (list, tuple)) else [value]
        return
    for option in options:
        yield from _possible(option, function, model)


def _texts(node: ast.AST, function: FunctionType, model: type) -> list[str]:
    return [each for each in _possible(node, function, model) if isinstance(each, str)]


def _agent_classes(node: ast.AST, function: FunctionType) -> list[type]:
    classes = [each for each in _possible(node, function) if isinstance(each, type)]
    return [cls for cls in classes if issubclass(cls, Agent)]


@lru_cache(maxsize=256)
def refuse_type_identity(cls: type, methods: tuple[str, ...]) -> None:
    """`type(agent) is Sheep` is the one test that a compiled agent's object would fail."""
    for node, function in _reachable(cls, methods):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            sides = (node.left, node.comparators[0])
            calls = [ast.unparse(side).startswith("type(") for side in sides]
            if all(calls) or (any(calls) and any(_agent_classes(side, function) for side in sides)):
                raise CompileError(
                    f'File "{function.__code__.co_filename}", line {node.lineno}, in '
                    f"{function.__qualname__}\n    {ast.unparse(node)}\n"
                    "To code that runs as Python, a compiled agent's type equals its class but is "
                    "not the same object. Write isinstance(agent, cls) or type(agent) == cls."
                )
