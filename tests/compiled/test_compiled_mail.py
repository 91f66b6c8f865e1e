"""Mail, perception and signals are the same on both engines, message for message."""

import enum

import pytest

import hubbub as hb

pytestmark = pytest.mark.filterwarnings("ignore:.*message")

SCHEDULES = ["random", "sequential", "event"]


class Tone(enum.Enum):
    SOFT = 1
    LOUD = 2


class Gossip(hb.Event):
    about: "Villager | None"
    weight: float
    hops: int = 0


class Scandal(Gossip):
    tone: Tone = Tone.LOUD
    topic: str = "hats"


class Villager(hb.Agent):
    mood: float = hb.observable(0.0)
    heard: int = 0
    idled: int = 0
    alarm: int = -1
    checksum: int = 0

    def setup(self):
        self.alarm = self.send(self, "wake up", delay=self.random.uniform(0, 6))

    def note(self, message):
        self.heard += 1
        self.checksum = (self.checksum * 31 + message.id + (message.parent or 0)) % 1_000_003
        self.mood += message.time - self.model.time

    @hb.on("wake")
    def wake(self, message):
        self.note(message)
        other = self.model.agents.pick()
        self.send(other, Gossip(self, self.random.random()), conversation=self.id)
        self.send([other, self], "hello there", delay=self.random.choice((0, 0.5, 1, 2.5)))
        self.alarm = self.send(self, "wake up", delay=self.random.expovariate(0.4))

    @hb.on(Gossip)
    def pass_on(self, message):
        self.note(message)
        gossip, luck = message.content, self.random.random()
        self.checksum += message.conversation or 0
        if gossip.hops < 3 and message.sender != hb.ENV:
            self.reply(
                message, Scandal(gossip.about, gossip.weight / 2, gossip.hops + 1), delay=luck
            )
        if luck < 0.1:
            self.checksum += self.cancel(self.alarm)
        elif luck < 0.2:
            self.send(self.model.add(Villager()), "hello")
        elif luck < 0.27:
            self.remove()
        elif luck < 0.32:
            self.send(message.source or self, hb.EndEvent("rude"))
        elif luck < 0.4:
            self.cancel(self.broadcast("hush", delay=2 * (luck < 0.36)) + (luck > 0.38) * 10**6)
        elif luck < 0.5:
            self.send(hb.ENV, gossip, delay=3 * luck)
        elif luck < 0.55:
            self.send("mayor", "complaint")

    def receive(self, message):
        self.note(message)
        if message.action == "hello":
            self.mood += 1
        elif isinstance(message.content, hb.EndEvent) and message.content.reason == "rude":
            self.model.insults += 1

    def idle(self):
        self.idled += 1


class Mayor(hb.Agent):
    """Has no hooks, and a handler for only some of what it gets."""

    mood: float = hb.observable(1.0)
    complaints: int = 0

    @hb.on("complaint", hb.StartEvent)
    def sigh(self, message):
        self.complaints += 1
        if self.complaints == 4:
            self.remove()


class Village(hb.Model):
    insults: int = 0
    rumours: float = 0.0

    def setup(self):
        self.add(Mayor(), name="mayor")
        self.add_many(Villager, 25)

    @hb.on(Gossip)
    def overhear(self, message):
        self.rumours += message.content.weight
        self.reply(message, "noted")

    @hb.metric
    def counts(self):
        return self.event_bus.counts


def letters(messages):
    return sorted(
        (each.id, each.time, each.parent, each.conversation, str(each)) for each in messages
    )


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("seed", range(4))
def test_a_talkative_model_agrees_message_for_message(schedule, seed):
    def run(engine):
        model = Village(seed=seed, engine=engine, schedule=schedule, trace_messages=True)
        changes = []
        model.subscribe(Villager, "mood", lambda who, *values: changes.append((who.id, *values)))
        model.run(12)
        model.broadcast("hello all", conversation="feast")
        results = model.run(13)
        bus = model.event_bus
        mail = (
            results.messages.drop("wall_time").rows(),
            letters(bus.pending),
            letters(bus.dead_letters),
        )
        return *mail, results.metrics.rows(), changes, model.fingerprint(), bus.counts

    expected, found = run("python"), run("compiled")
    for one, other in zip(expected, found, strict=True):
        assert other == one
    counts = found[-1]
    assert counts.pop("sent") == sum(counts.values())
    assert counts["handled"] and counts["cancelled"] and counts["dead"]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_an_unwatched_model_agrees_too(agree, schedule):
    class Hamlet(hb.Model):
        insults: int = 0

        def setup(self):
            self.add(Mayor(), name="mayor")
            self.add_many(Villager, 300)

    assert (
        agree(Hamlet, steps=40, schedule=schedule, record_every=0).event_bus.counts["sent"] > 5000
    )


class Sleeper(hb.Agent):
    woke: float = 0.0

    def setup(self):
        self.send(self, "wake", delay=2.5 + self.id)
        self.cancel(self.send(self, "wake", delay=50))
        self.send(self, "wake", delay=90)

    @hb.on("wake")
    def wake(self, message):
        self.woke = self.model.time
        self.log(Gossip(None, self.woke))
        self.remove()


@pytest.mark.parametrize(("schedule", "times"), [("random", [3, 4]), ("event", [2.5, 3.5])])
def test_a_run_ends_when_only_cancelled_timers_are_left(engine, schedule, times):
    model = hb.Model(engine=engine, schedule=schedule, record_every=0)
    model.add_many(Sleeper, 2)
    model.add(hb.Agent())
    assert model.run().events[Gossip]["weight"].to_list() == times
    assert model.steps == 4
    assert model.event_bus.counts == {
        "sent": 6,
        "handled": 2,
        "pending": 0,
        "cancelled": 4,
        "dead": 0,
    }


class Watcher(hb.Agent):
    see_radius = 2
    size: int = hb.observable(0)
    secret: int = 7
    tally: int = 0

    def perceives(self, other):
        return other.size != self.size

    def see(self, others):
        self.tally += sum(other.size * other.id + other.pos[0] for other in others) + len(others)
        if others:
            self.send(max(others, key=lambda other: other.size).name, "grow")

    @hb.on("grow")
    def grow(self, message):
        self.size = (self.size + self.random.randint(0, 2)) % 5


class Owl(Watcher):
    see_radius = None


@pytest.mark.parametrize("schedule", ["random", "event"])
def test_perception_agrees(agree, schedule):
    class Wood(hb.Model):
        def setup(self):
            self.grid = hb.Grid(9, 9, torus=True)
            self.add_many(Watcher, 30, size=[place % 4 for place in range(30)])
            self.add(Owl())
            self.grid.scatter(self.agents)

    assert agree(Wood, schedule=schedule, record=["Watcher.tally"]).agents.min("tally") > 0


class Faulty(hb.Agent):
    zero: int = 0

    @hb.on("divide")
    def divide(self, message):
        self.zero = 1 // self.zero

    @hb.on("misspell")
    def misspell(self, message):
        self.send("fualty", "hello")

    @hb.on("rewind")
    def rewind(self, message):
        self.send(self, "hello", delay=self.zero - 1)

    @hb.on("echo")
    def echo(self, message):
        self.send(self, "echo")

    @hb.on("finish")
    def finish(self, message):
        self.send(hb.ALL, hb.EndEvent("done"))


@pytest.mark.parametrize("schedule", ["random", "event"])
@pytest.mark.parametrize(
    ("text", "problem"),
    [("divide", "by zero"), ("misspell", "Did you mean 'faulty'"), ("rewind", "at least 0")],
)
def test_a_handlers_mistake_names_the_agent_and_the_message(engine, schedule, text, problem):
    model = hb.Model(engine=engine, schedule=schedule)
    model.send(model.add(Faulty(), name="faulty"), text)
    with pytest.raises((ZeroDivisionError, hb.HubbubError), match=problem) as caught:
        model.run(2)
    assert f"agent faulty, handling [ENV -> faulty: {text}], at step 1" in caught.value.__notes__[0]


def test_a_runaway_cascade_raises_and_an_end_event_ends_the_run(engine):
    class Short(hb.Model):
        cascade_limit = 100

    model = Short(engine=engine, schedule="event")
    model.send(model.add(Faulty(), name="faulty"), "echo")
    with pytest.raises(hb.HubbubError, match="among faulty"):
        model.run(1)
    model = Short(engine=engine, record_every=0)
    agent = model.add(Faulty())
    model.send(agent, "echo")
    model.send(agent, "finish", delay=5)
    model.run(100)
    assert (model.steps, agent.removed) == (6, False)


@pytest.mark.parametrize(
    ("method", "cure"),
    [
        ("def step(self): self.send(self, hb.PauseEvent())", "only the whole run"),
        ("@hb.on('bid')\n    async def bid(self, message): pass", "plain def"),
        ("def see(self, others): sum(other.secret for other in others)", "hb.observable"),
    ],
)
def test_mail_that_cannot_compile_is_refused_before_step_1(load, method, cure):
    model = hb.Model(engine="compiled")
    model.add(load(f"class Talker(hb.Agent):\n    secret: int = 0\n    {method}\n").Talker())
    with pytest.raises(hb.CompileError, match=cure):
        model.run(0)


def test_the_inbox_of_an_agent_removed_in_the_last_step_becomes_dead_letters(engine):
    class Purge(hb.Model):
        def receive(self, message):
            self.remove("faulty")

    model = Purge(engine=engine)
    model.add(Faulty(), name="faulty")
    model.add(Faulty())
    model.send([hb.ENV, "faulty"], "echo")
    model.run()
    assert [str(each) for each in model.event_bus.dead_letters] == ["ENV -> faulty: echo"]
    assert model.event_bus.pending == []


class Boss(hb.Agent):
    def setup(self):
        staff = self.model.agents.of(Mayor)
        self.cancel(self.send(staff, hb.EndEvent("called off"), delay=2))
        self.cancel(self.send(staff, "complaint", delay=2) + 1)  # not an id that send gave
        self.send(staff.pick(), hb.EndEvent("fired"), delay=3, conversation=7)
        self.send(hb.ENV, Gossip(None, 5))
        self.send((self, hb.ENV), hb.EndEvent("closed"), delay=4, conversation="last")


@pytest.mark.parametrize("schedule", ["random", "event"])
def test_control_events_to_several_receivers_agree(schedule):
    def run(engine):
        model = hb.Model(seed=1, engine=engine, schedule=schedule, trace_messages=True)
        model.add(Boss())
        model.add_many(Mayor, 4)
        trace = model.run(10).messages.drop("wall_time").rows()
        return model.steps, len(model.agents), model.event_bus.counts, trace

    found = run("compiled")
    assert found == run("python")
    assert found[:2] == (4, 4)
