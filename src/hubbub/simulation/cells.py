"""The statements of a notebook that a model needs, so that they can run as a file."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

_CHANGERS = frozenset({
    "append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "discard",
    "clear", "sort", "reverse", "fill", "add_node", "add_edge", "add_nodes_from", "add_edges_from",
})  # fmt: skip
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class _Statement(NamedTuple):
    cell: int
    tree: ast.stmt
    text: str
    binds: set[str]  # for certain
    changes: set[str]  # or may bind


def history() -> list[str]:
    """The cells that have been run, in that order. Empty outside IPython."""
    main = vars(sys.modules["__main__"])
    return main.get("In", []) if "get_ipython" in main else []


def needed(names: Iterable[str]) -> list[str]:
    """For each cell that helps to define these names, its statements that do."""
    statements = list(_statements())
    end, kept = len(statements), set[int]()
    waiting = [(name, end) for name in (*names, "annotations")]  # that of `__future__`
    while waiting:
        name, before = waiting.pop()
        for place in reversed(range(before)):
            each = statements[place]
            if name in each.binds | each.changes and place not in kept:
                kept.add(place)
                # A function looks its globals up when it is called.
                is_late = any(isinstance(it, _FUNCTIONS) for it in ast.walk(each.tree))
                for read in _globals_of(each.text):
                    waiting += [(read, place), *[(read, end)] * is_late]
            if name in each.binds:
                break
    cells: dict[int, list[str]] = {}
    for each in map(statements.__getitem__, sorted(kept)):
        cells.setdefault(each.cell, []).append(each.text)
    return ["\n".join(texts) + "\n" for texts in cells.values()]


def _statements() -> Iterator[_Statement]:
    for cell, source in enumerate(history()):
        with suppress(SyntaxError, ValueError):  # then none of it has run
            for tree in ast.parse(source).body:
                bound, changed = set[str](), set[str]()
                _note_targets(tree, bound, changed)
                if isinstance(tree, (ast.If, ast.For, ast.While, ast.Try, ast.AugAssign)):
                    bound, changed = set(), bound | changed
                yield _Statement(cell, tree, ast.unparse(tree), bound, changed)


def _note_targets(node: ast.AST, bound: set[str], changed: set[str]) -> None:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            bound.add(name)
        case ast.Name(name, ast.Store()):
            bound.add(name)
        case ast.alias(name, alias):
            is_one_of_many = name == "*" or ("." in name and not alias)
            (changed if is_one_of_many else bound).add(alias or name.partition(".")[0])
        case ast.Attribute(owner, _, ast.Store()) | ast.Subscript(owner, _, ast.Store()):
            changed.add(_root(owner))
        case ast.Expr(ast.Call(ast.Attribute(owner, method))) if method in _CHANGERS:
            changed.add(_root(owner))
    for child in () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node):
        _note_targets(child, bound, changed)


def _root(node: ast.expr) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _globals_of(text: str) -> set[str]:
    """The global names that a statement reads, but not a function's locals of the same name."""
    import symtable

    found = {"*"}  # any of them may come from `import *`
    with suppress(SyntaxError):  # an await at the top of a cell
        tables = [symtable.symtable(text, "cell", "exec")]
        for table in tables:
            tables += table.get_children()
            read = (each for each in table.get_symbols() if each.is_referenced())
            found |= {each.get_name() for each in read if each.is_global()}
    return found
