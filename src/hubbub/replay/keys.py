"""API keys. A model holds only a key's *mark*, so that no copy of the model can hold the key."""

import hashlib
import os
import re

from hubbub.core.errors import InputError
from hubbub.data.secrets import MASK, in_environment

SECRET_NAME = re.compile(r"(?i)(api.?key|access.?key|password|passwd|authorization)$")
_SHORTEST, _SHORTEST_UNKNOWN = 8, 16  # a shorter one, such as "ollama", may well be a word
_KEYS: dict[str, str] = {}  # by mark


def _mark(key: str) -> str:
    return hashlib.sha256(f"hubbub {key.strip()!a}".encode()).hexdigest()[:12]


def mark_of(key: object) -> str:
    """Empty for no key."""
    if not key:
        return ""
    if not (isinstance(key, str) and key.strip().isascii() and key.strip().isprintable()):
        raise InputError("An API key is one line of ASCII text, and this is not. Copy it again.")
    _KEYS[_mark(key)] = key.strip()
    return _mark(key)


def key_with(mark: str) -> str | None:
    """One that this process has been given, or that any environment variable holds."""
    if mark and mark not in _KEYS:
        _KEYS.update((mark, it.strip()) for it in os.environ.values() if _mark(it) == mark)
    return _KEYS.get(mark)


def without_keys(text: str) -> str:
    """Text that can be stored: with every known key masked, and no half of a character."""
    keys = {key for key in tuple(_KEYS.values()) if len(key) >= _SHORTEST}
    keys.update(it.strip() for it in in_environment() if len(it) >= _SHORTEST_UNKNOWN)
    for key in sorted(filter(None, keys), key=len, reverse=True):
        text = text.replace(key, MASK)
    return text.encode(errors="backslashreplace").decode()
