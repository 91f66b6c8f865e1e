"""Starts and joins Ray so that it calls no outside address, and always asks for its token.

Left alone, Ray finds its own address by way of a public DNS server, asks cloud metadata
addresses who hosts it, and reports its use.
"""

import ipaddress
import logging
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from hubbub.core.errors import InputError, RunError, need
from hubbub.distributed import children

_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps it from looking outside
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
    "RAY_DEDUP_LOGS": "0",
}
_START_SECONDS = 120
_joined: list[str] = []


def _ray(own_address: str) -> ModuleType:
    os.environ.update(_SETTINGS | dict(os.environ), RAY_AUTH_MODE="token")
    ray: ModuleType = need("ray", "ray", "Running on a Ray cluster")
    is_loopback = ipaddress.ip_address(own_address).is_loopback
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = not is_loopback
    ray._private.services.node_ip_address_from_perspective = lambda *_, **__: own_address
    ray._private.node.Node.start_api_server = lambda *_, **__: None
    return ray


def token_file() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH", "~/.ray/auth_token")).expanduser()


def has_token() -> bool:
    return "RAY_AUTH_TOKEN" in os.environ or token_file().is_file()


def make_token() -> None:
    _ray("127.0.0.1")  # so that a missing extra is told first
    if not has_token():
        token_file().parent.mkdir(parents=True, exist_ok=True)
        token_file().touch(0o600)
        token_file().write_text(secrets.token_hex(32), encoding="ascii")


def ends_of(address: str) -> tuple[str, str]:
    """This machine's address as the cluster sees it, and the cluster's own."""
    host, _, port = str(address).rpartition(":")
    if not (host and port.isdigit() and int(port) < 2**16) or "/" in host:
        raise InputError(f"The address of a Ray cluster looks like 10.0.0.5:6379, not {address!r}.")
    try:
        with socket.socket() as probe:
            probe.settimeout(3)
            probe.connect((host, int(port)))
            return probe.getsockname()[0], probe.getpeername()[0]
    except OSError as error:
        raise InputError(
            f"The address {address} is unreachable ({error.strerror or error}). Check it, and that "
            "hubbub server or ray start runs there."
        ) from None


def check_token(address: str) -> tuple[ModuleType, Any]:
    """Returns Ray, and a client of the cluster."""
    own, host = ends_of(address)
    cure = f"Copy the cluster's token to {token_file()}, or put it in RAY_AUTH_TOKEN."
    ray = _ray(own)
    if not has_token():
        raise InputError(f"The cluster at {address} needs a token, and there is none. {cure}")
    try:
        return ray, ray._raylet.GcsClient(address=f"{host}:{address.rpartition(':')[2]}")
    except ray.exceptions.AuthenticationError:
        raise InputError(f"The cluster at {address} refuses the token. {cure}") from None
    except ray.exceptions.RayError as error:
        raise InputError(f"What listens at {address} is no Ray cluster ({error}).") from None


def connect(address: str) -> ModuleType:
    """Make this process a driver of the cluster, and return Ray."""
    if _joined or ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
        if _joined and _joined[0] != address:
            raise InputError(f"This process has joined {_joined[0]}. Use another for {address}.")
        return sys.modules["ray"]
    ray, client = check_token(address)
    if not has_node_here(client, own := ends_of(address)[0]):
        raise InputError(
            f"This machine ({own}) is no node of the cluster at {address}. Make it one, with "
            f"hubbub join --address {address}"
        )
    ray.init(address=client.address, _node_ip_address=own, logging_level=logging.ERROR)
    _joined.append(address)
    return ray


def has_node_here(client: Any, own: str) -> bool:
    nodes = client.get_all_node_info().values()
    return any(each.node_manager_address == own and each.state == each.ALIVE for each in nodes)


@contextmanager
def node(own: str, head: str, is_head: bool) -> Iterator[None]:
    """A node of Ray on this machine, which ends with this process."""
    _ray(own)  # so that a missing extra is told here
    words = ["--node-ip-address", own, "--num-gpus=0", '--resources={"TPU": 0}']
    if is_head:
        words += ["--head", f"--port={head.rpartition(':')[2]}", "--include-dashboard=false"]
    else:
        words += [f"--address={head}"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with children.start("-m", __name__, own, *words, **pipes, stderr=subprocess.STDOUT) as it:
        try:
            _wait_until_up(it)
            yield
        finally:
            if _joined:
                sys.modules["ray"].shutdown()
                _joined.clear()
            it.terminate()
            with suppress(subprocess.TimeoutExpired):
                it.wait(20)
            children.kill(it)


def _wait_until_up(process: children.Child) -> None:
    lines: list[bytes] = []
    output = process.stdout or ()
    threading.Thread(target=lambda: any(map(lines.append, output)), daemon=True).start()
    give_up = time.monotonic() + _START_SECONDS
    while not any(b"Ray runtime started" in line for line in lines):
        if process.poll() is not None or time.monotonic() > give_up:
            said = b"".join(lines[-5:]).decode(errors="replace")
            raise RunError(f"Ray did not start. Is the port in use? It said:\n{said}")
        time.sleep(0.1)


def _main(own: str, *words: str) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), 15)

    _ray(own)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    threading.Thread(target=end_with_parent, daemon=True).start()
    need("ray.scripts.scripts", "ray", "Ray").cli(["start", "--block", *words])


if __name__ == "__main__":
    _main(*sys.argv[1:])
