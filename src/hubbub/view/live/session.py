"""The run that all browsers watch, and their commands. It lives on the server's thread."""

import asyncio
import inspect
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from hubbub.core.columns import Json
from hubbub.core.errors import InputError
from hubbub.distributed.containers.cluster import Cluster
from hubbub.simulation.model import Model
from hubbub.view.live.run import LiveRun, Playback, Viewer
from hubbub.view.pen import SHAPES
from hubbub.view.scene import OUTLINES

Settings = dict[str, str]  # the text in each control, by the control's key


@dataclass(frozen=True)
class Recipe:
    """How to make the model afresh. `make` raises if it cannot read the settings."""

    cls: type
    controls: list[Json]
    settings: Settings
    make: Callable[[Settings], Model | Cluster]
    explain: Callable[[BaseException], str]


class Session:
    def __init__(self, recipe: Recipe, speed: float | None, is_playing: bool) -> None:
        self._recipe, self._settings = recipe, dict(recipe.settings)
        self._loop = asyncio.get_running_loop()
        self._playback = Playback(recipe.explain, partial(self.call_soon, self._heed), speed)
        self._listeners: dict[Viewer, Callable[[Json], None]] = {}
        self.run: LiveRun | None = None  # the one that is shown
        self._last_state: Json = {}
        self._start(self._settings, is_playing)

    def call_soon(self, callback: Callable[..., None], *arguments: object) -> None:
        """For a run's thread: have something called on the server's."""
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(callback, *arguments)

    def introduction(self) -> Json:
        cls = self._recipe.cls
        about = cls.__doc__ or inspect.getdoc(inspect.getmodule(cls)) or ""
        return {
            "title": cls.__name__,
            "about": about.strip().partition("\n")[0],
            "controls": self._recipe.controls,
            "outlines": [OUTLINES[shape].tolist() for shape in SHAPES],
        }

    def join(self, viewer: Viewer, tell: Callable[[Json], None]) -> None:
        self._listeners[viewer] = tell
        self._playback.viewers = tuple(self._listeners)
        tell({"introduction": self.introduction(), "state": self._state()})
        self._wake()

    def leave(self, viewer: Viewer) -> None:
        self._listeners.pop(viewer, None)
        self._playback.viewers = tuple(self._listeners)

    def close(self) -> None:
        if self.run and self.run is not self._newest:
            self.run.close(patience=3)
        self._newest.close(patience=3)

    def obey(self, viewer: Viewer, command: object) -> None:
        """Carry out what a browser sent. Raises InputError if it is no command."""
        run = self._newest
        match command:
            case {"do": "ready"}:
                viewer.is_ready = True
            case {"do": "look", "at": dict(wishes)} if _are_texts(wishes, vars(viewer.wishes)):
                viewer.wishes = replace(viewer.wishes, **wishes)
            case {"do": "play" | "pause" as verb}:
                run.play(verb == "play")
            case {"do": "step"}:
                run.step()
            case {"do": "speed", "to": None | int() | float() as to} if to is None or to >= 0.01:
                self._playback.speed = to
            case {"do": "reset" | "set" as verb, "to": dict(to)} if _are_texts(to, self._settings):
                if run is not self.run:
                    run.close()
                self._start(self._settings | to, verb == "set" and run.is_playing)
            case _:
                raise InputError("That is no command of the live page. Reload the page.")
        self._wake()
        self._tell()

    def _wake(self) -> None:
        if self.run:
            self.run.wake()

    def _start(self, settings: Settings, is_playing: bool) -> None:
        """Start a new run, which takes over once it has been set up."""
        if self.run:
            self.run.play(False)
        steps = settings["last step"].strip()
        is_sound = not steps or (steps.isdecimal() and len(steps) < 11)

        def make() -> Model | Cluster:
            if not is_sound:
                raise InputError(f"The last step is a whole number, or empty, not {steps!r}.")
            return self._recipe.make(settings)

        run = LiveRun(make, int(steps) if steps and is_sound else None, self._playback)
        self._newest, self._asked = run, settings
        self._refusal, run.is_playing = "", is_playing
        run.start()

    def _heed(self, run: LiveRun) -> None:
        if run is self._newest and run is not self.run and run.phase != "starting":
            if run.has_started or not (self.run and self.run.has_started):
                if self.run:
                    self.run.close()
                self.run, run.is_shown = run, True
                self._settings = self._asked | (run.subject.options() if run.subject else {})
                run.wake()
            else:
                self._refusal = f"{run.error}The page still shows the run from before."
                self._newest = self.run
                run.close()
        self._tell()

    def _state(self) -> Json:
        run = self._newest
        status = run.phase if run is self.run else "starting"
        return {
            "status": ("playing" if run.is_playing else "paused") if status == "ready" else status,
            "is_playing": run.is_playing,
            "can_step": run.phase in ("starting", "ready") or run.can_go_on,
            "speed": self._playback.speed,
            "settings": self._settings,
            "error": self._refusal or run.error,
            "fingerprint": run.fingerprint,
        }

    def _tell(self) -> None:
        if (state := self._state()) != self._last_state:
            self._last_state = state
            for tell in list(self._listeners.values()):
                tell({"state": state})


def _are_texts(given: dict[object, object], known: Container[str]) -> bool:
    return all(key in known and isinstance(value, str) for key, value in given.items())
