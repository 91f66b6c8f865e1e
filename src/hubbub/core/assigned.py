"""The attributes that a class has without declaring them, going by its code."""

import inspect
from functools import lru_cache
from types import FunctionType

from hubbub.core.fields import FRAMEWORK
from hubbub.core.reflection import instructions_of

_AUGMENTED = "BINARY_OP", "SWAP"  # as in `self.count += 1`, which makes no attribute


def assigned_by(*classes: type) -> set[str]:
    """The names of all attributes, of any object, that the classes' own methods assign."""
    bases = (base for cls in classes for base in cls.__mro__[:-1])
    return set().union(*(_in_body(it) for it in bases if not it.__module__.startswith(FRAMEWORK)))


@lru_cache(maxsize=1024)
def _in_body(cls: type) -> frozenset[str]:
    codes = [each.__code__ for entry in vars(cls).values() for each in _functions(entry)]
    steps = [each for code in codes for each in instructions_of(code)]
    triples = zip(steps, steps[1:], steps[2:], strict=False)
    return frozenset(
        last.argval
        for first, second, last in triples
        if last.opname == "STORE_ATTR" and (first.opname, second.opname) != _AUGMENTED
    )


def _functions(entry: object) -> list[FunctionType]:
    found = [entry.fget, entry.fset] if isinstance(entry, property) else [entry]
    found += [entry.__func__] if isinstance(entry, (classmethod, staticmethod)) else []
    return [
        inspect.unwrap(each)
        for each in found
        if inspect.isfunction(each) and inspect.isfunction(inspect.unwrap(each))
    ]
