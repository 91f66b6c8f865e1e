"""Branches, loops and jumps, and what becomes of variables where paths meet.

Assigning a variable writes no code: the variable just stands for the value. Only where paths
meet, and only if it is read afterwards, does it get variables of its own (a Phi), which each
path fills on its way there (an Edge).
"""

import ast
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from hubbub.compiled.compiler.lowering import convert
from hubbub.compiled.compiler.lowering.builder import Block, Builder, Dead, Key, Write
from hubbub.compiled.compiler.typesystem.types import (
    UNBOUND,
    Array,
    closures_in,
    is_in_scratch,
    types_in,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value
from hubbub.core.types import Type

RESULT: Key = ("", "result")
UNASSIGNED = Value(UNBOUND)
STALE = (
    "A variable here holds a function from an earlier round of a loop. Keep the values that it "
    "needs instead, or keep a lambda in a list."
)
MOST_NESTED_ARMS = 8  # Python's parser takes only 100 levels


def _is_laid_out_as(kind: Type, other: Type) -> bool:
    return type(kind) is type(other) and kind.parts == other.parts


class Edge:
    """The end of a path, with room for code that is written later."""

    def __init__(self, b: Builder, outlasts_loops: bool = False) -> None:
        self.env, self._outlasts_loops = dict(b.env), outlasts_loops
        self.closures, self._loop = len(b.closures), b.loop
        self._conversions, self._assignment, self._retaining = Block(), Block(), Block()
        self._moves: dict[str, str] = {}
        self.after_round: Block | None = None  # at the end of a loop's, once it has let go
        self.mark = ""  # of that loop, if it gives back scratch memory
        b.emit(self._conversions)
        b.emit(self._assignment)
        b.emit(self._retaining)

    def carry(self, b: Builder, value: Value, target: Value) -> None:
        with b.using(block=self._conversions, loop=self._loop):
            parts = convert.widen(b, value, target.type).parts
            if self._outlasts_loops:
                b.pin(Value(target.type, parts))
        if self.after_round:
            self._retaining.lines += [f"carry({item})" for item in target.objects]
            self.after_round.lines += [f"carried(w, {item})" for item in target.objects]
        if self.mark and is_in_scratch(target.type):
            self._retaining.lines.append(f"store({self.mark}, 1, as_world(w).top)")
            if any(isinstance(each, Array) and each.origins for each in types_in(target.type)):
                b.program.use_objects()  # only as objects can those of earlier rounds be freed
        pairs = zip(target.parts, parts, strict=True)
        self._moves |= {name: part for name, part in pairs if name != part}
        if self._moves:  # all at once, as a loop may swap two variables
            names, sources = ", ".join(self._moves), ", ".join(self._moves.values())
            self._assignment.lines = [f"{names} = {sources}"]


class Phi:
    """A variable where paths meet. At the head of a loop, `hint` keys what later rounds bring."""

    def __init__(self, key: Key, edges: list[Edge], hint: Hashable = None) -> None:
        self._key, self._edges, self._hint = key, edges, hint
        self._value: Value | None = None

    def _arriving(self, b: Builder, edge: Edge) -> Value:
        return current(b, edge.env.get(self._key, UNASSIGNED))

    def _label(self) -> str:
        return "This value" if self._key == RESULT else f"The variable {self._key[1]!r}"

    def force(self, b: Builder) -> Value:
        if self._value is not None:
            return self._value
        known = self._edges[:1] if self._hint else self._edges
        values = [self._arriving(b, edge) for edge in known]
        if self._value is not None:  # an outer loop's variable led back here
            return self._value
        with b.one_type(self._label()):
            kind = b.program.join_all(value.type for value in values)
            if self._hint:
                kind = b.program.settle(self._hint, kind)
        agree = (it.parts == values[0].parts and _is_laid_out_as(it.type, kind) for it in values)
        if not self._hint and all(agree):
            self._value = Value(kind, values[0].parts)
            return self._value
        self._value = b.fresh(kind)
        for edge, value in zip(known, values, strict=True):
            edge.carry(b, value, self._value)
        for edge in self._edges[len(known) :]:
            self._carry_back(b, edge, self._value)
        return self._value

    def add_back_edge(self, b: Builder, edge: Edge) -> None:
        self._edges.append(edge)
        if self._value is not None:
            self._carry_back(b, edge, self._value)

    def _refuse_stale(self, b: Builder, kind: Type, made: list[Type]) -> None:
        """A closure has no state of its own, so one of an earlier round would act as the latest."""
        for each in closures_in(kind):
            if each in made and isinstance(each.node, (ast.Lambda, ast.FunctionDef)):
                given = each.node.args
                has_defaults = given.defaults or any(given.kw_defaults)
                if has_defaults or each.frame.id != self._key[0] or each in b.lambdas:
                    raise b.refuse(STALE)

    def _carry_back(self, b: Builder, edge: Edge, target: Value) -> None:
        value = self._arriving(b, edge)
        with b.one_type(self._label()):
            kind = b.program.settle(self._hint, value.type)
            self._refuse_stale(b, kind, b.closures[self._edges[0].closures : edge.closures])
            if kind == target.type:
                edge.carry(b, value, target)
            else:  # there will be another reading, but this one gets further with the wider type
                self._value = b.fresh(kind)


def current(b: Builder, binding: Value | Phi) -> Value:
    return binding.force(b) if isinstance(binding, Phi) else binding


def meet(b: Builder, edges: list[Edge]) -> None:
    """Go on from wherever `edges` lead."""
    if not edges:
        raise Dead
    b.env = {}
    for key in {key: None for edge in edges for key in edge.env}:
        first, *others = (edge.env.get(key) for edge in edges)
        b.env[key] = first if first and all(it is first for it in others) else Phi(key, edges)


def branch(b: Builder, condition: str, yes: Write, no: Write = lambda: None) -> Value:
    """`yes() if condition else no()`. Either may return a Value."""
    if condition in ("True", "False"):
        return (yes if condition == "True" else no)() or NOTHING

    def arm(write: Write) -> None:
        b.env[RESULT] = write() or NOTHING
        edges.append(Edge(b))

    before, edges = b.env, list[Edge]()
    for header, write in ((f"if {condition}:", yes), ("else:", no)):
        b.emit(block := Block(header))
        b.env = dict(before)
        with b.using(block=block):
            b.attempt(partial(arm, write))
    meet(b, edges)
    return current(b, b.env.pop(RESULT))


def by_presence(b: Builder, maybe: Value, write: Callable[[Value], Value]) -> Value:
    """`write` a Maybe once as its value and once as None."""
    return branch(b, maybe.parts[0], lambda: write(maybe.inner), lambda: write(NOTHING))


def switch(b: Builder, arms: Sequence[tuple[str, Write]]) -> Value:
    """The first arm whose condition holds. The last is taken without a test."""
    if not arms:
        b.unreachable()
    if len(arms) > MOST_NESTED_ARMS:
        first, second = arms[: len(arms) // 2], arms[len(arms) // 2 :]
        is_first = " or ".join(f"({condition})" for condition, _ in first)
        return branch(b, is_first, lambda: switch(b, first), lambda: switch(b, second))
    (condition, write), *rest = arms
    return branch(b, condition if rest else "True", write, lambda: switch(b, rest))


@dataclass(eq=False)
class Target:
    """The end of a stretch of code, which can be jumped to from inside it."""

    flag: str = ""
    edges: list[Edge] = field(default_factory=list)
    passing: list["Target"] = field(default_factory=list)  # further out, and jumped to from here


def _pass_on(b: Builder, stretch: Target) -> None:
    for target in stretch.passing:
        b.emit(Block(f"if {target.flag}:", ["break"]))


def leave_handlers(b: Builder, depth: int) -> None:
    """End each `except` that lies within at least so many of `b.enclosing`."""
    if left := [before for within, before in b.handlers if within >= depth]:
        b.emit(f"py_set_handled({left[0]})")


def jump(b: Builder, target: Target) -> None:
    """Python has no goto, so this breaks out of each loop on the way, told by a flag."""
    depth = b.enclosing.index(target) + 1
    leave_handlers(b, depth)
    target.edges.append(Edge(b))
    for stretch in b.enclosing[depth:]:
        if target not in stretch.passing:
            stretch.passing.append(target)
    if b.enclosing[-1] is not target:
        target.flag = target.flag or b.name()
        b.emit(f"{target.flag} = True")
    b.emit("break")
    raise Dead


def escapable(b: Builder, name: str, write: Write) -> None:
    """Write code that `jump(b, b.targets[name])` can leave."""
    target, before, block = Target(), Block(), Block()
    b.emit(before)
    b.emit(block)
    with b.using(block=block, enclosing=[*b.enclosing, target], targets=b.targets | {name: target}):
        comes_out = b.attempt(write)
        if not target.edges:
            if not comes_out:
                raise Dead
            return
        if comes_out:
            target.edges.append(Edge(b))
            b.emit("break")
    block.header = "while True:"
    before.lines = [f"{target.flag} = False"] if target.flag else []
    _pass_on(b, target)
    meet(b, target.edges)


def loop(b: Builder, carried: Iterable[Key], test: Callable[[], str], body: Write) -> None:
    """`while test(): body()`, where the body may assign the variables in `carried`."""
    entry, stretch, uses = Edge(b), Target(), b.program.object_uses
    scratch_uses = b.program.scratch_uses
    b.emit(before := Block())
    phis = {key: Phi(key, [entry], (b.key, b.node, key)) for key in carried}
    b.env |= phis
    b.emit(block := Block("while True:"))
    after: list[dict[Key, Value | Phi]] = []

    def one_round() -> None:
        condition = test()
        if condition != "True":
            b.emit(Block(f"if not {condition}:", ["break"]))
            after.append(dict(b.env))
        if condition != "False":
            body()
            edge = Edge(b)
            if b.program.object_uses > uses:
                before.lines.append(f"{(mark := b.name())} = as_vector(as_world(w).pool).length")
                b.emit(f"let_go(w, {mark})")
                edge.after_round = Block()
                b.emit(edge.after_round)
            if b.program.scratch_uses > scratch_uses:
                edge.mark = b.name()
                before.lines.append(f"{edge.mark} = new_mark(w)")
                b.emit(f"back_to_mark(w, {edge.mark})")
            for phi in phis.values():
                phi.add_back_edge(b, edge)

    with b.using(block=block, enclosing=[*b.enclosing, stretch], loop=stretch):
        b.attempt(one_round)
    _pass_on(b, stretch)
    if not after:
        b.unreachable()
    b.env = after[0]


def count(b: Builder, carried: Iterable[Key], limit: str, body: Callable[[str], object]) -> None:
    """`for index in range(limit): body(index)`. `limit` is evaluated before each round."""
    counter = b.whole("0")

    def one_round() -> None:
        index = b.whole(counter)
        b.emit(f"{counter} = {index} + 1")
        body(index)

    loop(b, carried, lambda: f"{counter} < {limit}", one_round)
