"""Results that go to a folder, here or on an S3 server, while a run goes on."""

import errno
import hashlib
import json
import os
import shutil
import socket
import subprocess
import time
import tracemalloc
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.data import archive, retries
from hubbub.examples.epidemic import DATA, Epidemic

SAMPLE = Path(__file__).parents[1] / "samples" / "results-2"


class Sale(hb.Event):
    price: float


class Trader(hb.Agent):
    cash: float = 0.0

    def step(self):
        self.cash += self.random.random()
        if self.id == 0:
            self.log(Sale(self.cash))
            self.send(self, "tick")

    def receive(self, message):
        pass


class Market(hb.Model):
    record = ["Trader.cash"]
    trace_messages = True
    traders: int = hb.param(10)

    def setup(self):
        self.add_many(Trader, self.traders)

    @hb.metric
    def drift(self):
        return self.steps if self.steps < 8 else self.steps / 2  # an int, and later a float


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(archive, "VALUES_A_CHUNK", 150)


def assert_same(found, expected):
    assert found.metrics.equals(expected.metrics)
    assert found.agents.equals(expected.agents)
    assert found.events[Sale].equals(expected.events[Sale])
    assert found.messages.drop("wall_time").equals(expected.messages.drop("wall_time"))


@pytest.mark.parametrize("every", [1, 4])
def test_streamed_results_equal_those_kept_in_memory(engine, every, small_parts, tmp_path):
    kept, streamed = (Market(seed=1, engine=engine, record_every=every) for _ in range(2))
    early, early_kept = streamed.run(9, out=tmp_path), kept.run(9)
    assert_same(hb.Results.load(tmp_path), early_kept)
    late, late_kept = streamed.run(14), kept.run(14)
    assert len(list(tmp_path.glob("agents*.parquet"))) > 2
    for found, expected in ((early, early_kept), (late, late_kept)):
        assert_same(found, expected)
    assert_same(loaded := hb.Results.load(tmp_path), late_kept)
    assert loaded.manifest["fingerprint"] == kept.fingerprint()
    assert pl.read_parquet(tmp_path / "agents*.parquet").equals(late_kept.agents)


def test_memory_stays_flat(monkeypatch, tmp_path):
    monkeypatch.setattr(archive, "VALUES_A_CHUNK", 60_000)

    def peak(steps, **options):
        model = Market(seed=1, engine="compiled", traders=5000)
        tracemalloc.start()
        try:
            model.run(steps, **options)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(5, out=tmp_path / "warm")
    assert peak(100, out=tmp_path / "long") < 1.5 * peak(10, out=tmp_path / "short") < peak(100) / 2


def test_the_manifest_has_the_hashes_of_source_and_inputs(tmp_path):
    Epidemic(seed=1).run(2, out=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    files = [DATA.parent / "epidemic.py", DATA / "people.csv", DATA / "contacts.csv"]
    found = [each["sha256"] for each in manifest["sources"].values()]
    found += manifest["inputs"].values()
    assert found == [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


def test_another_runs_results_are_replaced_only_when_asked(small_parts, tmp_path):
    expected = Market(seed=1).run(20, out=tmp_path)
    with pytest.raises(hb.HubbubError, match="overwrite=True"):
        Market(seed=2).run(1, out=tmp_path)
    assert_same(hb.Results.load(tmp_path), expected)
    stale = hb.Results.load(tmp_path)
    expected = Market(seed=2).run(1, out=tmp_path, overwrite=True)
    assert_same(hb.Results.load(tmp_path), expected)
    assert not list(tmp_path.glob("*.part*"))
    with pytest.raises(hb.HubbubError, match="has changed since"):
        stale.agents.head()


@pytest.mark.filterwarnings("ignore:.*run goes on")
def test_a_full_disk_leaves_the_earlier_rows_and_loses_none(small_parts, monkeypatch, tmp_path):
    def no_room(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(retries, "PAUSES", ())
    model = Market(seed=1)
    model.run(7, out=tmp_path)
    with monkeypatch.context() as patch, pytest.raises(hb.HubbubError, match="No space left"):
        patch.setattr(os, "fsync", no_room)
        model.run(20)
    assert_same(hb.Results.load(tmp_path), Market(seed=1).run(7))
    assert not list(tmp_path.glob(".*"))
    model.run(27 - model.steps)
    assert_same(hb.Results.load(tmp_path), Market(seed=1).run(27))


def test_a_sealed_part_that_is_cut_short_is_named_at_once(small_parts, tmp_path):
    Market().run(20, out=tmp_path)
    (tmp_path / "agents.part00001.parquet").write_bytes(b"PAR1")
    with pytest.raises(hb.HubbubError, match=r"agents\.part00001\.parquet: it is missing or cut"):
        hb.Results.load(tmp_path)


def test_a_checkpoint_needs_nothing_of_the_folder_that_its_rows_went_to(small_parts, tmp_path):
    model = Market(seed=1)
    model.run(12, out=tmp_path / "first")
    model.save(tmp_path / "saved")
    shutil.rmtree(tmp_path / "first")
    hb.load(tmp_path / "saved").run(5, out=tmp_path / "second")
    assert_same(hb.Results.load(tmp_path / "second"), Market(seed=1).run(17))


def test_csv_on_request_keeps_text_as_text(tmp_path):
    class Note(hb.Event):
        text: str
        spot: tuple[int, int]
        amount: int

    model = hb.Model()
    model.log(Note("=1+1", (1, 2), -3))
    model.run(0).save(tmp_path, csv=True)
    assert (tmp_path / "events-Note.csv").read_text().splitlines()[1] == '0,0.0,,\'=1+1,"[1, 2]",-3'


def csv_rows(folder):
    return pl.concat(map(pl.read_csv, sorted(folder.glob("agents*.csv")))).height


def test_csv_that_is_asked_for_late_covers_the_earlier_parts(small_parts, tmp_path):
    model = Market(seed=1)
    model.run(12, out=tmp_path)
    assert model.run(3, csv=True).agents.height == csv_rows(tmp_path) == 160


def test_csv_files_are_kept_current_by_a_run_that_continues(small_parts, tmp_path):
    words = f"run wealth --record Giver.money --steps 2 --csv --checkpoint-every 2 --out {tmp_path}"
    assert CliRunner().invoke(app, words.split()).exit_code == 0
    hb.load(tmp_path).run(2, out=tmp_path)
    assert csv_rows(tmp_path) == 5000


def test_files_that_the_model_writes_to_its_folder_stay(tmp_path):
    class Tidy(Market):
        def run_finished(self):
            self.save(tmp_path / "checkpoint.hubbub")
            (tmp_path / "agents.csv").write_text("mine")

    Tidy().run(2, out=tmp_path)
    assert (hb.load(tmp_path).steps, (tmp_path / "agents.csv").read_text()) == (2, "mine")


def test_of_two_runs_begun_on_one_folder_the_later_to_write_is_refused(tmp_path):
    class Slow(Market):
        def run_finished(self):
            Market(seed=2).run(1, out=tmp_path)

    with pytest.raises(hb.InputError, match="already holds results"):
        Slow(seed=1).run(3, out=tmp_path)
    assert_same(hb.Results.load(tmp_path), Market(seed=2).run(1))


def test_a_run_clears_what_a_killed_one_was_writing(tmp_path):
    for name in (".0123456789abcdef.partial", ".notes.partial"):
        (tmp_path / name).touch()
    Market().run(1, out=tmp_path)
    assert [path.name for path in tmp_path.glob(".*")] == [".notes.partial"]


def test_csv_without_a_folder_is_refused():
    with pytest.raises(hb.InputError, match="need a folder"):
        Market().run(1, csv=True)


def test_results_of_format_2_load_whole():
    assert_same(hb.Results.load(SAMPLE), Market(seed=1).run(3))


@pytest.mark.parametrize("address", ["gs://bucket/run", Path("s3://bucket/run"), 7, ""])
def test_an_address_that_is_neither_kind_is_refused(address):
    with pytest.raises(hb.HubbubError, match="s3://"):
        Market().run(1, out=address)


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in listeners]
    for each in listeners:
        each.close()
    return ports


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS, the S3 server of these tests, is not installed")
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    keys = {"accessKey": "key", "secretKey": "secret"}
    user = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [user]}))
    services = [
        f"{s}.port{end}" for s in ("s3", "master", "volume", "filer") for end in ("", ".grpc")
    ]
    ports = dict(zip(services, free_ports(8), strict=True))
    command = ["weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", "-ip=127.0.0.1"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=16"]
    command += [
        "-s3.localSocket=s3.sock",
        "-filer.localSocket=filer.sock",
        "-volume.minFreeSpace=0",
    ]
    command += [f"-{name}={port}" for name, port in ports.items()]
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "ACCESS_KEY_ID": "key",
        "SECRET_ACCESS_KEY": "secret",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "MAX_ATTEMPTS": "1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        try:
            client, give_up = boto3.session.Session().client("s3"), time.monotonic() + 120
            while True:
                try:
                    if not client.list_buckets()["Buckets"]:
                        client.create_bucket(Bucket="runs")
                    client.put_object(Bucket="runs", Key="ready", Body=b"yes")
                    break
                except (BotoCoreError, ClientError):
                    assert server.poll() is None
                    assert time.monotonic() < give_up
                    time.sleep(0.2)
            yield "s3://runs"
        finally:
            server.kill()


@pytest.mark.long
def test_results_and_checkpoints_go_to_an_s3_server(bucket, small_parts, monkeypatch):
    model, expected = Market(seed=1), Market(seed=1).run(12)
    model.run(12, out=f"{bucket}/study/one")
    assert_same(hb.Results.load(f"{bucket}/study/one/"), expected)
    with pytest.raises(hb.HubbubError, match="already holds results"):
        expected.save(f"{bucket}/study/one")
    expected.save(f"{bucket}/study/one", overwrite=True)
    assert_same(hb.Results.load(f"{bucket}/study/one"), expected)

    model = Market(seed=1)
    model.run(5)
    model.save(f"{bucket}/day5.hubbub")
    assert_same(hb.load(f"{bucket}/day5.hubbub").run(7), expected)

    with pytest.raises(hb.HubbubError, match="s3://runs/study/two holds no whole results"):
        hb.Results.load(f"{bucket}/study/two")
    with pytest.raises(hb.HubbubError, match=r"s3://nowhere/run.*bucket does not exist"):
        Market().run(1, out="s3://nowhere/run")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(hb.HubbubError, match="SignatureDoesNotMatch"):
        Market().run(1, out=f"{bucket}/study/three")
