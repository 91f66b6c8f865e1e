"""The contract net protocol, whatever the other side does."""

import asyncio
import random

import pytest
from pattern_tools import Puppet, dead_letters_allowed, every_schedule, model_of, no_dead_letters

import hubbub as hb
from hubbub.patterns import Acl, AclAgent, Initiator, Participant, Performative

pytestmark = no_dead_letters


def net(performative, content=None, id="boss/1", **fields):
    return Acl(performative, content, "fipa-contract-net", id, **fields)


class Boss(Initiator):
    invited: list = []
    tasks: list = ["dig"]
    calls: list = []

    def setup(self):
        for task in self.tasks:
            self.call_for_proposals(self.invited, task, deadline=4, work_time=6)

    def conclude(self, call):
        self.calls.append(call)


class Later(hb.Event):
    method: str
    contract: object
    value: object


class Worker(Participant):
    """Bids `price`, or refuses for None, after `thinking`; reports after `working`."""

    price: int | None = 1
    thinking: int = 0
    working: int = 0
    fails: bool = False
    story: list = []

    def consider(self, contract):
        method = "refuse" if self.price is None else "propose"
        self.after(self.thinking, Later(method, contract, self.price))

    def perform(self, contract):
        self.story.append(("perform", contract.id))
        self.after(self.working, Later("fail" if self.fails else "done", contract, contract.task))

    def release(self, contract):
        self.story.append(("release", contract.id))

    def after(self, delay, later):
        return self.send(self, later, delay) if delay else self.do(later)

    @hb.on(Later)
    def wake(self, message):
        self.do(message.content)

    def do(self, later):
        if getattr(self, later.method)(later.contract, later.value):
            self.story.append((later.method, later.contract.id))

    def deeds(self, id="boss/1"):
        return [deed for deed, conversation in self.story if conversation == id]


@every_schedule
def test_the_lowest_timely_proposal_wins_and_everyone_hears_how_it_went(schedule):
    workers = {
        "dear": Worker(price=9),
        "cheap": Worker(price=3, thinking=1),
        "tied": Worker(price=3),
        "unwilling": Worker(price=None),
        "late": Worker(price=0, thinking=6),
        "asleep": Worker(price=0, thinking=50),
    }
    boss = Boss(invited=[*workers, "stranger"])
    model_of(schedule, boss=boss, stranger=AclAgent(), **workers).run()
    (call,) = boss.calls
    assert list(call.proposals.items()) == [("dear", 9), ("cheap", 3), ("tied", 3)]
    assert (list(call.refusals), call.silent) == (["unwilling", "stranger"], ["late", "asleep"])
    assert (call.winners, call.results, call.failures) == (["cheap"], {"cheap": "dig"}, {})
    assert {name: each.deeds() for name, each in workers.items()} == {
        "dear": ["propose", "release"],
        "cheap": ["propose", "perform", "done"],
        "tied": ["propose", "release"],
        "unwilling": ["refuse"],
        "late": ["propose", "release"],
        "asleep": [],
    }


@every_schedule
def test_several_winners_each_end_as_done_failed_or_overdue(schedule):
    class Generous(Boss):
        def choose(self, call):
            return call.proposals

    workers = {"good": Worker(working=2), "bad": Worker(fails=True), "slow": Worker(working=30)}
    model_of(schedule, boss=(boss := Generous(invited=list(workers))), **workers).run()
    (call,) = boss.calls
    assert (list(call.results), list(call.failures), call.overdue) == (["good"], ["bad"], ["slow"])
    assert workers["slow"].deeds() == ["propose", "perform", "release"]


@every_schedule
@pytest.mark.parametrize(("arrival", "answer"), [(4, "accept-proposal"), (5, "reject-proposal")])
def test_a_proposal_counts_if_it_arrives_on_the_deadline_and_not_after(schedule, arrival, answer):
    bidder = Puppet(script=[(arrival, "boss", net("propose", 1, reply_with="mine"))])
    model_of(schedule, boss=Boss(invited=["bidder"]), bidder=bidder).run()
    assert bidder.acts() == ["cfp", answer]
    assert (bidder.heard[0].reply_by, bidder.heard[1].in_reply_to) == (4, "mine")


@every_schedule
def test_a_call_that_all_have_answered_does_not_wait_for_its_deadline(schedule):
    model = model_of(schedule, boss=(boss := Boss(invited=["a"])), a=Worker())
    model.run()
    assert (len(boss.calls), model.steps) == (1, 1 if schedule == "event" else 4)


@every_schedule
def test_a_call_to_nobody_concludes(schedule):
    model_of(schedule, boss=(boss := Boss())).run()
    assert [call.winners for call in boss.calls] == [[]]


@every_schedule
@pytest.mark.parametrize("leaver", ["boss", "worker"])
@pytest.mark.parametrize("when", range(1, 7))
def test_neither_side_waits_for_ever_for_one_that_was_removed(schedule, leaver, when):
    boss, worker = Boss(invited=["worker"]), Worker(thinking=1, working=2)
    model = model_of(schedule, boss=boss, worker=worker)
    model.send(leaver, hb.EndEvent(), delay=when)
    with dead_letters_allowed():
        model.run()
    if leaver == "worker":
        assert len(boss.calls) == 1
    else:
        assert worker.deeds() in (["propose", "release"], ["propose", "perform", "done"])


@every_schedule
@pytest.mark.parametrize(
    ("script", "answers"),
    [
        ([(1, net("accept-proposal"))], ["failure"]),
        ([(1, net("reject-proposal"))], []),
        ([(1, net("propose"))], ["not-understood"]),
        ([(1, net("cfp", id=None))], ["not-understood"]),
        ([(5, net("cfp", reply_by=3))], ["refuse"]),
        ([(1, net("cfp")), (2, net("cfp"))], ["propose", "not-understood"]),
        ([(1, net("cfp", reply_by=3)), (30, net("accept-proposal"))], ["propose", "failure"]),
        ([(1, net("cfp")), (4, net("accept-proposal", reply_by=2))], ["propose", "failure"]),
        (
            [(1, net("cfp")), (3, net("accept-proposal")), (4, net("accept-proposal"))],
            ["propose", "inform", "failure"],
        ),
    ],
)
def test_a_participant_gives_the_protocols_answer_to_what_is_out_of_turn(schedule, script, answers):
    boss = Puppet(script=[(delay, "worker", acl) for delay, acl in script])
    model_of(schedule, boss=boss, worker=Worker()).run()
    assert boss.acts() == answers


@every_schedule
@pytest.mark.parametrize(
    ("acls", "answers"),
    [
        ([net("propose", id="other")], ["reject-proposal"]),
        ([net("inform")], ["not-understood"]),
        ([net("cfp")], ["not-understood"]),
        ([net("refuse"), net("propose")], ["reject-proposal"]),
        ([net("propose", 1), net("propose", 0)], ["not-understood", "accept-proposal"]),
    ],
)
def test_an_initiator_gives_the_protocols_answer_to_what_is_out_of_turn(schedule, acls, answers):
    bidder = Puppet(script=[(2, "boss", acl) for acl in acls])
    boss = Boss(invited=["bidder", "mute"])
    model_of(schedule, boss=boss, bidder=bidder, mute=Puppet()).run()
    assert (bidder.acts(), len(boss.calls)) == (["cfp", *answers], 1)


class Trader(Boss, Worker):
    pass


class Reversed(Worker, Boss):
    pass


def crowd(draws):
    names = list("abcde")
    return {
        name: draws.choice([Trader, Reversed])(
            invited=draws.sample(names, draws.randint(0, 5)),
            tasks=[f"{name}{n}" for n in range(draws.randint(0, 3))],
            price=draws.choice([None, 1, 2, 3]),
            thinking=draws.choice([0, 0, 1, 2, 3, 7, 20]),
            working=draws.choice([0, 0, 3, 5, 6, 20]),
            fails=draws.random() < 0.3,
        )
        for name in names
    }


@every_schedule
@pytest.mark.parametrize("seed", range(15))
def test_conversations_at_once_stay_apart_and_both_sides_agree(schedule, seed):
    traders = crowd(random.Random(seed))
    model_of(schedule, **traders).run()
    for trader in traders.values():
        assert sorted(call.task for call in trader.calls) == trader.tasks
        for call in trader.calls:
            assert sorted([*call.proposals, *call.refusals, *call.silent]) == sorted(trader.invited)
            assert [*call.results, *call.failures, *call.overdue] == call.winners
            assert [traders[name].price for name in call.winners] == sorted(
                call.proposals.values()
            )[:1]
            assert set(call.results.values()) <= {call.task}
            for name, other in traders.items():
                assert ("perform" in other.deeds(call.id)) == (name in call.winners)


@every_schedule
@pytest.mark.parametrize("seed", range(10))
def test_under_random_protocol_messages_every_call_and_proposal_still_ends_once(schedule, seed):
    draws = random.Random(seed)
    traders = crowd(draws)
    acts = [*Performative, *["cfp", "propose", "accept-proposal", "reject-proposal"] * 8]
    script = []
    for _ in range(150):
        to, due = draws.choice("ab"), draws.choice([None, draws.uniform(0, 20)])
        acl = net(draws.choice(acts), 2, f"{to}/{draws.randint(1, 2)}", reply_by=due)
        script.append((draws.uniform(0, 15), to, acl))
    for trader in traders.values():
        trader.invited.append("noise")
        trader.thinking = trader.working = 0
    model = model_of(schedule, noise=Puppet(script=script), **traders)
    model.run()
    for trader in traders.values():
        assert len(trader.calls) == len(trader.tasks)
        deeds = [deed for deed, _ in trader.story]
        assert deeds.count("propose") == sum(map(deeds.count, ["release", "done", "fail"]))


@every_schedule
def test_hooks_can_be_async(schedule):
    class Slow(Participant):
        async def consider(self, contract):
            await asyncio.sleep(0)
            self.propose(contract, 1)

        async def perform(self, contract):
            await asyncio.sleep(0)
            self.done(contract, "dug")

    class Patient(Boss):
        async def conclude(self, call):
            await asyncio.sleep(0)
            self.calls.append(call)

    model_of(schedule, boss=(boss := Patient(invited=["slow"])), slow=Slow()).run()
    assert boss.calls[0].results == {"slow": "dug"}


def test_a_call_from_outside_the_model_does_no_harm():
    model = model_of(worker=(worker := Worker()))
    model.event_bus.dispatch(
        hb.Message.from_dict({"sender": "web", "receiver": "worker", "content": net("cfp")})
    )
    model.run()
    assert worker.deeds() == ["propose", "release"]


class Hasty(Worker):
    def consider(self, contract):
        self.done(contract)


class Nepotist(Boss):
    def choose(self, call):
        return "nephew"


class Dreamer(Boss):
    async def choose(self, call):
        return None


class Vague(Worker):
    def consider(self, contract):
        self.propose(contract, {"cost": 1})


@pytest.mark.parametrize(
    ("boss", "worker", "invited", "text"),
    [
        (Boss, Hasty, ["a"], "cannot call done"),
        (Nepotist, Worker, ["a"], "'nephew', who made no proposal"),
        (Dreamer, Worker, ["a"], "choose cannot be async"),
        (Boss, Vague, ["a", "b"], "Define choose"),
        (Boss, Worker, [hb.ALL], "whom it waits for"),
        (Boss, Worker, ["nobody"], "no agent named 'nobody'"),
    ],
)
def test_a_mistake_in_ones_own_code_is_named(boss, worker, invited, text):
    with pytest.raises(hb.HubbubError, match=text):
        model_of(boss=boss(invited=invited), a=worker(), b=worker()).run()


@pytest.mark.parametrize("deadline", [0, -1, float("inf"), None])
def test_a_call_needs_a_deadline_and_sends_nothing_without_one(deadline):
    model = model_of(boss=(boss := Boss()), a=Worker())
    with pytest.raises(hb.HubbubError, match="deadline must be a finite number"):
        boss.call_for_proposals("a", "dig", deadline)
    assert model.event_bus.pending == []
