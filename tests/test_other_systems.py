"""What Windows and other systems lack or do differently, as far as it can be simulated here."""

import os
import pickle
import socket
import subprocess
import sys
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath

import networkx as nx
import numpy as np
import psutil
import pytest
from test_live_runs import get, serving
from test_sweep_processes import has_ended, wait_for

import hubbub as hb
from hubbub.cli import new
from hubbub.core.machine import machine
from hubbub.distributed import sockets
from hubbub.distributed.links import Maths
from hubbub.distributed.on_ray import least_busy
from hubbub.distributed.partitions.regions import Districts
from hubbub.examples.life import Life

# Every process imports this first, the workers too.
LIKE_WINDOWS = """
import asyncio, os, signal, socket, subprocess, sys

def popen(self, *words, start=subprocess.Popen.__init__, **options):
    assert not options.get("pass_fds") and not options.get("preexec_fn")
    start(self, *words, **options)

subprocess.Popen.__init__ = popen
parent = os.getppid()
os.getppid = lambda: parent
del os.killpg, os.fork, os.sched_getaffinity, socket.AF_UNIX, signal.pthread_kill
sys.modules["pymetis"] = sys.modules["resource"] = None
"""
GREEK = """
import ctypes, os, sys, time
import networkx as nx
import hubbub as hb

class Node(hb.Agent):
    heard: int = 0

    def step(self):
        self.heard += len(self.model.network.neighbors(self))

class Ring(hb.Model):
    schedule, reach, default_steps = "simultaneous", 1, 2
    γ: float = hb.param(1.0, low=0, high=2)

    def setup(self):
        self.network = hb.Network(nx.cycle_graph(10))
        for node in range(10):
            self.network.place(self.add(Node()), node)

    @hb.metric
    def β(self):
        return self.agents.sum("heard") * self.γ

class Talker(hb.Model):
    def step(self):
        print("δ")

class Stuck(hb.Model):
    def step(self):
        ctypes.CDLL(None).prctl(1, 0)  # only Linux ends a child with its parent
        print(os.getpid(), file=sys.stderr, flush=True)
        time.sleep(600)

class Pair(hb.Cluster):
    first: str = hb.param("Talker")

    def setup(self):
        self.add("α", globals()[self.first]())
        self.add("b", Ring())
"""  # noqa: RUF001


@pytest.fixture
def command(tmp_path):
    """Starts hubbub with none of POSIX's own calls, and with a pipe as Windows sets it up."""
    (tmp_path / "sitecustomize.py").write_text(LIKE_WINDOWS)
    (tmp_path / "greek.py").write_text(GREEK, encoding="utf-8")

    def start(words, encoding="cp1252"):
        variables = {
            "PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(hb.__file__).parents[1])]),
            "PYTHONIOENCODING": f"{encoding}:surrogateescape",
        }
        return subprocess.Popen(
            [sys.executable, "-m", "hubbub", *words.split()],
            cwd=tmp_path,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding=encoding,
        )

    return start


def output(process):
    printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return printed


def test_a_network_is_split_and_a_greek_metric_printed(command):
    lines = output(command("run greek.py:Ring --partitions 2")).splitlines()
    assert lines[1].split() == ["\\u03b2", "40"]


def test_containers_run_and_print_what_the_pipe_cannot_show(command):
    lines = output(command("run greek.py:Pair --steps 1", "cp437")).splitlines()
    assert lines[0] == "δ" and lines[2].split() == ["b", "\\u03b2", "20.0"]


def test_a_sweep_runs_and_its_table_lines_up_with_the_escapes(command):
    words = "sweep greek.py:Ring --vary γ=0.5,2 --processes 1"  # noqa: RUF001
    head, *rows = output(command(words)).splitlines()[1:]
    assert head.split()[1] == "\\u03b3" and {len(row) for row in rows} == {len(head)}
    assert [row.split()[head.split().index("mean")] for row in rows] == ["20", "80"]


@pytest.mark.parametrize("words", ["run greek.py:Pair --set first=Stuck", "sweep greek.py:Stuck"])
def test_a_busy_worker_ends_with_a_parent_whose_id_tells_nothing(command, words):
    with command(f"{words} --steps 1") as process:
        worker = psutil.Process(int(next(n for n in process.stderr if n.strip().isdigit())))
        process.kill()
        try:
            wait_for(lambda: has_ended(worker))
        finally:
            if not has_ended(worker):
                worker.kill()


def test_only_the_holder_of_the_key_is_let_in_however_many_others_call():
    door = sockets.Listener()
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        (listener,) = [c for c in psutil.Process().net_connections() if c.laddr.port == door.port]
        assert listener.laddr.ip == "127.0.0.1"
        callers = [socket.create_connection(listener.laddr) for _ in range(40)]  # mostly silent
        for caller in callers:
            stack.enter_context(caller)
        callers[0].close()
        callers[-1].sendall(pickle.dumps("let me in").ljust(32))
        child = pool.submit(sockets.enter, door.port, door.key)
        ours, theirs = door.admit(lambda: True, 60), child.result()
        stack.enter_context(ours.socket), stack.enter_context(theirs.socket)
        pool.submit(theirs.send, message := os.urandom(5_000_000))
        assert ours.receive() == message
        assert callers[-1].recv(1) == b""
    assert not [c for c in psutil.Process().net_connections() if c.laddr == listener.laddr]


def test_a_child_takes_no_orders_from_a_parent_without_the_key():
    with socket.create_server(("127.0.0.1", 0)) as other, ThreadPoolExecutor() as pool:
        child = pool.submit(sockets.enter, other.getsockname()[1], os.urandom(sockets.KEY_BYTES))
        with other.accept()[0] as caller, pytest.raises(ConnectionRefusedError):
            caller.sendall(caller.recv(32))
            child.result()


def test_a_worker_that_cannot_start_is_named_at_once(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(3)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(hb.HubbubError, match=r"partition [01] exited with status 3"):
        Life(partitions=2).run(1)


def test_containers_whose_folders_would_be_one_are_not_saved_over_each_other(tmp_path):
    with hb.Cluster(seed=1) as cluster:
        cluster.add("lab", hb.Model())
        cluster.add("Lab", hb.Model())
        results = cluster.run(1)
    results.save(tmp_path / "apart")
    assert hb.Results.load(tmp_path / "apart/lab").manifest["container"] == "lab"
    (tmp_path / "lab").mkdir()
    (tmp_path / "Lab").symlink_to("lab")  # as on a disk that ignores case
    with pytest.raises(hb.HubbubError, match="'lab' and 'Lab' would share a folder"):
        results.save(tmp_path, overwrite=True)
    assert not list((tmp_path / "lab").iterdir())


@pytest.mark.parametrize(
    ("graph", "count", "crossing"),
    [
        (nx.connected_caveman_graph(8, 10), 4, 4),
        (nx.connected_caveman_graph(120, 10), 3, 3),
        (nx.cycle_graph(1000), 5, 5),
        (nx.disjoint_union_all([nx.complete_graph(10)] * 6), 3, 0),
        (nx.star_graph(299), 2, 150),
        (nx.empty_graph(12), 4, 0),
    ],
)
def test_without_metis_a_network_is_cut_at_its_fewest_edges(graph, count, crossing, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    order = np.random.default_rng(1).permutation(len(graph)).tolist()
    graph = nx.relabel_nodes(graph, dict(enumerate(order)))
    network = hb.Network(graph)
    districts = Districts(network, count, 1)
    owners = dict(zip(graph, districts.owners(districts.keys(network, list(graph))), strict=True))
    assert Counter(owners.values()) == dict.fromkeys(range(count), len(graph) // count)
    assert sum(owners[a] != owners[b] for a, b in graph.edges) == crossing


@pytest.mark.parametrize(
    ("path", "spellings"),
    [
        (r"models\town.py", ["models/town.py"]),
        (r"C:\Ann's models\R&D (2)\town.py", ['"C:/Ann\'s models/R&D (2)/town.py"']),
        (r"-a\town.py", ["./-a/town.py"]),
        (r"$a's\%b%", ['"$a\'s/"^%"b"^%""  & rem in cmd', "'$a''s/%b%'  # in PowerShell"]),
    ],
)
def test_the_suggested_path_is_one_word_in_cmd_and_powershell(path, spellings, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert new._spellings(PureWindowsPath(path)) == spellings


@pytest.mark.parametrize("path", ["a b/it's", "$HOME/`id`", 'say "so"', "a\\b", "a;b/*", "~/é"])
def test_the_suggested_path_is_one_word_in_sh(path):
    (word,) = new._spellings(Path(path))
    assert subprocess.check_output(f"printf '<%s>' {word}", shell=True).decode() == f"<{path}>"


def test_the_page_has_its_content_types_whatever_the_system_says(tmp_path):
    lie = "import mimetypes\nfor e in '.js', '.css', '.html': mimetypes.add_type('text/plain', e)"
    (tmp_path / "liar.py").write_text(f"{lie}\nimport hubbub\nclass Plain(hubbub.Model): ...")
    kinds = {"/": "html", "/page.css": "css"}
    kinds |= dict.fromkeys(["/page.js", "/bokeh/bokeh.min.js"], "javascript")
    with serving(str(tmp_path / "liar.py")) as address:
        for path, kind in kinds.items():
            assert get(address, path).headers["Content-Type"] == f"text/{kind}; charset=utf-8"


@pytest.mark.parametrize(
    ("processes", "shares"), [(2, [1, 1]), (17, [1, 16]), (68, [4, 64]), (136, [8, 128])]
)
def test_each_node_gets_processes_by_its_cores(processes, shares):
    placed = Counter()
    for _ in range(processes):
        placed[least_busy({"small": 4.0, "large": 64.0}, placed)] += 1
    assert [placed["small"], placed["large"]] == shares


def run_containers():
    with hb.Cluster(seed=1) as cluster:
        cluster.add("a", hb.Model())
        cluster.add("b", hb.Model())
        cluster.run(1)


@pytest.mark.parametrize(
    "run",
    [
        run_containers,
        lambda: Life(seed=1, partitions=2).run(1),
        lambda: hb.sweep(Life, steps=0, processes=1),
    ],
)
def test_workers_with_other_maths_are_warned_of_once(run, tmp_path, monkeypatch):
    other = "import math; math.exp = lambda x, exp=math.exp: math.nextafter(exp(x), 0)"
    (tmp_path / "sitecustomize.py").write_text(other)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.warns(UserWarning, match="maths differs.*of the C library give") as heard:
        run()
    assert len(heard) == 1


def test_another_platform_with_the_same_maths_is_no_cause_for_a_warning():
    with warnings.catch_warnings(action="error"):
        Maths().compare("partition 0", "far", machine() | {"platform": "Other"})
