"""The run that all browsers watch, and their commands. It lives on the server's thread."""

import asyncio
import itertools
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial

from hubbub.core.columns import Json
from hubbub.core.errors import InputError
from hubbub.view.live.process import RunProcess
from hubbub.view.live.run import Status
from hubbub.view.live.sources import Digests, edits
from hubbub.view.live.wishes import Wishes, read_wishes
from hubbub.view.live.worker import Form, Recipe, Settings
from hubbub.view.pen import SHAPES
from hubbub.view.scene import OUTLINES

LAST_STEP = "last step"
SILENT_SECONDS = 2  # after which a run's status may no longer be true
CANNOT_REPEAT = (
    "To go on after run_finished, hubbub has to repeat this run, but its code has changed. "
    "Press Reset to start with the new code."
)

_numbers = itertools.count(1)


class LoadError(Exception):
    """The first model could not be made. The text is ready to be printed."""


@dataclass(eq=False)
class Browser:
    send: Callable[[Json | bytes], None]
    wishes: Wishes = field(default_factory=Wishes)
    number: int = field(default_factory=_numbers.__next__)


class Run:
    """What the server knows of a run."""

    def __init__(self, recipe: Recipe, hear: Callable[..., None]) -> None:
        self.name = secrets.token_hex(8)  # a page can outlast the server
        self.process = RunProcess(recipe, partial(hear, self))
        self.tell = self.process.tell
        self.form: Form | None = None  # until its code has been loaded
        self.settings: Settings = {}
        self.asked: Settings = {}  # as they were typed
        self.changes: Settings = {}  # made since it was asked for
        self.status, self.heard_at = Status(), time.monotonic()
        self.is_dead = False
        self.sources: Digests = {}
        self.asker: Browser | None = None
        self.downloads: dict[int, asyncio.Future[bytes | str]] = {}

    def set_last_step(self, text: str) -> None:
        self.tell("set_last_step", _read_last_step(text))
        self.settings[LAST_STEP] = self.changes[LAST_STEP] = text

    def differences(self, settings: Settings, controls: list[Json]) -> set[str]:
        """The keys whose settings are not this run's. A number's spelling does not count."""
        numbers = {each["key"] for each in controls if each.get("is_number")}
        return {
            key
            for key, text in settings.items()
            if not _are_equal(text, self.settings.get(key, ""), key in numbers)
        }

    def can_move_to(self, last_step: str) -> bool:
        """Not on from an end at which the model's hook may have changed or closed something."""
        last, status = _read_last_step(last_step), self.status
        is_further = last is None or last > status.steps
        is_moved = last != _read_last_step(self.settings[LAST_STEP])
        return status.first_end is None or not (is_further and is_moved and status.can_step)

    def close(self, why: str = "The run was replaced meanwhile. Ask again.") -> None:
        self.process.close()
        while self.downloads:
            self.downloads.popitem()[1].set_result(why)


class Session:
    def __init__(self, recipe: Recipe, speed: float | None) -> None:
        self._recipe, self._speed, self._loop = recipe, speed, asyncio.get_running_loop()
        self._browsers: dict[int, Browser] = {}
        self._run = self._newest = self._new_run()  # the one that is shown, and the one to come
        self._spare: Run | None = None  # has imported hubbub already, so that a reset is quick
        self._loaded: asyncio.Future[str] = self._loop.create_future()
        self._edits: list[tuple[str, str]] = []
        self._last_state: Json = {}

    def _new_run(self) -> Run:
        def hear(run: Run, *news: object) -> None:
            with suppress(RuntimeError):  # the server has stopped
                self._loop.call_soon_threadsafe(self._hear, run, *news)

        return Run(self._recipe, hear)

    async def load(self, is_playing: bool) -> str:
        """Make the first model, and return its name. Raises LoadError."""
        self._prepare(self._run, None, is_playing)
        return await self._loaded

    async def watch(self) -> None:
        """Begin the run. Then look for edits and give signs of life, until cancelled."""
        self._run.tell("begin")
        while True:
            await asyncio.sleep(1)
            self._spare = self._spare or self._new_run()
            self._edits = edits(self._run.sources)
            self._tell()
            for browser in self._browsers.values():
                browser.send({})

    def close(self) -> None:
        RunProcess.end_all()

    async def results(self) -> bytes | str:
        """A zip file, or why there is none."""
        run = self._run
        if run.is_dead or not run.status.has_started:
            return f"There are no results. {run.status.error or 'The model is not set up yet.'}"
        run.tell("pack", ticket := next(_numbers))
        run.downloads[ticket] = self._loop.create_future()
        return await asyncio.shield(run.downloads[ticket])

    # The browsers.

    def join(self, browser: Browser) -> None:
        self._tell()
        self._browsers[browser.number] = browser
        outlines = [OUTLINES[shape].tolist() for shape in SHAPES]
        browser.send({"outlines": outlines, "state": self._last_state})
        self._tell_runs("look", browser.number, browser.wishes)

    def leave(self, browser: Browser) -> None:
        if self._browsers.pop(browser.number, None):
            self._tell_runs("leave", browser.number)

    def _tell_runs(self, command: str, *arguments: object) -> None:
        for run in {self._run, self._newest}:
            run.tell(command, *arguments)

    def obey(self, browser: Browser, command: object) -> None:
        """Carry out what a browser sent. Raises InputError if it is no command."""
        match command:
            case {"do": "ready"}:
                self._run.tell("ready", browser.number)
            case {"do": "look", "at": dict(given)} if wishes := read_wishes(given):
                browser.wishes = wishes
                self._tell_runs("look", browser.number, wishes)
            case {"do": "play"}:
                self._newest.tell("play", True)
            case {"do": "pause"}:
                self._tell_runs("play", False)
            case {"do": "step"}:
                self._newest.tell("step")
            case {"do": "speed", "to": None | int() | float() as to} if to is None or to >= 0.01:
                self._speed = to
                self._tell_runs("set_speed", to)
            case {"do": "reset" | "set" as verb, "to": dict(to)} if _are_texts(to):
                self._apply(browser, self._newest.settings | to, verb == "reset")
            case _:
                raise InputError("That is no command of the live page. Reload the page.")
        self._tell()

    def _apply(self, browser: Browser, settings: Settings, is_reset: bool) -> None:
        """Only a run that needs to is started anew. It takes over once it has been set up."""
        shown, form, opening_step = self._run, self._run.form, 0
        assert form
        try:
            _read_last_step(settings[LAST_STEP])
        except InputError as error:
            return self._refuse(browser, settings, self._recipe.explain(error))
        for run in () if is_reset else (self._newest, shown):
            if run.differences(settings, form.controls) <= {LAST_STEP}:
                if run.can_move_to(settings[LAST_STEP]):
                    self._keep(run)
                    return run.set_last_step(settings[LAST_STEP])
                if edits(run.sources):
                    return self._refuse(browser, settings, CANNOT_REPEAT)
                opening_step = run.status.steps  # the same seed takes a new run to the same place
        is_playing = self._newest.status.is_playing and not is_reset
        self._keep(shown)
        if is_reset:
            shown.tell("play", False)
        spare, self._spare = self._spare, None
        run = self._newest = spare if spare and not spare.is_dead else self._new_run()
        run.settings, run.asked, run.asker = dict(settings), settings, browser
        chosen = {  # a default that was left alone follows an edit of the code
            key: text
            for key, text in settings.items()
            if key in form.chosen or text != form.settings.get(key)
        }
        return self._prepare(run, chosen, is_playing, opening_step)

    def _prepare(
        self, run: Run, chosen: Settings | None, is_playing: bool, opening_step: int = 0
    ) -> None:
        run.status, run.heard_at = Status(is_playing=is_playing), time.monotonic()
        run.tell("set_speed", self._speed)
        run.tell("play", is_playing)
        run.tell("load", chosen, opening_step)
        for browser in self._browsers.values():
            run.tell("look", browser.number, browser.wishes)

    def _keep(self, run: Run) -> None:
        """Give up a newer one."""
        if self._newest is not run:
            self._newest.close()
            self._newest = run

    def _refuse(self, browser: Browser | None, settings: Settings, why: str) -> None:
        """Only the browser in which it was typed hears of a mistake."""
        self._edits = edits(self._run.sources)  # as it drops the refusal at the next edit
        self._tell()
        if browser and (form := self._run.form):
            unused = self._run.differences(settings, form.controls)
            browser.send({"refusal": why, "unused": sorted(unused & form.settings.keys())})

    # The runs.

    def _hear(self, run: Run, *news: object) -> None:
        run.heard_at = time.monotonic()
        match news:
            case "frame", int(number), bytes(data):
                if run is self._run and number in self._browsers:
                    self._browsers[number].send(data)
                return
            case "packed", int(ticket), bytes() | str() as answer if ticket in run.downloads:
                run.downloads.pop(ticket).set_result(answer)
            case "sources", dict(digests):
                run.sources |= digests
            case "loaded", Form() as form:
                self._note_form(run, form)
            case "status", Status() as status:
                run.status = status
                run.settings |= status.options
            case "died", str(fate):
                error = f"Error: the model's process {fate}. Press Reset to start again.\n"
                started, run.is_dead = run.status.has_started, True
                run.status = Status("failed", "failed", "", started, can_step=False, error=error)
                run.close(error)
        if run is self._newest and run.status.phase != "starting":
            self._settle(run)
        self._tell()

    def _note_form(self, run: Run, form: Form) -> None:
        run.form, run.settings = form, form.settings | run.changes
        run.set_last_step(run.settings[LAST_STEP])
        if self._loaded.done():
            run.tell("begin")
        else:
            self._loaded.set_result(form.title)

    def _settle(self, run: Run) -> None:
        """The newest run has been set up, or has failed."""
        if not self._loaded.done():
            self._loaded.set_exception(LoadError(run.status.error))
        elif run is self._run:
            pass
        elif run.status.has_started or (run.form and not self._run.status.has_started):
            self._run.close()
            self._run, self._edits = run, []
        else:
            self._keep(self._run)
            self._refuse(run.asker, run.asked, run.status.error)

    def _state(self) -> Json:
        shown, status = self._run, self._newest.status
        word, detail = status.word, status.detail
        silence = time.monotonic() - self._newest.heard_at
        if silence > SILENT_SECONDS and not self._newest.is_dead:
            word = word if word in ("starting", "compiling") else "busy"
            detail = f"no answer from the model for {silence:.0f} s"
        assert shown.form
        return {
            "run": shown.name,
            "is_replaced": self._newest is not shown,
            **{key: getattr(shown.form, key) for key in ("title", "about", "controls")},
            "settings": dict(shown.settings),
            "status": word,
            "detail": detail,
            "is_playing": status.is_playing,
            "can_step": status.can_step,
            "speed": self._speed,
            "error": status.error,
            "fingerprint": _fingerprint_of(shown) if self._newest is shown else "",
            "edits": self._edits,
        }

    def _tell(self) -> None:
        if self._run.form and (state := self._state()) != self._last_state:
            self._last_state = state
            for browser in self._browsers.values():
                browser.send({"state": state})


def _fingerprint_of(run: Run) -> str:
    if not (status := run.status).fingerprint:
        return ""
    seed = run.settings["seed"]
    text = f"fingerprint {status.fingerprint}, for seed {seed} at step {status.steps:,}"
    if status.first_end not in (None, status.steps):
        text += f", with run_finished also called at step {status.first_end:,}"
    return text


def _read_last_step(text: str) -> int | None:
    if (text := text.strip()) and not (text.isdecimal() and len(text) < 11):
        raise InputError(
            f"The last step is a whole number of up to ten digits, or empty, not {text!r}."
        )
    return int(text) if text else None


def _are_equal(one: str, other: str, are_numbers: bool) -> bool:
    with suppress(ArithmeticError):
        if are_numbers:
            return Decimal(one) == Decimal(other)
    return one.strip() == other.strip()


def _are_texts(given: dict[str, object]) -> bool:
    return {*map(type, given.values())} <= {str}
