"""Keeps the ints of the model's own code within 64 bits.

As Python, that code could count as high as it liked, and a call that has effects cannot be taken
again once it has overflowed. So such a routine stays Python if its ints can run away within one
call, and declines a call for which the numbers that it reads are too large.

How large that is follows from the *degrees* of its results. With (2, 1), a result is at most the
square of the largest number that was read, times the number of agents.
"""

import ast
from functools import lru_cache
from types import FunctionType

from hubbub.compiled.compiler.lowering.builder import Block, Builder
from hubbub.compiled.compiler.lowering.program import Routine
from hubbub.compiled.compiler.reading.source import tree_of
from hubbub.compiled.compiler.typesystem.types import (
    Array,
    ConstantDict,
    ListOf,
    Mixed,
    inner_types,
    types_in,
)
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.core.errors import CompileError
from hubbub.core.types import INT, Fixed, Maybe, Number, Type

HIGHEST_DEGREE = 3.1
TOO_LARGE = "An int could outgrow 64 bits. Use a float, if that will do."
LARGEST_ARRAY = 2**22  # items, where results take scratch memory, which has a limit
BITS = 20  # of a literal that counts as one degree

Degree = tuple[float, float]


def _degree(b: Builder, value: Value) -> Degree:
    if value.known is not None:
        return max(abs(value.known) - 1, 0).bit_length() / BITS, 0
    return b.degrees.get(value.atom, (1, 1))  # it may be a sum


@lru_cache(maxsize=1024)
def _flows(function: FunctionType) -> list[tuple[set[str], set[str]]]:
    """For each assignment, the operands of its value and its targets."""
    assignments = filter(_targets, ast.walk(tree_of(function)))
    return [(_operands(it.value), _targets(it)) for it in assignments]  # type: ignore[attr-defined]


def _targets(statement: ast.AST) -> set[str]:
    if isinstance(statement, ast.Assign):
        parts = [each for target in statement.targets for each in getattr(target, "elts", [target])]
        return set(map(ast.unparse, parts))
    if isinstance(statement, (ast.AugAssign, ast.AnnAssign)) and statement.value:
        return {ast.unparse(statement.target)}
    return set()


def _feeds_itself(b: Builder, symbol: str) -> bool:
    """Whether the result comes back to where it came from, as `n *= 3` and `n += n` do."""
    names, flows = _targets(b.statement), _flows(b.frame.function) if b.frame.is_users else []
    for _ in flows:
        names = names.union(*(targets for operands, targets in flows if operands & names))
    unpacks = any(isinstance(it, ast.Tuple) for it in getattr(b.statement, "targets", ()))
    if unpacks and not b.frame.is_users:
        return False
    match b.node:
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            fed = [bool(names & _operands(side)) for side in (left, right)]
            return all(fed) if symbol == "+" else any(fed)
    return False


def _operands(node: ast.expr) -> set[str]:
    if isinstance(node, ast.BinOp):
        return _operands(node.left) | _operands(node.right)
    if isinstance(node, ast.Tuple):
        return {each for item in node.elts for each in _operands(item)}
    return _operands(node.operand) if isinstance(node, ast.UnaryOp) else {ast.unparse(node)}


def note(b: Builder, symbol: str, left: Value, right: Value, result: Value) -> None:
    """An operation on ints."""
    if not (routine := b.program.routine) or result.type != INT:
        return
    first, second = _degree(b, left), _degree(b, right)
    power = HIGHEST_DEGREE * BITS * 2 if right.known is None else right.known
    grown = {
        "*": (first[0] + second[0], first[1] + second[1]),
        "**": (first[0] * power, first[1] * power),
        "<<": (first[0] + power / BITS, first[1]),
    }
    kept = {"%": second, "&": min(first, second), "//": first, ">>": first}
    larger = max(first[0], second[0]), max(first[1], second[1])
    degree = b.degrees[result.atom] = (grown | kept).get(symbol, larger)
    can_double = symbol == "+" or (symbol in grown and min(first[0], second[0]) > 0)
    if degree[0] > HIGHEST_DEGREE or (can_double and _feeds_itself(b, symbol)):
        routine.doubts.append(b.refuse(TOO_LARGE))
    if symbol in ("+", "-", *grown):
        routine.degrees.add((max(degree[0], 1), max(degree[1], 1)))


def note_rounding(b: Builder) -> None:
    """A float becomes an int."""
    if routine := b.program.routine:
        routine.rounds_floats = True
        routine.degrees.add((1, 1))


def doubts(routine: Routine) -> list[CompileError]:
    """The reasons to stay Python, now that all of it has been read."""
    if routine.reads_lists and any(degree > 1.5 for degree, _ in routine.degrees):
        problem = f"It multiplies, and reads ints from a list. {TOO_LARGE}"
        routine.doubts.append(CompileError(problem))
    return routine.doubts if routine.has_effects else []


def _are_ints(kind: Type) -> list[bool]:
    """For each part."""
    if isinstance(kind, Mixed):
        return [False, True, False][: len(kind.parts)]
    if isinstance(kind, (Maybe, Fixed, ConstantDict)):
        flags = [flag for inner in inner_types(kind) for flag in _are_ints(inner)]
        return [False] * isinstance(kind, Maybe) + flags
    return [isinstance(kind, Number) and kind.python is int] * len(kind.parts)


def watch(b: Builder, kind: Type, places: list[str], are_columns: bool) -> None:
    """A value that is read: the address of each part's column, or else each part."""
    if routine := b.program.routine:
        pairs = zip(places, _are_ints(kind), strict=True)
        routine.ints |= {place: are_columns for place, is_int in pairs if is_int}
        reals = zip(places, kind.parts, strict=True)
        routine.floats |= {place: are_columns for place, letter in reals if letter == "d"}
        routine.reads_lists |= _has_ints_in_list(kind)


def _has_ints_in_list(kind: Type) -> bool:
    items = [each.item for each in types_in(kind) if isinstance(each, ListOf)]
    return any(any(_are_ints(item)) or _has_ints_in_list(item) for item in items)


def note_read(b: Builder, value: Value) -> Value:
    """One that `watch` has been told of, and so is no sum."""
    b.degrees |= dict.fromkeys(value.parts if b.program.routine else (), (1, 0))
    return value


def watch_words(b: Builder, kind: Type, offset: int) -> None:
    watch(b, kind, [f"load(t, {offset + n})" for n in range(len(kind.parts))], False)
    if isinstance(kind, Array) and b.program.routine and not b.program.uses_objects:
        shape = [f"load(t, {offset + 1 + axis})" for axis in range(kind.dimensions)]
        b.program.routine.sizes.add(" * ".join(shape))


def precondition(routine: Routine) -> Block:
    """Lines that set `World.declined`."""
    sizes = sorted(routine.sizes) if routine.makes_arrays else []
    lines: list[str | Block] = [f"as_world(w).declined |= {it} > {LARGEST_ARRAY}" for it in sizes]
    floats = routine.floats if routine.rounds_floats else {}
    if not (routine.has_effects and routine.degrees and (routine.ints or floats)):
        return Block("", lines)
    tests = [
        f"are_within(w, {place}, bound)" if is_column else f"-bound <= {place} <= bound"
        for place, is_column in routine.ints.items()
    ]
    tests += [
        f"are_floats_within(w, {it}, bound)" if is_column else f"(not abs(from_bits({it})) > bound)"
        for it, is_column in floats.items()
    ]
    lines.append("bound = 2**58")
    for degree, sums in sorted(routine.degrees):
        lines.append(f"bound = min(bound, headroom(w, {round(16 * degree)}, {round(sums)}))")
    return Block("", [*lines, *(f"as_world(w).declined |= not {test}" for test in tests)])
