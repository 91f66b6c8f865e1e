"""Containers on the compiled engine give what those on the Python engine give, or refuse."""

import os
import signal
import sys
import threading

import pytest
from test_containers import SCHEDULES
from test_partitions import workers

import hubbub as hb
from hubbub.examples.remote_messages import Ping, Pong
from hubbub.examples.traveller import Village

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


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_mail_migration_and_recovery_are_the_same_on_any_engines(schedule, tmp_path, monkeypatch):
    expected = roam(PYTHON, schedule)
    assert roam(COMPILED, schedule) == expected
    monkeypatch.setenv("FLAG", str(tmp_path / "flag"))
    with pytest.warns(UserWarning, match="rolls back"):
        assert roam(MIXED, schedule, checkpoint_every=4) == expected
    assert not workers()
