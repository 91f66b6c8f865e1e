"""`hb.LanguageModel`, against a mock server."""

import asyncio
import email.utils
import enum
import json
import sqlite3
import sys
import time
from contextlib import closing, suppress
from itertools import pairwise
from typing import Literal

import numpy as np
import openai
import pytest
from mock_server import DROP, HANG, MockServer, failure, said
from talkers import SCHEDULES, Choice, Forum, outcome, ran

import hubbub as hb
from hubbub.replay import client

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(autouse=True)
def _short_delays(monkeypatch):
    monkeypatch.setattr(client, "FIRST_DELAY", 0.001)


def asked(llm=None, prompt="Hello", **options):
    return asyncio.run((llm or hb.LanguageModel("mock")).ask(prompt, **options))


def bare(server, method="create", **options):
    """The same call with the openai package alone."""
    with openai.OpenAI(base_url=server.url, api_key="none", **options) as alone:
        return getattr(alone.chat.completions, method)(model="mock", messages=HELLO)


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


class CafeOrder(hb.Event):
    size: Size
    count: int
    price: float
    extras: "tuple[Literal['milk', 'sugar'], ...]"
    why: Choice | None

    def __post_init__(self):
        if self.count > 9:
            raise ValueError("count is at most 9")


ORDER = {"size": "LARGE", "count": 2.0, "price": 3, "extras": ["milk"], "why": None}


def test_a_prompt_or_a_conversation_goes_out_as_it_is(llm_server):
    llm_server.script += [said("Hi"), said("Yes")]
    llm = hb.LanguageModel("mock", temperature=0, options={"top_k": 3})
    talk = [{"role": "system", "content": "Be brief"}, *HELLO]
    assert (asked(llm), asked(llm, talk, max_tokens=5, temperature=1)) == ("Hi", "Yes")
    assert [each.body for each in llm_server.seen] == [
        {"model": "mock", "messages": HELLO, "top_k": 3, "max_tokens": 1000, "temperature": 0},
        {"model": "mock", "messages": talk, "top_k": 3, "max_tokens": 5, "temperature": 1},
    ]


@pytest.mark.parametrize(
    ("returns", "text", "value"),
    [
        (CafeOrder, json.dumps(ORDER), CafeOrder(Size.LARGE, 2, 3.0, ("milk",), None)),
        (Choice, 'Sure!\n```json\n{"vote": "Yes", "reason": "r"}\n```', Choice("yes", "r")),
        (Size, '{"answer": "SMALL"}', Size.SMALL),
        (["tea", "coffee"], "Coffee.", "coffee"),
        (range(1, 6), '{"answer": 4}', 4),
        (Literal["a", "b"], '{"answer": "b"}', "b"),
        ([0.5, 1.0], '<think>Hm.</think>\n```JSON\n{"answer": 1}\n```', 1.0),
        (list(np.arange(3)), '{"answer": 2.0}', np.int64(2)),
        (bool, '{"answer": false}', False),
        (list[int], '{"answer": [1, 2]}', [1, 2]),
    ],
)
def test_an_answer_comes_back_as_what_was_asked_for(llm_server, returns, text, value):
    llm_server.script.append(said(text))
    assert repr(asked(returns=returns)) == repr(value)


def test_the_schema_is_that_which_the_openai_package_makes_strict(llm_server):
    import pydantic

    class Twin(pydantic.BaseModel):
        vote: Literal["yes", "no"]
        reason: str

    def untitled(it):
        is_dict = isinstance(it, dict)
        return {key: untitled(it[key]) for key in it if key != "title"} if is_dict else it

    asked(returns=Choice)
    ours = llm_server.seen[0].body["response_format"]["json_schema"]
    theirs = openai.pydantic_function_tool(Twin)["function"]
    assert ours["schema"] == untitled(theirs["parameters"]) and ours["strict"]


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        ("Large, please", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "no object"),
        ('{"size": "LARGE"}', "no 'count'"),
        (json.dumps(ORDER | {"size": "HUGE"}), "not one of"),
        (json.dumps(ORDER | {"count": True}), "no integer"),
        (json.dumps(ORDER | {"count": 10}), "at most 9"),
        (json.dumps(ORDER | {"price": float("nan")}), "no number"),
        (json.dumps(ORDER | {"extras": "milk"}), "no array"),
    ],
    ids=lambda text: text[:12],
)
def test_a_malformed_answer_is_asked_for_again_with_its_fault(llm_server, wrong, complaint):
    llm_server.script += [said(wrong), said(json.dumps(ORDER))]
    assert asked(returns=CafeOrder).count == 2
    prompt, answer, again = llm_server.seen[1].body["messages"]
    assert [prompt] == HELLO and answer["content"] == wrong and complaint in again["content"]


@pytest.mark.parametrize(
    ("reply", "requests", "message", "theirs"),
    [
        (said("Hm"), 3, "not JSON. Its last was 'Hm'", None),
        (said('{"vo', "length"), 3, "cut short.*max_tokens", openai.LengthFinishReasonError),
        (said(None, refusal="No."), 1, "refused. Its last was 'No.'", None),
        (said(None, "content_filter"), 1, "refused", openai.ContentFilterFinishReasonError),
    ],
)
def test_with_no_usable_answer_it_gives_the_default_or_raises(
    llm_server, reply, requests, message, theirs
):
    llm_server.rule = lambda seen: reply
    assert asked(returns=Choice, default=None) is None and len(llm_server.seen) == requests
    with pytest.raises(hb.CallError, match=message):
        asked(returns=Choice)
    if theirs:
        with pytest.raises(theirs):
            bare(llm_server, "parse")
    else:
        assert bare(llm_server, "parse").choices[0].message.refusal == reply["refusal"]


@pytest.mark.parametrize("part", [said("Once", "length"), said("Once", "error"), said(None)])
def test_a_part_of_a_text_is_never_passed_off_as_the_whole(llm_server, part):
    llm_server.script += [part, said("The end.")]
    assert asked() == "The end."


def test_errors_in_other_places_are_understood(llm_server):
    filtered = {"status": 400, "raw": {"error": {"code": "content_filter", "message": "No."}}}
    llm_server.script += [filtered, {"raw": {"error": {"message": "overloaded"}}}]
    assert asked(default="silence") == "silence"
    with pytest.raises(hb.CallError, match="overloaded"):
        asked()


QUICK = {"retry_after_ms": 1}


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        *((failure(it, **QUICK), f"answered {it}") for it in (400, 401, 404, 408, 409, 422, 500)),
        (failure(429, "slow down", **QUICK), r"429 \(3 tries\): 'slow down'.*requests_per_minute"),
        (failure(429, retry_after=121), "429"),
        (failure(503, x_should_retry="false"), "503"),
        (failure(400, x_should_retry="true", **QUICK), "400"),
        (HANG, r"no answer within 0\.3 s \(3 tries\)"),
        (DROP, "broke"),
    ],
)
def test_a_failing_server_is_tried_as_often_as_the_openai_package_does(llm_server, reply, message):
    llm_server.rule, timeout = lambda seen: reply, 0.3 if reply is HANG else 60
    with pytest.raises(openai.APIError):
        bare(llm_server, timeout=timeout)
    theirs = len(llm_server.seen)
    with pytest.raises(hb.CallError, match=message):
        asked(hb.LanguageModel("mock", retries=2, timeout=timeout), default="not for this")
    assert len(llm_server.seen) == 2 * theirs


@pytest.mark.parametrize("raw", ["<html>", {}, {"choices": []}, {"choices": [{"message": 1}]}])
def test_a_server_of_another_kind_is_named(llm_server, raw):
    llm_server.script.append({"raw": raw})
    with pytest.raises(hb.CallError, match="no chat completion"):
        asked()


def test_with_no_server_it_says_how_to_start_one(monkeypatch):
    with MockServer() as gone:
        pass
    with pytest.raises(hb.CallError, match=r"No server answers at .*llama-server .* --port \d+"):
        asked(hb.LanguageModel("mock", base_url=gone.url))
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(hb.InputError, match="neither a server nor a key"):
        asked()


def many(llm, count):
    async def all_at_once():
        return await asyncio.gather(*(llm.ask("Hello") for _ in range(count)))

    return asyncio.run(all_at_once())


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_every_request(llm_server, as_date):
    asked()
    when = email.utils.formatdate(time.time() + 1.9, usegmt=True) if as_date else 0.3
    llm_server.script += [failure(429, retry_after=when), said("slow") | {"delay": 0.25}]
    many(hb.LanguageModel("mock", max_concurrency=2), 4)
    refused, _, *later = (each.time for each in llm_server.seen[1:])
    assert len(later) == 3 and min(later) - refused >= 0.3


def test_concurrency_and_rate_are_limited(llm_server):
    llm_server.latency = 0.05, 0.06
    many(hb.LanguageModel("mock", max_concurrency=3), 12)
    assert llm_server.most_open == 3
    began = time.monotonic()
    many(hb.LanguageModel("mock", requests_per_minute=1200), 6)
    assert all(it.time - began >= 0.05 * n for n, it in enumerate(llm_server.seen[12:]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hb.LanguageModel(""), "needs its name"),
        (lambda: hb.LanguageModel("m", base_url="localhost:8080"), "whole address"),
        (lambda: hb.LanguageModel("m", base_url="http://me:pw@localhost"), "cannot hold a pass"),
        (lambda: hb.LanguageModel("m", api_key="two\nlines"), "one line"),
        (lambda: hb.LanguageModel("m", budget="1k"), "budget must be a whole number"),
        (lambda: hb.LanguageModel("m", timeout=0), "timeout must be"),
        (lambda: hb.LanguageModel("m", options={"n": 2}), "cannot set 'n'"),
        (lambda: asked(prompt=["Hello"]), "takes a text"),
        (lambda: asked(returns={"a", "b"}), "a list of choices"),
        (lambda: asked(returns=[]), "one or more"),
        (lambda: asked(returns=["a", "a"]), "all differ"),
        (lambda: asked(returns=hb.DataEvent), r"in DataEvent\.key"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_is_paid(llm_server, make, message):
    with pytest.raises(hb.InputError, match=message):
        make()
    assert not llm_server.seen


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_run_with_faults_replays_with_no_server_and_no_openai(
    llm_server, schedule, tmp_path, monkeypatch
):
    llm_server.fault_share, llm_server.latency = 0.3, (0, 0.004)
    options = {"schedule": schedule, "calls": tmp_path / "calls.db", "size": 6}
    first = ran(**options)
    calls = first.results_so_far().calls
    assert calls["tokens"].sum() == llm_server.tokens and calls["outcome"].n_unique() > 1
    llm_server.stop()
    monkeypatch.setitem(sys.modules, "openai", None)
    assert outcome(ran(replay=True, **options)) == outcome(first)


@pytest.mark.parametrize("schedule", ["simultaneous", "event"])
def test_a_budget_holds_and_larger_ones_go_on_without_paying_twice(llm_server, schedule, tmp_path):
    options = {"seed": 1, "schedule": schedule, "calls": tmp_path / "calls.db", "size": 20}
    for budget in (0, 2000, 5000, 8000):
        model = Forum(budget=budget, trace_messages=True, **options)
        with pytest.raises(hb.BudgetError, match=f"budget of {budget:,} tokens"):
            model.run(3)
        assert budget - 1000 < llm_server.tokens <= budget
        results, whole = model.results_so_far(), model.steps - 1
        assert results.metrics["step"][-1] == whole and len(results.messages) == 20 * whole
        assert len(results.events[Choice]) == 20 * 3 * whole
        with pytest.raises(RuntimeError, match="half done"):
            model.run(1)
    calls = Forum(budget=0, token_budget=10**6, **options).run(3).calls
    assert len(calls) == len(llm_server.seen) == 20 * 3 * 4
    assert calls["tokens"].sum() == llm_server.tokens


def test_a_spent_budget_ends_the_run_even_if_it_is_caught(llm_server):
    class Careless(hb.Model):
        async def step(self):
            llm = hb.LanguageModel("mock", budget=10)
            await asyncio.gather(llm.ask("Hello"), return_exceptions=True)

    with pytest.raises(hb.BudgetError):
        Careless().run(5)


def test_a_budget_holds_over_all_starts_of_a_run(llm_server, tmp_path):
    """Even where a start does not get to an answer that an earlier one has paid for."""

    class Late(hb.Model):
        tax: int = hb.param(0)

        async def step(self):
            self.tax += 1
            await hb.LanguageModel("mock", budget=10_000).ask(prompts.pop())

    prompts = list("abcdefghijklmnopqrstuvwxyz")
    llm_server.rule = lambda seen: said("Hi") | {"usage": USAGE}
    for _ in range(2):
        with pytest.raises(hb.BudgetError, match="9,000 are used"):
            Late(seed=1, calls=tmp_path / "calls.db").run(20)
    assert len(llm_server.seen) == 9


def test_models_inside_a_run_share_its_budget_and_not_that_of_another(llm_server, tmp_path):
    class Outer(hb.Model):
        def step(self):
            ran(Forgiving, 1, seed=self.random.randrange(10**9))

    llm_server.rule = lambda seen: said("Hi") | {"usage": USAGE}
    for seed in (1, 2):
        with pytest.raises(hb.BudgetError):
            ran(Outer, 9, seed=seed, calls=tmp_path / "calls.db", token_budget=4000)
        assert len(llm_server.seen) == 3 * seed


USAGE = {"prompt_tokens": 10, "completion_tokens": 990, "total_tokens": 1000}


class Forgiving(hb.Model):
    async def step(self):
        with suppress(hb.CallError, TimeoutError):
            self.memory["said"] = await hb.LanguageModel("mock", retries=0).ask("Hello")


def test_a_wrong_key_ends_the_run_even_if_it_is_caught_and_is_not_recorded(llm_server, tmp_path):
    llm_server.script.append(failure(401))
    with pytest.raises(hb.CallError, match="401"):
        ran(Forgiving, 1, calls=tmp_path / "calls.db")
    assert ran(Forgiving, 1, calls=tmp_path / "calls.db").memory


def test_a_replayed_outage_is_warned_of_with_a_cure_that_works(llm_server, tmp_path):
    def run():
        return Forgiving(seed=1).run(1, out=tmp_path, overwrite=True).memory

    llm_server.script.append(failure(503))
    assert not run()
    with pytest.warns(UserWarning, match="DELETE FROM") as caught:
        assert not run()
    with closing(sqlite3.connect(tmp_path / "calls.db")) as store, store:
        store.execute(str(caught[0].message).rpartition(": ")[2])
    assert run()


def test_answers_of_another_server_are_warned_of(llm_server, tmp_path, monkeypatch):
    ran(Forgiving, 1, calls=tmp_path / "calls.db")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{llm_server.url}/other")
    with pytest.warns(UserWarning, match="another address"):
        ran(Forgiving, 1, calls=tmp_path / "calls.db")


def test_a_deadline_that_a_limit_uses_up_is_warned_of(llm_server):
    class Hasty(hb.Model):
        async def step(self):
            llm = hb.LanguageModel("mock", requests_per_minute=1)
            await llm.ask("Hello")
            with suppress(TimeoutError):
                await asyncio.wait_for(llm.ask("Hello"), 0.2)

    with pytest.warns(UserWarning, match="while it waited to go out"):
        Hasty().run(1)


def test_what_a_server_may_have_billed_counts_against_the_budget(llm_server):
    llm_server.script += [DROP, said("no usage") | {"usage": None}]
    llm = hb.LanguageModel("mock", budget=3000)
    assert asked(llm) == "no usage"
    with pytest.raises(hb.BudgetError):
        asked(llm)


def test_a_checkpoint_remembers_what_is_spent(llm_server, tmp_path):
    ran(steps=2, size=20, budget=9000).save(tmp_path / "half")
    with pytest.raises(hb.BudgetError):
        hb.load(tmp_path / "half", allow_pickle=False).run(5)
    assert llm_server.tokens <= 9000
    (richer := hb.load(tmp_path / "half")).llm.budget = None
    assert richer.run(3).metrics["step"][-1] == 5


@pytest.mark.parametrize("schedule", ["simultaneous", "event"])
def test_after_a_failed_call_only_that_one_is_made_again(
    llm_server, schedule, tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    llm_server.latency = 0.02, 0.05
    llm_server.rule = lambda seen: seen.prompt.startswith("Talker#0 2 None a") and failure(400)
    with pytest.raises(hb.CallError, match="400") as caught:
        (model := Forum(seed=1, schedule=schedule)).run(3)
    assert model.results_so_far().events[Choice]["step"].max() == 1
    (rescued,) = tmp_path.glob("*/calls.db")  # as the run had no store
    assert str(rescued) in caught.value.__notes__[-1]
    llm_server.rule = lambda seen: None
    calls = ran(schedule=schedule, calls=rescued).results_so_far().calls
    assert len(llm_server.seen) == len(calls) + 1


def test_the_progress_line_counts_unusable_answers(llm_server, capsys):
    llm_server.rule = lambda seen: said("Hm")
    Forum(size=1).run(1, progress=True)
    assert "8 calls (6 with no usable answer)" in capsys.readouterr().err


def test_the_progress_line_counts_calls_tokens_and_replays(llm_server, tmp_path, capsys):
    ran(steps=1, calls=tmp_path / "calls.db")
    Forum(seed=1, calls=tmp_path / "calls.db").run(2, progress=True)
    line = f"step 2 of 2, 32 calls, {llm_server.tokens:,} tokens, 50% replayed, done"
    assert line in capsys.readouterr().err


def test_requests_go_out_in_the_order_of_asking(llm_server):
    class Queue(hb.Model):
        async def step(self):
            llm = hb.LanguageModel("mock", max_concurrency=1)
            await asyncio.gather(*(llm.ask(str(nth)) for nth in range(9)))

    Queue().run(1)
    assert all(a.prompt < b.prompt for a, b in pairwise(llm_server.seen))
