"""Sends a chat request with the `openai` package, within the limits and the budget.

All requests of a process go out from one event loop, so its models and threads share the limits.
The package's own retries are off, and its rules for them are followed here instead: each try has
to pass the limits and the budget.
"""

import asyncio
import email.utils
import json
import os
import random
import threading
import time
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from hubbub.core.columns import Json
from hubbub.core.errors import CallError, need
from hubbub.replay.answers import CUT_SHORT, FAILED, OK, REFUSED, Answer
from hubbub.replay.budget import Budgets
from hubbub.replay.keys import without_keys
from hubbub.replay.numbering import Call

FIRST_DELAY, LONGEST_DELAY, LONGEST_RETRY_AFTER = 0.5, 8.0, 120.0  # seconds, as in the package
TEMPLATE_TOKENS = 100  # what a server may add to a prompt, such as a system message of its own

_HOW_TO_START = (
    "To start a local server, install llama.cpp (conda install -c conda-forge llama.cpp) and run: "
    "llama-server -hf ggml-org/gemma-3-1b-it-GGUF --port {port}"
)
_LOCK = threading.Lock()


class Server(NamedTuple):
    name: str
    base_url: str | None
    max_concurrency: int
    requests_per_minute: float | None


class Request(NamedTuple):
    server: Server
    body: Json
    key: str | None
    timeout: float
    retries: int
    budgets: Budgets
    budget: int | None
    call: Call | None


def loop() -> asyncio.AbstractEventLoop:
    with _LOCK:
        return _loop(os.getpid())  # a forked process has no thread for its parent's


@cache
def _loop(pid: int) -> asyncio.AbstractEventLoop:
    made = asyncio.new_event_loop()
    threading.Thread(target=made.run_forever, name="hubbub requests", daemon=True).start()
    return made


class _Gate:
    def __init__(self, server: Server) -> None:
        self.slots, self.queue = asyncio.Semaphore(server.max_concurrency), asyncio.Lock()
        self.opens_at, self.has_answered = 0.0, False


@cache
def _gate(server: Server, pid: int) -> _Gate:
    return _Gate(server)


@cache
def _client(base_url: str | None, key: str | None, pid: int) -> Any:
    openai = need("openai", "llm", "hb.LanguageModel")
    return openai.AsyncOpenAI(base_url=base_url, api_key=key or "none", max_retries=0)


async def send(request: Request) -> Answer:
    """A failure is an answer too. Raises if the budget is spent, or the settings are wrong."""
    server, body, call = request.server, request.body, request.call
    client, gate = _client(server.base_url, request.key, os.getpid()), _gate(server, os.getpid())
    # No token is shorter than a byte.
    longest = len(json.dumps(body, ensure_ascii=False).encode()) + TEMPLATE_TOKENS
    limit = body.get("max_completion_tokens") or body["max_tokens"]
    async with gate.slots:
        for tries in count(1):
            await _admit(request, gate, longest + limit)
            cost = longest + limit  # unless it is known to be less
            try:
                if call:
                    call.is_sent = True
                answer = await _ask(client, request, longest, limit)
                cost, gate.has_answered = answer.tokens, True
                return answer
            except need("openai", "llm", "hb.LanguageModel").APIError as caught:
                error, response = caught, getattr(caught, "response", None)
                is_unreached = type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout")
                cost *= response is None and not is_unreached
            finally:
                request.budgets.charge(server.name, cost, longest + limit)
            gate.has_answered |= not is_unreached
            delay = _delay(response, tries) if gate.has_answered else None
            is_abandoned = call is not None and call.abandoned_after is not None
            if delay is None or tries > request.retries or is_abandoned:
                break
            if call:
                call.is_sent = False
            if response is not None and response.status_code == 429:  # it is meant for all
                gate.opens_at = max(gate.opens_at, time.monotonic() + delay)
            await asyncio.sleep(delay)
    if getattr(error, "code", None) == "content_filter":
        return Answer(REFUSED, _said(error.body))
    why = without_keys(_explained(request, client, error, tries, is_unreached))
    if not gate.has_answered or getattr(error, "status_code", 0) in (401, 404):
        raise CallError(why)  # no call can succeed, so this is no outcome to record
    return Answer(FAILED, why)


async def _admit(request: Request, gate: _Gate, most: int) -> None:
    """First come, first served."""
    server = request.server
    async with gate.queue:
        while True:
            if (wait := gate.opens_at - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            elif request.budgets.reserve(server.name, most, request.budget):
                break
            else:
                await asyncio.sleep(0.002)
        if server.requests_per_minute:
            gate.opens_at = time.monotonic() + 60 / server.requests_per_minute


async def _ask(client: Any, request: Request, longest: int, limit: int) -> Answer:
    rest = dict(request.body)
    given = {name: rest.pop(name) for name in ("model", "messages")}
    try:
        reply = await client.chat.completions.create(
            **given, extra_body=rest, timeout=request.timeout
        )
        if problem := getattr(reply, "error", None):  # as a gateway passes on
            return Answer(FAILED, f"The server reports an error: {_said(problem)!r:.400}.")
        choice = reply.choices[0]
        refusal, ending = choice.message.refusal, choice.finish_reason
        text = without_keys(refusal or choice.message.content or "")
    except (AttributeError, TypeError, LookupError, ValueError):
        where = client.base_url
        why = f"{where} sent something that is no chat completion. Check base_url, and its /v1."
        raise CallError(without_keys(why)) from None
    is_refused = refusal or ending == "content_filter"
    outcome = REFUSED if is_refused else CUT_SHORT if ending in ("length", "error", "abort") else OK
    with suppress(AttributeError, TypeError, ValueError):
        usage = reply.usage
        prompt, completion = int(usage.prompt_tokens), int(usage.completion_tokens)
        completion = max(completion, int(usage.total_tokens or 0) - prompt)  # with any reasoning
        if 0 < prompt < 2**40 and 0 <= completion < 2**40:
            return Answer(outcome, text, prompt, completion)
    return Answer(outcome, text, longest, limit)


def _delay(response: Any, tries: int) -> float | None:
    """The seconds before the next try, or None if there should be none."""
    if response is not None:
        status, wish = response.status_code, response.headers.get("x-should-retry")
        if wish == "false" or not (wish == "true" or status in (408, 409, 429) or status >= 500):
            return None
        if (asked := _retry_after(response.headers)) > 0:
            return asked if asked <= LONGEST_RETRY_AFTER else None
    usual: float = min(FIRST_DELAY * 2 ** min(tries - 1, 10), LONGEST_DELAY)
    return usual * random.SystemRandom().uniform(0.75, 1)


def _retry_after(headers: Any) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, TypeError):
        moment = email.utils.parsedate_to_datetime(headers["retry-after"])
        return float(moment.timestamp() - time.time())
    return 0


def _explained(request: Request, client: Any, error: Any, tries: int, is_unreached: bool) -> str:
    where, name = str(client.base_url).rstrip("/"), request.server.name
    times = f" ({tries} tries)" * (tries > 1)
    if is_unreached:
        address, cure = urlsplit(where), "Check base_url and the network."
        if address.hostname in ("127.0.0.1", "localhost", "::1"):
            cure = _HOW_TO_START.format(port=address.port or 80)
        return f"No server answers at {where}{times}. {cure}"
    if type(error).__name__ == "APITimeoutError":
        return (
            f"{name!r} gave no answer within {request.timeout:g} s{times}. Give a longer timeout=, "
            "or a lower max_concurrency=."
        )
    if (status := getattr(error, "status_code", None)) is None:
        return f"The connection to {where} broke{times}. Look at the server, and try again."
    cures = {
        401: "Give the right key in OPENAI_API_KEY. A checkpoint finds the key that it was made "
        "with only in an environment variable.",
        404: "Check the model's name, and that base_url ends as the server wants, often in /v1.",
        429: "Try again later, or lower requests_per_minute= or max_concurrency=.",
    }
    cure = cures.get(status, "Try again later." if status >= 500 else "Change the request.")
    return f"{where} answered {status}{times}: {_said(error.body)!r:.400}. {cure}"


def _said(body: object) -> str:
    return without_keys(str(body.get("message", body) if isinstance(body, dict) else body))
