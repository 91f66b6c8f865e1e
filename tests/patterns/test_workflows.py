"""Roles, and role-activity workflows."""

import asyncio
import itertools
import random

import networkx as nx
import pytest
from pattern_tools import every_schedule, model_of, no_dead_letters

import hubbub as hb
from hubbub.patterns import (
    Case,
    Choice,
    Fork,
    Interaction,
    Performer,
    Repeat,
    RoleAgent,
    Start,
    Workflow,
)

pytestmark = no_dead_letters


class Member(RoleAgent):
    heard: list = []

    @hb.on("call")
    def call(self, message):
        self.send_to_role("cook", self.model.steps, *message.args)

    def receive(self, message):
        self.heard.append(message.content)


def holding(agent, *roles, group=""):
    for role in roles:
        agent.take_role(role, group)
    return agent


@every_schedule
def test_mail_to_a_role_reaches_once_each_who_holds_it_in_that_group(schedule):
    members = {name: holding(Member(), "cook", "cook", group="inn") for name in "abcd"}
    members |= {"e": holding(Member(), "cook"), "f": holding(Member(), "guest", group="inn")}
    model = model_of(schedule, **members)
    members["c"].drop_role("cook", "inn")
    members["d"].remove()
    model.send("a", "call inn")
    model.run()
    assert [name for name, each in members.items() for _ in each.heard] == ["a", "b"]
    assert members["a"].roles == (("cook", "inn"),)


def test_mail_to_a_role_that_nobody_holds_raises():
    model = model_of(a=Member())
    model.send("a", "call inn")
    with pytest.raises(hb.HubbubError, match="Nobody holds the role 'cook' in the group 'inn'"):
        model.run()


class Hand(Performer):
    """Does any activity whose name begins with `do`, and returns what `results` has next."""

    results: dict = {}
    durations: dict = {}
    seen: dict = {}

    def __getattr__(self, name):
        if not name.startswith("do"):
            raise AttributeError(name)

        def activity(facts):
            self.seen[name] = facts
            return self.results[name].pop(0) if name in self.results else None

        return activity

    def duration(self, activity):
        return self.durations.get(activity, 0)


class Quiet(Case):
    endings: list = []

    def finished(self):
        self.endings.append("finished")

    def stuck(self, waits):
        self.endings.append(waits)


def carried_out(workflow, schedule, **hands):
    hands = {role: hands.get(role, Hand()) for role in workflow.roles}
    case = Quiet(workflow=workflow, patience=20)
    staff = {role: holding(hand, role) for role, hand in hands.items() if hand}
    model_of(schedule, case=case, **staff).run()
    return case


def random_workflow(draws):
    """One that can finish, with the order that it must keep and each step's duration."""
    roles, order, numbers = {role: [] for role in "abc"}, nx.DiGraph(), itertools.count()
    latest = {role: [] for role in roles}

    def node(after):
        order.add_node(name := f"do{next(numbers)}")
        order.add_edges_from((each, name) for each in after)
        return name

    def block(after, depth):
        steps = []
        for _ in range(draws.randint(0, 2)):
            if depth and draws.random() < 0.5:
                branches = [block(after, depth - 1) for _ in range(draws.randint(1, 3))]
                steps.append(Fork(*(inner for inner, _ in branches)))
                after = [end for _, ends in branches for end in ends]
            else:
                steps += (after := [node(after)])
        return steps, after

    for _ in range(6):
        parties = draws.sample("abc", draws.randint(2, 3))
        for role in parties:
            steps, latest[role] = block(latest[role], 2)
            roles[role] += steps
        meeting = node([end for role in parties for end in latest[role]])
        for role in parties:
            roles[role].append(Interaction(meeting))
            latest[role] = [meeting]
    return Workflow(**roles), order, {name: draws.randint(1, 5) for name in order}


@every_schedule
@pytest.mark.parametrize("seed", range(10))
def test_a_random_workflow_does_each_step_once_and_in_its_partial_order(schedule, seed):
    workflow, order, durations = random_workflow(random.Random(seed))
    hands = {
        role: Hand(durations=durations, results={name: [True] for name in order}) for role in "abc"
    }
    case = carried_out(workflow, schedule, **hands)
    assert (case.endings, sorted(case.history)) == (["finished"], sorted(order))
    for hand in hands.values():
        for name, facts in hand.seen.items():  # it began after all before it had ended
            assert nx.ancestors(order, name) <= set(facts)


@pytest.mark.parametrize("seed", range(10))
def test_a_workflow_takes_as_long_as_its_critical_path(seed):
    workflow, order, durations = random_workflow(random.Random(seed))
    order.add_edges_from([("start", name) for name in order])
    nx.set_edge_attributes(order, {edge: durations[edge[1]] for edge in order.edges}, "weight")
    case = carried_out(workflow, "event", **{role: Hand(durations=durations) for role in "abc"})
    assert case.model.time == nx.dag_longest_path_length(order)


@every_schedule
def test_a_choice_takes_the_branch_of_its_result_and_a_repeat_goes_round(schedule):
    choice = Choice("do_sort", {"small": ["do_post"], "big": [Start("b"), "do_pack"], None: []})
    workflow = Workflow(a=[Repeat([choice], until="do_check"), Fork()], b=[], c=[])
    hand = Hand(results={"do_sort": ["big", None, "small"], "do_check": [0, False, "yes"]})
    case = carried_out(workflow, schedule, a=hand)
    assert " ".join(case.history).replace("do_", "") == "sort pack check sort check sort post check"
    assert (case.facts, case.state) == ({"do_sort": "small", "do_check": "yes"}, "finished")


CROSSED = Workflow(
    buyer=[Interaction("goods"), Interaction("money")],
    seller=[Interaction("money"), Interaction("goods")],
)


@every_schedule
def test_a_deadlock_raises_with_which_role_waits_for_what(schedule):
    model = model_of(schedule, deal=Case(workflow=CROSSED), both=holding(Hand(), *CROSSED.roles))
    with pytest.raises(hb.HubbubError) as caught:
        model.run()
    assert (
        "deal cannot go on: buyer waits for seller to take part in 'goods'; "
        "seller waits for buyer to take part in 'money'."
    ) in str(caught.value)


@every_schedule
@pytest.mark.parametrize(
    ("b", "wait"),
    [
        (lambda: None, "b waits at 'do_work' for a Performer to hold the role b"),
        (lambda: Hand(durations={"do_work": 50}), "b has not finished 'do_work' in 20 steps"),
    ],
)
def test_a_missing_or_overdue_holder_is_reported_once(schedule, b, wait):
    workflow = Workflow(a=[Interaction("meet")], b=["do_work", Interaction("meet")])
    (waits,) = carried_out(workflow, schedule, b=b()).endings
    assert sorted(waits) == ["a waits for b to take part in 'meet'", wait]


def test_a_partner_that_was_never_started_is_reported():
    workflow = Workflow(a=[Interaction("meet"), Start("b")], b=[Interaction("meet")])
    assert carried_out(workflow, "event").endings == [
        ["a waits for b (not started) to take part in 'meet'"]
    ]


@every_schedule
def test_a_holder_can_be_hired_on_the_way_by_an_async_activity(schedule):
    class Recruit(Hand):
        def setup(self):
            self.take_role("b")

    class Employer(Performer):
        async def hire(self, facts):
            await asyncio.sleep(0)
            self.model.add(Recruit())
            return "hired"

    workflow = Workflow(a=["hire", Start("b")], b=["do_work"])
    case = carried_out(workflow, schedule, a=Employer(), b=None)
    assert (case.endings, case.history) == (["finished"], ["hire", "do_work"])
    assert case.facts == {"hire": "hired"}


@every_schedule
def test_cases_of_one_workflow_keep_to_their_own_groups(schedule):
    workflow, model = Workflow(a=["do_work"]), model_of(schedule)
    cases = model.add_many(Case, 2, workflow=workflow, group=["x", "y"])
    for group in "yxx":
        model.add(holding(Hand(results={"do_work": [len(model.agents)]}), "a", group=group))
    model.run()
    assert [case.facts for case in cases] == [{"do_work": 3}, {"do_work": 2}]


@pytest.mark.parametrize(
    ("roles", "text"),
    [
        ({"a": "work"}, "where a list of steps belongs"),
        ({"a": [Fork("x", "y")]}, "where a list of steps belongs"),
        ({"a": [["x"]]}, "which is no step"),
        ({"a": [Choice("x", [["y"]])]}, "which is no step"),
        ({"a": [Start("c")]}, "'c', which is no role"),
        ({"a": [Interaction("meet")], "b": [Interaction("met")]}, "Only a has the interaction"),
        ({"a": [Start("b")], "b": [Start("a")], "c": []}, "a and b can never start"),
    ],
)
def test_a_faulty_workflow_is_refused_as_it_is_written(roles, text):
    with pytest.raises(hb.HubbubError, match=text):
        Workflow(**roles)


@pytest.mark.parametrize(
    ("step", "text"),
    [("sing", r"Define sing\(self, facts\) on Hand"), (Choice("do", {1: []}), "has no branch")],
)
def test_a_missing_method_or_branch_is_named(step, text):
    with pytest.raises(hb.HubbubError, match=text):
        carried_out(Workflow(a=[step]), "random")
