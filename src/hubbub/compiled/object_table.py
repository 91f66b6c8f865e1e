"""What a model needs once its compiled code works on Python's objects. See native/objects.py."""

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from hubbub.compiled import proxies
from hubbub.compiled.backend.cpython import c_api
from hubbub.compiled.departed import Departed
from hubbub.compiled.limits import limit_error
from hubbub.compiled.memory import ExecutionContext
from hubbub.compiled.native import layout
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_BITS, SLOT_MASK
from hubbub.core.agent import Agent
from hubbub.core.errors import RunError
from hubbub.core.fields import schema_of
from hubbub.core.protocols import CURRENT_TURN

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

T = TypeVar("T")

_release = c_api("Py_DecRef", None, ctypes.c_void_p)


def object_at(address: int) -> Any:
    return ctypes.cast(address, ctypes.py_object).value


class ObjectTable:
    """To Python code that a turn calls, such as a `__lt__`, this is also the turn."""

    is_over = False
    is_in_marked = False  # a function that is marked with `@hb.python`, which may do more

    def __init__(self, engine: "CompiledEngine") -> None:
        self.engine, memory = engine, engine.memory
        self._pool, self._pinned = memory.add_vectors("pool", "pinned")
        (self._directory,) = memory.add_vectors("directory")
        memory.serve_objects, memory.world.agents_base = self.serve, id(proxies.Proxy)
        self._context: ExecutionContext = memory  # or the lane, while it takes turns
        self._answer: object = None  # kept alive until native code has it
        self._transients: set[int] = set()  # those that have objects, by provisional reference
        self.departed = Departed(engine)
        self.forget()

    def guards(self, model: object) -> bool:
        return model is self.engine.model

    def forget(self) -> None:
        """Empty the directory of agents' objects, which fills again as they are asked for."""
        self._directory.resize(len(self._directory.words) or 4096)
        self._directory.words[:] = 0
        self._context.world.room = len(self._directory.words) // 8

    def _make_room(self) -> None:
        if self._context.world.room <= 0:
            words = len(self._directory.words)
            if 16 * len(self.engine.store.proxies) > words:
                self._directory.resize(4 * words)
            self.forget()

    def serve(self, request: int, first: int, second: int) -> int:
        engine = self.engine
        if request == layout.EXPLAIN:
            self._answer = engine.linker.explain(first, self._context.details)
            return id(self._answer)
        if request == layout.RENAME:
            self._answer = self._rename(first, second) if first in self._transients else None
            return id(self._answer)
        self._make_room()
        if request == layout.FIND_OBJECT:
            if first >= NEWBORN_REF:
                self._transients.add(first)
                engine.world.transients_with_objects = len(self._transients)
            return id(engine.store.proxies.setdefault(first, engine.store.proxy(first)))
        agent = object_at(first)
        if agent.model is not engine.model:
            return 0
        if agent._ref >= NEWBORN_REF and not engine.memory.refs.array[agent._ref & SLOT_MASK]:
            raise proxies.gone(agent)
        engine.store.proxies[agent._ref] = agent
        return int(agent._ref)

    def update_factory(self) -> None:
        """Let native code make the objects of those classes that have no default to go in one."""
        engine = self.engine

        def is_blank(cls: type) -> bool:
            fields, inferred = schema_of(cls).fields.values(), engine.attributes.types
            return all(each.type.parts or (cls, each.name) in inferred for each in fields)

        classes = [proxies.proxy_class(it) if is_blank(it) else None for it in engine.store.classes]
        self._factory = engine.store.proxies, engine.model, *classes
        engine.world.factory = id(self._factory)

    def _rename(self, old: int, new: int) -> Agent:
        """Give a newborn's object its reference, or with 0, none for ever."""
        self._transients.remove(old)
        self.engine.world.transients_with_objects = len(self._transients)
        agent = self.engine.store.proxies.pop(old)
        proxies.dict_of(agent).update(_ref=new or NEWBORN_REF)
        if new:
            proxies.dict_of(agent).update(_id=new >> SLOT_BITS, _name=None)
            self.engine.store.proxies[new] = agent
        return agent

    def settle_transients(self) -> None:
        """When the turns are over, each has been added or never will be."""
        if self._transients:
            for transient in list(self._transients):
                ref = abs(int(self.engine.memory.refs.array[transient & SLOT_MASK]))
                self._rename(transient, ref if ref < NEWBORN_REF else 0)
            self.forget()

    def call(self, context: ExecutionContext, function: Callable[..., T], *given: object) -> T:
        """Call what takes turns."""
        engine, outer = self.engine, self._context
        context.world.room, before = outer.world.room, engine.actor_of_task
        engine.actor_of_task, self._context, token = self._actor, context, CURRENT_TURN.set(self)
        try:
            return function(*given)
        finally:
            engine.actor_of_task, self._context = before, outer
            outer.world.room = context.world.room
            CURRENT_TURN.reset(token)

    def empty_pool(self) -> None:
        """After a failure, once its details have been read."""
        for pool in (self._pool, self._pinned):
            held, pool.header.length = pool.words.tolist(), 0
            for address in held:
                _release(address)

    def _actor(self) -> Agent | None:
        return self.engine.decode(self._context.world.actor)

    def may_act(self) -> bool:
        """Whether what it does can take effect at once, as that of a simultaneous turn cannot."""
        return self.is_in_marked and self._context is self.engine.memory

    def write_model(self, name: str, value: object) -> None:
        inputs = self.engine.linker.program.inputs
        if not self.may_act():
            raise self.forbidden(f"set the model's {name}")
        if any(each.key == ("has", (), name) for each in inputs):
            raise self.forbidden(f"replace the model's method {name}")
        if any(each.name == name and each.key == (name,) for each in inputs):
            raise self.forbidden(f"set the model's {name} through another function")

    def forbidden(self, deed: str) -> RunError:
        if not self.is_in_marked:
            return forbidden(deed)
        return limit_error(
            f"Here a function that is marked with @hb.python cannot {deed}. Let it return "
            "what it has found, and do that in the compiled code that calls it."
        )

    def write_layer(self, *write: object) -> None:
        raise limit_error(
            'Under "simultaneous", compiled code can write a layer only cell by cell, and '
            "straight from the model, as in self.model.grass[pos] = 0. Do not write a slice, "
            "or keep the layer in another object."
        )


def forbidden(deed: str, cure: str = "Do it in a plain method.") -> RunError:
    return limit_error(
        f"Code that Python runs for a compiled turn cannot {deed}. That is a special method, "
        f"or a function that a library or a collection calls or that @hb.python marks. {cure}"
    )
