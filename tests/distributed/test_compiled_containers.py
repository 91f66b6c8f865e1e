"""Containers on the compiled engine give what those on the Python engine give, or refuse."""

import os
import signal
import sys

import pytest
from test_containers import SCHEDULES, Clerk, hosting
from test_partitions import workers

import hubbub as hb

pytestmark = pytest.mark.filterwarnings("ignore:.*dead_letters", "ignore:.*rolls back")

PYTHON, COMPILED = ["python"] * 3, ["compiled"] * 3
MIXED = ["compiled", "python", "compiled"]


def outcome(cluster, results):
    """All that the engines must agree on."""
    found = {"fingerprint": cluster.fingerprint(), "names": cluster.agent_names()}
    for name, each in results.items():
        found[name, "messages"] = each.messages.drop("wall_time").rows()
        found[name, "rows"] = each.metrics.rows(), each.agents.rows()
        found[name, "events"] = {key: table.rows() for key, table in each.events.items()}
        found[name, "rest"] = each.memory, each.manifest["mail"]
    return found


class Parcel(hb.Event):
    weight: float
    items: list


class Heard(hb.Event):
    text: str


class Rover(hb.Agent):
    """Does at random all that mail and migration offer."""

    total: float = 0.0
    timer: int = -1
    seen: list[str] = []

    def setup(self):
        self.last, self.partner = "ENV", None
        self.send(self, "tick", delay=2)

    def on_arrival(self):
        self.total += self.random.random()
        self.send("ENV@a", "arrived")

    @hb.on("tick")
    def tick(self, message):
        self.total += self.cancel(self.timer)
        self.send(self, "tick", delay=2.5)
        self.timer = self.send(self, "late", delay=self.random.randint(1, 5))

    @hb.on("call")
    def answer(self, message):
        self.last, self.partner = message.sender, message.source
        self.reply(message, Parcel(self.total, [message.receiver]), delay=self.random.random())

    def receive(self, message):
        self.seen.append(message.sender)
        self.total += message.sender == "r1@b"
        self.log(Heard(f"{message} {message.id} {message.parent} {message.conversation}"))

    def step(self):
        draw, place = self.random.randint(0, 9), self.random.choice(["a", "b", "c"])
        delay = self.random.choice([0.0, 0.0, 0.5, 1.0, 3.0])
        if draw == 0:
            self.send("r1@b", "call", delay, conversation="talk")
        elif draw == 1:
            self.send(
                f"r{self.random.randint(0, 3)}@{place}" if place != self.model.container else "ENV",
                "call",
                delay,
                7,
            )
        elif draw == 2:
            self.send("all@all", "news", delay)
        elif draw == 3:
            self.send(f"all@{place}", Parcel(1.0, [self.name]))
        elif draw == 4:
            self.timer = self.send(["r0@a", "r2@b", "ENV@c"], self.model.steps, delay)
        elif draw == 5 and self.partner is not None:
            self.send(self.partner, "again", delay)
        elif draw == 6:
            self.send(self.last, "by name", delay)
        elif draw == 7 and self.random.random() < 0.1:
            self.remove()
        if self.random.random() < 0.3 and self.can_migrate(place):
            self.migrate(place)


class Land(hb.Model):
    names: list[str] = hb.param([])
    record = ["Rover.total", "Rover.timer"]
    trace_messages = True

    def setup(self):
        for name in self.names:
            self.add(Rover(), name=name)
        self.add_many(Rover, 2)

    def receive(self, message):
        self.memory.setdefault("heard", []).append(str(message))

    @hb.metric
    def mail(self):
        return str(self.event_bus.counts)

    def step_finished(self):
        flag = os.environ.get("FLAG")
        if flag and (self.container, self.steps) == ("a", 11) and not os.path.exists(flag):
            open(flag, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)

    def run_finished(self):
        self.memory["dead"] = list(map(str, self.event_bus.dead_letters))
        self.memory["pending"] = list(map(str, self.event_bus.pending))


def roam(engines, schedule, seed=1, **options):
    with hb.Cluster(seed=seed, **options) as cluster:
        for name, names, engine in zip("abc", (["r0"], ["r1", "r2"], []), engines, strict=True):
            cluster.add(name, Land(names=names, schedule=schedule, engine=engine))
        cluster.run(20)
        cluster.send("r0@a", "call")
        cluster.remove("c")
        results = cluster.run(10)
        assert [results[name].manifest["engine"] for name in "abc"] == engines
        return outcome(cluster, results)


@pytest.mark.parametrize(
    ("schedule", "engines"), [("random", COMPILED), ("simultaneous", MIXED), ("event", MIXED)]
)
@pytest.mark.long
def test_mail_migration_and_recovery_are_the_same(schedule, engines, tmp_path, monkeypatch):
    expected = roam(PYTHON, schedule)
    monkeypatch.setenv("FLAG", str(tmp_path / "flag"))
    with pytest.warns(UserWarning, match="rolls back"):
        assert roam(engines, schedule, checkpoint_every=4) == expected
    assert not workers()


def run_on(engines, make, steps):
    with hb.Cluster(seed=1) as cluster:
        for name, engine in zip("ab", engines, strict=False):
            cluster.add(name, make(name, engine))
        return outcome(cluster, cluster.run(steps)) | {"steps": cluster.steps}


class Chief(hb.Agent):
    heard: int = 0
    call: int = 0

    def receive(self, message):
        self.heard += 1

    def step(self):
        if self.model.steps == 1 and self.name == "a0":
            self.send("b1@b", hb.EndEvent("you"))
            self.call = self.send("all@b", "never", delay=1.5)
            self.migrate("b")
        elif self.model.steps == 2 and self.name == "a0":
            self.send("ENV@a", hb.PauseEvent())
            self.send(hb.ENV, hb.ResumeEvent())
        elif self.model.steps == 5 and self.name == "a1":
            self.send("all@all", hb.EndEvent("over"))

    def on_arrival(self):
        self.send(self, 0)

    @hb.on(int)
    def think_again(self, message):
        self.heard += 100 * self.cancel(self.call)


@pytest.mark.parametrize("schedule", SCHEDULES[1:])
def test_control_events_are_for_the_whole_cluster(schedule):
    def make(name, engine):
        return hosting(schedule, engine, **{f"{name}{n}": Chief() for n in range(3)})

    expected = run_on(PYTHON, make, 20)
    assert expected["steps"] == 6
    assert run_on(COMPILED, make, 20) == expected


class Packer(hb.Agent):
    coins: int = 5

    def save_state(self):
        return self.coins

    def load_state(self, state):
        self.coins = 2 * state

    def receive(self, message):
        self.coins += message.content

    def go(self):
        self.send(self, self.model.steps)
        if self.model.steps % 3 == 0:
            self.migrate(self.model.peers[0])


class Lazy(hb.Model):
    """Its agents read their mail in few steps."""

    def step(self):
        self.agents.activate("go")
        if self.steps % 4 == 0:
            self.agents.activate()


def test_saved_state_and_unread_mail_travel():
    def make(name, engine):
        model = Lazy(engine=engine, record=["Packer.coins"], trace_messages=True)
        model.add_many(Packer, 2)
        return model

    with pytest.warns(UserWarning, match="lie unread"):
        assert run_on(COMPILED, make, 10) == run_on(PYTHON, make, 10)


def test_only_a_compiled_container_loads_llvm_and_auto_stays_on_python():
    class Probe(hb.Model):
        def run_finished(self):
            self.memory["found"] = self.engine, "llvmlite" in sys.modules, hb.__file__

    with hb.Cluster() as cluster:
        cluster.add("python", Probe())
        cluster.add("compiled", Probe(engine="compiled"))
        with pytest.warns(UserWarning, match="only with engine='compiled'"):
            cluster.add("auto", Probe(engine="auto"))
        found = [each.memory["found"] for each in cluster.run(1).values()]
    on_python = "python", False, hb.__file__
    assert found == [on_python, ("compiled", True, hb.__file__), on_python]


class Blunderer(hb.Agent):
    def step(self):
        if self.model.steps == 1:
            self.send("bob@lba", "hello")
        elif self.model.steps == 2:
            self.send([self.name, "bob@lab"], Parcel(1.0, [self.model]))
        elif self.model.steps == 3:
            self.migrate("lba")
        elif self.model.steps == 4:
            self.send(("bob@lab", "all@all"), "hello")
        elif self.model.steps == 5:
            self.model.add(Blunderer()).migrate("lab")


def test_what_cannot_go_raises_at_the_sender():
    with hb.Cluster() as cluster:
        cluster.add("home", hosting("simultaneous", "compiled", ann=Blunderer()))
        cluster.add("lab", hb.Model())
        for words in (
            "no container 'lba'. Did you mean 'lab'",
            r"Parcel\.items cannot be sent",
            "cannot go to 'lba'",
            "'all@all' cannot be one of several receivers",
            "a newborn gets its id",
        ):
            with pytest.raises(hb.HubbubError, match=words) as caught:
                cluster.run(1)
            assert "agent ann" in caught.value.__notes__[0]
        assert cluster.run(1)["home"].manifest["mail"]["sent"] == 0


class Friend(hb.Event):
    who: hb.Agent


class Sitter(hb.Agent):
    friend: hb.Agent | None = None


class Bare(hb.Agent):
    coins: int

    def save_state(self):
        return {}


class Waiter(hb.Agent):
    async def step(self):
        await self.get_data("ENV@home", "key")


def test_a_compiled_container_refuses_what_it_cannot_take_in():
    def push(agent):
        return lambda self: self.model.add(agent(self)).migrate("lab")

    deeds = {
        "a conversation is an int or text": lambda it: it.send("bob@lab", "hi", conversation=(1,)),
        "pauses only the whole run": lambda it: it.send("bob@lab", hb.PauseEvent()),
        "Friend.*does not fit": lambda it: it.send("bob@lab", Friend(it)),
        r"Sitter\.friend is declared": push(lambda it: Sitter(friend=it)),
        r"Bare\.coins unset": push(lambda it: Bare(coins=1)),
    }
    orders = {2 * n + 1: deed for n, deed in enumerate([*deeds.values(), push(lambda _: Waiter())])}
    with hb.Cluster() as cluster:
        cluster.add("home", hosting(ann=Clerk(orders=orders)))
        cluster.add("lab", hosting(engine="compiled", bob=hb.Agent()))
        for words in deeds:
            with pytest.raises(hb.HubbubError, match=f"'lab' cannot take in.*{words}.*'python'"):
                cluster.run(5)
        assert cluster.run(0)["lab"].manifest["mail"]["dead"] == 3
        with pytest.raises(hb.CompileError, match="async"):
            cluster.run(5)
        cluster.remove("lab")
        cluster.run(1)


class Pen(hb.Agent):
    pal: object = None

    def receive(self, message):
        self.pal = message.source
        self.migrate(self.model.peers[0])

    def step(self):
        if self.model.steps == 1:
            self.send("b@b" if self.name == "a" else "a@a", "hello")
        elif self.pal is not None and self.model.steps == 4:
            self.send(self.pal, self.pal.name)


def test_a_field_that_is_declared_as_object_takes_a_stand_in_along():
    def make(name, engine):
        return hosting("random", engine, **{name: Pen()})

    assert run_on(COMPILED, make, 6) == run_on(PYTHON, make, 6)
