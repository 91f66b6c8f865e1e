"""Python's objects as compiled code sees them: constants, globals and the model's attributes."""

import builtins
import enum
import inspect
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial, reduce
from types import FunctionType, MethodType

import numpy as np

from hubbub.compiled import callbacks, native_engine
from hubbub.compiled.compiler.api import deferred, headroom, partition
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import convert
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.lowering.program import Clash, Input
from hubbub.compiled.compiler.stdlib import standard
from hubbub.compiled.compiler.typesystem import holdings
from hubbub.compiled.compiler.typesystem.types import (
    ABSENT,
    ARRAYS,
    BOXED,
    DTYPES,
    DYNAMIC,
    MISSING,
    NEVER,
    NONE,
    Agents,
    Array,
    ArrayObject,
    ClassOf,
    ConstantDict,
    Held,
    Lazy,
    Method,
    Object,
    Static,
    Text,
    has_objects,
    is_object,
    number_type,
    space_type,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, number, tuple_of
from hubbub.core import calendar
from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet, selection_of
from hubbub.core.errors import suggest
from hubbub.core.fields import FRAMEWORK, REQUIRED, schema_of
from hubbub.core.protocols import kept_names
from hubbub.core.reflection import cell_value, cells_of
from hubbub.core.stand_ins import plain_class
from hubbub.core.types import (
    BOOL,
    FLOAT,
    INT,
    INT_MAX,
    INT_MIN,
    Choice,
    Fixed,
    Maybe,
    Misfit,
    Ref,
    Type,
    leaves,
)
from hubbub.simultaneous.rules import wrote_model
from hubbub.space.base import Space

LARGEST_COPY = 64  # items of a dict; a larger one is used where it is


def constant(b: Builder, value: object) -> Value:
    """An object that the program is compiled for."""
    if value is None:
        return NOTHING
    if isinstance(value, enum.Flag):
        return _as_it_is(b, value)
    if isinstance(value, enum.Enum):
        kind = Choice(type(value))
        return Value(kind, (str(kind.members.index(value)),))
    _refuse_if_too_large(b, value)
    if isinstance(value, (int, float)) and type(value) in (bool, int, float):
        return number(value)
    if type(value) is str:
        return Value(Text(value), (b.program.link("text", value),))
    if isinstance(value, range):
        ends = [constant(b, each).atom for each in (value.start, value.stop, value.step)]
        return Value(Lazy("range", (INT,) * 3), tuple(ends))
    if record := holdings.members(value):
        return tuple_of([constant(b, each) for each in record[0]], *record[1:])
    if isinstance(value, (list, tuple, dict, np.ndarray, np.generic)):  # read afresh for each call
        key = ("constant", id(value))
        if not is_object(found := _infer(b, value, key)):
            return _load(b, b.program.input(key, lambda model: value, found))
    # A program that changes no objects can take these as they are now.
    is_plain = holdings.is_instance(value) or type(value) in (set, frozenset)
    if b.program.uses_objects if is_plain else standard.has_methods(value):
        return _as_it_is(b, value)
    return Value(Static(value))


def _refuse_if_too_large(b: Builder, value: object) -> None:
    if type(value) is int and not INT_MIN <= value <= INT_MAX:
        raise b.refuse(f"{value} does not fit in 64 bits. Use a smaller number, or a float.")


def _as_it_is(b: Builder, value: object) -> Value:
    holdings.look_into(b, [value])
    return objects.of_class(type(value), objects.address(b, value))


def global_name(b: Builder, function: FunctionType, name: str) -> Value:
    cells = cells_of(function)
    space = function.__globals__

    def read(owner: object, reader: Callable[[], object]) -> object:
        return b.program.assume((id(owner), name), reader) if b.frame.is_users else reader()

    if name in cells:
        value = read(cells[name], partial(cell_value, cells[name]))
    elif (value := read(space, partial(space.get, name, ABSENT))) is ABSENT:
        value = read(builtins, partial(getattr, builtins, name, ABSENT))
    if value is ABSENT or (name in cells and value is REQUIRED):
        raise b.refuse(f"The name {name!r} is not defined. {suggest(name, [*space, *cells])}")
    if isinstance(value, (Agent, AgentSet, Space)) or value is b.program.model:
        raise b.refuse(
            f"Compiled code cannot use the global {name!r}. Reach it through self.model."
        )
    return constant(b, value)


def _infer(b: Builder, value: object, key: tuple[Hashable, ...]) -> Type:
    """The type of a value that Python hands over."""
    if (kind := _native_type(b, value, key)) and not has_objects(getattr(kind, "item", kind)):
        return kind
    if not (holdings.can_use(value) or b.is_passing_on):
        is_models = all(isinstance(each, str) for each in key) and len(key) == 1
        raise holdings.unusable(b, value, b.program.model_class if is_models else None, str(key[0]))
    holdings.look_into(b, [value])
    return Object(type(value))


def _native_type(b: Builder, value: object, key: tuple[Hashable, ...]) -> Type | None:
    """Lists and dicts are copied in, but only for a program that cannot change them."""
    if value is None or value is ABSENT:
        return NONE if value is None else MISSING
    if isinstance(value, enum.Enum) and not isinstance(value, enum.Flag):
        return Choice(type(value))
    _refuse_if_too_large(b, value)
    if not isinstance(value, enum.Flag) and (scalar := number_type(value)):
        return scalar
    if type(value) is str:
        return Text() if native_engine(b.program.model).can_intern(value) else None
    if isinstance(value, Agent) and hasattr(value, "_ref"):
        return b.program.narrowed(Ref(frozenset({plain_class(type(value))})))
    if isinstance(value, AgentSet):
        return Agents(selection_of(value).base)
    if isinstance(value, Space) and native_engine(value) is native_engine(b.program.model):
        if not type(value).__module__.startswith("hubbub."):
            raise b.refuse(
                f"Compiled code cannot use {type(value).__name__}, a subclass of a space. "
                "Use the plain space, and make your own methods the model's."
            )
        return space_type(value)
    if type(value) in ARRAYS and isinstance(value, np.ndarray):
        kind = Array.of(value)
        is_known = kind.dtype in DTYPES or (kind.is_layer and kind.dtype == "float32")
        # Only NumPy's own calls can work on any other.
        return kind if is_known and value.ndim and value.flags.aligned else None
    if record := holdings.members(value):
        if any(isinstance(each, list) for each in record[0]):
            return None
        return Fixed(tuple(_infer(b, each, key) for each in record[0]), *record[1:])
    if inspect.isfunction(value) or inspect.ismodule(value) or isinstance(value, type):
        return Static(value)
    if isinstance(value, np.generic):
        raise b.refuse(
            f"Compiled code cannot calculate as a {type(value).__name__} does. Store float(...) or "
            "int(...) of it, or declare the attribute in the model's class, as in `level: float`."
        )
    if b.program.uses_objects:
        return None
    if b.program.routine and isinstance(value, list) and key[0] != "constant":
        b.program.use_objects()  # it may well grow, and would be copied for each activation
    if type(value) is dict and len(value) <= LARGEST_COPY:
        entries = enumerate(value.items())
        pairs = [[_infer(b, side, (key, place)) for side in entry] for place, entry in entries]
        return ConstantDict(tuple(Fixed(tuple(pair)) for pair in pairs))
    if isinstance(value, (list, tuple)):
        with b.one_type("An item of this list"):
            kinds = dict.fromkeys(_infer(b, each, (key, "item")) for each in value)
            item = b.program.join_all(kinds)
            if isinstance(item, ClassOf):  # whose numbers only the program knows
                return None
            copy = b.program.list_type(key, item)
            return replace(copy, is_copy=True, is_tuple=isinstance(value, tuple))
    return None


def _reader(path: tuple[str, ...]) -> Callable[[object], object]:
    return lambda model: reduce(lambda owner, name: getattr(owner, name, ABSENT), path, model)


def _attribute(b: Builder, owner: Held, name: str) -> Input:
    program, path = b.program, (*owner.path, name)
    read = _reader(path)
    value = read(program.model)
    declared = _declared_type(owner, name)
    if value is ABSENT:
        kind: Type = MISSING
        if not (_is_ever_set(owner.cls, name) or name in program.assigned):
            known = [each for each in dir(_reader(owner.path)(program.model)) if each[0] != "_"]
            raise b.refuse(
                f"{owner} has no attribute {name!r}. {suggest(name, known)} "
                "An attribute needs its first value in the model's setup."
            )
    elif declared:
        kind = program.narrowed(declared)
        try:
            declared.coerce(value)
        except Misfit:
            problem = f"{owner}.{name} is declared as {declared}, but holds {value!r}."
            raise b.refuse(f"{problem} {convert.REDECLARE}") from None
    elif value is program.model:
        kind = Held(type(value))
    elif (not program.uses_objects and _is_plain_object(value)) or _is_calendar(path, value):
        kind = Held(program.assume_of_model(("class", path), lambda model: type(read(model))), path)
    else:
        kind = _infer(b, value, path)
        try:
            wider = program.join(program.hint(("input", path)), kind)
        except Clash:
            wider = DYNAMIC
        if has_objects(wider) and not has_objects(kind):
            wider = kind  # it held something else in an earlier step
        program.changed |= program.hint(("input", path)) not in (NEVER, wider)
        kind = program.hints["input", path] = wider
    return program.input(path, read, BOXED if kind is DYNAMIC else kind, name, bool(declared))


def _is_plain_object(value: object) -> bool:
    """A holder of settings, whose attributes can be read one by one."""
    return holdings.is_instance(value) and not isinstance(value, Iterable)


def _is_calendar(path: tuple[str, ...], value: object) -> bool:
    """The model's own, which cannot be replaced. See dates.py."""
    return path == (calendar.NAME,) and isinstance(value, calendar.Calendar)


def _declared_type(owner: Held, name: str) -> Type | None:
    field = None if owner.path else schema_of(owner.cls).fields.get(name)
    return field.type if field and field.type.parts else None


def _is_ever_set(cls: type, name: str) -> bool:
    """Whether the class's own code mentions an attribute, which it may then set later."""
    functions = [each for base in cls.__mro__ for each in vars(base).values()]
    return any(name in each.__code__.co_names for each in functions if inspect.isfunction(each))


def _load(b: Builder, given: Input) -> Value:
    if any(isinstance(leaf, Ref) for leaf in leaves(given.type)):
        b.program.keeps_references = True
    headroom.watch_words(b, given.type, given.offset)
    partition.check_input(b, given.type)
    if isinstance(given.type, Object):
        return objects.borrow(b, given.type, f"load(t, {given.offset})")
    found = headroom.note_read(b, b.load(given.type, "t", given.offset))
    if isinstance(given.type, Array) and given.type.is_layer and given.type.dimensions == 2:
        b.accesses.append(("layer", given.offset))
    if isinstance(given.type, Array) and b.program.hint(("replaced", given.key)) is not NEVER:
        b.program.use_objects()
        b.emit(f"hold(w, {found.parts[-1]})")
    return found


def has_own(b: Builder, owner: Held, name: str) -> bool:
    """Whether the object has an attribute that hides its class's, such as a replaced method."""
    reach = _reader(owner.path)

    def read(model: object) -> bool:
        return name in getattr(reach(model) if owner.path else model, "__dict__", ())

    return bool(b.program.assume_of_model(("has", owner.path, name), read))


def read_attribute(b: Builder, owner: Held, name: str) -> Value:
    if inspect.ismethod(_reader(path := (*owner.path, name))(b.program.model)):
        method = Held(MethodType, path)
        receiver, function = (read_attribute(b, method, each) for each in ("__self__", "__func__"))
        assert isinstance(function.type, Static)
        return Value(Method(receiver.type, name, function.type.value), receiver.parts)
    if _is_left_on_model(b, path):
        found = objects.get_attribute(b, objects.model(b), name)
        if declared := _declared_type(owner, name):
            fitted = convert.fit(b, found, declared, f"{owner}.{name}")
            found = Value(b.program.narrowed(declared), fitted.parts)
    else:
        if (given := _attribute(b, owner, name)).type is MISSING:
            b.fail(lambda: AttributeError(f"{str(owner)!r} object has no attribute {name!r}"))
        found = _load(b, given)
    if b.program.defers and is_object(found.type) and found.type != Object(str):
        objects.call(b, callbacks.use, objects.model(b), constant(b, name), found)
    return found


def _is_left_on_model(b: Builder, path: tuple[str, ...]) -> bool:
    """Whether turns replace an attribute with objects, so that it is read from the model itself."""
    if not (path in b.program.left_on_model or (path == ("memory",) and b.program.defers)):
        return False
    holdings.look_into(b, [getattr(b.program.model, path[0], None)])
    return True


def _replace_array(b: Builder, owner: Held, name: str, array: Value) -> None:
    """By another of its kind. The model keeps it alive, and the table has its parts."""
    program, given = b.program, _attribute(b, owner, name)
    program.settle(("replaced", given.key), BOOL)
    is_usual = isinstance(given.type, Array) and given.type.writeable
    if not (is_usual and isinstance(array.type, Array) and array.type.writeable):
        program.learn(program.left_on_model, {(name,)})
        return
    objects.set_attribute(b, objects.model(b), name, array, plainly=True)
    for offset, part in enumerate(array.parts, given.offset):
        b.emit(f"store(t, {offset}, {part})")
    if given not in program.written:
        program.written.append(given)


def _vet_for_routine(b: Builder, cls: type, name: str, value: Value) -> None:
    """`Model.__setattr__` checks more than compiled code does in some ways, and less in others."""
    field = schema_of(cls).fields.get(name)
    if not cls.__setattr__.__module__.startswith(FRAMEWORK):
        b.stay_python(f"Compiled code cannot run {cls.__name__}.__setattr__.")
    if field and field.param and field.param.bounds:
        b.stay_python(f"Compiled code cannot check the bounds of the parameter {name}.")
    may_misfit = is_object(value.type) or isinstance(value.type, Maybe)
    if field and field.type.parts and may_misfit and field.type not in (FLOAT, value.type):
        b.stay_python(f"This may not be the {field.type} that {name} is declared as. Convert it.")


def write_attribute(b: Builder, owner: Held, name: str, value: Value) -> None:
    program, path, what = b.program, (name,), f"{owner}.{name}"
    if owner.path:
        program.use_objects()
    if program.defers:
        b.fail(lambda actor: wrote_model(actor.name, name), deferred.ACTOR)
    is_kept = name in kept_names(owner.cls) - schema_of(owner.cls).params.keys()
    if name == "memory" or is_kept or _is_calendar(path, getattr(program.model, name, None)):
        raise b.refuse(f"Compiled code cannot replace {what}. Use another name.")
    is_hidden = name in schema_of(owner.cls).fields or not callable(getattr(program.model, name, 0))
    if inspect.isroutine(getattr(owner.cls, name, None)) and not is_hidden:
        raise b.refuse(f"Compiled code cannot replace the method {what}. Choose with `if`.")
    _vet_for_routine(b, owner.cls, name, value)
    if declared := _declared_type(owner, name):
        value = convert.fit(b, value, declared, what)
        shown = Value(program.narrowed(declared), value.parts)
        if path in program.left_on_model:
            return objects.set_attribute(b, objects.model(b), name, shown, plainly=True)
        given = _attribute(b, owner, name)
    else:
        if (now := getattr(program.model, name, ABSENT)) is not ABSENT:
            for example, each in holdings.types_of(b, [now], owner.cls, name):
                holdings.widen(b, ("model's", name), owner.cls, name, each, example)
        kind = holdings.widen(b, ("model's", name), owner.cls, name, value.type)
        is_in_table = now is not ABSENT and path not in program.left_on_model
        if is_in_table and isinstance(kind, ArrayObject):
            return _replace_array(b, owner, name, value)
        if not is_in_table or is_object(kind):
            program.learn(program.left_on_model, {path})
            return objects.set_attribute(b, objects.model(b), name, value, plainly=True)
        kind = program.settle(("input", path), program.narrowed(kind))
        if (given := _attribute(b, owner, name)).type != kind:
            program.changed = True
            return None
        shown = value = convert.widen(b, value, kind)
    if given not in program.written:
        program.written.append(given)
    b.store(value, "t", given.offset)
    if program.uses_objects:  # for Python code that a turn calls
        objects.set_attribute(b, objects.model(b), name, shown, plainly=True)
    return None
