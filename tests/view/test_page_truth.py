"""What the live page shows is what the run's own tables hold, or else it says what is missing."""

import re

import pytest
from page_use import (
    download,
    eventually,
    expect,
    expect_arrows,
    expect_in_sight,
    expect_status,
    metric,
    page_of,
    press,
    step_to,
    touch,
    town_after,
    town_page,
    value_of,
    written,
)

from hubbub.cli.models import find_model_or_cluster
from hubbub.examples.traveller import Tour

pytestmark = pytest.mark.long  # each starts several processes

POINTS = """() => [...Bokeh.index].map(({model}) => model.renderers?.[0].data_source.data)
    .filter(Boolean).map(({x, y}) => [[...x], [...y]])[0] ?? [[], []]"""


def test_metrics_of_an_earlier_step_say_so_and_the_download_reaches_the_present(device, tmp_path):
    with town_page(device, "--record-every=2", "--steps=5") as page:
        step_to(page, 1, 2)
        expect(metric(page, "happy")).to_have_text(f"{town_after(2).happy():.6g}")
        step_to(page, 3)
        expect(metric(page, "happy")).to_have_text(f"at step 2: {town_after(2).happy():.6g}")
        expected = town_after(3, record_every=2).results_so_far().metrics
        assert download(page, tmp_path / "3").metrics.equals(expected)
        step_to(page, 4, 5)
        expect_status(page, "ended")
        assert download(page, tmp_path / "5").metrics["step"].to_list() == [0, 2, 4, 5]


def test_a_long_chart_keeps_its_extremes(device, tmp_path):
    code = """
        class Flicker(hb.Model):
            @hb.metric
            def odd(self):
                return 7 if self.steps == 1233 else self.steps % 2
    """
    with page_of(device, written(tmp_path, code), "--steps=5000", "--speed=max") as page:
        press(page, "Play")
        eventually(page, lambda: page.evaluate(POINTS)[0][-1:] == [5000])
        points = dict(zip(*page.evaluate(POINTS), strict=True))
    assert len(points) <= 1000 and points.pop(1233) == 7
    for start in range(0, 5000, 50):
        assert {y for x, y in points.items() if start <= x < start + 50} == {0, 1}


POST = """
    class Gossip(hb.Agent):
        def setup(self):
            self.send("all@all", f"hello from {self.model.container}")
            self.send("nobody@north", "lost") if self.model.container == "south" else None

        @hb.on("hello")
        def greet(self, message):
            self.reply(message, "welcome")

        @hb.on("welcome")
        def thank(self, message):
            self.send(f"ENV@{self.model.peers[0]}", "thanks")

    class Town(hb.Model):
        def setup(self):
            self.add_many(Gossip, 2)

        @hb.on("thanks")
        def nod(self, message):
            pass

        @hb.metric
        def now(self):
            return self.steps

    class Land(hb.Cluster):
        def setup(self):
            self.add("north", Town(trace_messages=True, record_every=2))
            self.add("south", Town(trace_messages=True, record_every=2))
"""


@pytest.mark.filterwarnings("ignore:In the container")
def test_a_clusters_diagram_is_its_trace(device, tmp_path):
    file = written(tmp_path, POST, "gossips.py")
    with find_model_or_cluster(str(file))(seed=1) as cluster:
        rows = cluster.run(4).messages.to_dicts()
    for row in rows:
        row["receiver"] += ", not delivered" * (row["content"] == "lost")
    with page_of(device, file, "--seed=1", "--steps=4") as page:
        expect(page.locator(".message")).to_have_count(sum(row["step"] == 0 for row in rows))
        for step in (1, 2, 3):
            step_to(page, step)
            expect_arrows(page, [row for row in rows if row["step"] <= step])
        assert download(page, tmp_path, "south").metrics["now"].to_list() == [0, 2, 3]
        step_to(page, 4)
        assert download(page, tmp_path, "south").metrics["now"].to_list() == [0, 2, 4]


def test_remote_messages_begins_with_its_ping(device):
    with page_of(device, "remote-messages") as page:
        expect(page.locator(".message title")).to_have_text(["ping@first → pong@other: ping"])


def test_a_traveller_is_where_the_metrics_count_it(device):
    with Tour(seed=1) as tour:
        counted = tour.run().metrics.filter(travellers=1)
    with page_of(device, "traveller", "--seed=1") as page:
        home = page.locator(".container", has=page.locator(".chip", has_text="traveller"))
        for step, container in counted.select("step", "container").rows():
            step_to(page, *[step] * (step > 0))
            expect(home.locator("h3")).to_have_text([container])
            expect(metric(page, f"travellers in {container}")).to_have_text("1")
            expect(page.locator("#roster h2")).to_have_text("7 agents")
            if step == 2:
                press(page, "traveller → hill")
                expect(page.locator("#agent")).to_contain_text("It was in home during this step")


def test_a_traveller_that_moves_in_the_last_step_is_counted_where_it_is_shown(device):
    with page_of(device, "traveller", "--seed=1", "--steps=2") as page:
        press(page, "Play")
        expect_status(page, "ended")
        expect(metric(page, "travellers in home")).to_have_text("1")
        page.reload()  # so that this is the picture from after the end
        expect(page.locator(".container").first).to_contain_text("traveller → hill")


UNEVEN = """
    import os, pathlib, time

    class Ticker(hb.Agent):
        def step(self):
            time.sleep(0.1 * (self.model.container == "slow"))
            crashed = pathlib.Path(__file__).with_name("crashed")
            if self.model.container == "frail" and self.model.steps == 4 and not crashed.exists():
                crashed.touch()
                os._exit(1)
            self.send(self, f"tick {self.model.steps}")

        def receive(self, message):
            pass

    class Room(hb.Model):
        def setup(self):
            self.add(Ticker())

        @hb.metric
        def now(self):
            return self.steps

    class Loose(hb.Cluster):
        def setup(self):
            self.add("quick", Room())
            self.add("slow", Room(), lockstep=False)

    class Frail(hb.Cluster):
        def __init__(self, **options):
            super().__init__(checkpoint_every=2, **options)

        def setup(self):
            self.add("frail", Room())
"""


def test_a_container_at_its_own_pace_is_shown_at_its_own_step(device, tmp_path):
    with page_of(device, f"{written(tmp_path, UNEVEN)}:Loose", "--speed=50") as page:
        card = page.locator(".container", has_text="slow")
        press(page, "Play")
        expect(card).to_contain_text(re.compile(r"at its step ([3-9]|\d\d)"))
        press(page, "Pause")

        def is_up_to_date():
            step = metric(page, "now in slow").locator("b").text_content()
            last = page.locator(".message title", has_text="@slow").last.text_content()
            return f"at its step {step}" in card.text_content() and last.endswith(f"tick {step}")

        page.locator("[name=agent]").select_option("Ticker#0@slow")
        eventually(page, is_up_to_date)


def test_a_recovery_is_told_of_and_takes_back_later_messages(device, tmp_path):
    with page_of(device, f"{written(tmp_path, UNEVEN)}:Frail") as page:
        step_to(page, 1, 2, 3, 2)
        expect(page.locator("#recovery")).to_contain_text("went back to a checkpoint")
        expect(page.locator(".message .label")).to_have_text(["tick 1", "tick 2"])
        step_to(page, 3, 4)
        expect(page.locator(".message .label")).to_have_text([f"tick {n}" for n in (1, 2, 3, 4)])


LATE = """
    class Clock(hb.Agent):
        def setup(self):
            for delay in (12341, 12344, 12344.001, 12344.002):
                self.send(self, "ring", delay=delay)

        @hb.on("ring")
        def ring(self, message):
            self.send("ghost" if self.model.time > 12344.0015 else hb.ENV, "pi 3.14159265358979")

    class Tower(hb.Model):
        schedule = "event"

        def setup(self):
            self.add(Clock(), name="clock")
            self.add(hb.Agent(), name="ghost").remove()

        @hb.on("pi")
        def hear(self, message):
            pass
"""


def test_times_and_numbers_are_exact_and_a_dead_letter_is_marked(device, tmp_path):
    with page_of(device, written(tmp_path, LATE), "--speed=max") as page:
        press(page, "Play")
        expect_status(page, "ended")
        times = [*["t 0"] * 4, "t 12341", "t 12344", "t 12344.001", "t 12344.002"]
        expect(page.locator(".message .time")).to_have_text(times)
        pi = "pi 3.14159265358979"
        labels = ["ring"] * 4 + [pi] * 3 + [f"not delivered: {pi}"]
        expect(page.locator(".message .label")).to_have_text(labels)
        expect(page.locator(".message.dead")).to_have_count(1)
        expect(page.locator("#mail > .note")).to_contain_text("1 message could not be delivered")
        touch(page.locator(".message.dead"))
        expect(page.locator("#message")).to_contain_text("Its receiver had been removed")


LONG = """
    STORY = " ".join(f"word{n}" for n in range(300))

    class Teller(hb.Agent):
        def __init__(self):
            super().__init__()
            self.story, self.numbers = STORY, list(range(200))

        def receive(self, message):
            pass

    class Library(hb.Model):
        def setup(self):
            self.memory.update({f"key{n}": n for n in range(70)})
            tellers = [self.add(Teller()) for _ in range(45)]
            for _ in range(12):
                self.send(tellers[44], STORY)
"""


def test_what_is_cut_has_a_sign_and_can_be_opened(device, tmp_path):
    def open_up(place):
        touch(place.get_by_role("button", name="show more"))

    story = " ".join(f"word{n}" for n in range(300))
    with page_of(device, written(tmp_path, LONG)) as page:
        for panel, rest, items, count in ("#values", 10, "tr", 70), ("#roster", 5, ".chip", 45):
            expect(page.locator(panel)).to_contain_text(f"… and {rest} more")
            open_up(page.locator(panel))
            expect(page.locator(f"{panel} {items}")).to_have_count(count)
            expect(page.locator(panel)).not_to_contain_text("…")
        touch(page.locator("#roster .chip").last)
        for name, whole in ("story", story), ("numbers", str(list(range(200)))):
            expect(value_of(page, name)).to_have_text(f"{whole[:240]}…show more")
            open_up(value_of(page, name))
            expect(value_of(page, name)).to_have_text(f"{whole}show less")
            touch(value_of(page, name).get_by_role("button"))
        expect(page.locator("#agent")).to_contain_text("The latest 10 of 12 messages")
        press(page, "Show its messages in the diagram")
        expect(page.locator("#mail-range")).to_have_text("Messages 1 to 12 of 12 that match")
        press(page, "Close the agent")
        expect(page.locator(".message .label").first).to_contain_text("…")
        touch(page.locator(".message").first)
        expect(page.locator("#message .text")).to_have_text(story)
        expect_in_sight(page.locator("#message h2"))


def test_a_rounded_number_has_a_sign_and_all_its_digits_can_be_shown(device, tmp_path):
    code = """
        class Bank(hb.Model):
            def setup(self):
                self.memory.update(third=1 / 3, large=1234567.89, whole=2.0)
    """
    with page_of(device, written(tmp_path, code)) as page:
        expect(page.locator("#values td")).to_have_text(["0.333333", "1234567.89", "2"])
        expect(page.locator("#values .rounded")).to_have_text(["0.333333"])
        touch(page.get_by_label("Show all digits"))
        expect(page.locator("#values td")).to_have_text([str(1 / 3), "1234567.89", "2"])
        expect(page.locator(".rounded")).to_have_count(0)


def test_the_legend_of_wolf_sheep_names_the_grass(device):
    with page_of(device, "wolf-sheep") as page:
        expect(page.locator("#legend")).to_contain_text("grass")
        expect(page.locator("#legend")).not_to_contain_text("countdown")
