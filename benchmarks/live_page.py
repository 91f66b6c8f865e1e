"""Frames a second on the live page with 100,000 compiled agents, and the speed that a run keeps.

python benchmarks/live_page.py [SECONDS]

Needs the extra `test`, and Chromium. A frame counts when the canvas has been redrawn with agents
that changed. The speed alone is that of `model.run`, with no server.
"""

import math
import sys
import time
from pathlib import Path

import hubbub as hb
from hubbub.examples.schelling import Schelling

AGENTS = 100_000
SAMPLE = """async (seconds) => {
  const read = () => [
    performance.now() / 1000,
    +document.querySelector("#space canvas").dataset.drawings,
    +document.querySelector("#step").textContent.replaceAll(",", ""),
  ];
  const before = read();
  await new Promise((done) => setTimeout(done, 1000 * seconds));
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


# With 7 wanted, the town never settles.
CASES = [
    ("schelling", Schelling, {"size": 400, "residents": AGENTS, "wanted": 7}),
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


def main(seconds=10.0):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from page_tools import chromium, serving

    print("| model | frames/s | steps/s, page open | steps/s, alone | speed kept |")
    print("|---|--:|--:|--:|--:|")
    for name, cls, params in CASES:
        alone = speed_alone(cls, params, seconds)
        options = [f"--set={key}={value}" for key, value in params.items()]
        options += ["--engine=compiled", "--seed=1", "--speed=max", "--steps=1000000000"]
        with serving(name, *options) as address, chromium() as browser:
            page = browser.new_page(viewport={"width": 1400, "height": 860})
            page.goto(address)
            page.wait_for_selector("#space canvas[data-drawings]", timeout=300_000)
            page.get_by_role("button", name="Play").click()
            page.wait_for_timeout(2000)
            taken, frames, steps = page.evaluate(SAMPLE, seconds)
        rates = f"{frames / taken:.1f} | {steps / taken:.0f} | {alone:.0f}"
        print(f"| {cls.__name__} | {rates} | {steps / taken / alone:.0%} |")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
