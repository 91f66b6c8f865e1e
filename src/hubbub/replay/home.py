"""Where one model's answers are kept. Its store is open only during a run that uses it."""

import os
import platform
import tempfile
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from hubbub.core.columns import Json
from hubbub.core.errors import MissingAnswerError, RunError
from hubbub.data.storage import Folder
from hubbub.replay.answers import Entry
from hubbub.replay.options import FILE, CallOptions, forced_store

if TYPE_CHECKING:
    from hubbub.replay.store import Store

_LOCK = threading.RLock()


class Home:
    def __init__(self) -> None:
        self.options = CallOptions()
        self._store: Store | None = None  # one with no path stays open, or it would be gone
        self._is_in_results = False  # whether it moves with a folder and that one's checkpoint

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_store": None}

    @property
    def is_replaying(self) -> bool:
        return self.options.replay or forced_store() is not None

    def default_to(self, folder: Folder) -> None:
        if (options := self.options.in_folder(folder)).path and not self.options.path:
            self.options, self._is_in_results = options, True
            if self._store and not self.is_replaying:  # an earlier run had no folder
                self._store.copy_to(str(options.path))
            self._store = None

    @property
    def store(self) -> "Store":
        from hubbub.replay.store import Store

        with _LOCK:
            if self._store is None:
                path = self._path() if forced_store() is None else forced_store()
                is_usable = path and (os.path.exists(path) or not self.is_replaying)
                self._store = Store(path, self.is_replaying) if is_usable else Store(None)
            return self._store

    def _path(self) -> str | None:
        if self.options.path and self.options.host != platform.node():
            raise RunError(
                f"The store {self.options.path} is on the machine {self.options.host}, and this "
                "process is not. Make the recorded calls on one machine."
            )
        return self.options.path

    def release(self, digest: str) -> None:
        """A store that has been closed has no claims left."""
        with _LOCK, suppress(OSError):
            if self._store:
                self._store.release(digest)

    def close(self) -> None:
        if self._store and self._store.path:
            with _LOCK:
                self._store.close()
                self._store = None

    def missing(self, entry: Entry) -> MissingAnswerError:
        seeds = self.store.seeds()
        if not self.store.path:
            why = "There is no store of answers. Name that of an earlier run, with calls= (--calls)"
        elif entry.seed not in seeds:
            listed = ", ".join(seeds[:5]) + ", ..." * (len(seeds) > 5) or "none"
            why = f"The store has no answers for the seed {entry.seed}. Its seeds are: {listed}"
        else:
            why = "The recorded run was shorter, or had other code, parameters or prompts"
        cure = "Without replay, the call is made"
        if forced_store() is not None:
            cure = "This command never calls out. To record a run, use hubbub run --calls FILE"
        return MissingAnswerError(
            f"There is no recorded answer for {entry.agent}'s call of {entry.function} in step "
            f"{entry.step}: {entry.request!r:.100}. {why}. {cure}."
        )

    def how_to_go_on(self, seed: str) -> str:
        """After a call has ended the run. Answers that would go with the process are rescued."""
        path = self.options.path
        with suppress(OSError):
            if not path and self._store and not self.is_replaying and self._store.seeds():
                path = os.path.join(tempfile.mkdtemp(prefix="hubbub-calls-"), FILE)
                self._store.copy_to(path)
        if not (path and os.path.exists(path)):
            return "To go on, start the run again."
        if self._is_in_results:
            how = "the same out folder, and overwrite=True (--overwrite), which keeps the answers"
        else:
            how = "that file as calls= (--calls)"
        return (
            f"The answers so far are in {path}, and are not paid for again. To go on, resume the "
            f"run's checkpoint, or start it again with {seed}, {how}."
        )

    def as_saved(self) -> Json:
        path, replay, budget, *_ = self.options
        facts = {"replay": replay, "token_budget": budget}
        return {"path": path, "is_in_results": self._is_in_results, **facts}

    def restore(self, saved: Json, beside: Folder | None) -> None:
        """A checkpoint may have come from anyone, so it cannot have a new file made."""
        self.options = CallOptions(None, saved["replay"], saved["token_budget"])
        if path := saved["path"]:
            moved = [os.path.join(beside.address, os.path.basename(path))] if beside else []
            places = [*moved, path] if saved["is_in_results"] else [path, *moved]
            if found := next(filter(os.path.isfile, places), None):
                self.options, self._is_in_results = self.options.at(found), saved["is_in_results"]

    def configure(self, **given: object) -> None:
        self.options = self.options.changed(**given)
        self._is_in_results &= given.get("calls") is None
