"""`calls=`, `replay=` and `token_budget=`, and the switch that lets no call out."""

import os
import platform
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

from hubbub.core.errors import InputError, whole
from hubbub.data.call_log import CALLS
from hubbub.data.result_files import file_name
from hubbub.data.results import Results
from hubbub.data.storage import Address, Folder, LocalFolder, may_write

NAMES = ("calls", "replay", "token_budget")
FILE = "calls.db"  # in a folder of results
VARIABLE = "HUBBUB_REPLAY"


class CallOptions(NamedTuple):
    path: str | None = None  # absolute
    replay: bool = False
    token_budget: int | None = None
    host: str = ""  # the machine that has the file
    is_shared: bool = False  # whether other processes may be making the same calls

    def changed(
        self, calls: Any = None, replay: Any = None, token_budget: Any = None
    ) -> "CallOptions":
        """With those that are given. This checks them, and makes the store if there is none."""
        options = self
        if replay is not None:
            if not isinstance(replay, bool):
                raise InputError(f"replay is True or False, not {replay!r}. calls= names the file.")
            options = options._replace(replay=replay)
        if token_budget is not None:
            options = options._replace(token_budget=count("token_budget", token_budget, 0))
        if calls is not None and forced_store() is None and may_write():
            options = options.at(checked_store(calls, must_exist=options.replay))
        return options

    def at(self, path: Address) -> "CallOptions":
        return self._replace(path=os.path.abspath(path), host=platform.node())

    def in_folder(self, folder: Folder) -> "CallOptions":
        """With the store of a folder of results, unless that is on S3 or one has been named."""
        if self.path or not isinstance(folder, LocalFolder) or forced_store() is not None:
            return self
        return self.at(store_in(Path(folder.address), only_answers=not self.replay))

    def or_else(self, other: "CallOptions") -> "CallOptions":
        """With another's for those that are not set."""
        home = self if self.path else other
        budget = other.token_budget if self.token_budget is None else self.token_budget
        return CallOptions(
            home.path, self.replay or other.replay, budget, home.host, home.is_shared
        )


def take_from(arguments: dict[str, Any], parameters: Container[str]) -> dict[str, Any]:
    """Remove these options from some arguments. A parameter of the same name comes first."""
    return {it: arguments.pop(it) for it in NAMES if it in arguments and it not in parameters}


def count(name: str, value: object, least: int) -> int:
    """A whole number, which may be written as in `budget=1e6`."""
    fits = isinstance(value, float) and value.is_integer() and value >= least
    return whole(name, int(cast(float, value)) if fits else value, least)


def checked_store(given: object, must_exist: bool) -> Path:
    """The store that a file or a folder of results stands for."""
    from hubbub.replay.store import Store

    if not isinstance(given, (str, os.PathLike)) or not os.fspath(given) or "://" in str(given):
        raise InputError(f"calls= takes the path of a local file, like 'calls.db', not {given!r}.")
    if (path := Path(given).expanduser()).is_dir() or str(given).endswith(("/", os.sep)):
        path = store_in(path, only_answers=not must_exist)
    if must_exist and not path.exists():
        raise InputError(
            f"There is no {path} to replay. Check the path, or first run without replay."
        )
    Store(path, is_read_only=must_exist).close()
    return path


def store_in(folder: Path, only_answers: bool) -> Path:
    """That of a run's or a cluster's results. It gets the answers that only their tables have."""
    path, table = folder / FILE, file_name(CALLS, 0)
    if folder.exists() and not os.access(folder, os.W_OK):
        if path.exists() or only_answers:
            return path
        path = Path(tempfile.mkdtemp(prefix="hubbub-calls-"), FILE)  # a replay adds nothing to it
    for home in (each.parent for each in (*folder.glob(table), *folder.glob(f"*/{table}"))):
        from hubbub.replay.store import Store

        try:
            results = Results.load(home)
        except InputError:  # they are damaged, and the store may well do without them
            continue
        if home == folder or "container" in results.manifest:
            Store.add_table(path, results, only_answers)
    return path


def forced_store() -> str | None:
    """The store of `only_replaying`, empty if that has none. None outside it."""
    return os.environ.get(VARIABLE)


@contextmanager
def only_replaying(store: Address | None) -> Iterator[None]:
    """No call goes out from this process or its workers, whatever options a model gives itself."""
    before = forced_store()
    os.environ[VARIABLE] = os.path.abspath(store) if store else ""
    try:
        yield
    finally:
        del os.environ[VARIABLE]
        os.environ.update({} if before is None else {VARIABLE: before})
