"""The record of messages, and the flows exported from it."""

import json
import pickle
import re

import pytest
from mail_tools import SCHEDULES, Ear
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app


class Relay(hb.Agent):
    def receive(self, message):
        for name in {"root": ["left", "right"], "left": ["leaf"], "right": ["leaf"]}.get(
            self.name, []
        ):
            self.send(name, f"via {self.name}", conversation=7)


class AsyncRelay(Relay):
    async def receive(self, message):
        super().receive(message)


def tree(schedule="sequential", cls=Relay):
    model = hb.Model(seed=1, schedule=schedule, trace_messages=True)
    for name in ("root", "left", "right", "leaf"):
        model.add(cls(), name=name)
    model.send("root", "go now")
    model.send("leaf", "aside")
    return model


def test_each_message_is_a_row_in_order_of_sending():
    messages = tree().run().messages
    assert messages.drop("wall_time").rows()[:3] == [
        (0, 0.0, 0, None, "ENV", "root", "go", "go now", None),
        (0, 0.0, 1, None, "ENV", "leaf", "aside", "aside", None),
        (1, 1.0, 2, 0, "root", "left", "via", "via root", "7"),
    ]
    assert (messages.height, messages["wall_time"].null_count()) == (6, 0)


def test_results_keep_the_messages_up_to_their_own_end():
    model = tree()
    early = model.run(1)
    assert (model.run().messages.height, early.messages.height) == (6, 4)


def test_an_untraced_run_says_how_to_trace():
    with pytest.raises(hb.HubbubError, match="trace_messages=True"):
        _ = hb.Model().run(1).messages


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("cls", [Relay, AsyncRelay])
def test_a_flow_that_branches_exports_its_true_parents(schedule, cls, tmp_path):
    tree(schedule, cls).run().export_flows(tmp_path / "flows.json")
    branching, aside = json.loads((tmp_path / "flows.json").read_text())["flows"]
    edges = {s["event_id"]: (s["from_agent_id"], s["to_agent_id"]) for s in branching["steps"]}
    assert {edges[s["event_id"]]: edges.get(s["parent_event_id"]) for s in branching["steps"]} == {
        ("ENV", "root"): None,
        ("root", "left"): ("ENV", "root"),
        ("root", "right"): ("ENV", "root"),
        ("left", "leaf"): ("root", "left"),
        ("right", "leaf"): ("root", "right"),
    }
    step = {"timestamp": 0, "event_kind": "aside", "from_agent_id": "ENV", "to_agent_id": "leaf"}
    step |= {"from_agent_type": "ENV", "to_agent_type": cls.__name__}
    assert aside == {"id": 1, "steps": [step | {"event_id": 1, "parent_event_id": None}]}


class Bell(hb.Agent):
    def step(self):
        self.send(self.model.ox, "dong")


class Ox(hb.Agent):
    def receive(self, message):
        self.send(hb.ENV, "moo")


class Farm(hb.Model):
    schedule = "simultaneous"
    ox: Ox | None = None

    def setup(self):
        self.add(Bell(), name="bell")
        self.ox = self.add(Ox(), name="ox")

    def receive(self, message):
        pass


def types_in(results, file):
    results.export_flows(file)
    steps = [step for flow in json.loads(file.read_text())["flows"] for step in flow["steps"]]
    return [(step["from_agent_type"], step["to_agent_type"]) for step in steps]


@pytest.mark.parametrize("options", [{}, {"engine": "compiled"}, {"partitions": 2}])
def test_a_flow_file_has_the_agents_types_also_after_saving(options, tmp_path):
    model = Farm(seed=1, trace_messages=True, **options)
    model.run(1)
    model.save(tmp_path / "farm.hubbub")
    model = hb.load(tmp_path / "farm.hubbub")
    model.run(1).save(tmp_path / "out")
    found = types_in(hb.Results.load(tmp_path / "out"), tmp_path / "flows.json")
    assert found == [("Bell", "Ox"), ("Ox", "ENV"), ("Bell", "Ox")]


def test_the_type_of_a_removed_receiver_is_given_only_where_it_is_sure(tmp_path):
    model = hb.Model(seed=1, trace_messages=True)
    for cls, name in (Ox, "a"), (Ear, "a"), (Ox, "b"):
        model.send(agent := model.add(cls(), name=name), 1)
        agent.remove()
    model.add(Ox()).remove()
    for name in ("a", "b", "Ox#3"):
        model.send(name, 1)
    found = types_in(model.run(1), tmp_path / "flows.json")
    assert [receiver for _, receiver in found] == ["Ox", "Ear", "Ox", "Unknown", "Ox", "Ox"]


def test_a_late_reply_has_the_question_as_its_parent():
    model = hb.Model(seed=1, trace_messages=True)
    a, b = model.add(Ear()), model.add(Ear())
    question = a.send(b, "well?")
    model.run()
    b.reply(b.mail[0], "yes")
    assert model.run().messages["parent"].to_list() == [None, question]


HOSTILE = 'a;b\n```\n%%{init}%% <script>"#35; p0->>p1: é'


def test_hostile_text_stays_text(tmp_path):
    model = hb.Model(seed=1, trace_messages=True)
    model.send(model.add(Ear(), name=HOSTILE), HOSTILE)
    results = model.run()
    for name in ("flows.json", "flows.mmd", "flows.md"):
        results.export_flows(tmp_path / name)
    flows = json.loads((tmp_path / "flows.json").read_text())["flows"]
    assert flows[0]["steps"][0]["to_agent_id"] == HOSTILE
    diagram = (tmp_path / "flows.mmd").read_text()
    assert (tmp_path / "flows.md").read_text() == f"```mermaid\n{diagram}```\n"
    title, _, participant, _, arrow = diagram.splitlines()
    assert title == "sequenceDiagram"
    for text in (participant.split(" as ", 1)[1], arrow.split("p0->>p1: ", 1)[1]):
        assert re.fullmatch(r"([A-Za-z0-9 ]|#\d+;)*", text)
        assert re.sub(r"#(\d+);", lambda m: chr(int(m[1])), text) == " ".join(HOSTILE.split())


def test_an_unknown_ending_is_refused(tmp_path):
    with pytest.raises(hb.HubbubError, match=r"\.json"):
        tree().run().export_flows(tmp_path / "flows.png")


@pytest.mark.parametrize("make", [tree, lambda: hb.Model(trace_messages=True)])
def test_messages_survive_saving_and_pickling(make, tmp_path):
    results = make().run(3)
    results.save(tmp_path)
    assert hb.Results.load(tmp_path).messages.equals(results.messages)
    assert pickle.loads(pickle.dumps(results)).messages.equals(results.messages)


CHAT = """\
import hubbub as hb

class Echo(hb.Agent):
    def receive(self, message):
        self.reply(message, "two\\nlines\\x1b[2J")

class Chat(hb.Model):
    def setup(self):
        self.send(self.add(Echo(), name="echo"), "hello")

    def receive(self, message):
        pass
"""


def test_the_command_prints_a_line_a_message(tmp_path):
    (tmp_path / "chat.py").write_text(CHAT)
    command = ["run", str(tmp_path / "chat.py"), "--trace"]
    lines = CliRunner().invoke(app, command).stdout.splitlines()
    assert lines[:2] == ["[0] ENV -> echo: hello", r"[1] echo -> ENV: two\nlines\x1b[2J"]
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["steps"] == 2


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_tracing_never_changes_a_run(schedule):
    class Gossip(hb.Agent):
        digest: int = 0

        def step(self):
            id = self.send(self.model.agents.pick(), 2, delay=self.random.choice([0, 0, 1.5]))
            if self.random.random() < 0.3:
                self.cancel(id)

        def receive(self, message):
            self.digest = (self.digest * 31 + message.id + (message.parent or 0)) % 1_000_003
            if message.content:
                self.reply(message, message.content - 1)

    def run(traced):
        model = hb.Model(seed=1, schedule=schedule, trace_messages=traced)
        model.add_many(Gossip, 8)
        model.run(10)
        return model.fingerprint(), model.event_bus.counts

    assert run(True) == run(False)
