"""Each agent's colour, shape, size and heading, worked out a column at a time."""

import enum
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.agentset import members_of
from hubbub.core.columns import Column
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError, suggest
from hubbub.core.fields import schema_of
from hubbub.core.protocols import index_of
from hubbub.core.store import ALL_IDS, Members
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Number, Opaque, Type
from hubbub.view.colors import GREY, NAMED, Array, Key, Scale, checked_color, rgba
from hubbub.view.pen import SHAPES, Style

BY_CLASS = "class"  # no field can have this name
MOTION = ("heading", "vx", "vy")
UNSET, ARROW = 255, SHAPES.index("arrow")  # shapes

Rows = slice | Array
Groups = dict[type[Agent], tuple[Rows, Members]]  # for each class: its rows, and its members


@dataclass
class Looks:
    """A row an agent, in order of id. A size of NaN and a shape of UNSET are left to the space."""

    colors: Array
    shapes: Array
    sizes: Array
    headings: Array
    legend: list[Key]


def colorable(engine: Engine, classes: Collection[type[Agent]]) -> list[str]:
    """What `color_by` can be."""
    fields = (field for cls in classes for field in schema_of(cls).fields.values())
    declared = [field.name for field in fields if _is_plain(field.type)]
    others = [name for cls in classes for name in _undeclared(engine, cls)]
    return [BY_CLASS, *dict.fromkeys([*declared, *others])]


def _undeclared(engine: Engine, cls: type[Agent]) -> list[str]:
    """The other attributes in which the first agent of a class has a number, a text or an enum."""
    fields = schema_of(cls).fields
    names = sorted(n for n in engine.store.undeclared(cls) if n[0] != "_" and n not in fields)
    if not (names and (roster := engine.store.roster(cls)).rank(ALL_IDS)):
        return []
    first, plain = roster.nth(0), (int, float, str, enum.Enum, np.number, np.bool_)
    return [name for name in names if isinstance(getattr(first, name, None), plain)]


def _is_plain(kind: Type) -> bool:
    return isinstance(kind, (Number, Choice)) or kind == Opaque("str")


class Stylist:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._scales: dict[str, Scale] = {}
        self._guesses: dict[type, str] = {}
        self._placed: set[type] = set()  # the classes that have been seen in a space

    def looks(self, members: Members, styles: list[Style], color_by: str | None) -> Looks:
        engine, count = self._engine, len(members)
        ids = engine.store.ids(members)
        groups = self._groups(members, ids)
        unplaced = self._unplaced(groups)
        looks = Looks(
            np.zeros((count, 4), np.uint8),
            np.full(count, UNSET, np.uint8),
            np.full((count, 2), np.nan, np.float32),
            np.zeros(count, np.float32),
            [],
        )
        for cls, (rows, own) in groups.items():
            if (headings := self._headings(cls, own)) is not None:
                looks.headings[rows], looks.shapes[rows] = headings, ARROW
        by_class: dict[str, str] = {}
        is_colored = np.zeros(count, bool)
        for style in styles:
            own = members_of(style.agents)
            rows = slice(None) if len(own) == count else np.searchsorted(ids, engine.store.ids(own))
            if not len(own):
                continue
            self._shape(looks, rows, own, style)
            if style.color is not None and color_by is None:
                looks.colors[rows], is_colored[rows] = self._own(looks, own, style, by_class), True
        if by_class:
            looks.legend.insert(0, Key(BY_CLASS, tuple(by_class.items())))
        if not is_colored.any():
            name = color_by or self._guess(groups, unplaced)
            looks.colors, key = self._by_name(name, groups, count, {})
            looks.legend.append(key)
        elif not is_colored.all():
            colors, key = self._by_name(BY_CLASS, groups, count, by_class)
            looks.colors[~is_colored] = colors[~is_colored]
            looks.legend[: bool(by_class)] = [key]
        unseen = {cls.__name__ for cls in unplaced}
        for place, key in enumerate(looks.legend):
            if key.title == BY_CLASS:
                entries = tuple(each for each in key.entries if each[0] not in unseen)
                looks.legend[place] = replace(key, entries=entries)
        return looks

    def _unplaced(self, groups: Groups) -> set[type]:
        """Classes such as a dispatcher's, whose agents are in no picture."""
        if len(self._engine.store.classes) == 1:
            return set()
        for cls in groups.keys() - self._placed:
            if any(index_of(space).holds(groups[cls][1]).any() for space in self._engine.spaces):
                self._placed.add(cls)
        return groups.keys() - self._placed

    def _groups(self, members: Members, ids: Array) -> Groups:
        store = self._engine.store
        split = store.by_class(members)
        if len(split) == 1:
            return {cls: (slice(None), members) for cls in split}
        classes = [cls for cls in store.classes if cls in split]
        return {cls: (np.searchsorted(ids, store.ids(split[cls])), split[cls]) for cls in classes}

    def _read(self, cls: type[Agent], members: Members, name: str) -> Array:
        """A field's values. An enum's come as their places in it."""
        if (field := schema_of(cls).fields.get(name)) is None:
            found = [getattr(agent, name, None) for agent in self._engine.store.objects(members)]
            types, numbers = set(map(type, found)), (int, float, np.number)
            if all(issubclass(it, numbers) and not issubclass(it, enum.Enum) for it in types):
                return np.array(found)
            return np.fromiter((getattr(each, "name", each) for each in found), object, len(found))
        column = Column(field.type)
        self._engine.store.read(members, field, column)
        if column.objects is None and len(field.type.parts) == 1:
            return column.parts()[0]
        values = column.values()
        if isinstance(field.type, Choice):
            kinds = field.type.members
            return np.array([kinds.index(each) if each in kinds else -1 for each in values], int)
        if isinstance(field.type, Number):  # the Python engine lets a field hold anything
            return np.array([each if isinstance(each, (int, float)) else np.nan for each in values])
        return np.fromiter(values, object, len(values))

    def _headings(self, cls: type[Agent], members: Members) -> Array | None:
        fields = schema_of(cls).fields
        has = {name for name in MOTION if name in fields and fields[name].type in (INT, FLOAT)}
        if "heading" in has:
            return self._read(cls, members, "heading")
        if has == {"vx", "vy"}:
            x, y = (self._read(cls, members, name).astype(np.float32) for name in ("vx", "vy"))
            return np.asarray(np.arctan2(y, x))
        return None

    def _guess(self, groups: Groups, unplaced: set[type]) -> str:
        """Several classes go by class. One goes by the field that looks most like its state."""
        classes = [cls for cls in self._engine.store.classes if cls not in unplaced]
        if len(classes) != 1 or (cls := classes[0]) not in groups:
            return BY_CLASS
        members = groups[cls][1]
        if cls not in self._guesses:
            ranks = {BY_CLASS: 3}
            for name, field in schema_of(cls).fields.items():
                if isinstance(field.type, Choice):
                    ranks[name] = 0
                elif field.type == BOOL:
                    ranks[name] = 1
                elif _is_plain(field.type) and name not in MOTION:
                    is_few = field.type != FLOAT and 1 < self._variety(cls, members, name) <= 8
                    ranks[name] = 1 if is_few else 2 if field.type.parts else 4
            self._guesses[cls] = min(ranks, key=ranks.__getitem__)
        return self._guesses[cls]

    def _variety(self, cls: type[Agent], members: Members, name: str) -> int:
        sample = members[:: len(members) // 500 + 1]
        return len(set(map(str, self._read(cls, sample, name).tolist())))

    def _by_name(
        self, name: str, groups: Groups, count: int, chosen: dict[str, str]
    ) -> tuple[Array, Key]:
        """Colour by class or by a field. Those without the field are grey."""
        scale = self._scales.setdefault(name, Scale(name))
        if name == BY_CLASS:
            codes = np.zeros(count, np.intp)
            for code, (rows, _) in enumerate(groups.values()):
                codes[rows] = code
            return scale.of_categories([cls.__name__ for cls in groups], codes, chosen)
        if name not in (known := colorable(self._engine, self._engine.store.classes)) and groups:
            raise InputError(f"No agent has a field {name!r} to colour by. {suggest(name, known)}")
        having = {
            cls: group
            for cls, group in groups.items()
            if name in schema_of(cls).fields or name in _undeclared(self._engine, cls)
        }
        colors = np.repeat(rgba([GREY]), count if len(groups) > 1 or not having else 0, axis=0)
        if not having:
            return colors, Key(name)
        kinds = [getattr(schema_of(cls).fields.get(name), "type", None) for cls in having]
        values = np.concatenate([self._read(cls, own, name) for cls, (_, own) in having.items()])
        if isinstance(kinds[0], Choice) and len(set(kinds)) == 1:
            labels = [member.name for member in kinds[0].members]
            found, key = scale.of_categories(labels, values, chosen)
        else:
            found, key = scale.of_values(values, chosen)
        if len(groups) == 1:
            return found, key
        colors[np.concatenate([rows for rows, _ in having.values()])] = found
        return colors, key

    def _own(self, looks: Looks, own: Members, style: Style, by_class: dict[str, str]) -> Array:
        """The colours that a hook asked for."""
        color, groups = style.color, self._groups(own, self._engine.store.ids(own))
        is_color = isinstance(color, str) and (color in NAMED or color.startswith("#"))
        if not isinstance(color, str):
            scale = self._scales.setdefault("color", Scale("color"))
            colors, key = scale.of_values(_column(color, len(own)), style.colors)
        elif color in colorable(self._engine, groups) or not is_color:
            colors, key = self._by_name(color, groups, len(own), style.colors)
        else:
            for cls, (_, members) in groups.items():
                is_whole = len(members) == len(self._engine.model.agents.of(cls))
                name = cls.__name__ if is_whole else f"some of {cls.__name__}"
                by_class[name] = checked_color(color)
            return rgba([checked_color(color)])
        looks.legend[:] = [each for each in looks.legend if each.title != key.title] + [key]
        return colors

    def _shape(self, looks: Looks, rows: Rows, own: Members, style: Style) -> None:
        if style.heading is not None:
            looks.headings[rows] = self._numbers(style.heading, style, len(own))
            looks.shapes[rows] = np.where(looks.shapes[rows] == UNSET, ARROW, looks.shapes[rows])
        if style.shape is not None:
            looks.shapes[rows] = style.shape
        if style.size is not None:
            given = style.size
            pair = given if isinstance(given, tuple) and len(given) == 2 else (given, given)
            for axis, size in enumerate(pair):
                looks.sizes[rows, axis] = self._numbers(size, style, len(own))

    def _numbers(self, given: object, style: Style, count: int) -> Array:
        values = style.agents.column(given) if isinstance(given, str) else given
        try:
            numbers = np.asarray(values, np.float32)
        except (TypeError, ValueError):
            raise InputError(f"A size or heading must be made of numbers, not {given!r}.") from None
        return np.nan_to_num(_column(numbers, count) if numbers.ndim else numbers)


def _column(values: object, count: int) -> Array:
    column = np.asarray(values)
    if column.shape != (count,):
        raise InputError(
            f"pen.agents got values of shape {column.shape} for {count} agents. "
            "Give one value an agent, in order of id."
        )
    return column
