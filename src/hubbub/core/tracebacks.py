"""Which lines of a traceback are the user's."""

import contextlib
import importlib
import os
from collections.abc import Iterable
from pathlib import Path
from traceback import FrameSummary

PACKAGE = Path(__file__).parents[1]
_MACHINERY = (Path(importlib.__file__), Path(contextlib.__file__))
_EVENT_LOOP = Path(os.__file__).with_name("asyncio")


class RemoteLines(str):
    """An error's note, with the lines that it passed through in another process."""


def users_frames(frames: Iterable[FrameSummary]) -> list[FrameSummary]:
    return list(filter(_is_users, frames))


def _is_users(frame: FrameSummary) -> bool:
    path = Path(frame.filename)
    is_ours = path.is_relative_to(PACKAGE) and not path.is_relative_to(PACKAGE / "examples")
    is_machinery = path in _MACHINERY or path.parent == _EVENT_LOOP
    return not (is_ours or is_machinery or frame.filename.startswith("<frozen"))
