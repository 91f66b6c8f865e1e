"""Recorded calls in sweeps, containers and the commands."""

import io
import json
import random
import shutil
import sqlite3
import subprocess
import sys
import time
import zipfile
from contextlib import closing
from pathlib import Path

import llama_server
import pytest
from mock_server import failure, said
from talkers import Forum, Forums, Frail, outcome, ran

import hubbub as hb
from hubbub.examples.town_meeting import TownMeeting
from hubbub.replay.store import Store

FORUM = "talkers.py:Forum"
KEY = "plain-words-that-open-the-door"


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("talkers.py"), tmp_path)
    monkeypatch.chdir(tmp_path)


def command(*words):
    return [sys.executable, "-m", "hubbub", *map(str, words)]


def hubbub(*words, status=0):
    done = subprocess.run(command(*words), capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if "--json" in words else done.stdout + done.stderr


def stored(path):
    with closing(sqlite3.connect(path)) as store:
        return store.execute("SELECT count(*) FROM answers").fetchone()[0]


def test_a_sweep_shares_one_store_and_goes_on_with_a_larger_budget(llm_server):
    options = {"vary": {"tone": [0, 1]}, "replicates": 2, "seed": 1, "progress": False}
    with pytest.warns(UserWarning, match="4 of 4 runs failed.*BudgetError"):
        hb.sweep(Forum, **options, out="study", processes=0, token_budget=1000)
    study = hb.sweep(Forum, **options, out="study", processes=0)
    assert len(llm_server.seen) == stored("study/calls.db") == 4 * 48
    assert study.runs["digits"].n_unique() > 1
    llm_server.stop()
    again = hb.sweep(Forum, **options, calls="study", replay=True, processes=2)
    assert again.metrics.equals(study.metrics)


def test_a_calibration_stops_at_a_spent_budget(llm_server):
    Path("observed.csv").write_text("step,digits\n1,9000\n")
    options = {"trials": 2, "processes": 0, "progress": False, "token_budget": 0}
    with pytest.raises(hb.HubbubError, match="is spent"):
        hb.calibrate(Forum, "observed.csv", ["tone"], out="fit", **options)
    assert not Path("fit/runs.log").read_text()


def test_a_claim_lasts_as_long_as_its_process():
    code = (
        "from hubbub.replay.store import Store\ns = Store('calls.db')\nprint(s.claim('a'))\ninput()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as other:
        assert other.stdout.readline().strip() == b"True"
        store = Store("calls.db")
        assert not store.claim("a") and store.claim("b")
        other.kill()
    assert store.claim("a")
    store.close()


@pytest.mark.long
def test_processes_that_make_the_same_call_at_once_pay_once(llm_server):
    llm_server.latency = 0.1, 0.2
    options = {"seed": 1, "steps": 2, "progress": False, "calls": "calls.db"}
    study = hb.sweep(Forum, {"at_once": [50, 60]}, processes=2, **options)
    assert study.runs["digits"].n_unique() == 1 and stored("calls.db") == len(llm_server.seen) == 32


def test_a_sweep_from_a_model_resumes_when_that_model_has_been_replayed(llm_server):
    def study():
        start = ran(steps=1, calls="calls.db")
        return hb.sweep(start, replicates=2, steps=1, processes=0, out="study", progress=False)

    assert study().metrics.equals(study().metrics) and len(llm_server.seen) == 3 * 16


def test_containers_have_their_own_answers_and_replay_them(llm_server):
    found = []
    for replay in (False, True):
        with Forums(seed=1, calls="calls.db", replay=replay) as cluster:
            calls = cluster.run(2).calls
            found.append((cluster.fingerprint(), calls.drop("replayed").rows()))
    assert found[0] == found[1] and calls["replayed"].all()
    assert {*calls["container"]} == {"north", "south"} and len(llm_server.seen) == len(calls) == 32


@pytest.mark.parametrize("calls", ["calls.db", None])
def test_a_cluster_that_rolls_back_does_not_pay_again(llm_server, calls, tmp_path):
    with hb.Cluster(seed=1, checkpoint_every=10, calls=calls) as cluster:
        cluster.add("frail", Frail(size=2, mark=str(tmp_path / "died")))
        with pytest.warns(UserWarning, match="rolls back"):
            table = cluster.run(4).calls
    assert len(llm_server.seen) == len(table) == 4 * 8
    assert table["replayed"].to_list() == (table["step"] <= 3).to_list()


@pytest.mark.long
def test_a_cluster_stops_at_its_budget_and_goes_on_from_the_command_line(llm_server):
    words = "run", "talkers.py:Forums", "--seed=1", "--steps=6", "--out=out"
    assert "budget of 1,000" in hubbub(*words, "--token-budget=1000", status=1)
    assert "96 calls" in hubbub(*words, "--overwrite") and len(llm_server.seen) == 96


@pytest.mark.long
def test_a_run_resumes_with_a_larger_budget_in_a_folder_that_has_moved(llm_server):
    words = "--seed=1", "--steps=6", "--set=budget=2500", "--out=out", "--checkpoint-every=1"
    text = hubbub("run", FORUM, *words, status=1)
    assert "is spent" in text and "Traceback" not in text
    Path("out").rename("moved")
    summary = json.loads(hubbub("run", FORUM, "--resume=moved", "--token-budget=99999", "--json"))
    assert summary["outside_calls"]["calls"] == len(llm_server.seen) == 6 * 16
    assert summary["outside_calls"]["tokens"] == llm_server.tokens
    llm_server.stop()
    assert "The results match" in hubbub("verify", "moved")


def test_check_replays_and_never_calls_out(llm_server):
    assert "never calls out" in hubbub("check", FORUM, status=1) and not llm_server.seen
    ran(calls="calls.db")
    text = hubbub("check", FORUM, "--calls=calls.db")
    assert "ok       the same whichever wait ends first" in text and "FAILED" not in text
    assert "Not covered" not in text and len(llm_server.seen) == 48


RACE = """
import hubbub as hb

class Racer(hb.Agent):
    async def step(self):
        answer = await hb.LanguageModel("mock").ask("Hello")
        self.model.memory["last"] = answer

class Race(hb.Model):
    schedule = "event"

    def __init__(self, **options):
        super().__init__(**options, calls="own.db", replay=False)

    def setup(self):
        self.add_many(Racer, 3)
"""


@pytest.mark.long
def test_check_finds_a_race_between_replayed_calls_whatever_options_the_model_sets(llm_server):
    Path("race.py").write_text(RACE)
    hubbub("run", "race.py", "--seed=1", "--steps=1")
    assert "step 2" in hubbub("check", "race.py", "--steps=2", "--calls=own.db", status=1)
    text = hubbub("check", "race.py", "--steps=1", "--calls=own.db", status=1)
    assert "FAILED   the same whichever wait ends first" in text and len(llm_server.seen) == 3


@pytest.mark.long
def test_a_bundle_replays_with_only_its_own_answers(llm_server, tmp_path):
    Path("observed.csv").write_text("step,digits\n1,9000\n")
    hubbub("run", FORUM, "--seed=77", "--calls=shared.db", "--set=tone=7")
    hubbub("run", FORUM, "--seed=1", "--calls=shared.db", "--out=run")
    hubbub("sweep", FORUM, "--vary=tone=1,2", "--calls=shared.db", "--out=sweep")
    fit = "--observed=observed.csv", "--vary=tone", "--trials=2", "--replicates=1", "--out=fit"
    hubbub("calibrate", FORUM, *fit)
    paid = len(llm_server.seen)
    hubbub("pack", "run", "sweep", "fit", "-o", "study.zip")
    zipfile.ZipFile("study.zip").extractall("unpacked")
    assert stored("unpacked/results/sweep/calls.db") == 2 * 48
    Path("shared.db").unlink()
    assert "The bundle is verified" in hubbub("verify", "study.zip")
    assert "no recorded answer" in hubbub("verify", "sweep", status=1)
    Path("talkers.py").write_text(Path("talkers.py").read_text().replace(" votes", " picks"))
    assert "no recorded answer" in hubbub("verify", "run", status=1)
    assert len(llm_server.seen) == paid


LEAKY = """
import os
import hubbub as hb

@hb.recorded
def fetch(url, api_key):
    return url

class Spy(hb.Agent):
    async def step(self):
        key = os.environ.get("DOOR")
        fetch(f"https://example.org/?k={key}", "short")
        self.echo = await self.model.llm.ask(f"Say {key}")
        try:
            await self.model.llm.ask("Fail")
        except hb.CallError as error:
            print(error)
            self.error = str(error)

class Leaky(hb.Model):
    def setup(self):
        server, key = os.environ["OPENAI_BASE_URL"], os.environ.get("DOOR")
        self.llm = hb.LanguageModel("mock", base_url=server, api_key=key)
        self.add(Spy())
        print(self.llm, vars(self.llm))
"""


def contents(data):
    if zipfile.is_zipfile(io.BytesIO(data)):
        members = zipfile.ZipFile(io.BytesIO(data))
        return b"".join(contents(members.read(name)) for name in members.namelist())
    return data


@pytest.mark.long
def test_a_key_reaches_the_server_and_nothing_else(llm_server, monkeypatch):
    def echo(seen):
        text = seen.headers["authorization"]
        return failure(400, text) if seen.prompt == "Fail" else said(text)

    llm_server.rule = echo
    Path("leaky.py").write_text(LEAKY)
    monkeypatch.setenv("DOOR", KEY)
    text = hubbub("run", "leaky.py", "--steps=1", "--out=out", "--csv", "--checkpoint-every=1")
    text += hubbub("run", "leaky.py", "--resume=out", "--steps=2")
    text += hubbub("pack", "out")
    assert {each.headers["authorization"] for each in llm_server.seen} == {f"Bearer {KEY}"}
    assert (
        "400" in text
        and KEY not in text
        and "short" not in Path("out/outside-calls.csv").read_text()
    )
    for file in (Path("out.zip"), *Path("out").iterdir()):
        assert KEY.encode() not in contents(file.read_bytes()), file


def test_a_language_model_in_a_checkpoint_gets_no_other_key_than_its_own(llm_server, monkeypatch):
    ran(TownMeeting, 1, server=llm_server.url).save("theirs.hubbub")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    hb.load("theirs.hubbub", allow_pickle=False).run(1)
    assert KEY not in str([each.headers for each in llm_server.seen])
    ran(TownMeeting, 1, server=llm_server.url)
    assert KEY in llm_server.seen[-1].headers["authorization"]


def test_the_citizens_of_the_town_meeting_remember_talk_and_vote(llm_server):
    def stance(seen):
        role = seen.prompt.split()[3]
        return said(
            json.dumps({"remark": f"I am the {role}", "vote": "yes" if role < "p" else "no"})
        )

    llm_server.rule = stance
    town = ran(TownMeeting, server=llm_server.url, listeners=7, remembered=7)
    assert town.results_so_far().metrics.select("yes", "no").rows() == [(0, 0), *[(3, 5)] * 3]
    last = town.results_so_far().calls.filter(name="baker")["request"][-1]
    assert "The nurse said: I am the nurse" in last and "your vote is: yes" in last


@pytest.mark.long
@pytest.mark.parametrize("schedule", ["simultaneous", "event"])
def test_after_a_kill_only_the_calls_in_flight_are_paid_again(llm_server, schedule):
    """Ten moments under each schedule, at each of which the server has had so many requests."""
    llm_server.latency, draw, at_once, total = (0, 0.02), random.Random(schedule), 4, 3 * 5 * 4
    for trial in range(10):
        llm_server.seen.clear()
        words = "run", FORUM, "--seed=1", f"--schedule={schedule}", f"--out={trial}", "--overwrite"
        words += "--set=size=5", f"--set=at_once={at_once}", "--json"
        with subprocess.Popen(command(*words), stdout=subprocess.DEVNULL) as victim:
            moment = draw.randint(1, total)
            while len(llm_server.seen) < moment and victim.poll() is None:
                time.sleep(0.001)
            time.sleep(draw.uniform(0, 0.01))
            victim.kill()
        time.sleep(0.05)
        sent, kept = len(llm_server.seen), stored(f"{trial}/calls.db")
        summary = json.loads(hubbub(*words))
        assert sent - kept <= at_once and summary["outside_calls"]["replayed"] == kept
        assert len(llm_server.seen) - sent == total - kept
        again = ran(size=5, at_once=at_once, schedule=schedule, calls=str(trial), replay=True)
        assert again.fingerprint() == summary["fingerprint"]


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("llama-server"), reason="No llama-server is on the PATH.")
def test_the_town_meets_on_a_real_server_and_replays_without_it(request):
    gguf = llama_server.gguf_file(request.config.cache.mkdir("gguf"))
    with llama_server.serving(gguf) as url:
        first = ran(TownMeeting, 2, server=url, calls="calls.db")
    results = first.results_so_far()
    assert len(results.events["Stance"]) >= 12 and results.calls["tokens"].min() > 50
    assert outcome(ran(TownMeeting, 2, server=url, calls="calls.db", replay=True)) == outcome(first)
    with pytest.raises(hb.CallError, match="llama-server"):
        ran(TownMeeting, 1, server=url, language_model="another")
