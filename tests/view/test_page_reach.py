"""All of the live page can be reached: on a small screen, by keyboard and by touch."""

from page_use import (
    PIXEL,
    enter,
    eventually,
    expect,
    expect_in_sight,
    expect_status,
    expect_step,
    page_of,
    press,
    scroll_over,
    step_to,
    swipe,
    touch,
    value_of,
    written,
)

FIELD = """
    class Walker(hb.Agent):
        def step(self):
            self.model.grid.move(self, (self.pos[0] + 1, self.pos[1]))
            if self.model.steps == 3:
                self.remove()

    class Field(hb.Model):
        def setup(self):
            self.grid = hb.Grid(11, 11)
            self.grid.place(self.add(Walker()), (5, 5))
            self.grid.place(self.add(hb.Agent()), (0, 0))
            self.memory.update(dict.fromkeys(range(30), "to make the page long"))

        def portray(self, pen):
            pen.agents(color="#000000")
"""


def is_centred(page):
    """Whether an agent is in the middle of the canvas."""
    box = page.locator("#space canvas").bounding_box()
    return page.evaluate(PIXEL, [box["width"] / 2, box["height"] / 2]) == [0, 0, 0]


def search(page, name):
    enter(page.get_by_role("searchbox", name="Inspect an agent by name"), name)


def drag(page, pixels):
    (canvas := page.locator("#space canvas")).scroll_into_view_if_needed()
    box = canvas.bounding_box()
    x, y = box["x"] + 60, box["y"] + box["height"] / 2
    if page.has_touch:
        return swipe(page, *(((x, at), (x + pixels, at)) for at in (y, y + 50)))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + pixels, y, steps=4)
    page.mouse.up()


def test_an_agent_chosen_by_name_is_in_sight_and_followed_and_keeps_its_name(device, tmp_path):
    with page_of(device, written(tmp_path, FIELD)) as page:
        for _ in range(3):
            press(page, "Zoom in")
        for step in (1, 2):
            drag(page, 200)
            eventually(page, lambda: not is_centred(page))
            search(page, "Walker#0")
            assert page.evaluate("scrollY") > 200
            expect_in_sight(page.locator("#agent"))
            eventually(page, lambda: is_centred(page))
            step_to(page, step)
            assert is_centred(page)
        press(page, "Close the agent")
        touch(page.locator("#space canvas"))
        expect(page.locator("#agent h2")).to_have_text("Walker#0")
        step_to(page, 3)
        expect(page.locator("#agent h2")).to_have_text("Walker#0 has left the model")
        expect(page.locator("#agent")).to_contain_text("its values at step 2")
        expect(value_of(page, "pos")).to_have_text("(7, 5)")


def test_a_cluster_can_be_searched_by_name(device):
    with page_of(device, "traveller") as page:
        for typed, title in {
            "traveller": "traveller@home",
            "Resident#2": "Resident#2@coast",
            "Resident#0@hill": "Resident#0@hill",
            "nobody": "nobody is not in the model",
        }.items():
            search(page, typed)
            expect(page.locator("#agent h2")).to_have_text(title)


def test_the_page_scrolls_over_the_canvas_and_the_canvas_has_its_own_gestures(device, tmp_path):
    with page_of(device, written(tmp_path, FIELD)) as page:
        canvas = page.locator("#space canvas")
        box, whole = canvas.bounding_box(), canvas.evaluate("(it) => it.toDataURL()")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        if page.has_touch:
            swipe(page, ((x - 20, y), (x - 80, y)), ((x + 20, y), (x + 80, y)))
        else:
            page.mouse.move(x, y)
            page.keyboard.down("Control")
            page.mouse.wheel(0, -100)
            page.keyboard.up("Control")
        eventually(page, lambda: canvas.evaluate("(it) => it.toDataURL()") != whole)
        assert page.evaluate("scrollY") == 0
        drawings = canvas.get_attribute("data-drawings")
        scroll_over(canvas, 100)
        eventually(page, lambda: page.evaluate("scrollY") > 50)
        assert canvas.get_attribute("data-drawings") == drawings
        for key in "0+++":
            canvas.press(key)
        assert is_centred(page)
        for key, is_back in ("ArrowLeft", False), ("ArrowRight", True):
            for _ in range(4):
                canvas.press(key)
            assert is_centred(page) == is_back


FOCUS = """() => {
    const it = document.activeElement;
    return [it.closest("section, header")?.id ?? "nowhere", it.id];
}"""
NAMELESS = """(controls) => controls.filter((it) => !(it.ariaLabel || it.labels?.[0]?.textContent
    || (it.matches("button, a") && it.textContent))).map((it) => it.outerHTML)"""


def test_the_keyboard_gets_through_a_playing_page_and_every_control_has_a_name(device):
    with page_of(device, "wolf-sheep", "--seed=1", "--steps=1000000", "--speed=100") as page:
        play = page.locator("#play")
        play.focus()
        for status, label in ("playing", "Pause"), ("paused", "Play"), ("playing", "Pause"):
            page.keyboard.press("Enter")
            expect(play).to_have_text(label)
            expect_status(page, status)
            expect(play).to_be_focused()
        stops = []
        while "finder" not in (focus := page.evaluate(FOCUS)):
            assert focus[0] != "nowhere" and len(stops) < 30
            stops.append(focus[0])
            page.wait_for_timeout(150 if focus[0] in ("roster", "space") else 0)  # for some frames
            page.keyboard.press("Tab")
        assert list(dict.fromkeys(stops)) == ["", "parameters", "options", "space", "roster"]
        play.press("Enter")
        expect_status(page, "paused")
        press(page, "Reset")
        expect_step(page, 0)
        page.locator("#roster .chip").first.press("ArrowRight")
        page.keyboard.press("Enter")
        expect(page.locator("#agent h2")).to_have_text(page.locator(".chip:focus").text_content())
        assert page.locator("button, a, input, select, canvas[role]").evaluate_all(NAMELESS) == []


def test_the_diagram_can_be_read_by_keyboard(device):
    with page_of(device, "vickrey", "--seed=1") as page:
        step_to(page, 1)
        expect(page.locator(".message").nth(1)).to_be_attached()
        page.locator("#mail-pages button").last.focus()
        for _ in range(3):
            if not page.locator(".message:focus").count():
                page.keyboard.press("Tab")
        for key in ("ArrowDown", "Enter"):
            page.keyboard.press(key)
        title = page.locator(".message title").nth(1).text_content()
        expect(page.locator("#message h2")).to_have_text(title.partition(": ")[0])
