"""Who may change which object in place, while an activation lasts.

An object that one agent alone holds, in its attributes or its inbox, is that agent's. It changes
the object itself, and the others are shown a copy of what it held when the activation began.
Any other object is *shared*, and changing it raises when the turns are over. What the model holds
is looked at only if a turn asks for it, so that its other data cost nothing.
"""

import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.errors import RunError
from hubbub.core.fields import REQUIRED
from hubbub.core.identity import id_of
from hubbub.messaging.copies import CONTAINERS
from hubbub.messaging.message import Mail, target_of
from hubbub.simultaneous import rules, snapshots
from hubbub.simultaneous.adapters import Items, is_frozen, paired, root_of
from hubbub.simultaneous.bulk import Bulk, record_of
from hubbub.simultaneous.exemptions import Exemptions
from hubbub.simultaneous.kinds import LONG, joined, mutables_in
from hubbub.simultaneous.namespaces import Namespace, OfModule
from hubbub.simultaneous.snapshots import Record, Records, Snapshot, is_same, records_of

if TYPE_CHECKING:
    from hubbub.simultaneous.turn import Turn, TurnContext

Place = tuple[str, Any]  # where shared objects are kept: one of the following, and a name or key
MODEL, MEMORY, NAMED, AGENTS = "model", "memory", "named", "agents"
Holdings = dict[Agent, Items]
Writers = dict[int, set["Turn"]]  # by a changed mutable's identity, the turns that may have done it


class Ownership:
    def __init__(self, context: "TurnContext", earlier: "Ownership | None") -> None:
        self._context, self._lock = context, threading.RLock()
        self._cached: dict[Place, Snapshot] = earlier._cached if earlier else {}  # maybe stale
        self._attributes: dict[str, object] = {}
        self._earlier: Records = earlier._flat if earlier else {}
        self._flat: Records = {}  # of long mutables with no others within
        self._current: dict[Place, Snapshot] = {}  # in the order in which they were taken
        self.used: dict[Place, set[Turn]] = {}
        self.records: Records = {}  # of what belongs to one agent, but for what a Bulk covers
        self._owners: dict[int, Agent] = {}
        self._views: list[Record] = []
        self.common: Records = {}  # of what several agents hold
        self.exposed: Records = {}  # one agent's, but shown to others as it is
        self._copies: dict[int, object] = {}  # what others are shown, by the original's identity
        self.originals: dict[int, object] = {}  # and the reverse
        self._shown: dict[int, tuple[object, object]] = {}  # whole values: as shown, and original
        self._lent: list[tuple[Agent, Record]] = []  # the copies, each with the original's owner
        self._letters: list[tuple[Mail, object]] = []  # those lent as copies, with the original
        self.edits: list[tuple[Turn, Record]] = []  # what turns changed within `memory`
        if earlier:  # it is in a cycle, and a Bulk would take its references for other holders
            earlier.records = {}
            vars(earlier).pop("exemptions", None)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy of the model starts afresh."""
        return Ownership, (self._context, None)

    # Before the turns.

    def begin(self, held: Holdings, turns: "list[Turn]", mail: list[Mail], frozen: Items) -> None:
        """`frozen` are the model's arrays. The agents' views of them are added."""
        self._frozen, self._frozen_roots = frozen, {id(root_of(array)) for array in frozen}
        self._attributes = vars(self._context.model).copy()
        for namespace in self._context.namespaces():
            self._snapshot((NAMED, namespace), [namespace])
            self.used[NAMED, namespace] = set()
        self._find_owners(held)
        if mutables_in([it for message in mail for it in (message.content, message.conversation)]):
            self._sort_mail(mail, {turn.agent: turn for turn in turns})
        self._earlier = {}

    def _snapshot(self, place: Place, values: Items) -> Snapshot:
        if place not in self._current:
            snapshot = self._cached.get(place)
            snapshot = snapshot if snapshot and snapshot.is_of(values) else Snapshot(values)
            self._current[place] = self._cached[place] = snapshot
        return self._current[place]

    def _find_owners(self, holdings: Holdings) -> None:
        """Most often the same objects are shared as last time, and need not be walked again."""
        before = self._cached.get((AGENTS, ""))
        if before and before.values and before.is_of(before.values):
            met = self._claim_all(holdings, before.records)
            if met.keys() <= before.records.keys() and all(id(e) in met for e in before.values):
                self._current[AGENTS, ""], self.common = before, before.records
                self.used[AGENTS, ""] = set()
                return
        self._share(list(self._claim_all(holdings, {}).values()), (AGENTS, ""))

    def _claim_all(self, holdings: Holdings, common: Records) -> dict[int, object]:
        """Returns the mutables at which one agent's holdings meet another's."""
        self.records, self._owners, self._views = {}, {}, []
        met: dict[int, object] = {}
        walked: dict[int, Agent | None] = {}  # two holders of a long tuple tell all
        for agent, values in holdings.items():
            new = [value for value in values if walked.get(id(value), agent) is not None]
            walked.update({id(v): None if id(v) in walked else agent for v in new})
            self._claim(agent, new, common, met)
        views = [(each.mutable, id_of(self._owners[id(each.mutable)])) for each in self._views]
        return met | {id(view): view for view in overlapping(views)}

    def _claim(self, agent: Agent, values: Items, common: Records, met: dict[int, object]) -> None:
        records, owners, waiting = self.records, self._owners, mutables_in(values)
        while waiting:
            key = id(mutable := waiting.pop())
            if owners.setdefault(key, agent) is not agent:
                met[key] = mutable
            elif key not in records and key not in common:
                is_array = isinstance(mutable, np.ndarray)
                is_writeable = is_array and mutable.flags.writeable
                if is_writeable and id(root_of(mutable)) in self._frozen_roots:
                    mutable.flags.writeable = False
                    self._frozen.insert(0, mutable)
                records[key] = record = record_of(mutable, self._earlier.get(key))
                waiting += record.held if isinstance(record, Bulk) else record.inner
                if len(record.items) > LONG and not (record.inner or isinstance(record, Bulk)):
                    self._flat[key] = record
                if is_array and not is_frozen(mutable):
                    self._views.append(record)

    def record(self, key: int) -> Record | None:
        """That of an agent's mutable. The mutables within it have theirs from now on."""
        if isinstance(record := self.records.get(key), Bulk):
            for each in record.unpack():
                self.records[id(each.mutable)] = each
                self._owners[id(each.mutable)] = self._owners[key]
        return record

    def _unpack(self, keys: Iterable[int]) -> None:
        for key in list(keys):
            self.record(key)

    def _share(self, mutables: Items, place: Place) -> None:
        if not mutables:
            self._cached.pop(place, None)
            return
        snapshot = self._snapshot(place, mutables)
        self.used[place], self.common = set(), self.common | snapshot.records
        for key in self.records.keys() & snapshot.records.keys():
            del self.records[key]

    def _sort_mail(self, mail: list[Mail], turns: "dict[Agent, Turn]") -> None:
        """What a sender has kept stays the sender's. The rest is the receiver's."""
        met: dict[int, object] = {}
        kept = set(self.records)
        for message in mail:
            reader, content = target_of(message), message.content
            keys = records_of([content], self.record, self.common).keys() & kept if kept else ()
            if any(self._owners[key] is not reader for key in keys):
                self._letters.append((message, content))
                message.content = self.show(turns[reader], content)
            else:
                self._claim(reader, [content, message.conversation], self.common, met)
        self._share([each for key, each in met.items() if key not in self.common], (AGENTS, "mail"))

    # During the turns, on any thread.

    def use(self, turn: "Turn", place: Place, value: object) -> None:
        """A turn is about to get something that the model holds."""
        if place not in self.used:
            with self._lock:
                self._snapshot(place, [value])
                self.used.setdefault(place, set())
        if place[0] == MEMORY:
            self.used[place].add(turn)

    def show(self, turn: "Turn", value: object) -> object:
        """Another agent's attribute, as it was."""
        if (shown := self._shown.get(id(value))) is None:
            with self._lock:
                if (shown := self._shown.get(id(value))) is None:  # still
                    shown = self._shown[id(value)] = self._as_it_was(turn, value), value
        turn.has_borrowed |= shown[0] is not value
        return shown[0]

    def _as_it_was(self, turn: "Turn", value: object) -> object:
        to_copy: Records = {}
        waiting = mutables_in([value])
        while waiting:
            key = id(mutable := waiting.pop())
            if key in to_copy or key in self._copies or key in self.common or key in self.exposed:
                continue
            if (record := self.record(key)) is None:  # a removed agent's, or a message's
                self.use(turn, (AGENTS, key), mutable)
            elif record.kind.base is np.ndarray and is_frozen(mutable):
                continue
            elif record.kind.can_show and (
                record.kind.cls in CONTAINERS or not self.is_models(key)
            ):
                to_copy[key] = record
                waiting += record.inner if record.kind.can_write else ()  # an iterator is withheld
            else:
                self.exposed |= records_of([mutable], self.record, self.common)
        snapshots.copy_mutables(list(to_copy.values()), self._copies)
        for key, record in to_copy.items():
            self.originals[id(self._copies[key])] = record.mutable
            self._lent.append((self._owners[key], Record(self._copies[key])))
        return snapshots.swapped([value], self._copies)[0]

    def is_models(self, key: int) -> bool:
        """Whether the model, a class or a module holds a mutable."""
        return key in self._models

    @cached_property
    def _models(self) -> set[int]:
        for place, value in self._models_values():
            self._snapshot(place, [value])
        held = [each.records for place, each in self._current.items() if place[0] != AGENTS]
        named = [it.records[id(name)] for (at, name), it in self._current.items() if at == NAMED]
        functions = mutables_in(joined(each.items for each in named))  # which snapshots leave out
        return set(map(id, functions)).union(*held)

    def _models_values(self) -> Iterator[tuple[Place, object]]:
        held = [((MODEL, name), value) for name, value in self._attributes.items()]
        held += [((MEMORY, key), value) for key, value in self._context.memory.real.items()]
        return (entry for entry in held if mutables_in([entry[1]]))

    def shared_mutables(self) -> set[int]:
        """Those that any turn may have come by, other than its own."""
        return set(self.exposed).union(*(self._current[place].records for place in self.used))

    # After the turns.

    def end(self) -> None:
        for message, content in self._letters:
            message.content = content
        for _, record in self._lent:
            record.kind.discard(record.mutable)
        for place in self._cached.keys() - self._current.keys():
            if place[0] != MODEL:
                del self._cached[place]

    def fault(self) -> RunError | None:
        """The refusal that the turns have earned, whichever order they came in."""
        attributes = vars(self._context.model)
        for name, value in self._attributes.items():
            if attributes.get(name, REQUIRED) is not value and name != "memory":
                return rules.wrote_model("An agent", name)
        in_copy, originals = self.exemptions.in_copy, self.originals
        copies = ((owner, record) for owner, record in self._lent if record.has_changed())
        if owners := [owner for owner, it in copies if not in_copy(it, originals[id(it.mutable)])]:
            return rules.changed_others(min(owners, key=id_of).name)
        changed = self._not_exempt(self._changed())
        if keys := changed.keys() & self.exposed.keys():
            key = min(keys, key=lambda it: id_of(self._owners[it]) if it in self._owners else -1)
            if key in self._owners and not self.is_models(key):
                return rules.changed_uncopied(self._owners[key].name, changed[key].mutable)
            return self._refusal((AGENTS, ""), changed[key])
        by_root = snapshots.by_root(changed)
        writers: Writers = {}
        for place in sorted(self.used, key=_order) if changed else ():
            snapshot = self._current[place]
            found = {key: changed[key] for key in snapshot.records if key in changed}
            views = [by_root[key] for key in snapshot.roots if key in by_root]
            for record in (found | {id(each.mutable): each for each in views}).values():
                if place[0] == MEMORY and (fault := self._note_edit(place, record, writers)):
                    return fault
                if place[0] != MEMORY and (fault := self._refusal(place, record)):
                    return fault
        return None

    @cached_property
    def exemptions(self) -> Exemptions:
        return Exemptions(self._held)

    def _held(self) -> Iterator[tuple[object, object]]:
        for place in self.used:
            yield from ((place[1], value) for value in self._current[place].values)
        for agent in set(self._owners.values()):
            attributes = self._context.loose_attributes(agent) | vars(agent)
            yield from (each for each in attributes.items() if each[0] != "model")

    def _not_exempt(self, changed: Records) -> Records:
        """What a turn does under a key of `memory` that it alone uses needs no exemption."""
        alone = [place for place, turns in self.used.items() if len(turns) == 1] if changed else []
        edits = set().union(*(self._current[place].records for place in alone))
        return {k: r for k, r in changed.items() if k in edits or not self.exemptions.in_shared(r)}

    def changed_any(self, keys: Iterable[int]) -> bool:
        """Whether an agent has changed one of these mutables, as being its own."""
        return any(self.records[key].has_changed() for key in self.records.keys() & keys)

    def _changed(self) -> Records:
        """The changed mutables that more than one turn may have seen."""
        used = [self._current[place] for place in self.used]
        found = {id(record.mutable): record for snapshot in used for record in snapshot.changed()}
        suspects = dict(self.exposed)
        for snapshot in used if self.records else ():  # it may have been taken after the change
            self._unpack(self.records.keys() & snapshot.records.keys())
            owned = self.records.keys() & snapshot.records.keys()  # now with those unpacked
            suspects |= {key: self.records[key] for key in owned}
        if roots := set().union(*(snapshot.roots for snapshot in used)):
            suspects |= {id(r.mutable): r for r in self._views if id(root_of(r.mutable)) in roots}
        return found | {key: record for key, record in suspects.items() if record.has_changed()}

    def _note_edit(self, place: Place, record: Record, writers: Writers) -> RunError | None:
        """A turn may change what is under a key of `memory` that no other turn has used."""
        users = writers.setdefault(id(record.mutable), set())
        users |= self.used[place]
        agents = {turn.agent for turn in users}
        if id(record.mutable) in self.records:
            agents.add(self._owners[id(record.mutable)])
        if len(agents) > 1:
            return rules.both_wrote_memory(agents, place[1])
        (turn,) = users
        turn.edited[place[1]] = None
        self.edits.append((turn, record))
        return None

    def _refusal(self, place: Place, record: Record) -> RunError | None:
        where, name = place
        if where == NAMED:
            entry = _entry_with(self._current[place].records[id(name)], record)
            if not isinstance(name, OfModule):
                return rules.changed_shared(f"{name.title}.{entry}", record.mutable)
            return self._context.changed_global(name, entry)
        if where == AGENTS:
            key, values = id(record.mutable), self._models_values()
            where, name = next((at for at, value in values if key in records_of([value])), place)
        if where == AGENTS:
            what = f"a {type(record.mutable).__name__}, one of the objects that several agents hold"
        else:
            what = f"the model's {name}" if where == MODEL else f"the model's memory[{name!r}]"
        return rules.changed_shared(what, record.mutable)

    def undo(self) -> None:
        model = vars(self._context.model)
        model.update(self._attributes, memory=model["memory"])
        first: Records = {}  # a snapshot that was taken later may show a mutable in mid-change
        self._unpack(self.records)
        for (_, name), snapshot in reversed(self._current.items()):
            if not isinstance(name, OfModule):  # globals are of the outside world
                first |= snapshot.records
        for record in (first | self.records).values():
            record.restore()

    def with_iterators(self) -> set[Agent]:
        """The agents that own one. How far a turn got with it cannot be undone."""
        return {self._owners[key] for key, each in self.records.items() if not each.kind.can_write}


def _order(place: Place) -> tuple[bool, str, str]:
    where, name = place
    return where == AGENTS, where, name.title if isinstance(name, Namespace) else repr(name)


def _entry_with(names: Record, changed: Record) -> str:
    """The name of the entry that has changed, in a namespace of which `names` is the record."""
    namespace: Namespace = names.mutable
    now = namespace.entries()
    before = paired(names.items)
    for name in before | now:
        old, new = before.get(name, REQUIRED), now.get(name, REQUIRED)
        if not is_same(old, new) or id(changed.mutable) in records_of([old]):
            return str(name)
    return "?"


def overlapping(arrays: Iterable[tuple[NDArray[np.generic], int]]) -> Items:
    """Those of some arrays, each with its holder's number, whose memory has two holders.

    The rows of one table have no memory in common.
    """
    by_root: dict[int, Items] = {}
    for entry in arrays:
        by_root.setdefault(id(root_of(entry[0])), []).append(entry)
    groups = (group for group in by_root.values() if len(group) > 1 and _overlap(group))
    return [view for group in groups for view, _ in group]


def _overlap(views: Items) -> bool:
    root = root_of(views[0][0])
    if not root.flags.forc:
        return len({holder for _, holder in views}) > 1
    taken = np.zeros(root.nbytes, bool)
    for _, own in groupby((each for each in views if each[0].size), itemgetter(1)):
        marks = [
            np.ndarray(view.shape, bool, taken, view.ctypes.data - root.ctypes.data, view.strides)
            for view, _ in own
        ]
        if any(each.any() for each in marks):
            return True
        for each in marks:
            each[...] = True
    return False
