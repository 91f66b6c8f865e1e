"""A worker process: reads a job and then tasks from standard input, and answers each."""

import ctypes
import importlib
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hubbub.compiled.activity import is_compiling
from hubbub.distributed.children import is_orphan
from hubbub.distributed.host import introduction
from hubbub.experiments.shipping import Delivery
from hubbub.experiments.tasks import Job, describe

_PR_SET_PDEATHSIG = 1
SECONDS_BETWEEN_LOOKS, LOOKS_A_PULSE = 0.05, 20


def serve(parent: int) -> None:
    sys.argv = ["hubbub-worker"]
    if sys.platform == "linux":  # this works even while a run holds the interpreter's lock
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # The pipes are ours alone: what the model prints goes to standard error.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    lock = threading.Lock()

    def send(kind: str, detail: Any = None) -> None:
        with lock:
            replies.write(pickle.dumps((kind, detail)))
            replies.flush()

    with suppress(EOFError, OSError, pickle.UnpicklingError):  # the parent has gone
        packed = pickle.load(requests)
        try:
            delivery = Delivery(packed)
            job = delivery.job
            if job.options["engine"] != "python":  # so that no run's time includes this
                importlib.import_module("hubbub.compiled.engine")
        except (Exception, SystemExit) as error:
            return send("failed", describe(error))
        threading.Thread(target=_watch, args=(job, parent, send), daemon=True).start()
        send("ready", introduction())
        while True:
            send("done", delivery.run(pickle.load(requests)))


def _watch(job: Job, parent: int, send: Callable[[str, Any], None]) -> None:
    """Ends with the parent, and until then tells it when compiling begins and ends."""
    was_compiling = has_stepped = False
    looks = 0
    with suppress(OSError):
        while not is_orphan(parent):
            if (looks := looks + 1) % LOOKS_A_PULSE == 0:
                send("pulse", None)  # which fails if nobody is listening
            if is_compiling() != was_compiling:
                was_compiling = not was_compiling
                send("compiling", was_compiling)
            if not has_stepped and (model := job.running) is not None and model.steps > 1:
                has_stepped = True
                send("stepping", None)
            model = None
            time.sleep(SECONDS_BETWEEN_LOOKS)
    os._exit(1)
