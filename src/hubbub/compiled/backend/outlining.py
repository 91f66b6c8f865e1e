"""Cuts a long function into parts, which become functions of their own.

LLVM's time for a function grows faster than its length, so this keeps compile time in proportion
to the code, however the user has divided that into methods.
"""

import ast
from collections import Counter
from collections.abc import Iterator
from typing import Any

LONGEST, SHORTEST = 600, 30  # lines of a part; a shorter one would not be worth a call


class Part(ast.stmt):
    """Statements to lower as a function. The names are those that also occur outside."""

    _fields = ("body",)
    body: list[ast.stmt]
    shared: list[str]
    assigned: set[str]


def outline(function: ast.FunctionDef) -> None:
    if _lines([function]) > LONGEST:
        parameters = [each.arg for each in function.args.args]
        _cut(function, Counter([*parameters, *(name.id for name in _names([function]))]))


def _lines(body: list[Any]) -> int:
    return int(body[-1].end_lineno - body[0].lineno + 1)


def _names(body: list[ast.stmt]) -> list[ast.Name]:
    return [node for each in body for node in ast.walk(each) if isinstance(node, ast.Name)]


def _runs(body: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """Each fits in a part, unless it is a single statement."""
    run: list[ast.stmt] = []
    for node in body:
        if run and _lines([run[0], node]) > LONGEST:
            yield run
            run = []
        run.append(node)
    if run:
        yield run


def _cut(node: ast.stmt, everywhere: Counter[str]) -> None:
    for field in ("body", "orelse"):
        body: list[ast.stmt] = []
        for run in _runs(getattr(node, field, [])):
            if _lines(run) > LONGEST:
                _cut(run[0], everywhere)
            body += [_part(run, everywhere)] if SHORTEST <= _lines(run) <= LONGEST else run
        setattr(node, field, body)


def _part(body: list[ast.stmt], everywhere: Counter[str]) -> Part:
    part, names = Part(), _names(body)
    here = Counter(name.id for name in names)
    part.body, part.lineno = body, body[0].lineno
    part.shared = [name for name, count in here.items() if count < everywhere[name]]
    part.assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return part
