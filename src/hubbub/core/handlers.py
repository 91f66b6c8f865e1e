"""`hb.on`, and finding the method that takes a message."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from hubbub.core.errors import DefinitionError

Method = TypeVar("Method", bound=Callable[..., object])


def on(*kinds: str | type) -> Callable[[Method], Method]:
    """Make a method the handler of some messages: `@hb.on("start")` or `@hb.on(Bid)`.

    A word matches text that begins with it. A class matches content of that class or a subclass,
    and the nearest class wins. A message that no handler takes goes to `receive`.
    Two methods of one class that handle the same thing raise when the class is defined.
    """
    for kind in kinds or (None,):
        if not (isinstance(kind, type) or (isinstance(kind, str) and kind.split() == [kind])):
            raise DefinitionError(
                f'hb.on takes single words or classes, as in @hb.on("start") or @hb.on(Bid), '
                f"not {kind!r}."
            )

    def mark(method: Method) -> Method:
        method.__dict__["hubbub_handles"] = (*method.__dict__.get("hubbub_handles", ()), *kinds)
        return method

    return mark


def handler_names(cls: type) -> dict[str | type, str]:
    """For each word and class, the name of its handler. A subclass's wins."""
    names: dict[str | type, str] = {}
    for base in reversed(cls.__mro__):
        own: dict[str | type, str] = {}
        for name, value in vars(base).items():
            for kind in getattr(value, "hubbub_handles", ()) if inspect.isfunction(value) else ():
                if own.setdefault(kind, name) != name:
                    raise DefinitionError(
                        f"{base.__name__}.{own[kind]} and {name} both handle "
                        f"{getattr(kind, '__name__', kind)!r}. Keep one of them."
                    )
        names |= own
    return names


def first_word(text: str) -> str:
    return (text.split(None, 1) or [""])[0]


def handler_name(cls: Any, word: str | None, kind: type) -> str | None:
    """The `hb.on` handler for content of class `kind`, whose first word is `word` if it is text."""
    names = cls._declared.handlers
    return next((names[key] for key in (word, *kind.__mro__) if key in names), None)
