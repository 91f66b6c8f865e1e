"""The types that only the compiler needs, on top of those in core/types.py.

Where `references` is Any, the type needs more than `References` offers, such as the engine or a
list that keeps objects alive. The linker and the queue each pass an object that has those.
"""

import ast
import ctypes
import enum
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from types import FunctionType
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import native_engine, native_index
from hubbub.compiled.memory import address
from hubbub.compiled.native.lists import PLAIN
from hubbub.core.agentset import AgentSet, selection_of
from hubbub.core.errors import CompileError, InputError
from hubbub.core.fields import schema_of
from hubbub.core.protocols import SpaceLike, position_type
from hubbub.core.types import (
    BOOL,
    FLOAT,
    INT,
    Choice,
    Fixed,
    Maybe,
    Misfit,
    Number,
    Opaque,
    Part,
    Ref,
    References,
    Type,
)
from hubbub.messaging.events import DATA_REQUESTS, Event
from hubbub.messaging.message import Message
from hubbub.messaging.perception import View
from hubbub.space.interface import LAYERS, space_of, table_of
from hubbub.space.layer import Layer
from hubbub.space.nearby import Nearby
from hubbub.space.node_layer import NodeLayer

if TYPE_CHECKING:
    from hubbub.compiled.compiler.lowering.builder import Frame
    from hubbub.compiled.rosters import NativeRoster


_name_of = cache(str)  # NumPy is slow to name a dtype

DTYPES = ("bool", "float64", "int64", "int32", "int16", "int8", "uint32", "uint16", "uint8")
USUAL_DTYPES = DTYPES[:3]  # in which compiled code calculates whole arrays
_USUAL_DTYPES = {np.dtype(name).char: name for name in USUAL_DTYPES}
ARRAYS = (np.ndarray, *LAYERS)

_PYTHON_CLASSES = {"b": bool, "f": float}  # by a dtype's first letter; the others hold ints
_OF_DTYPE = {name: Number(_PYTHON_CLASSES.get(name[0], int), name) for name in DTYPES}
_OF_CLASS = {bool: BOOL, int: INT, float: FLOAT}
TAGS = {kind: tag for tag, kind in enumerate([*_OF_CLASS.values(), *_OF_DTYPE.values()])}

ABSENT = object()  # what reading an attribute that is not there gives
MOST_TEXTS = 4096  # that are interned for attributes, since they stay for ever


class Labelled(Type):
    """A type that messages call by a fixed `label`."""

    label: str

    def __str__(self) -> str:
        return self.label


class Compound(Labelled):
    """A type whose parts are those of its `items`."""

    items: tuple[Type, ...]

    @property
    def parts(self) -> str:
        return "".join(item.parts for item in self.items)


class Singleton(Labelled):
    """A type with one value or none, and so no parts."""

    value: object

    def pack(self, value: object, references: References) -> list[Part]:
        if value is not self.value:
            raise Misfit
        return []

    def unpack(self, parts: Iterator[int], references: References) -> object:
        return self.value


@dataclass(frozen=True)
class Unit(Singleton):
    label: str
    value: object = field(default=None, compare=False)


NONE = Unit("None")
NEVER = Unit("nothing", object())  # the items of an empty list; what a failing function returns
UNBOUND = Unit("unassigned")
MISSING = Unit("missing", ABSENT)
RANDOM = Unit("random")  # the stream of the agent whose turn it is
REFUSED = Unit("refused")  # what comes of code that does not compile


@dataclass(frozen=True)
class Object(Type):
    """The address of one of Python's objects, of exactly the class `cls`.

    Without a class it is only stored, as what is read from it is dynamic.
    """

    cls: type | None
    parts = "q"

    def __str__(self) -> str:
        return self.cls.__name__ if self.cls else "object"

    def fits(self, value: object) -> bool:
        return self.cls in (None, type(value))

    def pack(self, value: object, references: Any) -> list[Part]:
        if value is ABSENT or not self.fits(value):
            raise Misfit
        references.held.append(value)
        return [id(value)]

    def unpack(self, parts: Iterator[int], references: References) -> object:
        return ctypes.cast(next(parts), ctypes.py_object).value


class Dynamic(Labelled):
    """Any object, as a tag and a word. See native/objects.py."""

    label = "an object"
    parts = "qq"

    def unpack(self, parts: Iterator[int], references: References) -> object:
        tag, word = next(parts), next(parts)
        if not tag:
            return BOXED.unpack(iter([word]), references)
        return [word, *struct.unpack("d", struct.pack("q", word)), bool(word)][tag - 1]


BOXED, DYNAMIC = Object(None), Dynamic()


def is_object(kind: Type) -> bool:
    return kind is DYNAMIC or isinstance(kind, Object)


def has_objects(kind: Type) -> bool:
    return is_object(kind) or any(map(has_objects, inner_types(kind)))


def column_type(kind: Type) -> Type:
    """That of the columns of an inferred attribute."""
    return BOXED if is_object(kind) else Maybe(kind)


def number_type(value: object) -> Number | None:
    """The type of a number that compiled code can use."""
    if isinstance(value, np.generic):
        return _OF_DTYPE.get(_name_of(value.dtype))
    is_member = isinstance(value, int) and isinstance(value, enum.Enum)
    return INT if is_member else _OF_CLASS.get(type(value))


@dataclass(frozen=True)
class Mixed(Number):
    """A number of one of several classes, of which `python` is the widest. See mixed.py.

    Its parts are its class's tag, its value if that is whole, and if one of the classes is a
    float, its value as a float.
    """

    options: frozenset[Number] = frozenset()
    has_members: bool = False  # whether one of its ints can stand for a member of an IntEnum

    @classmethod
    def of(cls, a: Number, b: Number) -> "Mixed":
        widest = max(a.python, b.python, key=[bool, int, float].index)
        has_members = any(isinstance(each, Mixed) and each.has_members for each in (a, b))
        return cls(widest, "", frozenset([*options_of(a), *options_of(b)]), has_members)

    @property
    def parts(self) -> str:
        return "qqd" if self.python is float else "qq"

    def pack(self, value: Any, references: References) -> list[Part]:
        if (kind := number_type(value)) is None or kind not in self.options:
            raise Misfit
        whole: list[Part] = [0] if kind.python is float else INT.pack(value, references)
        return [TAGS[kind], *whole, float(value)][: len(self.parts)]

    def unpack(self, parts: Iterator[int], references: References) -> object:
        tag, *values = (next(parts) for _ in self.parts)
        kind = list(TAGS)[tag]
        return kind.unpack(iter([values[kind.python is float]]), references)


def options_of(kind: Number) -> list[Number]:
    return sorted(kind.options, key=TAGS.__getitem__) if isinstance(kind, Mixed) else [kind]


def may_be_numpy(kind: Type) -> bool:
    return isinstance(kind, Number) and any(each.numpy for each in options_of(kind))


def pack_exactly(kind: Type, value: object, references: References) -> list[Part]:
    """`kind.pack`, without the conversions that a declared field makes."""
    if type(kind) is Number and number_type(value) != kind:
        raise Misfit
    if isinstance(kind, Maybe) and value is not None:
        return [True, *pack_exactly(kind.item, value, references)]
    if not isinstance(kind, Fixed):
        return kind.pack(value, references)
    if not isinstance(value, kind.record or tuple):
        raise Misfit
    return [part for pair in kind.pairs(value) for part in pack_exactly(*pair, references)]


@dataclass(frozen=True)
class Unsure(Type):
    """A variable that may not have been assigned: a flag, then the value."""

    item: Type

    @property
    def parts(self) -> str:
        return "?" + self.item.parts


@dataclass(frozen=True, eq=False)
class Static(Singleton):
    """An object that is known while compiling: a module, a class or a function."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)

    def __str__(self) -> str:
        if name := getattr(self.value, "__name__", None):
            return f"the {'class' if isinstance(self.value, type) else 'object'} {name}"
        return type(self.value).__name__


@dataclass(frozen=True)
class Held(Type):
    """The model, or a dataclass reached from it by the attributes in `path`."""

    cls: type
    path: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.cls.__name__

    def pack(self, value: object, references: Any) -> list[Part]:
        if type(value) is not self.cls or not (self.path or value is references.engine.model):
            raise Misfit
        return []

    def unpack(self, parts: Iterator[int], references: Any) -> object:
        return references.engine.model


@dataclass(frozen=True)
class Text(Labelled):
    """A text that is only passed on and compared, as a number that the engine gave it.

    In a message or a log, it can also be any text's address, negated.
    """

    known: str | None = None
    label = "str"
    parts = "q"

    def pack(self, value: object, references: Any) -> list[Part]:
        if type(value) is not str:
            raise Misfit
        return [references.intern(value)]

    def unpack(self, parts: Iterator[int], references: Any) -> object:
        word = next(parts)
        return references.text_list[word] if word >= 0 else BOXED.unpack(iter([-word]), references)


NO_PATTERNS = "from hubbub.patterns. Patterns need the Python engine: use engine='python'."


def is_pattern(definition: object) -> bool:
    return str(getattr(definition, "__module__", "")).startswith("hubbub.patterns.")


def content_class(cls: type) -> type:
    """What mail is told apart by: `str`, the class of an event, or `object` for all else."""
    return cls if issubclass(cls, (str, Event)) else object


def content_type(cls: type) -> Type:
    """How a message's content lies in native memory."""
    if cls in (str, object):
        return Text() if cls is str else BOXED
    if not issubclass(cls, Event):
        raise InputError(
            f"On the compiled engine, a text in a message is a plain str, not a {cls.__name__}. "
            "Send str(...) of it."
        )
    if is_pattern(cls):
        raise InputError(f"{cls.__name__} is {NO_PATTERNS}")
    if cls in DATA_REQUESTS:
        raise InputError("Data requests need engine='python'. Here, read the field directly.")
    fields = schema_of(cls).fields
    items = [
        Text() if each.type == Opaque("str") else each.type if each.type.parts else BOXED
        for each in fields.values()
    ]
    return Fixed(tuple(items), cls, tuple(fields))


@dataclass(frozen=True)
class MessageOf(Type):
    """A message: its id, time, source, target, parent and conversation, then its content."""

    content: Type

    def __str__(self) -> str:
        return f"a message of {self.content}"

    @property
    def parts(self) -> str:
        return "qdqqqq" + self.content.parts


@dataclass(frozen=True)
class Address(Labelled):
    """A message's sender or receiver: a reference, or 0 for the model."""

    label = "a name"
    parts = "q"


ADDRESS = Address()


@dataclass(frozen=True)
class Seen(Type):
    """Another agent as `see` gets it."""

    item: Type
    parts = "q"

    def __str__(self) -> str:
        return f"a view of {self.item}"


@dataclass(frozen=True)
class Transient(Type):
    """An agent that has been made in this turn, and perhaps added since. Its part is its slot."""

    classes: frozenset[type]
    parts = "q"

    def __str__(self) -> str:
        return " | ".join(sorted(cls.__name__ for cls in self.classes))


@dataclass(frozen=True)
class ClassOf(Labelled):
    """One of several classes, by `Program.class_number`."""

    classes: frozenset[type]
    label = "a class"
    parts = "q"


@dataclass(frozen=True)
class ListOf(Type):
    """The address of a list in scratch memory."""

    item: Type
    # The places that can have made it. Putting a wider item into it widens them all.
    origins: frozenset[int]
    # "list", or else one from which removed agents drop out: a "query", a "set", or "either".
    sort: str = "list"
    is_copy: bool = False  # of a list that Python owns, so changes would be lost
    is_tuple: bool = False  # whose length is known only at run time
    parts = "q"

    def __str__(self) -> str:
        return "list" if self.item is NEVER else f"list[{self.item}]"

    def pack(self, value: object, references: Any) -> list[Part]:
        if not isinstance(value, tuple if self.is_tuple else list):
            raise Misfit
        references.can_change |= isinstance(value, list)
        rows = [pack_exactly(self.item, item, references) for item in value]
        words = np.zeros((len(rows), len(self.item.parts)), np.int64)
        for place, letter in enumerate(self.item.parts):
            words.view("d" if letter == "d" else "q")[:, place] = [row[place] for row in rows]
        header = np.array([address(words), len(rows), words.size, PLAIN], np.int64)
        references.held += [words, header, value]
        return [address(header)]


@dataclass(frozen=True)
class DictOf(Type):
    """A dict or set in scratch memory: the addresses of its keys, its values and its index."""

    keys: ListOf
    values: ListOf  # a set's are all None
    sort: str  # the name of its class
    factory: Type = NONE  # of a defaultdict
    view: str = ""  # "keys", "values" or "items", for what that method gives
    parts = "qqq"

    def __str__(self) -> str:
        return f"the {self.view} of a {self.sort}" if self.view else f"a {self.sort}"

    @property
    def is_mapping(self) -> bool:
        return self.sort != "set" and not self.view


@dataclass(frozen=True)
class ConstantDict(Compound):
    """A copy of a small dict that compiled code only reads: a (key, value) tuple an entry."""

    items: tuple[Type, ...]
    label = "a dict"

    def pack(self, value: object, references: Any) -> list[Part]:
        if type(value) is not dict:
            raise Misfit
        references.can_change = True
        return pack_exactly(Fixed(self.items), tuple(value.items()), references)


@dataclass(frozen=True)
class Agents(Labelled):
    """An AgentSet: a roster, and the ids that it runs from and to."""

    base: type | tuple[type, ...] | None  # what the roster follows, or None for a fixed choice
    label = "AgentSet"
    parts = "qqq"

    def pack(self, value: object, references: Any) -> list[Part]:
        if not isinstance(value, AgentSet) or native_engine(value) is not references.engine:
            raise Misfit
        roster, base, low, high = selection_of(value)
        if self.base not in (None, base):
            raise Misfit
        references.held.append(value)
        return [cast("NativeRoster", roster).address, low, high]


@dataclass(frozen=True)
class Array(Type):
    """A NumPy array: the address of its items, its shape, its strides and an object.

    That object is the array itself, if all its `origins` have escaped. Otherwise it is the array
    that this is a view of, or 0 for scratch memory. See numpy/arrays.py.
    """

    dtype: str
    dimensions: int
    is_layer: bool
    writeable: bool
    space: "SpaceAt | None" = None  # that looks up its keys
    keyed: type | None = None  # the class of such a layer
    is_shared: bool = False  # the model's or a global, which a simultaneous turn must not change
    origins: frozenset[int] = frozenset()

    def __str__(self) -> str:
        return f"an array of {self.dtype}"

    @classmethod
    def of(cls, value: NDArray[np.generic]) -> "Array":
        is_layer = type(value) is not np.ndarray
        if (space := space_of(value)) and not native_engine(space):
            raise _foreign_layer()
        home, keyed = (space_type(space), type(value)) if space else (None, None)
        dtype, is_writeable = _name_of(value.dtype), value.flags.writeable
        return cls(dtype, value.ndim, is_layer, is_writeable, home, keyed, is_shared=True)

    @property
    def parts(self) -> str:
        return "q" * (2 + 2 * self.dimensions + self.has_table)

    @property
    def has_table(self) -> bool:
        """Its address then comes before the object."""
        return self.keyed not in (None, NodeLayer)

    @property
    def item(self) -> Number:
        return Number(_PYTHON_CLASSES.get(self.dtype[0], int), "" if self.is_layer else self.dtype)

    def pack(self, value: Any, references: Any) -> list[Part]:
        if type(value) not in ARRAYS or Array.of(value) != self or not value.flags.aligned:
            raise Misfit
        if self.space and native_engine(space_of(value)) is not references.engine:
            raise _foreign_layer()
        references.watch(value)
        table = [references.engine.memory.note_table(table_of(value))] if self.has_table else []
        item = id(value) * references.has_objects
        return [address(value), *value.shape, *value.strides, *table, item]

    def unpack(self, parts: Iterator[int], references: References) -> object:
        """For an error's message: one of the same shape."""
        words = [next(parts) for _ in self.parts]
        return np.zeros(words[1 : 1 + self.dimensions], self.dtype)


@dataclass(frozen=True)
class ArrayObject(Object):
    """What an attribute holds if it is always a plain array of one dtype and number of axes."""

    dtype: str
    dimensions: int

    def __str__(self) -> str:
        return f"an array of {self.dtype}"

    @classmethod
    def of(cls, value: object) -> "ArrayObject | None":
        if not (type(value) is np.ndarray and value.ndim and value.flags.aligned):
            return None
        dtype = _USUAL_DTYPES.get(value.dtype.char) if value.dtype.isnative else None
        return cls(np.ndarray, dtype, value.ndim) if dtype else None

    def fits(self, value: object) -> bool:
        return ArrayObject.of(value) == self


@dataclass(frozen=True)
class Slice(Compound):
    items: tuple[Type, ...]  # its start, stop and step
    label = "a slice"


def _foreign_layer() -> CompileError:
    return CompileError(
        "A layer belongs to a network or map that is not this model's. Make both in the model's "
        "setup."
    )


@dataclass(frozen=True)
class SpaceAt(Type):
    """One of the model's spaces."""

    number: int
    name: str  # of its built-in class
    position: Type | None  # None if compiled code cannot hold one
    gives_pos: bool

    def __str__(self) -> str:
        return self.name

    def pack(self, value: object, references: Any) -> list[Part]:
        if value is not references.engine.spaces[self.number]:
            raise Misfit
        return []

    def unpack(self, parts: Iterator[int], references: Any) -> object:
        return references.spaces[self.number]


def space_type(space: SpaceLike) -> SpaceAt:
    index, number = native_index(space), native_engine(space).spaces.index(space)
    position = Text() if index.has_text_positions else position_type(space)
    return SpaceAt(number, index.name, position, index.gives_pos)


@dataclass(frozen=True)
class Lazy(Compound):
    """What `range`, `zip`, `enumerate` and their like return. Its parts are its arguments'."""

    function: str
    items: tuple[Type, ...]

    def __str__(self) -> str:
        return self.function


@dataclass(frozen=True)
class Generator(Lazy):
    """The call of a function that yields, which is inlined where it is looped over."""

    code: FunctionType
    names: tuple[str, ...]  # of the parameters


class PassedOn:
    """The `record` of a Fixed that holds a function's **keywords."""


@dataclass(frozen=True)
class Method(Type):
    """A method that has not been called yet. Its parts are its receiver's."""

    receiver: Type
    name: str
    # If already looked up, as through super(): the function, a Static of one that is not the
    # user's, or "framework" for hubbub's own.
    function: object = None

    def __str__(self) -> str:
        return f"the method {self.name}"

    @property
    def parts(self) -> str:
        return self.receiver.parts


@dataclass(frozen=True)
class Closure(Type):
    """A lambda, inner function or generator expression, which is inlined where it is used."""

    node: ast.AST
    frame: "Frame"
    met_set: str = ""  # if its order cannot matter, a variable to set when it goes through a set

    def __str__(self) -> str:
        return "a generator" if isinstance(self.node, ast.GeneratorExp) else "a function"


@dataclass(frozen=True)
class Callback(Compound):
    """A function that Python hands over: its code, and then the values that it has closed over."""

    function: FunctionType  # with empty cells, so that it keeps no model alive
    items: tuple[Type, ...]  # of its cells, and then of its defaults
    label = "a function"

    def pack(self, value: Any, references: References) -> list[Part]:
        return pack_exactly(Fixed(self.items), captured_by(value), references)


def captured_by(function: FunctionType) -> tuple[object, ...]:
    cells = function.__closure__ or ()
    return *(cell.cell_contents for cell in cells), *(function.__defaults__ or ())


@dataclass(frozen=True)
class StreamOf(Labelled):
    """Outside turns: the random stream of an agent, or with 0, that of the model."""

    label = "random"
    parts = "q"


def inner_types(kind: Type) -> list[Type]:
    """Those whose parts it has."""
    match kind:
        case Maybe() | Unsure():
            return [kind.item]
        case Method():
            return [kind.receiver]
        case MessageOf():
            return [kind.content]
    return list(getattr(kind, "items", ()))


def types_in(kind: Type) -> list[Type]:
    """Itself, and its inner types at any depth."""
    return [kind, *(each for inner in inner_types(kind) for each in types_in(inner))]


def without_none(kind: Type) -> Type:
    return kind.item if isinstance(kind, Maybe) else kind


def is_in_scratch(kind: Type) -> bool:
    """Whether such a value can point into scratch memory."""
    return isinstance(kind, (ListOf, DictOf, Array)) or any(map(is_in_scratch, inner_types(kind)))


def can_show(kind: Type) -> bool:
    """Whether Python can rebuild such a value for an error's message."""
    shown = (Fixed, Maybe, Number, Choice, Ref, Text, Static, Object, Dynamic)
    return all(each is NONE or isinstance(each, shown) for each in types_in(kind))


def python_class(kind: Type) -> Any:
    """The class that a value has on the Python engine, if it is certain and no number's."""
    match kind:
        case Object() | Held():
            return kind.cls
        case Text() | Address():
            return str
        case Fixed():
            return kind.record or tuple
        case ListOf():
            sorts = {"list": tuple if kind.is_tuple else list, "set": AgentSet, "query": Nearby}
            return sorts.get(kind.sort)
        case DictOf():
            return None if kind.view else _CLASSES[kind.sort]
        case Choice():
            return kind.enum
        case Array():
            return kind.keyed or (Layer if kind.is_layer else np.ndarray)
        case Slice():
            return slice
        case Lazy(function="range"):
            return range
    return {ConstantDict: dict, Agents: AgentSet, MessageOf: Message, Seen: View}.get(type(kind))


def value_class(kind: Type) -> type | None:
    """`python_class`, but also for numbers and None."""
    if isinstance(kind, Number):
        return np.dtype(kind.numpy).type if kind.numpy else kind.python
    return type(None) if kind is NONE else python_class(kind)


_CLASSES = {cls.__name__: cls for cls in (dict, set, Counter, defaultdict)}


def can_box(kind: Type) -> bool:
    is_inner_function = isinstance(kind, Closure) and not isinstance(kind.node, ast.Lambda)
    return not (is_iterator(kind) or is_inner_function) and all(map(can_box, inner_types(kind)))


def closures_in(kind: Type) -> list[Closure]:
    return [each for each in types_in(kind) if isinstance(each, Closure)]


def is_iterator(kind: Type) -> bool:
    if isinstance(kind, Closure):
        return not isinstance(kind.node, (ast.Lambda, ast.FunctionDef))
    return isinstance(kind, Lazy) and kind.function != "range"


def is_float(kind: Type) -> bool:
    return isinstance(kind, Number) and kind.python is float


def is_whole(kind: Type) -> bool:
    return isinstance(kind, Number) and kind.python is not float
