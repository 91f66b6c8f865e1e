"""Starts and ends child processes, on any system."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

Child = subprocess.Popen[bytes]


def start(*words: str, **streams: Any) -> Child:
    """A new interpreter, in a group of its own, as Ctrl-C is for the parent."""
    return subprocess.Popen(
        [sys.executable, "-P", *words],
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same, on Windows
        **streams,
    )


def kill(child: Child) -> int:
    """Kill it and whatever it started, and return its exit status."""
    with suppress(OSError):
        if sys.platform != "win32" and hasattr(os, "killpg"):
            os.killpg(child.pid, signal.SIGKILL)
        elif child.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
    child.kill()
    return child.wait()


def fate(status: int) -> str:
    if status >= 0:
        return f"exited with status {status if status < 2**16 else hex(status)}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


def is_orphan(parent: int) -> bool:
    """A closed connection is no sure sign, as a fork of the parent may hold it open.

    On Windows nothing forks, and the parent's id tells nothing: it never changes.
    """
    return os.name != "nt" and os.getppid() != parent
