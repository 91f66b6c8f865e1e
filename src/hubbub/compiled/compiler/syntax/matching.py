"""The `match` statement."""

import ast
from functools import partial

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import inputs
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.reading.source import assigned_names
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.syntax import class_tests, comparisons, expressions, statements
from hubbub.compiled.compiler.typesystem.types import is_object
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.core.types import Fixed, Maybe


def match_(b: Builder, node: ast.Match) -> None:
    subject = expressions.value(b, node.subject)

    def capture(values: dict[str, Value]) -> None:
        for name, value in values.items():
            statements.bind(b, name, value)

    def try_from(cases: list[ast.match_case]) -> None:
        if not cases:
            return
        case = cases[0]
        captured: dict[str, Value] = {}
        matches = _matches(b, case.pattern, subject, captured)
        if captured:
            flow.branch(b, matches, partial(capture, captured))
        if guard := case.guard:
            matches = expressions.both(b, matches, lambda: expressions.condition(b, guard))
        flow.branch(b, matches, lambda: statements.run(b, case.body), lambda: try_from(cases[1:]))

    try_from(node.cases)


def _matches(b: Builder, pattern: ast.pattern, subject: Value, captured: dict[str, Value]) -> str:
    if isinstance(pattern, ast.MatchValue):
        return comparisons.equal(b, subject, expressions.value(b, pattern.value))
    if isinstance(pattern, ast.MatchSingleton):
        return comparisons.compare(b, ast.Is(), subject, inputs.constant(b, pattern.value)).atom
    if isinstance(pattern, ast.MatchAs) and pattern.pattern is None:
        captured |= {pattern.name: subject} if pattern.name else {}
        return "True"
    if isinstance(pattern, ast.MatchOr) and not assigned_names([pattern]):
        return b.flag(" | ".join(_matches(b, each, subject, {}) for each in pattern.patterns))
    if isinstance(pattern, ast.MatchClass) and not (pattern.patterns or pattern.kwd_patterns):
        return class_tests.is_instance(b, subject, expressions.value(b, pattern.cls))
    if isinstance(pattern, ast.MatchSequence) and is_object(subject.type):
        return _matches_sequence(b, pattern.patterns, subject, captured)
    flags = [subject.parts[0]] if isinstance(subject.type, Maybe) else []
    inner = subject.inner if flags else subject
    items = inner.items if isinstance(inner.type, Fixed) else []
    if isinstance(pattern, ast.MatchSequence) and items and len(pattern.patterns) == len(items):
        pairs = zip(pattern.patterns, items, strict=True)
        return b.flag(" & ".join([*flags, *(_matches(b, *pair, captured) for pair in pairs)]))
    raise b.refuse("Compiled code cannot match this pattern. Use `if` and `elif`.")


def _matches_sequence(
    b: Builder, patterns: list[ast.pattern], subject: Value, captured: dict[str, Value]
) -> str:
    """For an object. Its items are None unless there are as many as there are patterns."""
    found = objects.call(b, callbacks.sequence_of, subject, inputs.constant(b, len(patterns)))
    fits, *items = containers.unpack(b, found, 1 + len(patterns))
    pairs = zip(patterns, items, strict=True)
    flags = [convert.truth(b, fits), *(_matches(b, *pair, captured) for pair in pairs)]
    return b.flag(" & ".join(flags))
