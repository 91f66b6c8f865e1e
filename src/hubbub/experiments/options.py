"""The options that `sweep`, `sensitivity` and `calibrate` share. `sweep` explains them."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter
from typing import Any, TypedDict, TypeVar, get_args

from hubbub.core.errors import suggest
from hubbub.data.storage import Address

Function = TypeVar("Function", bound=Callable[..., object])


class SharedOptions(TypedDict, total=False):
    fixed: Mapping[str, Any] | None
    replicates: int
    steps: int | None
    seed: int | None
    engine: str | None
    schedule: str | None
    processes: int | None
    timeout: float | None
    out: Address | None
    csv: bool
    progress: bool
    calls: Address | None
    replay: bool
    token_budget: int | None


class SensitivityOptions(SharedOptions, total=False):
    retry_failed: bool


class SweepOptions(SensitivityOptions, total=False):
    record_every: int | None
    address: str | None


# In the order of the signatures.
DEFAULTS: SweepOptions = {
    "fixed": None,
    "replicates": 1,
    "steps": None,
    "seed": None,
    "engine": None,
    "schedule": None,
    "record_every": None,
    "processes": None,
    "address": None,
    "timeout": None,
    "out": None,
    "csv": False,
    "retry_failed": False,
    "progress": True,
    "calls": None,
    "replay": False,
    "token_budget": None,
}


def lists_options(**own_defaults: object) -> Callable[[Function], Function]:
    """Show each keyword of `**options: Unpack[...]` in the function's signature."""

    def decorate(function: Function) -> Function:
        (options,) = get_args(function.__annotations__["options"])
        types = options.__annotations__
        keywords = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=types[name])
            for name, default in {**DEFAULTS, **own_defaults}.items()
            if name in types
        ]
        return with_keywords(function, keywords)

    return decorate


def with_keywords(function: Function, keywords: list[Parameter]) -> Function:
    """Put these in place of the `**` parameter, for `inspect.signature` and type hints."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    del function.__annotations__[rest.name]
    function.__annotations__.update({each.name: each.annotation for each in keywords})
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *keywords])
    return function


def refuse_unknown(function: Callable[..., object], options: Iterable[str]) -> None:
    """Raise as Python would if the function had the signature that it shows."""
    known = inspect.signature(function).parameters
    for name in options:
        if name not in known:
            fault = f"{function.__name__}() got an unexpected keyword argument {name!r}"
            raise TypeError(f"{fault}. {suggest(name, known)}")
