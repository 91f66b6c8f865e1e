"""Finds passwords and keys, which must not go into what a user hands to others."""

import os
import re
from functools import cache
from pathlib import PurePath

MASK = "left-out-secret"

_WORDS = "api.?key|access.?key|private.?key|secret(.?key)?|password|passwd"
_FILE = re.compile(
    rf"(?i)^\.env\b|\.(env|pem|key|p12|pfx)$|^[._]?(netrc|pgpass|pypirc)$|^id_(rsa|ecdsa|ed25519)$"
    rf"|(?<![a-z])({_WORDS}|credential)s?(?![a-z])|(?<![a-z])token(\.(txt|json))?$"
)
_FOLDERS = frozenset({".ssh", ".aws", ".gnupg", ".kube"})
_is_secret = cache(re.compile(rf"(?i)({_WORDS}|token)$").search)

_LONG = r"(?=[\w.=+/-]{0,99}[0-9])[\w.=+/-]{16,}"  # a key or token may well be a column or a coin
_SHORT = r"(?=[^\s\"'&;]{0,99}[0-9])(?![0-9.]+\b)[^\s\"'&;,(){}]{6,}(?![^\s\"'&;,])"
_SET_TO = r"[\"']?\]? *(: *str *)?[:=] *(\w+\.param\(|\[)?"
_OR_ELSE = r"[\"'], *"  # as in getenv("NAME", "value")
_PATTERNS = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?P<value>[^-]+)",
    r"\b(?P<value>AKIA[0-9A-Z]{16}|AIza[\w-]{35}|(gh[pousr]|hf|github_pat)_\w{30,}"
    r"|(sk|xox[abprs])-(?=[a-z-]{0,20}[A-Z0-9])[\w-]{20,})",
    r"://[^/\s:@'\"{]{1,99}:(?P<value>[^/\s@'\"{]{1,99})@",
    rf"(?i)(key|token)(({_SET_TO}|{_OR_ELSE})[\"']|=)(?P<value>{_LONG})(?![^\s\"'&;])",
    rf"Bearer (?P<value>{_LONG})",
    rf"(?i)({_WORDS})(({_SET_TO}|{_OR_ELSE})[\"']|=)(?P<value>{_SHORT})",
    rf"(?i)({_WORDS})(?<!secret){_SET_TO}[\"'](?P<value>[^\s\"']{{6,}})[\"']",
    rf"(?i)secret{_SET_TO}[\"'](?P<value>[^\s\"']{{12,}})[\"']",
)
_WITHOUT_QUOTES = (
    rf"(?i)({_WORDS}) *[:=] *(?P<value>(?![\d.]+\s)[^\s\"',;\[{{]{{6,}})",
    rf"(?i)(key|token) *[:=] *(?P<value>{_LONG})",
)


def is_secret_file(name: str) -> bool:
    path = PurePath(name)
    return bool(_FILE.search(path.name)) or not _FOLDERS.isdisjoint(path.parts)


def secrets_in(text: str, is_code: bool = True) -> set[str]:
    """In code and JSON a word after `=` may be a name. In a file of settings it is the value."""
    text = text.replace(MASK, "?")  # which would itself pass for the name of one
    patterns = _PATTERNS if is_code else (*_PATTERNS, *_WITHOUT_QUOTES)
    found = {match["value"] for pattern in patterns for match in re.finditer(pattern, text)}
    return found | {value for value in in_environment() if value in text}


def in_environment() -> list[str]:
    """The values of the variables whose names say that they are secret."""
    return [it for name in os.environ if _is_secret(name) and len(it := os.getenv(name, "")) > 7]


def without_secrets(text: str) -> str:
    return masked(text, secrets_in(text))


def masked(text: str, secrets: set[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        # One that is a plain word may be a variable's name too.
        place = rf"(?<=[\"':=])( *){secret}\b" if secret.isalpha() else f"(){re.escape(secret)}"
        text = re.sub(place, rf"\1{MASK}", text)
    return text
