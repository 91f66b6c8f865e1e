"""`@hb.recorded`."""

import inspect
import json
import re
import typing
import warnings
import zlib
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import PurePath
from typing import Any, TypeVar, cast

from hubbub.core.agent import Agent
from hubbub.core.control import RUNNING
from hubbub.core.engine import Engine
from hubbub.core.errors import BudgetError, DefinitionError, InputError, MissingAnswerError
from hubbub.core.fields import schema_of
from hubbub.core.identity import drawn_state
from hubbub.core.python import python
from hubbub.core.random import state_of
from hubbub.core.reflection import cell_value
from hubbub.data.secrets import MASK, masked, secrets_in
from hubbub.replay.answers import FAILED, OK, Answer
from hubbub.replay.calls import OutsideCalls, current_calls
from hubbub.replay.keys import without_keys
from hubbub.replay.numbering import Call
from hubbub.replay.values import Decoder, as_text, encode

F = TypeVar("F", bound=Callable[..., Any])

_SECRET_NAME = re.compile(r"(?i)(api.?key|access.?key|password|passwd)$")
_ENDS_THE_RUN = (BudgetError, MissingAnswerError)  # from a recorded call inside this one


def recorded(function: F) -> F:
    """Keep each answer that a function gives in a run, so that a later run can replay it.

    It goes on an async or plain function or method. The function's name and arguments say what is
    asked, so pass it all that the answer depends on. It must return data, and should change
    nothing in the model, since a replay does not call it. Outside a run it is simply called.
    """
    if isinstance(function, (staticmethod, classmethod)):
        return cast(F, type(function)(recorded(function.__func__)))
    if not callable(function) or isinstance(function, type) or not hasattr(function, "__name__"):
        raise DefinitionError(f"@hb.recorded goes on a function or a method, not on {function!r}.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError(f"@hb.recorded needs {function.__name__} to return, and not yield.")
    it = _Recorded(function)

    @wraps(function)
    def call(*given: object, **named: object) -> object:
        if not (calls := current_calls(it.name)):
            return function(*given, **named)
        attempt = _Attempt(it, calls, given, named)
        return attempt.result(calls.answer_now(attempt.call, it.code, attempt.fetch))

    @wraps(function)
    async def call_async(*given: object, **named: object) -> object:
        from asyncio import get_running_loop as loop

        if not (calls := current_calls(it.name)):
            return await function(*given, **named)
        attempt = _Attempt(it, calls, given, named)
        return attempt.result(await calls.answer(attempt.call, it.code, attempt.fetch_async, loop))

    return cast(F, call_async if inspect.iscoroutinefunction(function) else python(call))


class _Recorded:
    """What is the same for all calls of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.code = function, ""
        self.name = getattr(function, "__qualname__", function.__name__).rpartition("<locals>.")[2]
        with suppress(OSError, TypeError):
            self.code = f"{zlib.crc32(''.join(inspect.getsource(function).split()).encode()):08x}"

    def arguments(self, given: tuple[object, ...], named: dict[str, object]) -> dict[str, object]:
        """By name and with the defaults, so that it does not matter how they were passed."""
        try:
            signature = inspect.signature(self.function)
        except ValueError:  # some that are written in C have none
            return {"": given, **named}
        (bound := signature.bind(*given, **named)).apply_defaults()
        found: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            is_rest = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            found |= dict(sorted(value.items())) if is_rest else {name: value}
        return {name: MASK if _SECRET_NAME.search(name) else it for name, it in found.items()}

    def decoder(self) -> Decoder:
        """One that knows the classes which the function names."""
        inner = inspect.unwrap(self.function)
        named = [*map(cell_value, getattr(inner, "__closure__", None) or ())]
        named += [result := getattr(inner, "__annotations__", {}).get("return")]
        local = {it.__qualname__: it for it in (*named, *typing.get_args(result)) if _is_class(it)}
        return Decoder(ChainMap(cast(Any, local), getattr(inner, "__globals__", {})))


def _is_class(value: object) -> typing.TypeGuard[type]:
    return isinstance(value, type)


class _Attempt:
    """One call in a run."""

    def __init__(
        self, of: _Recorded, calls: OutsideCalls, given: tuple[object, ...], named: dict[str, Any]
    ) -> None:
        self._of, self._given, self._named = of, given, named
        self._error: Exception | None = None
        self._has_objects = False
        self._engine = cast(Engine, RUNNING.get())
        arguments = {n: encode(it, self._stand_in) for n, it in of.arguments(given, named).items()}
        shown = request = without_keys(as_text(arguments))
        if self._has_objects:  # whose state follows from the parameters, so those count instead
            request += without_keys(as_text(self._parameters()))
        self.call: Call = calls.begin(of.name, request, _without_secrets(shown))

    def _stand_in(self, value: Any) -> object:
        if isinstance(value, dict):
            return encode(dict(value), self._stand_in)
        self._has_objects = True
        if isinstance(value, Agent):
            return f"<{getattr(value, 'name', type(value).__name__)}>"
        return f"<{getattr(value, '__qualname__', value.__class__.__name__)}>"

    def _parameters(self) -> object:
        model = self._engine.model
        values = {name: getattr(model, name) for name in schema_of(model).params}
        values = {n: it.name if isinstance(it, PurePath) else it for n, it in values.items()}
        return encode(values, self._stand_in)

    def fetch(self) -> Answer:
        before = self._drawn()
        try:
            value = self._of.function(*self._given, **self._named)
        except Exception as error:
            return self._failure(error)
        if before != self._drawn():
            warnings.warn(
                f"{self._of.name} draws random numbers, which a replay will not do. Draw them "
                "outside it, and pass them as arguments.",
                stacklevel=1,
            )
        return self._answer(value)

    def _drawn(self) -> object:
        agent = self._engine.caller()
        return state_of(self._engine.streams.model) if agent is None else drawn_state(agent)

    async def fetch_async(self) -> Answer:
        try:
            value = await self._of.function(*self._given, **self._named)
        except Exception as error:
            return self._failure(error)
        return self._answer(value)

    def _answer(self, value: object) -> Answer:
        def refuse(other: object) -> object:
            cure = "Return data, such as text, numbers, lists, dicts, arrays or an hb.Event"
            if inspect.isawaitable(other):
                getattr(other, "close", bool)()
                cure = "Make it an async def, and await that in it"
            raise InputError(
                f"{self._of.name} returned a {type(other).__name__}, which cannot be recorded. "
                f"{cure}."
            )

        return Answer(OK, without_keys(as_text(encode(value, refuse))), code=self._of.code)

    def _failure(self, error: Exception) -> Answer:
        if isinstance(error, _ENDS_THE_RUN):
            raise error
        self._error, cls = error, type(error)
        parts = [(*error.args,), {n: it for n, it in vars(error).items() if n != "__notes__"}]
        facts = [cls.__module__, cls.__qualname__, encode(parts, repr)]
        return Answer(FAILED, _without_secrets(without_keys(as_text(facts))), code=self._of.code)

    def result(self, answer: Answer) -> object:
        """Read from the stored text even the first time, so that a replay gives just the same."""
        if self._error:
            raise self._error
        decode = self._of.decoder()
        if answer.outcome != FAILED:
            return decode(json.loads(answer.text))
        module, name, parts = json.loads(answer.text)
        cls, (arguments, attributes) = decode.find(name, Exception, bool, module), decode(parts)
        built_in: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")
        error = built_in.__new__(cls, *arguments)
        built_in.__init__(error, *arguments)
        vars(error).update(attributes)
        error.add_note(f"{self._of.name} raised this when the run was recorded.")
        raise error


def _without_secrets(text: str) -> str:
    """Also what only looks like one, such as a key in a URL."""
    return masked(text, secrets_in(text))
