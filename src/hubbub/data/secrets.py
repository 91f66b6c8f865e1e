"""Finds passwords and keys, which must not go into what a user hands to others."""

import os
import re
from pathlib import PurePath

MASK = "left-out-secret"

_WORDS = "api.?key|access.?key|private.?key|secret(.?key)?|password|passwd"
_FILE = re.compile(
    rf"(?i)^\.env\b|\.(env|pem|key|p12|pfx)$|^[._]?(netrc|pgpass|pypirc)$|^id_(rsa|ecdsa|ed25519)$"
    rf"|(?<![a-z])({_WORDS}|credential)s?(?![a-z])|(?<![a-z])token(\.(txt|json))?$"
)
_FOLDERS = frozenset({".ssh", ".aws", ".gnupg", ".kube"})
_NAME = re.compile(rf"(?i)({_WORDS}|token)$")
_KNOWN_KEYS = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?P<value>[^-]+)",
    r"\b(?P<value>AKIA[0-9A-Z]{16}|AIza[\w-]{35}|(gh[pousr]|hf|github_pat)_\w{30,}"
    r"|(sk|xox[abprs])-(?=[a-z-]{0,20}[A-Z0-9])[\w-]{20,})",
    r"://[^/\s:@'\"{]{1,99}:(?P<value>[^/\s@'\"{]{1,99})@",
)
# A token may well be a coin or a word, so it counts only if it is long.
_SET_TO = rf"(?i)({_WORDS}|token(?=[\"' :=]+[\w.-]{{20}}))[\"']? *(: *str *)?[:=] *"
_QUOTED = rf"{_SET_TO}(\w+\.param\()?[\"'](?P<value>[^\s\"']{{6,}})[\"']"
_BARE = rf"{_SET_TO}(?P<value>(?![\d.]+\s)[^\s\"',;\[{{]{{6,}})"


def is_secret_file(name: str) -> bool:
    path = PurePath(name)
    return bool(_FILE.search(path.name)) or not _FOLDERS.isdisjoint(path.parts)


def secrets_in(text: str, is_code: bool = True) -> set[str]:
    """In code and JSON, only what is in quotes can be one. A file of settings needs none."""
    patterns = *_KNOWN_KEYS, _QUOTED, *[_BARE] * (not is_code)
    found = {match["value"] for pattern in patterns for match in re.finditer(pattern, text)}
    known = (value for name, value in os.environ.items() if _NAME.search(name) and len(value) > 7)
    return (found | {value for value in known if value in text}) - {MASK}


def masked(text: str, secrets: set[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
