"""Where object code is kept between processes.

Any number of processes and computers can share the folder, with no lock. A file is named by the
hash of all that its code depends on, appears whole or not at all, and is not written again unless
it is damaged. It holds a checksum of its name and the code, and then the code.
"""

import hashlib
import os
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def fetch(key: str, build: Callable[[], bytes]) -> bytes:
    """The code that is kept for `key`, or else what `build` makes, which is then kept."""
    folder = _folder(os.environ.get("HUBBUB_CACHE_DIR"))
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.code"
    if (code := _read(path)) is None:
        code = build()
        try:
            _write(path, code)
        except OSError as error:
            if _read(path) is None:  # Windows refuses if another process has just got there first
                _warn_once(folder, error.strerror)
    return code


@cache  # so that a relative one stays where it is if the process changes its folder
def _folder(setting: str | None) -> Path:
    return Path(setting or platformdirs.user_cache_dir("hubbub")).absolute()


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return code if checksum == _checksum(path, code) else None


def _write(path: Path, code: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_suffix(f".{uuid.uuid4().hex}.part")  # not tempfile's, which only we can read
    try:
        aside.write_bytes(_checksum(path, code) + code)
        if _read(path) is None:
            aside.replace(path)
    finally:
        with suppress(OSError):
            aside.unlink()


@cache
def _warn_once(folder: Path, reason: str | None) -> None:
    warnings.warn(
        f"Cannot keep machine code in {folder} ({reason}), so each process compiles anew. "
        "Set HUBBUB_CACHE_DIR to a folder that you can write to, on a disk that has room.",
        stacklevel=2,
    )
