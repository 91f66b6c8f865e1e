"""hubbub's own attributes and methods of agents and models."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hubbub.compiled import callbacks
from hubbub.compiled.compiler import (
    attributes,
    calls,
    containers,
    convert,
    deferred,
    flow,
    inferred,
    inputs,
    iteration,
    mail,
    objects,
    references,
    spaces,
    unboxing,
)
from hubbub.compiled.compiler.builder import Builder
from hubbub.compiled.compiler.program import classes_named
from hubbub.compiled.compiler.types import (
    ADDRESS,
    BOXED,
    DYNAMIC,
    NONE,
    RANDOM,
    Agents,
    Array,
    Draft,
    Held,
    Method,
    Text,
    is_object,
    python_class,
)
from hubbub.compiled.compiler.values import NOTHING, Value, number, tuple_of
from hubbub.compiled.limits import uncatchable
from hubbub.core.agent import Agent, field_of, missing_field
from hubbub.core.columns import frozen
from hubbub.core.engine import ALL_IDS, MAX_AGENTS, too_many
from hubbub.core.errors import InputError, RunError
from hubbub.core.fields import REQUIRED
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Number, Opaque, Ref
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import Event
from hubbub.simultaneous.rules import no_id_yet


def of_agent(b: Builder, agent: Value, name: str) -> Value:
    knows_model = b.program.hints.get(("knows model", *references.classes_of(agent)))
    if name in ("model", "random") and not knows_model:
        references.added(b, agent)
    if name == "model":
        return Value(Held(b.program.model_class))
    if name == "random":
        return Value(RANDOM)
    if name == "id":
        ref = references.added(b, agent).atom
        b.check(f"{ref} < NEWBORN_REF" if b.program.defers else "True", no_id_yet)
        return b.let(INT, f"{ref} >> SLOT_BITS")
    if name == "removed" and isinstance(agent.type, Draft):
        return b.let(BOOL, f"as_world(w).refs[{agent.atom}] < 0")
    if name == "removed":
        has_left = f" | {deferred.has_left(b, agent.atom)}" * b.program.defers
        return b.let(BOOL, f"(not is_living(w, {agent.atom})){has_left}")
    if name == "pos":
        return spaces.pos(b, references.added(b, agent))
    if name == "name":
        return Value(ADDRESS, references.added(b, agent).parts)
    return Value(Method(agent.type, name, "framework"), agent.parts)


def of_model(b: Builder, model: Value, name: str) -> Value:
    if name == "agents":
        return Value(Agents(Agent), ("as_world(w).everyone", "0", str(ALL_IDS)))
    if name == "random":
        return Value(RANDOM)
    if name in ("steps", "time"):
        return b.let(INT if name == "steps" else FLOAT, f"as_world(w).{name}")
    return Value(Method(model.type, name, "framework"))


def as_agent(b: Builder, value: Value) -> Value:
    """A reference to an agent that has been added."""

    def explain() -> Exception:
        return InputError("Expected an agent, not None.")

    if value.type is NONE:
        b.fail(explain)
    value = convert.present(b, value, "use as an agent:")
    if is_object(value.type):
        agent = unboxing.agent(b, value)
        problem = "Expected an agent of this model, not {!r}."
        b.check(f"{agent.atom} != 0", lambda it: uncatchable(InputError(problem.format(it))), value)
        value = agent
    if not isinstance(value.type, (Ref, Draft)):
        raise b.refuse(f"An agent is needed here, not {value.type}.")
    return references.added(b, references.somebody(b, value, explain))


def new_agent(b: Builder, cls: Any, positional: list[Value], given: dict[str, Value]) -> Value:
    init = attributes.lookup(b, cls, "__init__")
    b.program.meet(cls)
    draft = "draft_in_lane" if b.program.defers else "draft"
    agent = b.let(Draft(frozenset({cls})), f"{draft}(w, {b.program.link('kind', cls)})")
    if b.program.uses_objects:
        b.emit(f"rename_draft(w, {agent.atom}, 0)")
    inferred.clear(b, agent, cls)
    if (
        init is not Agent.__init__
    ):  # if it does not call the base class's, the class's defaults show
        _fill_in(b, agent, cls, cls._declared.shared_defaults)
        for field in cls._declared.fields.values():
            if references.awaits_value(cls, field):
                references.mark(b, agent, field, False)
    calls.call_function(b, init, [agent, *positional], given)
    return agent


def _fill_in(b: Builder, agent: Value, cls: Any, defaults: dict[str, Any]) -> None:
    for name, value in defaults.items():
        references.store_field(b, agent, cls._declared.fields[name], inputs.constant(b, value), cls)


def initialise(b: Builder, agent: Value, /, *positional: Value, **given: Value) -> None:
    """`Agent.__init__`."""
    if not isinstance(agent.type, Draft):
        raise b.refuse("Compiled code runs __init__ only for an agent that it is making.")
    cls: Any
    (cls,) = agent.type.classes
    fields = cls._declared.fields
    if positional:
        raise b.refuse(f"An agent takes its fields by name: {', '.join(fields) or 'it has none'}.")
    try:
        for name in given:
            field_of(cls, name)
        for name, field in fields.items():
            if name not in given and field.default is REQUIRED and cls.__init__ is Agent.__init__:
                raise missing_field(cls, name)
    except InputError as error:
        raise b.refuse(str(error)) from None
    defaults = cls._declared.shared_defaults
    _fill_in(b, agent, cls, {name: defaults[name] for name in defaults if name not in given})
    for name, field in fields.items():
        if name in given:
            attributes.write(b, agent, name, given[name])
        elif (cls, name) in b.program.attributes and (value := inferred.default(b, field)):
            attributes.write(b, agent, name, value)


def _check_complete(b: Builder, cls: Any, agent: Value) -> None:
    for name, field in cls._declared.fields.items():
        if references.awaits_value(cls, field):
            b.check(references.is_set(b, agent, field), partial(missing_field, cls, name))
        elif field.default is REQUIRED and cls.__init__ is not Agent.__init__:
            b.check(inferred.is_set(b, agent, cls, name), partial(missing_field, cls, name))


def _add(b: Builder, model: Value, agent: Value, name: Value = NOTHING) -> Value:
    if name.type is not NONE:
        raise b.refuse("Compiled code cannot name the agents that it adds. Drop the name.")
    agent = convert.present(b, agent, "add")
    if is_object(agent.type):
        slot = objects.call(b, callbacks.draft_slot, objects.model(b), agent, result=int)
        agent = Value(Draft(b.program.subclasses([Agent])), slot.parts)
    if not isinstance(agent.type, Draft):
        raise b.refuse(
            "Compiled code can only add an agent that it has just made: add(Sheep(...))."
        )
    message = "This agent has been added before. Make a new agent instead."
    b.check(f"as_world(w).refs[{agent.atom}] == 0", lambda: InputError(message))
    if any(cls.__init__ is not Agent.__init__ for cls in agent.type.classes):  # type: ignore[misc]
        references.by_class(b, agent, lambda cls: cls, partial(_check_complete, b))
    kind = Ref(agent.type.classes, False, False)
    if b.program.defers:
        newborn = b.let(kind, f"NEWBORN_REF + {agent.atom}")
        b.emit(f"as_world(w).refs[{agent.atom}] = {newborn.atom}")
        deferred.note(b, deferred.BIRTHS, newborn)
        return newborn
    b.check(f"as_world(w).next_id < {ALL_IDS}", out_of_ids)
    added = b.let(kind, f"admit(w, {agent.atom})")
    if b.program.uses_objects:
        b.emit(f"rename_draft(w, {agent.atom}, {added.atom})")
    return added


def out_of_ids() -> RunError:
    return uncatchable(
        RunError(f"A compiled model can add {ALL_IDS:,} agents in all, and has done so.")
    )


def _add_many(b: Builder, model: Value, cls: Value, n: Value, /, **fields: Value) -> Value:
    count = convert.as_int(b, n, "the number of agents")
    b.check(f"{count.atom} >= 0", lambda n: InputError(f"Cannot add {n} agents."), count)
    low = b.whole("as_world(w).next_id")
    b.check(f"{count.atom} <= {MAX_AGENTS} - {low} + as_world(w).deaths", too_many, count)

    def in_class(named: type) -> Value:
        columns = {name: _column(b, named, name, value, count) for name, value in fields.items()}

        def add(place: str) -> Value:
            b.spend(16)
            own = {name: column(place) for name, column in columns.items()}
            return _add(b, model, new_agent(b, named, [], own))

        if b.program.defers:  # they have no ids yet, so no roster can hold them
            newborns = containers.make_list(b, [], named.__qualname__)
            flow.count(b, [], count.atom, lambda place: containers.append(b, newborns, add(place)))
            return newborns
        flow.count(b, [], count.atom, add)
        return _snapshot(b, named, low, str(ALL_IDS))

    return attributes.for_each_class(b, cls, in_class)


def _column(b: Builder, cls: Any, name: str, given: Value, count: Value) -> Callable[[str], Value]:
    """What each agent gets: `core.columns.spread` and `each_of`."""
    held = python_class(given.type)
    if given.type is DYNAMIC:
        is_field = inputs.constant(b, name in cls._declared.fields)
        given = objects.call(b, callbacks.column, given, count, is_field, result=list)
    elif held in (dict, set) and name in cls._declared.fields:
        return lambda place: objects.call(b, held, given, result=held)
    elif held not in (list, range) and not isinstance(given.type, Array):
        return lambda place: given
    items = iteration.indexed(b, given)
    problem = f"{cls.__name__}.{name} got {{}} values for {{}} agents. A list or array is a column."
    length = b.let(INT, items.length)
    b.check(
        f"{length.atom} == {count.atom}", lambda *n: InputError(problem.format(*n)), length, count
    )

    def item(place: str) -> Value:
        found = items.at(place)
        is_numpys = isinstance(given.type, Array) and isinstance(found.type, Number)
        return Value(Number(found.type.python), found.parts) if is_numpys else found  # type: ignore[attr-defined]

    return item


def _snapshot(b: Builder, cls: type, low: str, high: str) -> Value:
    roster = b.program.link("roster", cls)
    return Value(Agents(cls), (roster, low, b.whole(f"min({high}, as_world(w).next_id)")))


def agents_of(b: Builder, agents: Value, cls: Value) -> Value:
    assert isinstance(agents.type, Agents)
    base, classes = agents.type.base, classes_named(cls.type)
    if classes and base and all(base is Agent or issubclass(each, base) for each in classes):
        return attributes.for_each_class(b, cls, lambda each: _snapshot(b, each, *agents.parts[1:]))
    return calls.call_prelude(b, "agents_of", agents, cls)


def remove(b: Builder, agent: Value) -> None:
    agent = as_agent(b, agent)
    ref = agent.atom
    b.program.settle("removes", BOOL)
    if b.program.defers:
        return deferred.remove(b, agent)

    def leave() -> None:
        for space in b.program.spaces:
            spaces.discard(b, space, ref)
        b.emit(f"retire(w, {ref})")

    flow.branch(b, f"is_living(w, {ref})", leave)
    return None


def _log(b: Builder, author: Value, event: Value) -> None:
    if is_object(event.type):
        mail.by_content(b, event, partial(_log, b, author))
        return
    cls = event.type.record if isinstance(event.type, Fixed) else None
    if not (cls and issubclass(cls, Event)):
        raise b.refuse(
            f"log takes an event, not {event.type}. Declare one as a subclass of hb.Event."
        )
    items = []
    for (name, field), item in zip(cls._declared.fields.items(), event.items, strict=True):
        if field.type == Opaque("str") and isinstance(item.type, Text):
            items.append(Value(Text(), item.parts))
        elif isinstance(field.type, Opaque):  # as it is now; a newborn in it has yet to get its id
            copy = objects.call(b, private_copy if b.program.defers else frozen, item)
            items.append(Value(BOXED, (mail.keep(b, "logged", copy),)))
        else:
            items.append(convert.fit(b, item, field.type, f"{cls.__name__}.{name}"))
    event = tuple_of(items, cls, tuple(cls._declared.fields))
    who = "as_world(w).actor" if isinstance(author.type, Held) else as_agent(b, author).atom
    stamp = Value(Fixed((INT, FLOAT, INT)), ("as_world(w).steps", "as_world(w).time", who))
    row = tuple_of([stamp, event])
    assert isinstance(event.type, Fixed)
    if b.program.defers:
        deferred.note(b, deferred.log_of(event.type), row)
    else:
        log = b.program.link("log", event.type)
        b.store(row, b.whole(f"reserve(w, {log}, {len(row.parts)})"))


AGENT_METHODS: dict[str, Callable[..., Any]] = {
    "__init__": initialise,
    "remove": remove,
    "log": _log,
    "setup": lambda b, agent: None,
    "step": lambda b, agent: None,
    "idle": lambda b, agent: None,
    "see": lambda b, agent, others: None,
    "receive": lambda b, agent, message: None,
    "perceives": lambda b, agent, other: number(True),
}
MODEL_METHODS: dict[str, Callable[..., Any]] = {
    "add": _add,
    "add_many": _add_many,
    "remove": lambda b, model, agent_or_name: remove(b, agent_or_name),
    "log": _log,
    "stop": lambda b, model: b.emit("as_world(w).stopping = 1"),
}
