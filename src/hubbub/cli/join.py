"""`hubbub join`."""

import time
from contextlib import ExitStack, suppress
from functools import partial
from typing import Annotated

from typer import Argument, Option

from hubbub.cli import flags
from hubbub.cli.failures import reporting
from hubbub.cli.models import find_model
from hubbub.cli.settings import read_settings
from hubbub.core.errors import InputError


def join(
    name: Annotated[str | None, Argument(help="The container's name.")] = None,
    model: Annotated[str | None, Argument(help="As for run.")] = None,
    address: Annotated[str, Option(metavar="HOST:PORT", help="The server's.")] = "127.0.0.1:6379",
    seed: Annotated[int | None, Option(metavar="S")] = None,
    settings: flags.Settings = None,
    lockstep: Annotated[bool, Option(help="Step with the others, or at its own pace.")] = True,
) -> None:
    """Add a container to a server, until Ctrl-C. With no NAME, only lend it this machine."""
    from hubbub.distributed import ray_node
    from hubbub.distributed.containers import registry

    say = partial(print, flush=True)
    with reporting():
        if name and not model:
            raise InputError(f"Give the model too, as in: hubbub join {name} model.py")
        cls = find_model(model) if model else None
        made = cls(seed=seed, **read_settings(cls, settings or [])) if cls else None
        (_, client), own = ray_node.check_token(address), ray_node.ends_of(address)[0]
        with ExitStack() as stack, suppress(KeyboardInterrupt):
            if not ray_node.has_node_here(client, own):
                stack.enter_context(ray_node.node(own, client.address, False))
            if name and made:
                registry.join(address, name, made, lockstep, say)
            else:
                say(f"This machine ({own}) is a node of {address}. Ctrl-C leaves.")
                while True:  # on Windows, Ctrl-C ends a sleep but no wait for a lock
                    time.sleep(60)
