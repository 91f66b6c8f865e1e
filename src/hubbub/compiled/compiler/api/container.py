"""In a container, a sender or a receiver can be a stand-in for an agent that is elsewhere.

Its reference is negative, so no row has it. Only a message's record and an ADDRESS hold one; the
user's code gets its name or its object. See distributed/containers/compiled.py.
"""

from functools import partial

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import framework
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.stdlib.writers import Writer
from hubbub.compiled.compiler.typesystem.types import ADDRESS
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.core.types import INT


def name_of(b: Builder, ref: str) -> Value:
    """In a container it is a real text, as an agent that comes back has a new reference."""
    name = Value(ADDRESS, (ref,))
    if not b.program.is_in_container:
        return name
    by_python = partial(
        objects.call, b, callbacks.name, objects.model(b), Value(INT, (ref,)), result=str
    )
    return flow.branch(b, f"{ref} < 0", by_python, lambda: objects.as_object(b, name))


def source(b: Builder, agent: Value) -> Value:
    if not b.program.is_in_container:
        return agent
    by_python = partial(objects.call, b, callbacks.party, objects.model(b), Value(INT, agent.parts))
    return flow.branch(b, f"{agent.atom} < 0", by_python, lambda: objects.dynamic(b, agent))


def check_content(b: Builder, target: str, content: Value) -> None:
    """Raise at the send if the receiver is elsewhere, and the content cannot go there."""

    def by_python() -> None:
        objects.call(b, callbacks.check_content, objects.model(b), Value(INT, (target,)), content)

    flow.branch(b, f"{target} < NEWBORN_REF and not is_living(w, {target})", by_python)


def peers(b: Builder) -> Value:
    """The receivers that stand for everyone in each other container."""
    found = objects.call(b, callbacks.peers, objects.model(b), result=list)
    return containers.from_ints(b, found, ADDRESS, "peers")


def migrate(b: Builder, agent: Value, container: Value) -> None:
    b.stay_python("The model's code moves agents to other containers only as Python.")
    framework.of_agent(b, agent, "id")  # raises for a newborn that has none yet, as Python does
    objects.call(b, callbacks.migrate, agent, container)


def can_migrate(b: Builder, agent: Value, container: Value) -> Value:
    return objects.call(b, callbacks.can_migrate, objects.model(b), container, result=bool)


METHODS: dict[str, Writer] = {"migrate": migrate, "can_migrate": can_migrate}
