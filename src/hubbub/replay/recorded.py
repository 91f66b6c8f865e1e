"""`@hb.recorded`."""

import inspect
import json
import typing
import zlib
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any, TypeVar, cast

from hubbub.core.agent import Agent
from hubbub.core.errors import DefinitionError, InputError
from hubbub.core.python import python
from hubbub.core.reflection import cell_value, cells_of, instructions_of
from hubbub.data.secrets import without_secrets
from hubbub.replay.answers import FAILED, OK, Answer
from hubbub.replay.arguments import Description, is_of_a_model
from hubbub.replay.calls import OutsideCalls, current_calls
from hubbub.replay.exchange import Exchange, Source
from hubbub.replay.keys import without_keys
from hubbub.replay.numbering import WITHIN
from hubbub.replay.values import Decoder, as_text, encode

F = TypeVar("F", bound=Callable[..., Any])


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
        return attempt.result(attempt.exchange.answer_now(attempt.fetch))

    @wraps(function)
    async def call_async(*given: object, **named: object) -> object:
        from asyncio import get_running_loop as loop

        if not (calls := current_calls(it.name)):
            return await function(*given, **named)
        attempt = _Attempt(it, calls, given, named)
        return attempt.result(await attempt.exchange.answer(attempt.fetch_async, loop))

    return cast(F, call_async if inspect.iscoroutinefunction(function) else python(call))


class _Recorded:
    """What is the same for all calls of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._inner, code = function, inspect.unwrap(function), ""
        self.name = getattr(function, "__qualname__", function.__name__).rpartition("<locals>.")[2]
        with suppress(OSError, TypeError):
            code = f"{zlib.crc32(''.join(inspect.getsource(function).split()).encode()):08x}"
        self.source = Source(
            code,
            f"{self.name} has been edited since it gave the answers that are being replayed. If it "
            "would now answer otherwise, rename it or use a new store.",
        )
        self._signature: inspect.Signature | None = None
        with suppress(ValueError):  # some that are written in C have none
            self._signature = inspect.signature(function)
        steps = instructions_of(self._inner.__code__) if inspect.isfunction(self._inner) else ()
        self._rebound = {each.argval for each in steps if each.opname == "STORE_DEREF"}

    def arguments(self, given: tuple[object, ...], named: dict[str, object]) -> dict[str, object]:
        """By name and with the defaults, so that it does not matter how they were passed."""
        if (signature := self._signature) is None:
            return {"": given, **named}
        (bound := signature.bind(*given, **named)).apply_defaults()
        found: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            is_rest = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            found |= dict(sorted(value.items())) if is_rest else {name: value}
        # What it only reads of an enclosing function is as good as an argument.
        for name, value in self._enclosed().items():
            is_fixed = isinstance(value, (str, int, float, Agent)) or is_of_a_model(value)
            found |= {name: value} if is_fixed and name not in self._rebound else {}
        return found

    def _enclosed(self) -> dict[str, object]:
        cells = cells_of(self._inner) if inspect.isfunction(self._inner) else {}
        return {name: cell_value(cell) for name, cell in cells.items()}

    def decoder(self) -> Decoder:
        """One that knows the classes which the function names."""
        result = getattr(self._inner, "__annotations__", {}).get("return")
        named = *self._enclosed().values(), result, *typing.get_args(result)
        local: Any = {it.__qualname__: it for it in named if isinstance(it, type)}
        return Decoder(ChainMap(local, getattr(self._inner, "__globals__", {})))


class _Attempt:
    """One call in a run."""

    def __init__(
        self, of: _Recorded, calls: OutsideCalls, given: tuple[object, ...], named: dict[str, Any]
    ) -> None:
        self._of, self._calls, self._call = of, calls, partial(of.function, *given, **named)
        self._error: Exception | None = None
        describe = Description()
        shown = request = describe.text(of.arguments(given, named))
        if describe.is_partial:  # the state of an agent, say, which follows from the parameters
            calls.numbering.look()
            request += calls.numbering.parameters.now
            for name in calls.numbering.parameters.unclear:
                calls.warn_once(
                    f"hubbub cannot look into the parameter {name}, so runs that differ only in "
                    f"that share the answers of {of.name}. Pass that function plain data."
                )
        call = calls.begin(of.name, request, without_secrets(shown))
        self.exchange = Exchange(calls, call, of.source)

    def fetch(self) -> Answer:
        try:
            value = self._call()
        except Exception as error:
            return self._failure(error)
        return self._answer(value)

    async def fetch_async(self) -> Answer:
        try:
            value = await self._call()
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

        return self._unless_halted(Answer(OK, without_keys(as_text(encode(value, refuse)))))

    def _failure(self, error: Exception) -> Answer:
        self._error, text = error, without_keys(as_text(encode(error, repr)))
        return self._unless_halted(Answer(FAILED, without_secrets(text)))

    def _unless_halted(self, answer: Answer) -> Answer:
        """A recorded call inside this one may have found the budget spent, and been caught."""
        if (halted := self._calls.halted) and (call := WITHIN.get()) and call.has_halted:
            raise halted
        return answer

    def result(self, answer: Answer) -> object:
        """Read from the stored text even the first time, so that a replay gives just the same."""
        if self._error:
            raise self._error
        try:
            value = self._of.decoder()(json.loads(answer.text))
        except InputError as error:
            self._calls.halt(error)
            raise
        if answer.outcome == FAILED:
            value.add_note(f"{self._of.name} raised this when the run was recorded.")
            raise value
        return value
