"""The user's files as a run has loaded them, so that the page can tell of an edit."""

import hashlib
import linecache
import sys
from pathlib import Path

from hubbub.simultaneous.namespaces import is_users

Digests = dict[str, bytes | None]  # by file; None for one that cannot be read


class Sources:
    def __init__(self) -> None:
        self.digests: Digests = {}
        self._seen: set[str] = set()

    def pin(self) -> None:
        """From now on, tracebacks and the compiler read the modules that are loaded as they are."""
        for name in sys.modules.copy().keys() - self._seen:
            self._seen.add(name)
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(file, str) and file.endswith(".py") and is_users(name):
                self.digests = {file: _digest(file)} | self.digests
                # With no time of writing, an entry is never checked against its file.
                linecache.cache[file] = 0, None, linecache.getlines(file), file


def _digest(file: str) -> bytes | None:
    try:
        return hashlib.sha256(Path(file).read_bytes()).digest()
    except OSError:
        return None


def edited(digests: Digests) -> list[str]:
    """The names of the files that differ now."""
    return sorted(Path(file).name for file, digest in digests.items() if _digest(file) != digest)
