"""Objects in a simultaneous activation on the compiled engine.

The rules are those of simultaneous/ownership.py and transfer.py, and so is the code: this shows
them the columns and the records of mail as attributes and messages.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled.compiler.typesystem.types import ABSENT, Object, is_object
from hubbub.compiled.memory import RowColumn, Words
from hubbub.compiled.native import deferred, mail
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.object_table import object_at
from hubbub.compiled.proxies import OURS, dict_of, ref_of
from hubbub.core.agent import Agent
from hubbub.core.errors import RunError
from hubbub.core.identity import id_of, is_removed
from hubbub.core.stand_ins import stood_for
from hubbub.core.types import leaves
from hubbub.simultaneous import rules
from hubbub.simultaneous.journals import BIRTHS
from hubbub.simultaneous.kinds import ATOMS, INERT, KINDS, mutables_in
from hubbub.simultaneous.namespaces import Namespace, Survey, namespaces_of, warn_of_change
from hubbub.simultaneous.ownership import MODEL, Holdings, Ownership
from hubbub.simultaneous.shared import TurnMemory, arrays_in, read_only
from hubbub.simultaneous.transfer import Transfer
from hubbub.simultaneous.turn import Turn

if TYPE_CHECKING:
    from hubbub.compiled.lanes import Lane
    from hubbub.compiled.simultaneous import LanesSchedule


class _MailObjects:
    """The objects in a record of mail, in the guise of a message."""

    conversation = None

    def __init__(self, record: Words, places: list[int], target: Agent | None = None) -> None:
        self._record, self._places, self._target = record, places, target
        self.content = tuple(map(object_at, record[places].tolist()))

    def write_back(self, kept: list[object]) -> None:
        kept += self.content
        self._record[self._places] = list(map(id, self.content))


class _Newborn:
    """Has the attributes that a newborn's row holds."""


class LaneObjects:
    """The `TurnContext` that the Python engine's rules for objects need."""

    def __init__(self, schedule: "LanesSchedule") -> None:
        self._schedule, engine = schedule, schedule.engine
        self._engine, self.model = engine, engine.model
        self.ownership = Ownership(self, None)  # type: ignore[arg-type]
        self._surveyed: tuple[object, list[Namespace]] = None, []
        self._turns: dict[int, Turn] = {}
        self.has_shared = False  # whether the latest turns gave an object a second holder
        self.lane: Lane | None = None  # while it takes turns

    def finish(self) -> None:
        INERT.clear()
        self.ownership, self._surveyed = Ownership(self, self.ownership), (None, [])  # type: ignore[arg-type]

    def namespaces(self) -> list[Namespace]:
        engine = self._engine
        if self._surveyed[0] != (key := (len(engine.store.classes), len(engine.spaces))):
            survey = Survey(type(self.model), engine.store.classes)
            self._surveyed = key, namespaces_of(survey, engine.spaces)
        return self._surveyed[1]

    def changed_global(self, namespace: Namespace, name: str) -> RunError | None:
        if self._engine.is_split:
            return rules.changed_shared(name, None)  # each process has its own
        warn_of_change(namespace, name, self._engine.settings.threads)
        return None

    def _turn_of(self, ref: int) -> Turn:
        if ref not in self._turns:
            self._turns[ref] = Turn(self, self._engine.store.proxy(ref))  # type: ignore[arg-type]
        return self._turns[ref]

    def turn(self) -> Turn | None:
        return self._turn_of(self.lane.world.actor) if self.lane else None

    # What compiled code calls.

    def show(self, value: object) -> object:
        turn = self.turn()
        return self.ownership.show(turn, value) if turn and KINDS[type(value)] else value

    def use(self, name: str, value: object) -> None:
        if (turn := self.turn()) and KINDS[type(value)] and name != "memory":
            self.ownership.use(turn, (MODEL, name), value)

    # Attributes and mail.

    def _columns(self, cls: type) -> dict[str, RowColumn]:
        types, fields = self._engine.attributes.types, self._engine.fields
        names = [name for (owner, name), kind in types.items() if owner is cls and is_object(kind)]
        return {name: fields.columns(name, Object(None))[0] for name in names}

    def _in_row(self, cls: type, slot: int) -> dict[str, object]:
        found = {name: column.array[slot] for name, column in self._columns(cls).items()}
        return {name: value for name, value in found.items() if value is not ABSENT}

    def loose_attributes(self, agent: Agent) -> dict[str, object]:
        return self._in_row(stood_for(agent), ref_of(agent) & SLOT_MASK)

    def _holdings(self) -> Holdings:
        store, found = self._engine.store, Holdings()
        for cls, members in store.by_class(store.everyone.between(0, store.next_id)).items():
            refs, slots = members.tolist(), (members & SLOT_MASK).tolist()
            for column in self._columns(cls).values():
                values = [column.array[slot] for slot in slots]
                if not ATOMS.issuperset(map(type, values)):
                    for ref, value in zip(refs, values, strict=True):
                        if KINDS[type(value)]:
                            found.setdefault(store.proxy(ref), []).append(value)
        # An attribute that no turn touches can still share an object with one that some do.
        for agent in store.proxies.values() if found else ():
            others = [value for name, value in dict_of(agent).items() if name not in OURS]
            if not is_removed(agent) and (mutables := [it for it in others if KINDS[type(it)]]):
                found.setdefault(agent, []).extend(mutables)
        return dict(sorted(found.items(), key=lambda entry: id_of(entry[0])))

    def _with_objects(self, records: Words) -> Iterator[tuple[Words, list[int]]]:
        """Each record that holds objects, and at which places."""
        tags = records[:, mail.TAG]
        places = [
            [at for at, leaf in enumerate(leaves(kind), mail.CONTENT) if isinstance(leaf, Object)]
            for kind in self._engine.queue.types
        ]
        has_any = np.array([bool(each) for each in places], bool)[tags // mail.FLAGS]
        for row in np.flatnonzero(has_any & (tags & mail.GONE == 0)).tolist():
            yield records[row], places[tags[row] // mail.FLAGS]

    def _inboxes(self, order: Words) -> list[_MailObjects]:
        engine, readers = self._engine, set(order.tolist())
        arrived = self._with_objects(engine.queue.records("arrived")) if engine.world.unread else ()
        return [
            _MailObjects(record, places, self._turn_of(ref).agent)
            for record, places in arrived
            if (ref := int(record[mail.TARGET])) in readers
        ]

    # An activation.

    @contextmanager
    def watching(self, lane: "Lane", order: Words, reads_mail: bool) -> Iterator[None]:
        """Raises if the turns break a rule, and after any error undoes their changes."""
        attributes, kept = vars(self.model), self._engine.queue.kept
        self._turns, self.memory = {}, TurnMemory(self)  # type: ignore[arg-type]
        self.ownership = ownership = Ownership(self, self.ownership)  # type: ignore[arg-type]
        messages = self._inboxes(order) if reads_mail else []
        attributes["memory"] = self.memory
        try:
            with read_only(arrays_in(self.model)) as frozen:
                ownership.begin(self._holdings(), [*self._turns.values()], messages, frozen)  # type: ignore[arg-type]
                for message in messages:
                    message.write_back(kept)
                self.lane = lane
                try:
                    yield
                except Exception as error:
                    raise (ownership.fault() or self._reworded(error)) from None
                finally:
                    self.lane = None
                if fault := ownership.fault():
                    lane.world.actor = 0
                    raise fault
                self._hand_over(lane)
            self.memory.check(self.turns())
        except BaseException:
            self.undo(order)
            raise
        finally:
            ownership.end()
            attributes["memory"] = self.memory.real
            for message in messages:
                message.write_back(kept)

    def _reworded(self, error: Exception) -> Exception:
        if isinstance(error, ValueError) and "read-only" in str(error) and (turn := self.turn()):
            return rules.wrote_array(turn.agent).with_traceback(error.__traceback__)
        return error

    def turns(self) -> list[Turn]:
        return [self._turns[ref] for ref in sorted(self._turns)]

    def undo(self, order: Words) -> None:
        self.ownership.undo()
        stuck = [it for it in self.ownership.with_iterators() if ref_of(it) in order]
        if stuck:
            self._schedule.dead_end = rules.cannot_go_on(min(stuck, key=id_of))

    def _hand_over(self, lane: "Lane") -> None:
        engine, messages, newborns = self._engine, [], {}
        if engine.queue.in_use:
            records = lane.outbox.words.reshape(-1, lane.world.stride)
            for record, places in self._with_objects(records):
                messages.append(message := _MailObjects(record, places))
                self._turn_of(int(record[deferred.AUTHOR])).sent[len(messages)] = [message]  # type: ignore[list-item]
        births = lane.journals.get(BIRTHS)
        for parent, ref in births.words.reshape(-1, 2).tolist() if births else ():
            slot = ref & SLOT_MASK
            cls = engine.store.classes[engine.memory.kinds.array[slot]]
            if mutables_in([*(own := self._in_row(cls, slot)).values()]):
                vars(newborn := _Newborn()).update(own)
                newborns[newborn] = cls, slot
                self._turn_of(parent).newborns[newborn] = None  # type: ignore[index]
        shadowed = set(self._schedule.shadowed())
        for ref, turn in self._turns.items():
            for name, column in self._columns(stood_for(turn.agent)).items():
                if column in shadowed:
                    turn.fields[name] = column.shadow.array[ref & SLOT_MASK]
        (transfer := Transfer(self.ownership)).settle(self.turns())
        self.has_shared = transfer.has_shared
        for message in messages:
            message.write_back(engine.queue.kept)
        for newborn, (cls, slot) in newborns.items():
            for name, value in vars(newborn).items():
                self._columns(cls)[name].array[slot] = value

    def commit(self) -> None:
        """Once the shadows have been copied."""
        for ref, turn in sorted(self._turns.items()):
            columns = self._columns(stood_for(turn.agent))
            for name, value in turn.fields.items():
                columns[name].array[ref & SLOT_MASK] = value
            self.memory.apply(turn)
        self._turns = {}
