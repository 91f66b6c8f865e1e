"""What is known about a whole program while it is read, and what the linker needs afterwards."""

import copy
import enum
import inspect
from abc import ABCMeta
from collections.abc import Callable, Hashable, Iterable
from collections.abc import Set as AnySet
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from keyword import iskeyword
from operator import call, is_
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import native_engine
from hubbub.compiled.backend.host import MachineCode
from hubbub.compiled.compiler.typesystem.types import (
    ABSENT,
    DYNAMIC,
    NEVER,
    NONE,
    REFUSED,
    UNBOUND,
    Agents,
    Array,
    ClassOf,
    ConstantDict,
    DictOf,
    Lazy,
    ListOf,
    Method,
    Mixed,
    Object,
    Seen,
    SpaceAt,
    Static,
    Text,
    Transient,
    Unsure,
    can_box,
    is_object,
    python_class,
    space_type,
    types_in,
    without_none,
)
from hubbub.compiled.native.layout import STAGES
from hubbub.core.agent import Agent
from hubbub.core.assigned import assigned_by
from hubbub.core.errors import CompileError
from hubbub.core.protocols import ModelLike
from hubbub.core.types import Choice, Fixed, Maybe, Number, Ref, Type, redefined
from hubbub.simultaneous.namespaces import Survey, is_users
from hubbub.space.base import Space

T = TypeVar("T")
Read = Callable[[], object]
ReadModel = Callable[[ModelLike], object]
Residents = list[frozenset[type]]  # the classes that each space can hold


class Clash(Exception):
    """Two types have no common one."""


class StartOver(Exception):
    """The program turns out to work on Python's objects, which changes most types."""


class Line(NamedTuple):
    """An entry of a traceback."""

    file: str
    number: int
    function: str


Stack = tuple[Line, ...]  # from the outside in


@dataclass(frozen=True)
class Site:
    """A place where native code can stop. `explain` returns or raises the error for some values."""

    stack: Stack  # the user's calls within one generated function
    explain: Callable[..., object]
    types: tuple[Type, ...]


@dataclass(frozen=True)
class Input:
    """A value that Python hands over before each call, as words from `offset` on."""

    key: Hashable
    read: ReadModel
    type: Type
    offset: int
    name: str = ""
    is_declared: bool = False


class Request(NamedTuple):
    """Some of the model's own code, which Python would like to call with such arguments."""

    function: Any  # None for a turn: the one argument is then a function of the agent
    arguments: tuple[Type, ...]


def all_metrics(model: ModelLike) -> None:
    """Stands for a function that takes a model's metrics, one after the other, as a row."""


@dataclass(eq=False)
class Routine:
    """What has been made of a request. See routines.py."""

    request: Request
    stage: int
    arguments: int = 0  # an offset, as is `answer`
    answer: int = 0
    result: Type = NONE
    errors: list[CompileError] = field(default_factory=list)
    assumed: set[Hashable] = field(default_factory=set)
    needs_objects: bool = False
    visits_agents: bool = False
    needs_step: bool = False  # it is right only within the model's step
    activates: bool = False
    catches: bool = False
    uses_objects: bool = False
    has_effects: bool = False  # if not, Python can take over a call that has failed
    sizes: set[str] = field(default_factory=set)  # of the arrays that it reads
    makes_arrays: bool = False
    # See headroom.py.
    degrees: set[tuple[float, float]] = field(default_factory=set)
    ints: dict[str, bool] = field(default_factory=dict)  # what it reads, and whether as a column
    floats: dict[str, bool] = field(default_factory=dict)
    rounds_floats: bool = False
    reads_lists: bool = False  # of ints
    doubts: list[CompileError] = field(default_factory=list)  # which count if it has effects


class Program:
    """What `__init__` sets lasts from reading to reading, and `begin_reading` resets the rest."""

    def __init__(
        self, model: ModelLike, classes: set[type], stages: set[str], residents: Residents
    ) -> None:
        engine = native_engine(model)
        self.model = model  # deleted when the program is complete, as that outlives it
        self.model_class: type = type(model)
        self.stages = [*STAGES, *sorted(stages - {*STAGES})]
        self.is_event: bool = engine.is_event
        self.is_simultaneous: bool = engine.is_simultaneous
        self.is_split, self.is_in_container = engine.is_split, engine.is_in_container
        self.is_profiled = engine.sampler is not None
        self.defers = False  # whether the stage that is being read leaves its effects to a commit
        self.contents: set[type] = set(engine.queue.contents)  # what messages can hold
        self.uses_mail = self.is_lenient = False
        self.has_mutual_recursion = False
        self.spaces = [space_type(space) for space in engine.spaces]
        self.residents = [set(each) for each in residents]
        self.classes = sorted(classes, key=by_name)
        self.hints: dict[Hashable, Type] = {}
        self.uses_objects = engine.objects_in_use is not None
        self.escaped: set[int] = set()  # the origins of the lists and dicts that are objects
        # Inferred attributes, by class and name: those that have columns, and that code asks for.
        self.attributes: dict[tuple[type, str], Type] = {}
        self.sought: set[tuple[type, str]] = set()
        # What objects have been seen to be: any classes, and the user's functions and classes.
        self.noticed: set[type] = set()
        self.callables: set[FunctionType | type] = set()
        self.methods: set[str] = set()  # the names of those that are kept as objects
        self.counters: set[tuple[type, str]] = set()  # the attributes of classes that turns replace
        self.guessed_methods: set[str] = set()  # that `getattr` may give
        self.marked: set[FunctionType] = set()  # the functions that are called as Python
        self.loose: set[str] = set()  # the attributes that those may set to anything
        self.keeps_code = False  # a lambda or a generator, which Python then runs
        self.calls_back = False  # whether Python can run the user's code in a turn
        self.visited: dict[int, Any] = {}  # by id; see holdings.look_into
        self.left_on_model: set[tuple[str, ...]] = set()  # attributes; see inputs.py
        self.left_to_python: set[Hashable] = set()  # methods; see dispatch.py
        self.dynamic_calls: set[Hashable] = set()  # and places
        self._origins: dict[Hashable, int] = {}
        self.tables: dict[Hashable, NDArray[np.int64]] = {}  # that the linker has made
        self.requests: list[Request] = []
        self.refusals: dict[Request, list[str]] = {}  # of those that stay Python
        self.text = ""
        self.code: MachineCode
        self.begin_reading()

    def begin_reading(self) -> None:
        self.changed = False
        self.routines: dict[Request, Routine] = {}
        self.routine: Routine | None = None  # that is being read, and would otherwise stay Python
        self.is_turn = True  # False in a routine, except in a function that it activates
        self.scratch_uses = 0  # of the kind that a loop has to give back
        self.scratch_users: set[Hashable] = set()  # the functions that have some
        self.compiled: set[FunctionType] = set()  # the user's functions
        self.errors: list[CompileError] = []
        self.functions: dict[Hashable, tuple[str, int]] = {}  # the name and first site of each
        self.accesses: dict[Hashable, list[tuple[Any, ...]]] = {}  # of each; see `Builder`
        self.searched: dict[int, list[int]] = {}  # by stage: the spaces whose cells its turns read
        self.definitions: dict[str, str] = {}  # the name for each text
        self.too_long: set[Hashable] = set()  # the calls that are not to be inlined again
        self.has_recursion = False
        self.called_early: set[Hashable] = set()  # by another, before their own text was complete
        self.absent: set[tuple[type, str]] = set()  # attributes that no agent of a class has
        self.sources: dict[Hashable, dict[str, str]] = {}  # see holdings.py
        self.object_uses = 0
        self.under_way: list[Hashable] = []
        self.sites: list[Site] = []
        self.links: dict[tuple[Any, ...], int] = {}
        self.inputs: list[Input] = []
        self.written: list[Input] = []
        self.words = 0
        self.keeps_references = False
        self._lacking: dict[type, set[str]] = {}
        self._class_numbers: dict[type, int] = {}
        self._assumptions: dict[Hashable, tuple[Read, object]] = {}

    def copy(self) -> "Program":
        """One whose further readings leave this as it is."""
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, (list, set, dict)):
                setattr(twin, name, value.copy())
        twin.residents = [set(each) for each in self.residents]
        return twin

    # What the program is made from.

    def assume(self, key: tuple[int, str], read: Callable[[], T]) -> T:
        """Read something that is built into the code, such as a global, and remember it."""
        value = read()
        if self.routine:
            self.routine.assumed.add(key)
        self._assumptions[key] = read, value
        return value

    def assume_attribute(self, owner: object, name: str) -> Any:
        found = getattr(owner, name, ABSENT)
        if found is not ABSENT or not (type(owner) is type or type(owner) is ABCMeta):
            return self.assume((id(owner), name), partial(getattr, owner, name, ABSENT))
        # A failing getattr would take ten times as long as this, which covers many names at once.
        self.assume((id(owner), "__mro__"), partial(getattr, owner, "__mro__"))
        for base in owner.__mro__[:-1]:
            names = self._lacking.setdefault(base, set())
            names.add(name)
            self.assume((id(base), "what it lacks"), partial(vars(base).keys().isdisjoint, names))
        return ABSENT

    @cached_property
    def _assumed(self) -> tuple[list[Read], list[object], list[tuple[Read, object]]]:
        """The reads that give the very same object each time, those objects, and the others."""
        steady = [each for each in self._assumptions.values() if each[0]() is each[1]]
        others = [each for each in self._assumptions.values() if each[0]() is not each[1]]
        return [read for read, _ in steady], [value for _, value in steady], others

    def holds(self) -> bool:
        """Whether all that was assumed is still so. This runs at every activation."""
        reads, values, others = self._assumed
        if not all(map(is_, map(call, reads), values)):
            others = list(self._assumptions.values())
        return not others or all(_same(read(), value) for read, value in others)

    def upset(self) -> list[Request]:
        """The routines that assumed something which is no longer so."""
        broken = {key for key, (read, was) in self._assumptions.items() if not _same(read(), was)}
        return [request for request, routine in self.routines.items() if routine.assumed & broken]

    @cached_property
    def is_unchanged(self) -> Callable[[ModelLike, dict[int, object]], bool]:
        """A test that each input is the very object that it was, given the model and the inputs by
        offset. It runs at every activation too, so it is written as one expression."""
        scope = {f"read{n}": each.read for n, each in enumerate(self.inputs)}
        tests = []
        for n, each in enumerate(self.inputs):
            path: Any = each.key
            is_attribute = each.name and all(it.isidentifier() and not iskeyword(it) for it in path)
            now = ".".join(["model", *path]) if is_attribute else f"read{n}(model)"
            tests.append(f"{now} is seen[{each.offset}]")
        return eval(f"lambda model, seen: {' and '.join(tests) or True}", scope)  # type: ignore[no-any-return]

    @property
    def searches(self) -> bool:
        """Whether it looks for paths under the costs in an array. See api/paths.py."""
        return self.hint("searches") is not NEVER

    @property
    def is_measuring(self) -> bool:
        return bool(self.routine and self.routine.request.function is all_metrics)

    def learn(self, known: set[T], found: AnySet[T]) -> None:
        """Add to a set that outlasts this reading. Anything new calls for another."""
        self.changed |= not found <= known
        known |= found

    def add_class(self, cls: type) -> None:
        """Note that there can be agents of a class."""
        if cls not in self.classes:
            self.classes = sorted([*self.classes, cls], key=by_name)
            self.changed = True

    def use_objects(self) -> None:
        """From now on Python's lists and dicts are not copied in, as code may change them."""
        self.object_uses += 1
        if not self.uses_objects:
            raise StartOver

    def escape(self, origins: frozenset[int]) -> None:
        self.use_objects()
        self.learn(self.escaped, origins)

    def notice(self, cls: type | None) -> None:
        """Note a class that objects can have."""
        if cls and cls not in self.noticed:
            self.noticed.add(cls)
            is_part_of_model = issubclass(cls, Space) or cls is self.model_class
            self.changed |= is_users(cls.__module__) or is_part_of_model

    def notice_callable(self, thing: Any) -> None:
        """Note that an object can be one of the user's functions or classes."""
        if inspect.ismethod(thing):
            self.notice_method(thing.__name__)
        is_plain = inspect.isfunction(thing) and "<" not in thing.__qualname__.rpartition(".")[2]
        is_class = isinstance(thing, type) and not issubclass(thing, (BaseException, enum.Enum))
        if (is_plain or is_class) and is_users(thing.__module__):
            self.learn(self.callables, {thing})

    def notice_method(self, name: str) -> None:
        self.learn(self.methods, {name})

    @cached_property
    def assigned(self) -> set[str]:
        """The names of all the attributes that the model's code assigns anywhere."""
        return assigned_by(*self.survey.classes)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.model_class, self.classes)

    @property
    def helpers(self) -> list[type]:
        """The user's classes that objects have, and those that the code merely names."""
        classes = self.noticed | self.survey.classes.keys()
        others = (Agent, self.model_class)
        own = [cls for cls in classes if is_users(cls.__module__) and not issubclass(cls, others)]
        return [cls for cls in own if cls not in self.model_class.__mro__]

    def subclasses(self, bases: Iterable[type | tuple[type, ...]]) -> frozenset[type]:
        wanted = tuple(bases)
        return frozenset(cls for cls in self.classes if issubclass(cls, wanted))

    def narrowed(self, declared: Type) -> Type:
        """A declared type, with each reference limited to the classes that there are."""
        if isinstance(declared, Ref):
            self.keeps_references = True
            return replace(declared, classes=self.subclasses(declared.classes))
        if isinstance(declared, Fixed):
            return replace(declared, items=tuple(map(self.narrowed, declared.items)))
        if isinstance(declared, Maybe):
            return Maybe(self.narrowed(declared.item))
        return declared

    @property
    def removes(self) -> bool:
        """Whether any turn can remove an agent."""
        return self.hint("removes") is not NEVER

    @property
    def checks_borders(self) -> bool:
        return self.is_split and self.defers

    def class_of_space(self, space: SpaceAt) -> type:
        return type(native_engine(self.model).spaces[space.number])

    def class_number(self, cls: type) -> int:
        return self._class_numbers.setdefault(cls, len(self._class_numbers))

    # What the linker fills in.

    def link(self, *key: Hashable) -> str:
        """An expression for an address or number that differs from model to model."""
        if key not in self.links:
            self.links[key] = self.reserve(1)
        return f"load(t, {self.links[key]})"

    def reserve(self, words: int) -> int:
        """The offset of some words of the table."""
        self.words += words
        return self.words - words

    def input(
        self, key: Hashable, read: ReadModel, kind: Type, name: str = "", is_declared: bool = False
    ) -> Input:
        for each in self.inputs:
            if each.key == key and each.type == kind:
                return each
        copied = (ListOf, DictOf, ConstantDict)
        if self.is_measuring and any(isinstance(each, copied) for each in types_in(kind)):
            raise CompileError("Python would have to copy a list or dict in for each call.")
        offset = self.reserve(max(len(kind.parts), 1))
        self.inputs.append(Input(key, read, kind, offset, name, is_declared))
        return self.inputs[-1]

    def assume_of_model(self, key: Hashable, read: Callable[[ModelLike], T]) -> T:
        """`assume`, for what can differ between two models of one class."""
        self.input(key, read, Static(value := read(self.model)))
        return value

    # Types.

    def hint(self, key: Hashable) -> Type:
        """What is known so far. If that is widened later, there has to be another reading."""
        return self.hints.setdefault(key, NEVER)

    def settle(self, key: Hashable, kind: Type) -> Type:
        """Widen a hint to cover `kind`, and return it."""
        old = self.hints.setdefault(key, kind)
        if (new := self.join(old, kind)) != old:
            self.hints[key], self.changed = new, True
        return new

    def origin(self, place: Hashable) -> int:
        """The number of a place that makes lists or arrays."""
        return self._origins.setdefault(place, len(self._origins))

    def list_type(self, place: Hashable, item: Type, sort: str = "list") -> ListOf:
        origin = self.origin(place)
        self.scratch_uses += not self.is_turn
        return ListOf(self.settle(origin, item), frozenset({origin}), sort)

    def widen(self, items: ListOf, item: Type) -> ListOf:
        item = self.join(items.item, item)
        for origin in items.origins:
            self.settle(origin, item)
        return replace(items, item=item)

    def latest(self, kind: Type) -> Type:
        """A list's type, with what has been put into it since it was made.

        The next reading would find the same. But an item of a list that seems empty ends the path,
        and then each reading would get only one list further.
        """
        if self.changed and isinstance(kind, ListOf):
            with suppress(Clash):  # the next reading says where
                item = self.join_all([kind.item, *map(self.hint, kind.origins)])
                return replace(kind, item=item)
        return kind

    def join(self, a: Type, b: Type) -> Type:
        """The narrowest type that can stand for both. Raises Clash."""
        if a == b or b is NEVER:
            return a
        if a is NEVER or (a is REFUSED and b is not UNBOUND):
            return b
        if b is REFUSED and a is not UNBOUND:
            return a
        for one, other in ((a, b), (b, a)):
            if isinstance(one, Unsure):
                return Unsure(self.join(one.item, _assigned(other)))
        if a is UNBOUND or b is UNBOUND:
            return Unsure(self.join(_assigned(a), _assigned(b)))
        if NONE in (a, b) or isinstance(a, Maybe) or isinstance(b, Maybe):
            item = self.join(_present(a), _present(b))
            if is_object(item):
                return DYNAMIC
            return replace(item, nullable=True) if isinstance(item, Ref) else Maybe(item)
        if joined := self._join_alike(a, b) or self._join_alike(b, a):
            return joined
        if cause := redefined(a, b):
            raise Clash(f"{a} in one case and {b} in another. {cause}")
        if not (can_box(a) and can_box(b)):
            raise Clash(
                f"{a} in one case and {b} in another. Make a list of an iterator, and call an "
                "inner function in its own branch."
            )
        cls = python_class(a)
        return Object(cls) if cls and cls is python_class(b) else DYNAMIC

    def join_all(self, kinds: Iterable[Type]) -> Type:
        return reduce(self.join, [NEVER, *kinds])

    def _join_alike(self, a: Type, b: Type) -> Type | None:
        match a, b:
            case Number(), Number():
                return Mixed.of(a, b)
            case Ref(), Ref():
                return Ref(a.classes | b.classes, a.nullable or b.nullable, a.kept or b.kept)
            case Ref(), Transient():
                return replace(a, classes=a.classes | b.classes)
            case Transient(), Transient():
                return Transient(a.classes | b.classes)
            case Seen(), Seen():
                return Seen(self.join(a.item, b.item))
            case Text(), Text():
                return Text()
            case Choice(), Number() if issubclass(a.enum, int) and not self.uses_objects:
                return replace(Mixed.of(Number(int), b), has_members=True)
            case Fixed(), Fixed() if len(a.items) == len(b.items):
                items = tuple(map(self.join, a.items, b.items))
                if (a.record, a.names) == (b.record, b.names):
                    return replace(a, items=items)
                return Fixed(items) if a.is_tuple and b.is_tuple and not self.uses_objects else None
            case ListOf(), ListOf() if a.is_tuple == b.is_tuple or not self.uses_objects:
                sort, is_copy = a.sort if a.sort == b.sort else "either", a.is_copy or b.is_copy
                origins, is_tuple = a.origins | b.origins, a.is_tuple and b.is_tuple
                return self.widen(ListOf(a.item, origins, sort, is_copy, is_tuple), b.item)
            case DictOf(), DictOf() if replace(a, keys=b.keys, values=b.values) == b:
                sides: list[Any] = [self.join(a.keys, b.keys), self.join(a.values, b.values)]
                return replace(a, keys=sides[0], values=sides[1])
            case Array(), Array() if a.is_shared == b.is_shared or not self.is_simultaneous:
                rest = replace(a, is_shared=b.is_shared, origins=b.origins, writeable=b.writeable)
                if rest == b:
                    is_shared, origins = a.is_shared or b.is_shared, a.origins | b.origins
                    writeable = a.writeable and b.writeable
                    return replace(a, is_shared=is_shared, origins=origins, writeable=writeable)
            case Agents(), Agents():
                return Agents(None)
            case Lazy(), Lazy() if (a.function, len(a.items)) == (b.function, len(b.items)):
                if replace(a, items=b.items) == b:
                    return replace(a, items=tuple(map(self.join, a.items, b.items)))
            case Method(), Method() if (a.name, a.function) == (b.name, b.function):
                return replace(a, receiver=self.join(a.receiver, b.receiver))
        if (ours := classes_named(a)) and (theirs := classes_named(b)):
            return ClassOf(ours | theirs)
        return None


def classes_named(kind: Type) -> frozenset[type]:
    """The classes that a value of this type can be, if it is a class."""
    if isinstance(kind, Static) and isinstance(kind.value, type):
        return frozenset({kind.value})
    return kind.classes if isinstance(kind, ClassOf) else frozenset()


def by_name(thing: FunctionType | type) -> tuple[str, str, int]:
    """An order that does not depend on the run, so that the generated text does not."""
    line = thing.__code__.co_firstlineno if inspect.isfunction(thing) else 0
    return thing.__qualname__, thing.__module__, line


def _assigned(kind: Type) -> Type:
    return NEVER if kind is UNBOUND else kind.item if isinstance(kind, Unsure) else kind


def _present(kind: Type) -> Type:
    return NEVER if kind is NONE else without_none(kind)


def _same(a: object, b: object) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, (int, float, str)):
        return repr(a) == repr(b)
    return hasattr(a, "__self__") and bool(a == b)  # a method is bound anew at each reading
