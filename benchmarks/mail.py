"""Times mail against Pykka, birth against Mesa, overlapping calls and idle agents.

    python benchmarks/mail.py [ping-pong] [skynet] [waiting] [idle]

Each round runs all who are compared, in turn. A time is wall time, and the median of the rounds.
"""

import asyncio
import gc
import itertools
import statistics
import sys
import threading
import time
from functools import partial

import mesa
import pykka
from tables import print_table

import hubbub as hb
from hubbub.examples.ping_pong import PingPong
from hubbub.examples.skynet import Skynet

ENGINES = {"python": "Python engine", "compiled": "compiled engine"}


def medians(runs, rounds):
    times = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            gc.collect()
            start = time.perf_counter()
            kept = run()  # so that freeing it is not timed
            times[name].append(time.perf_counter() - start)
            del kept
    return {name: statistics.median(each) for name, each in times.items()}


def run(cls, engine, **params):
    model = cls(engine=engine, record_every=0, seed=1, **params)
    model.run()
    return model


def pykka_ping_pong(messages):
    sent, handled, done = itertools.count(), itertools.count(1), threading.Event()

    class Player(pykka.ThreadingActor):
        def on_receive(self, sender):
            if next(sent) < messages:
                sender.tell(self.actor_ref)
            if next(handled) == messages:
                done.set()

    players = [Player.start() for _ in range(10)]
    for player, other in itertools.permutations(players, 2):
        if next(sent) < messages:
            other.tell(player)
    done.wait()
    pykka.ActorRegistry.stop_all()


def ping_pong():
    run(PingPong, "compiled", messages=1000)
    messages = {"Pykka": 200_000, "python": 2_000_000, "compiled": 10_000_000}
    runs = {"Pykka": partial(pykka_ping_pong, messages["Pykka"])}
    for engine in ("python", "compiled"):
        runs[engine] = partial(run, PingPong, engine, messages=messages[engine])
    rates = {name: messages[name] / seconds for name, seconds in medians(runs, 3).items()}
    names = {"Pykka": "Pykka", **ENGINES}
    print_table(
        ["ping-pong", "million messages per second", "times as fast as Pykka"],
        *([names[n], f"{it / 1e6:.3g}", f"{it / rates['Pykka']:.1f}"] for n, it in rates.items()),
    )


def mesa_agents(count):
    model = mesa.Model(rng=1)
    for _ in range(count):
        mesa.Agent(model)
    return model


def skynet():
    run(Skynet, "compiled", population=1000)
    runs = {"Mesa": partial(mesa_agents, 10**6)}
    for engine, size in itertools.product(("python", "compiled"), (10**5, 10**6)):
        runs[engine, size] = partial(run, Skynet, engine, population=size)
    times = medians(runs, 3)
    rows = [["Mesa, only creating the agents", "", f"{times['Mesa']:.2f}", "1"]]
    for engine, name in ENGINES.items():
        small, large = times[engine, 10**5], times[engine, 10**6]
        rows.append([name, f"{small:.3f}", f"{large:.2f}", f"{times['Mesa'] / large:.2f}"])
    columns = ["skynet", "100,000 agents, s", "1,000,000 agents, s", "times as fast as Mesa"]
    print_table(columns, *rows)


class Waiter(hb.Agent):
    async def step(self):
        await asyncio.sleep(0.1)


def waiting():
    model = hb.Model(schedule="event")
    model.add_many(Waiter, 1000)
    seconds = medians({"": partial(model.run, 10)}, 3)[""]
    columns = ["async agents", "ms per step"]
    print_table(columns, ["1,000 agents that each wait for 100 ms", f"{seconds * 100:.0f}"])


class Ticker(hb.Agent):
    def setup(self):
        self.send(self, "tick")

    @hb.on("tick")
    def tick(self, message):
        self.send(self, "tick")


class Stone(hb.Agent):
    pass


def idle():
    rows = []
    for engine, name in ENGINES.items():
        runs = {}
        for stones in (0, 10**6):
            model = hb.Model(engine=engine, record_every=0)
            model.add_many(Ticker, 100)
            model.add_many(Stone, stones)
            model.run(10)
            runs[stones] = partial(model.run, 2000 if engine == "python" else 50_000)
        times = medians(runs, 7)
        rows.append([name, f"{times[10**6] / times[0]:.2f}"])
    print_table(["engine", "time per step with the idle agents, as a multiple"], *rows)


if __name__ == "__main__":
    parts = {"ping-pong": ping_pong, "skynet": skynet, "waiting": waiting, "idle": idle}
    for name in sys.argv[1:] or parts:
        parts[name]()
