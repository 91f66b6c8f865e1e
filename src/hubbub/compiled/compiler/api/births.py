"""Making agents in a turn, and adding them."""

from collections.abc import Callable, Container
from functools import partial

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import deferred, framework, inferred, inputs, references
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.stdlib.writers import Keywords, Writer
from hubbub.compiled.compiler.syntax import attributes, calls, class_tests, iteration
from hubbub.compiled.compiler.typesystem.types import (
    DYNAMIC,
    NONE,
    Array,
    Transient,
    is_object,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value
from hubbub.compiled.limits import uncatchable
from hubbub.core.agent import Agent, field_of, given_by_position, missing_field
from hubbub.core.errors import InputError, RunError
from hubbub.core.fields import REQUIRED, schema_of
from hubbub.core.store import ALL_IDS, MAX_AGENTS, too_many
from hubbub.core.types import INT, Number, Ref
from hubbub.simultaneous.journals import BIRTHS


def new_agent(b: Builder, cls: type, positional: list[Value], given: Keywords) -> Value:
    init = attributes.lookup(b, cls, "__init__")
    b.program.add_class(cls)
    kernel = "transient_in_lane" if b.program.defers else "transient"
    agent = b.let(Transient(frozenset({cls})), f"{kernel}(w, {b.program.link('kind', cls)})")
    b.accesses.append(("birth",))
    if b.program.uses_objects:
        b.emit(f"rename_transient(w, {agent.atom}, 0)")
    inferred.clear(b, agent, cls)
    if init is not Agent.__init__:  # the class's defaults show even if it never calls the base's
        _set_defaults(b, agent, cls)
        for field in schema_of(cls).fields.values():
            if references.awaits_value(cls, field):
                references.mark(b, agent, field, False)
    calls.call_function(b, init, [agent, *positional], given)
    return agent


def _set_defaults(b: Builder, agent: Value, cls: type, given: Container[str] = ()) -> None:
    schema = schema_of(cls)
    for name, value in schema.shared_defaults.items():
        if name not in given:
            references.store_field(b, agent, schema.fields[name], inputs.constant(b, value), cls)


def initialise(b: Builder, agent: Value, /, *positional: Value, **given: Value) -> None:
    """`Agent.__init__`."""
    if not isinstance(agent.type, Transient):
        raise b.refuse("Compiled code runs __init__ only for an agent that it is making.")
    (cls,) = agent.type.classes
    fields = schema_of(cls).fields
    if positional:
        b.fail(partial(given_by_position, cls))
    try:
        for name in given:
            field_of(cls, name)
        for name, field in fields.items():
            if name not in given and field.default is REQUIRED and not references.has_init(cls):
                raise missing_field(cls, name)
    except InputError as error:
        raise b.refuse(str(error)) from None
    _set_defaults(b, agent, cls, given)
    for name, field in fields.items():
        if name in given:
            attributes.write(b, agent, name, given[name])
        elif (cls, name) in b.program.attributes and (value := inferred.default(b, field)):
            attributes.write(b, agent, name, value)


def _check_complete(b: Builder, cls: type, agent: Value) -> None:
    for name, field in schema_of(cls).fields.items():
        if references.awaits_value(cls, field):
            b.check(references.is_set(b, agent, field), partial(missing_field, cls, name))
        elif field.default is REQUIRED and references.has_init(cls):
            b.check(inferred.is_set(b, agent, cls, name), partial(missing_field, cls, name))


def _add(b: Builder, model: Value, agent: Value, name: Value = NOTHING) -> Value:
    if name.type is not NONE:
        raise b.refuse("Compiled code cannot name the agents that it adds. Drop the name.")
    agent = convert.present(b, agent, "add")
    if is_object(agent.type):
        b.stay_python("Compiled code can only add an agent that it has just made.")
        slot = objects.call(b, callbacks.transient_slot, objects.model(b), agent, result=int)
        agent = Value(Transient(b.program.subclasses([Agent])), slot.parts)
    if not isinstance(agent.type, Transient):
        raise b.refuse(
            "Compiled code can only add an agent that it has just made: add(Sheep(...))."
        )
    message = "This agent has been added before. Make a new agent instead."
    b.check(f"as_world(w).refs[{agent.atom}] == 0", lambda: InputError(message))
    if any(map(references.has_init, agent.type.classes)):
        references.by_class(b, agent, partial(_check_complete, b))
    kind = Ref(agent.type.classes, False, False)
    if b.program.defers:
        newborn = b.let(kind, f"NEWBORN_REF + {agent.atom}")
        b.emit(f"as_world(w).refs[{agent.atom}] = {newborn.atom}")
        deferred.note(b, BIRTHS, newborn)
        return newborn
    b.check(f"as_world(w).next_id < {ALL_IDS}", out_of_ids)
    if b.program.routine:
        b.env["added", agent.atom] = NOTHING
    added = b.let(kind, f"admit(w, {agent.atom})")
    if b.program.uses_objects:
        b.emit(f"rename_transient(w, {agent.atom}, {added.atom})")
    return added


def out_of_ids() -> RunError:
    problem = f"A compiled model can add {ALL_IDS:,} agents in all, and has done so."
    return uncatchable(RunError(problem))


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
        return framework.snapshot(b, named, low, str(ALL_IDS))

    return class_tests.for_each_class(b, cls, in_class)


def _column(b: Builder, cls: type, name: str, given: Value, count: Value) -> Callable[[str], Value]:
    """What each agent gets: `core.columns.spread` and `each_of`."""
    held = python_class(given.type)
    if given.type is DYNAMIC:
        is_field = inputs.constant(b, name in schema_of(cls).fields)
        given = objects.call(b, callbacks.column, given, count, is_field, result=list)
    elif held in (dict, set) and name in schema_of(cls).fields:
        return lambda place: objects.call(b, held, given, result=held)
    elif held not in (list, range) and not isinstance(given.type, Array):
        return lambda place: given
    items = iteration.indexed(b, given)
    problem = f"{cls.__name__}.{name} got {{}} values for {{}} agents. A list or array is a column."
    length = b.let(INT, items.length)
    fits = f"{length.atom} == {count.atom}"
    b.check(fits, lambda *n: InputError(problem.format(*n)), length, count)

    def item(place: str) -> Value:
        found = items.at(place)
        if isinstance(given.type, Array) and isinstance(found.type, Number):
            return Value(Number(found.type.python), found.parts)
        return found

    return item


METHODS: dict[str, Writer] = {"__init__": initialise, "add": _add, "add_many": _add_many}
