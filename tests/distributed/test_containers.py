"""`hb.Cluster`: remote mail, mobile agents, control and recovery."""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
from test_partitions import workers

import hubbub as hb
from hubbub.examples.remote_messages import RemoteMessages, Table
from hubbub.examples.traveller import Tour, Village

SCHEDULES = ["random", "simultaneous", "event"]


def hosting(schedule="random", engine="python", **agents):
    model = hb.Model(schedule=schedule, engine=engine, trace_messages=True)
    for name, agent in agents.items():
        model.add(agent, name=name)
    return model


@pytest.fixture
def cluster():
    with hb.Cluster(seed=1) as made:
        yield made
    assert not workers()


def test_the_traveller_makes_three_moves_and_is_never_in_two_places(engine, monkeypatch):
    monkeypatch.setattr(Village, "engine", engine)
    with Tour(seed=1) as tour:
        results = tour.run()
    memory = results["home"].memory
    assert (memory["moves"], len(set(memory["answers"]))) == (3, 6)
    assert set(results.metrics.drop("container").group_by("step").sum()["travellers"]) == {1}


def test_the_traveller_skips_a_container_that_has_left():
    with Tour(seed=1) as tour:
        tour.run(1)
        tour.remove("hill")
        memory = tour.run()["home"].memory
    assert (memory["moves"], len(memory["answers"])) == (2, 4)


def test_a_reply_finds_its_way_and_answers_keep_their_order(engine, monkeypatch):
    monkeypatch.setattr(Table, "engine", engine)
    with RemoteMessages() as cluster:
        assert cluster.run()["first"].memory == {"answers": ["pong 1", "pong 2"]}


class Child(hb.Agent):
    by: int = -1


class Sender(hb.Agent):
    async def step(self):
        if self.model.steps == 1:
            await asyncio.sleep(0.02 * (1 - self.id))
            self.model.add(Child(by=self.id)).migrate("ab"[self.id])


def test_a_newborn_that_stays_does_not_keep_another_from_leaving(cluster):
    model = hb.Model(schedule="event")
    model.add_many(Sender, 2)
    cluster.add("a", model)
    cluster.add("b", hb.Model())
    cluster.run(1)
    assert cluster.agent_names() == {"a": ["Sender#0", "Sender#1", "Child#2"], "b": ["Child#3/a"]}


class Offer(hb.Event):
    price: float
    extras: list


class Clerk(hb.Agent):
    """Notes what it gets, and does what its orders say for each step."""

    orders: dict = {}

    def receive(self, message):
        note = self.model.steps, message.sender, message.content
        self.model.memory.setdefault(self.name, []).append(note)
        if message.content == "call":
            self.reply(message, "answer")

    def step(self):
        self.orders.get(self.model.steps, lambda self: None)(self)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_remote_mail_arrives_in_the_next_step_and_keeps_its_class(schedule, cluster, tmp_path):
    def write(self):
        self.send("bob@lab", Offer(2, [(1, "a")]))
        self.send("bob@lab", "later", delay=3)
        self.cancel(self.send("bob@lab", "never", delay=2))
        self.send("all@all", "everyone")
        self.send("bob@lab", "call")
        self.send("nobody@lab", "lost")

    cluster.add("home", hosting(schedule, ann=Clerk(orders={1: write}), cat=Clerk()))
    cluster.add("lab", hosting(schedule, bob=Clerk()))
    with pytest.warns(UserWarning, match="'lab'.*nobody: lost"):
        results = cluster.run(5)
    heard = [(2, Offer(2.0, [(1, "a")])), (2, "everyone"), (2, "call"), (4, "later")]
    assert results["lab"].memory == {"bob": [(step, "ann@home", it) for step, it in heard]}
    assert results["home"].memory["ann"] == [(3, "bob@lab", "answer")]
    assert [note[1:] for note in results["home"].memory["cat"]] == [("ann", "everyone")]
    for counts in (each.manifest["mail"] for each in results.values()):
        assert 2 * counts["sent"] == sum(counts.values())
    results.export_flows(tmp_path / "flows.json")
    flows = json.loads((tmp_path / "flows.json").read_text())["flows"]
    (steps,) = [flow["steps"] for flow in flows if len(flow["steps"]) > 1]
    assert [step["from_agent_id"] for step in steps] == ["ann@home", "bob@lab"]
    steps = [step for flow in flows for step in flow["steps"]]
    types = {step["to_agent_id"]: step["to_agent_type"] for step in steps}
    assert (types["bob@lab"], types["nobody@lab"]) == ("Clerk", "Unknown")


class Counter(hb.Agent):
    async def step(self):
        count = await self.update_data("ENV@bank", "count", lambda old: old + 1, default=0)
        self.model.memory.setdefault("counts", []).append(count)
        assert await self.get_data("ENV@bank", "missing", default=7) == 7
        with pytest.raises(hb.HubbubError, match="cannot wait"):
            await self.request("ENV@bank", "hello")


def test_data_requests_reach_another_container_within_the_step_in_a_fixed_order(cluster, engine):
    for name in ("one", "two"):
        cluster.add(name, hosting("event", counter=Counter()))
    cluster.add("bank", hb.Model(engine=engine))
    results = cluster.run(3)
    assert [results[name].memory["counts"] for name in ("one", "two")] == [[1, 3, 5], [2, 4, 6]]
    assert results["bank"].memory == {"count": 6}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_an_end_event_reaches_everyone_everywhere(schedule, cluster):
    ann = Clerk(orders={2: lambda self: self.send(hb.ALL, hb.EndEvent("over"))})
    cluster.add("home", hosting(schedule, ann=ann))
    cluster.add("lab", hosting(schedule, bob=Clerk()))
    results = cluster.run(10)
    assert (cluster.steps, results["lab"].memory["bob"]) == (
        3,
        [(3, "ann@home", hb.EndEvent("over"))],
    )
    assert len(results["home"].memory["ann"]) == 1


def test_a_pause_holds_every_container_until_it_is_lifted(cluster):
    cluster.add("home", hosting(ann=Clerk(orders={1: lambda it: it.send(hb.ENV, hb.PauseEvent())})))
    cluster.add("lab", hosting(bob=Clerk()))
    held = []

    def lift():
        while not cluster._cluster_runner.is_paused:
            time.sleep(0.01)
        time.sleep(0.2)
        held.append(cluster.steps)
        cluster.send(hb.ALL, hb.ResumeEvent())

    threading.Thread(target=lift, daemon=True).start()
    cluster.run(6)
    assert (held, cluster.steps) == ([2], 6)


class Nomad(hb.Agent):
    """Moves at random, with a timer running, and writes to a nomad's first address."""

    total: float = 0.0
    letters: list = []

    def setup(self):
        self.timer = self.send(self, "tick", delay=2)

    def on_arrival(self):
        self.total += self.random.random()

    @hb.on("tick")
    def tick(self, message):
        self.total += self.model.steps
        self.cancel(self.timer)
        self.send(self, "tick", delay=3)
        self.timer = self.send(self, "never", delay=5)

    def receive(self, message):
        self.letters.append(message.content)

    def step(self):
        if self.name == "n0":
            self.send("n1@b", self.model.steps)
        if self.random.random() < 0.7:
            self.migrate(self.random.choice(self.model.peers))

    @hb.metric
    def state(self):
        return [self.total, *self.letters]


def wander(schedule="random", watch=None, steps=25, engine="python", **options):
    with hb.Cluster(seed=1, **options) as cluster:
        cluster.add("a", hosting(schedule, engine, n0=Nomad()))
        cluster.add("b", hosting(schedule, engine, n1=Nomad(), n2=Nomad()))
        cluster.add("c", hosting(schedule, engine))
        results = cluster.run(steps, until=watch)
    return cluster.fingerprint(), {name: each.agents.rows() for name, each in results.items()}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_mobile_agent_is_in_one_place_and_its_mail_and_timers_follow_it(schedule):
    rows = sorted(
        (row[0], row[2], row[-1]) for each in wander(schedule)[1].values() for row in each
    )
    assert [row[:2] for row in rows] == [(step, f"n{n}") for step in range(26) for n in range(3)]
    total, *letters = rows[-2][2]
    assert letters in (list(range(1, 25)), list(range(1, 26)))
    assert sum(range(2, 26, 3)) < total < sum(range(2, 26, 3)) + 25


def test_mobile_agents_wander_alike_on_the_compiled_engine():
    assert wander(engine="compiled") == wander()


@pytest.mark.filterwarnings("ignore:The container")
@pytest.mark.long
def test_killing_containers_at_random_moments_changes_nothing():
    draw, struck = random.Random(2), set()

    def kill_soon(cluster):
        if cluster.steps in (0, 4, 9, 17) and cluster.steps not in struck:
            struck.add(cluster.steps)
            threading.Timer(draw.uniform(0, 0.005), draw.choice(workers()).kill).start()

    with pytest.warns(UserWarning, match="rolls back"):
        assert wander(watch=kill_soon, checkpoint_every=3) == wander()


class Fragile(Nomad):
    def on_arrival(self):
        flag = os.environ["FLAG"]
        if self.model.steps > 4 and not os.path.exists(flag):
            open(flag, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        super().on_arrival()


def test_a_death_in_the_middle_of_a_migration_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAG", str(tmp_path / "flag"))
    monkeypatch.setattr(sys.modules[__name__], "Nomad", Fragile)
    with pytest.warns(UserWarning, match="rolls back"):
        disturbed = wander(checkpoint_every=4, steps=10)
    assert disturbed == wander(steps=10)


def test_without_checkpoints_a_death_names_the_container_and_keeps_the_rows(cluster):
    cluster.add("home", hosting(ann=Clerk()))
    cluster.add("lab", hosting(bob=Clerk(orders={4: lambda self: os._exit(3)})))
    with pytest.raises(hb.HubbubError, match="container 'lab' exited with status 3"):
        cluster.run(10)
    assert cluster.results_so_far()["lab"].metrics["step"].to_list() == [0, 1, 2, 3]
    assert not workers()


class Packer(hb.Agent):
    coins: int = 0

    def setup(self):
        self.lock, self.coins = threading.Lock(), 5
        self.migrate("lab")

    def save_state(self):
        return self.coins

    def load_state(self, state):
        self.coins = 2 * state

    def on_arrival(self):
        self.model.memory[self.name] = self.coins, hasattr(self, "lock")


def test_save_state_chooses_what_travels_and_an_empty_container_takes_it_in(cluster):
    home = hb.Model()
    home.add(Packer())
    cluster.add("home", home)
    cluster.add("lab", hb.Model())
    assert cluster.run()["lab"].memory == {"Packer#0/home": (10, False)}
    assert cluster.agent_names() == {"home": [], "lab": ["Packer#0/home"]}


def hold_a_lock(self):
    self.guard = threading.Lock()
    self.migrate("lab")


@pytest.mark.parametrize(
    ("deed", "words"),
    [
        (hold_a_lock, r"ann\.guard cannot be sent"),
        (lambda self: self.migrate("lba"), "no container of this cluster. Did you mean 'lab'"),
        (lambda self: self.send("bob@lba", 1), "no container 'lba'"),
        (
            lambda self: self.send("bob@lab", Offer(1, [self.model])),
            r"Offer\.extras cannot be sent",
        ),
    ],
)
def test_what_cannot_go_raises_at_the_sender_which_stays_with_its_mail(deed, words, cluster):
    orders = {1: lambda self: self.send(self, "timer", delay=3), 2: deed}
    cluster.add("home", hosting(ann=Clerk(orders=orders)))
    cluster.add("lab", hosting())
    with pytest.raises(hb.HubbubError, match=words) as caught:
        cluster.run(5)
    assert "agent ann, at step 2" in caught.value.__notes__[0]
    assert cluster.run(3)["home"].memory == {"ann": [(4, "ann", "timer")]}


def test_a_slow_container_that_keeps_its_own_pace_holds_nobody_up(cluster, tmp_path):
    def wait(self):
        while not (tmp_path / "done").exists():
            time.sleep(0.01)

    orders = {1: lambda self: self.send("bob@lab", "hi"), 50: lambda _: (tmp_path / "done").touch()}
    cluster.add("home", hosting(ann=Clerk(orders=orders)))
    cluster.add("lab", hosting(bob=Clerk(orders={1: wait})), lockstep=False)
    results = cluster.run(10**6, until=lambda it: it.results_so_far()["lab"].manifest["steps"] > 2)
    assert results["lab"].memory["bob"] == [(2, "ann@home", "hi")]
    assert results["home"].manifest["reproducible"] is False


def test_a_container_joins_between_runs_and_a_taken_name_is_refused(cluster):
    cluster.add("home", hosting(ann=Clerk()))
    cluster.run(3)
    with pytest.raises(hb.HubbubError, match="already is a container named 'home'"):
        cluster.add("home", hb.Model())
    cluster.add("late", hosting(bob=Clerk(orders={4: lambda self: self.send("ann@home", "call")})))
    assert cluster.run(3)["late"].memory == {"bob": [(6, "ann@home", "answer")]}


def test_the_clusters_seed_reaches_only_models_that_have_none(cluster):
    for name, seed in (("a", None), ("b", None), ("c", 7)):
        cluster.add(name, hb.Model(seed=seed))
    seeds = [each.manifest["seed"] for each in cluster.run(0).values()]
    assert (len(set(seeds)), seeds[2]) == (3, 7)


SCRIPT = """
import signal, sys, time
import hubbub as hb

class Note(hb.Event):
    count: int

class Rover(hb.Agent):
    def setup(self):
        self.migrate("b")

    def on_arrival(self):
        self.send("ENV@a", Note(1))

    def step(self):
        if self.model.steps == 3:
            print("hanging", flush=True)
            time.sleep(1000)

class Base(hb.Model):
    @hb.on(Note)
    def note(self, message):
        print("got", message.content, flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
cluster, a = hb.Cluster(), Base()
a.add(Rover())
cluster.add("a", a)
cluster.add("b", hb.Model())
cluster.run()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_scripts_classes_travel_and_no_process_outlives_it(number, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, **pipes) as script:
        try:
            assert [script.stdout.readline() for _ in range(2)] == [
                "got Note(count=1)\n",
                "hanging\n",
            ]
            children = psutil.Process(script.pid).children()
            script.send_signal(number)
            assert script.stdout.read() == ""  # which ends only when no child has the pipe
        finally:
            script.kill()
    assert len(children) == 2


def test_each_agent_that_is_on_the_move_hears_a_broadcast_once(cluster):
    def going(to):
        return Clerk(orders={1: lambda self: self.migrate(to)})

    crier = Clerk(orders={1: lambda self: self.send("all@all", "news")})
    cluster.add("a", hosting(crier=crier, out=going("b")))
    cluster.add("b", hosting(back=going("a"), on=going("c"), stay=Clerk()))
    cluster.add("c", hosting())
    memories = [each.memory for each in cluster.run(4).values()]
    heard = {name: [note[::2] for note in notes] for it in memories for name, notes in it.items()}
    assert heard == {name: [(2, "news")] for name in ("out", "back", "on", "stay")}
