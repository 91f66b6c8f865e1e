"""Serves the page, its socket and the results, to those who may have them."""

import importlib.util
import ipaddress
import json
import secrets
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from tornado import httpserver, log, netutil, web, websocket

from hubbub.core.columns import Json
from hubbub.core.errors import InputError
from hubbub.view.live.session import Browser, Session
from hubbub.view.live.worker import Recipe

STATIC = Path(__file__).with_name("static")
USUAL_PORTS = range(8765, 8785)
CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
}
# Bokeh styles its charts inline. Scripts come from this server alone.
POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


@dataclass(frozen=True)
class Door:
    """Where the server listens, and the token that it asks for, if any."""

    sockets: list[socket.socket]
    host: str
    token: str | None

    @property
    def port(self) -> int:
        return int(self.sockets[0].getsockname()[1])

    @property
    def address(self) -> str:
        host = socket.gethostname() if self.host in ("0.0.0.0", "::", "") else self.host
        query = f"?token={quote(self.token, safe='')}" if self.token else ""
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}/{query}"


def token_for(host: str, given: str | None) -> str | None:
    """Any address but loopback needs a token, so one is drawn if none is given."""
    return given or (None if is_loopback(host) else secrets.token_urlsafe(24))


def open_door(host: str, port: int | None, token: str | None) -> Door:
    """Listen at `port`, or else at the first usual one that is free."""
    for each in USUAL_PORTS if port is None else [port]:
        try:
            return Door(netutil.bind_sockets(each, host), host, token_for(host, token))
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
    raise InputError(
        f"Cannot listen on {host}, port {each}: {reason}. Choose another --host or --port."
    )


class Guarded(web.RequestHandler):
    def set_default_headers(self) -> None:
        self.set_header("Content-Security-Policy", POLICY)
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Referrer-Policy", "no-referrer")
        self.set_header("Cross-Origin-Resource-Policy", "same-origin")
        self.set_header("Cache-Control", "no-cache")

    def prepare(self) -> None:
        door, request = self.settings["door"], self.request
        origin = request.headers.get("Origin")
        if origin is not None and origin.partition("://")[2].lower() != request.host.lower():
            self._refuse("Pages from other origins may not use this server.")
        if door.token is None:
            # Another site's name could be made to lead here, and would then count as our origin.
            if not is_loopback(request.host_name.strip("[]")):
                self._refuse(f"Open this page as {door.address}, or serve it with a token.")
            return
        cookie, expected = f"hubbub-{door.port}", quote(door.token, safe="")
        in_address = quote(self.get_query_argument("token", "", strip=False), safe="")
        given = in_address or self.get_cookie(cookie) or ""
        if not secrets.compare_digest(given.encode(), expected.encode()):
            self._refuse("This page needs its token. Open the address that hubbub serve printed.")
        if in_address:
            self.set_cookie(cookie, expected, httponly=True, samesite="Strict")

    def log_exception(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Tornado's own report has the whole address, and so the token."""
        if not isinstance(error, web.HTTPError):
            log.app_log.error("Could not serve %r", self.request.path, exc_info=error)

    def _refuse(self, reason: str, status: int = 403) -> NoReturn:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        raise web.Finish(reason)


class Files(Guarded, web.StaticFileHandler):
    def get_content_type(self) -> str:
        """Tornado would ask the system, and Windows' registry can call a script plain text."""
        return CONTENT_TYPES.get(Path(self.absolute_path or "").suffix, "application/octet-stream")


class Download(Guarded):
    async def get(self) -> None:
        archive = await self.settings["session"].results()
        if isinstance(archive, str):
            self._refuse(archive, 409)
        self.set_header("Content-Type", "application/zip")
        self.set_header("Content-Disposition", 'attachment; filename="results.zip"')
        self.finish(archive)


class Socket(Guarded, websocket.WebSocketHandler):
    def open(self, *arguments: str, **named: str) -> None:
        self.set_nodelay(True)
        self._browser = Browser(self._send)
        self.settings["session"].join(self._browser)

    def _send(self, news: Json | bytes) -> None:
        with suppress(websocket.WebSocketClosedError):
            sending = self.write_message(news, binary=isinstance(news, bytes))
            sending.add_done_callback(lambda done: done.cancelled() or done.exception())

    def on_message(self, message: str | bytes) -> None:
        try:
            self.settings["session"].obey(self._browser, json.loads(message))
        except (ValueError, RecursionError):
            self.close(1003, "That is no command of the live page.")

    def on_close(self) -> None:
        if hasattr(self, "_browser"):
            self.settings["session"].leave(self._browser)


async def serve(
    recipe: Recipe,
    door: Door,
    speed: float | None,
    is_playing: bool,
    ready: Callable[[str], object],
) -> None:
    """Serve until cancelled. Calls `ready` with the model's name, or else raises LoadError."""
    bokeh = importlib.util.find_spec("bokeh")  # importing it would take a second, for nothing
    assert bokeh and bokeh.origin
    scripts = Path(bokeh.origin).parent / "server" / "static" / "js"
    with closing(Session(recipe, speed)) as session:
        title = await session.load(is_playing)
        application = web.Application(
            [
                ("/socket", Socket),
                ("/results.zip", Download),
                (r"/bokeh/(bokeh[a-z-]*\.min\.js)", Files, {"path": str(scripts)}),
                ("/(.*)", Files, {"path": str(STATIC), "default_filename": "index.html"}),
            ],
            door=door,
            session=session,
            log_function=lambda handler: None,  # an address may hold the token
            websocket_max_message_size=1 << 20,
        )
        server = httpserver.HTTPServer(application, max_body_size=1 << 16)
        server.add_sockets(door.sockets)
        try:
            ready(title)  # before the run begins, as the model may print too
            await session.watch()
        finally:
            server.stop()
