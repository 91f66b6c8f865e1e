"""Carries the driver's requests and news to the compiled partitions, and hears their reports."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hubbub.core.errors import RunError
from hubbub.core.identity import mark_removed
from hubbub.core.store import Ids
from hubbub.data.collector import Collector, RowBuffer, new_log
from hubbub.distributed.code import Catalog
from hubbub.distributed.partitions import constants
from hubbub.distributed.partitions.compiled.protocol import News, Report
from hubbub.distributed.partitions.compiled.team import Round, Team
from hubbub.distributed.partitions.mirror import Name, survey_of
from hubbub.distributed.partitions.references import SplitWire, shape_of
from hubbub.distributed.partitions.session import broken
from hubbub.distributed.partitions.store import ONLOOKING
from hubbub.simultaneous.shared import write_memory

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.store import RemoteStore

MOST_WATCHED = 2048  # for more, it is quicker to hear of every death


class Courier:
    """Lasts as long as its processes, which start at the first request."""

    def __init__(self, store: "RemoteStore") -> None:
        self._store, self._engine, session = store, store.engine, store.session
        code, count = session.pack_code(catalog := Catalog(), "compiled"), store.partitions
        self.wire = SplitWire(store, catalog)
        self.team = Team(
            session.transport(is_new=True), self.wire, code, count, bool(session.every)
        )
        self._epoch = self._classes_packed = 0
        self._classes: list[bytes] = []  # all are kept for processes that replace these
        self.pack_classes()

    def begin_anew(self) -> None:
        """Empty the partitions. The next news then has all that there is."""
        self._sent: dict[Name, bytes] = {}
        self._classes_sent = self._spaces_sent = self._names_sent = self._name_columns_sent = 0
        self.died: list[int] = []
        self._store.queue.heard = 0, 0
        self.reach, self.saved_at = 0.0, self._engine.clock.steps
        self.team.start_log()
        self.team.ask([("load",)] * self._store.partitions)

    def pack_classes(self) -> None:
        """Before anything names them, as those that go by value get their keys here."""
        if new := self._store.classes[self._classes_packed :]:
            is_remote = self._store.session.transport().is_remote
            self._classes = [*self._classes, self.wire.catalog.pack(new, is_remote, is_more=True)]
            self._classes_packed += len(new)

    # Requests.

    def ask(
        self,
        method: str,
        *common: object,
        each: Sequence[object] | None = None,
        only_reads: bool = False,
        for_turns: bool = False,
        with_mail: bool = False,
    ) -> list[Any]:
        """Call a method of every `Partition`, with its own argument if any, and the `common`."""
        store, count = self._store, self._store.partitions
        self._engine.control.refuse_onlooker(ONLOOKING)
        if self.team.is_midway:
            raise broken()
        store.keeper.sort_out()
        staged = store.queue.staged() if with_mail else []
        store.note_common(staged)
        present = self.wire.mirror.publish()
        # These can fail, so they come before anything counts as sent.
        given, mail = (
            self.wire.checked(common, "A value"),
            store.queue.dispatch() if staged else None,
        )
        news, strips = self._news(present), store.keeper.dispatch() if for_turns else [{}] * count
        own = [
            replace(news, strips=strips[n], mail=mail[n] if mail else None) for n in range(count)
        ]
        requests: Round = [
            ("handle", method, own[n], each and each[n], given) for n in range(count)
        ]
        for_log: Round | None = (
            [("handle", "", it, None, None) for it in own] if only_reads else None
        )
        replies = list(map(self.wire.loads, self.team.ask(requests, for_log)))
        self._hear([report for _, report in replies])
        return [result for result, _ in replies]

    def _standing(self) -> News:
        engine, store = self._engine, self._store
        self._epoch += 1
        is_few = len(store.known) <= MOST_WATCHED
        return News(
            steps=engine.clock.steps,
            time=engine.clock.time,
            next_id=store.next_id,
            first_newborn=engine.schedule.first_newborn,
            next_message=store.queue.next_id,
            epoch=self._epoch,
            reach=self.reach,
            traces=bool(store.queue.listeners),
            watched=list(store.known) if is_few else None,
            split_layers=store.keeper.names(),
        )

    def _news(self, present: dict[Name, bytes]) -> News:
        """From now on it counts as heard."""
        store, given, news, sent = (
            self._store,
            self._engine.names.given,
            self._standing(),
            self._sent,
        )
        if self._classes_sent != len(store.classes) or not sent:
            self._add_classes(news)
        if self._spaces_sent != len(self._engine.spaces):
            self._add_space(news)
        if self._name_columns_sent != len(given.columns) or not sent:
            self._add_names(news)
        elif more := len(given.single) - self._names_sent:
            news.names = dict(reversed([*islice(reversed(given.single.items()), more)]))
        news.attributes = {
            n: present.get(n) for n in present | sent if present.get(n) != sent.get(n)
        }
        news.died, self.died, self._sent = self.died, [], present
        self._classes_sent, self._spaces_sent = len(store.classes), len(self._engine.spaces)
        self._names_sent, self._name_columns_sent = len(given.single), len(given.columns)
        return news

    def _add_classes(self, news: News) -> None:
        news.classes = self._classes
        news.code = constants.origins(constants.code(survey_of(self._engine)))

    def _add_space(self, news: News) -> None:
        if spaces := self._engine.spaces:
            news.space = self.wire.checked((shape_of(spaces[0]), self._store.cut()), "The space")

    def _add_names(self, news: News) -> None:
        names = {
            name: value for name, value in vars(self._engine.names).items() if name != "engine"
        }
        news.all_names = self.wire.dumps(names)

    # Checkpoints.

    def save_if_due(self) -> None:
        """Let the log begin with the present. The mail and the layers go into it as they leave."""
        every, steps = self._store.session.every, self._engine.clock.steps
        if every and steps >= self.saved_at + every:
            self._store.queue.fetch()
            self._store.keeper.take_back()
            self.team.start_log(self._rounds_to_restore())
            self.saved_at = steps

    def _rounds_to_restore(self) -> Iterator[Round]:
        self._store.queue.heard = 0, 0
        self.ask("count_anew")
        news, count = self._standing(), self._store.partitions
        for add in (self._add_classes, self._add_space, self._add_names):
            add(news)
        news.attributes = dict(self._sent)
        yield [("load",)] * count
        yield [("handle", "", news, None, None)] * count
        for parcels in self._store.parcels():
            yield [("handle", "receive", self._standing(), each, None) for each in parcels]

    # Reports.

    def _hear(self, reports: list[Report]) -> None:
        store, engine = self._store, self._engine
        for cls in dict.fromkeys(cls for report in reports for cls in report.counts):
            if cls not in store.classes:
                store.register(cls)
        store.counts = {cls: sum(it.counts.get(cls, 0) for it in reports) for cls in store.classes}
        store.has_attributes = any(report.has_attributes for report in reports)
        for id in (id for report in reports for id in report.died):
            if (agent := store.known.get(id)) is not None:
                mark_removed(agent)
        store.next_id = reports[0].next_id
        store.deaths = store.next_id - sum(store.counts.values()) - len(store.held)
        store.departed.clear()  # so that a set of chosen agents looks at them all
        if store.regions and reports[0].edges is not None:
            store.regions = store.regions.moved(reports[0].edges, self.reach)
        store.queue.hear([report.mail for report in reports if report.mail])
        store.keeper.are_stale |= any(report.wrote_layers for report in reports)
        for name, cells, values in reports[0].cells:
            np.asarray(vars(engine.model)[name]).reshape(-1)[cells] = values
            self._sent[name] = b""  # as a hook may now change it back to what was sent
        for _, memo in sorted(
            (it for report in reports for it in report.memory), key=itemgetter(0)
        ):
            write_memory(engine.model.memory, memo)
            self._sent["memory"] = b""
        self.wire.mirror.note_held(set().union(*(report.held for report in reports)), is_all=False)
        self._log([each for report in reports for each in report.logs])
        if any(report.stops for report in reports):
            engine.schedule.stop()
        for warning in {repr(it): it for report in reports for it in report.warnings}.values():
            warnings.warn(warning, stacklevel=2)
        for why in filter(None, (report.dead_end for report in reports)):
            store.schedule.dead_end = RunError(why)

    def _log(self, logs: list[tuple[type, Ids, RowBuffer]]) -> None:
        recorder = cast(Collector, self._engine.recorder)
        for cls in dict.fromkeys(cls for cls, *_ in logs):
            joined, table = new_log(cls), recorder.table_for(cls)
            for _, _, rows in (each for each in logs if each[0] is cls):
                joined.extend(rows)
            order = np.argsort(
                np.concatenate([ids for of, ids, _ in logs if of is cls]), kind="stable"
            )
            for name, column in joined.columns.items():
                column.copy_into(table.columns[name], order)
            table.rows += joined.rows
