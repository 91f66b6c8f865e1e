"""The compiled engine: it holds its parts, and gives agents and texts their numbers."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled import proxies
from hubbub.compiled.access import Access
from hubbub.compiled.attribute_store import AttributeStore
from hubbub.compiled.compiler.typesystem.types import MOST_TEXTS
from hubbub.compiled.fields import FieldStore
from hubbub.compiled.linker import Linker
from hubbub.compiled.memory import NativeMemory, RowColumn, address, in_world
from hubbub.compiled.model_code import ModelCode
from hubbub.compiled.native.layout import MAX_CLASSES, World
from hubbub.compiled.object_table import ObjectTable
from hubbub.compiled.queue import NativeQueue
from hubbub.compiled.rosters import NativeRoster
from hubbub.compiled.schedule import NativeSchedule
from hubbub.compiled.simultaneous import LanesSchedule
from hubbub.compiled.store import NativeStore
from hubbub.core.agent import Agent
from hubbub.core.clock import Clock
from hubbub.core.engine import Engine, Settings
from hubbub.core.errors import InputError, RunError
from hubbub.core.fields import Field
from hubbub.core.handlers import first_word
from hubbub.core.protocols import CURRENT_TURN, ModelLike
from hubbub.core.random import Stream
from hubbub.core.schedule import Stage
from hubbub.core.streams import Streams
from hubbub.data.collector import Collector
from hubbub.messaging.message import Party

if TYPE_CHECKING:
    from hubbub.compiled.sampler import Sampler

_ACCEPTS_ALL = np.ones(MAX_CLASSES, np.uint8)


class NativeClock(Clock):
    steps, time, stopping = in_world("steps"), in_world("time"), in_world("stopping")

    def __init__(self, world: World) -> None:
        self.world = world


class NativeStreams(Streams):
    engine: "CompiledEngine"

    def current(self, owner: Agent | None = None) -> Stream:
        engine = self.engine
        if engine.actor_of_task and engine.world.metric and not self.observer:
            return proxies.RowStream(engine.memory.streams)  # machine code is observing
        return Streams.current(self, owner)


class CompiledEngine(Engine):
    store: NativeStore
    queue: NativeQueue
    schedule: NativeSchedule
    recorder: Collector
    code: ModelCode
    linker: Linker
    is_auto = False
    is_split = False  # whether it is one partition of a model
    is_in_container = False
    sampler: "Sampler | None" = None  # under a profiler
    store_class, queue_class, lanes_class = NativeStore, NativeQueue, LanesSchedule

    def __init__(self, model: ModelLike, settings: Settings) -> None:
        self.memory = NativeMemory()
        self.world = world = self.memory.world
        self.lock = self.memory.lock
        super().__init__(model, settings, NativeClock(world), NativeStreams)
        self.engine = self  # where types find it, whether their `References` are this or a packer
        self.fields = FieldStore(self.memory, self)
        # For proxies.py: the rows' references, and the column of each field that has only one.
        self.refs, self.only_columns = self.memory.refs, dict[int, RowColumn]()
        self.store = store = self.store_class(self)
        self.attributes, self.access = AttributeStore(self), Access(self)
        self.objects_in_use: ObjectTable | None = None  # once a program has worked on objects
        store.everyone = NativeRoster(self)
        world.everyone, world.accepts_all = store.everyone.address, address(_ACCEPTS_ALL)
        world.shuffle_key, world.agents_key = self.streams.shuffle_key, self.streams.agents_key
        world.observers_key = self.streams.observers_key
        self.texts: dict[str, int] = {}
        self.text_list: list[str] = []
        self.is_in_upcall = False
        self.linker, self.queue = Linker(self), self.queue_class(self)
        self.code = self.linker.model_code
        self.schedule = (self.lanes_class if self.is_simultaneous else NativeSchedule)(self)

    def __reduce__(self) -> str | tuple[object, ...]:
        raise RunError("A compiled model cannot be pickled. Use model.save or copy.deepcopy.")

    def use_objects(self) -> ObjectTable:
        if self.objects_in_use is None:
            self.objects_in_use = ObjectTable(self)
        return self.objects_in_use

    # What engine="auto" overrides. After each, this may have become the Python engine.

    def give_way(self, refusal: Exception) -> None:
        """Python code wants what only the Python engine can do."""
        raise refusal

    def gives_way_to(self, cls: type, field: Field, value: object) -> bool:
        """Whether storing this value has taken the model to the Python engine."""
        return False

    def gives_way_to_vars(self, cls: type) -> bool:
        """The same for `vars` of an agent."""
        return False

    def links(self, stage: Stage) -> bool:
        """Whether there is machine code for the model as it is now."""
        return True

    def pinned(self) -> AbstractContextManager[None]:
        """Around code that calls the user's, and could not go on in another engine."""
        return nullcontext()

    # Python code that a compiled turn calls.

    def refuse_in_turn(self, deed: str, unless_marked: bool = False) -> None:
        """Raise if that code does this. `unless_marked` lets a function with `@hb.python` do it."""
        table = self.objects_in_use
        is_in_turn = self.actor_of_task and not self.is_in_upcall and CURRENT_TURN.get() is table
        if table and is_in_turn and not (unless_marked and table.may_act()):
            raise table.forbidden(deed)

    def note_use_of_set(self) -> None:
        """That code is about to go through a set of agents."""

    def refuse_in_simultaneous_turn(self, name: str) -> None:
        if self.actor_of_task and self.is_simultaneous:
            self.refuse_in_turn(f"set an agent's {name}")

    # Agents and texts as numbers.

    def encode(self, agent: object) -> int:
        if agent is None:
            return 0
        if getattr(agent, "model", None) is not self.model:
            raise InputError(
                f"On the compiled engine, only an agent of this model can be referred to, "
                f"not {agent!r}. Add it first."
            )
        return proxies.ref_of(agent)

    def decode(self, number: int) -> Agent | None:
        return self.store.proxy(number) if number else None

    def party(self, number: int) -> Party:
        """A message's sender or receiver."""
        return self.decode(number)

    def can_intern(self, text: str) -> bool:
        """Whether there is room for it, as the value of an attribute."""
        return text in self.texts or len(self.text_list) < MOST_TEXTS

    def intern(self, text: str) -> int:
        if text not in self.texts:
            if not self.texts:
                self.memory.add_vectors("actions")
            self.texts[text] = number = len(self.text_list)
            self.text_list.append(text)
            actions = self.memory.own["actions"]
            actions.resize(number + 1)
            actions.words[number] = self.intern(first_word(text))
        return self.texts[text]
