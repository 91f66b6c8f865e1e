"""Names that differ only in Unicode form are one name."""

import enum
from typing import Literal

import pytest

import hubbub as hb
from hubbub.cli.settings import read_settings

ONE, TWO = "Zo\u00eb", "Zoe\u0308"
either_way = pytest.mark.parametrize(("given", "asked"), [(ONE, TWO), (TWO, ONE)])


class Person(hb.Agent):
    friend: "Person | None" = None
    home: str = ""
    heard: int = 0

    def receive(self, message):
        self.heard += 1


@either_way
@pytest.mark.parametrize("others", [1, 200])
def test_an_agent_keeps_its_spelling_and_answers_to_both(engine, tmp_path, given, asked, others):
    model, rest = hb.Model(engine=engine), [f"p{n}" for n in range(others)]
    model.add_from(Person, {"name": [given, *rest], "friend": [None] + [asked] * others})
    model.save(tmp_path / "saved")
    for each in (model, hb.load(tmp_path / "saved")):
        agent = each.agents[asked]
        assert (agent.id, agent.name, each.agents["p0"].friend) == (0, given, agent)
        assert list(each.agents.named(asked)) == [agent]
        each.send(asked, "hello")
        each.run(2)
        assert agent.heard == 1
        with pytest.raises(hb.InputError, match="already"):
            each.add(Person(), name=asked)
        with pytest.raises(hb.InputError, match="already"):
            each.add_from(Person, {"name": [asked]})
        for edges in ([(asked, "p0")], {"from": [asked] * others, "to": ["p0"] * others}):
            assert hb.Network(edges, each.agents).edges() == [(0, 1, 1)]
        each.remove(asked)
        assert each.add(Person(), name=asked) is each.agents[given]


def test_one_table_cannot_have_both_spellings():
    with pytest.raises(hb.InputError, match="is also the name in row 0"):
        hb.Model().add_from(Person, {"name": [ONE, TWO]})


def test_a_checkpoint_with_an_agent_for_each_spelling_keeps_both(tmp_path, monkeypatch):
    model = hb.Model()
    monkeypatch.setattr(type(model._engine.names), "check_free", lambda *_: None)
    for name in (TWO, ONE):
        model.add(Person(), name=name)
    model.save(tmp_path / "saved")
    agents = hb.load(tmp_path / "saved").agents
    assert (agents[TWO].id, agents[ONE].id) == (0, 1)
    assert hb.Network({"from": [ONE], "to": [TWO]}, agents, directed=True).edges() == [(1, 0, 1)]


@either_way
def test_both_spellings_are_one_node_group_heading_and_choice(given, asked):
    for edges in ([("A", given), (asked, "B")], {"from": ["A", asked], "to": [given, "B"]}):
        assert hb.Network(edges).edges() == [("A", ONE, 1), ("B", ONE, 1)]
    assert hb.Network([("A", given)]).locate(asked) == given
    people = hb.Model().add_many(Person, 3, home=[given, asked, given])
    assert {key: len(each) for key, each in people.group_by("home").items()} == {given: 3}
    assert len(hb.Network.from_groups(people, "home").edges()) == 3
    kind = enum.Enum("Kind", {"A": f"1 {given}"})
    cls = type("Holder", (hb.Agent,), {"__annotations__": {ONE: kind}})
    (agent,) = hb.Model().add_from(cls, {asked: [f"1 {asked}"]})
    assert getattr(agent, ONE) is kind.A


class Walker(hb.Agent):
    heard: int = 0

    def step(self):
        self.model.roads.move(self, "Zoe\u0308")
        self.send("Zoe\u0308", "hello")
        self.send("Zo\u00eb", "hello")

    def receive(self, message):
        self.heard += 1


class Walk(hb.Model):
    größe: int = hb.param(1)
    who: Literal["Zoë", "Al"] = hb.param("Al")

    def setup(self):
        self.roads = hb.Network([("A", ONE)])
        self.roads.place(self.add(Walker(), name=ONE), "A")


def test_a_turn_finds_a_node_and_an_agent_by_either_spelling(engine):
    model = Walk(engine=engine, schedule="simultaneous")
    model.run(2)
    assert (model.agents[ONE].pos, model.agents[ONE].heard) == (ONE, 2)


def test_a_setting_takes_either_spelling():
    assert read_settings(Walk, ["gro\u0308ße=2", f"who={TWO}"]) == {"größe": 2, "who": ONE}
