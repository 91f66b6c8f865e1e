"""The live page's server side, with no browser."""

import http.client
import io
import json
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from mock_server import said
from page_tools import serving
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.cli.controls import arguments_for, controls_of, default_settings
from hubbub.cli.failures import explain
from hubbub.cli.models import bundled, find_model_or_cluster
from hubbub.examples.life import Life
from hubbub.examples.schelling import Schelling
from hubbub.examples.traveller import Tour
from hubbub.view.live import history, mail
from hubbub.view.live.run import LiveRun, Viewer
from hubbub.view.live.server import token_for
from hubbub.view.live.text import beginning
from hubbub.view.live.wire import Encoder
from hubbub.view.live.wishes import Wishes

PATIENCE = 300  # seconds, which only a failure uses up


class Watch:
    """A run, and a viewer who asks for each frame."""

    def __init__(self, make, last_step, wishes):
        self.frames, self.news = queue.Queue(), queue.Queue()
        self.viewer = Viewer(self.frames.put, wishes)
        self.run = LiveRun(make, explain, lambda: self.news.put(self.run.status().phase))
        self.run.last_step, self.run.viewers = last_step, (self.viewer,)

    def frame(self):
        self.viewer.is_ready = True
        self.run.wake()
        frame = self.frames.get(timeout=PATIENCE)
        assert not self.run.status().error and "trouble" not in frame.panels, frame.panels.get(
            "trouble"
        )
        return frame

    def step(self):
        self.run.step()
        return self.frame()

    def play_to_the_end(self):
        self.run.play(True)
        while self.news.get(timeout=PATIENCE) == "ready":
            pass


@contextmanager
def watching(make, last_step=None, **wishes):
    watch = Watch(make, last_step, Wishes(**wishes))
    (thread := threading.Thread(target=watch.run.live, daemon=True)).start()
    try:
        watch.first = watch.frames.get(timeout=PATIENCE)
        assert not watch.run.status().error
        yield watch
    finally:
        watch.run.close()
        thread.join(PATIENCE)


@pytest.mark.parametrize("name", bundled())
def test_every_bundled_model_shows_and_watching_it_changes_nothing(name, llm_server):
    cls = find_model_or_cluster(name)
    settings = default_settings(cls) | {"seed": "1"}
    llm_server.rule = lambda seen: said('{"remark": "Hear, hear.", "vote": "yes"}')
    settings |= {"server": llm_server.url} if "server" in settings else {}
    assert {control["key"] for control in controls_of(cls)} == set(settings)

    def make():
        return cls(**arguments_for(cls, settings))

    with watching(make, 3, inspect="#0") as watch:
        frame = watch.step()
        assert frame.panels["step"] == 1 and frame.panels.keys() & {"roster", "cluster"}
        assert Encoder().encode(frame)
        if watch.run.status().phase == "ready":
            watch.play_to_the_end()
    plain = make()
    plain.run(3)
    assert watch.run.status().fingerprint == plain.fingerprint()
    getattr(plain, "close", lambda: None)()


def test_a_browser_that_takes_no_frames_holds_nothing_up_and_gets_none_built(engine):
    class Counted(Schelling):
        portrayals = []

        def portray(self, pen):
            self.portrayals.append(self.steps)

    options = {"seed": 1, "engine": engine, "size": 10, "residents": 60, "record_every": 0}
    with watching(lambda: Counted(**options), 200) as watch:
        watch.play_to_the_end()
        assert Counted.portrayals == [0]
        assert watch.frame().arrays["metrics.x0"].tolist() == [0, 200]
    plain = Counted(**options)
    plain.run(200)
    assert watch.run.status().fingerprint == plain.fingerprint()


def test_only_what_has_changed_is_sent():
    with watching(lambda: Schelling(seed=1, wanted=0)) as watch:
        encoder = Encoder()
        encoder.encode(watch.first)
        data = encoder.encode(watch.step())
    header = json.loads(data[4 : 4 + int.from_bytes(data[:4], "little")])
    assert set(header["panels"]) == {"step", "metrics"}
    assert set(header["arrays"]) == {"metrics.x0", "metrics.y0"}


class Ball(hb.Event):
    hits: int


class Player(hb.Agent):
    partner: "Player | None" = None

    def setup(self):
        self.send(self.partner, Ball(0))

    @hb.on(Ball)
    def hit(self, message: hb.Message[Ball]):
        self.reply(message, Ball(message.content.hits + 1))


class Rally(hb.Model):
    players: int = hb.param(2)

    def setup(self):
        players = list(self.add_many(Player, self.players))
        for player, partner in zip(players, players[::-1], strict=True):
            player.partner = partner


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
def test_the_diagram_has_the_messages_and_flows_of_a_trace(engine, schedule):
    with watching(lambda: Rally(seed=1, engine=engine, schedule=schedule)) as watch:
        for _ in range(4):
            rows = watch.step().panels["mail"]["rows"]
    traced = Rally(seed=1, schedule=schedule, trace_messages=True).run(4).messages
    shown = [(row["time"], row["sender"], row["receiver"], row["text"]) for row in rows]
    assert shown == traced.select("time", "sender", "receiver", "content").rows()
    for flow in {row["flow"] for row in rows}:
        texts = [row["text"] for row in rows if row["flow"] == flow]
        assert texts == [f"Ball(hits={hits})" for hits in range(5)]


def test_a_flood_of_mail_is_bounded_and_says_so():
    with watching(lambda: Rally(seed=1, players=2000), 20) as watch:
        watch.play_to_the_end()
        panel = watch.frame().panels["mail"]
    assert panel["has_gaps"] and (len(panel["rows"]), panel["kept"]) == (mail.A_PAGE, mail.KEPT)


def test_a_long_history_is_thinned_and_keeps_its_ends():
    class Squares(hb.Model):
        @hb.metric
        def square(self):
            return self.steps**2

    with watching(Squares, 2501) as watch:
        watch.play_to_the_end()
        arrays = watch.frame().arrays
    x, y = arrays["metrics.x0"], arrays["metrics.y0"]
    assert (x[0], x[-1]) == (0, 2501) and len(x) <= history.MOST_POINTS
    assert (y == x**2).all()


@pytest.mark.parametrize("seed", range(5))
def test_thinning_bit_by_bit_keeps_the_extremes_of_every_stretch(seed):
    draws = np.random.default_rng(seed)
    values = np.where(draws.random(50_000) < 0.1, np.nan, draws.standard_cauchy(50_000))
    values[20_000:22_000] = np.nan
    x = y = np.zeros(0)
    for steps in np.split(np.arange(50_000), np.sort(draws.integers(50_000, size=200))):
        x, y = history.thinned(np.append(x, steps), np.append(y, values[steps]))
        assert len(x) <= history.MOST_POINTS
    assert (x[0], x[-1]) == (0, 49_999) and np.array_equal(y, values[x.astype(int)], True)
    for start in range(0, 50_000, 128):
        stretch, kept = values[start : start + 128], y[(start <= x) & (x < start + 128)]
        for extreme in (np.fmin, np.fmax):
            assert np.array_equal(extreme.reduce(kept), extreme.reduce(stretch), True)


@pytest.mark.parametrize("most", [1, 7, 30, 1000])
def test_a_text_is_the_beginning_of_the_values_repr(most):
    for value in [], (1,), {"b": [1.5, None], "a": {(2, "x")}}, list(range(40)), set(), Ball(3):
        assert beginning(value, most) == (repr(value)[:most], len(repr(value)) > most)
    endless = []
    endless += [endless] * 10**6
    assert beginning(endless, 30) == ("[" * 30, True)
    assert beginning(np.arange(10**6).reshape(-1, 2), 15) == ("[[0, 1], [2, 3]", True)


@pytest.mark.parametrize("schedule", ["random", "simultaneous", "event"])
def test_moving_the_last_step_changes_nothing_else(engine, schedule):
    class Ending(Schelling):
        def run_finished(self):
            self.memory.setdefault("ends", []).append(self.steps)

    options = {"seed": 1, "engine": engine, "schedule": schedule, "size": 10, "residents": 60}
    with watching(lambda: Ending(**options), 5) as watch:
        for step, last_step in enumerate((9, 0, None, 7), 1):
            watch.run.last_step = last_step
            watch.run.ask(id).result(PATIENCE)
            watch.run.ask(id).result(PATIENCE)  # the first may have been on its way already
            watch.run.step()
            while watch.frame().panels["step"] < step:
                pass
        watch.play_to_the_end()
    plain = Ending(**options)
    plain.run(7)
    assert watch.run.status().fingerprint == plain.fingerprint()


def test_a_model_that_pauses_itself_waits_for_play():
    class Hesitant(hb.Model):
        def step(self):
            if self.steps == 3:
                self.pause()

    with watching(Hesitant, 9) as watch:
        watch.run.play(True)
        while watch.frame().panels["step"] < 3:
            pass
        assert watch.run.ask(lambda model: model.steps).result(PATIENCE) == 3
        assert not watch.run.status().is_playing
        watch.play_to_the_end()
        assert watch.run.subject.steps == 9


def test_a_split_model_can_be_watched():
    with watching(lambda: Life(seed=1, size=8, partitions=2), 3, inspect="#5") as watch:
        assert len(watch.step().arrays["agents.ids"]) == 64
        watch.play_to_the_end()
    plain = Life(seed=1, size=8)
    plain.run(3)
    assert watch.run.status().fingerprint == plain.fingerprint()


def test_each_container_shows_its_own_space(engine):
    class Towns(Tour):
        def setup(self):
            self.add("small", Schelling(size=5, residents=10))
            self.add("large", Schelling(size=9, residents=30, engine=engine))

    with watching(lambda: Towns(seed=1), space="large", inspect="#20") as watch:
        frame = watch.step()
    assert frame.panels["space"]["spaces"] == ["small", "large"]
    assert len(frame.arrays["agents.ids"]) == 30
    assert frame.panels["agent"]["name"] == "Resident#20@large"


def test_a_container_with_its_own_pace_is_shown_and_its_error_has_a_line():
    class Doomed(Rally):
        def step_finished(self):
            assert self.steps < 5

    class Loose(Tour):
        def setup(self):
            self.add("free", Doomed(), lockstep=False)

    with watching(lambda: Loose(seed=1)) as watch:
        assert watch.first.panels["cluster"][0]["names"] == ["Player#0", "Player#1"]
        watch.play_to_the_end()
    assert (
        "in step_finished" in watch.run.status().error
        and "container 'free'" in watch.run.status().error
    )


DIARY = """
import os
import hubbub as hb

class Diary(hb.Model):
    def setup(self):
        self._file = open(__file__ + ".txt", "w")

    def step(self):
        self._file.write("a line")
        print(os.getpid(), flush=True)
        {loop}
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform == "win32", reason="It has no such signals.")
@pytest.mark.parametrize(
    ("loop", "signals", "written"),
    [
        ("self.stop()", "SIGINT", "a line"),
        ("while True: pass", "SIGTERM", "a line"),
        ("sum(range(10**15))", "SIGHUP", ""),  # which no other thread can interrupt
        ("sum(range(10**15))", "SIGINT SIGINT", ""),
        ("sum(range(10**15))", "SIGTERM SIGTERM", ""),
    ],
)
def test_a_run_ends_with_its_server_and_closes_its_files_if_it_can(
    loop, signals, written, tmp_path
):
    (file := tmp_path / "diary.py").write_text(DIARY.format(loop=loop))
    command = [sys.executable, "-m", "hubbub", "serve", "--port=0", "--play", file]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    heeding = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # also under nohup
    with subprocess.Popen(command, **pipes, preexec_fn=heeding) as server:
        server.stdout.readline()
        pid = int(server.stdout.readline())
        for name in signals.split():
            server.send_signal(getattr(signal, name))
            time.sleep(0.3)
        assert server.communicate(timeout=PATIENCE) == ("", "")
    assert not psutil.pid_exists(pid)
    assert (tmp_path / "diary.py.txt").read_text() == written


# Who may come in. All requests go to a server that the test has started on loopback.

UPGRADE = {
    "Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}  # fmt: skip
PATHS = {"/": 200, "/page.js": 200, "/bokeh/bokeh-api.min.js": 200, "/socket": 101}


def get(address, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=PATIENCE)
    connection.request("GET", path, headers=headers | (UPGRADE if "socket" in path else {}))
    response = connection.getresponse()
    response.body = b"" if response.status == 101 else response.read()
    connection.close()
    return response


def test_other_origins_and_other_names_for_the_host_are_refused():
    with serving("hello") as address:
        assert urlsplit(address).hostname == "127.0.0.1"
        for path, status in PATHS.items():
            assert get(address, path, Origin=address.rstrip("/")).status == status
        for path in *PATHS, "/results.zip":
            for origin in "http://other.example", "http://127.0.0.1:1", "null", "http://[":
                assert get(address, path, Origin=origin).status == 403
            headers = {"Host": "other.example", "Origin": "http://other.example"}
            assert get(address, path, **headers).status == 403
        assert get(address, "/../server.py").status == 403


def test_a_token_guards_every_path():
    with serving("hello", "--token", "sésame; &") as address:
        for path in *PATHS, "/results.zip":
            assert get(address, path).status == get(address, f"{path}?token=x").status == 403
        cookie = get(address, f"/?{urlsplit(address).query}").headers["Set-Cookie"].split(";")[0]
        for path, status in PATHS.items():
            assert get(address, path, Cookie=cookie).status == status


def test_a_bad_request_does_not_write_the_token_to_the_log(capfd):
    with serving("hello", "--token", "sesame") as address:
        assert get(address, "/../server.py?token=sesame").status == 403
        assert get(address, "/%ff?token=sesame").status == 400
    assert "sesame" not in capfd.readouterr().err


def test_any_address_but_loopback_gets_a_token():
    assert [token_for(host, None) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    tokens = {token_for(host, "") for host in ("0.0.0.0", "::", "", "192.0.2.1", "lab.example")}
    assert len(tokens) == 5 and min(map(len, tokens)) >= 32


def test_a_clusters_results_come_in_a_folder_for_each_container():
    with serving("traveller") as address:
        while (response := get(address, "/results.zip")).status == 409:
            pass
    names = zipfile.ZipFile(io.BytesIO(response.body)).namelist()
    assert {f"{name}/metrics.csv" for name in ("home", "hill", "coast")} <= set(names)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("schelling --set wanted=99", "from 0 to 24"),
        ("schelling --engine compild", "Did you mean 'compiled'"),
        ("schelling --speed fast", "steps a second"),
        ("traveller --engine compiled", "each model has its own"),
        ("schelling --port {port}", "Choose another --host or --port"),
    ],
)
def test_a_mistake_in_the_command_is_named_before_serving(arguments, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = arguments.format(port=taken.getsockname()[1])
        result = CliRunner().invoke(app, ["serve", *arguments.split()])
    assert result.exit_code == 1 and words in result.stderr
