"""The containers' rows. They come to the driver after each step, so a death loses none."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from hubbub.core.calendar import moment_text
from hubbub.core.engine import engine_of
from hubbub.core.errors import InputError, UnknownNameError, suggest
from hubbub.core.names import GivenNames
from hubbub.data.call_log import Usage
from hubbub.data.collector import Recording, RowBuffer
from hubbub.data.dated import IN_MANIFEST, Dates
from hubbub.data.result_files import check_free
from hubbub.data.results import (
    Results,
    date_facts,
    event_classes,
    lazy_tables,
    tables_in_memory,
    trace_of,
)
from hubbub.data.storage import Address, folder_at
from hubbub.distributed.containers.router import Reference
from hubbub.distributed.wire import Wire
from hubbub.messaging import trace
from hubbub.messaging.events import Event
from hubbub.messaging.message import Away
from hubbub.simulation.model import Model
from hubbub.simulation.runner import runner_of

if TYPE_CHECKING:
    import polars as pl

Mark = tuple[dict[RowBuffer, int], int]  # how many rows each table has, and how many messages


class Summary(NamedTuple):
    """What a container tells of its model when a run ends."""

    manifest: bytes
    memory: bytes


def new_rows(model: Model, wire: Wire, named: int) -> tuple[bytes, int]:
    """Take what has been recorded since the last call. `named` ids have had their names sent."""
    collector, engine = runner_of(model).collector, engine_of(model)
    sheet, names, is_traced = collector.on_beat, {}, collector.messages is not None
    if sheet.agents or collector.off_beat or is_traced:
        given = engine.names.given
        names = {id: name for id in range(named, engine.store.next_id) if (name := given.get(id))}
        named = engine.store.next_id
    metrics = {name: column.values() for name, column in sheet.metrics.columns.items()}
    living = (engine.names.living(id) for id in names) if is_traced else ()
    classes = {(agent.name, type(agent).__name__) for agent in living if agent is not None}
    rows = metrics, sheet.agents, collector.events, collector.messages, collector.off_beat
    packed = wire.dumps((*rows, names, classes, collector.dates))
    collector.forget_rows()
    collector.off_beat = None
    return packed, named


class DriverWire(Wire):
    def resolve(self, reference: Reference) -> Away:
        _, container, _, name = reference
        return Away(name, container)


class Ledger:
    """One container's rows, kept as its collector would."""

    def __init__(self, name: str, model: str, wire: Wire) -> None:
        self._wire = wire
        self.on_beat = Recording([])
        self.off_beat: Recording | None = None
        self.events: dict[type[Event], RowBuffer] = {}
        self.messages: list[object] | None = None
        self.dates: Dates | None = None
        self.usage, self._names = Usage(), GivenNames()
        self.classes: set[tuple[str, str]] = set()  # of the named agents, for flow files
        self.manifest: dict[str, object] = {"model": model, "container": name, "steps": 0}
        self._memory: dict[object, object] = {}

    def add(self, packed: bytes, steps: int) -> None:
        *rows, names, classes, self.dates = self._wire.loads(packed)
        metrics, agents, events, messages, off_beat = rows
        if len(metrics) != len(self.on_beat.metrics.columns):
            self.on_beat = Recording(list(metrics)[2:])
        for row in zip(*metrics.values(), strict=True):
            self.on_beat.metrics.append(row)
        for kept, new in ((self.on_beat.agents, agents), (self.events, events)):
            for cls, table in new.items():
                if kept.setdefault(cls, table) is not table:
                    kept[cls].extend(table)
        if messages is not None:
            self.messages = self.messages or []
            self.messages += messages
        if off_beat or steps != self.manifest["steps"]:
            self.off_beat = off_beat
        if steps != self.manifest["steps"]:
            self.manifest = self.manifest | {"steps": steps, "fingerprint": None}
        self._names.single |= names
        self.classes |= classes

    def note(self, summary: Summary) -> None:
        self.manifest = self._wire.loads(summary.manifest)
        self._memory = self._wire.loads(summary.memory)

    def _tables(self) -> list[RowBuffer]:
        return [self.on_beat.metrics, *self.on_beat.agents.values(), *self.events.values()]

    def mark(self) -> Mark:
        return {table: table.rows for table in self._tables()}, len(self.messages or ())

    def roll_back(self, mark: Mark) -> None:
        for table in self._tables():
            table.truncate(mark[0].get(table, 0))
        del (self.messages or [])[mark[1] :]

    def last_metrics(self) -> dict[str, object]:
        table = (self.off_beat or self.on_beat).metrics
        return {name: column.last() for name, column in table.columns.items()} if table.rows else {}

    def results(self, facts: Mapping[str, object]) -> Results:
        manifest = {**self.manifest, **facts, **date_facts(self)}  # type: ignore[arg-type]
        tables = tables_in_memory(self, self._names)  # type: ignore[arg-type]
        classes = event_classes(self)  # type: ignore[arg-type]
        return Results(tables, dict(self._memory), lambda: manifest, classes)


def common_date(ledgers: Iterable[Ledger], steps: int) -> str:
    """For people. Empty unless the containers that have calendars agree."""
    calendars = {(each.dates.start, each.dates.step) for each in ledgers if each.dates}
    return moment_text(*calendars.pop(), steps) if len(calendars) == 1 else ""


class ClusterResults(Mapping[str, Results]):
    """Each container's `Results` by its name, those that have left included."""

    def __init__(self, ledgers: dict[str, Ledger], facts: Mapping[str, object]) -> None:
        self._results = {name: ledger.results(facts) for name, ledger in ledgers.items()}
        self._classes = {name: ledger.classes for name, ledger in ledgers.items()}

    def __getitem__(self, name: str) -> Results:
        if name not in self._results:
            raise UnknownNameError(f"There is no container {name!r}. {suggest(str(name), self)}")
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return f"<Results of the containers {', '.join(self)}>"

    def _stacked(self, tables: "dict[str, pl.DataFrame]") -> "pl.DataFrame":
        import polars as pl

        from hubbub.data.frames import stacked

        frames = [t.select(pl.lit(name).alias("container"), pl.all()) for name, t in tables.items()]
        return stacked(frames).sort("step", maintain_order=True)

    @cached_property
    def metrics(self) -> "pl.DataFrame":
        """All containers' metrics, by step, with a column `container`."""
        from hubbub.data.frames import with_one_date

        ours = [each.manifest.get(IN_MANIFEST) for each in self.values()]
        frames = with_one_date([each.metrics for each in self.values()], ours)
        return self._stacked(dict(zip(self, frames, strict=True)))

    @cached_property
    def messages(self) -> "pl.DataFrame":
        """The messages of those that traced theirs, with names as `name@container`."""
        return self._trace().drop(trace.CLASSES)

    @cached_property
    def calls(self) -> "pl.DataFrame":
        """All containers' recorded calls, by step, with a column `container`."""
        return self._stacked({name: each.calls for name, each in self.items()})

    def _trace(self) -> "pl.DataFrame":
        import polars as pl

        tracing = [name for name, each in self.items() if "messages" in lazy_tables(each)] or self
        table = self._stacked({name: trace_of(self[name]) for name in tracing})
        return table.with_columns(
            pl.when(pl.col(who).str.contains("@"))
            .then(who)
            .otherwise(pl.col(who) + "@" + pl.col("container"))
            for who in ("sender", "receiver")
        )

    def export_flows(self, path: str | os.PathLike[str]) -> None:
        """As `Results.export_flows`, across the containers."""
        rows = self._trace().to_dicts()
        places = {row["id"]: place for place, row in enumerate(rows)}
        # An answer to a data request can be listed before its question, in the same step.
        after = [max(place, places.get(row["parent"], -1) + 0.5) for place, row in enumerate(rows)]
        rows = [rows[place] for place in sorted(range(len(rows)), key=after.__getitem__)]
        known = ((f"{name}@{at}", cls) for at in self for name, cls in self._classes[at])
        trace.export(rows, path, known)

    def save(self, folder: Address, overwrite: bool = False, csv: bool = False) -> None:
        """Save each container's results in a folder of its name, inside `folder`."""
        for name, place in free_places(folder, self, overwrite).items():
            self[name].save(place, overwrite, csv)


def free_places(folder: Address, names: Iterable[str], overwrite: bool) -> dict[str, str]:
    """The folder of each container's results. Raises if writing there would lose something."""
    places = {name: f"{folder_at(folder)}/{name}" for name in names}
    alike: dict[str, str] = {}
    for name, place in places.items():
        check_free(folder_at(place), overwrite)  # which makes it, if it is local
        other = alike.setdefault(name.casefold().rstrip("."), name)  # Windows drops a last dot
        if other != name and os.path.isdir(place) and os.path.samefile(place, places[other]):
            raise InputError(
                f"The containers {other!r} and {name!r} would share a folder in {folder}, as this "
                "disk does not tell such names apart. Rename one, or save each by itself, with "
                "results[name].save(folder)."
            )
    return places
