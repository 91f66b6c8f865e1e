"""`hubbub serve`."""

import importlib.util
import math
from contextlib import suppress
from typing import Annotated

from typer import Option

from hubbub.cli import flags
from hubbub.cli.controls import arguments_for, controls_of, default_settings
from hubbub.cli.failures import explain, reporting
from hubbub.cli.models import find_model_or_cluster
from hubbub.cli.settings import as_setting, read_settings
from hubbub.core.errors import InputError, need
from hubbub.core.fields import schema_of
from hubbub.distributed.containers.cluster import Cluster, keep_calls
from hubbub.simulation.model import Model
from hubbub.simulation.runner import runner_of
from hubbub.view.colors import label


def serve(
    model: flags.ModelName,
    steps: Annotated[
        int | None, Option(min=0, metavar="N", help="Default: the model's default_steps.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="S", help="Default: drawn and shown.")] = None,
    engine: flags.Engine = None,
    schedule: flags.Schedule = None,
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
    with reporting(), suppress(KeyboardInterrupt):
        for library in ("bokeh", "tornado"):
            if importlib.util.find_spec(library) is None:
                need(library, "view", "hubbub serve")
        import asyncio
        import webbrowser

        from hubbub.view.live import server
        from hubbub.view.live.session import Recipe

        cls = find_model_or_cluster(model)
        given = read_settings(cls, settings or [])
        given |= {"seed": seed, "last step": steps, "schedule": schedule, "engine": engine}
        first = default_settings(cls) | {
            key: label(as_setting(value))
            for key, value in given.items()
            if value is not None or key in schema_of(cls).params
        }
        fixed = flags.given_flags(record=record, record_every=record_every)
        for_calls = flags.given_flags(calls=calls, replay=replay, token_budget=token_budget)
        if issubclass(cls, Cluster) and (fixed or engine or schedule):
            raise InputError(
                "In a cluster, each model has its own engine, schedule and records. Give them "
                "where the cluster adds it."
            )

        def make(settings: dict[str, str]) -> Model | Cluster:
            made = cls(**arguments_for(cls, settings), **fixed)
            if isinstance(made, Cluster):
                keep_calls(made, None, **for_calls)
            elif for_calls:
                runner_of(made).calls.configure(**for_calls)
            return made

        def ready() -> None:
            print(f"{cls.__name__} is at {door.address}  (Ctrl-C ends it)", flush=True)
            if browser:
                asyncio.get_running_loop().run_in_executor(None, webbrowser.open, door.address)

        make(first)  # a mistake in the command belongs in the terminal
        recipe, pace = Recipe(cls, controls_of(cls), first, make, explain), _read_speed(speed)
        door = server.open_door(host, port, token)
        asyncio.run(server.serve(recipe, door, pace, play, ready))


def _read_speed(text: str) -> float | None:
    if text.strip().lower() == "max":
        return None
    with suppress(ValueError):
        if 0.01 <= (speed := float(text)) < math.inf:
            return speed
    raise InputError(f"--speed takes the steps a second, from 0.01 up, or max, not {text!r}.")
