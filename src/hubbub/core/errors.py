"""The errors that hubbub raises. Each also derives from the built-in error that fits it."""

import importlib
from collections.abc import Iterable
from typing import Any


class HubbubError(Exception):
    """The base of every error that hubbub raises."""


class CompileError(HubbubError):
    """The compiled engine cannot take some code. The message says where, and what to write."""


class DefinitionError(HubbubError, TypeError):
    """A class is declared in a way that cannot work."""


class InputError(HubbubError, ValueError):
    """An argument or a file is of no use. The message names the cause and the cure."""


class UnknownNameError(HubbubError, KeyError):
    """Nothing goes by that name."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes


class AccessError(HubbubError, AttributeError):
    """An attribute may not be set."""


class RunError(HubbubError, RuntimeError):
    """Something was asked for at the wrong moment."""


class NoAnswerError(HubbubError, TimeoutError):
    """A request timed out, or can never be answered."""


class CallError(HubbubError, RuntimeError):
    """A language model's server keeps failing, or the model has given no usable answer."""


class BudgetError(HubbubError, RuntimeError):
    """A language model's budget of tokens is spent. This ends the run even if it is caught."""


class MissingAnswerError(HubbubError, LookupError):
    """A replay needs an answer that was not recorded. This ends the run even if it is caught."""


class StorageError(HubbubError, OSError):
    """A file cannot be written. If that ends a run, `results` has all its rows."""

    results: Any = None


class MissingExtraError(HubbubError, ImportError):
    """An optional library is not installed."""


def need(module: str, extra: str, purpose: str) -> Any:
    """Import a module that comes with one of hubbub's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{purpose} needs {error.name}. In the clone of hubbub, run: pip install ".[{extra}]"'
        ) from None


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "there is no such name"."""
    import difflib  # only a mistake pays for this import

    by_lower_case = {option.lower(): option for option in known}
    if near := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[near[0]]!r}?"
    options = list(by_lower_case.values())
    if not options:
        return "There are none."
    return f"Choose from: {', '.join(options[:12])}{', ...' if len(options) > 12 else '.'}"
