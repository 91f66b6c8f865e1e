"""An OpenAI-compatible server on loopback, with random latency, and faults on demand.

No two of its answers are alike, so only a replay can repeat a run.
"""

import asyncio
import json
import random
import threading
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple


class Seen(NamedTuple):
    body: dict
    headers: dict
    time: float

    @property
    def prompt(self):
        return self.body["messages"][0]["content"]


def said(text, ending="stop", refusal=None):
    return {"text": text, "ending": ending, "refusal": refusal}


def failure(status, message="no", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return {"status": status, "headers": headers, "raw": {"error": {"message": message}}}


HANG, DROP = {"hang": True}, {"drop": True}
FAULTS = [
    failure(429, retry_after_ms=5),
    failure(503, retry_after_ms=5),
    said("Well, it depends"),
    said('{"rem', "length"),
    said(None, refusal="I cannot help with that."),
]


class MockServer:
    """`script` has the next replies, and `rule` can choose one by the request."""

    def __init__(self, latency=(0, 0.01), fault_share=0.0):
        self.latency, self.fault_share = latency, fault_share
        self.script, self.rule = deque(), lambda seen: None
        self.seen, self.tokens, self.open, self.most_open = [], 0, 0, 0
        self._random, self._loop = random.Random(), asyncio.new_event_loop()
        self._writers = set()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        start = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=2048)
        self._server = asyncio.run_coroutine_threadsafe(start, self._loop).result()
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.stop()

    def stop(self):
        async def end():
            self._server.close()
            for writer in self._writers:
                writer.transport.abort()
            for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(end(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _serve(self, reader, writer):
        self._writers.add(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while await self._answer(reader, writer):
                pass
        self._writers.discard(writer)
        writer.close()

    async def _answer(self, reader, writer):
        lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[1:-2]
        headers = {name.lower(): it for name, _, it in (each.partition(": ") for each in lines)}
        body = json.loads(await reader.readexactly(int(headers["content-length"])))
        self.seen.append(seen := Seen(body, headers, time.monotonic()))
        reply = self.script.popleft() if self.script else self.rule(seen) or self._usual(body)
        if reply is HANG or reply is DROP:
            return reply is HANG and await reader.read() and False
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        await asyncio.sleep(reply.get("delay") or self._random.uniform(*self.latency))
        self.open -= 1
        content = json.dumps(reply["raw"] if "raw" in reply else self._completion(body, reply))
        head = {"content-type": "application/json", "content-length": len(content)}
        head = "".join(f"{n}: {it}\r\n" for n, it in (head | reply.get("headers", {})).items())
        writer.write(f"HTTP/1.1 {reply.get('status', 200)} X\r\n{head}\r\n{content}".encode())
        return True

    def _usual(self, body):
        if self._random.random() < self.fault_share:
            return self._random.choice(FAULTS)
        if wanted := body.get("response_format"):
            return said(json.dumps(self._sample(wanted["json_schema"]["schema"])))
        return said(self._sample({"type": "string"}))

    def _sample(self, schema):
        draw = self._random
        if "enum" in schema:
            return draw.choice(schema["enum"])
        if "anyOf" in schema:
            return self._sample(draw.choice(schema["anyOf"]))
        if schema["type"] == "object":
            return {name: self._sample(each) for name, each in schema["properties"].items()}
        if schema["type"] == "array":
            return [self._sample(schema["items"]) for _ in range(draw.randrange(3))]
        plain = {"string": f"word {draw.getrandbits(48)}", "integer": draw.randrange(100)}
        return (plain | {"number": draw.random(), "boolean": draw.random() < 0.5}).get(
            schema["type"]
        )

    def _completion(self, body, reply):
        prompt = sum(len(str(each["content"])) for each in body["messages"]) // 4 + 5
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or 50
        completion = self._random.randint(1, min(limit, 50))
        self.tokens += prompt + completion
        usage = {"prompt_tokens": prompt, "completion_tokens": completion}
        message = {"role": "assistant", "content": reply["text"], "refusal": reply["refusal"]}
        return {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": reply["ending"]}],
            "usage": reply.get("usage", usage | {"total_tokens": prompt + completion}),
        }
