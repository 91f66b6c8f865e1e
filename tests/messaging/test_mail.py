"""Sending, delivering and accounting for mail."""

import copy
import dataclasses
import enum
import gc
import json
import math
import sys
import threading
import tracemalloc
import warnings
import weakref
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mail_tools import SCHEDULES, Ear, balanced, world

import hubbub as hb
from hubbub.simulation import runner

every_schedule = pytest.mark.parametrize("schedule", SCHEDULES)


class Bid(hb.Event):
    amount: int


def test_the_auction_runs_as_written():
    class Bidder(hb.Agent):
        value: int

        @hb.on("start")  # text messages are matched on their first word
        def bid(self, message: hb.Message[str]) -> None:
            self.reply(message, Bid(amount=self.value))

    class Seller(hb.Agent):
        def setup(self) -> None:
            self.bids: dict[str, int] = {}  # any attribute is fine on the Python engine
            self.broadcast("start")

        @hb.on(Bid)
        def note(self, message: hb.Message[Bid]) -> None:
            self.bids[message.sender] = message.content.amount

        def idle(self) -> None:  # a turn with no mail
            if self.bids:
                self.model.memory["winner"] = max(self.bids, key=self.bids.__getitem__)
                self.model.stop()

    market = hb.Model(seed=1)
    market.add(Seller(), name="seller")
    market.add(Bidder(value=80), name="ann")
    market.add(Bidder(value=420), name="bob")
    market.run()
    assert market.memory["winner"] == "bob"


@pytest.mark.parametrize("schedule", ["sequential", "random"])
@pytest.mark.parametrize(("delay", "wait"), [(0, 1), (0.2, 1), (1, 1), (1.5, 2), (3, 3)])
def test_mail_takes_its_delay_rounded_up_whatever_the_order_of_turns(schedule, delay, wait):
    class Sender(hb.Agent):
        def step(self):
            if self.model.steps == 2:
                self.send(before, "hi", delay=delay)
                self.send("after", "hi", delay=delay)

    model, before, _, after = world(schedule, before=Ear(), sender=Sender(), after=Ear())
    model.run(8)
    assert before.heard == after.heard == [(2 + wait, "hi")]
    assert before.mail[0].time == 2


def test_an_inbox_is_ordered_by_due_time_and_then_by_sending():
    class Late(hb.Model):
        def step(self):
            if self.steps == 2:
                self.send("ear", "fourth")
            if self.steps == 3:
                self.agents.activate()

    model, ear = world(cls=Late, ear=Ear())
    for text, delay in [("second", 3), ("third", 2.5), ("first", 2)]:
        model.send(ear, text, delay=delay)
    model.run(3)
    assert ear.contents == ["first", "second", "third", "fourth"]


def test_a_turn_is_see_then_mail_or_idle_then_step():
    calls = []

    class Busy(hb.Agent):
        def see(self, others):
            calls.append("see")

        def receive(self, message):
            calls.append(message.content)

        def idle(self):
            calls.append("idle")

        def step(self):
            calls.append("step")

    model, busy = world(busy=Busy())
    model.send([busy, busy], "mail")
    model.run(2)
    assert calls == ["see", "mail", "mail", "step", "see", "idle", "step"]


@every_schedule
def test_cancel_works_once_and_only_until_arrival(schedule):
    model, ear = world(schedule, ear=Ear())
    soon, late, kept = (ear.send(ear, delay, delay=delay) for delay in (0, 5, 2))
    assert [ear.cancel(soon), ear.cancel(soon), ear.cancel(999)] == [True, False, False]
    model.run(3)
    assert [ear.cancel(kept), ear.cancel(late)] == [False, True]
    model.run()
    assert (ear.heard, model.steps) == ([(2, 2)], 3)
    assert balanced(model)["cancelled"] == 2


@every_schedule
def test_cancelling_a_broadcast_stops_every_copy(schedule):
    model, a, b, c = world(schedule, a=Ear(), b=Ear(), c=Ear())
    assert a.cancel(a.broadcast("no", delay=2))
    model.run(3)
    assert b.mail == c.mail == []
    assert balanced(model)["cancelled"] == 2


@every_schedule
def test_a_removed_agents_timer_never_fires_but_its_other_mail_arrives(schedule):
    model, a, b = world(schedule, a=Ear(), b=Ear())
    a.send(a, "timer", delay=50)
    a.send(b, "farewell", delay=2)
    a.remove()
    model.run()
    assert (a.mail, b.contents, model.steps) == ([], ["farewell"], 2)
    assert balanced(model) == {"sent": 2, "handled": 1, "pending": 0, "cancelled": 1, "dead": 0}


@every_schedule
def test_a_reply_keeps_the_conversation_and_names_its_cause(schedule):
    class Echo(hb.Agent):
        def receive(self, message):
            self.reply(message, "at once")
            self.reply(message, "later", delay=2)

    model, ear, echo = world(schedule, ear=Ear(), echo=Echo())
    asked = ear.send("echo", "hello", conversation="deal")
    model.run()
    assert [(m.sender, m.source, m.receiver, m.conversation, m.parent) for m in ear.mail] == [
        ("echo", echo, "ear", "deal", asked)
    ] * 2


@every_schedule
def test_a_message_goes_to_its_nearest_handler_and_else_to_receive(schedule):
    class HighBid(Bid):
        pass

    class TopBid(HighBid):
        pass

    got = []

    class Clerk(hb.Agent):
        @hb.on("buy", "sell")
        def trade(self, message):
            got.append((message.action, message.args))

        @hb.on(Bid)
        def low(self, message):
            got.append("low")

        @hb.on(HighBid)
        def high(self, message):
            got.append("high")

        def receive(self, message):
            got.append("other")

    model, clerk = world(schedule, clerk=Clerk())
    for content in ["buy 3 figs", "sell", "buyer", "", Bid(1), TopBid(2), [1]] * 2:
        model.send(clerk, content)
    model.run()
    trades = [("buy", ["3", "figs"]), ("sell", [])]
    assert got == [*trades, "other", "other", "low", "high", "other"] * 2


@every_schedule
def test_the_model_gets_mail_to_env_and_can_reply(schedule):
    class Bank(hb.Model):
        @hb.on("rate")
        def rate(self, message):
            self.reply(message, 5)

    model, ear = world(schedule, Bank, ear=Ear())
    ear.send(hb.ENV, "rate")
    ear.send(model, "rate")
    model.run()
    assert [(m.sender, m.source, m.content) for m in ear.mail] == [("ENV", None, 5)] * 2


@every_schedule
def test_a_broadcast_reaches_each_other_agent_and_is_never_a_dead_letter(schedule):
    model, a, b, c, _, gone = world(schedule, a=Ear(), b=Ear(), c=Ear(), d=hb.Agent(), e=Ear())
    a.send(hb.ALL, "news")
    gone.remove()
    model.run()
    assert (a.contents, b.contents, c.contents) == ([], ["news"], ["news"])
    assert b.mail[0].id != c.mail[0].id
    assert balanced(model)["handled"] == 4


class Parcel(hb.Event):
    items: list[int]


@dataclasses.dataclass
class Crate:
    items: list[int]
    owner: object = None


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (list, lambda content: content),
        (np.array, lambda content: content),
        (lambda items: {"in": (items,)}, lambda content: content["in"][0]),
        (Parcel, lambda content: content.items),
        (Crate, lambda content: content.items),
    ],
)
def test_one_receiver_of_a_broadcast_cannot_change_what_the_others_get(wrap, unwrap):
    seen = []

    class Vandal(hb.Agent):
        def receive(self, message):
            seen.append(unwrap(message.content)[0])
            unwrap(message.content)[0] = -1

    model = hb.Model(seed=1)
    model.add_many(Vandal, 3)
    model.broadcast(wrap([7]))
    model.run()
    assert seen == [7, 7, 7]


def test_agents_inside_broadcast_content_stay_themselves():
    model, a, b = world(a=Ear(), b=Ear())
    model.broadcast(Crate([1], owner=[a, model]))
    model.run()
    assert b.contents[0].owner == [a, model]


def test_content_that_cannot_be_copied_is_sent_to_nobody():
    model, *_ = world(a=Ear(), b=Ear())
    with pytest.raises(TypeError):
        model.broadcast(threading.Lock())
    assert balanced(model)["sent"] == 0


@every_schedule
def test_lost_mail_is_kept_and_warned_of_once(schedule):
    model, _, gone = world(schedule, deaf=hb.Agent(), gone=Ear())
    gone.remove()
    for to in ("deaf", "gone", gone, hb.ENV):
        model.send(to, "lost")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.run()
        model.send("deaf", "lost")
        model.run()
    assert [(w.filename, "4 message(s)" in str(w.message)) for w in caught] == [(__file__, True)]
    receivers = Counter(m.receiver for m in model.event_bus.dead_letters)
    assert receivers == {"deaf": 2, "gone": 2, "ENV": 1}


@every_schedule
def test_mail_of_an_agent_removed_before_its_last_turn_is_a_dead_letter(schedule):
    class Killer(hb.Model):
        def receive(self, message):
            self.remove("victim")

    model, *_ = world(schedule, Killer, victim=Ear(), other=Ear())
    model.send([hb.ENV, "victim"], "hello")
    with pytest.warns(UserWarning, match="dead_letters"):
        model.run()
    assert balanced(model)["dead"] == 1


def test_dead_letters_are_bounded_but_all_are_counted():
    model, deaf = world(deaf=hb.Agent())
    for number in range(1500):
        model.send(deaf, number)
    with pytest.warns(UserWarning, match="1,500"):
        model.run()
    assert [m.content for m in model.event_bus.dead_letters] == list(range(500, 1500))


def test_inboxes_that_no_activation_reads_are_pending_and_warned_of():
    class Still(hb.Model):
        def step(self):
            pass

    model, ear = world(cls=Still, ear=Ear())
    model.send(ear, "hello")
    with pytest.warns(UserWarning, match="unread"):
        model.run(2)
    assert [str(m) for m in model.event_bus.pending] == ["ENV -> ear: hello"]


@every_schedule
def test_a_run_lasts_while_mail_is_coming_and_can_be_split(schedule):
    model, ear = world(schedule, ear=Ear())
    model.run()
    assert model.steps == 0
    id = model.send(ear, "late", delay=7)
    model.run(3)
    assert [m.id for m in model.event_bus.pending] == [id]
    model.run()
    assert (model.steps, ear.heard) == (7, [(7, "late")])


@every_schedule
def test_a_handlers_error_names_agent_and_message_and_loses_no_other_mail(schedule):
    class Divider(Ear):
        def receive(self, message):
            self.heard.append(6 // message.content)

    model, divider = world(schedule, divider=Divider())
    for number in (1, 0, 2):
        model.send(divider, number)
    with pytest.raises(ZeroDivisionError) as caught:
        model.run()
    assert "agent divider, handling [ENV -> divider: 0]" in caught.value.__notes__[0]
    model.run()
    assert divider.heard == [6, 3]


def test_pace_waits_out_what_is_left_of_each_step(monkeypatch):
    clock = [0.0]

    class Slow(hb.Model):
        def step(self):
            clock[0] += 0.25

    with monkeypatch.context() as patch:
        patch.setattr(runner.time, "monotonic", lambda: clock[0])
        patch.setattr(runner.time, "sleep", lambda s: clock.append(clock.pop() + max(s, 1e-9)))
        Slow(seed=1).run(3, pace=2)
    assert clock[0] == pytest.approx(6)


class Side(enum.Enum):
    BUY = 1


class Order(hb.Event):
    side: Side
    at: tuple[int, int]
    price: float = 1.0


@pytest.mark.parametrize("content", ["buy 3", {"a": [1]}, None, Order(Side.BUY, (1, 2))])
def test_a_message_survives_json_and_can_be_dispatched(content):
    model, a, b = world(a=Ear(), b=Ear())
    a.send(b, content, conversation="deal")
    data = model.event_bus.pending[0].to_dict()
    message = hb.Message.from_dict(json.loads(json.dumps(data)))
    assert message.to_dict() == data
    model.event_bus.dispatch(message)
    model.run()
    assert [(m.source, m.content, m.conversation) for m in b.mail] == [(a, content, "deal")] * 2


GOOD = {"sender": "a", "receiver": "b", "content": "hi"}


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ([], "takes a dict"),
        ({"sender": "a", "content": 1}, "needs 'receiver'"),
        (GOOD | {"reciever": "b"}, "Did you mean 'receiver'"),
        (GOOD | {"sender": 3}, "must be a name"),
        (GOOD | {"time": "noon"}, "must be a number"),
        (GOOD | {"kind": "Ordr"}, "Did you mean 'Order'"),
        (GOOD | {"kind": "Order"}, "must be a dict"),
        (GOOD | {"kind": "Order", "content": {"side": "BUY"}}, "needs a value for 'at'"),
        (GOOD | {"kind": "Order", "content": {"prize": 1}}, "Did you mean 'price'"),
        (GOOD | {"kind": "Order", "content": {"price": "low"}}, "cannot hold"),
    ],
)
def test_a_malformed_dict_is_refused(data, complaint):
    with pytest.raises(hb.HubbubError, match=complaint):
        hb.Message.from_dict(data)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda a: a.send("alise", "hi"), "Did you mean 'alice'"),
        (lambda a: a.send([a, "alise"], "hi"), "Did you mean 'alice'"),
        (lambda a: a.send(3, "hi"), "Cannot send to 3"),
        (lambda a: a.send(Ear(), "hi"), "in no model"),
        (lambda a: Ear().send(a, "hi"), "in no model"),
        (lambda a: a.send(world(b=Ear())[1], "hi"), "another model"),
        (lambda a: a.send(a, "hi", delay=-1), "delay"),
        (lambda a: a.send(a, "hi", delay=math.nan), "delay"),
        (lambda a: a.broadcast("hi", delay="soon"), "delay"),
        (lambda a: a.reply("hi", "there"), "message to answer"),
        (lambda a: a.model.reply("hi", "there"), "message to answer"),
        (lambda a: a.cancel("timer"), "id that send returned"),
        (lambda a: a.model.add(Ear(), name="alice"), "already"),
        (lambda a: a.model.add(Ear(), name=hb.ENV), "reserved"),
        (lambda a: a.model.add(Ear(), name=hb.ALL), "reserved"),
        (lambda a: a.model.event_bus.dispatch(GOOD), "takes a Message"),
        (lambda a: a.model.run(1, pace=-1), "pace"),
        (lambda a: hb.on("two words"), "single words"),
        (lambda a: hb.on(), "single words"),
    ],
)
def test_a_mistake_raises_where_it_is_made_and_sends_nothing(mistake, complaint):
    model, alice = world(alice=Ear())
    with pytest.raises(hb.HubbubError, match=complaint):
        mistake(alice)
    assert balanced(model)["sent"] == 0


class Gambler(hb.Agent):
    """Does anything at random, and checks the books as it goes."""

    def setup(self):
        self.act()

    def receive(self, message):
        self.model.handled.append(message.id)
        assert not self.removed
        self.act()

    def idle(self):
        self.act()

    def act(self):
        model, draw = self.model, self.random
        for _ in range(draw.randint(0, 3)):
            if model.budget <= 0:
                return
            model.budget -= 1
            to, delay = draw.choice([self, *model.ever]), draw.choice([0, 0, 0.5, 1, 3])
            match draw.randrange(12):
                case 0:
                    model.ever.append(model.add(type(self)()))
                case 1:
                    to.remove()
                case 2 if model.sent:
                    if self.cancel(id := draw.choice(model.sent)):
                        model.cancelled.append(id)
                case 3:
                    balanced(model)
                case 4:
                    self.broadcast("news", delay=delay)
                case number:
                    controls = {5: hb.PauseEvent(), 6: hb.ResumeEvent(), 7: hb.EndEvent()}
                    model.sent.append(id := self.send(to, controls.get(number, "hi"), delay=delay))
                    if to is self:
                        model.timers[id] = self


class AsyncGambler(Gambler):
    async def receive(self, message):
        super().receive(message)


@pytest.mark.filterwarnings("ignore:.*dead_letters")
@pytest.mark.parametrize("cls", [Gambler, AsyncGambler])
@every_schedule
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32), agents=st.integers(1, 8), steps=st.integers(1, 12))
def test_every_message_is_handled_once_pending_cancelled_or_dead(
    schedule, cls, seed, agents, steps
):
    model = hb.Model(seed=seed, schedule=schedule)
    model.sent, model.handled, model.cancelled, model.timers = [], [], [], {}
    model.ever, model.budget = list(model.add_many(cls, agents)), 200
    model.run(steps)
    bus = model.event_bus
    fates = Counter([*model.handled, *model.cancelled])
    fates.update(message.id for message in bus.pending + bus.dead_letters)
    assert set(fates.values()) <= {1}
    void = [id for id in model.sent if id not in fates]
    assert all(model.timers[id].removed for id in void)
    assert balanced(model)["cancelled"] == len(model.cancelled) + len(void)


class Player(hb.Agent):
    def receive(self, message):
        self.cancel(self.send(self, "timeout", delay=3))
        self.reply(message, message.content + 1, delay=message.content % 2)


@every_schedule
def test_memory_is_flat_however_many_messages_pass(schedule):
    model = hb.Model(seed=1, schedule=schedule, record_every=0)
    players = list(model.add_many(Player, 20))
    for a, b in zip(players, reversed(players), strict=True):
        a.send(b, 0)
    tracemalloc.start()
    try:
        model.run(50)
        before = tracemalloc.get_traced_memory()[0]
        model.run(500)
        growth = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
    assert balanced(model)["handled"] > 10_000
    assert growth < 40_000  # a single pointer for each message would be twice that


@every_schedule
def test_agents_with_no_mail_and_no_hooks_are_not_visited(schedule):
    def lines_run(bystanders):
        model, a, b = world(schedule, a=Player(), b=Player())
        model.add_many(Ear, bystanders)
        a.send(b, 0)
        model.run(2)
        events, earlier = [], sys.gettrace()

        def tracer(frame, event, argument):
            events.append(event)
            return tracer

        sys.settrace(tracer)
        try:
            model.run(5)
        finally:
            sys.settrace(earlier)
        return len(events)

    assert lines_run(5000) < lines_run(1) + 2500


@every_schedule
def test_a_deep_copy_takes_the_mail_along(schedule):
    model, a, b = world(schedule, a=Player(), b=Player())
    a.send(b, 0)
    model.run(3)
    twin = copy.deepcopy(model)
    twin.run(4)
    assert balanced(twin) != balanced(model)
    model.run(4)
    assert balanced(twin) == balanced(model)


def test_a_model_with_mail_under_way_is_garbage_collected():
    model, a, b = world(a=Player(), b=Player())
    a.send(b, 0)
    model.run(3)
    alive = weakref.ref(model)
    del model, a, b
    gc.collect()
    assert alive() is None
