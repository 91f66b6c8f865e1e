import pytest
from page_tools import browser_path, chromium, firefox, firefox_path


@pytest.fixture(
    scope="module",
    params=[
        "chromium",
        *(pytest.param(it, marks=pytest.mark.long) for it in ("firefox", "tablet")),
    ],
)
def device(request, tmp_path_factory):
    """A browser at 1280 by 720, or Chromium as a tablet with a touch screen."""
    from page_use import Device

    launch, path = (
        (firefox, firefox_path) if request.param == "firefox" else (chromium, browser_path)
    )
    if not path():
        pytest.skip(f"There is no {launch.__name__} on the PATH.")
    downloads, screen = tmp_path_factory.mktemp("downloads"), (768, 1024, True)
    with launch(downloads_path=downloads) as browser:
        yield Device(browser, downloads, *screen if request.param == "tablet" else ())
