"""The store of answers: an SQLite file of text and numbers only."""

import os
import secrets
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hubbub.core.errors import InputError, StorageError
from hubbub.data.storage import Address
from hubbub.replay.answers import CANCELLED, FAILED, Answer, Entry

if TYPE_CHECKING:
    from hubbub.data.results import Results

FORMAT = 1
APPLICATION = int.from_bytes(b"hubb")  # tells our files from other databases
PATIENCE = 60.0  # seconds, for another process that is writing

_TABLES = """CREATE TABLE IF NOT EXISTS answers (
    digest TEXT PRIMARY KEY, seed TEXT, container TEXT, step INTEGER, agent TEXT,
    function TEXT, request TEXT,
    outcome TEXT, answer TEXT, prompt_tokens INTEGER, completion_tokens INTEGER,
    wall_time REAL, code TEXT
);
CREATE TABLE IF NOT EXISTS payments (run TEXT, model TEXT, tokens INTEGER, UNIQUE (run, model));
CREATE TABLE IF NOT EXISTS endings (run TEXT PRIMARY KEY, fingerprint TEXT);
CREATE TABLE IF NOT EXISTS claims (digest TEXT PRIMARY KEY, owner INTEGER)"""
_ROW = f"INTO answers VALUES ({', '.join('?' * 13)})"
_ANSWER = "outcome, answer, prompt_tokens, completion_tokens, wall_time, code"


class Store:
    """Threads and processes may share one. With no path, it is deleted when it is closed."""

    def __init__(self, path: Address | None, is_read_only: bool = False) -> None:
        self.path, self._lock = path, threading.RLock()
        self._owner, self._alive = secrets.randbits(62), ExitStack()
        self._has_claimed = False
        with self._explaining():
            address = ""
            if path:
                (folder := Path(path).absolute().parent).mkdir(parents=True, exist_ok=True)
                address = Path(path).absolute().as_uri()
                # To read a file in this mode, SQLite would have to write two others beside it.
                address += "?immutable=1" * (is_read_only and not os.access(folder, os.W_OK))
            self._db = sqlite3.connect(
                address, timeout=PATIENCE, isolation_level=None, check_same_thread=False, uri=True
            )
            try:
                self._prepare(is_read_only)
            except BaseException:
                self._db.close()
                raise

    def _prepare(self, is_read_only: bool) -> None:
        application, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != APPLICATION and (application or tables or is_read_only):
            raise self._foreign()
        if version > FORMAT:
            raise InputError(f"A newer hubbub wrote {self.path}. Upgrade hubbub to read it.")
        if is_read_only:
            return
        deadline = time.monotonic() + PATIENCE
        while True:
            try:  # with a write-ahead log, a write outlives a killed process and waits for no disk
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
                break
            except sqlite3.OperationalError as error:  # SQLite does not wait by itself here
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        if not application:
            self._db.executescript(
                f"BEGIN IMMEDIATE; {_TABLES}; PRAGMA application_id = {APPLICATION}; "
                f"PRAGMA user_version = {FORMAT}; COMMIT"
            )

    def _foreign(self) -> InputError:
        return InputError(
            f"{self.path} is no store of hubbub's calls, so it is left alone. Choose another name."
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if name == "SQLITE_NOTADB":
                raise self._foreign() from None
            cure = "Make room, or choose a place that you can write to."
            if name == "SQLITE_CORRUPT":
                cure = "Use another copy, or give calls= the folder of a run's results."
            raise StorageError(f"Cannot use {self.path or 'a store'}: {error}. {cure}") from None

    def _do(self, statement: str, *values: object) -> list[Any]:
        with self._explaining():
            return self._db.execute(statement, values).fetchall()

    def get(self, digest: str) -> Answer | None:
        rows = self._do(f"SELECT {_ANSWER} FROM answers WHERE digest = ?", digest)
        return Answer(*rows[0]) if rows else None

    def add(self, entry: Entry, answer: Answer) -> Answer:
        """Returns the answer that counts: another process may have made the same call."""
        with self._explaining():
            is_new = self._db.execute(f"INSERT OR IGNORE {_ROW}", (*entry, *answer)).rowcount
        return answer if is_new else self.get(entry.digest) or answer

    def discard(self, digest: str) -> None:
        self._do("DELETE FROM answers WHERE digest = ?", digest)

    def pay(self, run: str, model: str, tokens: int) -> int:
        """Add to what a run has paid a language model, and return that."""
        with self._lock:
            self._do(
                "INSERT INTO payments VALUES (?, ?, ?) "
                "ON CONFLICT (run, model) DO UPDATE SET tokens = tokens + excluded.tokens",
                *(run, model, tokens),
            )
            query = "SELECT tokens FROM payments WHERE run = ? AND model = ?"
            return int(self._do(query, run, model)[0][0])

    def ending(self, run: str) -> str | None:
        rows = self._do("SELECT fingerprint FROM endings WHERE run = ?", run)
        return rows[0][0] if rows else None

    def note_ending(self, run: str, fingerprint: str) -> None:
        self._do("INSERT OR REPLACE INTO endings VALUES (?, ?)", run, fingerprint)

    def claim(self, digest: str) -> bool:
        """Whether this process is the one to make a call. A claim lasts while its owner lives."""
        from filelock import Timeout

        with self._lock:
            if not self._has_claimed:
                self._alive.enter_context(_sign_of_life(self._owner))
                self._has_claimed = True
            query = "SELECT owner FROM claims WHERE digest = ?"
            for (owner,) in self._do(query, digest):
                try:
                    with _sign_of_life(int(owner)):
                        self._do("DELETE FROM claims WHERE owner = ?", owner)
                except Timeout:
                    return False
            self._do("INSERT OR IGNORE INTO claims VALUES (?, ?)", digest, self._owner)
            return self._do(query, digest) == [(self._owner,)] and not self.get(digest)

    def release(self, digest: str) -> None:
        self._do("DELETE FROM claims WHERE digest = ? AND owner = ?", digest, self._owner)

    def seeds(self) -> list[str]:
        return [seed for (seed,) in self._do("SELECT DISTINCT seed FROM answers ORDER BY rowid")]

    def rows(self) -> Iterator[tuple[Any, ...]]:
        with self._explaining():
            yield from self._db.execute("SELECT * FROM answers")

    def copy_to(self, path: Address, seeds: Iterable[object] | None = None) -> None:
        """Add the answers, or those for some seeds, to another store."""
        wanted = None if seeds is None else {*map(str, seeds)}
        _fill(path, (row for row in self.rows() if wanted is None or row[1] in wanted))

    @staticmethod
    def add_table(path: Address, results: "Results", only_answers: bool = False) -> None:
        """Give a store the answers in `results.calls`, in place of any others."""
        seed, container = (str(results.manifest.get(it, "")) for it in ("seed", "container"))
        names = "digest", "step", "name", "function", "request", *_ANSWER.split(", ")[:-1]
        rows = results.calls.select(names).iter_rows()
        rows = (it for it in rows if not (only_answers and it[5] in (FAILED, CANCELLED)))
        _fill(path, ((digest, seed, container, *rest, "") for digest, *rest in rows))

    def close(self) -> None:
        with self._lock, self._alive, closing(self._db), suppress(sqlite3.Error):
            if self._has_claimed:
                self._db.execute("DELETE FROM claims WHERE owner = ?", [self._owner])


@contextmanager
def _sign_of_life(owner: int) -> Iterator[None]:
    """A lock that the system lets go of when its process dies. Raises if another holds it."""
    from filelock import FileLock

    path = Path(tempfile.gettempdir(), f"hubbub-{owner}.lock")
    with FileLock(path, timeout=0, thread_local=False):
        yield
    with suppress(OSError):
        path.unlink()


def _fill(path: Address, rows: Iterable[tuple[object, ...]]) -> None:
    with closing(Store(path)) as store, store._explaining():
        store._db.execute("BEGIN IMMEDIATE")
        for row in rows:  # one that is the same stays, as only it has the function's checksum
            if (store.get(str(row[0])) or (None, None))[1] != row[8]:
                store._db.execute(f"INSERT OR REPLACE {_ROW}", row)
        store._db.execute("COMMIT")
