"""Compiles `path` and `path_cost`, and tells their searches when costs may have changed.

Comparing all costs for each path would take longer than a shared search does. So a program that
searches reports its writes to the model's arrays, and the linker counts each time that Python has
had a turn. A program that uses Python's objects cannot see all writes, and always compares.
"""

from abc import abstractmethod
from functools import partial

from hubbub.compiled import searches
from hubbub.compiled.compiler.api.spaces import DiscreteWriter
from hubbub.compiled.compiler.cpython import objects, unboxing
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.numpy import arrays
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.typesystem.types import NONE, Array, Transient, is_object
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value
from hubbub.compiled.native.paths import COST_TYPES, UNKNOWN
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Maybe, Ref, Type
from hubbub.space.interface import costs_in

COSTS = Fixed((INT,) * 6)  # the words of a Question from `keys` on, and the costs' version


class NavigableWriter(DiscreteWriter):
    edits = "0"  # an expression for `Question.edits`

    @abstractmethod
    def own_costs(self) -> Value: ...

    @abstractmethod
    def fits(self, layer: Value) -> str:
        """Whether an array of numbers is right as `cost`. "False" leaves it to Python to say."""

    @abstractmethod
    def as_positions(self, numbers: str) -> Value:
        """A list of them, from one of their numbers."""

    def end(self, given: Value) -> Value:
        """`Navigable._end`."""
        b = self.b

        def by_position() -> Value:
            return self.cell_number(self.locate(given))

        if is_object(given.type):
            agent = unboxing.agent(b, given)
            return flow.branch(b, f"{agent.atom} != 0", partial(self.end, agent), by_position)
        inner: Type = given.type.item if isinstance(given.type, Maybe) else given.type
        if not isinstance(inner, (Ref, Transient)):
            return by_position()
        given = self.somewhere(given)
        if isinstance(given.type, Ref) and given.type.nullable:
            b.check(f"{given.atom} != 0", lambda s: s.locate(None), self.space)
        return self.cell_number(self.spot_of(self.placed(given)))

    def costs(self, cost: Value) -> Value:
        """`searches.described`."""
        b, kind = self.b, cost.type
        if kind is NONE:
            return self.own_costs()
        if isinstance(kind, Maybe):
            return flow.by_presence(b, cost, self.costs)
        if isinstance(kind, Array) and kind.dtype in COST_TYPES and self.fits(cost) != "False":
            b.check(self.fits(cost), lambda s, c: costs_in(s, c), self.space, cost)
            b.program.settle("searches", BOOL)
            is_watched = kind.is_shared and not (kind.origins or b.program.uses_objects)
            version = "as_world(w).python_turns" if is_watched else str(UNKNOWN)
            where = (
                cost.parts[0],
                str(COST_TYPES.index(kind.dtype)),
                *["0", *arrays.strides(cost)][-2:],
            )
            return b.let(COSTS, arrays.table(cost), *where, version)
        found = objects.call(b, searches.described_in_turn, self.space, cost, result=tuple)
        words = [unboxing.as_int(b, each).atom for each in containers.unpack(b, found, 7)[1:]]
        return Value(COSTS, tuple(words))

    def search(self, start: str, goal: str, cost: Value) -> tuple[str, Value]:
        """The search, and the cost of the path."""
        b, costs = self.b, ", ".join(self.costs(cost).parts)
        search = b.let(INT, f"search_for(w, {self.kind.number}, {self.edits}, {costs})")
        b.check(f"as_search({search.atom}).is_sound != 0", searches.refuse, self.space, search)
        b.spend(1)
        return search.atom, b.let(FLOAT, f"cheapest(w, {search.atom}, {start}, {goal})")

    def call_path_cost(self, a: Value, b: Value, cost: Value = NOTHING) -> Value:
        return self.search(self.end(a).atom, self.end(b).atom, cost)[1]

    def call_path(self, a: Value, b: Value, cost: Value = NOTHING) -> Value:
        start, goal = self.end(a).atom, self.end(b).atom
        search, total = self.search(start, goal, cost)
        nodes = f"path_found(w, {search}, {start}, {goal})"
        return flow.branch(self.b, f"{total.atom} < inf", partial(self.as_positions, nodes))
