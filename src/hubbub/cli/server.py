"""`hubbub server`."""

import socket
from functools import partial
from typing import Annotated

from typer import Option

from hubbub.cli.failures import reporting
from hubbub.core.errors import InputError


def server(
    host: Annotated[
        str, Option(metavar="IP", help="This machine's address, to let others join.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535, metavar="N")] = 6379,
    pace: Annotated[float, Option(min=0, metavar="S", help="The least seconds a step.")] = 0.1,
    out: Annotated[str | None, Option(metavar="DIR", help="Save the results at the end.")] = None,
) -> None:
    """Start a Ray cluster that containers can join, and print who comes and goes."""
    from hubbub.data.storage import folder_at
    from hubbub.distributed import ray_node
    from hubbub.distributed.containers.registry import Server

    say = partial(print, flush=True)
    with reporting():
        address = f"{_checked(host, port)}:{port}"
        if out and folder_at(out).sizes():
            raise InputError(f"{out} is not empty. Choose another folder.")
        ray_node.make_token()
        banner = (
            f"Listening at {address}. Joiners need the token in {ray_node.token_file()}.\n"
            f"Join with: hubbub join NAME MODEL --address {address}"
        )
        with ray_node.node(address.partition(":")[0], address, True), Server(address=address) as it:
            try:
                it.serve(pace, lambda line: say(banner if line == "ready" else line))
            except KeyboardInterrupt:
                if out:
                    it.results_so_far().save(out)


def _checked(host: str, port: int) -> str:
    try:
        with socket.create_server((host, port)) as listener:
            found: str = listener.getsockname()[0]
    except OSError as error:
        raise InputError(
            f"Cannot listen at {host}:{port} ({error.strerror}). Give an address of this machine, "
            "and a free port."
        ) from None
    if found == "0.0.0.0":
        raise InputError("Give --host the one address by which others reach this machine.")
    return found
