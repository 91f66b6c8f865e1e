"""Serves the page, its socket and the results, to those who may have them."""

import asyncio
import importlib.util
import io
import ipaddress
import json
import secrets
import socket
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from tornado import httpserver, log, netutil, web, websocket

from hubbub.core.errors import InputError
from hubbub.data.results import Results
from hubbub.view.live.run import Viewer
from hubbub.view.live.session import Recipe, Session
from hubbub.view.live.wire import Encoder, Frame

STATIC = Path(__file__).with_name("static")
USUAL_PORTS = range(8765, 8785)
CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
}
# Bokeh styles its widgets inline. Scripts come from this server alone.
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
        run = self.settings["session"].run
        if not (run and run.has_started):
            self._refuse("There are no results yet: the model has not been set up.", 409)
        try:
            results = await asyncio.wrap_future(run.ask(lambda subject: subject.results()))
            archive = await asyncio.to_thread(_zipped, results)
        except asyncio.CancelledError:
            self._refuse("The run was reset meanwhile. Ask again.", 409)
        except Exception as error:
            self._refuse(self.settings["explain"](error), 500)
        self.set_header("Content-Type", "application/zip")
        self.set_header("Content-Disposition", 'attachment; filename="results.zip"')
        self.finish(archive)


def _zipped(results: dict[str, Results]) -> bytes:
    made = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(made, "w") as archive:
        for name, each in results.items():
            each.save(Path(folder, quote(name, safe="")), csv=True)
        for file in sorted(Path(folder).rglob("*.*")):
            archive.write(file, file.relative_to(folder), zipfile.ZIP_DEFLATED)
    return made.getvalue()


class Socket(Guarded, websocket.WebSocketHandler):
    def open(self, *arguments: str, **named: str) -> None:
        session, self._encoder = self.settings["session"], Encoder()
        self.set_nodelay(True)
        self._viewer = Viewer(lambda frame: session.call_soon(self._send_frame, frame))
        session.join(self._viewer, lambda news: self._send(json.dumps(news)))

    def _send_frame(self, frame: Frame) -> None:
        self._send(self._encoder.encode(frame))

    def _send(self, data: str | bytes) -> None:
        with suppress(websocket.WebSocketClosedError):
            sending = self.write_message(data, binary=isinstance(data, bytes))
            sending.add_done_callback(lambda done: done.cancelled() or done.exception())

    def on_message(self, message: str | bytes) -> None:
        try:
            self.settings["session"].obey(self._viewer, json.loads(message))
        except (ValueError, RecursionError):
            self.close(1003, "That is no command of the live page.")

    def on_close(self) -> None:
        if hasattr(self, "_viewer"):
            self.settings["session"].leave(self._viewer)


async def serve(
    recipe: Recipe, door: Door, speed: float | None, is_playing: bool, ready: Callable[[], object]
) -> None:
    """Serve until cancelled. Calls `ready` once browsers can come."""
    bokeh = importlib.util.find_spec("bokeh")  # importing it would take a second, for nothing
    assert bokeh and bokeh.origin
    scripts = Path(bokeh.origin).parent / "server" / "static" / "js"
    ready()  # first, as the model may print too
    session = Session(recipe, speed, is_playing)
    application = web.Application(
        [
            ("/socket", Socket),
            ("/results.zip", Download),
            (r"/bokeh/(bokeh[a-z-]*\.min\.js)", Files, {"path": str(scripts)}),
            ("/(.*)", Files, {"path": str(STATIC), "default_filename": "index.html"}),
        ],
        door=door,
        session=session,
        explain=recipe.explain,
        log_function=lambda handler: None,  # an address may hold the token
        websocket_max_message_size=1 << 20,
    )
    server = httpserver.HTTPServer(application, max_body_size=1 << 16)
    server.add_sockets(door.sockets)
    try:
        await asyncio.Event().wait()
    finally:
        server.stop()
        session.close()
