"""What a run returns, and its form on disk."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hubbub.core.columns import frozen, plain
from hubbub.core.errors import InputError, UnknownNameError, suggest
from hubbub.core.names import GivenNames
from hubbub.core.version import __version__
from hubbub.data.collector import Collector, Table, new_log
from hubbub.messaging import trace
from hubbub.messaging.events import Event

if TYPE_CHECKING:
    import polars as pl

FORMAT = 1

Lazy = Callable[[], "pl.DataFrame"]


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
        self,
        metrics: Lazy,
        agents: Lazy,
        events: dict[str, Lazy],
        memory: dict[Any, Any],
        manifest: Callable[[], dict[str, Any]],
        messages: Lazy | None = None,
    ) -> None:
        self._messages = messages
        self._metrics, self._agents, self._manifest = metrics, agents, manifest
        self.events = EventTables(events)
        self.memory = memory

    @cached_property
    def metrics(self) -> "pl.DataFrame":
        """A row a recorded step: `step`, `time` and a column a metric."""
        return self._metrics()

    @cached_property
    def agents(self) -> "pl.DataFrame":
        """A row a recorded step and agent: `step`, `id`, `name`, `class` and what was recorded."""
        return self._agents()

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """How the run was made: its parameters, seed, schedule, engine and versions.

        `parameters` are those that the first run began with, `final_parameters` the latest.
        """
        return self._manifest()

    @cached_property
    def messages(self) -> "pl.DataFrame":
        """A row a message, in order of sending. Raises unless the model traced its messages."""
        if self._messages is None:
            raise InputError("No messages were kept. Make the model with trace_messages=True.")
        return self._messages()

    def export_flows(self, path: str | os.PathLike[str]) -> None:
        """Write the messages, grouped by cause: `.json`, or `.mmd` or `.md` for Mermaid."""
        trace.export(self.messages.to_dicts(), path)

    def __repr__(self) -> str:
        return f"<Results of {self.manifest['model']} after {self.manifest['steps']} steps>"

    def __reduce__(self) -> tuple[Any, ...]:
        tables = dict(self.events)
        messages = self.messages if self._messages else None
        return _from_tables, (
            self.metrics,
            self.agents,
            tables,
            self.memory,
            self.manifest,
            messages,
        )

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write Parquet tables and `manifest.json`.

        Raises if the folder holds results already, unless `overwrite` is set. Other files in it
        are left alone.
        """
        path = check_destination(folder, overwrite)
        tables = {"metrics": self.metrics, "agents": self.agents}
        tables |= {"messages": self.messages} if self._messages else {}
        tables |= {f"events-{name}": table for name, table in self.events.items()}
        manifest = {**self.manifest, "events": list(self.events), "memory": self.memory}
        outdated = _table_files(path)
        # Written aside first, so that a failure leaves earlier results whole.
        with tempfile.TemporaryDirectory(dir=path) as aside:
            for name, table in tables.items():
                table.write_parquet(Path(aside, f"{name}.parquet"))
            text = json.dumps(plain(frozen(manifest)), indent=2) + "\n"
            Path(aside, "manifest.json").write_text(text, encoding="utf-8")
            for file in outdated:
                file.unlink()
            for file in Path(aside).iterdir():
                file.replace(path / file.name)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Results":
        """Read what `save` wrote."""
        import polars as pl

        path = Path(folder)
        try:
            manifest = json.loads((path / "manifest.json").read_text(encoding="utf-8"))
            if manifest["format"] > FORMAT:
                raise InputError(f"A newer hubbub wrote {path}. Upgrade hubbub to read it.")
            names = ["metrics", "agents", *(f"events-{name}" for name in manifest["events"])]
            metrics, agents, *logs = (
                pl.read_parquet(path / f"{name}.parquet", glob=False) for name in names
            )
            events = dict(zip(manifest.pop("events"), logs, strict=True))
            memory, messages = manifest.pop("memory"), None
            if manifest.get("trace_messages"):
                messages = pl.read_parquet(path / "messages.parquet", glob=False)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"{path} holds no whole results ({error}). Give a folder that save or --out wrote."
            ) from None
        return _from_tables(metrics, agents, events, memory, manifest, messages)


def _from_tables(
    metrics: Any,
    agents: Any,
    events: dict[str, Any],
    memory: Any,
    manifest: dict[str, Any],
    messages: Any,
) -> Results:
    lazy = {name: table.clone for name, table in events.items()}
    return Results(
        metrics.clone,
        agents.clone,
        lazy,
        memory,
        lambda: manifest,
        None if messages is None else messages.clone,
    )


def _table_files(path: Path) -> list[Path]:
    patterns = (
        "manifest.json",
        "metrics.parquet",
        "agents.parquet",
        "messages.parquet",
        "events-*.parquet",
    )
    return [file for pattern in patterns for file in path.glob(pattern)]


def check_destination(folder: str | os.PathLike[str], overwrite: bool) -> Path:
    """Make the folder, and see that saving there would lose nothing."""
    path = Path(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise InputError(
            f"Cannot write results to {path}: {error.strerror}. Choose another folder."
        ) from None
    if _table_files(path) and not overwrite:
        raise InputError(
            f"{path} already holds results. Choose another folder, or replace them with "
            "overwrite=True (--overwrite on the command line)."
        )
    return path


def _frames() -> Any:
    from hubbub.data import frames

    return frames


def snapshot(
    collector: Collector, names: GivenNames, memory: dict[Any, Any], facts: dict[str, Any]
) -> Results:
    """The rows so far. Costs nothing a row until a table is asked for."""
    sheets = [sheet for sheet in (collector.on_beat, collector.off_beat) if sheet]
    metrics = [(sheet.metrics, sheet.metrics.rows) for sheet in sheets]
    agents = [(cls, (each, each.rows)) for sheet in sheets for cls, each in sheet.agents.items()]

    traced = collector.messages
    count = len(traced or ())

    def log(table: Table, rows: int) -> Lazy:
        return lambda: _frames().frame(table, rows)

    def manifest() -> dict[str, Any]:
        import platform
        from importlib.metadata import version

        libraries = ["numpy", "polars", *["numba"] * (facts["engine"] == "compiled")]
        versions = {"hubbub": __version__, "python": platform.python_version()}
        versions |= {name: version(name) for name in libraries}
        return {"format": FORMAT, **facts, "versions": versions}

    return Results(
        lambda: _frames().metrics_frame(metrics),
        lambda: _frames().agents_frame(agents, names),
        {cls.__name__: log(log_, log_.rows) for cls, log_ in collector.events.items() if log_.rows},
        memory,
        manifest,
        None if traced is None else lambda: _frames().messages_frame(traced[:count]),
    )
