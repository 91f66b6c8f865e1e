"""`hb.LanguageModel`. Checkpoints hold its attributes, under this module's name."""

import copy
import json
import math
import numbers
import os
import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from hubbub.core.columns import Json
from hubbub.core.errors import CallError, InputError
from hubbub.replay.answers import CUT_SHORT, FAILED, MALFORMED, REFUSED, Answer
from hubbub.replay.budget import Budgets
from hubbub.replay.calls import current_calls
from hubbub.replay.exchange import Exchange, Source
from hubbub.replay.keys import SECRET_NAME, key_with, mark_of, without_keys
from hubbub.replay.options import count
from hubbub.replay.schemas import Expected, MalformedError

if TYPE_CHECKING:
    from hubbub.replay.numbering import Call

T = TypeVar("T")
Prompt = str | Sequence[Mapping[str, Any]]

MOST_CONCURRENCY = 1000  # the connections that the `openai` package opens
_NO_DEFAULT: Any = object()
_NOT_OPTIONS = ("model", "messages", "response_format", "stream", "n", "max_tokens", "temperature")
_OUTSIDE_RUNS: "WeakKeyDictionary[LanguageModel, Budgets]" = WeakKeyDictionary()


class LanguageModel:
    """A chat model on any server that has OpenAI's API. In a run, its answers are recorded.

    name: the model's name on the server. Recorded answers go by this, and not by the address.
    base_url: such as "http://127.0.0.1:8080/v1". By default OPENAI_BASE_URL, or else OpenAI.
    api_key: by default OPENAI_API_KEY. It is never stored.
    budget: the most tokens that one run may use, those of replayed answers included.
    max_tokens: the longest answer. `temperature` is by default the server's.
    max_concurrency, requests_per_minute: limits on this process's requests.
    timeout: the seconds to wait for an answer.
    retries: how often a request is repeated after a timeout, a 429 or a server's error.
    attempts: how often `ask` asks in all, while the answers are malformed or cut short.
    options: further fields of each request, such as `{"top_p": 0.9}`.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        budget: int | None = None,
        max_tokens: int = 1000,
        temperature: float | None = None,
        max_concurrency: int = 100,
        requests_per_minute: float | None = None,
        timeout: float = 600,
        retries: int = 5,
        attempts: int = 3,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not (isinstance(name, str) and name):
            raise InputError(f"A language model needs its name on the server, not {name!r}.")
        self.name, self.base_url = name, _checked_address(base_url)
        # Fixed now, or a checkpoint could name any server and have the key sent there.
        self._mark = mark_of(api_key or (base_url and os.environ.get("OPENAI_API_KEY")))
        self.budget = None if budget is None else count("budget", budget, 0)
        self.max_tokens = count("max_tokens", max_tokens, 1)
        self.temperature = _number("temperature", temperature, 0)
        self.max_concurrency = min(count("max_concurrency", max_concurrency, 1), MOST_CONCURRENCY)
        self.requests_per_minute = _number("requests_per_minute", requests_per_minute, 1e-3)
        self.timeout = _number("timeout", timeout, 1e-3) or 600.0
        self.retries, self.attempts = count("retries", retries, 0), count("attempts", attempts, 1)
        self.options: dict[str, Any] = _as_json("options", dict(options or {}))
        for field in self.options:
            if field in _NOT_OPTIONS or field.startswith("extra_") or SECRET_NAME.search(field):
                raise InputError(
                    f"options holds further fields of the request, and cannot set {field!r}. A "
                    "key, the temperature and max_tokens have arguments of their own."
                )

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        find_key(self)

    def __repr__(self) -> str:
        """What bears on the answers. A sweep's folder knows a global one by this."""
        settings = {"max_tokens": self.max_tokens, "temperature": self.temperature}
        settings |= {"attempts": self.attempts, **self.options}
        given = "".join(f", {name}={it!r}" for name, it in settings.items() if it is not None)
        return f"LanguageModel({self.name!r}{given})"

    @overload
    async def ask(
        self,
        prompt: Prompt,
        *,
        default: str = ...,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> str: ...

    @overload
    async def ask(
        self,
        prompt: Prompt,
        *,
        returns: type[T] | Sequence[T],
        default: T = ...,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> T: ...

    @overload
    async def ask(
        self,
        prompt: Prompt,
        *,
        returns: object = None,
        default: object = ...,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> Any: ...

    async def ask(
        self,
        prompt: Prompt,
        *,
        returns: object = None,
        default: object = _NO_DEFAULT,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> Any:
        """The answer to a text, or to a list of `{"role": ..., "content": ...}`.

        With `returns`, the answer is that `hb.Event` or enum, or one of a list of choices. After
        one that is malformed or cut short, this asks again. If all `attempts` fail, or the model
        refuses, it gives `default`, or else raises `hb.CallError`.

        A server that keeps failing raises `hb.CallError` even with a default. A budget that is
        spent raises `hb.BudgetError`.
        """
        expected = None if returns is None or returns is str else Expected(returns)
        body = self._body(prompt, expected, max_tokens, temperature)
        # All attempts go by the first request, so that the wording of a complaint can change.
        request, messages = without_keys(json.dumps(body, sort_keys=True)), body["messages"]
        for _ in range(self.attempts):
            call, answer = await self._answer(request, body)
            if answer.outcome == FAILED:
                raise CallError(answer.text)
            if answer.outcome == REFUSED:
                fault, cure = "it refused", "change the prompt"
                break
            if answer.outcome == CUT_SHORT:
                fault, cure = "it was cut short", "allow more max_tokens"
                complaint = "That answer was too long. Give a much shorter one."
            else:
                try:
                    if not answer.text.strip():
                        raise MalformedError("it is empty")
                    return expected.read(answer.text) if expected else answer.text
                except MalformedError as error:
                    fault, cure = str(error), "say in the prompt what you want"
                complaint = f"That answer cannot be used, because {fault}."
                if call and call.answer:
                    call.answer = call.answer._replace(outcome=MALFORMED)
            if expected:
                complaint += f" Reply only with JSON for this schema: {json.dumps(expected.schema)}"
            more = {"assistant": answer.text or "...", "user": complaint}
            body["messages"] = messages + [{"role": who, "content": it} for who, it in more.items()]
        if default is _NO_DEFAULT:
            raise CallError(
                f"{self.name!r} gave no usable answer: {fault}. Its last was {answer.text!r:.200}. "
                "That is recorded, so give default= or more attempts=, which keep the answers so "
                f"far. Or {cure}, which makes these calls new ones."
            )
        return default

    def _body(
        self, prompt: object, expected: Expected | None, max_tokens: object, temperature: object
    ) -> Json:
        messages: Any = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        is_listed = isinstance(messages, Sequence) and len(messages)
        if not (is_listed and all(isinstance(it, dict) and "role" in it for it in messages)):
            raise InputError(
                'ask takes a text, or a list such as [{"role": "user", "content": "Hello"}], not '
                f"{without_keys(repr(prompt)):.80}."
            )
        body = {"model": self.name, "messages": _as_json("A conversation", list(messages))}
        body |= copy.deepcopy(self.options)
        limit = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
        most = body.get(limit, self.max_tokens) if max_tokens is None else max_tokens
        body[limit] = count(limit, most, 1)
        if (heat := self.temperature if temperature is None else temperature) is not None:
            body["temperature"] = _number("temperature", heat, 0)
        if expected:
            schema = {"name": "answer", "strict": True, "schema": expected.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def _source(self) -> Source:
        address = self.base_url or os.environ.get("OPENAI_BASE_URL", "")
        return Source(
            f"{zlib.crc32(address.rstrip('/').encode()):08x}",
            f"The answers of {self.name!r} that are being replayed came from another address. If "
            "this server has another model, give that another name.",
        )

    async def _answer(self, request: str, body: Json) -> "tuple[Call | None, Answer]":
        import asyncio

        from hubbub.replay import client

        call, budget = None, self.budget
        if calls := current_calls(self.name):
            call = calls.begin(self.name, request, without_keys(_shown(body["messages"])))
            call.is_sent, budgets = False, calls.budgets
            if calls.home.options.token_budget is not None:
                budget = calls.home.options.token_budget
        else:
            budgets = _OUTSIDE_RUNS.setdefault(self, Budgets())

        async def send() -> Answer:
            address = self.base_url or _checked_address(os.environ.get("OPENAI_BASE_URL") or None)
            mark = self._mark or ("" if self.base_url else mark_of(os.getenv("OPENAI_API_KEY")))
            if not (key := key_with(mark)) and not address:
                raise InputError(
                    f"{self.name!r} has neither a server nor a key. Give base_url= for a local "
                    "server, or set OPENAI_API_KEY."
                )
            server = client.Server(
                self.name, address, self.max_concurrency, self.requests_per_minute
            )
            how = key, self.timeout, self.retries, budgets, budget, call
            return await client.send(client.Request(server, dict(body), *how))

        if calls and call:
            return call, await Exchange(calls, call, self._source()).answer(send, client.loop)
        flight = asyncio.run_coroutine_threadsafe(send(), client.loop())
        return None, await asyncio.wrap_future(flight)


def find_key(llm: LanguageModel) -> None:
    """For a copy in another process. Only a key that is known can be masked."""
    key_with(llm._mark)


def _shown(messages: list[Json]) -> str:
    if len(messages) == 1 and messages[0]["role"] == "user":
        return str(messages[0].get("content"))
    return "\n".join(f"{each['role']}: {each.get('content')}" for each in messages)


def _as_json(what: str, value: object) -> Any:
    """A copy, which later changes do not reach."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} can hold only text, numbers, lists and dicts: {error}.") from None
    return json.loads(text.encode(errors="replace"))


def _number(name: str, value: object, least: float) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, numbers.Real) and least <= float(value) < math.inf):
        raise InputError(f"{name} must be a number from {least:g} up, not {value!r}.")
    return float(value)


def _checked_address(given: object) -> str | None:
    """The message must not repeat one that may hold a key."""
    if given is None:
        return None
    try:
        parts = urlsplit(text := str(given).strip())
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise InputError('base_url must be a whole address, such as "http://127.0.0.1:8080/v1".')
    if parts.username or parts.password or parts.query:
        raise InputError(
            "base_url is stored with the model, so it cannot hold a password or a query. Give the "
            "key in OPENAI_API_KEY, or as api_key=."
        )
    return text
