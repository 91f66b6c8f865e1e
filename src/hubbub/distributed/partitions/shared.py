"""What every partition has a copy of: the model's attributes, and the shape of its space."""

from typing import Any

import numpy as np

from hubbub.checkpoints.state import MODELS_OWN
from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.random import Stream
from hubbub.distributed.partitions.holding import Holding
from hubbub.distributed.wire import SIMPLE, Wire
from hubbub.messaging.perception import View
from hubbub.simulation.options import OPTIONS
from hubbub.simultaneous import rules
from hubbub.simultaneous.shared import LayerWrite, arrays_in
from hubbub.space.base import Space
from hubbub.space.grid_shortcuts import CHANGES, QUERIES
from hubbub.space.layer import Layer

_FRAMEWORKS = frozenset({*MODELS_OWN, *OPTIONS})
_CHANGEABLE = (np.ndarray, dict, list, set)


def shared_attributes(model: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name not in _FRAMEWORKS}


class SplitWire(Wire):
    """The model, its attributes and its agents stay themselves on the way."""

    def __init__(self, engine: Holding, catalog: Any) -> None:
        super().__init__(catalog)
        self._engine = engine
        self._names: dict[int, str] = {}
        self._is_in_attribute = False
        self.newborns: list[Agent[Any]] = []  # of the activation under way, still without ids
        self.places_of_newborns: dict[Agent[Any], int] = {}

    def note_attributes(self) -> None:
        pairs = shared_attributes(self._engine.model).items()
        self._names = {id(v): n for n, v in pairs if type(v) not in SIMPLE and type(v) is not tuple}

    def attribute(self, value: Any) -> bytes:
        """One of the model's attributes, whole."""
        self._is_in_attribute = True
        try:
            return self.dumps(value)
        finally:
            self._is_in_attribute = False

    def refer(self, value: Any) -> Any:
        engine = self._engine
        if isinstance(value, Agent):
            if getattr(value, "model", None) is not engine.model:
                return None
            if value._id == rules.NEWBORN:
                return "newborn", self.places_of_newborns[value]
            return "agent", value._id, value.__class__, value._removed
        if type(value) is tuple:
            return None
        if value is engine or value is engine.model or value is engine.bus:
            return "ours", [engine, engine.model, engine.bus].index(value)
        if isinstance(value, Space) and value._engine is engine:
            return "space", 0
        if type(value) is AgentSet and value._engine is engine:
            chosen = None if value._base else list(value._members())
            return "set", value._base, value._low, value._high, chosen
        if type(value) is View:
            return "view", value._agent
        if type(value) is Stream:
            owners = (each for each in engine.held.values() if each._stream is value)
            owner = engine.model if value is engine._model_stream else next(owners, None)
            return owner and ("stream", owner)
        if not self._is_in_attribute:
            name = self._names.get(id(value))
            return name and ("attribute", name)
        if (type(value) is np.ndarray or isinstance(value, Layer)) and not value.dtype.hasobject:
            # Pickle would leave it in borrowed memory, which cannot be frozen for the turns.
            layout = value.dtype, value.shape, type(value), getattr(value, "__dict__", None)
            return "array", value.tobytes(), *layout
        return None

    def resolve(self, reference: Any) -> Any:
        engine = self._engine
        match reference:
            case ["agent", *facts]:
                return engine.object_for(*facts)
            case ["newborn", place]:
                return self.newborns[place]
            case ["ours", place]:
                return [engine, engine.model, engine.bus][place]
            case ["space", _]:
                return engine.spaces[0]
            case ["set", base, low, high, chosen]:
                roster = engine.roster(base) if base else engine.fixed_roster(chosen)
                return AgentSet(engine, roster, base, low, high)
            case ["array", content, dtype, shape, cls, attributes]:
                array = np.frombuffer(content, dtype).reshape(shape).copy().view(cls)
                getattr(array, "__dict__", {}).update(attributes or {})
                return array
            case ["view", agent]:
                return View(agent)
            case ["stream", owner]:
                return _StreamOf(owner)
        return vars(engine.model)[reference[1]]


class _StreamOf:
    """What an agent kept of `self.random`."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "owner":
            raise AttributeError(name)
        return getattr(self.owner.random, name)


def update_attribute(model: Any, name: str, value: Any) -> None:
    """In place if possible, since agents may hold the old value too."""
    old = vars(model).get(name)
    if type(old) is not type(value) or not isinstance(old, _CHANGEABLE):
        vars(model)[name] = value
    elif isinstance(old, np.ndarray):
        if (old.shape, old.dtype) == (value.shape, value.dtype):
            np.asarray(old)[...] = value
        else:
            vars(model)[name] = value
    else:
        old.clear()
        old.extend(value) if isinstance(old, list) else old.update(value)


def shape_of(space: Any) -> tuple[type, dict[str, Any]]:
    ours = {"_engine", "_index", *CHANGES, *QUERIES}
    return type(space), {name: value for name, value in vars(space).items() if name not in ours}


def located(model: Any, write: LayerWrite) -> tuple[Any, ...]:
    """A write to a layer, by the attribute that holds it and the cells' indexes."""
    for name, value in shared_attributes(model).items():
        for place, array in enumerate(arrays_in([value], 4)):
            cells = (np.array(write.cells, np.int64) - array.ctypes.data) // array.itemsize
            if ((cells >= 0) & (cells < array.size)).all():
                axes = np.unravel_index(
                    cells, array.shape, "C" if array.flags.c_contiguous else "F"
                )
                key = [a.reshape(write.shape) if write.shape else int(a[0]) for a in axes]
                return name, place, tuple(key), write.value, write.is_add
    raise AssertionError("only the model's arrays are frozen, and so put off their writes")


def as_write(model: Any, name: str, place: int, *rest: Any) -> LayerWrite:
    array = list(arrays_in([vars(model)[name]], 4))[place]
    return LayerWrite(np.asarray(array).view(Layer), *rest)
