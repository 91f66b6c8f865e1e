"""Times agents that ask a language model, against the same calls made bare with asyncio.gather.

    python benchmarks/outside_calls.py [AGENTS]

A mock server in another process answers each request after 100 ms. Each round runs all who are
compared, in turn. A time is wall time, and the median of the rounds.
"""

import asyncio
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openai
from tables import print_table

import hubbub as hb

ROUNDS = 7
SERVER = """
from mock_server import MockServer
with MockServer(latency=(0.1, 0.1)) as server:
    print(server.url, flush=True)
    input()
"""


class Asker(hb.Agent):
    async def step(self):
        self.answer = await self.model.llm.ask(f"You are citizen {self.id}. Any news?")


class Poll(hb.Model):
    size: int = hb.param(1000)
    url: str = hb.param("")

    def setup(self):
        self.llm = hb.LanguageModel("mock", base_url=self.url, budget=10**9)
        self.add_many(Asker, self.size)


async def bare(client, size, at_once):
    slots = asyncio.Semaphore(at_once)

    async def ask(id):
        messages = [{"role": "user", "content": f"You are citizen {id}. Any news?"}]
        async with slots:
            reply = await client.chat.completions.create(
                model="mock", messages=messages, max_tokens=1000
            )
        return reply.choices[0].message.content

    assert all(await asyncio.gather(*map(ask, range(size))))


def compare(url, size, store):
    seeds, loop = itertools.count(), asyncio.new_event_loop()
    client = openai.AsyncOpenAI(base_url=url, api_key="none")  # so that it keeps its connections

    def poll(schedule, seed=None):
        options = {"seed": next(seeds)} if seed is None else {"seed": seed, "replay": True}
        results = Poll(size=size, url=url, schedule=schedule, calls=store, **options).run(1)
        assert len(results.calls) == size

    runs = {
        "plain, all at once": lambda: loop.run_until_complete(bare(client, size, size)),
        "plain, 100 at once": lambda: loop.run_until_complete(bare(client, size, 100)),
        'agents, `"simultaneous"`': lambda: poll("simultaneous"),
        'agents, `"event"`': lambda: poll("event"),
        "agents, replayed": lambda: poll("simultaneous", seed=0),
    }
    times = {name: [] for name in runs}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    loop.run_until_complete(client.close())
    medians = {name: statistics.median(each) for name, each in times.items()}
    best = min(each for name, each in medians.items() if name.startswith("plain"))
    print_table(
        ["calls", "s", "times as long as the faster plain calls"],
        *([name, f"{seconds:.2f}", f"{seconds / best:.2f}"] for name, seconds in medians.items()),
    )


if __name__ == "__main__":
    home, pipe = Path(__file__).parents[1] / "tests/replay", subprocess.PIPE
    command = [sys.executable, "-c", SERVER]
    with (
        subprocess.Popen(command, cwd=home, stdin=pipe, stdout=pipe, text=True) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        size = int(sys.argv[1]) if sys.argv[1:] else 1000
        compare(server.stdout.readline().strip(), size, Path(folder, "calls.db"))
        server.communicate("\n")
