"""A calendar's dates, against Python's own arithmetic."""

import copy
import warnings
from datetime import UTC, date, datetime, timedelta

import pytest

import hubbub as hb
from hubbub.core.engine import engine_of

START, STEP = datetime(2020, 2, 27, 3, 30), timedelta(hours=7, seconds=1)
CLOSING, SCHEDULES = date(2020, 3, 1), ["random", "sequential", "simultaneous", "event"]


def at(time):
    return START + time * STEP


def digits(now):
    return int(f"{now:%Y%m%d%H%M%S}{now.weekday()}")


class Counter(hb.Agent):
    """Reads only what needs no objects."""

    seen: int = 0
    total: int = 0
    closed: int = 0
    early: int = 0

    def step(self):
        calendar = self.model.calendar
        day = calendar.today.year * 10_000 + self.model.calendar.now.month * 100 + calendar.now.day
        time = calendar.now.hour * 10_000 + calendar.now.minute * 100 + calendar.now.second
        self.seen = (day * 1_000_000 + time) * 10 + self.model.calendar.now.weekday()
        self.total += self.seen % 1_000_003 + calendar.today.isoweekday()
        self.closed += self.model.calendar.today >= self.model.closing
        self.early += self.model.opening < calendar.now <= self.model.noon


class Town(hb.Model):
    calendar = hb.Calendar(START, step=STEP)
    closing: date = hb.param(CLOSING)

    def setup(self):
        self.opening, self.noon = at(1), at(4)
        self.add_many(Counter, 3)

    @hb.metric
    def hour(self):
        return sum(self.calendar.now.hour for _ in self.agents)


class Visit(hb.Event):
    day: date
    note: str


class Diarist(hb.Agent):
    first: date | None = None
    days: int = 0

    def setup(self):
        self.calendar = self.model.calendar

    def step(self):
        now = self.model.calendar.now
        self.last = now
        self.first = self.first or self.model.calendar.today
        self.days = (now - self.model.calendar.start).days
        self.is_late = self.calendar.today >= self.model.closing
        self.log(Visit(day=self.model.calendar.today, note=f"{now:%a %H:%M}"))


class Diary(hb.Model):
    closing: date = hb.param(CLOSING)
    start: datetime = hb.param(START)

    def setup(self):
        self.calendar = hb.Calendar(self.start, STEP)
        self.add_many(Diarist, 2)


def check_counters(model, steps, closing=CLOSING):
    moments = [at(step) for step in range(1, steps + 1)]
    total = sum(digits(now) % 1_000_003 + now.isoweekday() for now in moments)
    expected = digits(moments[-1]), total, sum(now.date() >= closing for now in moments), 3
    assert {(it.seen, it.total, it.closed, it.early) for it in model.agents} == {expected}


def check_diarists(model, steps):
    expected = at(1).date(), at(steps), (steps * STEP).days, at(steps).date() >= CLOSING
    assert {(it.first, it.last, it.days, it.is_late) for it in model.agents} == {expected}
    visits = model.results_so_far().events[Visit].select("day", "note").rows()
    moments = [at(step) for step in range(1, steps + 1) for _ in range(2)]
    assert visits == [(now.date(), f"{now:%a %H:%M}") for now in moments]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_turns_and_metrics_read_parts_of_the_date(engine, schedule):
    model = Town(engine=engine, schedule=schedule)
    hours = model.run(1300).metrics["hour"]
    check_counters(model, 1300)
    assert hours.to_list() == [3 * at(step).hour for step in range(1301)]
    if engine == "compiled":
        assert engine_of(model).linker.program.uses_objects == (schedule == "event")


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_turns_keep_log_and_format_dates(engine, schedule):
    model = Diary(engine=engine, schedule=schedule)
    model.run(12)
    check_diarists(model, 12)


@pytest.mark.parametrize(("cls", "check"), [(Town, check_counters), (Diary, check_diarists)])
@pytest.mark.parametrize("split", ["threads", "partitions"])
def test_threads_and_partitions_have_the_same_dates(engine, cls, check, split):
    model, whole = (
        cls(seed=1, schedule="simultaneous", **it) for it in ({"engine": engine, split: 2}, {})
    )
    with warnings.catch_warnings(action="error"):
        model.run(12)
    whole.run(12)
    check(model, 12)
    assert model.fingerprint() == whole.fingerprint()


class Annotated(Town):
    calendar: hb.Calendar = hb.Calendar(START, STEP)

    @hb.metric
    def day(self):
        return max(self.calendar.today for _ in self.agents)


@pytest.mark.parametrize("partitions", [1, 2])
def test_an_annotated_calendar_is_no_different(engine, partitions):
    model = Annotated(engine=engine, schedule="simultaneous", partitions=partitions)
    days = model.run(9).metrics["day"]
    check_counters(model, 9)
    assert days.to_list() == [at(step).date() for step in range(10)]


@pytest.mark.parametrize("cls", [Town, Diary])
def test_auto_compiles_it(cls):
    model = cls(engine="auto")
    model.run(2)
    assert model.engine == "compiled"


@pytest.mark.parametrize("start", ["0001-01-01", "1899-12-25", "1999-12-25", "9990-01-01 23:59:59"])
def test_models_of_one_class_can_have_other_dates(engine, start):
    model, first = Town(engine=engine), datetime.fromisoformat(start)
    model.calendar = hb.Calendar(start)
    model.run(800, until=lambda it: it.steps and check_seen(it, first + timedelta(it.steps)))
    assert model.steps == 800


def check_seen(model, now):
    assert next(iter(model.agents)).seen == int(f"{now.year}{now:%m%d%H%M%S}{now.weekday()}")


def test_a_date_that_the_model_changes_is_compared_as_it_is_now(engine):
    class Moving(Town):
        def step(self):
            for agent in self.agents:
                if self.calendar.today > self.closing:
                    self.closing = self.calendar.today + timedelta(days=2)
                agent.closed += self.calendar.today == self.closing

    model, closing, count = Moving(engine=engine), CLOSING, 0
    model.run(60)
    for day in (at(step).date() for step in range(1, 61)):
        closing = day + timedelta(days=2) if day > closing else closing
        count += day == closing
    assert (model.closing, model.agents.sum("closed")) == (closing, 3 * count)


def test_a_date_is_not_compared_with_a_datetime(engine):
    model = Town(engine=engine)
    model.run(1)
    model.noon = CLOSING
    with pytest.raises(TypeError, match=r"compare|not supported"):
        model.run(1)


def test_a_compiled_step_reads_the_date(engine):
    class Stepping(Town):
        weekends: int = 0

        def step(self):
            self.agents.activate()
            for _ in self.agents:
                self.weekends += self.calendar.now.weekday() >= 5

    model = Stepping(engine=engine)
    model.run(3000)
    assert model.weekends == 3 * sum(at(step).weekday() >= 5 for step in range(1, 3001))
    if engine == "compiled":
        assert Stepping.step in engine_of(model).linker.program.compiled


def test_events_have_fractions_of_a_step(engine):
    class Ticker(hb.Agent):
        def setup(self):
            self.send(self, "tick", delay=1 / 7)

        def receive(self, message):
            self.log(Visit(day=self.model.calendar.now, note=str(self.model.calendar.now.minute)))
            self.send(self, "tick", delay=1 / 7)

    class Clockwork(hb.Model):
        calendar = hb.Calendar(START, STEP)

        def setup(self):
            self.add(Ticker())

    rows = Clockwork(engine=engine, schedule="event").run(3).events[Visit]
    moments = [at(time) for time in rows["time"]]
    assert len(rows) > 19 and rows["day"].to_list() == rows["date"].to_list() == moments
    assert rows["note"].to_list() == [str(now.minute) for now in moments]


def test_dates_end_with_the_year_9999(engine):
    class Last(Town):
        calendar = hb.Calendar("9999-12-29")

        @hb.metric
        def hour(self):
            return 0

    with pytest.raises(hb.HubbubError, match="Time 3 is after the year 9999"):
        Last(engine=engine).run(5)
    model = hb.Model()
    model.calendar = Last.calendar
    assert model.run(3).metrics["date"].to_list()[2:] == [date.max, None]


@pytest.mark.parametrize(("cls", "check"), [(Town, check_counters), (Diary, check_diarists)])
def test_checkpoints_and_copies_have_their_own_clock(engine, cls, check, tmp_path):
    model = cls(seed=1, engine=engine)
    model.run(5)
    model.save(tmp_path / "five")
    others = [hb.load(tmp_path / "five"), copy.deepcopy(model)]
    for other in others:
        other.run(7)
        check(other, 12)
    assert (model.calendar.now, cls().steps) == (at(5), 0)
    model.run(7)
    assert {other.fingerprint() for other in others} == {model.fingerprint()}


def test_the_fingerprint_covers_the_calendar_however_it_is_given():
    class Typed(hb.Model):
        calendar: hb.Calendar = hb.Calendar("2020-03-01")

    class Declared(hb.Model):
        calendar: hb.Calendar
        hours: int = hb.param(24)

        def setup(self):
            self.calendar = hb.Calendar(date(2020, 3, 1), timedelta(hours=self.hours))
            del self.hours

    class Plain(hb.Model):
        calendar = hb.Calendar(datetime(2020, 3, 1))

    class Later(Plain):
        calendar = hb.Calendar("2020-03-02")

    models = [Typed(), Declared(), Plain(), Declared(hours=12), Later(), hb.Model()]
    for model in models:
        model.run(2)
    assert [model.calendar.today for model in models[:3]] == [date(2020, 3, 3)] * 3
    hashes = [model.fingerprint() for model in models]
    assert len({*hashes[:3]}) == 1 and len({*hashes}) == 4


def test_one_calendar_can_be_given_to_two_models():
    first, second, calendar = hb.Model(), hb.Model(), hb.Calendar("2020-03-01")
    first.calendar = calendar
    second.calendar = first.calendar
    first.run(2)
    assert (first.calendar.today.day, second.calendar.today.day) == (3, 1)
    for unowned in (calendar, Town.calendar):
        with pytest.raises(hb.HubbubError, match=r"Read model\.calendar"):
            _ = unowned.now
    assert (Town.calendar.start, Town.calendar.step) == (START, STEP)


def test_the_last_calendar_counts_until_the_setup_is_over(engine):
    class Twice(Town):
        def setup(self):
            super().setup()
            self.calendar = hb.Calendar("1999-01-01")
            self.alias = self.calendar

        def step(self):
            for _ in self.agents:
                if self.steps == 2:
                    self.calendar = hb.Calendar("2001-01-01")

    model = Twice(engine=engine)
    with pytest.raises(hb.HubbubError, match="fixed once it has been set up"):
        model.run(2)
    for other in (None, 5):
        with pytest.raises(hb.HubbubError, match="fixed once it has been set up"):
            model.calendar = other
    assert model.alias.today == model.calendar.today == date(1999, 1, 3)


def test_a_calendar_has_one_name_and_is_no_parameter():
    calendar = hb.Calendar("2020-03-01")
    with pytest.raises(hb.HubbubError, match="only under the name 'calendar'"):
        hb.Model().clock = calendar
    with pytest.raises(hb.HubbubError, match="only under the name 'calendar'"):
        type("Odd", (hb.Model,), {"clock": calendar})
    with pytest.raises(hb.HubbubError, match="Make its start the parameter"):
        type("Odd", (hb.Model,), {"calendar": hb.param(calendar)})


def test_a_users_own_calendar_stays_theirs(engine):
    class Reader(hb.Agent):
        def step(self):
            self.model.calendar += 1

    class Own(hb.Model):
        calendar = 5

        def setup(self):
            self.add(Reader())

    model = Own(engine=engine)
    assert model.run(2).metrics.columns == ["step", "time"] and model.calendar == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["March"], "as in 2020-03-01"),
        (["03/04/2020"], "day or its month first"),
        ([2020], "not 2020"),
        (["2020-03-01T00:00+01:00"], "has a time zone"),
        ([datetime(2020, 3, 1, tzinfo=UTC)], "no time zone"),
        ([START, 1], "positive timedelta"),
        ([START, timedelta(0)], "positive timedelta"),
        ([START, -STEP], "positive timedelta"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(hb.InputError, match=message):
        hb.Calendar(*arguments)
