"""The column of dates in each table, and columns whose values are dates."""

import csv
import pickle
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

import hubbub as hb
from hubbub.data import archive
from hubbub.data.frames import date_column

START = date(2020, 2, 27)


def day(step):
    return START + timedelta(days=step)


class Sale(hb.Event):
    due: date | None


class Booking(hb.Event):
    date: str


class Never(hb.Event):
    size: int


class Clerk(hb.Agent):
    paid: date | None = None

    def step(self):
        self.paid = self.model.calendar.today if self.model.steps > 2 else None
        self.log(Sale(due=self.paid))
        self.log(Booking(date="soon"))
        self.send(self, "note")

    def receive(self, message):
        pass


class Shop(hb.Model):
    record, trace_messages = ("Clerk.paid",), True
    hours: int = hb.param(24)

    def setup(self):
        self.calendar = hb.Calendar(START, timedelta(hours=self.hours))
        self.add(Clerk())

    @hb.metric
    def week(self):
        return [self.calendar.today, None]


def check(results, steps):
    days = [day(step) for step in range(steps + 1)]
    paid = [None] * 3 + days[3:]
    assert results.metrics.select("date", "week").rows() == [(it, [it, None]) for it in days]
    assert results.agents.select("date", "paid").rows() == list(zip(days, paid, strict=True))
    assert results.events[Sale]["due"].to_list() == paid[1:]
    tables = {
        "step time date week": results.metrics,
        "step date id name class paid": results.agents,
        "step time date agent due": results.events[Sale],
        "step time log_date agent date": results.events[Booking],
        "step time date agent size": results.events[Never],
        "step time date wall_time": results.messages[:, :4],
    }
    for names, table in tables.items():
        assert table.columns == names.split()
        dates = table["log_date" if "log_date" in names else "date"]
        assert (dates.dtype, dates.to_list()) == (pl.Date, list(map(day, table["step"])))


def test_each_table_has_dates(engine, tmp_path):
    results = Shop(engine=engine).run(5)
    results.save(tmp_path)
    for each in (results, hb.Results.load(tmp_path), pickle.loads(pickle.dumps(results))):
        check(each, 5)


def test_chunks_and_their_csv_copies_have_dates(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "VALUES_A_CHUNK", 50)
    check(Shop(engine=engine).run(8, out=tmp_path, csv=True), 8)
    check(hb.Results.load(tmp_path), 8)
    assert (tmp_path / "metrics.part00002.csv").exists()
    row = next(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))
    assert (row["date"], row["week"]) == ("2020-02-27", '["2020-02-27", null]')


@pytest.mark.parametrize(("hours", "schedule"), [(6, "random"), (24, "event")])
def test_rows_inside_a_day_have_a_time(hours, schedule, tmp_path):
    class Slow(Clerk):
        def step(self):
            self.log(Sale(due=None))

    model = Shop(hours=hours, schedule=schedule, record=[])
    model.run(0)
    model.remove(next(iter(model.agents)))
    model.add(Slow())
    results = model.run(1, out=tmp_path, csv=True)
    first = datetime(2020, 2, 27) + timedelta(hours=hours)
    assert results.events[Sale]["date"].to_list() == [first]
    assert results.events[Never]["date"].dtype == results.messages["date"].dtype == pl.Datetime
    assert results.metrics["date"].dtype == (pl.Date if hours == 24 else pl.Datetime)
    assert f",{first}," in (tmp_path / "events-Sale.csv").read_text()


def test_the_column_rounds_as_python_does():
    start, step = datetime(2020, 1, 1), timedelta(days=365, microseconds=1)
    times = [0.5, 1.5, *(count / 7 for count in range(9000))]
    found = date_column(start, step, pl.Series(times))
    assert found.to_list() == [start + time * step for time in times]


def test_a_users_date_keeps_its_name_though_it_comes_late(tmp_path, monkeypatch):
    class Late(hb.Agent):
        @hb.metric
        def date(self):
            return "mine"

    class Own(Shop):
        def step(self):
            if self.steps == 6:
                self.add(Late())

        @hb.metric
        def date(self):
            return self.steps

    monkeypatch.setattr(archive, "VALUES_A_CHUNK", 20)
    for results in (Own().run(6), Own().run(6, out=tmp_path), hb.Results.load(tmp_path)):
        rows = results.metrics.select("calendar_date", "date").rows()
        assert rows == [(day(step), step) for step in range(7)]
        rows = results.agents.select("calendar_date", "date").rows()
        assert rows == [*((day(step), None) for step in range(7)), (day(6), "mine")]


NOON = datetime(2020, 2, 28, 12)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, START], [None, START]),
        ([START, NOON], [datetime(2020, 2, 27), NOON]),
        ([(), [NOON]], [[], [NOON]]),
        ([START, 5], ["2020-02-27", "5"]),
        ([NOON, "never"], ["2020-02-28 12:00:00", "never"]),
        ([NOON.replace(tzinfo=UTC), None], ["2020-02-28 12:00:00+00:00", None]),
    ],
)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_metric_of_dates_needs_no_calendar(values, expected, is_streamed, tmp_path, monkeypatch):
    class Plain(hb.Model):
        def step(self):
            pass

        @hb.metric
        def date(self):
            return values[min(self.steps // 2, 1)]

    monkeypatch.setattr(archive, "VALUES_A_CHUNK", 1)
    results = Plain().run(2, out=tmp_path if is_streamed else None)
    assert results.metrics.columns == ["step", "time", "date"]
    assert results.metrics["date"].to_list()[1:] == expected
    assert results.events[Never].columns == ["step", "time", "agent", "size"]


class Undated(hb.Model):
    @hb.metric
    def date(self):
        return "none"


def test_a_clusters_tables_have_dates(engine):
    with hb.Cluster(1) as cluster:
        cluster.add("shop", Shop(engine=engine))
        cluster.add("other", Undated())
        results = cluster.run(4)
    check(results["shop"], 4)
    rows = results.metrics.select("calendar_date", "date").rows()
    assert rows == [row for step in range(5) for row in ((day(step), None), (None, "none"))]
    assert results.messages["date"].to_list() == list(map(day, range(1, 5)))
