"""In a partition, a turn checks that what it uses is here. See native/partition.py."""

import ast
from functools import partial

from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.reading.source import find, tree_of
from hubbub.compiled.compiler.typesystem.types import Array
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.compiled.limits import Lack, Lacks, uncatchable
from hubbub.core.types import Ref, Type
from hubbub.simultaneous.rules import beyond_border

SETUP = "<setup>"  # the stage that runs `setup` as a simultaneous turn


def check_readable(b: Builder, agent: Value, what: str) -> None:
    if b.program.checks_borders and isinstance(agent.type, Ref) and agent.atom not in b.homes:
        explain = partial(beyond_border, name=what)
        b.check(f"is_readable(w, {agent.atom})", lambda it: uncatchable(explain(it)), agent)


def need_roll(b: Builder) -> None:
    if b.program.checks_borders:
        b.check("as_world(w).knows_all != 0", partial(Lacks, Lack.ROLL))


def need_whole_layers(b: Builder) -> None:
    if b.program.checks_borders:
        b.check("as_world(w).has_whole_layers != 0", partial(Lacks, Lack.LAYERS))


def check_cell(b: Builder, places: list[str]) -> None:
    """For one cell of a layer."""
    if b.program.checks_borders:
        b.check(f"has_layer_cell(w, {places[0]}, {places[-1]})", partial(Lacks, Lack.LAYERS))


def check_input(b: Builder, kind: Type) -> None:
    """For an attribute of the model that is being read."""
    if (
        b.program.checks_borders
        and isinstance(kind, Array)
        and kind.is_layer
        and not _is_only_indexed(b)
    ):
        need_whole_layers(b)


def _is_only_indexed(b: Builder) -> bool:
    """Whether the expression at hand is indexed, or named and then used for nothing else."""
    tree = tree_of(b.frame.function)
    indexed = {node.value for node in find(tree, ast.Subscript)}
    indexed |= {node.value for node in find(tree, ast.Attribute) if node.attr in ("add", "shape")}
    named = {
        value: target.id
        for node in find(tree, ast.Assign)
        if len(node.targets) == 1
        for target, value in _pairs(node.targets[0], node.value)
        if isinstance(target, ast.Name)
    }
    if not isinstance(b.node, ast.Attribute) or b.node not in named:
        return b.node in indexed and isinstance(b.node, ast.Attribute)
    augmented = {node.target for node in find(tree, ast.AugAssign)}
    uses = [node for node in find(tree, ast.Name) if node.id == named[b.node]]
    return all(
        it in indexed or (isinstance(it.ctx, ast.Store) and it not in augmented) for it in uses
    )


def _pairs(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        is_plain = not any(isinstance(each, ast.Starred) for each in (*target.elts, *value.elts))
        return list(zip(target.elts, value.elts, strict=False)) if is_plain else []
    return [(target, value)]
