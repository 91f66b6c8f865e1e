"""The live page's errors and status are in sight and true, and a run is not lost by mistake."""

import re
import signal
import sys

import psutil
import pytest
from page_use import (
    edit,
    eventually,
    expect,
    expect_end_as,
    expect_in_sight,
    expect_status,
    expect_step,
    metric,
    opened,
    page_of,
    press,
    step_to,
    town_after,
    town_page,
    type_in,
    written,
)

from hubbub.examples.wolf_sheep import WolfSheep

pytestmark = pytest.mark.long  # each starts several processes


def test_a_refusal_is_in_sight_at_its_field_and_only_where_it_was_typed(device):
    with (
        page_of(device, "wolf-sheep", "--seed=1", "--steps=3") as page,
        opened(device, page.address) as other,
    ):
        seed = type_in(page, "seed", "12,345")
        expect(page.locator("#refusal")).to_contain_text("A seed is a whole number")
        expect(seed).to_have_attribute("aria-invalid", "true")
        expect(page.locator("[aria-invalid=true]")).to_have_count(1)
        mark = page.get_by_text("Not applied. This run has 1.")
        for each in (page.locator("#refusal"), seed, mark):
            expect_in_sight(each)
        press(page, "Play")
        (model := WolfSheep(seed=1)).run(3)
        for each in (page, other):
            expect(each.locator("#fingerprint")).to_contain_text(
                f"{model.fingerprint()}, for seed 1"
            )
        expect(mark).to_be_visible()
        expect(other.locator("#refusal")).to_be_hidden()
        page.reload()
        expect(seed).to_have_value("1")
        expect(page.locator("#refusal, [aria-invalid=true]").locator("visible=true")).to_have_count(
            0
        )
        type_in(page, "last step", "soon")
        expect(page.locator("#refusal")).to_contain_text("The last step is a whole number")
        type_in(other, "seed", "12345")  # a new run puts every page right
        expect(seed).to_have_value("12345")
        expect(page.get_by_role("textbox", name="last step")).to_have_value("3")
        expect(page.locator("#refusal")).to_be_hidden()


def test_a_mistake_and_a_new_last_step_keep_the_run(device):
    with town_page(device, "--steps=4", "--speed=max") as page:
        step_to(page, 1, 2)
        size = type_in(page, "size", "abc")
        expect(size).to_have_attribute("aria-invalid", "true")
        type_in(page, "size", "10")
        expect(page.locator("#refusal")).to_be_hidden()
        expect(size).to_have_attribute("aria-invalid", "false")
        step_to(page, 3)
        type_in(page, "size", "010")  # the same number
        type_in(page, "last step", "6")
        step_to(page, 4, 5)
        expect_status(page, "paused")
        press(page, "Play")
        expect_end_as(page, town_after(6))
        type_in(page, "last step", "200")  # also once it has ended
        expect_status(page, "paused")
        expect(page.locator("#fingerprint")).to_be_hidden()
        step_to(page, 7)
        type_in(page, "last step", "3")
        expect(page.locator("#detail")).to_have_text("past the last step")
        expect_step(page, 7)
        type_in(page, "last step", "200")
        press(page, "Play")
        expect_end_as(page, town_after(200))


AVERAGING = """
    class Tally(hb.Model):
        total: float = 0.0

        def step(self):
            self.total += 1

        def run_finished(self):
            self.total /= self.steps

    class Tallies(hb.Cluster):
        def setup(self):
            self.add("only", Tally())
"""


@pytest.mark.parametrize("name", ["Tally", "Tallies"])
def test_a_later_last_step_gives_the_result_of_one_run_despite_an_end_hook(device, tmp_path, name):
    file = written(tmp_path, AVERAGING)
    with page_of(device, f"{file}:{name}", "--steps=2") as page:
        press(page, "Play")
        expect_status(page, "ended")
        for last_step in "124":
            type_in(page, "last step", last_step)
        expect_status(page, "paused")
        expect_step(page, 2)
        expect(page.locator("#values td")).to_have_text("2")
        press(page, "Play")
        expect(page.locator("#fingerprint")).to_have_text(re.compile(r"for seed \d+ at step 4$"))
        expect(page.locator("#values td")).to_have_text("1")
        edit(file, "+= 1", "+= 100")
        type_in(page, "last step", "6")
        expect(page.locator("#refusal")).to_contain_text("its code has changed")


def test_a_run_that_starts_does_not_overwrite_what_is_being_typed(device, tmp_path):
    code = """
        import pathlib, time

        class Slow(hb.Model):
            size: int = hb.param(1)

            def setup(self):
                self.memory["size"] = self.size
                while self.size == 50 and not pathlib.Path(__file__).with_name("go").exists():
                    time.sleep(0.02)
    """
    with page_of(device, written(tmp_path, code)) as page:
        size = type_in(page, "size", "50")
        expect_status(page, "starting")
        size.press("ControlOrMeta+a")
        size.press_sequentially("77")
        (tmp_path / "go").touch()
        expect(page.locator("#values td")).to_have_text("50")
        size.press_sequentially("7")
        size.press("Enter")
        expect(page.locator("#values td")).to_have_text("777")


BUGGY = """
    from helper import WORTH

    class Shop(hb.Model):
        stock: int = hb.param(3)
        rent: int = hb.param(5)

        def setup(self):
            self.grid = hb.Grid(5, 5)

        def step(self):
            self.memory["each"] = 12 / (2 - self.steps)

        @hb.metric
        def worth(self):
            return WORTH * self.stock
"""


def test_an_error_quotes_the_code_that_ran_and_reset_loads_the_edited_code(device, tmp_path):
    file, helper = written(tmp_path, BUGGY), written(tmp_path, "WORTH = 10", "helper.py")
    with page_of(device, file, "--steps=4", "--set=rent=5") as page:
        edit(file, "(2 - self.steps)", "(2 + self.steps)")
        expect(page.locator("#edited")).to_contain_text("model.py has changed")
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        assert page.has_touch or page.evaluate("scrollY") > 0
        press(page, "Play")
        expect(page.locator("#error summary")).to_contain_text("ZeroDivisionError")
        expect(page.locator("#error pre")).to_contain_text("12 / (2 - self.steps)")
        expect_in_sight(page.locator("#error"))

        edit(helper, "10", "10 +")
        press(page, "Reset")
        expect(page.locator("#refusal")).to_contain_text(re.compile("SyntaxError.*helper.py", re.S))
        expect_step(page, 2)

        edit(helper, "10 +", "100")
        expect(page.locator("#refusal")).to_be_hidden()
        edit(file, "hb.param(5)", "hb.param(6)")
        edit(file, "stock: int = hb.param(3)", "stock: int = hb.param(4); tax: int = hb.param(7)")
        press(page, "Reset")
        expect(metric(page, "worth")).to_have_text("400")
        for name, value in ("tax", "7"), ("rent", "5"):  # a value that was given stays
            expect(page.get_by_role("textbox", name=name)).to_have_value(value)
        press(page, "Play")
        expect_status(page, "ended")
        expect(page.locator("#alerts > :visible")).to_have_count(0)


def test_an_error_in_a_container_shows_only_the_users_lines(device, tmp_path):
    code = """
        class Clerk(hb.Agent):
            def step(self):
                self.divide(0)

            def divide(self, by):
                return 1 / by

        class Office(hb.Model):
            def setup(self):
                self.add(Clerk())

        class Firm(hb.Cluster):
            def setup(self):
                self.add("branch", Office())
    """
    with page_of(device, file := written(tmp_path, code)) as page:
        edit(file, "1 / by", "1 / (by + 1)")
        press(page, "Step")
        expect(page.locator("#error summary")).to_contain_text("ZeroDivisionError")
        text = page.locator("#error").text_content()
    assert re.findall(r'File "(.*)", line \d+, in (\w+)', text) == [
        (str(file), "step"),
        (str(file), "divide"),
    ]
    assert "container 'branch'" in text and "return 1 / by" in text


STATUSES = """() => {
    window.seen = [];
    const read = () => seen.push([document.querySelector("#status").textContent,
        getComputedStyle(document.querySelector("#middle")).opacity < 1]);
    const changes = {subtree: true, childList: true, attributes: true};
    new MutationObserver(read).observe(document.body, changes);
}"""


def test_the_page_says_that_it_compiles_and_fades_the_old_run(device, tmp_path, monkeypatch):
    monkeypatch.setenv("HUBBUB_CACHE_DIR", str(tmp_path))
    with town_page(device, "--steps=1000000", "--speed=2") as page:
        press(page, "Play")
        expect(page.locator("#step")).not_to_have_text("0")
        page.evaluate(STATUSES)
        page.get_by_label("engine").select_option("compiled")
        expect(page.locator("#notice")).to_contain_text("previous run")
        expect(page.locator("#notice")).to_be_hidden()
        expect_status(page, "playing")
        seen = page.evaluate("seen")
    assert ["compiling", True] in seen and seen[-1] == ["playing", False]


WAITING = """
    import asyncio, pathlib, time

    class Slow(hb.Model):
        def step(self):
            while not pathlib.Path(__file__).with_name(str(self.steps)).exists():
                time.sleep(0.02)
            if self.steps == 2:
                raise asyncio.CancelledError
"""


def test_a_slow_step_and_a_cancelled_one_are_not_called_paused_or_playing(device, tmp_path):
    with page_of(device, written(tmp_path, WAITING)) as page:
        press(page, "Step")
        expect_status(page, "stepping")
        expect(page.locator("#detail")).to_have_text(re.compile(r"in step 1 for \d+ s"))
        with opened(device, page.address, status="stepping") as late:
            expect(late.locator("#notice")).to_contain_text("when the model has finished this step")
            (tmp_path / "1").touch()
            expect_step(late, 1)
        expect_status(page, "paused")
        press(page, "Play")
        expect(page.locator("#detail")).to_contain_text("in step 2")
        (tmp_path / "2").touch()
        expect_status(page, "failed")
        expect(page.locator("#error")).to_contain_text("raise asyncio.CancelledError")


@pytest.mark.skipif(sys.platform == "win32", reason="It has no signal that freezes a process.")
def test_a_frozen_server_and_a_frozen_or_killed_run_are_told_of(device):
    with town_page(device, "--steps=1000000") as page:
        server = psutil.Process(page.address.pid)
        run = min(server.children(), key=psutil.Process.create_time)
        press(page, "Play")
        for process, status in (server, "not responding"), (run, "busy"):
            expect_status(page, "playing")
            process.send_signal(signal.SIGSTOP)
            try:
                expect_status(page, status)
            finally:
                process.send_signal(signal.SIGCONT)
        run.kill()
        expect(page.locator("#error")).to_contain_text("was killed by SIGKILL")
        page.get_by_text("Download the results").click()
        expect(page.locator("#download-note")).to_contain_text("There are no results")
        press(page, "Reset")
        expect_step(page, 0)
        step_to(page, 1)


ENDLESS = """
    import os

    class Spinner(hb.Agent):
        count: int = 0

        def step(self):
            while self.count >= 0:
                self.count = (self.count + 1) % 1000

    class Wheel(hb.Model):
        def setup(self):
            self.add(Spinner())
            self.memory["pid"] = os.getpid()

    class Mill(hb.Cluster):
        def setup(self):
            self.add("shaft", Wheel())
"""


@pytest.mark.parametrize("arguments", ["Wheel --engine=compiled", "Mill"])
def test_reset_ends_an_endless_loop(device, tmp_path, arguments):
    def has_ended():
        try:
            return spinning.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    name, *options = arguments.split()
    with page_of(device, f"{written(tmp_path, ENDLESS)}:{name}", *options) as page:
        spinning = psutil.Process(int(page.locator("#values td").text_content()))
        press(page, "Step")
        expect_status(page, "stepping")
        press(page, "Reset")
        expect_status(page, "paused")
        eventually(page, has_ended)
        expect(page.locator("#values td")).not_to_have_text(str(spinning.pid))
