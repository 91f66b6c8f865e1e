"""Tells subscribers of changes, by comparing copies after each step, so writes cost nothing."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.control import RUNNING
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError, suggest
from hubbub.core.fields import schema_of
from hubbub.core.identity import is_removed
from hubbub.core.store import ALL_IDS
from hubbub.messaging.copies import private_copy

if TYPE_CHECKING:
    from hubbub.simulation.model import Model


Callback = Callable[[Any, Any, Any], object]


def _differs(old: Any, new: Any) -> bool:
    if isinstance(old, np.ndarray) or isinstance(new, np.ndarray):
        return not np.array_equal(old, new, equal_nan=np.asarray(new).dtype.kind == "f")
    return bool(old != new) and not (old != old and new != new)


class Subscription:
    def __init__(
        self, engine: Engine, target: Any, name: str, callback: Callback, seen: Any = None
    ) -> None:
        is_class = isinstance(target, type) and issubclass(target, Agent)
        is_ours = target is engine.model or getattr(target, "model", None) is engine.model
        if not (is_class or is_ours):
            raise InputError(
                f"Subscribe to this model, one of its agents or a class, not {target!r}."
            )
        declared, title = schema_of(target), schema_of(target).cls.__name__
        if name not in declared.observables:
            cure = suggest(str(name), declared.observables)
            if name in declared.fields:
                cure = "Declare it with hb.observable."
            raise InputError(f"{title} has no observable field {name!r}. {cure}")
        if not callable(callback):
            raise InputError(
                f"The callback must be a function of (source, old, new), not {callback!r}."
            )
        self._engine, self._target, self._callback = engine, target, callback
        self._field = declared.observables[name]
        self.is_cancelled = False
        self.is_models_own = RUNNING.get() is engine  # made by a hook, so part of a checkpoint
        self.seen = seen or self._read()  # what the next report compares with

    @property
    def arguments(self) -> dict[str, object]:
        return {"target": self._target, "name": self._field.name, "callback": self._callback}

    def cancel(self) -> None:
        if not self.is_cancelled:
            self.is_cancelled = True
            cast("Model", self._engine.model)._runner.subscriptions.remove(self)

    def _read(self) -> tuple[Any, Any]:
        """The ids of those watched, and their values: an array of numbers, or else a list."""
        engine, target, name = self._engine, self._target, self._field.name
        if not isinstance(target, type):
            if (isinstance(target, Agent) and is_removed(target)) or not hasattr(target, name):
                return np.arange(0), []
            return np.arange(1), [private_copy(getattr(target, name))]
        members = engine.store.roster(target).between(0, ALL_IDS)
        family = [cls for cls in engine.store.classes if issubclass(cls, target)]
        is_uniform = all(schema_of(cls).fields[name].type == self._field.type for cls in family)
        values = engine.store.array(members, self._field) if is_uniform else None
        if values is None or values.ndim > 1:
            agents = engine.store.objects(members)
            return engine.store.ids(members), [private_copy(getattr(it, name)) for it in agents]
        return engine.store.ids(members), values

    def look(self) -> None:
        self.seen = self._read()

    def report(self) -> None:
        ids, values = self.seen
        new_ids, new_values = self.seen = self._read()
        kept, before, after = np.intersect1d(ids, new_ids, True, return_indices=True)
        if isinstance(values, np.ndarray) and isinstance(new_values, np.ndarray):
            changed = values[before] != new_values[after]
            kept, before, after = kept[changed], before[changed], after[changed]
        for id, was, now in zip(kept.tolist(), before.tolist(), after.tolist(), strict=True):
            old, new = _item(values, was), _item(new_values, now)
            if _differs(old, new) and not self.is_cancelled:
                is_class = isinstance(self._target, type)
                source = self._engine.names.living(id) if is_class else self._target
                self._engine.control.waiter.finish(self._callback(source, old, private_copy(new)))


def _item(values: Any, place: int) -> object:
    return values.item(place) if isinstance(values, np.ndarray) else values[place]
