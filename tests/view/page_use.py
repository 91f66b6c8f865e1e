"""What the browser tests do on the live page, as a user of some device would."""

import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from textwrap import dedent

from page_tools import serving
from playwright.sync_api import expect

import hubbub as hb
from hubbub.examples.schelling import Schelling

PATIENCE = 90_000  # milliseconds, which only a failure uses up
expect.set_options(timeout=PATIENCE)

TOWN = {"size": 10, "residents": 60}
PIXEL = """([x, y]) => [...document.querySelector("#space canvas").getContext("2d")
    .getImageData(x, y, 1, 1).data].slice(0, 3)"""
IS_IN_SIGHT = """(node) => {
    const { left, right, top, bottom } = node.getBoundingClientRect();
    const isOnTop = (y) => node.contains(document.elementFromPoint((left + right) / 2, y));
    return left >= 0 && right <= innerWidth && isOnTop(top + 2) && isOnTop(bottom - 2);
}"""


@dataclass
class Device:
    browser: object
    downloads: object  # a folder
    width: int = 1280
    height: int = 720
    has_touch: bool = False

    def new_page(self, width=None):
        viewport = {"width": width or self.width, "height": self.height}
        fingers = {"has_touch": True, "is_mobile": True} if self.has_touch else {}
        page = self.browser.new_page(viewport=viewport, **fingers)
        page.set_default_timeout(PATIENCE)
        page.has_touch, page.downloads = self.has_touch, self.downloads
        return page


@contextmanager
def opened(device, address, width=None, status="paused"):
    """A page, which must log no error and ask nothing of another server."""
    page, faults = device.new_page(width), []
    allowed = address.partition("?")[0], "data:", "blob:"
    page.address = address
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda it: it.url.startswith(allowed) or faults.append(it.url))
    try:
        page.goto(address)
        expect_status(page, status)
        if status == "paused":
            expect(page.locator("#step")).not_to_have_text("\N{EN DASH}")
        yield page
    finally:
        page.close()
    assert not faults


@contextmanager
def page_of(device, *arguments, **options):
    with serving(*arguments) as address, opened(device, address, **options) as page:
        yield page


def town_page(device, *options):
    settings = [f"--set={name}={value}" for name, value in TOWN.items()]
    return page_of(device, "schelling", "--seed=1", *settings, *options)


def town_after(steps, **changes):
    model = Schelling(**{"seed": 1, **TOWN, **changes})
    model.run(steps)
    return model


def written(folder, code, name="model.py"):
    (file := folder / name).write_text("import hubbub as hb\n" + dedent(code))
    return file


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def touch(locator, **options):
    (locator.tap if locator.page.has_touch else locator.click)(**options)


def press(page, label):
    touch(page.get_by_role("button", name=label, exact=True))


def type_in(page, setting, text):
    box = page.get_by_role("textbox", name=setting, exact=True)
    return enter(box, text)


def enter(box, text):
    box.scroll_into_view_if_needed()
    box.press("ControlOrMeta+a")
    box.press_sequentially(text)
    box.press("Enter")
    return box


def swipe(page, *paths):
    """Moves a finger along each path, a start and an end, all at once."""
    session = page.context.new_cdp_session(page)
    for tenth in range(11):
        points = [
            {"id": n, "x": x0 + (x1 - x0) * tenth / 10, "y": y0 + (y1 - y0) * tenth / 10}
            for n, ((x0, y0), (x1, y1)) in enumerate(paths)
        ]
        kind = "touchMove" if tenth else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_timeout(150)  # or it would be a fling
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def scroll_over(locator, pixels):
    """Down by the wheel, or by a finger."""
    page, box = locator.page, locator.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + min(box["height"] / 2, 250)
    if page.has_touch:
        swipe(page, ((x, y), (x, y - pixels)))
    else:
        page.mouse.move(x, y)
        page.mouse.wheel(0, pixels)


def download(page, folder, container=""):
    """Firefox tells Playwright nothing of this download, so the folder is watched."""

    def arrived():
        new = set(page.downloads.iterdir()) - before
        return [it for it in new if it.suffix in ("", ".zip") and zipfile.is_zipfile(it)]

    before = set(page.downloads.iterdir())
    touch(page.get_by_text("Download the results"))
    eventually(page, arrived)
    zipfile.ZipFile(arrived()[0]).extractall(folder)
    return hb.Results.load(folder / container)


def eventually(page, is_so):
    for _ in range(PATIENCE // 50):
        if is_so():
            return
        page.wait_for_timeout(50)
    raise AssertionError("It never came true.")


def expect_in_sight(locator):
    """Inside the window, and behind nothing."""
    eventually(locator.page, lambda: locator.evaluate(IS_IN_SIGHT))


def expect_status(page, status):
    expect(page.locator("#status")).to_have_text(status)


def expect_step(page, step):
    expect(page.locator("#step")).to_have_text(f"{step:,}")


def step_to(page, *steps):
    for step in steps:
        press(page, "Step")
        expect_step(page, step)


def expect_end_as(page, model):
    expect(page.locator("#fingerprint")).to_contain_text(model.fingerprint())
    expect_step(page, model.steps)


def expect_arrows(page, rows):
    """Those of some rows of a trace."""
    lines = [f"{row['sender']} → {row['receiver']}: {row['content']}" for row in rows]
    expect(page.locator(".message title")).to_have_text(lines)


def spot(page, cell):
    """Where the middle of a cell of the town is on the canvas."""
    box = page.locator("#space canvas").bounding_box()
    pitch = (min(box["width"], box["height"]) - 4) / TOWN["size"]
    x, y = (pitch * (at + 0.5 - TOWN["size"] / 2) for at in cell)
    return {"x": box["width"] / 2 + x, "y": box["height"] / 2 - y}


def color_at(page, cell):
    return page.evaluate(PIXEL, list(spot(page, cell).values()))


def value_of(page, field, panel="#agent"):
    return page.locator(f"{panel} tr", has=page.get_by_text(field, exact=True)).locator("td")


def metric(page, name):
    return page.locator(f'[data-metric="{name}"] .value')
