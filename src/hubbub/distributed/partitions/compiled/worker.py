"""A compiled partition's process. Each public method of `Part` from `receive` on is a request."""

import gc
import threading
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hubbub.compiled.fields import places_of_references, with_ids
from hubbub.compiled.limits import Lack, Lacks
from hubbub.compiled.memory import Words
from hubbub.compiled.native import rows as native_rows
from hubbub.compiled.native.layout import SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.partition import OWN
from hubbub.compiled.proxies import ref_of
from hubbub.core.agent import Agent
from hubbub.core.control import RUNNING
from hubbub.core.engine import engine_of
from hubbub.core.fields import Field, schema_of
from hubbub.core.store import ALL_IDS, Given, Ids
from hubbub.core.types import Type
from hubbub.data.collector import measure
from hubbub.distributed.code import Catalog
from hubbub.distributed.host import Host
from hubbub.distributed.partitions import constants
from hubbub.distributed.partitions.compiled import sums
from hubbub.distributed.partitions.compiled.activation import Activation
from hubbub.distributed.partitions.compiled.borders import Borders
from hubbub.distributed.partitions.compiled.engine import PartitionEngine
from hubbub.distributed.partitions.compiled.layers import Layers
from hubbub.distributed.partitions.compiled.protocol import (
    Array,
    News,
    Order,
    Parcel,
    Report,
    Selection,
    Span,
    Strip,
)
from hubbub.distributed.partitions.compiled.queue import Boxes
from hubbub.distributed.partitions.compiled.rows import Rows
from hubbub.distributed.partitions.compiled.scatter import scatter
from hubbub.distributed.partitions.protocol import Abort
from hubbub.distributed.partitions.references import NeedsWhole, SplitWire
from hubbub.distributed.partitions.regions import Regions
from hubbub.distributed.peers import Address, Peers
from hubbub.messaging.message import Mail
from hubbub.simulation.model import Model, blank_model
from hubbub.simultaneous.lottery import Lottery
from hubbub.space.interface import join_engine


class Partition:
    """What the driver's `Team` talks to."""

    def __init__(self, host: Host, code: bytes, number: int, count: int) -> None:
        self._host, self._number, self._count = host, number, count
        self._class, self._options, _ = host.catalog.unpack(code)
        self._unpacked = cache(host.catalog.unpack)  # a second time would reset the classes

    def listen(self, token: bytes) -> Address:
        self._peers = Peers(self._number, self._count, token, self._host.address)
        return self._peers.address

    def connect(self, addresses: list[Address]) -> None:
        self._peers.connect(addresses)

    def ping(self) -> None:
        pass

    def load(self) -> None:
        """Begin anew, with no agents."""
        if part := vars(self).pop("_part", None):
            part.engine.schedule.finish()
            RUNNING.set(part := None)
            gc.collect()
        self._part = Part(
            blank_model(self._class, self._options, PartitionEngine),
            self._peers,
            self._host.catalog,
            self._unpacked,
        )

    def handle(self, method: str, news: News, own: bytes | None, common: bytes | None) -> bytes:
        part = self._part
        try:
            with warnings.catch_warnings(record=True) as heard:
                part.hear(news)
                given = [
                    *([part.loads(own)] if own else []),
                    *(part.loads(common) if common else []),
                ]
                result = getattr(part, method)(*given) if method else None
            part.report.warnings += [it.message for it in heard if isinstance(it.message, Warning)]
            return part.wire.dumps((result, part.take_report()))
        except BaseException:
            self._peers.close()
            raise


class _Wire(SplitWire):
    has_sets = False

    def resolve(self, reference: Any) -> object:
        self.has_sets |= reference[0] == "set"
        return super().resolve(reference)


class Part:
    def __init__(
        self, model: Model, peers: Peers, catalog: Catalog, unpacked: Callable[[bytes], Any]
    ) -> None:
        engine, self._unpacked = engine_of(model), unpacked
        assert isinstance(engine, PartitionEngine)
        self.engine, self.peers, self.report = engine, peers, Report()
        self.regions: Regions | None = None
        self.rows = Rows(engine)
        self.wire, self.borders, self.layers = (
            _Wire(self.rows, catalog),
            Borders(self),
            Layers(self),
        )
        self.replaced: list[constants.Key] = []  # the code that is another in the driver
        self.waiting_ids: Ids | None = None  # of all partitions, once a turn has asked for them
        self._roll_ends = 0  # with `knows_all`: from this id on, agents have yet to be introduced
        engine.queue.part, engine.control.runner = self, threading.current_thread()
        RUNNING.set(engine)

    @property
    def has_sets(self) -> bool:
        """Whether an attribute or a message has brought a set of agents."""
        return self.wire.has_sets

    def loads(self, data: bytes) -> Any:
        value = self.wire.loads(data)
        self.rows.list_all()
        return value

    def sweep(self) -> None:
        self.rows.sweep(keeps_living=bool(self.engine.world.knows_all) or self.has_sets)

    # News and reports.

    def hear(self, news: News) -> None:
        engine, world = self.engine, self.engine.world
        if world.steps != news.steps:
            native_rows.free_rows(engine.memory.w)
        world.steps, world.time, world.first_newborn = news.steps, news.time, news.first_newborn
        world.next_id, world.next_message, world.traces = (
            news.next_id,
            news.next_message,
            news.traces,
        )
        self.epoch, self._watched, self._reach = 2 * news.epoch + 1, news.watched, news.reach
        for cls in (cls for each in news.classes for cls in self._unpacked(each)):
            self.rows.kind_of(cls)
        if news.code is not None:
            own = constants.origins(constants.code(engine.schedule.survey()))
            self.replaced = [key for key, each in news.code.items() if own.get(key) != each]
        if news.all_names:
            vars(engine.names).update(self.wire.loads(news.all_names))
        for id, name in news.names.items():
            engine.names.give(name, id)
        if news.space:
            (cls, attributes), self.regions = self.wire.loads(news.space)
            world.cut_axis, world.strips = (
                self.regions.axis if self.regions else 0,
                self.peers.count,
            )
            vars(space := cls.__new__(cls)).update(attributes)
            join_engine(space, engine)
        self.layers.keep(news.split_layers)
        if news.attributes:
            self.wire.mirror.update(news.attributes)
            self._has_new_attributes = True
        if self.regions and self.regions.reach != news.reach:
            self._move_borders(self.regions.edges)
        self.layers.receive(news.strips)
        if news.mail:
            engine.queue.take_over(self.loads(news.mail), self.epoch - 1)
        self.rows.bury(np.array(news.died, np.int64))

    def _move_borders(self, edges: Array) -> None:
        assert self.regions
        lines, self.regions = self.layers.own_lines(), self.regions.moved(edges, self._reach)
        self.layers.spread(lines)
        self.borders.are_settled = False

    def report_deaths(self, ids: Ids) -> None:
        self.report.died += (
            ids if self._watched is None else ids[np.isin(ids, self._watched)]
        ).tolist()

    def take_report(self) -> Report:
        engine, report, self.report = self.engine, self.report, Report()
        if vars(self).pop("_has_new_attributes", False):
            self.wire.mirror.forget_the_rest()
        report.next_id, report.counts = engine.store.next_id, self.rows.counts()
        report.has_attributes = any(engine.attributes.has_any(cls) for cls in report.counts)
        report.edges = self.regions.edges if self.regions else None
        report.mail = engine.queue.take_report()
        report.stops, engine.world.stopping = bool(engine.world.stopping), 0
        return report

    # What turns turn out to lack.

    def supply(self, lack: Lack) -> None:
        if lack is Lack.LAYERS:
            self.layers.make_whole()
        elif lack is Lack.ROLL:
            self.engine.world.knows_all = 1
        else:
            self.waiting_ids = np.empty(0, np.int64)

    def share_what_is_known(self) -> None:
        engine, rows = self.engine, self.rows
        if engine.world.knows_all and self._roll_ends < engine.store.next_id:
            own = rows.mentions(rows.own(engine.store.everyone.between(self._roll_ends, ALL_IDS)))
            for each in self.peers.all_gather(self.wire.dumps(own)):
                rows.introduce(self.wire.loads(each))
            self._roll_ends = engine.store.next_id
        if self.waiting_ids is not None:
            self.waiting_ids = np.sort(
                np.concatenate(self.peers.all_gather(engine.queue.waiting_ids()))
            )

    # Requests that change something.

    def receive(self, parcel: Parcel) -> None:
        self.borders.drop_ghosts()
        self.borders.unpack(parcel)
        firsts = [int(id) for group in parcel.groups for id in group.ids[:1]]
        self._roll_ends = min(self.peers.all_gather(min([self._roll_ends, *firsts])))

    def add(self, share: tuple[int, int, Given], cls: type[Agent], total: int) -> None:
        (offset, count, given), store = share, self.engine.store
        first = store.next_id
        self.rows.kind_of(cls)
        store.next_id = first + offset
        store.admit_many(cls, count, given)
        self.engine.roles.array[store.everyone.between(first + offset, ALL_IDS) & SLOT_MASK] = OWN
        store.next_id, self.borders.are_settled = first + total, False

    def give_up(self, members: Span) -> bytes:
        self.borders.drop_ghosts()
        parcel = self.wire.checked(self.borders.pack(refs := self.rows.select(members)), "An agent")
        self.rows.demote(refs)
        return parcel

    def _own_among(self, ids: Ids) -> tuple[Words, Ids]:
        """Their references, and their places in `ids`."""
        refs = self.rows.select(ids)
        return refs, ids.searchsorted(refs >> SLOT_BITS)

    def write(self, members: Selection, values: Any, name: str, is_column: bool) -> None:
        store, self.borders.are_settled = self.engine.store, False
        for cls, refs in store.by_class(self.rows.select(members)).items():
            own = values
            if is_column and not isinstance(members, Span):
                places = np.searchsorted(members, refs >> SLOT_BITS)
                own = (
                    [values[at] for at in places.tolist()]
                    if isinstance(values, list)
                    else values[places]
                )
            store.write(
                refs, schema_of(cls).fields.get(name) or Field(name, cls, object), is_column, own
            )

    def restore_streams(self, ids: Ids, states: Array) -> None:
        refs, places = self._own_among(ids)
        self.engine.store.restore_streams(refs, states[places])

    def place(self, ids: Ids, spots: Array) -> None:
        refs, places = self._own_among(ids)
        self.borders.put(refs, spots[places])

    def scatter(self, members: Selection, state: int) -> object:
        return scatter(self, self.rows.select(members), state)

    def activate(
        self, stage: str, members: Selection, among: Selection, lottery: Lottery, routes: bool
    ) -> Abort | None:
        engine, borders, is_setup = self.engine, self.borders, stage == "setup"
        engine.schedule.lottery, engine.world.reach = lottery, -1.0 if is_setup else self._reach
        if not is_setup:
            borders.settle()
        if routes:
            engine.queue.route()
        next_id = engine.store.next_id
        if not (abort := (activation := Activation(self, stage, members, among)).run()):
            if (
                not is_setup
                and (edges := borders.better_edges([it.load for it in activation.votes]))
                is not None
            ):
                self._move_borders(edges)
            borders.are_settled &= not self.regions and engine.store.next_id == next_id
            self.sweep()
        return abort

    def distribute(self) -> list[tuple[Order, Mail]] | None:
        """The model's mail. None if the driver has to do this."""
        queue = self.engine.queue
        return None if any(self.peers.all_gather(queue.has_ending())) else queue.distribute()

    def give_mail(self) -> Boxes:
        return self.engine.queue.give_up_all()

    def count_anew(self) -> None:
        """At a checkpoint, when no mail is here."""
        self.engine.world.handled = self.engine.world.cancelled = 0

    def cancel(self, id: int) -> bool:
        return self.engine.queue.cancel(id)

    # Requests that only read.

    def count(self, members: Span) -> dict[type[Agent], int]:
        return {
            cls: len(refs)
            for cls, refs in self.engine.store.by_class(self.rows.select(members)).items()
        }

    def read(self, members: Selection, what: str, *given: Any) -> list[Array]:
        """The ids, and some columns."""
        refs, store = self.rows.select(members), self.engine.store
        if what == "kinds":
            places = [given[0].index(cls) if cls in given[0] else -1 for cls in store.classes]
            columns = [np.array(places, np.int64)[store.kinds_of(refs)]]
        elif what == "spots":
            are_placed, spots = self.borders.spots(refs)
            columns = [are_placed, np.zeros((len(refs), spots.shape[1]), spots.dtype)]
            columns[1][are_placed] = spots
        else:
            columns = (
                [store.stream_states(refs)]
                if what == "streams"
                else with_ids(given[1], self._parts(refs, *given))
            )
        return [refs >> SLOT_BITS, *columns]

    def _parts(self, refs: Words, name: str, kind: Type) -> list[Array]:
        return [
            column.array.take(refs & SLOT_MASK) for column in self.engine.fields.columns(name, kind)
        ]

    def aggregate(self, members: Selection, name: str, kind: Type, how: str) -> object:
        refs = self.rows.select(members)
        return sums.aggregate(self.peers, refs >> SLOT_BITS, self._parts(refs, name, kind)[0], how)

    def removed_in(self, members: Selection, name: str, kind: Type) -> list[Agent]:
        parts = self._parts(self.rows.select(members), name, kind)
        refs = np.unique(np.concatenate([parts[at] for at in places_of_references(kind)]))
        return self.engine.store.objects(refs[self.engine.refs.array[refs & SLOT_MASK] != refs])

    def measure(self, members: Selection, name: str) -> tuple[Ids, list[object]] | None:
        """None if that needs more than each agent's own attributes, or if it raises."""
        engine, refs, values = self.engine, self.rows.select(members), []
        classes = members.classes if isinstance(members, Span) else engine.store.classes
        if name != "pos" and any(hasattr(getattr(it, name, None), "__get__") for it in classes):
            self.layers.make_whole()
        engine.measured, engine.world.reach, engine.actor_of_task = -1, -1.0, _no_stream
        try:
            with engine.lock, engine.guarded():
                for agent in engine.store.objects(refs):
                    engine.measured = ref_of(agent)
                    values.append(measure(agent, name))
        except (Exception, Lacks, NeedsWhole):
            return None
        finally:
            engine.measured, engine.actor_of_task = 0, None
        return refs >> SLOT_BITS, values

    def copy_out(self, low: int, high: int) -> bytes:
        refs = self.rows.own(self.engine.store.everyone.between(low, high))
        return self.wire.checked(self.borders.pack(refs), "An agent")

    def strip(self, name: str) -> Strip:
        return self.layers.strip(name)


def _no_stream() -> None:
    raise Lacks("a metric draws random numbers")
