"""`hubbub serve`."""

import importlib.util
import math
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

from typer import Option

from hubbub.cli import flags
from hubbub.cli.failures import explain, reporting
from hubbub.core.errors import InputError, need


def serve(
    model: flags.ModelName,
    steps: Annotated[
        int | None,
        Option(min=0, max=10**10 - 1, metavar="N", help="Default: the model's default_steps."),
    ] = None,
    seed: Annotated[int | None, Option(metavar="S", help="Default: drawn and shown.")] = None,
    engine: flags.Engine = None,
    schedule: flags.Schedule = None,
    address: flags.Address = None,
    settings: flags.Settings = None,
    record: flags.Record = None,
    record_every: Annotated[
        int | None, Option(metavar="N", help="Steps between rows, and so between chart points.")
    ] = None,
    calls: flags.Calls = None,
    replay: flags.Replay = None,
    token_budget: flags.TokenBudget = None,
    speed: Annotated[str, Option(metavar="N", help="Steps a second, or max.")] = "10",
    play: Annotated[bool, Option("--play", help="Start playing at once.")] = False,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="Default: the first free from 8765.")
    ] = None,
    token: Annotated[
        str | None,
        Option(envvar="HUBBUB_TOKEN", metavar="TEXT", help="Default: drawn where one is needed."),
    ] = None,
    browser: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Show a model on a live page, until Ctrl-C."""
    with reporting(), suppress(KeyboardInterrupt), _ending_as_by_ctrl_c():
        for library in ("bokeh", "tornado"):
            if importlib.util.find_spec(library) is None:
                need(library, "view", "hubbub serve")
        import asyncio
        import webbrowser

        from hubbub.cli.served import Served
        from hubbub.view.live import server
        from hubbub.view.live.session import LoadError
        from hubbub.view.live.worker import Recipe

        def ready(title: str) -> None:
            print(f"{title} is at {door.address}  (Ctrl-C ends it)", flush=True)
            if browser:
                asyncio.get_running_loop().run_in_executor(None, webbrowser.open, door.address)

        served = Served(
            model,
            settings or [],
            flags.given_flags(seed=seed, schedule=schedule, engine=engine, **{"last step": steps}),
            flags.given_flags(record=record, record_every=record_every, address=address),
            flags.given_flags(calls=calls, replay=replay, token_budget=token_budget),
        )
        pace, door = _read_speed(speed), server.open_door(host, port, token)
        try:
            asyncio.run(server.serve(Recipe(served.load, explain), door, pace, play, ready))
        except LoadError as error:  # a mistake in the command belongs in the terminal
            sys.stderr.write(str(error))
            sys.exit(1)
        finally:
            for each in door.sockets:
                each.close()


@contextmanager
def _ending_as_by_ctrl_c() -> Iterator[None]:
    """So that no run outlasts a server that is terminated, or that loses its terminal."""
    numbers = [it for it in signal.Signals if it.name in ("SIGTERM", "SIGHUP")]
    numbers = [it for it in numbers if signal.getsignal(it) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _read_speed(text: str) -> float | None:
    if text.strip().lower() == "max":
        return None
    with suppress(ValueError):
        if 0.01 <= (speed := float(text)) < math.inf:
            return speed
    raise InputError(f"--speed takes the steps a second, from 0.01 up, or max, not {text!r}.")
