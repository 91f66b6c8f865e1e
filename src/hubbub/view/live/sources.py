"""The user's files as a run has loaded them, so that the page can tell of an edit."""

import linecache
import sys
from pathlib import Path

from hubbub.data.storage import file_hash
from hubbub.simultaneous.namespaces import is_users

Digests = dict[str, str]  # by file; empty for one that cannot be read


class Sources:
    def __init__(self) -> None:
        self._seen: set[str] = set()

    def pin(self) -> Digests:
        """From now on, tracebacks and the compiler read the loaded modules as they are now.

        Returns the files that are new since the last call.
        """
        digests = {}
        for name in sys.modules.copy().keys() - self._seen:
            self._seen.add(name)
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(file, str) and file.endswith(".py") and is_users(name):
                digests[file] = _digest(file)
                # With no time of writing, an entry is never checked against its file.
                linecache.cache[file] = 0, None, linecache.getlines(file), file
        return digests


def _digest(file: str) -> str:
    try:
        return file_hash(file)
    except OSError:
        return ""


def edits(digests: Digests) -> list[tuple[str, str]]:
    """The name and the present digest of each file that differs now."""
    now = {file: _digest(file) for file in digests}
    return sorted((Path(file).name, it) for file, it in now.items() if it != digests[file])
