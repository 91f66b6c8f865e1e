"""The process of one run.

Being new, it loads the model's code as that is now. Being apart, it can be killed in an endless
loop, and a crash of it leaves the server standing.
"""

import gc
import io
import os
import pickle
import queue
import signal
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast
from urllib.parse import quote

from hubbub.core.columns import Json
from hubbub.core.console import escape_what_cannot_be_printed
from hubbub.data.results import Results
from hubbub.distributed import sockets
from hubbub.distributed.containers.cluster import Cluster
from hubbub.simulation.interrupts import interrupt_main
from hubbub.simulation.model import Model
from hubbub.view.live.run import Explain, LiveRun, Status, Viewer
from hubbub.view.live.sources import Sources
from hubbub.view.live.wire import Encoder, Frame
from hubbub.view.live.wishes import Wishes

KEY_VARIABLE = "HUBBUB_RUN_KEY"  # all users can see a command's words, but not its environment
PULSE_SECONDS = 0.25
GRACE_SECONDS = 1  # for a run that is closed to finish its step, and twice that to tidy up

Settings = dict[str, str]  # the text in each control, by the control's key


class Form(NamedTuple):
    """What the page needs to know of the model's class."""

    title: str
    about: str
    controls: list[Json]
    settings: Settings
    chosen: set[str]  # the keys whose settings were given, and are not just the defaults


@dataclass(frozen=True)
class Recipe:
    """Both functions are pickled. `load` imports the model's code and makes the model.

    It is given the settings that the user has chosen, or None for those of the command.
    """

    load: Callable[[Settings | None], tuple[Form, Model | Cluster]]
    explain: Explain


class Worker:
    """Its public methods, but for `serve`, are the server's commands."""

    def __init__(self, connection: sockets.Connection) -> None:
        self._connection = connection
        self._recipe: Recipe = pickle.loads(connection.receive())
        self._run = LiveRun(self._make, self._explain, self._announce)
        self._viewers: dict[int, Viewer] = {}
        self._sources = Sources()
        self._chosen: Future[Settings | None] = Future()
        self._may_begin, self._has_ended = threading.Event(), threading.Event()
        # What is to be sent, in order. A frame is encoded only then, to spare the run's thread.
        self._outbox: queue.SimpleQueue[Callable[[], tuple[object, ...]]] = queue.SimpleQueue()
        self._announcing, self._status = threading.Lock(), Status()

    def serve(self) -> None:
        """The model gets the main thread, as under `hubbub run`."""
        for helper in (self._listen, self._talk, self._pulse):
            threading.Thread(target=helper, daemon=True).start()
        with suppress(KeyboardInterrupt):
            if self._chosen.exception() is None:
                self._run.live()
        self._has_ended.set()
        _flush_files()
        self._run.subject = None  # or the helper threads would keep the model from being finalized

    def _make(self) -> Model | Cluster:
        form, made = self._recipe.load(self._chosen.result())
        self._pin()
        self._post("loaded", form)
        self._may_begin.wait()
        return made

    def _explain(self, error: BaseException) -> str:
        self._pin()
        return self._recipe.explain(error)

    def _pin(self) -> None:
        with self._announcing:
            if new := self._sources.pin():
                self._post("sources", new)

    # To the server.

    def _post(self, *news: object) -> None:
        self._outbox.put(lambda: news)

    def _announce(self, even_if_unchanged: bool = False) -> None:
        with self._announcing:
            before, self._status = self._status, self._run.status()
            if even_if_unchanged or before != self._status:
                self._post("status", self._status)

    def _pulse(self) -> None:
        if self._chosen.exception() is None:
            while True:
                self._announce(even_if_unchanged=True)
                if self._may_begin.is_set():  # a step can import a module too
                    self._pin()
                time.sleep(PULSE_SECONDS)

    def _talk(self) -> None:
        with suppress(OSError):
            while True:
                self._connection.send(pickle.dumps(self._outbox.get()()))

    # From the server.

    def _listen(self) -> None:
        try:
            with suppress(OSError):
                while True:
                    command, *arguments = pickle.loads(self._connection.receive())
                    getattr(self, command)(*arguments)
                    self._run.wake()
            if not self._chosen.done():
                self._chosen.set_exception(ConnectionError())
            self._run.close()
            self._may_begin.set()
            if not self._has_ended.wait(GRACE_SECONDS):
                interrupt_main()  # which ends a loop in Python as Ctrl-C does
            time.sleep(2 * GRACE_SECONDS)
        finally:
            os._exit(0)

    def load(self, chosen: Settings | None, opening_step: int) -> None:
        self._run.opening_step = opening_step
        self._chosen.set_result(chosen)

    def begin(self) -> None:
        self._may_begin.set()

    def play(self, is_playing: bool) -> None:
        self._run.play(is_playing)
        self._announce()

    def step(self) -> None:
        self._run.step()

    def set_speed(self, speed: float | None) -> None:
        self._run.speed = speed

    def set_last_step(self, step: int | None) -> None:
        self._run.last_step = step

    def look(self, browser: int, wishes: Wishes) -> None:
        if browser not in self._viewers:
            encoder = Encoder()

            def deliver(frame: Frame) -> None:
                self._outbox.put(lambda: ("frame", browser, encoder.encode(frame)))

            self._viewers[browser] = Viewer(deliver, wishes)
            self._run.viewers = tuple(self._viewers.values())
        self._viewers[browser].wishes = wishes

    def ready(self, browser: int) -> None:
        self._viewers[browser].is_ready = True

    def leave(self, browser: int) -> None:
        del self._viewers[browser]
        self._run.viewers = tuple(self._viewers.values())

    def pack(self, ticket: int) -> None:
        asked = self._run.ask(lambda subject: subject.results())
        threading.Thread(target=partial(self._pack, ticket, asked), daemon=True).start()

    def _pack(self, ticket: int, asked: Future[object]) -> None:
        try:
            self._post("packed", ticket, _zipped(cast(dict[str, Results], asked.result())))
        except BaseException as error:
            self._post("packed", ticket, self._recipe.explain(error))


def _flush_files() -> None:
    """Python's collector may close a model's open file before it has written the buffer."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):  # it is closed
                each.flush()


def _zipped(results: dict[str, Results]) -> bytes:
    made = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(made, "w") as archive:
        for name, each in results.items():
            each.save(Path(folder, quote(name, safe="")), csv=True)
        for file in sorted(Path(folder).rglob("*.*")):
            archive.write(file, file.relative_to(folder), zipfile.ZIP_DEFLATED)
    return made.getvalue()


def main(port: int) -> None:
    escape_what_cannot_be_printed()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    try:
        worker = Worker(sockets.enter(port, bytes.fromhex(os.environ.pop(KEY_VARIABLE))))
    except OSError:  # the server has ended meanwhile
        return
    worker.serve()
