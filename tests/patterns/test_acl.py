"""FIPA messages, and the directory."""

import asyncio
import json
import random

import pytest
from pattern_tools import Puppet, dead_letters_allowed, every_schedule, model_of, no_dead_letters

import hubbub as hb
from hubbub.patterns import Acl, AclAgent, Directory, DirectoryUser, Performative

pytestmark = no_dead_letters


def test_there_are_22_performatives_however_they_are_spelt():
    assert len(Performative) == 22
    for each in Performative:
        for spelling in each, each.name, each.value, f" {each.value.title()} ":
            assert Acl(spelling).performative is each


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"performative": "infrom"}, "Did you mean 'inform'"),
        ({"performative": 7}, "Choose from: accept-proposal"),
        ({"conversation_id": 7}, "conversation_id must be text"),
        ({"reply_by": "soon"}, "reply_by must be a time"),
        ({"reply_by": float("nan")}, "reply_by must be a time"),
    ],
)
def test_a_faulty_acl_is_refused_with_the_cure(fields, text):
    with pytest.raises(hb.HubbubError, match=text):
        Acl(**{"performative": "inform"} | fields)


class Oracle(AclAgent):
    async def on_query_ref(self, message):
        await asyncio.sleep(0)
        self.answer(message, "inform", 42)


@every_schedule
def test_an_answer_stays_in_the_conversation_and_names_its_question(schedule):
    question = Acl("query-ref", "?", "fipa-query", "c1", "q1", "q0", 9, "text", "life")
    asker = Puppet(script=[(0, "oracle", question)])
    model_of(schedule, oracle=Oracle(), asker=asker).run()
    assert asker.heard == [Acl("inform", 42, "fipa-query", "c1", None, "q1", None, "text", "life")]


@every_schedule
def test_what_has_no_method_is_not_understood_and_that_is_never_answered(schedule):
    asker = Puppet(script=[(0, "deaf", Acl(each, reply_with=each)) for each in Performative])
    model_of(schedule, deaf=AclAgent(), asker=asker).run()
    assert asker.acts() == ["not-understood"] * 21
    assert {each.in_reply_to for each in asker.heard} == {*Performative} - {"not-understood"}


def test_an_acl_survives_json_and_reads_well_in_a_trace():
    acl = Acl("accept-proposal", [1, "a"], conversation_id="c1", reply_by=3.5)
    model = model_of(a=AclAgent(), b=Puppet())
    model.agents["a"].tell("b", acl)
    (message,) = model.event_bus.pending
    assert hb.Message.from_dict(json.loads(json.dumps(message.to_dict()))).content == acl
    assert message.conversation == "c1"
    assert str(message) == "a -> b: (accept-proposal [1, 'a'] :conversation-id c1 :reply-by 3.5)"


class User(DirectoryUser):
    answers: list = []

    @hb.on("register", "deregister", "search")
    def obey(self, message):
        getattr(self, message.action)(*message.args)

    def found(self, service, providers):
        self.answers.append((service, providers))


@every_schedule
@pytest.mark.parametrize("seed", range(3))
def test_a_search_finds_exactly_those_who_registered_and_are_still_there(schedule, seed):
    draws, client = random.Random(seed), User()
    model, listed = model_of(schedule, directory=Directory(), client=client), set()
    for _ in range(60):
        name, service = draws.choice("abcd"), draws.choice("xy")
        deed = draws.choice(["register", "register", "deregister", "leave"])
        if name not in model.agents.column("name"):
            model.add(User(), name=name)  # a namesake inherits nothing
        elif deed == "leave":
            model.remove(name)
            listed = {entry for entry in listed if entry[0] != name}
        else:
            model.send(name, f"{deed} {service}")
            (listed.add if deed == "register" else listed.discard)((name, service))
        model.run()
        model.send(client, f"search {service}")
        model.run()
        assert client.answers.pop() == (service, sorted(n for n, s in listed if s == service))
        assert client.answers == []


@every_schedule
@pytest.mark.parametrize("trouble", ["removed", "paused", "not a directory"])
def test_a_search_that_gets_no_list_in_time_ends_once_with_nobody(schedule, trouble):
    client, directory = User(), AclAgent() if trouble == "not a directory" else Directory()
    model = model_of(schedule, directory=directory, client=client)
    if trouble == "removed":
        directory.remove()
    elif trouble == "paused":
        model.send(directory, hb.PauseEvent())
        model.send(directory, hb.ResumeEvent(), delay=30)
    model.send(client, "search x", delay=2)
    with dead_letters_allowed():
        model.run()
    assert client.answers == [("x", [])]


def test_the_directory_answers_plain_acl_and_does_not_understand_the_rest():
    contents = [["register", "x"], ("search", "x"), "search", ("search", 1), ("sell", "x")]
    script = [(0, "directory", Acl("request", each, reply_with="r")) for each in contents]
    script.append((5, "directory", Acl("request", ("search", "x"), reply_by=2)))
    model_of(directory=Directory(), asker=(asker := Puppet(script=script))).run()
    assert asker.acts() == ["inform"] * 2 + ["not-understood"] * 3 + ["refuse"]
    assert asker.heard[1].content == ["asker"]


def test_a_missing_directory_is_named_with_the_cure():
    model_of(user=(user := User()))
    with pytest.raises(hb.HubbubError, match=r"model.add\(Directory\(\), name='directory'\)"):
        user.register("x")
