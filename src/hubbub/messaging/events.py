"""Typed, frozen records."""

import dataclasses
from typing import Any, ClassVar, dataclass_transform

from hubbub.core.fields import Declared


@dataclass_transform(frozen_default=True)
class Event:
    """A frozen record with declared fields: `class Infection(hb.Event): source: int`.

    It is a frozen dataclass, so it takes its fields by position or name and compares by value.
    """

    _declared: ClassVar[Declared]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._declared = Declared(cls, frozenset())
        dataclasses.dataclass(frozen=True)(cls)
