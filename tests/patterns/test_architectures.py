"""Priority rules, and beliefs, desires and intentions."""

import itertools

import pytest
from pattern_tools import every_schedule, model_of

import hubbub as hb
from hubbub.patterns import BdiAgent, Outcome, RuleAgent, desire, rule


class Mouse(RuleAgent):
    senses: str = ""
    deeds: list = []

    @rule(when=lambda self: "c" in self.senses)
    def flee(self):
        self.deeds.append("flee")

    @rule(when=lambda self: "f" in self.senses)
    def eat(self):
        self.deeds.append("eat")


class Tame(Mouse):
    @rule(when=lambda self: "t" in self.senses)
    def sleep(self):
        self.deeds.append("sleep")

    @rule(when=lambda self: "h" in self.senses, priority=1)
    async def greet(self):
        self.deeds.append("greet")

    def eat(self):
        self.deeds.append("nibble")


@every_schedule
def test_only_the_first_rule_that_applies_acts_by_priority_and_then_as_written(schedule):
    model = model_of(schedule)
    senses = ["".join(each) for n in range(5) for each in itertools.combinations("hcft", n)]
    mice = model.add_many(Tame, len(senses), senses=senses)
    model.run(1)
    for mouse in mice:
        name = {"h": "greet", "c": "flee", "f": "eat", "t": "sleep", "": ""}[mouse.senses[:1]]
        assert (mouse.last_rule, mouse.deeds) == (name, name.replace("eat", "nibble").split())


def test_a_rule_that_can_never_act_is_refused_with_its_class():
    with pytest.raises(hb.HubbubError, match=r"Lazy\.work can never act, as rest comes before"):

        class Lazy(RuleAgent):
            @rule()
            def rest(self): ...

            @rule(when=bool)
            def work(self): ...


@pytest.mark.parametrize("decorator", [rule, desire])
def test_a_misused_decorator_shows_how_to_write_it(decorator):
    with pytest.raises(hb.HubbubError, match="Write @"):
        decorator(lambda self: None)
    with pytest.raises(hb.HubbubError, match="when=lambda self"):
        decorator(when=True)


class Clerk(BdiAgent):
    deeds: str = ""

    @hb.on(str)
    def hear(self, message):
        self.beliefs[message.content] = True

    @desire(when=lambda self: self.beliefs.get("work"))
    def work(self):
        return self.spell("work", "abc")

    @desire(priority=1, when=lambda self: self.beliefs.get("phone"))
    def phone(self):
        return self.spell("phone", "123")

    @desire(priority=1, when=lambda self: self.beliefs.get("door"))
    def door(self):
        return self.spell("door", "()")

    @desire(
        priority=2,
        when=lambda self: self.beliefs.get("fire"),
        drop_when=lambda self: self.beliefs.get("drill"),
    )
    def fire(self):
        return self.spell("fire", "XYZ")

    def spell(self, belief, letters):
        self.beliefs[belief] = False
        return [(self.write, letter) for letter in letters]

    def write(self, letter):
        self.deeds += letter


@pytest.mark.parametrize("schedule", ["random", "sequential", "simultaneous"])
@pytest.mark.parametrize(
    ("news", "deeds"),
    [
        ({"work": 1}, "abc"),
        ({"work": 1, "phone": 2, "fire": 4}, "a12XYZ3bc"),
        ({"work": 1, "fire": 2, "phone": 3}, "aXYZ123bc"),
        ({"door": 1, "phone": 2, "work": 2}, "()123abc"),
        ({"door": 1, "phone": 1}, "123()"),
        ({"work": 1, "fire": 2, "drill": 4}, "aXYbc"),
        ({"drill": 1, "fire": 1, "work": 1}, "abc"),
    ],
)
def test_only_a_more_urgent_desire_interrupts_and_the_intention_resumes(schedule, news, deeds):
    model = model_of(schedule, clerk=(clerk := Clerk()))
    for belief, step in news.items():
        model.send(clerk, belief, delay=step)
    model.run(len(deeds))  # one action a step
    assert (clerk.deeds, clerk.intentions) == (deeds, [])


class Scripted(BdiAgent):
    outcomes: list
    deeds: list = []

    @desire()
    def live(self):
        return [(self.act, "a"), (self.act, "b")]

    def act(self, name):
        self.deeds.append(f"{name}{self.model.steps}")
        return self.outcomes.pop(0)


@every_schedule
@pytest.mark.parametrize(
    ("outcomes", "deeds"),
    [
        ([None, Outcome.DONE, None], "a1 b2 a3"),
        ([Outcome.AGAIN, None, None], "a1 a2 b3"),
        ([Outcome.ALREADY, None, None, None], "a1 b1 a2 b3"),
        ([Outcome.FAILED, None, None], "a1 a2 b3"),
        ([Outcome.ALREADY] * 6, "a1 b1 a2 b2 a3 b3"),
    ],
)
def test_an_actions_outcome_says_what_comes_next_and_when(schedule, outcomes, deeds):
    model_of(schedule, agent=(agent := Scripted(outcomes=list(outcomes)))).run(3)
    assert agent.deeds == deeds.split()


@pytest.mark.parametrize(
    "plan", [lambda self: None, lambda self: [lambda: 1], lambda self: ["act"], lambda self: [()]]
)
def test_a_plan_must_be_a_list_of_the_agents_own_methods(plan):
    class Muddled(BdiAgent):
        @desire()
        def live(self):
            return plan(self)

    with pytest.raises(hb.HubbubError, match=r"Muddled\.live returned .* A plan is a list"):
        model_of(agent=Muddled()).run(1)


def test_an_action_that_returns_something_else_is_named():
    with pytest.raises(hb.HubbubError, match=r"Scripted\.act returned False"):
        model_of(agent=Scripted(outcomes=[False])).run(1)
