"""A record of every message, and the flows of cause and effect in it."""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hubbub.core.errors import InputError
from hubbub.core.names import DEFAULT_NAME
from hubbub.messaging.message import ENV, Absent, Mail, Party

Row = dict[str, Any]


def row_of(message: Mail, step: int) -> tuple[object, ...]:
    """The values of COLUMNS."""
    conversation = None if message.conversation is None else str(message.conversation)
    content = message.content if isinstance(message.content, str) else repr(message.content)
    who = message.sender, message.receiver
    envelope = step, message.time, time.time(), message.id, message.parent
    classes = _class_of(message.source), _class_of(message._target)
    return *envelope, *who, message.action, content, conversation, *classes


def _class_of(party: Party) -> str | None:
    return None if party is None or isinstance(party, Absent) else type(party).__name__


COLUMNS = {
    "step": int, "time": float, "wall_time": float, "id": int, "parent": int, "sender": str,
    "receiver": str, "kind": str, "content": str, "conversation": str,
    "sender_class": str, "receiver_class": str,
}  # fmt: skip
CLASSES = list(COLUMNS)[-2:]  # kept for flow files, and no part of `results.messages`


def flows_of(rows: list[Row]) -> list[list[Row]]:
    """Each message that has no cause, with all that it led to, in order of sending."""
    flows: dict[int, list[Row]] = {}
    flow_of: dict[int, list[Row]] = {}
    for row in rows:
        flow = flow_of.get(row["parent"]) or flows.setdefault(row["id"], [])
        flow.append(row)
        flow_of[row["id"]] = flow
    return list(flows.values())


def _fill_in_classes(rows: list[Row], known: Iterable[tuple[str, str]]) -> None:
    """Of those whom the sender knew only by name. "ENV" and "Unknown" are OneSim's words."""
    places = [(row, who, f"{who}_class") for row in rows for who in ("sender", "receiver")]
    seen: dict[str, set[str]] = defaultdict(set)
    for name, cls in (*known, *((row[who], row.get(key)) for row, who, key in places)):
        seen[name].update([cls] if cls else ())
    for row, who, key in places:
        name, classes = row[who].partition("@")[0], seen[row[who]]
        if name == ENV or DEFAULT_NAME.fullmatch(name):
            classes = {name.partition("#")[0]}
        row[key] = row.get(key) or (min(classes) if len(classes) == 1 else "Unknown")


def as_json(flows: list[list[Row]]) -> str:
    names = {
        "timestamp": "time", "event_kind": "kind",
        "from_agent_id": "sender", "from_agent_type": "sender_class",
        "to_agent_id": "receiver", "to_agent_type": "receiver_class",
        "event_id": "id", "parent_event_id": "parent",
    }  # fmt: skip
    listed = [
        {"id": flow[0]["id"], "steps": [{key: row[names[key]] for key in names} for row in flow]}
        for flow in flows
    ]
    return json.dumps({"flows": listed}, indent=2) + "\n"


def _escaped(text: str) -> str:
    """Mermaid reads much as markup, but `#59;` is always the character with that number."""
    text = text if len(text) <= 80 else text[:77] + "..."
    text = " ".join(text.split())
    return re.sub(r"[^A-Za-z0-9 .,=()]", lambda found: f"#{ord(found[0])};", text) or "#32;"


def as_mermaid(flows: list[list[Row]]) -> str:
    rows = [row for flow in flows for row in flow]
    names = dict.fromkeys(row[key] for row in rows for key in ("sender", "receiver"))
    alias = {name: f"p{number}" for number, name in enumerate(names)}
    lines = ["sequenceDiagram", *(f"participant {alias[n]} as {_escaped(n)}" for n in names)]
    for flow in flows:
        lines.append(f"Note over {alias[flow[0]['sender']]}: flow {flow[0]['id']}")
        lines += [
            f"{alias[r['sender']]}->>{alias[r['receiver']]}: {_escaped(r['content'])}" for r in flow
        ]
    return "\n    ".join(lines) + "\n"


def export(
    rows: list[Row], path: str | os.PathLike[str], known: Iterable[tuple[str, str]] = ()
) -> None:
    """`known` has further agents' names, each with the name of a class."""
    _fill_in_classes(rows, known)
    file, flows = Path(path), flows_of(rows)
    ending = file.suffix.lower()
    if ending not in (".json", ".mmd", ".mermaid", ".md"):
        raise InputError(
            f"Cannot tell the format of {file}. End it in .json, or .mmd or .md for Mermaid."
        )
    text = as_json(flows) if ending == ".json" else as_mermaid(flows)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"```mermaid\n{text}```\n" if ending == ".md" else text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Choose another place.") from None
