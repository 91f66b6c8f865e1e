"""Python's own objects as values: making them of native values, and calling Python with them.

State that outlasts a turn, other than plain numbers and agents, stays the object that it is on the
Python engine. So the model's code, checkpoints and the fingerprint see nothing special. Compiled
code works on it through CPython's C API; native/objects.py says who keeps it alive.

A list, dict or set that a turn makes lies in scratch memory, unless it is ever needed as an object.
Then it *escapes*: the next reading makes it one from the start.
"""

import ast
import copy
import enum
import heapq
import inspect
import sys
from functools import cache, lru_cache, partial
from types import FunctionType

import numpy as np

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import mail
from hubbub.compiled.compiler.cpython import instances
from hubbub.compiled.compiler.lowering import convert, flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder, Skipped
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.stdlib.writers import Function, Keywords
from hubbub.compiled.compiler.syntax import class_tests, double_star, expressions, iteration
from hubbub.compiled.compiler.typesystem.types import (
    ADDRESS,
    DYNAMIC,
    NONE,
    RANDOM,
    REFUSED,
    Agents,
    Array,
    ClassOf,
    Closure,
    ConstantDict,
    DictOf,
    Held,
    Lazy,
    ListOf,
    MessageOf,
    Method,
    Mixed,
    Object,
    PassedOn,
    Seen,
    Slice,
    SpaceAt,
    Static,
    StreamOf,
    Text,
    Transient,
    is_iterator,
    is_object,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import Value, tuple_of
from hubbub.compiled.native.layout import Fault
from hubbub.compiled.native.objects import IS_BOOL, IS_FLOAT, IS_INT, IS_OBJECT
from hubbub.core.calendar import Calendar
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Fixed, Maybe, Number, Ref, Type
from hubbub.messaging.message import ENV
from hubbub.messaging.perception import View

_TAGS = {INT: IS_INT, FLOAT: IS_FLOAT, BOOL: IS_BOOL}
_once = lru_cache(maxsize=None, typed=True)(lambda value, spelling: value)


def site(b: Builder) -> str:
    """For an operation that fails with Python's own error."""
    b.program.use_objects()
    return b.site(Fault)


def address(b: Builder, value: object) -> str:
    """An expression for an object that the program keeps alive."""
    b.program.use_objects()
    if type(value) in (int, float, str, tuple):  # equal ones share a link
        value = sys.intern(value) if type(value) is str else _once(value, repr(value))
    return b.program.link("object", Static(value))


def of_class(cls: type | None, pointer: str) -> Value:
    """An object that is no number. None stands for any class."""
    return Value(Object(cls), (pointer,)) if cls else Value(DYNAMIC, (str(IS_OBJECT), pointer))


def constant(b: Builder, value: object) -> Value:
    return of_class(None, address(b, value))


def model(b: Builder) -> Value:
    b.program.use_objects()
    return of_class(None, b.program.link("model", None))


def borrow(b: Builder, kind: Type, pointer: str) -> Value:
    """An object that something else owns, and may let go of."""
    b.program.use_objects()
    if isinstance(kind, Object) and kind.cls:
        return b.let(kind, f"hold(w, {pointer})")
    return b.let(DYNAMIC, f"unbox(w, {pointer})")


def take(b: Builder, made: str, result: type | None = None) -> Value:
    """What a function of the C API returns. `result` is its class, if that is certain."""
    if result not in (None, bool, int, float, type(None)):
        return b.let(Object(result), f"take_object(w, {site(b)}, {made})")
    value = b.let(DYNAMIC, f"take(w, {site(b)}, {made})")
    if result is None:
        return value
    if result is float:
        return b.let(FLOAT, f"as_real(w, {site(b)}, {', '.join(value.parts)})")
    if result is bool:
        return b.let(BOOL, f"{value.parts[1]} != 0")
    return Value(INT, value.parts[1:]) if result is int else Value(NONE)


def _arguments(b: Builder, positional: list[Value], keywords: Keywords) -> str:
    words = [box(b, value) for value in (*positional, *keywords.values())]
    array = f"on_stack(({', '.join(words)},))" if words else "0"
    return f"{array}, {len(positional)}, {address(b, tuple(keywords)) if keywords else 0}"


_OF_HEAPS = (heapq.heappush, 2), (heapq.heappop, 1)  # see native/heaps.py


def call(
    b: Builder,
    function: object,
    *positional: Value,
    keywords: Keywords | None = None,
    result: type | None = None,
) -> Value:
    """Have Python call a function, which is a Value or the function itself."""
    callee = box(b, function) if isinstance(function, Value) else address(b, function)
    for kernel, arity in _OF_HEAPS:
        if function is kernel and len(positional) == arity and not keywords:
            given = ", ".join(box(b, each) for each in positional)
            return take(b, f"{kernel.__name__}({callee}, {given})", result)
    return take(b, f"py_call({callee}, {_arguments(b, [*positional], keywords or {})})", result)


def call_method(
    b: Builder, name: str, *positional: Value, keywords: Keywords, result: type | None = None
) -> Value:
    """Have Python call a method of the first of `positional`."""
    given = _arguments(b, [*positional], keywords)
    return take(b, f"py_call_method({address(b, name)}, {given})", result)


def get_attribute(b: Builder, owner: Value, name: str) -> Value:
    table, who = instances.places(b, owner, name, "__getattribute__"), tagged(b, owner)
    return b.let(DYNAMIC, f"get_attribute(w, {site(b)}, {table}, {who}, {address(b, name)})")


def set_attribute(b: Builder, owner: Value, name: str, value: Value, plainly: bool = False) -> None:
    """`plainly` passes over the class's `__setattr__`."""
    table = instances.places(b, owner, name, "__getattribute__" if plainly else "__setattr__")
    where, what = f"{box(b, owner)}, {address(b, name)}", tagged(b, value)
    b.emit(f"set_attribute(w, {site(b)}, {table}, {where}, {what}, {plainly})")


def new_object(b: Builder, cls: type) -> Value:
    """`object.__new__(cls)`."""
    return take(b, f"py_new_object({address(b, cls)}, {address(b, ())}, 0)", cls)


def is_at(value: Value, pointer: str) -> str:
    """Whether a dynamic value is the object at an address."""
    return f"{value.parts[0]} == IS_OBJECT and {value.parts[1]} == {pointer}"


def has_class(b: Builder, value: Value, *classes: type) -> str:
    """Whether an object is of exactly one of some classes, none of them a number's."""
    if isinstance(value.type, Object):
        return str(value.type.cls in classes)
    found = b.whole(f"class_at({', '.join(value.parts)})")
    return b.flag(" | ".join(f"({found} == {address(b, cls)})" for cls in classes))


# From native values.


def dynamic(b: Builder, value: Value) -> Value:
    kind = value.type
    if kind is DYNAMIC:
        return value
    if isinstance(kind, Mixed):
        if kind.has_members:
            convert.warn_of_lost_class(b, "an object")
        return mixed.by_class(b, partial(dynamic, b), value)
    if kind in _TAGS:
        b.program.use_objects()
        word = f"to_bits({value.atom})" if kind == FLOAT else f"int({value.atom})"
        return Value(DYNAMIC, (str(_TAGS[kind]), value.atom if kind == INT else b.whole(word)))
    if isinstance(kind, Maybe):
        return flow.by_presence(b, value, partial(dynamic, b))
    return of_class(None, box(b, value))


def tagged(b: Builder, *values: Value) -> str:
    """As arguments of a kernel: a tag and a word for each."""
    return ", ".join(part for value in values for part in dynamic(b, value).parts)


def as_object(b: Builder, value: Value) -> Value:
    """With its class, if that is known."""
    if is_object(value.type):
        return value
    cls = python_class(value.type)
    return of_class(cls, box(b, value)) if cls else dynamic(b, value)


def box(b: Builder, value: Value) -> str:
    """The address of the object that `value` is on the Python engine."""
    b.program.use_objects()
    kind = value.type
    if isinstance(kind, Object):
        return value.atom
    if kind is NONE or isinstance(kind, Static):
        b.program.notice_callable(kind.value)
        return address(b, kind.value)
    if kind in _TAGS and value.known is not None:
        return address(b, value.known)
    if kind is DYNAMIC or kind in _TAGS or isinstance(kind, (Mixed, Maybe)):
        return b.whole(f"boxed(w, {tagged(b, value)})")
    if kind is ADDRESS:
        return b.whole(f"name_of(w, {value.atom}) if {value.atom} else {address(b, ENV)}")
    if kind is REFUSED:
        raise Skipped
    if kind is RANDOM:
        return box(b, get_attribute(b, model(b), "random"))
    return _box_native(b, value)


def _box_native(b: Builder, value: Value) -> str:
    program = b.program
    match kind := value.type:
        case Number():  # one of NumPy's
            cls = np.dtype(kind.numpy).type
            return call(b, cls, Value(Number(kind.python), value.parts), result=cls).atom
        case Choice():
            program.notice(kind.enum)
            return b.whole(f"load(items_of({address(b, members_of(kind.enum))}), {value.atom})")
        case Text(known=None):
            return b.whole(f"text_of(w, {program.link('texts', None)}, {value.atom})")
        case Text():
            return address(b, kind.known)
        case Fixed():
            return _record(b, value, kind)
        case ListOf():
            return _list(b, value, kind)
        case DictOf():
            return _escape(b, kind.keys.origins)
        case ConstantDict():
            return _escape(b)
        case Array():
            return value.parts[-1] if kind.origins <= program.escaped else _escape(b, kind.origins)
        case Slice():
            return _slice(b, value.items)
        case Lazy(function="range"):
            return call(b, range, *value.items, result=range).atom
        case Lazy():
            raise b.refuse(f"Compiled code cannot keep this {kind}. Make a list of it.")
        case Closure():
            return _function(b, kind)
        case Method():
            is_bound = isinstance(kind.receiver, (Ref, Transient, Held))
            if is_bound or inspect.isfunction(kind.function):
                program.notice_method(kind.name)
            return box(b, get_attribute(b, Value(kind.receiver, value.parts), kind.name))
        case ClassOf():
            found = class_tests.for_each_class(b, value, lambda cls: dynamic(b, Value(Static(cls))))
            return box(b, found)
    return _box_frameworks(b, value)


def _box_frameworks(b: Builder, value: Value) -> str:
    """An agent, the model, or another of hubbub's own objects."""
    program = b.program
    match kind := value.type:
        case Ref():
            return b.whole(f"object_of(w, {value.atom})")
        case Transient():
            ref = b.whole(f"abs(as_world(w).refs[{value.atom}])")
            return b.whole(f"object_of(w, select({ref} != 0, {ref}, NEWBORN_REF + {value.atom}))")
        case Seen():
            return call(b, View, Value(kind.item, value.parts), result=View).atom
        case Agents():
            numbers = [Value(INT, (part,)) for part in value.parts]
            return box(b, call(b, callbacks.set_of_roster, model(b), *numbers))
        case Held() if kind.cls is Calendar:
            return box(b, get_attribute(b, model(b), *kind.path))
        case Held():
            program.notice(kind.cls)
            return _escape(b) if kind.path else box(b, model(b))
        case SpaceAt():
            program.notice(program.class_of_space(kind))
            return program.link("space object", kind.number)
        case MessageOf():
            return mail.as_object(b, value).atom
        case StreamOf() if program.is_turn:
            raise b.refuse("Compiled code cannot keep the model's random stream in a turn.")
        case StreamOf():
            owner = b.whole(f"object_of(w, {value.atom}) if {value.atom} else {model(b).parts[1]}")
            return box(b, get_attribute(b, of_class(None, owner), "random"))
    raise KeyError(type(kind))


@cache
def members_of(cls: type[enum.Enum]) -> list[enum.Enum]:
    return list(cls)


def _record(b: Builder, value: Value, kind: Fixed) -> str:
    if kind.record is PassedOn:
        raise b.refuse(double_star.ADVICE)
    b.program.notice(kind.record)
    if not kind.is_tuple:
        made = new_object(b, kind.record)
        for name, item in zip(kind.names, value.items, strict=True):
            set_attribute(b, made, name, item, plainly=True)
        return made.atom
    if not (words := [tagged(b, item) for item in value.items]):
        return address(b, ())
    plain = b.whole(f"new_tuple(w, {site(b)}, on_stack(({', '.join(words)},)), {len(words)})")
    if not kind.record:
        return plain
    arguments = constant(b, kind.record), of_class(tuple, plain)
    return call(b, tuple.__new__, *arguments, result=kind.record).atom


def new_list(b: Builder) -> Value:
    return take(b, "py_new_list(0)", list)


def list_of(b: Builder, items: Value) -> Value:
    """A new list of Python's."""
    if is_object(items.type):
        return call(b, list, iteration.ordered(b, items), result=list)
    made = new_list(b)
    iteration.each(b, items, [], partial(containers.append, b, made))
    return made


def _list(b: Builder, value: Value, kind: ListOf) -> str:
    if kind.is_tuple:
        return call(b, tuple, list_of(b, value), result=tuple).atom
    if kind.sort == "either":
        raise b.refuse("This is a list in one case and a query in another. Use list(...) of it.")
    if kind.sort == "set":  # it cannot be changed, so a copy will do
        return box(b, call(b, callbacks.agent_set, model(b), list_of(b, value)))
    return _escape(b, kind.origins)


def _escape(b: Builder, origins: frozenset[int] = frozenset()) -> str:
    """Nothing, as the next reading has an object in place of the value."""
    b.program.escape(origins)
    return "0"


def _function(b: Builder, kind: Closure) -> str:
    """A lambda that Python calls, as a defaultdict does its factory."""
    if not isinstance(kind.node, ast.Lambda):
        cure = "Make a list of it" if is_iterator(kind) else "Define it outside, or use a lambda"
        raise b.refuse(f"Compiled code cannot keep {kind} of this kind. {cure}.")
    with b.using(frame=kind.frame):
        names = expressions.captured(b, kind.node)
        values = [expressions.variable(b, name) for name in names]
    if any(kind.node.args.kw_defaults):
        raise b.refuse("Compiled code cannot keep a lambda with such defaults. Drop the *.")
    defaults = [expressions.default(b, kind, each) for each in kind.node.args.defaults]
    maker = _maker(kind.node, kind.frame.function, names)
    # Functions compare by address, so one that is stored twice must be one object.
    kept, loop = b.lambdas.get(kind) or (b.whole("0"), b.loop)

    def make() -> None:
        made = call(b, maker, *values)
        if defaults:
            set_attribute(b, made, "__defaults__", tuple_of(defaults))
        b.emit(f"{kept} = {box(b, made)}")
        if loop is not b.loop:
            b.emit(f"pin(w, {kept})")

    flow.branch(b, f"{kept} == 0", make)
    b.program.keeps_code = True
    return b.whole(kept)


@lru_cache(maxsize=1024)
def _maker(node: ast.Lambda, home: FunctionType, names: tuple[str, ...]) -> Function:
    parameters = ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])
    bare = copy.copy(node)
    bare.args = copy.copy(node.args)
    bare.args.defaults = []
    tree = ast.Expression(ast.copy_location(ast.Lambda(parameters, bare), node))
    code = compile(ast.fix_missing_locations(tree), home.__code__.co_filename, "eval")
    return eval(code, home.__globals__)  # type: ignore[no-any-return]


def _slice(b: Builder, ends: list[Value]) -> str:
    if all(end.type is NONE or (end.type == INT and end.known is not None) for end in ends):
        return address(b, _constant_slice(*(end.known for end in ends)))
    return call(b, slice, *ends, result=slice).atom


_constant_slice = cache(slice)


def consumed(b: Builder, value: Value) -> Value:
    """An argument of a function that goes through all its items at once, and keeps none."""
    return list_of(b, value) if is_iterator(value.type) else value


def opened(b: Builder, value: Value) -> Value:
    """A message's content, with its texts and objects as values that can be used."""
    kind = value.type
    if isinstance(kind, Fixed):
        return tuple_of([opened(b, item) for item in value.items], kind.record, kind.names)
    if isinstance(kind, Text) and b.program.uses_objects:
        return of_class(str, box(b, value))
    return borrow(b, kind, value.atom) if isinstance(kind, Object) else value
