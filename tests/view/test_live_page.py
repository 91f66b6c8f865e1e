"""The live page in a real browser."""

import json
import re
from datetime import UTC, datetime

import dated_models
import pytest
from mock_server import said
from page_tools import serving
from page_use import (
    color_at,
    download,
    expect,
    expect_end_as,
    expect_step,
    opened,
    press,
    spot,
    touch,
    town_after,
    town_page,
    type_in,
    value_of,
)

from hubbub.examples.contract_net import ContractNet
from hubbub.examples.english_auction import EnglishAuction

BLUE, ORANGE, WHITE = [0, 114, 178], [230, 159, 0], [255, 255, 255]


def test_play_pause_step_and_reset_lead_the_run(device, tmp_path):
    with town_page(device, "--steps=1000000", "--speed=20") as page:
        press(page, "Play")
        expect(page.locator("#step")).to_have_text(re.compile(r"[3-9]|\d\d"))
        press(page, "Pause")
        expect(page.locator("#status")).to_have_text("paused")
        metrics = download(page, tmp_path).metrics
        steps = metrics["step"].max()
        assert metrics.equals(town_after(steps).results_so_far().metrics)
        expect_step(page, steps)
        press(page, "Step")
        expect_step(page, steps + 1)
        press(page, "Reset")
        expect_step(page, 0)
        press(page, "Step")
        expect(page.locator('[data-metric="happy"] b')).to_have_text(f"{town_after(1).happy():.6g}")
        expect(page.locator('[data-metric="happy"] canvas').first).to_be_visible()


def test_a_changed_setting_starts_the_run_that_it_describes(device):
    with town_page(device, "--steps=5", "--speed=max") as page:
        press(page, "Play")
        expect_end_as(page, town_after(5))
        press(page, "Step")  # on past the last step
        expect_step(page, 6)
        type_in(page, "wanted", "5")
        expect_step(page, 0)
        press(page, "Play")
        expect_end_as(page, town_after(5, wanted=5))
        for text, words in ("lots", "Give a whole number"), ("101", "101 agents"):
            type_in(page, "residents", text)
            expect(page.locator("#refusal")).to_contain_text(words)
            expect_step(page, 5)
        type_in(page, "residents", "50")
        expect_step(page, 0)
        expect(page.locator("#refusal")).to_be_hidden()
        page.get_by_role("slider", name="wanted").press("ArrowLeft")
        expect(page.get_by_role("textbox", name="wanted")).to_have_value("4")
        type_in(page, "seed", "7")
        page.locator('[data-setting="schedule"] select').select_option("sequential")
        page.locator('[data-setting="engine"] select').select_option("compiled")
        press(page, "Play")
        expect_end_as(page, town_after(5, wanted=4, residents=50, seed=7, schedule="sequential"))


def test_the_canvas_shows_the_agents_and_a_click_inspects_one(device):
    model = town_after(1)
    with town_page(device) as page:
        press(page, "Step")
        expect_step(page, 1)
        for cell in [(x, y) for x in range(10) for y in (0, 4, 9)]:
            groups = [agent.group for agent in model.grid.agents_at(cell)]
            assert color_at(page, cell) == ([BLUE, ORANGE][groups[0]] if groups else WHITE)
        agent = list(model.agents)[41]
        touch(page.locator("#space canvas"), position=spot(page, agent.pos))
        expect(page.locator("#agent h2")).to_have_text(agent.name)
        expect(value_of(page, "pos")).to_have_text(str(agent.pos))
        expect(value_of(page, "happy")).to_have_text(str(agent.happy))
        for _ in range(5):  # the view closes in on the inspected agent, until it fills the middle
            press(page, "Zoom in")
        assert color_at(page, (3, 3)) == color_at(page, (6, 6)) == ORANGE
        press(page, "Fit")
        page.locator("#space-controls select").last.select_option("class")
        expect(page.locator("#legend")).to_have_text("Resident")
        assert color_at(page, agent.pos) == BLUE


def test_a_picture_that_stays_the_same_is_not_drawn_again(device):
    with town_page(device, "--set=wanted=0", "--speed=100") as page:
        press(page, "Step")
        expect_step(page, 1)
        drawings = page.locator("#space canvas").get_attribute("data-drawings")
        press(page, "Play")
        expect_end_as(page, town_after(20, wanted=0))
        assert page.locator("#space canvas").get_attribute("data-drawings") == drawings


def test_a_large_crowd_is_drawn_as_a_small_one_is(device):
    with town_page(device, "--set=size=80", "--set=residents=6400") as page:
        model = town_after(0, size=80, residents=6400)
        expect(page.locator("#space canvas")).to_have_attribute("data-drawings", re.compile("."))
        for agent in list(model.agents)[::400]:
            cell = [(at + 0.5) / 8 - 0.5 for at in agent.pos]
            assert color_at(page, cell) == [BLUE, ORANGE][agent.group]


def test_an_auction_can_be_followed_by_agent_and_by_flow(device):
    model = EnglishAuction(seed=1, trace_messages=True)
    rows = model.run().messages.to_dicts()

    def expect_arrows(rows):
        lines = [f"{row['sender']} → {row['receiver']}: {row['content']}" for row in rows]
        expect(page.locator(".message title")).to_have_text(lines[-80:])

    with (
        serving("english-auction", "--seed=1", "--speed=100") as address,
        opened(device, address, width=390) as page,
    ):
        press(page, "Step")
        expect_arrows([row for row in rows if row["step"] <= 1])
        press(page, "Play")
        expect_end_as(page, model)
        expect_arrows(rows)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        agent, _, flow = page.locator("#mail-controls select").all()
        agent.select_option("bidder1")
        own = [row for row in rows if "bidder1" in (row["sender"], row["receiver"])]
        expect_arrows(own)
        page.locator(".names g", has_text="bidder1").click()
        expect(page.locator("#agent li").first).to_contain_text(own[-1]["content"])
        agent.select_option(label="all")
        flow.select_option(index=1)
        expect_arrows(rows[:5])  # the first bid, which went to everyone


def test_an_arrow_leads_to_its_conversation(device):
    with (
        serving("contract-net", "--seed=1", "--steps=20", "--speed=max") as address,
        opened(device, address) as page,
    ):
        press(page, "Play")
        count = len(ContractNet(seed=1, trace_messages=True).run(20).messages)
        expect(page.locator("#mail-range")).to_contain_text(f"of {count}")
        call = page.locator(".message", has_text="cfp").last
        talk = re.search(r":conversation-id (\S+)", call.locator("title").text_content())[1]
        touch(call)
        press(page, "Show only this conversation")
        expect(page.locator("#mail-controls select").nth(1)).to_have_value(talk)
        others = page.locator(".message", has_text=":conversation-id").filter(has_not_text=talk)
        expect(others).to_have_count(0)
        expect(page.locator(".message", has_text="cfp")).to_have_count(2)


def test_the_page_finds_its_run_again_and_outlasts_the_server(device):
    options = "schelling", "--seed=1", "--set=size=10", "--set=residents=60", "--token=t"
    with serving(*options) as address:
        page = device.new_page()
        page.goto(address)
        press(page, "Step")
        expect_step(page, 1)
        page.reload()
        expect_step(page, 1)
        press(page, "Play")
        page.goto("about:blank")  # the run goes on with nobody watching
        page.goto(address)
        expect_end_as(page, town_after(20))
    expect(page.locator("#status")).to_have_text("reconnecting")
    with serving(*options, "--port", re.search(r":(\d+)/", address)[1]):
        expect(page.locator("#status")).to_have_text("paused")
        expect_step(page, 0)
        press(page, "Step")
        expect_step(page, 1)
    page.close()


MARKUP = "<img src=x onerror=alert(1)>"
RUDE = f'''
import hubbub as hb

MARKUP = {MARKUP!r}


class Lout(hb.Agent):
    motto: str = MARKUP

    def step(self):
        self.send(self, MARKUP, conversation=MARKUP)

    def receive(self, message):
        if self.model.steps == 3:
            raise ValueError(MARKUP)


class Rude(hb.Model):
    """{MARKUP}"""

    greeting: str = hb.param(MARKUP, doc=MARKUP)

    def setup(self):
        self.grid = hb.Grid(1, 1)
        self.grid.scatter([self.add(Lout(), name=MARKUP)])
        self.memory[MARKUP] = MARKUP

    def portray(self, pen):
        pen.agents(color="motto", size=1 / abs(self.steps - 2))

    @hb.metric
    def said(self):
        return MARKUP
'''


def test_markup_stays_text_and_an_error_shows_with_its_line(device, tmp_path):
    (file := tmp_path / "rude.py").write_text(RUDE)
    with serving(file) as address, opened(device, address) as page:
        press(page, "Step")
        expect_step(page, 1)
        page.locator("#space canvas").click()
        places = "#about, #parameters, #legend, #agent h2, #agent table, #agent ol, #roster"
        for place in *places.split(", "), "#metrics", "#values", ".names", "#mail-controls":
            expect(page.locator(place)).to_contain_text(MARKUP)
        press(page, "Step")
        expect(page.locator("#trouble")).to_contain_text("ZeroDivisionError")
        press(page, "Play")
        line = RUDE.splitlines().index("            raise ValueError(MARKUP)") + 1
        expect(page.locator("#error")).to_contain_text(f'rude.py", line {line}, in receive')
        expect(page.locator("#error")).to_contain_text(f"ValueError: {MARKUP}")
        expect(page.locator("#status")).to_have_text("failed")
        expect(page.locator("img")).to_have_count(0)
        press(page, "Reset")
        expect(page.locator("#error")).to_be_hidden()


def test_a_traveller_is_seen_to_move_between_containers(device):
    with serving("traveller", "--seed=1") as address, opened(device, address) as page:
        homes = page.locator(".container", has=page.get_by_text("traveller", exact=True))
        expect(homes.locator("h3")).to_have_text(["home"])
        press(page, "traveller")
        for _ in range(3):
            press(page, "Step")
        expect(homes.locator("h3")).to_have_text(["hill"])
        expect(page.locator("#agent h2")).to_have_text("traveller@hill")
        press(page, "Play")
        expect(page.locator("#status")).to_have_text("ended")
        expect(value_of(page, "moves")).to_have_text("3")
        expect(page.locator(".message")).to_have_count(12)  # six residents asked and answered


GAPS = """
import hubbub as hb

class Market(hb.Model):
    @hb.metric
    def price(self):
        return None if self.steps % 2 else self.steps
"""
HAS_BLUE = """(canvases) => canvases.some((canvas) => canvas.width && canvas.getContext("2d")
    .getImageData(0, 0, canvas.width, canvas.height).data
    .some((red, at, all) => at % 4 == 0 && red == 0 && all[at + 1] == 114 && all[at + 2] == 178))"""


def test_a_chart_shows_values_that_lie_between_gaps(device, tmp_path):
    (file := tmp_path / "gaps.py").write_text(GAPS)
    with serving(file, "--steps=5") as address, opened(device, address) as page:
        press(page, "Play")
        expect_step(page, 5)
        for _ in range(300):
            if page.locator("#metrics canvas").evaluate_all(HAS_BLUE):
                return
            page.wait_for_timeout(100)
        pytest.fail("The chart stays empty.")


def test_a_calendar_puts_dates_beside_the_step_and_under_the_charts(device):
    def expect_chart_from(start):
        """Bokeh counts milliseconds, and knows no time zone."""
        page.wait_for_function(
            """start => [...Bokeh.index].some(({model}) => model.x_range?.start === start
                && model.below[0].formatter.type === "DatetimeTickFormatter")""",
            arg=start.replace(tzinfo=UTC).timestamp() * 1000,
        )

    with (
        serving(f"{dated_models.__file__}:Park") as address,
        opened(device, address) as page,
    ):
        expect(page.locator("#date")).to_have_text("2020-02-28 00:00")
        press(page, "Step")
        expect(page.locator("#date")).to_have_text("2020-02-28 06:00")
        expect(page.locator('[data-metric="month_began"] b')).to_have_text("2020-02-01")
        expect_chart_from(datetime(2020, 2, 28))
        type_in(page, "start", "1969-07-20")
        press(page, "Reset")
        expect(page.locator("#date")).to_have_text("1969-07-20 00:00")
        expect_chart_from(datetime(1969, 7, 20))


def test_the_page_counts_calls_and_shows_an_agents_prompts_and_answers_as_text(device, llm_server):
    remark = "<img src=x onerror=alert(1)><b>Hear</b>"
    llm_server.rule = lambda seen: said(json.dumps({"remark": remark, "vote": "yes"}))
    with (
        serving("town-meeting", f"--set=server={llm_server.url}") as address,
        opened(device, address) as page,
    ):
        expect(page.locator("#usage")).to_be_hidden()
        press(page, "Step")
        expect_step(page, 1)
        line = f"8 calls, {llm_server.tokens:,} tokens, 0% replayed"
        expect(page.locator("#usage")).to_have_text(line)
        touch(page.locator("#roster").get_by_text("baker"))
        expect(page.locator("#agent .request")).to_contain_text("You are the baker")
        expect(page.locator("#agent .answer")).to_contain_text(remark)
        assert not page.locator("#agent img").count()
