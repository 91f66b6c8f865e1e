"""Compiles the use of spaces. Each kind has a `SpaceWriter` in compiled/spaces/.

Native code keeps a position as a *spot*: a point's coordinates, a cell's x and y, or a node's
number and 0. When a kernel refuses, Python repeats the call and so raises the same error as on
its own engine.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial, wraps

from hubbub.compiled import native_engine
from hubbub.compiled.compiler.api import deferred, framework, partition, references
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Write
from hubbub.compiled.compiler.lowering.program import classes_named
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.stdlib.writers import Writer
from hubbub.compiled.compiler.syntax import calls, class_tests, iteration
from hubbub.compiled.compiler.typesystem.types import NONE, RANDOM, Array, SpaceAt, Static
from hubbub.compiled.compiler.typesystem.values import NOTHING, ONE, TRUE, Value
from hubbub.compiled.limits import uncatchable
from hubbub.compiled.spaces import native_sides
from hubbub.core.agent import Agent, in_several_spaces
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Maybe, Ref
from hubbub.simultaneous import actions
from hubbub.simultaneous.journals import moves_in
from hubbub.simultaneous.rules import SLACK, beyond_reach, global_query, moved_other
from hubbub.space.base import Space, whole
from hubbub.space.interface import check_admissible, no_room
from hubbub.space.network import Network

CELL = Fixed((INT, INT))
FOUND_CELL = Fixed((BOOL, INT, INT))
AROUND = "looked {1} around {0}"


class SpaceWriter(ABC):
    """Writes the code for one use of a space.

    `call_NAME` compiles the space's method NAME. It has the same parameters, each as a `Value`.
    """

    discard_kernel: str
    fetch_kernel = ""  # of native/locality.py, if agents that are near have cells that are near

    def __init__(self, b: Builder, kind: SpaceAt) -> None:
        self.b, self.kind, self.space = b, kind, Value(kind)

    @abstractmethod
    def locate(self, pos: Value) -> Value:
        """A position that the user gave, checked, as a spot."""

    @abstractmethod
    def spot_of(self, agent: Value) -> Value: ...

    @abstractmethod
    def position(self, spot: Value) -> Value:
        """A spot as the user sees it."""

    @abstractmethod
    def put(self, agent: Value, spot: Value) -> None: ...

    @abstractmethod
    def claim(self, agent: Value, spot: Value) -> Value:
        """What a simultaneous turn notes in place of `put`, for the commit."""

    @abstractmethod
    def radius(self, given: Value) -> str:
        """A radius that the user gave, checked."""

    @abstractmethod
    def neighbors(self, agent: Value, radius: str, of: Value) -> Value: ...

    @abstractmethod
    def agents_near(self, spot: Value, radius: str, least: str, of: Value) -> Value: ...

    def attribute(self, name: str) -> Value | None:
        return Value(RANDOM) if name == "random" else None

    def places_in(self, layer: Value, key: Value) -> list[Value]:
        """Where a key leads in one of the space's keyed layers."""
        raise NotImplementedError

    def value_at(self, raster: Value, pos: Value) -> Value:
        raise NotImplementedError

    # What the kinds write with.

    @property
    def at(self) -> str:
        """The address of the space's index."""
        return self.b.program.link("space", self.kind.number)

    def kernel(self, name: str) -> str:
        """How generated code names a kernel that was registered with this kind of space."""
        return f"space_kernels.{self.kind.name}.{name}"

    def entry(self, agent: Value) -> str:
        """The arguments for `entry_of`, which gives what the index keeps of an agent."""
        self.b.access(agent, "entry", self.kind.number)
        partition.check_readable(self.b, agent, "pos")
        return f"{self.at}, {agent.atom}"

    def located(self, spot: Value) -> Value:
        """Note that a spot is within the space, so that it need not be checked again."""
        self.b.located.add((self.kind.number, spot.parts))
        return spot

    def is_located(self, spot: Value) -> bool:
        return (self.kind.number, spot.parts) in self.b.located

    def within_reach(self, spot: Value, deed: str, radius: str = "0") -> Value:
        """A spot that a partition's turn may look around or go to. The twin is `Reach._check`."""
        if (b := self.b).program.checks_borders:
            actor = Value(Ref(frozenset(), False, False), deferred.ACTOR.parts)
            with b.using(accesses=[], homes={actor.atom: self.kind.number}):
                is_here, here = (
                    b.flag(f"entry_of({self.entry(actor)}).before != 0"),
                    self.spot_of(actor),
                )
            left = b.let(FLOAT, f"as_world(w).reach * {SLACK} - {radius}").atom
            is_same = " & ".join(
                f"({a} == {c})" for a, c in zip(here.parts, spot.parts, strict=True)
            )
            facts = (
                actor,
                self.position(spot),
                b.let(FLOAT, f"{radius} + 0.0"),
                b.let(FLOAT, "as_world(w).reach"),
            )
            b.check(f"{is_here} & ({left} >= 0.0)", partial(_beyond_reach, deed), *facts)

            def measure() -> None:
                b.check(self.is_within(here, spot, left), partial(_beyond_reach, deed), *facts)

            flow.branch(b, f"not ({is_same})", measure)
        return spot

    def looked_at(self, pos: Value) -> Value:
        return self.within_reach(self.locate(pos), "looked at {}")

    def is_within(self, start: Value, end: Value, limit: str) -> str:
        """Whether the distance between two spots is at most `limit`."""
        raise NotImplementedError  # only built-in spaces can be split

    def _use_cells(self) -> None:
        if self.fetch_kernel:
            self.b.accesses.append(("cells", self.kind.number, self.fetch_kernel))

    def check_located(self, ok: str, pos: Value) -> None:
        """Unless `ok` holds at run time, raise what `locate` does."""
        self.b.check(ok, lambda s, p: s.locate(p), self.space, pos)

    def somewhere(self, given: Value) -> Value:
        """A position that must not be None."""
        if given.type is NONE or isinstance(given.type, Maybe):
            is_given = given.parts[0] if given.parts else "False"
            self.b.check(is_given, lambda s: s.locate(None), self.space)
            return given.inner
        return given

    def placed(self, agent: Value) -> Value:
        """An agent that must be in the space."""
        agent = framework.as_agent(self.b, agent)
        is_here = is_placed(self.b, self.kind, agent)
        self.b.check(is_here, lambda s, a: s.position(a), self.space, agent)
        return agent

    def arriving(self, agent: Value) -> Value:
        """An agent that is about to be put in the space."""
        agent, program = framework.as_agent(self.b, agent), self.b.program
        self.b.check(f"is_living(w, {agent.atom})", check_admissible, self.space, agent)
        if program.residents:
            program.learn(program.residents[self.kind.number], references.classes_of(agent))
        return agent

    def arrive_later(self, action: Callable[..., None], agent: Value) -> None:
        agent = self.arriving(agent)
        deferred.must_be_own(self.b, agent, moved_other)
        deferred.upcall(self.b, action, self.space, agent)

    def position_of(self, agent: Value) -> Value:
        return self.position(self.spot_of(agent))

    def least_steps(self, include_center: Value) -> str:
        """What kernels take in place of `include_center`."""
        return self.b.whole(f"select({convert.truth(self.b, include_center)}, 0, 1)")

    def query(self, of: Value, kernel: str, *arguments: str) -> Value:
        """The agents that `kernel(w, index, *arguments, table of accepted classes)` finds."""
        b, start = self.b, f"{kernel}(w, {self.at}, {', '.join(arguments)}"

        self._use_cells()

        def among(base: type | tuple[type, ...], bases: list[type]) -> Value:
            b.accesses += [("others", "kinds")] * (base is not Agent)
            table = "as_world(w).accepts_all" if base is Agent else b.program.link("accepts", base)
            member = Ref(b.program.subclasses(bases), nullable=False, kept=False)
            found = containers.made_by_kernel(b, member, "query", f"{start}, {table})")
            if b.program.defers or not b.program.removes:  # so nobody leaves in this turn
                b.homes[found.atom] = self.kind.number
            return found

        if of.type is NONE:
            return among(Agent, [Agent])
        if isinstance(of.type, Fixed) and all(isinstance(item, Static) for item in of.type.items):
            classes = [cls for item in of.type.items for cls in classes_named(item)]
            return among(tuple(classes), classes)
        return class_tests.for_each_class(b, of, lambda cls: among(cls, [cls]))

    # The methods of all spaces.

    def call_locate(self, pos: Value) -> Value:
        return self.position(self.locate(pos))

    def call_position(self, agent: Value) -> Value:
        return self.position_of(self.placed(agent))

    def call_place(self, agent: Value, pos: Value) -> None:
        self.go(self.arriving(agent), self.within_reach(self.locate(pos), "put an agent at {}"))

    def call_move(self, agent: Value, pos: Value) -> None:
        self.go(self.placed(agent), self.within_reach(self.locate(pos), "went to {}"))

    def go(self, agent: Value, spot: Value) -> None:
        """`Space._put`. All code that changes one agent's position is written here."""
        if self.b.program.defers:
            deferred.must_be_own(self.b, agent, moved_other)
            claim = self.claim(agent, spot)
            deferred.note(self.b, moves_in(self.kind.number), agent, claim)
        else:
            self._use_cells()
            self.put(agent, spot)

    def call_scatter(self, agents: Value) -> None:
        b = self.b
        if b.program.defers:
            iteration.each(b, agents, [], partial(self.arrive_later, actions.scatter))
            return
        members = containers.make_list(b, [], "scatter")
        iteration.each(b, agents, [], lambda it: containers.append(b, members, self.arriving(it)))
        b.upcall(_scatter, self.space, Value(INT, members.parts))

    def call_neighbors(self, agent: Value, radius: Value = ONE, of: Value = NOTHING) -> Value:
        agent, reach = self.placed(agent), self.radius(radius)
        if self.b.program.checks_borders:
            self.within_reach(self.spot_of(agent), AROUND, reach)
        return self.neighbors(agent, reach, of)

    def call_agents_near(
        self, pos: Value, radius: Value = ONE, of: Value = NOTHING, include_center: Value = TRUE
    ) -> Value:
        spot, reach = self.locate(pos), self.radius(radius)
        return self.agents_near(
            self.within_reach(spot, AROUND, reach), reach, self.least_steps(include_center), of
        )


def _beyond_reach(deed: str, actor: Agent, pos: object, radius: float, reach: float) -> Exception:
    return uncatchable(beyond_reach(actor, actor.pos, deed.format(pos, f"{radius:g}"), reach))


def _scatter(space: Space[object], items: int) -> None:
    engine = native_engine(space)
    space.scatter(map(engine.store.proxy, engine.memory.read_list(items)))


class DiscreteWriter(SpaceWriter):
    """For a space of cells or nodes, whose index is that of native/grid.py."""

    discard_kernel = "grid_discard"
    lists_of_positions: tuple[str, ...] = ("cells",)  # the attributes that give `all_positions`

    @abstractmethod
    def all_positions(self) -> Value: ...

    def attribute(self, name: str) -> Value | None:
        if name == "capacity":
            capacity = f"as_grid({self.at}).capacity"
            return self.b.let(Maybe(INT), f"{capacity} != 0", capacity)
        if name in self.lists_of_positions:
            _must_be_ours(self.b, self.kind, name)
            return self.all_positions()
        return super().attribute(name)

    def cell_number(self, spot: Value) -> Value:
        """`Discrete._number`."""
        x, y = spot.parts
        return self.b.let(INT, f"{x} * as_grid({self.at}).height + {y}")

    def put(self, agent: Value, spot: Value) -> None:
        put = f"grid_put({self.at}, {agent.atom}, {', '.join(spot.parts)})"
        self.b.check(put, no_room, self.space, agent, self.cell_number(spot))

    def claim(self, agent: Value, spot: Value) -> Value:
        cell = self.cell_number(spot)
        has_room = f"has_room({self.at}, {agent.atom}, {cell.atom})"
        self.b.check(has_room, no_room, self.space, agent, cell)
        return cell

    def radius(self, given: Value) -> str:
        radius = convert.as_int(self.b, given, "the radius on a grid or network")
        if radius.known is None or radius.known < 0:
            self.b.check(f"{radius.atom} >= 0", lambda r: whole("The radius", r, 0), radius)
        return radius.atom

    def call_agents_at(self, pos: Value, of: Value = NOTHING) -> Value:
        return self.query(of, "grid_agents_at", self.cell_number(self.looked_at(pos)).atom)

    def call_is_empty(self, pos: Value) -> Value:
        cell = self.cell_number(self.looked_at(pos))
        self._use_cells()
        return self.b.let(BOOL, f"as_grid({self.at}).heads[{cell.atom}] == 0")

    def call_random_empty(self) -> Value:
        if self.b.program.checks_borders:
            self.b.fail(lambda: uncatchable(global_query("random_empty()")))
        self.b.accesses += [("draw",), ("empty", self.kind.number)]
        return self._drawn("random_empty")

    def call_random_position(self) -> Value:
        return self._drawn("random_position")

    def _drawn(self, name: str) -> Value:
        ok, *spot = self.b.let(FOUND_CELL, f"grid_{name}(w, {self.at})").parts
        self.b.check(ok, lambda s: getattr(s, name)(), self.space)
        return self.position(self.located(Value(CELL, tuple(spot))))


# What the rest of the compiler calls.


def writer_of(b: Builder, space: SpaceAt) -> SpaceWriter:
    return native_sides()[space.name].writer_class(b, space)


def _class_of(b: Builder, space: SpaceAt) -> object:
    """A subclass may override what is compiled, so the program fits only this class."""
    return b.program.assume_of_model(
        (space, "__class__"), lambda model: type(native_engine(model).spaces[space.number])
    )


def has_own(b: Builder, space: SpaceAt, name: str) -> bool:
    """Whether the space has an attribute that hides its class's."""
    return b.program.assume_of_model(
        (space, name), lambda model: name in vars(native_engine(model).spaces[space.number])
    )


def _must_be_ours(b: Builder, space: SpaceAt, name: str) -> None:
    found = b.program.assume_attribute(_class_of(b, space), name)
    if found is not getattr(Network, name) or has_own(b, space, name):
        raise b.refuse(
            f"Compiled code cannot read this {name}, which is not hubbub's own attribute of "
            f"{space}. Keep it in an attribute of the model."
        )


def attribute(b: Builder, space: SpaceAt, name: str) -> Value | None:
    _class_of(b, space)
    return writer_of(b, space).attribute(name)


def method(space: SpaceAt, name: str) -> Callable[..., Value] | None:
    """What compiles a call of that method, given a builder, the space and the arguments."""
    call: Writer | None = getattr(native_sides()[space.name].writer_class, f"call_{name}", None)
    if not call:
        return None

    @wraps(call)  # so that the arguments are checked against its signature
    def write(b: Builder, /, *given: Value, **named: Value) -> Value | None:
        return call(writer_of(b, space), *given, **named)

    return lambda b, _, /, *given, **named: calls.with_arguments(b, name, write, [*given], named)


def neighbors(b: Builder, space: Value, agent: Value, radius: Value) -> Value:
    assert isinstance(space.type, SpaceAt)
    return writer_of(b, space.type).call_neighbors(agent, radius)


def discard(b: Builder, space: SpaceAt, ref: str) -> None:
    writer = writer_of(b, space)
    b.emit(f"{writer.discard_kernel}({writer.at}, {ref})")


def places_in_layer(b: Builder, layer: Value, key: Value) -> list[Value]:
    """`KeyedLayer._place`."""
    assert isinstance(layer.type, Array) and layer.type.space
    return writer_of(b, layer.type.space).places_in(layer, key)


def raster_at(b: Builder, raster: Value, pos: Value) -> Value:
    assert isinstance(raster.type, Array) and raster.type.space
    return writer_of(b, raster.type.space).value_at(raster, pos)


def is_placed(b: Builder, space: SpaceAt, agent: Value) -> str:
    assert isinstance(agent.type, Ref)
    if b.homes.get(agent.atom) == space.number:
        return "True"
    entry = writer_of(b, space).entry(agent)
    return b.flag(f"is_placed(w, {entry})" if agent.type.kept else f"entry_of({entry}).before != 0")


def possible_homes(b: Builder, agent: Value) -> list[SpaceAt]:
    spaces, classes = b.program.spaces, references.classes_of(agent)
    if len(spaces) > 1:
        spaces = [space for space in spaces if b.program.residents[space.number] & classes]
    return [space for space in spaces if space.gives_pos]


def pos(b: Builder, agent: Value) -> Value:
    spaces = possible_homes(b, agent)
    flags = [is_placed(b, space, agent) for space in spaces]
    reads: list[Write] = [partial(writer_of(b, space).position_of, agent) for space in spaces]
    if len(spaces) == 1:
        where = writer_of(b, spaces[0]).position_of(agent)
        return Value(Maybe(where.type), (flags[0], *where.parts))
    if spaces:
        b.check(f"0 + {' + '.join(flags)} < 2", in_several_spaces, agent)
    return flow.switch(b, [*zip(flags, reads, strict=True), ("True", lambda: NOTHING)])
