"""Outlines runs of statements from a long function: each becomes a function of its own.

LLVM's time for a function grows faster than its length, so this keeps compile time in proportion
to the code, however the user has divided that into methods.
"""

import ast
from collections import Counter
from collections.abc import Iterator

LONGEST, SHORTEST = 600, 30  # lines of a run; a shorter one would not be worth a call


class Outlined(ast.stmt):
    """Statements to lower as a function. A walk of the tree does not go into them."""

    body: list[ast.stmt]
    shared: list[str]  # the names that also occur outside
    assigned: set[str]


def outline(function: ast.FunctionDef) -> None:
    if _lines([function]) <= LONGEST:
        return
    names = {outlined: _names(outlined.body) for outlined in _cut(function)}
    users = Counter([each.arg for each in function.args.args])
    for group in (_names([function]), *names.values()):
        users.update({name.id for name in group})
    for outlined, group in names.items():
        outlined.shared = sorted({name.id for name in group if users[name.id] > 1})
        outlined.assigned = {name.id for name in group if isinstance(name.ctx, ast.Store)}


def _lines(body: list[ast.stmt]) -> int:
    return (body[-1].end_lineno or 0) - body[0].lineno + 1


def _names(body: list[ast.stmt]) -> list[ast.Name]:
    return [node for each in body for node in ast.walk(each) if isinstance(node, ast.Name)]


def _runs(body: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """None is longer than LONGEST, unless it is a single statement."""
    run: list[ast.stmt] = []
    for node in body:
        if run and _lines([run[0], node]) > LONGEST:
            yield run
            run = []
        run.append(node)
    if run:
        yield run


def _cut(node: ast.stmt) -> Iterator[Outlined]:
    # Outlined code that fails hands back no variables, so only a handler that gives up will do.
    if isinstance(node, ast.Try) and not isinstance(node.handlers[0].body[-1], ast.Raise):
        return
    for field in ("body", "orelse"):
        body: list[ast.stmt] = []
        for run in _runs(getattr(node, field, [])):
            if _lines(run) > LONGEST:
                yield from _cut(run[0])
            elif _lines(run) >= SHORTEST:
                outlined = Outlined()
                outlined.body, outlined.lineno = run, run[0].lineno
                yield outlined
                run = [outlined]
            body += run
        setattr(node, field, body)
