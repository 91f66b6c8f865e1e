"""The live page's diagram of messages."""

import itertools
import re

from page_use import (
    eventually,
    expect,
    expect_arrows,
    expect_in_sight,
    expect_status,
    expect_step,
    page_of,
    press,
    scroll_over,
    step_to,
    touch,
    written,
)

from hubbub.examples.job_market import JobMarket
from hubbub.messaging.trace import flows_of

BOXES = """(nodes) => nodes.map((node) => {
    const { left, right, top, bottom } = node.getBoundingClientRect();
    const { a, b } = node.getScreenCTM();
    const size = parseFloat(getComputedStyle(node).fontSize) * Math.hypot(a, b);
    return { left, right, top, bottom, size };
})"""


def market_page(device):
    return page_of(device, "job-market", "--seed=1", "--set=seekers=13", "--set=latency=0")


def market_trace(steps):
    model = JobMarket(seed=1, seekers=13, latency=0, trace_messages=True)
    return model.run(steps).messages.to_dicts()


def test_every_message_can_be_paged_to_and_a_flow_is_shown_from_its_start(device):
    rows = market_trace(2)
    with market_page(device) as page:
        step_to(page, 1, 2)
        expect_arrows(page, rows[-80:])
        expect(page.locator("#mail-range")).to_contain_text(f"{len(rows)} of {len(rows)}")
        for start in range(len(rows) - 160, -80, -80):
            press(page, "Earlier")
            expect_arrows(page, rows[max(start, 0) :][:80])
        press(page, "Later")
        expect_arrows(page, rows[80:160])
        flows, choices = flows_of(rows), page.locator("[name=flow] option").all_text_contents()[1:]
        assert len(flows) == len(choices) > 3
        for flow, choice in zip(flows, choices, strict=True):
            assert f"{flow[0]['sender']} → {flow[0]['receiver']}: {flow[0]['kind']}" in choice
            page.locator("[name=flow]").select_option(label=choice)
            expect_arrows(page, flow[:80])
            expect_in_sight(page.locator(".message").first)


def test_a_crowded_diagram_keeps_its_text_readable(device):
    with market_page(device) as page:
        step_to(page, 1)
        press(page, "Earlier")
        expect(page.locator(".party")).to_have_count(17)
        for part in (".names", ".arrows"):
            boxes = page.locator(f"{part} text:not(:empty)").evaluate_all(BOXES)
            assert min(box["size"] for box in boxes) >= 12
            for a, b in itertools.combinations(boxes, 2):
                across = min(a["right"], b["right"]) - max(a["left"], b["left"])
                assert min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) <= 0
        for party in page.locator(".party").all():
            expect_in_sight(party)


CHATTER = """
    class Talker(hb.Agent):
        def step(self):
            self.send(self.model.agents.pick(), f"step {self.model.steps}", conversation=self.id)

        def receive(self, message):
            pass

    class Room(hb.Model):
        def setup(self):
            self.add_many(Talker, 30)
"""


def test_rows_hold_still_while_they_are_read(device, tmp_path):
    def latest_step():
        return int(page.locator("#step").text_content().replace(",", ""))

    with page_of(device, written(tmp_path, CHATTER), "--seed=1", "--speed=50") as page:
        diagram, titles = page.locator(".diagram"), page.locator(".message title")
        step_to(page, 1, 2, 3)
        expect(titles.last).to_contain_text("step 3")
        scroll_over(diagram, -150)
        expect(page.locator("#mail-range")).to_have_text("Messages 11 to 90 of 90, held")
        expect(page.locator("#filters")).to_be_hidden()
        expect(page.locator("#message")).to_be_hidden()
        held = titles.all_text_contents()
        press(page, "Play")
        expect(page.locator("#mail-range")).to_contain_text("older than those that are kept")
        press(page, "Pause")
        expect_status(page, "paused")
        assert titles.all_text_contents() == held
        expect(page.locator("#mail > .note")).to_contain_text("keeps the latest 5,000")
        press(page, "Latest")
        eventually(page, lambda: titles.last.text_content().endswith(f"step {latest_step()}"))


def test_filters_are_in_sight_and_go_with_one_click_or_a_reset(device, tmp_path):
    with page_of(device, written(tmp_path, CHATTER), "--seed=1") as page:
        filters, count = page.locator("#filters"), page.locator("#mail-range")
        step_to(page, 1, 2)
        expect(count).to_have_text("Messages 1 to 60 of 60")
        for target in (page.locator(".message").last, page.locator(".party").first):
            target.click(button="right")
            page.keyboard.press("Escape")
        for clear in ("Show all messages", "Reset"):
            page.locator("[name=agent]").select_option("Talker#3")
            expect(page.locator("#agent, #message").locator("visible=true")).to_have_count(0)
            page.locator("[name=conversation]").select_option("3")
            expect(filters).to_contain_text("Only agent “Talker#3” and conversation “3”.")
            expect(count).to_contain_text("1 to 2 of 2 that match")
            press(page, clear)
            if clear == "Reset":
                expect_step(page, 0)
                step_to(page, 1, 2)
            expect(count).to_have_text("Messages 1 to 60 of 60")
            expect(filters).to_be_hidden()
        page.locator("[name=agent]").select_option("Talker#3")
        expect(count).to_contain_text("that match")
        touch(page.locator(".message").last)
        press(page, "Show only this flow")
        expect(filters).to_have_text(re.compile(r"^Only flow “[^“]*”\."))


def test_the_english_auction_announces_its_winner(device):
    with page_of(device, "english-auction", "--seed=1", "--speed=100") as page:
        press(page, "Play")
        expect(page.locator(".message .label").last).to_have_text(
            "Sold(winner='bidder5', price=310)"
        )
