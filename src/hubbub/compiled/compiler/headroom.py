"""Keeps the ints of the model's own code within 64 bits.

As Python, that code could count as high as it liked, and a call that overflowed half way could not
be taken again. So a routine stays Python if its ints can run away within one call, and declines a
call for which the ints that it reads are too large. How large that is follows from the highest
*degree* of its products: 1 for a sum, 2 for `x * y`.
"""

import ast

from hubbub.compiled.compiler.builder import Block, Builder
from hubbub.compiled.compiler.program import Routine
from hubbub.compiled.compiler.types import Array, Mixed, inner_types
from hubbub.compiled.compiler.values import Value
from hubbub.core.types import INT, Fixed, Maybe, Number, Type

HIGHEST_DEGREE = 3.5
LARGEST_ARRAY = 2**22  # items, where results take scratch memory, which has a limit
BITS = 20  # of a literal that counts as one degree


def _degree(b: Builder, value: Value) -> float:
    known = value.known
    return (
        b.degrees.get(value.atom, 1)
        if known is None
        else max(abs(known) - 1, 0).bit_length() / BITS
    )


def _feeds_itself(b: Builder, symbol: str) -> bool:
    """Whether the statement puts the result where it came from, as `n *= 3` and `n += n` do."""
    statement, node = b.statement, b.node
    targets: list[ast.expr] = []
    if isinstance(statement, (ast.AugAssign, ast.AnnAssign)):
        targets = [statement.target]
    elif isinstance(statement, ast.Assign):
        targets = [*statement.targets]
        if b.frame.is_users:
            targets += [each for target in targets for each in getattr(target, "elts", ())]
    names = set(map(ast.unparse, targets))
    match node:
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            fed = [
                any(ast.unparse(it) in names for it in _operands(side)) for side in (left, right)
            ]
            return all(fed) if symbol == "+" else any(fed)
    return False


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return [*_operands(node.left), *_operands(node.right)]
    return _operands(node.operand) if isinstance(node, ast.UnaryOp) else [node]


def note(b: Builder, symbol: str, left: Value, right: Value, result: Value) -> None:
    """An operation on ints."""
    if not (routine := b.program.routine) or result.type != INT:
        return
    first, second = _degree(b, left), _degree(b, right)
    power = HIGHEST_DEGREE * BITS * 2 if right.known is None else right.known
    grown = {"*": first + second, "**": first * power, "<<": first + power / BITS}
    kept = {"%": second, "&": min(first, second), "//": first, ">>": first}
    degree = b.degrees[result.atom] = (grown | kept).get(symbol, max(first, second))
    can_double = symbol == "+" or (symbol in grown and min(first, second) > 0)
    if degree > HIGHEST_DEGREE or (can_double and _feeds_itself(b, symbol)):
        b.stay_python("This int could outgrow 64 bits. Use a float, if that will do.")
    if symbol in ("+", "-", *grown):
        routine.degree = max(routine.degree, degree, 1)


def _are_ints(kind: Type) -> list[bool]:
    """For each part."""
    if isinstance(kind, Mixed):
        return [False, True, False][: len(kind.parts)]
    if isinstance(kind, (Maybe, Fixed)):
        flags = [flag for inner in inner_types(kind) for flag in _are_ints(inner)]
        return [False] * isinstance(kind, Maybe) + flags
    return [isinstance(kind, Number) and kind.python is int] * len(kind.parts)


def watch(b: Builder, kind: Type, places: list[str], are_columns: bool) -> None:
    """A value that is read: the address of each part's column, or else each part."""
    if routine := b.program.routine:
        pairs = zip(places, _are_ints(kind), strict=True)
        routine.ints |= {place: are_columns for place, is_int in pairs if is_int}


def watch_words(b: Builder, kind: Type, offset: int) -> None:
    watch(b, kind, [f"load(t, {offset + n})" for n in range(len(kind.parts))], False)
    if isinstance(kind, Array) and b.program.routine and not b.program.uses_objects:
        shape = [f"load(t, {offset + 1 + axis})" for axis in range(kind.dimensions)]
        b.program.routine.sizes.add(" * ".join(shape))


def guard(routine: Routine) -> Block:
    """Lines that set `World.declined`."""
    sizes = sorted(routine.sizes) if routine.makes_arrays else []
    lines: list[str | Block] = [f"as_world(w).declined |= {it} > {LARGEST_ARRAY}" for it in sizes]
    if not (routine.degree and routine.ints):
        return Block("", lines)
    tests = [
        f"are_within(w, {place}, bound)" if is_column else f"-bound <= {place} <= bound"
        for place, is_column in routine.ints.items()
    ]
    lines.append(f"bound = headroom(w, {round(16 * routine.degree)})")
    return Block("", [*lines, *(f"as_world(w).declined |= not {test}" for test in tests)])
