"""Starts `hubbub serve` and a browser, for the tests and the benchmark of the live page."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]  # fmt: skip


def browser_path():
    return os.environ.get("HUBBUB_BROWSER") or next(filter(None, map(shutil.which, BROWSERS)), None)


def firefox_path():
    return shutil.which("firefox-esr") or shutil.which("firefox")


@contextmanager
def _launched(kind, **options):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = getattr(playwright, kind).launch(**options)
        try:
            yield browser
        finally:
            browser.close()


def chromium(**options):
    return _launched("chromium", executable_path=browser_path(), args=QUIET, **options)


def firefox(**options):
    """The system's own, which Playwright drives through WebDriver BiDi."""
    offline = {"network.dns.disabled": True, "network.proxy.type": 0}
    options |= {"channel": "moz-firefox", "firefox_user_prefs": offline}
    return _launched("firefox", executable_path=firefox_path(), **options)


class Address(str):
    pid = 0  # of its server


@contextmanager
def serving(*arguments):
    """The address of a new server, which Ctrl-C ends afterwards."""
    command = [sys.executable, "-m", "hubbub", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = Address(re.search(r"http://\S+", server.stdout.readline())[0])
            address.pid = server.pid
            yield address
        finally:
            server.send_signal(signal.SIGINT)
            try:
                server.communicate(timeout=30)
            finally:
                server.kill()
    assert server.returncode == 0
