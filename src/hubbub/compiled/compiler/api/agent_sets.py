"""The methods of agent sets that need a writer. The others are in stdlib/prelude.py."""

from collections.abc import Callable
from functools import partial

from hubbub.compiled.compiler.api import framework, inputs, references
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Block, Builder, Dead
from hubbub.compiled.compiler.lowering.program import classes_named
from hubbub.compiled.compiler.numpy import arrays
from hubbub.compiled.compiler.stdlib import containers, prelude, standard
from hubbub.compiled.compiler.stdlib.writers import Writer
from hubbub.compiled.compiler.syntax import attributes, calls, class_tests, iteration
from hubbub.compiled.compiler.typesystem.types import NONE, Agents, ListOf, Text, is_object
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, number
from hubbub.compiled.native.layout import Fault
from hubbub.core.agent import TURN, Agent, all_classes, defines
from hubbub.core.assigned import assigned_by
from hubbub.core.fields import schema_of
from hubbub.core.types import Choice, Maybe, Number, Ref


def _member(b: Builder, agents: Value) -> Ref:
    if isinstance(kind := agents.type, Agents):
        return iteration.member_type(b, kind.base)
    assert isinstance(kind, ListOf) and isinstance(kind.item, Ref)
    return kind.item


def _of(b: Builder, agents: Value, cls: Value) -> Value:
    base, classes = getattr(agents.type, "base", None), classes_named(cls.type)
    if classes and base and all(base is Agent or issubclass(each, base) for each in classes):
        bounds = agents.parts[1:]
        return class_tests.for_each_class(b, cls, lambda it: framework.snapshot(b, it, *bounds))
    return calls.call_prelude(b, prelude.agents_of, agents, cls)


def _aggregate(name: str, b: Builder, agents: Value, field: Value) -> Value:
    member, wanted = _member(b, agents), getattr(field.type, "known", None)
    fields = [schema_of(cls).fields.get(str(wanted)) for cls in member.classes]
    kinds = {each and each.type for each in fields}
    if len(kinds) == 1 and isinstance(kinds.pop(), Number):
        family = "agents"
    elif wanted and _holds_numbers(b, member, wanted):
        family = "inferred"
    else:
        return standard.call_method(b, agents, name, [field], {})
    name, more = ("extreme", [number(name == "max")]) if name in ("min", "max") else (name, [])
    return calls.call_prelude(b, getattr(prelude, f"{family}_{name}"), agents, field, *more)


def _holds_numbers(b: Builder, member: Ref, name: str) -> bool:
    with b.using(block=Block(), env=dict(b.env)):  # only to learn its type
        try:
            return arrays.is_usual_number(attributes.read(b, Value(member, ("0",)), name).type)
        except Dead:  # no agent has it yet
            return True


def _group_by(b: Builder, agents: Value, key: Value) -> Value:
    if isinstance(key.type, Text):
        return standard.call_method(b, agents, "group_by", [key], {})
    return calls.call_prelude(b, prelude.agents_group_by, agents, key)


def _set(b: Builder, agents: Value, field: Value, values: Value) -> Value:
    name, classes = getattr(field.type, "known", None), _member(b, agents).classes
    is_single = values.type is NONE or isinstance(values.type, (Number, Choice, Ref, Text))
    kinds = {getattr(schema_of(cls).fields.get(str(name)), "type", None) for cls in classes}
    is_inferred = kinds == {None} and all(name in assigned_by(cls) for cls in classes)
    if not (name and is_single and (is_inferred or (len(kinds) == 1 and None not in kinds))):
        return standard.call_method(b, agents, "set", [field, values], {})
    iteration.each(b, agents, [], lambda agent: attributes.write(b, agent, name, values))
    return NOTHING


# Activations.


def _activate(
    b: Builder, agents: Value, stage: Value = NOTHING, *, shuffle: Value = NOTHING
) -> None:
    program, routine = b.program, b.program.routine
    if not routine or program.is_turn:
        raise b.refuse("activate works only inside the model's step. Loop over the agents here.")
    if program.is_simultaneous:
        raise b.refuse('Under "simultaneous", Python starts and commits each activation.')
    routine.activates = routine.needs_step = routine.has_effects = True
    if not (shuffle.type is NONE or isinstance(shuffle.type, Number)):
        raise b.refuse("Compiled code needs shuffle to be always None, or always a bool.")
    shuffles = "as_world(w).shuffles != 0" if shuffle.type is NONE else convert.truth(b, shuffle)
    if stage.type is NONE or isinstance(stage.type, Text):
        return _by_name(b, agents, stage if stage.parts else inputs.constant(b, TURN), shuffles)
    return _by_function(b, agents, stage, shuffles)


def _by_name(b: Builder, agents: Value, stage: Value, shuffles: str) -> None:
    program, name = b.program, getattr(stage.type, "known", None)
    if name is None:
        raise b.refuse("Compiled code needs the name of the stage as a literal. Write each out.")
    if name == "setup" or not (name == TURN or any(defines(cls, name) for cls in all_classes())):
        raise b.refuse(f"No agent has a method {name!r} to activate.")
    if name not in program.stages:
        program.stages, program.changed = [*program.stages, name], True
    place = program.stages.index(name)
    b.emit(f"as_world(w).stage = {stage.atom}")
    if base := getattr(agents.type, "base", None):
        roster, (among, low, high) = program.link("stage", base, name), agents.parts
        call = f"activate_within(w, {roster}, {low}, {high}, {place}, {among}, {shuffles})"
    else:
        takers = frozenset(cls for cls in program.classes if defines(cls, name))

        def takes_part(agent: Value) -> str:
            has_mail = f"as_mail(w).unread and has_mail(w, {agent.atom})" if name == TURN else 0
            return f"({references.is_among(b, agent, takers)} or {has_mail})"

        order = _line_up(b, agents, takes_part, shuffles).atom
        call = f"take_turns_within(w, {place}, data_of({order}), as_vector({order}).length)"
    with b.on_failure(f"unwind(w, {b.site(Fault)})"):
        b.emit(call)


def _line_up(b: Builder, agents: Value, wanted: Callable[[Value], str], shuffles: str) -> Value:
    order = containers.make_list(b, [], "order")

    def consider(agent: Value) -> None:
        takes_part = f"{agent.atom} >> SLOT_BITS < as_world(w).first_newborn and {wanted(agent)}"
        flow.branch(b, takes_part, partial(containers.append, b, order, agent))

    iteration.each(b, agents, [], consider)
    items = f"data_of({order.atom}), as_vector({order.atom}).length"
    flow.branch(b, shuffles, lambda: b.emit(f"shuffle_order(w, {items})"))
    return Value(b.program.latest(order.type), order.parts)


def _by_function(b: Builder, agents: Value, function: Value, shuffles: str) -> None:
    """The function is inlined here, where it can see the variables around it."""
    kind = function.type
    if classes_named(kind) or isinstance(kind, Maybe) or is_object(kind):
        raise b.refuse("Compiled code needs a function, or the name of a method, to activate.")
    named = getattr(kind, "node", None) or getattr(kind, "value", None) or kind
    title = getattr(named, "name", None) or getattr(named, "__name__", "<lambda>")
    b.emit(f"as_world(w).stage = {b.program.link('text', title)}")

    def turn(agent: Value) -> None:
        b.emit(f"as_world(w).actor = {agent.atom}")
        b.program.is_turn = True
        try:
            calls.call(b, function, [agent], {})
        finally:
            b.program.is_turn = False
            b.program.scratch_uses += 1
        b.emit("as_world(w).actor = 0")

    def if_living(agent: Value) -> None:
        flow.branch(b, f"is_living(w, {agent.atom})", partial(turn, agent))

    iteration.each(b, _line_up(b, agents, lambda agent: "True", shuffles), [], if_living)


def default_step(b: Builder, model: Value) -> None:
    _activate(b, framework.of_model(b, model, "agents"))


def is_set(value: Value) -> bool:
    kind = value.type
    return isinstance(kind, Agents) or (isinstance(kind, ListOf) and kind.sort == "set")


METHODS: dict[str, Writer] = {
    "of": _of,
    "activate": _activate,
    "group_by": _group_by,
    "set": _set,
    **{name: partial(_aggregate, name) for name in ("sum", "mean", "min", "max")},
}
