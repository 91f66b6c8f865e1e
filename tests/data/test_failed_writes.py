"""Writes that fail or are cut short: a folder holds one run, and no row is lost."""

import http.server
import itertools
import os
import pickle
import re
import shutil
import tempfile
import threading
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlparse

import polars as pl
import pytest
from sweep_models import Walk
from test_streaming import Market, assert_same
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.data import archive, retries
from hubbub.data.storage import LocalFolder
from hubbub.experiments import storage

SAMPLE = Path(__file__).parents[1] / "samples" / "results-3"


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.setattr(retries, "PAUSES", (0, 0))
    monkeypatch.setattr(archive, "VALUES_A_CHUNK", 150)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def locked(monkeypatch):
    """The names of files that can be neither replaced nor deleted, as on Windows."""
    names = set()

    def guarded(real, place):
        def call(*paths, **options):
            if Path(paths[place]).name in names and Path(paths[place]).parent.name == "out":
                raise PermissionError(13, "Access is denied")
            return real(*paths, **options)

        return call

    monkeypatch.setattr(os, "replace", guarded(os.replace, 1))
    monkeypatch.setattr(os, "unlink", guarded(os.unlink, 0))
    return names


def contents(folder):
    """Those of the traced messages hold the clock's time."""
    files = [each for each in folder.iterdir() if each.name != "manifest.json"]
    return {it.name: None if "messages" in it.name else it.read_bytes() for it in files}


def hubbub(words):
    return CliRunner().invoke(app, words.split())


def test_wherever_a_write_is_cut_the_folder_holds_one_whole_run(out, tmp_path, monkeypatch):
    Market(seed=1).run(9, out=out, csv=True)
    (out / "checkpoint.hubbub").write_text("of the first run")
    cuts = []

    def cutting(real):
        def call(*paths, **options):
            cuts.append(shutil.copytree(out, tmp_path / str(len(cuts)), copy_function=os.link))
            return real(*paths, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, cutting(getattr(os, name)))
        Market(seed=2).run(5, out=out, csv=True, overwrite=True)
    seen = {}
    for cut in cuts:
        found = hb.Results.load(cut)
        seed, steps = key = found.manifest["seed"], found.manifest["steps"]
        if key not in seen:
            seen[key] = Market(seed=seed).run(steps)
        assert_same(found, seen[key])
        assert seed == 1 or not (cut / "checkpoint.hubbub").exists()
    assert list(seen) == [(1, 9), (2, 3), (2, 5)]


def test_a_table_of_another_run_is_refused(out, tmp_path):
    Market(seed=1).run(1, out=out)
    Market(seed=2).run(1, out=tmp_path / "other")
    shutil.copy(tmp_path / "other" / "agents.parquet", out)
    with pytest.raises(hb.InputError, match=r"agents\.parquet has changed"):
        hb.Results.load(out)


def test_a_folder_loads_while_its_run_writes_there(out, monkeypatch):
    model, read = Market(seed=1), LocalFolder.read
    model.run(0, out=out)

    def overtaken(folder, name):
        if name == "agents.parquet" and not model.steps:
            monkeypatch.undo()
            model.run(1)
        return read(folder, name)

    monkeypatch.setattr(LocalFolder, "read", overtaken)
    assert_same(hb.Results.load(out), Market(seed=1).run(1))


def test_a_run_does_not_go_on_in_a_folder_that_another_has_taken(out):
    first = Market(seed=1)
    first.run(1, out=out)
    second = Market(seed=2).run(1, out=out, overwrite=True)
    with pytest.raises(hb.InputError, match="already holds results"):
        first.run(0)
    assert_same(hb.Results.load(out), second)
    first.run(0, out=out, overwrite=True)
    assert_same(hb.Results.load(out), Market(seed=1).run(1))


@pytest.mark.parametrize("name", ["metrics.csv", "agents.parquet", "manifest.json"])
def test_a_file_that_is_open_for_a_while_costs_one_warning(name, locked, out, tmp_path):
    def lock(model):
        locked.add(name) if model.steps < 10 else locked.clear()

    Market(seed=2).run(20, out=out, csv=True)
    with pytest.warns(UserWarning, match="Access is denied.*run goes on") as heard:
        Market(seed=1).run(14, until=lock, out=out, csv=True, overwrite=True)
    Market(seed=1).run(14, out=tmp_path / "calm", csv=True)
    assert (len(heard), contents(out)) == (1, contents(tmp_path / "calm"))
    assert_same(hb.Results.load(out), Market(seed=1).run(14))


def test_a_copy_that_stays_open_is_named_and_catches_up_later(locked, out):
    model = Market(seed=1)
    model.run(0, out=out, csv=True)
    locked.add("metrics.csv")
    with pytest.warns(UserWarning, match=r"metrics\.csv.*out of date"):
        results = model.run(7)
    assert_same(hb.Results.load(out), results)
    locked.clear()
    model.run(0)
    steps = pl.concat(pl.read_csv(file)["step"] for file in sorted(out.glob("metrics*.csv")))
    assert (steps.to_list(), list(out.glob(".*"))) == ([*range(8)], [])


@pytest.mark.filterwarnings("ignore:.*run goes on")
def test_when_the_last_write_fails_the_error_has_the_results(locked, out):
    model = Market(seed=1)
    model.run(4, out=out)
    locked.add("manifest.json")
    with pytest.raises(hb.HubbubError, match="Access is denied") as caught:
        model.run(8)
    assert_same(caught.value.results, Market(seed=1).run(12))
    assert_same(hb.Results.load(out), Market(seed=1).run(4))


WEALTH = "run wealth --seed 1 --set population=5 --steps 6"


def test_the_command_puts_elsewhere_what_its_folder_will_not_take(locked, out):
    locked.add("manifest.json")
    done = hubbub(f"{WEALTH} --out {out}")
    rescued = hb.Results.load(re.search(r"All rows are in (\S+)", done.stderr)[1])
    assert (done.exit_code, rescued.metrics["step"].to_list()) == (1, [*range(7)])


def test_a_periodic_checkpoint_that_fails_is_made_later(locked, out, monkeypatch):
    write = archive.Archive.write

    def lock_until_step_4(self, manifest, is_final):
        locked.add("checkpoint.hubbub") if manifest["steps"] < 4 else locked.clear()
        write(self, manifest, is_final)

    monkeypatch.setattr(archive.Archive, "write", lock_until_step_4)
    with pytest.warns(UserWarning, match=r"checkpoint\.hubbub.*run goes on"):
        done = hubbub(f"{WEALTH} --out {out} --checkpoint-every 1")
    assert (done.exit_code, hb.load(out).steps) == (0, 6)


def test_a_run_whose_global_rules_out_checkpoints_goes_on(out, tmp_path):
    (tmp_path / "ticket.py").write_text(
        "import itertools, hubbub as hb\nIDS = itertools.count()\n"
        "class Desk(hb.Model):\n    def step(self): self.memory['last'] = next(IDS)\n"
    )
    with pytest.warns(UserWarning, match="without checkpoints. The global IDS") as warned:
        hubbub(f"run {tmp_path / 'ticket.py'} --steps 4 --out {out} --checkpoint-every 1")
    assert (len(warned), hb.Results.load(out).memory) == (1, {"last": 3})


@pytest.mark.parametrize("has_results", [False, True])
def test_resuming_before_the_first_checkpoint_says_so(has_results, out):
    hubbub(f"{WEALTH} --out {out}") if has_results else out.mkdir()
    assert "holds no checkpoint" in hubbub(f"run wealth --resume {out}").stderr


# S3.


class Bucket(http.server.BaseHTTPRequestHandler):
    """As much of S3 as a folder needs. `server.is_down()` makes it answer 503."""

    def answer(self):
        url, files = urlparse(self.path), self.server.files
        key = unquote(url.path).removeprefix("/runs").lstrip("/")
        given, status, body = self.rfile.read(int(self.headers["Content-Length"] or 0)), 200, b""
        if self.server.is_down():
            status = 503
        elif self.command == "PUT":
            files[key] = given
        elif self.command == "DELETE":
            files.pop(key, None)
        elif key:
            status, body = (200, files[key]) if key in files else (404, b"")
        else:
            prefix = parse_qs(url.query)["prefix"][0]
            found = [(name, len(it)) for name, it in files.items() if name.startswith(prefix)]
            entry = "<Contents><Key>{}</Key><Size>{}</Size></Contents>".format
            body = (
                f"<ListBucketResult>{''.join(itertools.starmap(entry, found))}</ListBucketResult>"
            )
            body = body.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *details):
        pass


@pytest.fixture
def s3(monkeypatch):
    pytest.importorskip("boto3")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.files, server.is_down, server.block_on_close = {}, lambda: False, False
        settings = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret", "MAX_ATTEMPTS": "1"}
        settings |= {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
        settings["ENDPOINT_URL"] = f"http://127.0.0.1:{server.server_port}"
        for name, value in settings.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_run_outlasts_a_busy_server(s3):
    model = Market(seed=1)
    s3.is_down = lambda: 2 <= model.steps < 7
    with pytest.warns(UserWarning, match="503.*run goes on"):
        model.run(8, out="s3://runs/one")
    assert_same(hb.Results.load("s3://runs/one"), Market(seed=1).run(8))
    assert not [name for name in s3.files if "/." in name]


def test_wherever_an_upload_is_cut_the_bucket_holds_one_whole_run(s3, tmp_path):
    runs, cuts = {seed: Market(seed=seed).run(seed) for seed in (1, 2)}, []
    runs[1].save("s3://runs/one")
    s3.is_down = lambda: cuts.append(dict(s3.files))
    runs[2].save("s3://runs/one", overwrite=True)
    seeds = []
    for number, (files, _) in enumerate(itertools.groupby(cuts)):
        (folder := tmp_path / str(number)).mkdir()
        for name, content in files.items():
            (folder / name.removeprefix("one/")).write_bytes(content)
        seeds.append((found := hb.Results.load(folder)).manifest["seed"])
        assert_same(found, runs[seeds[-1]])
    assert (seeds, {*seeds}) == (sorted(seeds), {1, 2})


# Events.


def event(name, module="shop"):
    return type(name, (hb.Event,), {"__annotations__": {"number": int}, "__module__": module})


def logged(classes, **options):
    model = hb.Model(seed=1)
    for _ in range(2):  # so that there are sealed parts
        for number, cls in enumerate(classes):
            for _ in range(20):
                model.log(cls(number))
        results = model.run(1, **options)
    return results


EVENTS = [event("Sale"), event("Sale", "bank"), event("SALE"), event("a/b c.d~2"), event("बिक्री")]


def test_each_class_of_event_has_its_own_rows_and_its_own_file(out):
    results = logged(EVENTS, out=out)
    names = [each.name.casefold() for each in out.iterdir()]
    assert len(names) == len(set(names))
    again = pickle.loads(pickle.dumps(results))
    for found in (results, hb.Results.load(out), again, hb.Results.load(SAMPLE)):
        rows = [found.events[cls]["number"].to_list() for cls in EVENTS]
        assert rows == [[number] * 40 for number in range(5)]
        assert found.events["Sale"]["number"].to_list() == ([0] * 20 + [1] * 20) * 2
        assert list(found.events) == ["Sale", "SALE", "a/b c.d~2", "बिक्री"]


def test_classes_that_one_function_made_are_told_apart_or_refused(out):
    def define():
        class Note(hb.Event):
            number: int

        return Note

    one, other, unused = define(), define(), define()
    results = logged([one, other], out=out)
    assert [{*results.events[cls]["number"]} for cls in (one, other, unused)] == [{0}, {1}, set()]
    with pytest.raises(hb.InputError, match="Several classes called Note"):
        hb.Results.load(out).events[one]


# Sweeps.


def sweep(out, **options):
    usual = {"replicates": 4, "seed": 1, "processes": 0, "progress": False}
    return hb.sweep(Walk, out=out, **usual | options)


@pytest.fixture
def failing_log(monkeypatch):
    """Has a sweep's log take only some bytes of the writes whose numbers are given."""

    def fail(numbers):
        begin, count = storage.ExperimentFolder.__init__, itertools.count()

        class Log:
            def __init__(self, file):
                self.file, self.fileno = file, file.fileno

            def write(self, line):
                if next(count) not in numbers:
                    return self.file.write(line)
                self.file.write(line[:20])
                raise OSError(28, "No space left on device")

        def begin_and_wrap(self, *arguments):
            begin(self, *arguments)
            self._log = Log(self._log)

        monkeypatch.setattr(storage.ExperimentFolder, "__init__", begin_and_wrap)

    return fail


def test_a_sweeps_log_catches_up(failing_log, out):
    failing_log(range(1, 5))
    with pytest.warns(UserWarning, match="No space left.*goes on"):
        sweep(out)
    assert hb.Study.load(out).metrics.equals(sweep(None).metrics)


@pytest.mark.filterwarnings("ignore:.*run goes on")
def test_runs_that_a_sweeps_log_will_not_take_are_put_elsewhere(failing_log, out):
    failing_log(range(1, 99))
    with pytest.raises(hb.HubbubError, match="No space left") as caught:
        sweep(out)
    rescued = hb.Study.load(re.search(r"runs are in (\S+)", str(caught.value))[1])
    assert rescued.metrics.equals(sweep(None).metrics)
    assert hb.Study.load(out).missing == 3


def test_a_sweep_names_a_copy_that_stays_open(locked, out):
    sweep(out, csv=True)
    locked.add("runs.csv")
    with pytest.warns(UserWarning, match=r"runs\.csv is out of date"):
        assert sweep(out).missing == 0


def test_a_sweeps_folder_keeps_no_table_of_an_earlier_one_and_takes_no_run(out):
    sweep(out, csv=True)
    (out / "runs.log").unlink()
    (out / "indices.parquet").write_text("of the earlier one")
    sweep(out, seed=2)
    assert {it.stem for it in out.glob("*.parquet")} == {"runs", "metrics", "summary"}
    assert not list(out.glob("*.csv"))
    with pytest.raises(hb.InputError, match="of a sweep"):
        Market().run(1, out=out, overwrite=True)
