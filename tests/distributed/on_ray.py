"""What test_ray.py runs inside a network namespace of its own: `python on_ray.py SCENE`."""

import gc
import os
import signal
import subprocess
import sys
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from test_containers import wander
from test_partitions import made, outcome

import hubbub as hb
from hubbub.examples.schelling import Schelling
from hubbub.examples.traveller import Tour

OTHER_MATHS = "import math; math.exp = lambda x, exp=math.exp: math.nextafter(exp(x), 0)"
ROVERS = """
import os
import hubbub as hb

class Greeting(hb.Event):
    where: str

class Rover(hb.Agent):
    def step(self):
        if self.can_migrate("far"):
            self.migrate("far")

    def on_arrival(self):
        self.send("ENV@near", Greeting(os.readlink("/proc/self/ns/net")))

class Near(hb.Model):
    def setup(self):
        self.add(Rover(), name="rover")

    @hb.on(Greeting)
    def greet(self, message):
        is_other = message.content.where != os.readlink("/proc/self/ns/net")
        print(f"{message.sender} is on another node: {is_other}", flush=True)
"""


@contextmanager
def hubbub(words, before=(), **options):
    command = [*before, sys.executable, "-m", "hubbub", *words.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)


def expect(process, words):
    for line in process.stdout:
        print(line, end="", flush=True)
        if words in line:
            return
    raise AssertionError(f"It ended without saying {words!r}")


class Risky(hb.Model):
    fate: str = hb.param("fine")

    def step(self):
        {"fine": int, "crash": lambda: os._exit(1), "hang": lambda: time.sleep(99)}[self.fate]()


def one_node():
    address = "127.0.0.1:6400"
    with hubbub("server --port 6400") as server:
        expect(server, "Join with")
        wrong = os.environ | {"RAY_AUTH_TOKEN": "wrong"}
        with hubbub(f"join x hello --address {address}", env=wrong) as refused:
            expect(refused, "refuses the token")
        with pytest.raises(hb.HubbubError, match="unreachable"):
            hb.Cluster(address="127.0.0.1:6401")

        for case in ("life", "flocking", "mail"):
            expected = outcome(made(case))
            for count in (2, 4):
                assert outcome(made(case, partitions=count, address=address)) == expected, case
            split = {"partitions": 2, "engine": "compiled", "address": address}
            assert outcome(made(case, **split)) == expected, case

        def kill_partition():
            if model.steps == 5:
                model._engine.store.courier.team.links[1].end()

        (model := made("grid", **split, checkpoint_every=3))._runner.watchers.append(
            (1, kill_partition)
        )
        with pytest.warns(UserWarning, match="partition 1 died.*All start again"):
            assert outcome(model) == outcome(made("grid"))
        model = None
        gc.collect()

        def kill_once(cluster):
            if cluster.steps == 7 and not killed:
                killed.append(cluster._coordinator.members["b"].link.end())

        killed = []
        with pytest.warns(UserWarning, match="container 'b' died.*rolls back"):
            assert wander(address=address, watch=kill_once, checkpoint_every=3) == wander()

        options = {"fixed": {"size": 10, "residents": 60}, "replicates": 2, "steps": 3, "seed": 1}
        serial = hb.sweep(Schelling, {"wanted": [2, 4]}, processes=0, **options)
        for engine in ("python", "compiled"):
            found = hb.sweep(
                Schelling, {"wanted": [2, 4]}, address=address, engine=engine, **options
            )
            assert found.metrics.equals(serial.metrics)
        with warnings.catch_warnings(action="ignore"):
            fates = {"fate": ["hang", "crash", "fine"]}
            errors = hb.sweep(Risky, fates, steps=1, address=address, timeout=5).runs["error"]
        assert [each and each.split(":")[0] for each in errors] == ["Timeout", "Crash", None]


def sweep_by_cores(address):
    """The four runs wait for each other, so each has an actor of its own."""
    here, folder = os.readlink("/proc/self/ns/net"), Path("begun").resolve()
    folder.mkdir()

    class Placed(hb.Model):
        @hb.metric
        def is_here(self):
            (folder / str(os.getpid())).touch()
            while len(os.listdir(folder)) < 4:
                time.sleep(0.05)
            return os.readlink("/proc/self/ns/net") == here

    with pytest.warns(UserWarning, match="whose maths differs") as heard:
        study = hb.sweep(Placed, replicates=4, steps=0, address=address, timeout=120)
    assert sorted(study.metrics["is_here"]) == [False, False, False, True]
    assert sum("maths" in str(each.message) for each in heard) == 1


def partitions_on_both(address):
    """None of these models calls `exp`, in which the nodes differ."""
    for case, count in (("flocking", 4), ("grid", 2)):
        with warnings.catch_warnings(action="ignore"):
            model = made(case, partitions=count, engine="compiled", address=address)
            assert outcome(model) == outcome(made(case)), case
        hosts = {host for host, _ in model._engine.store.courier.team.addresses}
        assert hosts == {"10.77.0.1", "10.77.0.2"}
        del model
        gc.collect()


def two_nodes():
    Path("near").mkdir()
    Path("near/rovers.py").write_text(ROVERS)
    Path("far.py").write_text("import hubbub as hb\nclass Far(hb.Model): ...")
    holder = ["unshare", "-n", "sh", "-c", "echo up; exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        there = ["nsenter", "-t", str(other.pid), "-n"]
        for before, words in (
            ([], f"link add one type veth peer name two netns {other.pid}"),
            ([], "addr add 10.77.0.1/24 dev one"),
            ([], "link set one up"),
            (there, "addr add 10.77.0.2/24 dev two"),
            (there, "link set two up"),
            (there, "link set lo up"),
        ):
            subprocess.run([*before, "ip", *words.split()], check=True)
        join = "join --address 10.77.0.1:6400"
        Path("sitecustomize.py").write_text(OTHER_MATHS)
        small = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}
        large = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 3}'}
        large["PYTHONPATH"] = os.pathsep.join([os.getcwd(), *sys.path])
        with hubbub("server --host 10.77.0.1 --port 6400 --out results", env=small) as server:
            expect(server, "Join with")
            with hubbub(f"{join} near near/rovers.py") as near:
                expect(server, "near joined. Live: near")
                with hubbub(f"{join} near far.py") as twin:
                    expect(twin, "already is a container named 'near'")
                with hubbub(f"{join} far far.py", there, env=large):
                    expect(server, "far joined. Live: near, far")
                    expect(near, "rover@far is on another node: True")
                    expect(server, "whose maths differs")
                    sweep_by_cores("10.77.0.1:6400")
                    partitions_on_both("10.77.0.1:6400")
                expect(server, "far left. Live: near")
                near.kill()
                expect(server, "near left (The container 'near' died")
        assert hb.Results.load("results/far").manifest["container"] == "far"


def live_page():
    sys.path += [str(Path(__file__).parents[1] / each) for each in ("", "view")]
    import page_use as use
    from page_tools import chromium

    with Tour(seed=1) as here:
        metrics = here.run()["hill"].metrics
    with hubbub("server --port 6400") as server, chromium(downloads_path="downloads") as browser:
        expect(server, "Join with")
        Path("downloads").mkdir(exist_ok=True)
        device = use.Device(browser, Path("downloads"))
        with use.page_of(device, "traveller", "--seed=1", "--address=127.0.0.1:6400") as page:
            workers = psutil.Process(page.address.pid).children(recursive=True)
            assert not any("distributed.local" in " ".join(each.cmdline()) for each in workers)
            use.step_to(page, 1, 2)
            use.press(page, "traveller → hill")
            use.expect(use.value_of(page, "moves")).to_have_text("1")
            use.press(page, "Reset")
            use.expect_step(page, 0)
            use.press(page, "Play")
            use.expect_end_as(page, here)
            use.expect(page.locator(".message")).to_have_count(12)
            assert use.download(page, Path("results"), "hill").metrics.equals(metrics)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    globals()[sys.argv[1]]()
