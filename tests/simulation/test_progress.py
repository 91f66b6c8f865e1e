"""`run(progress=True)`, in lines, in a terminal and in a notebook."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

import hubbub as hb
from hubbub.examples.wealth import Wealth
from hubbub.experiments.progress import Progress
from hubbub.simulation import bars
from hubbub.simulation.bars import showing


class Failing(hb.Model):
    def step(self):
        assert self.steps < 3


def last_line(capsys):
    out, err = capsys.readouterr()
    assert not out
    return re.sub(r"[\d.]+ s$", "_ s", err.splitlines()[-1])


def test_a_short_run_shows_its_progress_and_is_the_same(engine, capsys):
    shown, quiet = (Wealth(seed=1, engine=engine) for _ in range(2))
    quiet.run(7)
    assert capsys.readouterr() == ("", "")
    shown.run(3, progress=True)
    assert last_line(capsys) == "step 3 of 3, done in _ s"
    asyncio.run(shown.run_async(4, progress=True))
    assert last_line(capsys) == "step 7 of 7, done in _ s"
    assert shown.fingerprint() == quiet.fingerprint()


def test_an_error_ends_the_display(capsys):
    before = set(threading.enumerate())
    with pytest.raises(AssertionError):
        Failing().run(progress=True)
    assert last_line(capsys) == "step 3, stopped after _ s"
    assert set(threading.enumerate()) <= before
    with pytest.raises(hb.InputError, match="steps must be"):
        Failing().run("many", progress=True)


def test_a_cluster_shows_its_progress(capsys):
    with hb.Cluster(1) as cluster:
        cluster.add("one", Wealth())
        cluster.run(2, progress=True)
    assert last_line(capsys) == "step 2 of 2, done in _ s"


@pytest.mark.skipif(os.name != "posix", reason="needs a pty")
def test_a_terminal_gets_a_bar_and_its_cursor_back_after_ctrl_c():
    ours, theirs = os.openpty()
    code = "from hubbub.examples.wealth import Wealth; Wealth().run(9999, pace=0.01, progress=True)"
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONUTF8": "1"}
    with subprocess.Popen([sys.executable, "-c", code], stderr=theirs, env=environment) as run:
        os.close(theirs)
        seen = b""
        while b" left" not in seen:
            seen += os.read(ours, 4096)
        run.send_signal(signal.SIGINT)
        with suppress(OSError):  # how Linux ends it
            while more := os.read(ours, 4096):
                seen += more
    os.close(ours)
    text = seen.decode()
    assert "━" in text and re.search(r"step \d+ of 9,999, \d+:\d\d:\d\d left", text)
    assert text.rindex("stopped after") < text.rindex("\x1b[?25h") < text.index("Traceback")


@pytest.fixture
def notebook(monkeypatch):
    """What a kernel was asked to show, with the thread that made each output."""
    outputs = []

    def display(content, raw, display_id):
        outputs.append((threading.current_thread(), versions := [content]))
        return SimpleNamespace(update=lambda content, raw: versions.append(content))

    shell = SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    return outputs


def test_a_notebook_gets_one_output_from_the_cells_thread(notebook, capsys):
    Wealth().run(4, progress=True)
    ((thread, versions),) = notebook
    assert thread is threading.current_thread() and capsys.readouterr() == ("", "")
    assert re.match(r'<progress value="4" max="4".*step 4 of 4, done', versions[-1]["text/html"])


def test_an_experiments_bar_leaves_a_notebook_when_it_is_over(notebook, monkeypatch):
    monkeypatch.setattr(bars, "QUIET_SECONDS", 0)
    with showing(Progress(10, 4).status):
        while not (notebook and notebook[0][1][1:]):
            threading.Event().wait(0.01)
    assert [each["text/plain"] for each in notebook[0][1]] == ["", "4 of 10 runs", ""]
