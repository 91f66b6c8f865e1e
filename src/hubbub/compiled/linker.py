"""Connects a compiled program to one model: its memory, its fields, its log and its errors."""

import struct
import types
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import native_index, numpy_api, programs, searches
from hubbub.compiled.compiler.api.turns import HOOKS
from hubbub.compiled.compiler.lowering.program import Input, Program, Routine, Site
from hubbub.compiled.compiler.reading.hooks import read_hooks, refuse_type_identity
from hubbub.compiled.compiler.typesystem.types import Array, Object, Text, pack_exactly
from hubbub.compiled.fields import with_ids
from hubbub.compiled.limits import uncatchable
from hubbub.compiled.memory import RowColumn, Vector, Words, address
from hubbub.compiled.model_code import ModelCode
from hubbub.compiled.native.instances import has_values, place_of
from hubbub.compiled.native.layout import SLOT_BITS, STAGES, Fault
from hubbub.compiled.object_table import forbidden, object_at
from hubbub.core.agent import TURN
from hubbub.core.agentset import AgentSet
from hubbub.core.errors import CompileError
from hubbub.core.fields import schema_of
from hubbub.core.schedule import Stage
from hubbub.core.types import Fixed, Misfit, Type
from hubbub.space.interface import table_of

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

T = TypeVar("T")

_UNREAD = object()
_MUTABLE = (list, np.ndarray)  # which can stand for a declared tuple
MANY_LINKS = 8

# For each kind of link whose word stays the same: that word, given what the link is to.
_RESOLVERS: dict[str, Callable[["CompiledEngine", Any], int]] = {
    "kind": lambda engine, cls: engine.store.kinds[cls],
    "text": lambda engine, text: engine.intern(text),
    "content": lambda engine, cls: engine.queue.tag(cls),
    "roster": lambda engine, base: engine.store.native_roster(base).address,
    "accepts": lambda engine, base: address(engine.store.native_roster(base).table),
    "space": lambda engine, number: native_index(engine.spaces[number]).address,
    "log": lambda engine, event: engine.linker.log_of(event).address,
    "measured": lambda engine, _: engine.code.measurer.rows.address,
    "sampler": lambda engine, _: engine.sampler.address if engine.sampler else 0,
    "place": lambda engine, function: engine.sampler.number_of(function) if engine.sampler else 0,
    # Python's objects.
    "object": lambda engine, static: id(static.value),
    "model": lambda engine, _: id(engine.model),
    "texts": lambda engine, _: id(engine.text_list),
    "space object": lambda engine, number: id(engine.spaces[number]),
    "keeper": lambda engine, name: id(engine.linker.kept.get(name, engine.queue.kept)),
    "places": lambda engine, key: _table_of_places(engine.linker.program, *key),
    "harmless places": lambda engine, key: _harmless_places(engine.linker.program, *key),
    # NumPy's code.
    "loop": lambda engine, key: numpy_api.loop(*key),
    "maker": lambda engine, key: numpy_api.maker(*key),
    "title": lambda engine, key: numpy_api.title(*key),
}


class Linker:
    program: Program  # once `has_program`

    def __init__(self, engine: "CompiledEngine") -> None:
        self._engine, self._memory, self._attributes = engine, engine.memory, engine.attributes
        self._hooks = read_hooks(type(engine.model))
        self._stages = {*STAGES, *self._hooks.stages}
        self.has_program = False
        self.is_outdated = True  # set when the model gains a class or a space, or a space a class
        self.model_code = ModelCode(engine)
        self.results: list[object] = []  # what a routine has returned, if that is an object
        self._links = 0
        self._columns: list[tuple[int, RowColumn]] = []
        self._logs: dict[Fixed, Vector] = {}
        self._logged: list[object] = []  # the objects in those
        self.kept: dict[str, list[object]] = {"logged": self._logged, "result": self.results}
        self._memory.rows_moved = self._point_at_columns
        self._memory.run_upcall, self._memory.warn = self.run_upcall, self.warn
        self._memory.new_search = partial(searches.new_search, engine)

    def prepare(self) -> None:
        self.stage_number("setup")

    def stage_number(self, stage: str) -> int:
        """Make sure that the machine code fits the model as it is now, and can run `stage`."""
        if self.is_outdated or stage not in self._stages:
            self._stages.add(stage)
            self._link()
        else:
            is_current = self.program.holds() and (self._has_same_inputs() or self._copy_in())
            is_current = is_current and (self._attributes.is_in_place or self._arrange())
            if self.is_outdated or not is_current:
                self.model_code.note_outgrown(self.program)
                self._link()
        return self.program.stages.index(stage)

    def drop_stage(self, stage: str) -> None:
        """One that has turned out not to compile."""
        self._stages.discard(stage)
        self.is_outdated = True

    def wanted(self) -> tuple[set[type], set[str]]:
        """The classes and stages that a program has to cover."""
        return {*self._engine.store.classes, *self._hooks.classes}, self._stages

    def relink(self) -> None:
        """For a new routine, which is no sign that the model keeps changing."""
        self._links -= 1
        self._link()

    def _arrange(self) -> bool:
        with self._memory.lock:
            if not self._attributes.arrange(self.program.attributes):
                return False
            if self.program.uses_objects:
                self._engine.use_objects().update_factory()
            return True

    def _has_same_inputs(self) -> bool:
        is_same = True
        for offset, packer in self._with_arrays.items():
            if any(_layout(array) != layout for array, layout in packer.arrays):
                self._seen[offset], is_same = _UNREAD, False
        try:
            return is_same and bool(self.program.is_unchanged(self._engine.model, self._seen))
        except AttributeError:
            return False

    def _link(self) -> None:
        engine = self._engine
        self.is_outdated = True
        classes, stages = self.wanted()
        for cls in classes:
            refuse_type_identity(cls, tuple(schema_of(cls).metrics))
        self._links += 1
        if self._links == MANY_LINKS - 2 and self.model_code.stop_compiling():
            self._links = 1
        if self._links == MANY_LINKS:
            warnings.warn(
                "This model is being compiled again and again, as a global, class attribute or "
                "function that its agents use keeps changing. Keep that value on the model "
                "instead, or let one function choose with `if`.",
                stacklevel=2,
            )
        outgrown = self.program if self.has_program else None
        for program in programs.candidates(engine, classes, stages, outgrown):
            self._attach(program)
            if self._copy_in() and self._arrange() and programs.suits(program, engine):
                self.is_outdated = False
                return
        raise CompileError("The model's attributes changed while its agents were being compiled.")

    def _attach(self, program: Program) -> None:
        engine, world = self._engine, self._memory.world
        for cls in program.classes:
            if cls not in engine.store.kinds:
                engine.store.register(cls)
        if program.uses_mail:
            engine.queue.open()
        self.program, self.has_program = program, True
        self.words = np.zeros(program.words + 1, np.int64)
        self._floats = self.words.view(np.float64)
        self._seen: dict[int, object] = {each.offset: _UNREAD for each in program.inputs}
        self._held: dict[int, list[object]] = {}  # what inputs point at, kept alive
        self._with_arrays: dict[int, _InputPacker] = {}
        self._columns = []
        for (what, *which), offset in program.links.items():
            if what in ("column", "shadow"):
                name, kind, part = which
                column = engine.fields.columns(name, kind)[part]
                self._columns.append((offset, column if what == "column" else column.shadow))
            elif what == "stage":
                engine.hooks.watch_stage(which[1])
                self.words[offset] = engine.store.native_roster(*which).address
            elif what != "journal":  # each lane has its own
                self.words[offset] = _RESOLVERS[what](engine, which[0])
        self._point_at_columns()
        if program.keeps_references:
            self._memory.keep_tombstones()
        world.links, world.turns = address(self.words), program.code.address

    def links(self, what: str) -> list[tuple[Any, ...]]:
        """What each of the program's links of one kind is to."""
        return [key[1:] for key in self.program.links if key[0] == what]

    def held_sets(self) -> list[AgentSet]:
        """Those that the program has been handed."""
        return [it for values in self._held.values() for it in values if isinstance(it, AgentSet)]

    def log_of(self, event: Fixed) -> Vector:
        if event not in self._logs:
            self._logs[event] = Vector(self._memory)
        return self._logs[event]

    def _point_at_columns(self) -> None:
        for offset, column in self._columns:
            self.words[offset] = column.address

    def _copy_in(self) -> bool:
        """Give native code the values that it reads. False if one has changed its type."""
        model, seen = self._engine.model, self._seen
        for each in self.program.inputs:
            value = each.read(model)
            if value is seen[each.offset]:
                continue
            packer = _InputPacker(self._engine)
            if type(value) is str and each.type == Text() and not self._engine.can_intern(value):
                return False
            try:
                if each.is_declared:
                    parts = each.type.pack(value, packer)
                else:
                    parts = pack_exactly(each.type, value, packer)
            except Misfit:
                return False
            self._write(each.offset, each.type, parts)
            self._held[each.offset] = packer.held
            if packer.arrays:
                self._with_arrays[each.offset] = packer
            can_change = packer.can_change or (each.is_declared and type(value) in _MUTABLE)
            seen[each.offset] = _UNREAD if can_change else value
        return True

    def _write(self, start: int, kind: Type, parts: list[float]) -> None:
        for offset, (letter, part) in enumerate(zip(kind.parts, parts, strict=True), start):
            (self._floats if letter == "d" else self.words)[offset] = part

    def hand_over(self, routine: Routine, arguments: tuple[object, ...]) -> None:
        """Raises Misfit."""
        kind, packer = Fixed(routine.request.arguments), _InputPacker(self._engine)
        self._write(routine.arguments, kind, pack_exactly(kind, arguments, packer))
        self._held[-1] = packer.held

    def _copy_out(self, each: Input, before: list[int]) -> None:
        words = self.words[each.offset : each.offset + len(before)]
        if words.tolist() != before:
            self._seen[each.offset] = _UNREAD
            if isinstance(each.type, Array):  # compiled code has set the attribute itself
                return
            setattr(self._engine.model, each.name, self.unpack([each.type], words)[0])

    def unpack(self, kinds: Sequence[Type], words: Words) -> list[Any]:
        letters = "".join(kind.parts for kind in kinds)
        parts = iter(struct.unpack_from(letters.replace("?", "q"), words.tobytes()))
        return [kind.unpack(parts, self._engine) for kind in kinds]

    def call(self, stage: Stage | None, kernel: Callable[..., T], *given: object) -> T:
        """Run native code, then hand Python what it wrote, even if it failed.

        `stage` is None for a routine, which notes what it activates.
        """
        memory = self._memory
        with memory.lock:
            memory.world.python_turns += 1
            table = self._engine.objects_in_use
            before = self.words.tolist() if self.program.written else []
            try:
                result = table.call(memory, kernel, *given) if table else kernel(*given)
            except BaseException as error:
                failure = error
            else:
                if table and self.program.calls_back and not self.program.holds():
                    self._collect(before)
                    deed = "replace a global or a class's attribute that compiled code reads"
                    raise forbidden(deed, "Keep the value on the model.")
                has_mail = memory.world.outbox
                if before or table or self._logs or memory.has_outgrown_scratch or has_mail:
                    self._collect(before)
                return result
            raise self._recover(failure, stage, before)

    def _recover(
        self, failure: BaseException, stage: Stage | None, before: list[int]
    ) -> BaseException:
        """Tidy up after native code has failed, and return the error to raise."""
        world = self._memory.world
        if isinstance(failure, Fault):
            failure = self.explain(world.site, self._memory.details)
        if table := self._engine.objects_in_use:
            table.empty_pool()
        self._memory.recover()
        for number in self._memory.calls[: world.call_count].tolist():
            failure.__traceback__ = _traceback(self.program.sites[number], failure.__traceback__)
        world.call_count = 0
        actor, world.actor = world.actor, 0
        self._collect(before)
        self._blame(failure, actor, stage)
        return failure

    def _collect(self, before: list[int]) -> None:
        self._memory.tidy()
        if self._engine.objects_in_use:
            self._engine.objects_in_use.settle_transients()
        if self._memory.world.outbox:
            self._engine.queue.collect()
            self._engine.queue.sweep()
        self.drain_logs()
        for each in self.program.written:
            self._copy_out(each, before[each.offset : each.offset + len(each.type.parts)])

    def drain_logs(self) -> None:
        for kind, log in self._logs.items():
            if log.header.length:
                self._drain(kind, log)
        self._logged.clear()

    def _blame(self, failure: BaseException, actor: int, stage: Stage | None) -> None:
        engine = self._engine
        if actor and (message := engine.queue.being_handled(actor)):
            engine.queue.blame(failure, message)
        elif actor:
            stage = engine.text_list[engine.world.stage] if stage is None else stage
            stage = HOOKS[engine.world.hook] if stage == TURN else stage
            # Only in its setup can an agent that has had none be taking a turn.
            if actor >> SLOT_BITS >= engine.schedule.awaiting_setup:
                stage, engine.schedule.awaiting_setup = "setup", (actor >> SLOT_BITS) + 1
            engine.blame(failure, engine.store.proxy(actor).name, stage)

    def explain(self, number: int, details: Words) -> BaseException:
        """The exception that Python would have raised, with a traceback to the user's line."""
        site = self.program.sites[number]
        try:
            error: object = site.explain(*self.unpack(site.types, details))
        except Exception as raised:
            error = raised
        if not isinstance(error, BaseException):
            problem = f"Compiled code cannot do this with the value it met: {error!r}."
            error = uncatchable(CompileError(problem))
        error.__context__ = None
        return error.with_traceback(_traceback(site))

    def warn(self, site: int, what: int) -> None:
        file, line, _ = self.program.sites[site].stack[-1]
        numpy_api.warn(what >> 8, what & 255, file, line)

    def run_upcall(self, number: int) -> None:
        """Do in Python, as part of the turn under way, something too rare to compile."""
        engine, site = self._engine, self.program.sites[number]
        engine.actor = engine.decode(self._memory.world.actor)
        was, engine.is_in_upcall = engine.is_in_upcall, True
        try:
            site.explain(*self.unpack(site.types, self._memory.details))
        except Exception as error:
            raise error.with_traceback(_traceback(site)) from None
        finally:
            engine.actor, engine.is_in_upcall = None, was
            self._memory.world.python_turns += 1

    def _drain(self, kind: Fixed, log: Vector) -> None:
        table = self._engine.recorder.table_for(kind.record)
        rows = log.words.reshape(-1, 3 + len(kind.parts))
        place = 0
        kinds: list[Type] = [column.type for column in table.columns.values()][:3]
        for item, column in zip([*kinds, *kind.items], table.columns.values(), strict=True):
            words = [rows[:, place + part].copy() for part in range(len(item.parts))]
            place += len(words)
            if isinstance(item, (Text, Object)):
                find = object_at if isinstance(item, Object) else self._engine.text_list.__getitem__
                column.extend(list(map(find, words[0].tolist())))
            else:
                pairs = zip(words, item.parts, strict=True)
                parts = [it != 0 if letter == "?" else it.view(letter) for it, letter in pairs]
                column.extend_parts(with_ids(item, parts))
        table.rows += len(rows)
        log.header.length = 0


class _InputPacker:
    """The `References` with which an input is packed. It notes what the words point at."""

    def __init__(self, engine: "CompiledEngine") -> None:
        self.engine = engine
        self.encode, self.decode, self.intern = engine.encode, engine.decode, engine.intern
        self.has_objects = engine.linker.program.uses_objects
        self.held: list[object] = []
        self.arrays: list[tuple[NDArray[np.generic], object]] = []
        self.can_change = False  # whether the value has a list or dict, which was copied

    def watch(self, array: NDArray[np.generic]) -> None:
        self.arrays.append((array, _layout(array)))
        self.held.append(table_of(array))  # so that no other table can get its id


def _table_of_places(program: Program, name: str, *classes: type) -> int:
    """See native/instances.py."""
    if (name, *classes) not in program.tables:
        pairs = [(id(cls), place) for cls in classes if (place := place_of(cls, name)) is not None]
        program.tables[name, *classes] = np.array([*pairs, (0, 0)], np.int64)
    return address(program.tables[name, *classes])


def _harmless_places(program: Program, name: str, cls: type) -> int:
    """See `finds_method` in native/instances.py."""
    mask = program.tables.setdefault(("harmless places", name, cls), np.zeros(1, np.int64))
    return address(mask) if has_values(cls) else 0


def _layout(array: NDArray[np.generic]) -> object:
    """All of this can change while the array stays the same object."""
    place = address(array), array.shape, array.strides
    return place, array.dtype, array.flags.writeable, id(table_of(array))


def _traceback(site: Site, inner: types.TracebackType | None = None) -> types.TracebackType | None:
    """`inner`, led to by frames that claim to be the user's functions."""
    for file, line, function in reversed(site.stack):
        code = compile("import sys; frame = sys._getframe()", file, "exec")
        scope: dict[str, types.FrameType] = {}
        exec(code.replace(co_name=function), scope)
        inner = types.TracebackType(inner, scope["frame"], -1, line)
    return inner
