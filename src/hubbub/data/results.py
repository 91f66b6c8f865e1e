"""What a run returns."""

import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from operator import attrgetter
from types import ModuleType
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from hubbub.core.errors import InputError, UnknownNameError, suggest
from hubbub.core.names import GivenNames
from hubbub.data import result_files
from hubbub.data.call_log import CALLS, OutsideCall
from hubbub.data.collector import Collector, new_log
from hubbub.data.dated import IN_MANIFEST, date_name
from hubbub.data.result_files import Lazy, Manifest, Origin, origin
from hubbub.data.retries import Retries
from hubbub.data.storage import Address, folder_at
from hubbub.messaging import trace
from hubbub.messaging.events import Event

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class EventTables(Mapping[Any, "pl.DataFrame"]):
    """A table for each class of logged event. A name gives the rows of all classes of that name."""

    def __init__(
        self,
        tables: dict[str, Lazy],
        classes: Mapping[str, Origin],
        manifest: Callable[[], Manifest],
    ) -> None:
        self._tables, self._classes, self._manifest = tables, classes, manifest
        self._by_name: dict[str, list[str]] = {}
        for key in tables:
            if key.startswith("events-"):
                self._by_name.setdefault(unquote(key[7:].partition("~")[0]), []).append(key)

    def __getitem__(self, key: type[Event] | str) -> "pl.DataFrame":
        from hubbub.data.frames import stacked

        if frames := [self._tables[each]() for each in self._find(key)]:
            table = stacked(frames)
            return table.sort(table.columns[:2], maintain_order=True) if frames[1:] else table
        if isinstance(key, type) and issubclass(key, Event):  # it never happened
            return self._empty(key)
        name = getattr(key, "__name__", key)
        raise UnknownNameError(f"No event {name!r} was logged. {suggest(str(name), self._by_name)}")

    def _empty(self, cls: type[Event]) -> "pl.DataFrame":
        import polars as pl

        from hubbub.data.frames import frame

        table, manifest = frame(new_log(cls), 0), self._manifest()
        if name := manifest.get(IN_MANIFEST):
            is_event = manifest.get("schedule") == "event"
            kind = pl.Datetime("us") if is_event else self._tables["metrics"]()[name].dtype
            table.insert_column(2, pl.Series(date_name(table.columns, "log_"), dtype=kind))
        return table

    def _find(self, key: object) -> list[str]:
        if not isinstance(key, type):
            return self._by_name.get(key, []) if isinstance(key, str) else []
        named, classes = self._by_name.get(key.__name__, []), self._classes
        if any(classes.get(each) is key for each in named):
            return [each for each in named if classes.get(each, key) is key]
        if "<locals>" in key.__qualname__:  # each call of a function makes a class of its own
            named = [each for each in named if not isinstance(classes.get(each), type)]
        # The class has been defined again, or these results come from a folder.
        alike = [each for each in named if origin(classes.get(each, key)) == origin(key)]
        alike = alike or [each for each in named if _may_have_moved(origin(classes[each]), key)]
        if alike[1:]:
            raise InputError(
                f"Several classes called {key.__name__} were logged, and any could be this one. "
                f"events[{key.__name__!r}] has the rows of all. Better, name them apart."
            )
        return alike

    def __contains__(self, key: object) -> bool:
        return bool(self._find(key))

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)


def _may_have_moved(was: list[str], cls: type) -> bool:
    """Such as from a script that is now imported. Not if the other is still where it was."""
    found: object = sys.modules.get(was[0])
    for name in was[1].split("."):
        found = getattr(found, name, None)
    return found is cls or (found is None and was[1] == cls.__qualname__)


class Results:
    """Everything recorded up to the end of a run. Running the model further does not change it.

    `events[Infection]` is a table of what `log` wrote. `memory` is a copy of the model's.
    """

    def __init__(
        self,
        tables: dict[str, Lazy],
        memory: dict[Any, Any],
        manifest: Callable[[], Any],
        classes: dict[str, Any] | None = None,
    ) -> None:
        self._tables, self._manifest, self._classes = tables, manifest, classes or {}
        self.events = EventTables(tables, self._classes, manifest)
        self.memory = memory

    @cached_property
    def metrics(self) -> "pl.DataFrame":
        """A row a recorded step: `step`, `time`, with a calendar `date`, and a column a metric."""
        return self._tables["metrics"]()

    @cached_property
    def agents(self) -> "pl.DataFrame":
        """A row a recorded step and agent: `step`, `id`, `name`, `class` and what was recorded."""
        return self._tables["agents"]()

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """How the run was made: its parameters, seed, schedule, engine and versions.

        `parameters` are those that the first run began with, `final_parameters` the latest.
        """
        return dict(self._manifest())

    @cached_property
    def messages(self) -> "pl.DataFrame":
        """A row a message, in order of sending. Raises unless the model traced its messages."""
        return self._trace().drop(trace.CLASSES, strict=False)

    @cached_property
    def calls(self) -> "pl.DataFrame":
        """A row a recorded call: its `request`, `answer` and `tokens`, and if it was `replayed`."""
        import polars as pl

        if CALLS in self._tables:
            return self._tables[CALLS]()
        return self.events[OutsideCall].cast({pl.Null: pl.String})

    def _trace(self) -> "pl.DataFrame":
        if "messages" not in self._tables:
            raise InputError("No messages were kept. Make the model with trace_messages=True.")
        return self._tables["messages"]()

    def export_flows(self, path: str | os.PathLike[str]) -> None:
        """Write the messages, grouped by cause: `.json`, or `.mmd` or `.md` for Mermaid.

        Raises on any other ending, or if the model did not trace its messages.
        """
        trace.export(self._trace().to_dicts(), path)

    def plot(self, *metrics: str | Sequence[str], ax: "Axes | None" = None) -> "Figure":
        """Draw metrics against the step or date: a panel for each name, or for each list of names.

        By default, all that are numbers. With `ax`, they share it. An unknown name raises.
        """
        from hubbub.view.figures.metrics import plot

        return plot(self, metrics, ax)

    def plot_flows(
        self,
        *,
        agent: Any = None,
        conversation: Any = None,
        flow: int | None = None,
        limit: int = 40,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the first `limit` messages as a sequence diagram. Raises if there are none.

        `agent` keeps those from or to one agent, and `conversation` those of one conversation.
        `flow` is a message's id, and keeps that message and all that it led to.
        """
        from hubbub.view.figures.flows import plot

        return plot(self, agent, conversation, flow, limit, ax)

    def _repr_html_(self) -> str:
        from hubbub.view.notebook import of_results

        return of_results(self)

    def __repr__(self) -> str:
        return f"<Results of {self.manifest['model']} after {self.manifest['steps']} steps>"

    def _frames(self) -> "dict[str, pl.DataFrame]":
        """By the names that a reader knows: events of one name are one table."""
        skipped = "events-", CALLS  # and a replay's calls differ from the paid ones, as they should
        others = {name: it() for name, it in self._tables.items() if not name.startswith(skipped)}
        return others | {f"events-{name}": table for name, table in self.events.items()}

    def __reduce__(self) -> tuple[object, ...]:
        frames = {name: table() for name, table in self._tables.items()}
        origins = {name: origin(cls) for name, cls in self._classes.items()}
        return _from_frames, (frames, self.memory, self.manifest, origins)

    def save(self, folder: Address, overwrite: bool = False, csv: bool = False) -> None:
        """Write Parquet tables, with `csv` also CSV, and `manifest.json`, here or to s3://.

        Raises if the folder holds results already, unless `overwrite` is set. Other files in it
        are left alone.
        """
        place = folder_at(folder)
        result_files.check_free(place, overwrite)
        chunks = result_files.next_chunks([], {name: it() for name, it in self._tables.items()})

        def write() -> None:
            with result_files.writing_to(place):
                update = result_files.Update(place, chunks, csv, result_files.files_in(place))
                manifest = self.manifest | {"memory": self.memory}
                update.commit(manifest, self._classes, result_files.manifest_in(place))
            update.finish()

        try:
            Retries().final(write)
        except result_files.CopiesError as error:
            warnings.warn(str(error), stacklevel=2)

    @classmethod
    def load(cls, folder: Address) -> "Results":
        """Read what `save` or `run(out=...)` wrote. Raises unless it is whole."""
        manifest, tables = result_files.read(folder_at(folder))
        classes = manifest.pop("event_classes", None)
        return Results(tables, manifest.pop("memory"), lambda: manifest, classes)


def _from_frames(
    frames: "dict[str, pl.DataFrame]",
    memory: dict[object, object],
    manifest: Manifest,
    classes: dict[str, Origin] | None = None,
) -> Results:
    tables = {name: each.clone for name, each in frames.items()}
    return Results(tables, memory, lambda: manifest, classes)


# What other packages may use of the hidden attributes of results.
lazy_tables: Callable[[Results], dict[str, Lazy]] = attrgetter("_tables")
frames_of, trace_of = Results._frames, Results._trace


def _load_frames() -> ModuleType:
    """The module, which loads Polars."""
    from hubbub.data import frames

    return frames


def tables_in_memory(collector: Collector, names: GivenNames) -> dict[str, Lazy]:
    """The rows as they are now. Costs nothing a row until a table is asked for."""
    recordings = [it for it in (collector.on_beat, collector.off_beat) if it]
    metrics = [(it.metrics, it.metrics.rows) for it in recordings]
    agents = [(cls, (each, each.rows)) for it in recordings for cls, each in it.agents.items()]
    traced, dates = collector.messages, collector.dates
    count = len(traced or ())

    tables: dict[str, Lazy] = {
        "metrics": lambda: _load_frames().metrics_frame(metrics, dates),
        "agents": lambda: _load_frames().agents_frame(agents, names, dates),
    }
    if traced is not None:
        tables["messages"] = lambda: _load_frames().messages_frame(traced[:count], dates)
    for name, cls in (event_classes(collector) | {CALLS: OutsideCall}).items():
        if (log := collector.events.get(cls)) and log.rows:
            tables[name] = partial(lambda *it: _load_frames().log_frame(*it, dates), log, log.rows)
    return tables


def date_facts(collector: Collector) -> Manifest:
    """What tells hubbub's column of dates from a metric, in a manifest."""
    return {IN_MANIFEST: date_name(collector.on_beat.metrics.columns)} if collector.dates else {}


def event_classes(collector: Collector) -> dict[str, type[Event]]:
    """By the name of its table, which is that of a file, and so must differ in more than case."""
    found, counts = {}, Counter[str]()
    for cls in (it for it in collector.events if it is not OutsideCall):
        name = re.sub(r"(?!\w)[\0-\x7f]", lambda it: f"%{ord(it[0]):02X}", cls.__name__)
        counts[name.casefold()] += 1
        count = counts[name.casefold()]
        found[f"events-{name}~{count}" if count > 1 else f"events-{name}"] = cls
    return found
