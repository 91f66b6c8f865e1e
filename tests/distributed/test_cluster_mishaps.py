"""`hb.Cluster` when containers come, go, fail or keep their own pace."""

import os
import signal
import threading
import time

import pytest
from test_containers import Clerk, hosting
from test_partitions import workers
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.patterns import Directory, DirectoryUser

pytestmark = pytest.mark.filterwarnings("ignore:.*rolls back", "ignore:.*dead_letters")


@pytest.fixture
def cluster():
    with hb.Cluster(seed=1, checkpoint_every=1) as made:
        yield made
    assert not workers()


def die_once(mark):
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)


def test_deaths_in_setup_at_the_end_and_between_runs_change_nothing(cluster, tmp_path):
    class Frail(hb.Model):
        def setup(self):
            die_once(tmp_path / "setup")
            self.add(Clerk(orders={2: lambda self: self.model.stop()}), name="bob")

        def run_finished(self):
            die_once(tmp_path / "end")

    cluster.add("lab", Frail())
    cluster.send("bob@lab", "first")
    assert cluster.run(9)["lab"].metrics["step"].to_list() == [0, 1, 2]
    workers()[0].kill()
    cluster.send("bob@lab", "second")
    assert cluster.run(2)["lab"].memory == {"bob": [(1, "ENV", "first"), (3, "ENV", "second")]}


class Ender(hb.Model):
    def run_finished(self):
        self.memory["ends"] = self.memory.get("ends", 0) + 1


def test_a_name_can_be_used_again_and_both_results_and_travellers_stay_apart(cluster):
    def lab(name):
        model = Ender()
        model.add(Clerk(orders=dict.fromkeys((1, 3), lambda self: self.migrate("home"))), name=name)
        return model

    cluster.add("home", hosting(ann=Clerk()))
    cluster.add("lab", lab("bob"))
    cluster.run(2)
    cluster.remove("lab")
    cluster.add("lab", lab("cat"))
    cluster.run(2)
    for name in ("bob@home", "cat@lab"):
        cluster.send(name, name)
    results = cluster.run(1)
    assert results["home"].memory == {
        "cat": [(5, "ENV", "cat@lab")],
        "bob": [(5, "ENV", "bob@home")],
    }
    assert (results["lab~1"].memory, results["lab"].memory) == ({"ends": 1}, {"ends": 2})
    assert results["lab~1"].metrics["step"].to_list() == [0, 1, 2]


def test_what_is_asked_for_in_the_last_moment_of_a_run_is_granted(cluster):
    def at_the_end(cluster):
        thread = threading.Thread(target=cluster.add, args=("late", hosting(bob=Clerk())))
        thread.start()
        thread.join()
        return True

    cluster.add("home", hosting(ann=Clerk()))
    cluster.run(5, until=at_the_end)
    cluster.send("bob@late", "hello")
    assert cluster.run(1)["late"].memory == {"bob": [(1, "ENV", "hello")]}


def test_an_error_on_arrival_loses_no_mail(cluster):
    class Clumsy(Clerk):
        def on_arrival(self):
            raise ValueError("tripped")

    def leave(self):
        self.send("bob@lab", "ahead")
        self.send(self, "timer", delay=2)
        self.migrate("lab")

    cluster.add("home", hosting(ann=Clumsy(orders={1: leave})))
    cluster.add("lab", hosting(bob=Clerk()))
    with pytest.raises(ValueError, match="tripped"):
        cluster.run(5)
    assert cluster.run(3)["lab"].memory == {
        "bob": [(2, "ann@home", "ahead")],
        "ann": [(3, "ann", "timer")],
    }


def test_a_container_whose_setup_failed_never_runs_half_built(cluster):
    class Broken(hb.Model):
        def setup(self):
            raise ValueError("no input")

    cluster.add("lab", Broken())
    with pytest.raises(ValueError, match="no input"):
        cluster.run(1)
    with pytest.raises(hb.HubbubError, match=r"'lab' could not be set up.*remove"):
        cluster.run(1)
    cluster.remove("lab")
    assert cluster.containers == []


def test_state_that_nothing_could_load_and_a_bad_delay_raise_at_the_sender(cluster):
    class Forgetful(hb.Agent):
        def save_state(self):
            return 7

        def step(self):
            with pytest.raises(hb.HubbubError, match="A delay must be"):
                self.send("all@all", "hello", delay=-1)
            self.migrate("lab")

    cluster.add("home", hosting(ann=Forgetful()))
    cluster.add("lab", hb.Model())
    with pytest.raises(hb.HubbubError, match="define load_state"):
        cluster.run(1)
    assert cluster.agent_names() == {"home": ["ann"], "lab": []}


def test_a_container_at_its_own_pace_gets_its_data_while_the_others_step():
    class Depositor(hb.Agent):
        async def step(self):
            await self.update_data("ENV@bank", "count", lambda old: old + 1, default=0)

    class Bank(hb.Model):
        def step(self):
            time.sleep(0.005)
            if self.memory.get("count", 0) >= 3:
                self.stop()

    with hb.Cluster() as cluster:
        cluster.add("bank", Bank())
        cluster.add("free", hosting("event", ann=Depositor()), lockstep=False)
        cluster.run(1000)
        assert cluster.steps < 1000


class Nomad(hb.Agent):
    got: list[int] = []

    def receive(self, message):
        self.got.append(message.content)
        self.model.memory["got"] = list(self.got)

    async def step(self):
        if self.model.steps < 25:
            self.migrate(self.model.peers[0])


class Writer(hb.Agent):
    def step(self):
        time.sleep(0.002)
        if self.model.steps <= 20:
            self.send("nomad@free", self.model.steps)


def test_mail_finds_once_an_agent_that_moves_between_paces():
    with hb.Cluster() as cluster:
        cluster.add("home", hosting("event", writer=Writer()))
        cluster.add("free", hosting("event", nomad=Nomad()), lockstep=False)
        cluster.run(30)
        results = cluster.run(30)
        assert sum(names.count("nomad") for names in cluster.agent_names().values()) == 1
    got = max((each.memory.get("got", []) for each in results.values()), key=len)
    assert sorted(got) == list(range(1, 21))


def test_a_directory_serves_other_containers(cluster):
    class User(DirectoryUser):
        directory = "directory@home"

        def setup(self):
            self.register("repair")
            self.search("repair")

        def found(self, service, providers):
            self.model.memory[service] = providers

    cluster.add("home", hosting(directory=Directory()))
    cluster.add("lab", hosting(bob=User()))
    assert cluster.run()["lab"].memory == {"repair": ["bob@lab"]}


def test_the_command_line_finishes_a_cluster_once_and_checks_its_folder_first(tmp_path):
    (tmp_path / "one_end.py").write_text(
        "import hubbub as hb\n"
        "class Ender(hb.Model):\n"
        "    def run_finished(self):\n"
        "        self.memory['ends'] = self.memory.get('ends', 0) + 1\n"
        "class Pair(hb.Cluster):\n"
        "    def setup(self):\n"
        "        self.add('lab', Ender())\n"
    )
    words = ["run", str(tmp_path / "one_end.py"), "--steps", "2", "--out", str(tmp_path / "out")]
    assert CliRunner().invoke(app, words).exit_code == 0
    assert hb.Results.load(tmp_path / "out" / "lab").memory == {"ends": 1}
    assert "one container" in CliRunner().invoke(app, ["verify", f"{tmp_path}/out/lab"]).output
    assert "already holds results" in CliRunner().invoke(app, words).output
    assert "--csv needs a folder" in CliRunner().invoke(app, [*words[:2], "--csv"]).output


def test_closing_from_another_thread_ends_the_run_and_revives_nobody(cluster, tmp_path):
    class Sleeper(hb.Model):
        def step(self):
            (tmp_path / "asleep").touch()
            time.sleep(60)

    def close():
        while not (tmp_path / "asleep").exists():
            time.sleep(0.01)
        cluster.close()

    cluster.add("lab", Sleeper())
    threading.Thread(target=close, daemon=True).start()
    with pytest.raises(hb.HubbubError, match="This cluster has ended"):
        cluster.run(1)
