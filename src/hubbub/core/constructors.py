"""What can be passed by name to a class of agents: its fields, and its constructor's parameters."""

import dis
import inspect
from collections.abc import Collection
from inspect import Parameter
from types import FunctionType

from hubbub.core.agent import Agent, missing_field, unknown_field_cure
from hubbub.core.errors import InputError
from hubbub.core.fields import REQUIRED, Field

UNANNOTATED = Parameter.empty
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_STARRED = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Constructor:
    """The arguments of a class, so that a call can be checked before any agent is made."""

    def __init__(self, cls: type[Agent]) -> None:
        self.cls = cls
        self.fields = cls._declared.fields
        self.parameters: dict[str, Field] = {}  # those that are no fields, in the form of one
        self._own: dict[str, Parameter] = {}  # of the `__init__` that is called
        self._is_plain = cls.__init__ is Agent.__init__
        self._takes_any = True
        self._with_keywords: list[FunctionType] = []  # each `__init__` reached that has **keywords
        if self._is_plain:
            self.required = [name for name, each in self.fields.items() if each.default is REQUIRED]
            return
        for depth, base in enumerate(base for base in cls.__mro__ if "__init__" in vars(base)):
            found = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            passes_on = any(each.kind is Parameter.VAR_KEYWORD for each in found)
            if not depth:
                self._own = {each.name: each for each in found if each.kind not in _STARRED}
                self._takes_any = passes_on
            for each in found:
                if each.kind in _BY_NAME and each.name not in self.fields:
                    field = Field(each.name, base, _annotation(each), each.default)
                    self.parameters.setdefault(each.name, field)
            if base is Agent or not passes_on:  # **keywords are taken to reach the next base
                break
            self._with_keywords.append(vars(base)["__init__"])
        # Not those of the bases, which a subclass may fill in itself.
        self.required = [name for name, each in self._own.items() if each.default is REQUIRED]

    @property
    def arguments(self) -> dict[str, Field]:
        return self.fields | self.parameters

    def reads_keyword(self, name: str) -> bool:
        """Whether an `__init__` looks for this among its **keywords, or passes none of them on."""
        return any(
            any(step.argval == name and step.opname == "LOAD_CONST" for step in steps)
            or all(step.opname != "DICT_MERGE" for step in steps)
            for steps in (list(dis.get_instructions(each)) for each in self._with_keywords)
        )

    def check_name(self, name: str) -> None:
        """Raise unless the class can be given a value by this name."""
        title = self.cls.__name__
        if name in self._own and self._own[name].kind not in _BY_NAME:
            raise self._by_position(name)
        if name in self.fields:
            if not (self._takes_any or name in self._own):
                raise InputError(
                    f"{title}.__init__ does not take the field {name!r}. Give it that parameter, "
                    "or **fields to pass on to super().__init__."
                )
        elif name not in self.parameters:
            nor = "" if self._is_plain else ", and its __init__ no such parameter"
            cure = unknown_field_cure(name, self.arguments)
            raise InputError(f"{title} has no field {name!r}{nor}. {cure}")

    def check_complete(self, names: Collection[str]) -> None:
        """Raise if the class needs more than values by these names."""
        for name in self.required:
            if name in names:
                continue
            if self._is_plain:
                raise missing_field(self.cls, name)
            if self._own[name].kind not in _BY_NAME:
                raise self._by_position(name)
            raise InputError(
                f"{self.cls.__name__}.__init__ needs a value for {name!r}. Pass {name}=..., or "
                "give the parameter a default."
            )

    def _by_position(self, name: str) -> InputError:
        return InputError(
            f"{self.cls.__name__}.__init__ takes {name!r} only by position, but agents that are "
            "added together get their values by name. Remove the / from its parameters."
        )


def _annotation(parameter: Parameter) -> object:
    """How a table's cells are read for it. UNANNOTATED if nothing tells."""
    if parameter.annotation is UNANNOTATED and type(parameter.default) is str:
        return str
    return parameter.annotation
