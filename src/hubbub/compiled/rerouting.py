"""Lets a method that stays Python call the machine code of the model's other methods."""

import __future__

import ast
import copy
import inspect
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from hubbub.compiled.compiler.reading.hooks import looping_calls
from hubbub.compiled.compiler.reading.source import tree_of
from hubbub.core.reflection import cells_of, nested_code


@lru_cache(maxsize=1024)
def rerouted(model: type, function: FunctionType, code: CodeType, defaults: int) -> FunctionType:
    """A copy in which `self.name(...)` goes through `Evaluator.call`, if that could pay.

    The user's class stays untouched. `code` and `defaults` only tell versions of a function apart.
    """
    calls = looping_calls(model, function)
    if not calls or not isinstance(tree := tree_of(function), ast.FunctionDef):
        return function
    copies: dict[int, Any] = {}
    node = copy.deepcopy(tree, copies)
    for call in (copies[id(each)] for each in calls):
        engine = ast.Attribute(call.func.value, "_engine", ast.Load())
        route = ast.Attribute(engine, "code", ast.Load())
        call.args.insert(0, call.func)
        call.func = ast.copy_location(ast.Attribute(route, "call", ast.Load()), call.func)
    node.name, node.decorator_list = "copy of", []  # a name that its body cannot mean
    around: Any = ast.parse(f"def around({', '.join(code.co_freevars)}): pass")
    around.body[0].body = [node]
    flags = code.co_flags & __future__.annotations.compiler_flag
    module = compile(ast.fix_missing_locations(around), code.co_filename, "exec", flags, True)
    own = next(each for each in nested_code(module) if each.co_name == node.name)
    cells = cells_of(function)
    closure = tuple(cells[name] for name in own.co_freevars)
    made = FunctionType(_like(code, own), function.__globals__, closure=closure)
    made.__defaults__, made.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return made


def _like(original: CodeType, copied: CodeType) -> CodeType:
    """With the original's names, and its very lambdas, whose source the compiler can then find."""
    if copied.co_name not in ("copy of", "<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"):
        return original
    inner = filter(inspect.iscode, original.co_consts)
    constants = [_like(next(inner), it) if inspect.iscode(it) else it for it in copied.co_consts]
    return copied.replace(
        co_name=original.co_name, co_qualname=original.co_qualname, co_consts=tuple(constants)
    )
