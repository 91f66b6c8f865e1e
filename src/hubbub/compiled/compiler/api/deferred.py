"""Under "simultaneous", a turn writes what it would do into journals. The commit then does it."""

from hubbub.compiled.compiler.lowering.builder import Builder, Explain
from hubbub.compiled.compiler.typesystem.types import NEVER, Array
from hubbub.compiled.compiler.typesystem.values import Value, number, tuple_of
from hubbub.compiled.native.deferred import LAYER_TYPES
from hubbub.core.types import INT, Fixed, Ref, Type
from hubbub.simultaneous import rules
from hubbub.simultaneous.journals import LAYERS, REMOVALS, Journal

ANYONE = Ref(frozenset())
ACTOR = Value(ANYONE, ("as_world(w).actor",))
UPCALL_WORDS = 6


UNHANDLED, UPCALLS = Journal("unhandled", 2), Journal("upcalls", 2 + UPCALL_WORDS)


def log_of(event: Fixed) -> Journal:
    return Journal("log", 4 + len(event.parts), event)


def note(b: Builder, journal: Journal, *values: Value) -> None:
    row = b.whole(f"reserve(w, {b.program.link('journal', journal)}, {journal.width})")
    b.store(tuple_of([ACTOR, *values]), row)


def upcall(b: Builder, action: Explain, *values: Value) -> None:
    """Have Python run `action(*values)` at the commit, as `Builder.upcall` does at once."""
    assert sum(len(value.parts) for value in values) <= UPCALL_WORDS
    note(b, UPCALLS, Value(INT, (b.site(action, *values),)), *values)


def must_be_own(b: Builder, agent: Value, explain: Explain) -> None:
    b.check(f"is_own(w, {agent.atom})", explain, ACTOR, agent)


def is_staying(b: Builder, ref: str) -> str:
    """Whether the actor has not been removed, as far as it can tell."""
    return f"as_lane(w).leaver != {ref}" if b.program.defers else f"is_living(w, {ref})"


def has_left(b: Builder, ref: str) -> str:
    """Whether it is the actor, and has removed itself. Others learn of that at the commit."""
    return f"(({ref} == {ACTOR.atom}) & (as_lane(w).leaver == {ref}))"


def remove(b: Builder, agent: Value) -> None:
    """One that is living."""
    must_be_own(b, agent, rules.removed_other)
    note(b, REMOVALS, agent)
    leaver = f"select({agent.atom} < NEWBORN_REF, {agent.atom}, as_lane(w).leaver)"
    b.emit(f"as_lane(w).leaver = {leaver}")


def write_array(b: Builder, kind: Array, place: Value, value: Value, is_add: bool) -> None:
    if not kind.is_layer:
        b.fail(rules.wrote_array, ACTOR)
    note(b, LAYERS, place, number(LAYER_TYPES.index(kind.dtype)), number(is_add), value)


def column(b: Builder, agent: Value, name: str, kind: Type, part: int) -> str:
    """The column that has an agent's field. The actor's own writes go to a shadow of it."""
    program = b.program
    live = program.link("column", name, kind, part)
    b.access(agent, "column", name, kind, part)
    is_shadowed = program.defers and program.hint(("written", name, kind)) is not NEVER
    if not (is_shadowed and isinstance(agent.type, Ref)):
        return live
    shadow = program.link("shadow", name, kind, part)
    if agent.atom == b.own:
        b.access(agent, "shadow", name, kind, part)
    return f"select({agent.atom} == {ACTOR.atom}, {shadow}, {live})"


def begin_write(b: Builder, agent: Value, name: str, kind: Type) -> None:
    if b.program.defers and isinstance(agent.type, Ref):
        must_be_own(b, agent, lambda actor, other: rules.wrote_other(actor.name, other.name, name))
        b.program.settle(("written", name, kind), INT)
