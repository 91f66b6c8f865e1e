"""What a run returns."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from hubbub.core.errors import InputError, UnknownNameError, suggest
from hubbub.core.names import GivenNames
from hubbub.data import result_files
from hubbub.data.collector import Collector, Table, new_log
from hubbub.data.result_files import Lazy
from hubbub.data.storage import Address, folder_at
from hubbub.messaging import trace
from hubbub.messaging.events import Event

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class EventTables(Mapping[Any, "pl.DataFrame"]):
    """A table for each class of logged event, found by the class or by its name."""

    def __init__(self, tables: dict[str, Lazy]) -> None:
        self._tables = tables

    def __getitem__(self, key: type[Event] | str) -> "pl.DataFrame":
        name = key.__name__ if isinstance(key, type) else key
        if name in self._tables:
            return self._tables[name]()
        if isinstance(key, type) and issubclass(key, Event):  # it never happened
            return _frames().frame(new_log(key), 0)  # type: ignore[no-any-return]
        raise UnknownNameError(f"No event {name!r} was logged. {suggest(str(name), self._tables)}")

    def __contains__(self, key: object) -> bool:
        return (key.__name__ if isinstance(key, type) else key) in self._tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)


class Results:
    """Everything recorded up to the end of a run. Running the model further does not change it.

    `events[Infection]` is a table of what `log` wrote. `memory` is a copy of the model's.
    """

    def __init__(
        self, tables: dict[str, Lazy], memory: dict[Any, Any], manifest: Callable[[], Any]
    ) -> None:
        self._tables, self._manifest = tables, manifest
        logs = {name[7:]: table for name, table in tables.items() if name.startswith("events-")}
        self.events = EventTables(logs)
        self.memory = memory

    @cached_property
    def metrics(self) -> "pl.DataFrame":
        """A row a recorded step: `step`, `time` and a column a metric."""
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
        """Draw metrics against the step: a panel for each name, or for each list of names.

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
        return {name: table() for name, table in self._tables.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_frames, (self._frames(), self.memory, self.manifest)

    def save(self, folder: Address, overwrite: bool = False, csv: bool = False) -> None:
        """Write Parquet tables, with `csv` also CSV, and `manifest.json`, here or to s3://.

        Raises if the folder holds results already, unless `overwrite` is set. Other files in it
        are left alone.
        """
        place = folder_at(folder)
        result_files.check_free(place, overwrite)
        result_files.write(place, self.manifest | {"memory": self.memory}, [], self._frames(), csv)

    @classmethod
    def load(cls, folder: Address) -> "Results":
        """Read what `save` or `run(out=...)` wrote. Raises unless it is whole."""
        manifest, tables = result_files.read(folder_at(folder))
        return Results(tables, manifest.pop("memory"), lambda: manifest)


def _from_frames(frames: dict[str, Any], memory: Any, manifest: dict[str, Any]) -> Results:
    return Results({name: each.clone for name, each in frames.items()}, memory, lambda: manifest)


def _frames() -> Any:
    from hubbub.data import frames

    return frames


def tables_in_memory(collector: Collector, names: GivenNames) -> dict[str, Lazy]:
    """The rows as they are now. Costs nothing a row until a table is asked for."""
    sheets = [sheet for sheet in (collector.on_beat, collector.off_beat) if sheet]
    metrics = [(sheet.metrics, sheet.metrics.rows) for sheet in sheets]
    agents = [(cls, (each, each.rows)) for sheet in sheets for cls, each in sheet.agents.items()]

    traced = collector.messages
    count = len(traced or ())

    tables: dict[str, Lazy] = {
        "metrics": lambda: _frames().metrics_frame(metrics),
        "agents": lambda: _frames().agents_frame(agents, names),
    }
    if traced is not None:
        tables["messages"] = lambda: _frames().messages_frame(traced[:count])
    logs: dict[str, list[tuple[Table, int]]] = {}
    for cls, table in collector.events.items():
        if table.rows:
            logs.setdefault(f"events-{cls.__name__}", []).append((table, table.rows))
    return tables | {name: partial(_log, slices) for name, slices in logs.items()}


def _log(slices: list[tuple[Table, int]]) -> "pl.DataFrame":
    """Classes of one name share a table, as when a notebook's cell has been run again."""
    table: pl.DataFrame = _frames().stacked([_frames().frame(*each) for each in slices])
    return table.sort(table.columns[:2], maintain_order=True) if slices[1:] else table
