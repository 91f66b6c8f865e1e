"""Looks through a model's own Python code for what it will ask of the compiled engine.

This only brings errors and compiling forward to before step 1. A class or stage that is missed
here is compiled when it turns up.
"""

import ast
import inspect
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from hubbub.compiled.compiler.source import tree_of
from hubbub.core.agent import Agent
from hubbub.core.errors import CompileError


@dataclass
class Hooks:
    classes: set[type] = field(default_factory=set)  # that the model adds in its steps
    stages: set[str] = field(default_factory=set)


@lru_cache(maxsize=64)
def read_hooks(model: Any) -> Hooks:
    hooks = Hooks()
    methods: dict[str, Any] = {
        name: value
        for base in reversed(model.__mro__)
        for name, value in vars(base).items()
        if inspect.isfunction(value) and not base.__module__.startswith("hubbub.simulation")
    }
    for method in methods.values():
        _refuse_type_identity(method)
    waiting = ["step", "step_finished"]
    while waiting:
        if method := methods.pop(waiting.pop(), None):
            for node in _walk(method):
                if isinstance(node, ast.Call):
                    waiting += _read_call(node, method, hooks)
    return hooks


def _walk(function: Any) -> list[ast.AST]:
    try:
        return list(ast.walk(tree_of(function)))
    except CompileError:  # a model's hooks need no source
        return []


def _agent_class(node: ast.AST, function: Any) -> type | None:
    if not isinstance(node, ast.Name):
        return None
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    try:
        found = cells[node.id].cell_contents if node.id in cells else function.__globals__[node.id]
    except (KeyError, ValueError):
        return None
    return found if isinstance(found, type) and issubclass(found, Agent) else None


def _read_call(call: ast.Call, function: Any, hooks: Hooks) -> list[str]:
    """Note what a call adds or activates, and return the method that it may lead to."""
    name = call.func.attr if isinstance(call.func, ast.Attribute) else ""
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    if cls := _agent_class(
        arguments[0] if name == "add_many" and arguments else call.func, function
    ):
        hooks.classes.add(cls)
    if name == "activate":
        constants = [each.value for each in arguments if isinstance(each, ast.Constant)]
        hooks.stages.update(each for each in constants if isinstance(each, str))
    return [name]


def _refuse_type_identity(function: Any) -> None:
    """`type(agent) is Sheep` is the one test that a compiled agent's object would fail."""
    for node in _walk(function):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            sides = (node.left, node.comparators[0])
            calls = [ast.unparse(side).startswith("type(") for side in sides]
            if all(calls) or (any(calls) and any(_agent_class(side, function) for side in sides)):
                raise CompileError(
                    f'File "{function.__code__.co_filename}", line {node.lineno}, in '
                    f"{function.__qualname__}\n    {ast.unparse(node)}\n"
                    "To the model's Python code, a compiled agent's type equals its class but is "
                    "not the same object. Write isinstance(agent, cls) or type(agent) == cls."
                )
