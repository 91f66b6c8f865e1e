"""Connects a compiled program to one model: its memory, its fields, its log and its errors."""

import ctypes
import struct
import types
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.compiled import numpy_api, programs
from hubbub.compiled.compiler.api.turns import HOOKS
from hubbub.compiled.compiler.lowering.program import Input, Program, Routine, Site
from hubbub.compiled.compiler.reading.hooks import read_hooks, refuse_type_identity
from hubbub.compiled.compiler.typesystem.types import Array, Object, Text, pack_exactly
from hubbub.compiled.fields import with_ids
from hubbub.compiled.limits import uncatchable
from hubbub.compiled.memory import Vector, address
from hubbub.compiled.model_code import ModelCode
from hubbub.compiled.native.instances import has_values, place_of
from hubbub.compiled.native.layout import SLOT_BITS, STAGES, Fault
from hubbub.compiled.object_table import forbidden, object_at
from hubbub.core.agent import TURN
from hubbub.core.errors import CompileError
from hubbub.core.fields import schema_of
from hubbub.core.protocols import index_of
from hubbub.core.schedule import Stage
from hubbub.core.types import Fixed, Misfit, Type

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

_UNREAD = object()
_MUTABLE = (list, np.ndarray)  # which can stand for a declared tuple
MANY_LINKS = 8


class Linker:
    def __init__(self, engine: "CompiledEngine") -> None:
        self._engine, self._memory, self._attributes = engine, engine.memory, engine.attributes
        model_class: Any = type(engine.model)
        self._hooks = read_hooks(model_class)
        self._stages = {*STAGES, *self._hooks.stages}
        self.program: Any = None
        self.is_outdated = True  # set when the model gains a class or a space, or a space a class
        self.model_code = ModelCode(engine)
        self.results: list[Any] = []  # what a routine has returned, if that is an object
        self._links = 0
        self._columns: list[tuple[int, Any]] = []
        self._logs: dict[Fixed, Vector] = {}
        self._logged: list[Any] = []  # the objects in those
        self._memory.rows_moved = self._point_at_columns
        self._memory.run_upcall, self._memory.warn = self.run_upcall, self.warn

    def prepare(self) -> None:
        self.stage_number("setup")

    def stage_number(self, stage: str) -> int:
        """Make sure that the machine code fits the model as it is now, and can run `stage`."""
        program = self.program
        if self.is_outdated or stage not in self._stages:
            self._stages.add(stage)
            self._link()
        else:
            is_current = program.holds() and (self._has_same_inputs() or self._copy_in())
            is_current = is_current and (self._attributes.is_in_place or self._arrange())
            if self.is_outdated or not is_current:
                self.model_code.blame(program)
                self._link()
        return self.program.stages.index(stage)  # type: ignore[no-any-return]

    def wanted(self) -> tuple[set[Any], set[str]]:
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
                self._engine.use_objects().follow()
            return True

    def _has_same_inputs(self) -> bool:
        is_same = True
        for offset, holder in self._with_arrays.items():
            if any(_layout(array) != layout for array, layout in holder.arrays):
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
        if self._links == MANY_LINKS - 2 and self.model_code.give_up():
            self._links = 1
        if self._links == MANY_LINKS:
            warnings.warn(
                "This model is being compiled again and again, as a global, class attribute or "
                "function that its agents use keeps changing. Keep that value on the model "
                "instead, or let one function choose with `if`.",
                stacklevel=2,
            )
        requests = self.model_code.requests()
        for program in programs.candidates(engine, classes, stages, self.program, requests):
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
        self.program = program
        self.words = np.zeros(program.words + 1, np.int64)
        self._floats = self.words.view(np.float64)
        self._seen: dict[int, Any] = {each.offset: _UNREAD for each in program.inputs}
        self.held: dict[int, Any] = {}  # what inputs point at, kept alive
        self._with_arrays: dict[int, _Holder] = {}
        self._columns = []
        for (what, *which), offset in program.links.items():
            if what in ("column", "shadow"):
                name, kind, part = which
                column = engine.fields.columns(name, kind)[part]
                self._columns.append((offset, column if what == "column" else column.shadow))
            elif what == "axis":
                self._columns.append((offset, index_of(engine.spaces[which[0]]).axes[which[1]]))
            elif what == "stage":
                engine.hooks.watch_stage(which[1])
                self.words[offset] = engine.store.native_roster(*which).address
            elif what != "journal":  # each lane has its own
                self.words[offset] = self._resolve(what, which[0])
        self._point_at_columns()
        if program.keeps_references:
            self._memory.keep_tombstones()
        world.links, world.turns = address(self.words), program.code.address

    def _resolve(self, what: str, which: Any) -> Any:
        engine: Any = self._engine
        if what == "kind":
            return engine.store.kinds[which]
        if what == "text":
            return engine.intern(which)
        if what == "object":
            return id(which.value)
        if what in ("model", "texts"):
            return id(engine.model if what == "model" else engine.text_list)
        if what == "places":
            return address(_table_of_places(self.program, *which))
        if what == "harmless places":
            mask = self.program.tables.setdefault((what, *which), np.zeros(1, np.int64))
            return address(mask) if has_values(which[1]) else 0
        if what in ("loop", "maker", "title"):
            return ctypes.addressof(getattr(numpy_api, what)(*which))
        if what == "keeper":
            return id(
                {"logged": self._logged, "result": self.results}.get(which, engine.queue.kept)
            )
        if what == "space object":
            return id(engine.spaces[which])
        if what == "measured":
            return self.model_code.measurer.rows.address
        if what == "sampler":
            return engine.sampler.address
        if what == "place":
            return engine.sampler.number_of(which)
        if what == "content":
            return engine.queue.tag(which)
        if what == "space":
            return index_of(engine.spaces[which]).address
        if what == "roster":
            return engine.store.native_roster(which).address
        if what == "accepts":
            return address(engine.store.native_roster(which).table)
        return self.log_of(which).address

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
            holder = _Holder(self._engine)
            try:
                if (
                    type(value) is str
                    and each.type == Text()
                    and not self._engine.can_intern(value)
                ):
                    raise Misfit
                if each.is_declared:
                    parts = each.type.pack(value, holder)
                else:
                    parts = pack_exactly(each.type, value, holder)
            except Misfit:
                return False
            self._write(each.offset, each.type, parts)
            self.held[each.offset] = holder.held
            if holder.arrays:
                self._with_arrays[each.offset] = holder
            can_change = holder.can_change or (each.is_declared and type(value) in _MUTABLE)
            seen[each.offset] = _UNREAD if can_change else value
        return True

    def _write(self, start: int, kind: Type, parts: list[Any]) -> None:
        for offset, (letter, part) in enumerate(zip(kind.parts, parts, strict=True), start):
            (self._floats if letter == "d" else self.words)[offset] = part

    def hand_over(self, routine: Routine, arguments: tuple[Any, ...]) -> None:
        """Raises Misfit."""
        kind, holder = Fixed(routine.request.arguments), _Holder(self._engine)
        self._write(routine.arguments, kind, pack_exactly(kind, arguments, holder))
        self.held[-1] = holder.held

    def _copy_out(self, each: Input, before: list[int]) -> None:
        words = self.words[each.offset : each.offset + len(before)]
        if words.tolist() != before:
            self._seen[each.offset] = _UNREAD
            if isinstance(each.type, Array):  # compiled code has set the attribute itself
                return
            setattr(self._engine.model, each.name, self.unpack([each.type], words)[0])

    def unpack(self, kinds: Any, words: Any) -> list[Any]:
        letters = "".join(kind.parts for kind in kinds)
        parts = iter(struct.unpack_from(letters.replace("?", "q"), words.tobytes()))
        return [kind.unpack(parts, self._engine) for kind in kinds]

    def call(
        self, stage: Stage | None, kernel: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> Any:
        """Run native code, then hand Python what it wrote, even if it failed.

        `stage` is None for a routine, which notes what it activates.
        """
        with self._memory.lock:
            return self._call(stage, kernel, arguments)

    def _call(
        self, stage: Stage | None, kernel: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> Any:
        before = self.words.tolist() if self.program.written else None
        table = self._engine.objects_in_use
        try:
            result = table.call(self._memory, kernel, *arguments) if table else kernel(*arguments)
        except BaseException as error:
            failure = error
        else:
            if table and self.program.calls_back and not self.program.holds():
                self._collect(before)
                deed = "replace a global or a class's attribute that compiled code reads"
                raise forbidden(deed, "Keep the value on the model.")
            if before or table or self._logs or self._memory.has_outgrown_scratch or self._talks():
                self._collect(before)
            return result
        world = self._memory.world
        if isinstance(failure, Fault):
            failure = self.explain(world.site, self._memory.details)
        if table:
            table.empty_pool()
        self._memory.recover()
        for number in self._memory.calls[: world.call_count].tolist():
            failure.__traceback__ = _traceback(self.program.sites[number], failure.__traceback__)
        world.call_count = 0
        actor, world.actor = world.actor, 0
        self._collect(before)
        self._blame(failure, actor, stage)
        raise failure

    def _talks(self) -> bool:
        return bool(self._memory.world.outbox)

    def _collect(self, before: Any) -> None:
        self._memory.tidy()
        if self._engine.objects_in_use:
            self._engine.objects_in_use.settle_transients()
        if self._talks():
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
        if actor and (message := engine.queue.being_handled()):
            engine.queue.blame(failure, message)
        elif actor:
            stage = engine.text_list[engine.world.stage] if stage is None else stage
            stage = HOOKS[engine.world.hook] if stage == TURN else stage
            # Only in its setup can an agent that has had none be taking a turn.
            if actor >> SLOT_BITS >= engine.schedule.awaiting_setup:
                stage, engine.schedule.awaiting_setup = "setup", (actor >> SLOT_BITS) + 1
            engine.blame(failure, engine.store.proxy(actor).name, stage)

    def explain(self, number: int, details: Any) -> BaseException:
        """The exception that Python would have raised, with a traceback to the user's line."""
        site = self.program.sites[number]
        try:
            error = site.explain(*self.unpack(site.types, details))
        except Exception as raised:
            error = raised
        if not isinstance(error, BaseException):
            error = uncatchable(
                CompileError(f"Compiled code cannot do this with the value it met: {error!r}.")
            )
        error.__context__ = None
        return error.with_traceback(_traceback(site))  # type: ignore[no-any-return]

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

    def _drain(self, kind: Fixed, log: Vector) -> None:
        table = self._engine.recorder.table_for(kind.record)
        rows = log.words.reshape(-1, 3 + len(kind.parts))
        place = 0
        kinds: list[Type] = [column.type for column in table.columns.values()][:3]
        for item, column in zip([*kinds, *kind.items], table.columns.values(), strict=True):
            words = [rows[:, place + part].copy() for part in range(len(item.parts))]
            place += len(words)
            if isinstance(item, Text):
                column.extend(list(map(self._engine.text_list.__getitem__, words[0].tolist())))
                continue
            if isinstance(item, Object):
                column.extend(list(map(object_at, words[0].tolist())))
                continue
            pairs = zip(words, item.parts, strict=True)
            parts = [part != 0 if letter == "?" else part.view(letter) for part, letter in pairs]
            column.extend_parts(with_ids(item, parts))
        table.rows += len(rows)
        log.header.length = 0


class _Holder:
    """What an input's type needs to pack a value."""

    def __init__(self, engine: "CompiledEngine") -> None:
        self.engine = engine
        self.encode, self.decode, self.intern = engine.encode, engine.decode, engine.intern
        self.has_objects = engine.linker.program.uses_objects
        self.held: list[Any] = []
        self.arrays: list[tuple[Any, Any]] = []
        self.can_change = False  # whether the value has a list or dict, which was copied

    def watch(self, array: Any) -> None:
        self.arrays.append((array, _layout(array)))


def _table_of_places(program: Program, name: str, *classes: type) -> Any:
    """See native/instances.py."""
    if (name, *classes) not in program.tables:
        pairs = [(id(cls), place) for cls in classes if (place := place_of(cls, name)) is not None]
        program.tables[name, *classes] = np.array([*pairs, (0, 0)], np.int64)
    return program.tables[name, *classes]


def _layout(array: Any) -> Any:
    """All of this can change while the array stays the same object."""
    return address(array), array.shape, array.strides, array.dtype, array.flags.writeable


def _traceback(site: Site, inner: types.TracebackType | None = None) -> types.TracebackType | None:
    """`inner`, led to by frames that claim to be the user's functions."""
    for file, line, function in reversed(site.stack):
        code = compile("import sys; frame = sys._getframe()", file, "exec")
        scope: dict[str, Any] = {}
        exec(code.replace(co_name=function), scope)
        inner = types.TracebackType(inner, scope["frame"], -1, line)
    return inner
