"""Frames a second on the live page with 100,000 compiled agents, and the speed that a run keeps.

python benchmarks/live_page.py [SECONDS]

Needs the extra `test`, and Chromium. A frame counts when the canvas has been redrawn with agents
that changed, so there are no more frames than steps. The speed alone is that of `model.run`,
with no server.
"""

import asyncio
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tornado.httpclient import AsyncHTTPClient
from tornado.websocket import websocket_connect

import hubbub as hb
from hubbub.examples.schelling import Schelling

AGENTS = 100_000
SAMPLE = """async (seconds) => {
  const rest = (seconds) => new Promise((done) => setTimeout(done, 1000 * seconds));
  const read = () => [
    performance.now() / 1000,
    +document.querySelector("#space canvas")?.dataset.drawings,
    +document.querySelector("#step")?.textContent.replaceAll(",", ""),
  ];
  while (!(read()[1] > 20)) await rest(0.5);
  const before = read();
  await rest(seconds);
  return read().map((value, place) => value - before[place]);
}"""


class Walker(hb.Agent):
    heading: float = 0.0
    east: bool = False

    def step(self):
        self.heading += self.random.uniform(-0.3, 0.3)
        dx, dy = math.cos(self.heading), math.sin(self.heading)
        self.east = dx > 0
        self.model.plain.move(self, (self.pos[0] + dx, self.pos[1] + dy))


class Walkers(hb.Model):
    """The hard case: every position, heading and colour is new in each frame."""

    def setup(self):
        self.plain = hb.Continuous(1000, 1000, torus=True)
        self.plain.scatter(self.add_many(Walker, AGENTS))

    @hb.metric
    def eastward(self):
        return self.agents.mean("east")


# With 5 wanted, the town never settles.
CASES = [
    ("schelling", Schelling, {"size": 400, "residents": AGENTS, "wanted": 5}),
    (f"{__file__}:Walkers", Walkers, {}),
]


def speed_alone(cls, params, seconds):
    model = cls(seed=1, engine="compiled", **params)
    model.run(20)
    start = time.perf_counter()
    model.run(20)
    steps = math.ceil(20 * seconds / (time.perf_counter() - start))
    start = time.perf_counter()
    model.run(steps)
    return steps / (time.perf_counter() - start)


async def sample(command, address, seconds):
    """Not through Playwright, which has the browser copy each frame to it as text."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [*command, "--headless", "--window-size=1400,1000", f"--user-data-dir={profile}"]
        command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command += ["--remote-debugging-port=0", address]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
            try:
                return await asyncio.wait_for(evaluate(Path(profile), seconds), 300 + seconds)
            finally:
                browser.terminate()


async def evaluate(profile, seconds):
    port_file, pages = profile / "DevToolsActivePort", []
    while not pages:
        await asyncio.sleep(0.5)
        if port_file.exists() and (port := port_file.read_text().partition("\n")[0]):
            listed = await AsyncHTTPClient().fetch(f"http://127.0.0.1:{port}/json")
            pages = [each for each in json.loads(listed.body) if "hubbub" in each["title"]]
    link = await websocket_connect(pages[0]["webSocketDebuggerUrl"])
    call = {"expression": f"({SAMPLE})({seconds})", "awaitPromise": True, "returnByValue": True}
    await link.write_message(json.dumps({"id": 1, "method": "Runtime.evaluate", "params": call}))
    return json.loads(await link.read_message())["result"]["result"]["value"]


def main(seconds=10.0):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from page_tools import QUIET, browser_path, serving

    if not browser_path():
        sys.exit("No Chromium was found. Install it, or give its path in HUBBUB_BROWSER.")
    print("| model | frames/s | steps/s, page open | steps/s, alone | speed kept |")
    print("|---|--:|--:|--:|--:|")
    for name, cls, params in CASES:
        alone = speed_alone(cls, params, seconds)
        options = [f"--set={key}={value}" for key, value in params.items()]
        options += ["--engine=compiled", "--seed=1", "--speed=max", "--steps=1000000000"]
        with serving(name, "--play", *options) as address:
            taken, frames, steps = asyncio.run(sample([browser_path(), *QUIET], address, seconds))
        rates = f"{frames / taken:.1f} | {steps / taken:.0f} | {alone:.0f}"
        print(f"| {cls.__name__} | {rates} | {steps / taken / alone:.0%} |")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
