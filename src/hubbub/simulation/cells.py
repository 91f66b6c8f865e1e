"""The statements of a notebook that a model needs. A script counts as one cell."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from hubbub.data import reads

_CHANGERS = frozenset({
    "append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "discard",
    "clear", "sort", "reverse", "fill", "seed", "shuffle", "chdir",
    "add_node", "add_edge", "add_nodes_from", "add_edges_from",
})  # fmt: skip
_ALWAYS = ("annotations", "sys", "os")  # for `__future__`, the path, and the environment
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MAY_NOT_BIND = (ast.If, ast.For, ast.While, ast.Try, ast.AugAssign)


class Statement(NamedTuple):
    cell: int
    tree: ast.stmt
    binds: set[str]  # for certain
    changes: set[str]  # or may bind

    def files(self) -> reads.Hashes:
        lines = range(self.tree.lineno, (self.tree.end_lineno or 0) + 1)
        found = (reads.by_line.get((self.cell, line), {}) for line in lines)
        return {name: hashed for each in found for name, hashed in each.items()}


def needed(cells: list[str], names: Iterable[str]) -> list[Statement]:
    """Those that help to define these names, in the order in which they were run."""
    statements = list(_statements(cells))
    end, kept = len(statements), set[int]()
    waiting = [(name, end) for name in (*names, *_ALWAYS)]
    while waiting:
        name, before = waiting.pop()
        for place in reversed(range(before)):
            each = statements[place]
            if name in each.binds | each.changes and place not in kept:
                kept.add(place)
                # A function looks its globals up when it is called.
                is_late = any(isinstance(it, _FUNCTIONS) for it in ast.walk(each.tree))
                for read in _globals_of(each.tree):
                    waiting += [(read, place), *[(read, end)] * is_late]
            if name in each.binds:
                break
    return [statements[place] for place in sorted(kept)]


def as_cells(statements: list[Statement]) -> list[str]:
    cells: dict[int, str] = {}
    for each in statements:
        cells[each.cell] = f"{cells.get(each.cell, '')}{ast.unparse(each.tree)}\n"
    return list(cells.values())


def _statements(cells: list[str]) -> Iterator[Statement]:
    history = reads.cells_run() and sys.modules["__main__"].get_ipython().history_manager
    failed = getattr(history, "exceptions", ())
    effects: dict[str, set[str]] = {}  # the globals that each function changes
    for cell, source in enumerate(cells):
        for tree in _parsed(source):
            bound, changed = set[str](), set[str]()
            _note_targets(tree, bound, changed)
            if isinstance(tree, ast.FunctionDef):
                effects[tree.name] = _effects(tree)
            elif not isinstance(tree, ast.ClassDef):
                called = (it.func for it in ast.walk(tree) if isinstance(it, ast.Call))
                changed.update(*(effects.get(_root(each), ()) for each in called))
            if cell in failed or isinstance(tree, _MAY_NOT_BIND):
                bound, changed = set(), bound | changed
            yield Statement(cell, tree, bound, changed)


def _parsed(source: str) -> Iterator[ast.stmt]:
    with suppress(SyntaxError, ValueError):  # then none of it has run
        for tree in ast.parse(source).body:
            match tree:
                case ast.Expr(ast.Call(ast.Attribute(_, "run_cell_magic"), [magic, _, body])):
                    if ast.literal_eval(magic) in ("time", "capture"):
                        yield from _parsed(ast.literal_eval(body))
                case _:
                    yield tree


def _effects(function: ast.FunctionDef) -> set[str]:
    changed = {name for it in ast.walk(function) if isinstance(it, ast.Global) for name in it.names}
    inside = set[str]()
    for each in function.body:
        _note_targets(each, set(), inside)
    return changed | (inside & _globals_of(function))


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
        case ast.Expr(ast.Call(ast.Attribute(owner, method), given, keywords)):
            if method in _CHANGERS or any(each.arg == "inplace" for each in keywords):
                changed.update(map(_root, [owner, *given[: method == "shuffle"]]))
    for child in () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node):
        _note_targets(child, bound, changed)


def _root(node: ast.expr) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _globals_of(tree: ast.stmt) -> set[str]:
    """The global names that a statement reads, but not a function's locals of the same name."""
    import symtable

    found = {"*"}  # any of them may come from `import *`
    with suppress(SyntaxError):  # an await at the top of a cell
        tables = [symtable.symtable(ast.unparse(tree), "cell", "exec")]
        for table in tables:
            tables += table.get_children()
            read = (each for each in table.get_symbols() if each.is_referenced())
            found |= {each.get_name() for each in read if each.is_global()}
    return found
