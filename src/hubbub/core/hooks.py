"""Which hooks a model's classes have. A user may replace one at any time."""

import inspect
from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat
from types import FunctionType
from typing import TYPE_CHECKING

from hubbub.core.agent import HOOKS, TURN, Agent, defines
from hubbub.core.fields import FRAMEWORK, schema_of

if TYPE_CHECKING:
    from hubbub.core.engine import Engine


class Hooks:
    def __init__(self, engine: "Engine") -> None:
        self._engine, model = engine, engine.model
        self.anyone_sets_up = False
        self.all_are_true = True  # unless a class defines __bool__ or __len__
        self.is_async = has_async(type(model), schema_of(model).handlers.values(), ("receive",))
        self.has_rich_turns = False  # whether a turn can be more than a call of `step`
        self.stages = {"step", TURN}  # those that have been activated
        # What `notice_changes` watches: classes, the names of their methods, and those methods.
        self._methods: tuple[list[type], list[str], list[object]] = [], [], []

    def meet(self, cls: type[Agent]) -> None:
        self._read_class(cls)
        self._watch_methods()

    def _read_class(self, cls: type[Agent]) -> None:
        self.is_async = self.is_async or has_async(cls)
        self.has_rich_turns |= self.is_async or defines(cls, "see") or defines(cls, "idle")
        self.all_are_true &= not (hasattr(cls, "__bool__") or hasattr(cls, "__len__"))
        self.anyone_sets_up |= defines(cls, "setup")

    def _watch_methods(self) -> None:
        names = {*HOOKS, *self.stages} - {TURN, "perceives"}
        classes = self._engine.store.classes
        pairs = [(c, n) for c in classes for n in {*names, *c._declared.handlers.values()}]
        owners, named = [cls for cls, _ in pairs], [name for _, name in pairs]
        self._methods = owners, named, list(map(getattr, owners, named, repeat(None)))

    def notice_changes(self) -> None:
        """If a class has gained, lost or replaced a hook, forget what was known of its turns."""
        owners, names, methods = self._methods
        if [*map(getattr, owners, names, repeat(None))] != methods:
            for cls in self._engine.store.classes:
                self._read_class(cls)
            self._watch_methods()
            self._engine.store.forget_stages()
            self._engine.queue.forget_handlers()

    def watch_stage(self, stage: str) -> None:
        if stage not in self.stages:
            self.notice_changes()
            self.stages.add(stage)
            self._watch_methods()


def has_async(cls: type, *names: Iterable[str]) -> bool:
    """Whether any of the named methods is async. With no names, any method at all."""
    if names:
        methods = [getattr(cls, name) for group in names for name in group]
    else:
        own = [base for base in cls.__mro__ if not base.__module__.startswith(FRAMEWORK)]
        methods = [method for base in own[:-1] for method in vars(base).values()]
    functions = [method for method in methods if type(method) is FunctionType]
    return any(_is_async(function, function.__code__.co_flags) for function in functions)


@lru_cache(maxsize=1024)  # since a sweep asks for each model. Autoreload replaces the code
def _is_async(function: FunctionType, flags: int) -> bool:
    return any(map(inspect.iscoroutinefunction, [function, inspect.unwrap(function)]))
