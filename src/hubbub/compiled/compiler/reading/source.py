"""Finds the syntax tree of a function, and searches it."""

import ast
import inspect
import linecache
import re
import sys
import warnings
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import TypeVar

from hubbub.core.errors import CompileError
from hubbub.core.reflection import nested_code

FunctionNode = ast.FunctionDef | ast.Lambda
Node = TypeVar("Node", bound=ast.AST)


def text_of(function: FunctionType) -> str:
    file = function.__code__.co_filename
    is_command = file == "<string>" and sys.argv[:1] == ["-c"] and function.__module__ == "__main__"
    if is_command and file not in linecache.cache:  # there a worker has its driver's
        return sys.orig_argv[-len(sys.argv)]
    return "".join(linecache.getlines(file, function.__globals__))


def _heading(code: CodeType, line: int) -> str:
    return f'File "{code.co_filename}", line {line}, in {code.co_qualname}'


def quote(code: CodeType, line: int, otherwise: ast.AST | None = None) -> str:
    """A line as a traceback shows it. If it has no source, the first line of `otherwise`."""
    text = linecache.getline(code.co_filename, line).strip()
    if otherwise and not text:
        text = ast.unparse(otherwise).splitlines()[0]
    return f"{_heading(code, line)}\n    {text}"


@lru_cache(maxsize=4096)
def _tree_of(function: FunctionType, code: CodeType) -> FunctionNode:
    where = _heading(code, code.co_firstlineno)
    for _ in range(2):
        if not (text := text_of(function)):
            raise CompileError(
                f"{where}\nPython has no source for this function. Define it in a file, a "
                "notebook or IPython, or use engine='python'."
            )
        found = _functions(text).get((code.co_name, code.co_firstlineno), [])
        if len(found) > 1:
            raise CompileError(f"{where}\nThis line has several lambdas. Give each its own line.")
        if found and _is_current(function, text):
            return found[0]
        linecache.checkcache(code.co_filename)
    raise CompileError(
        f"{where}\nThe file has changed since this function was loaded. Restart or reload it."
    )


def tree_of(function: FunctionType) -> FunctionNode:
    return _tree_of(function, function.__code__)


def nodes_of(function: FunctionType) -> Iterable[ast.AST]:
    """There are none if it has no source, which code that stays Python does not need."""
    try:
        return ast.walk(tree_of(function))
    except CompileError:
        return ()


def find(tree: ast.AST, cls: type[Node]) -> list[Node]:
    return [node for node in ast.walk(tree) if isinstance(node, cls)]


@lru_cache(maxsize=64)
def _functions(text: str) -> dict[tuple[str, int], list[FunctionNode]]:
    nodes: dict[tuple[str, int], list[FunctionNode]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError:
        return nodes
    _mangle(tree, "")
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            nodes.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            first = min(each.lineno for each in (node, *node.decorator_list))
            nodes.setdefault((node.name, first), []).append(node)  # type: ignore[arg-type]
    return nodes


def _mangle(node: ast.AST, cls: str) -> None:
    """Spell private attributes as Python does inside a class."""
    if isinstance(node, ast.Attribute) and cls and re.fullmatch(r"__\w*(?<!__)", node.attr):
        node.attr = f"_{cls}{node.attr}"
    for child in ast.iter_child_nodes(node):
        _mangle(child, node.name.lstrip("_") if isinstance(node, ast.ClassDef) else cls)


def _is_current(function: FunctionType, text: str) -> bool:
    """Whether `text` is what the function was made from. Only a module's file can drift."""
    code = function.__code__
    if function.__globals__.get("__file__") != code.co_filename:
        return True
    if any("@pytest_ar" in each.co_names for each in nested_code(code)):  # pytest rewrites asserts
        return True
    return _essence(code) in _essences(text)


@lru_cache(maxsize=64)
def _essences(text: str) -> list[object]:
    with warnings.catch_warnings(action="ignore"):
        module = compile(text, "", "exec", dont_inherit=True)
    return [_essence(code) for code in nested_code(module)]


def _essence(code: CodeType) -> object:
    constants = [
        _essence(each) if inspect.iscode(each) else each if type(each) is frozenset else repr(each)
        for each in code.co_consts
    ]
    return code.co_qualname, code.co_firstlineno, code.co_code, code.co_names, constants


def assigned_names(nodes: Iterable[ast.AST]) -> list[str]:
    """The names that some statements bind in their own scope."""
    names: dict[str, None] = {}
    waiting: list[ast.AST] = list(nodes)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names[node.id] = None
        elif isinstance(node, (ast.FunctionDef, ast.MatchAs, ast.ExceptHandler)) and node.name:
            names[node.name] = None
        if isinstance(node, ast.comprehension):
            waiting += node.ifs  # where := can be
        elif not isinstance(node, (ast.FunctionDef, ast.Lambda)):
            waiting += ast.iter_child_nodes(node)
    return list(names)
