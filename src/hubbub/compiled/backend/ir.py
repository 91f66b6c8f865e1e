"""Writes LLVM IR. It is plain text, which takes a fraction of the time of llvmlite's builder."""

import ctypes
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple


class Type(NamedTuple):
    name: str  # LLVM's
    target: Any = None  # for an address: the structure there, or the dtype of the items


BOOL, INT, FLOAT = Type("i1"), Type("i64"), Type("double")
POINTER, VOID, C_INT = Type("ptr"), Type("void"), Type("i32")
NUMBERS = [BOOL, INT, FLOAT]  # each can be widened to the later ones
OF_PYTHON = {"bool": BOOL, "int": INT, "float": FLOAT}

# How each dtype lies in memory, the type of its values, and the instructions that load and store.
DTYPES = {
    "bool": (Type("i8"), BOOL, "", "zext"),
    "flag": (INT, BOOL, "", "zext"),  # a bool that takes a whole word
    "float32": (Type("float"), FLOAT, "fpext", "fptrunc"),
    "float64": (FLOAT, FLOAT, "", ""),
    "int64": (INT, INT, "", ""),
    **{f"int{bits}": (Type(f"i{bits}"), INT, "sext", "trunc") for bits in (8, 16, 32)},
    **{f"uint{bits}": (Type(f"i{bits}"), INT, "zext", "trunc") for bits in (8, 16, 32)},
}


class Operand(NamedTuple):
    type: Type
    name: str

    def __str__(self) -> str:
        return f"{self.type.name} {self.name}"


Number = Operand | bool | int | float


class Place(NamedTuple):
    """Memory that holds one number."""

    pointer: Operand
    dtype: str
    target: object = None  # as in `Type`


@dataclass(frozen=True)
class Intrinsic:
    """A function that stands for the instructions that `emit(builder, *arguments)` writes."""

    emit: Callable[..., Operand | tuple[Operand, ...] | None]
    parameters: tuple[Type | None, ...]  # None takes any value as it is
    __call__: ClassVar[Callable[..., Any]]  # only for the type checker: no kernel runs as Python


def operand(value: Number) -> Operand:
    if type(value) is Operand:
        return value
    if type(value) is float:
        return Operand(FLOAT, "0x" + struct.pack(">d", value).hex())
    if type(value) is bool:
        return Operand(BOOL, str(value).lower())
    if type(value) is int:
        return Operand(INT, str(value))
    raise TypeError(f"A number is needed here, not {value!r}.")


def widest(*values: Number) -> Type:
    return max((operand(value).type for value in values), key=NUMBERS.index)


class IRBuilder:
    """The instructions of one function."""

    def __init__(self, declarations: set[str]) -> None:
        self.declarations = declarations  # the module's
        self.lines: list[str] = []
        self.on_failure = "failed"  # the label that a failure jumps to
        self.can_fail = False
        self._slots: list[str] = []
        self._count = 0
        self._has_ended = False  # the current block

    def define(self, header: str) -> str:
        return "\n".join([f"define {header} {{", *self._slots, *self.lines, "}"])

    def emit(self, kind: Type, instruction: str) -> Operand:
        self._count += 1
        name = f"%v{self._count}"
        self.lines.append(instruction if kind is VOID else f"{name} = {instruction}")
        self._has_ended = False
        return Operand(kind, name)

    def binary(self, operation: str, left: Operand, right: Number) -> Operand:
        return self.emit(left.type, f"{operation} {left}, {operand(right).name}")

    def compare(self, predicate: str, left: Operand, right: Number) -> Operand:
        return self.emit(BOOL, f"{predicate} {left}, {operand(right).name}")

    def cast(self, operation: str, value: Operand, kind: Type) -> Operand:
        return self.emit(kind, f"{operation} {value} to {kind.name}") if operation else value

    def select(self, condition: Operand, yes: Number, no: Number) -> Operand:
        yes = operand(yes)
        return self.emit(yes.type, f"select {condition}, {yes}, {operand(no)}")

    def extract(self, kind: Type, aggregate: Operand, place: int) -> Operand:
        return self.emit(kind, f"extractvalue {aggregate}, {place}")

    def widen(self, value: Number, kind: Type) -> Operand:
        value = operand(value)
        if value.type == kind:
            return value
        if value.type == INT and kind.target:
            return Operand(kind, value.name)
        if (value.type, kind) not in _WIDENINGS:
            raise TypeError(f"{kind} is needed here, not {value.type}.")
        return self.cast(_WIDENINGS[value.type, kind], value, kind)

    def call(self, kind: Type, function: str, *arguments: Number, attributes: str = "") -> Operand:
        """Call one of LLVM's intrinsics, or a function that host.py exports."""
        given = list(map(operand, arguments))
        types = ", ".join(each.type.name for each in given)
        self.declarations.add(f"declare {kind.name} @{function}({types}) {attributes}")
        return self.emit(kind, f"call {kind.name} @{function}({', '.join(map(str, given))})")

    # Memory.

    def slot(self, kind: Type) -> Operand:
        """Room on the stack. LLVM turns it into registers."""
        name = f"%s{len(self._slots)}"
        self._slots.append(f"{name} = alloca {kind.name}")
        return Operand(POINTER, name)

    def read(self, kind: Type, pointer: Operand) -> Operand:
        return self.emit(kind, f"load {kind.name}, {pointer}")

    def write(self, pointer: Operand, value: Operand) -> None:
        self.emit(VOID, f"store {value}, {pointer}")

    def item(self, address: Operand, dtype: str, index: Number = 0) -> Place:
        pointer, stored = self.cast("inttoptr", address, POINTER), DTYPES[dtype][0].name
        offset = f"getelementptr {stored}, {pointer}, {self.widen(index, INT)}"
        return Place(self.emit(POINTER, offset), dtype)

    def member(self, address: Operand, structure: Any, name: str) -> Place:
        dtype, target = structure.members[name]
        word = getattr(structure, name).offset // ctypes.sizeof(ctypes.c_int64)
        return Place(self.item(address, "int64", word).pointer, dtype, target)

    def load(self, place: Place) -> Operand:
        if place.dtype == "array":  # within a structure; it stands for its own address
            address = self.cast("ptrtoint", place.pointer, INT)
            return Operand(Type(INT.name, place.target), address.name)
        stored, kind, conversion, _ = DTYPES[place.dtype]
        value = self.read(stored, place.pointer)
        if kind is BOOL:  # NumPy takes any byte but 0 as True
            return self.compare("icmp ne", value, 0)
        return Operand(Type(kind.name, place.target), self.cast(conversion, value, kind).name)

    def store(self, place: Place, value: Number) -> None:
        stored, kind, _, conversion = DTYPES[place.dtype]
        self.write(place.pointer, self.cast(conversion, self.widen(value, kind), stored))

    # Control.

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def end(self, terminator: str) -> None:
        if not self._has_ended:
            self.lines.append(terminator)
        self._has_ended = True

    def jump(self, label: str) -> None:
        self.end(f"br label %{label}")

    def jump_back(self, label: str, may_unroll: bool) -> None:
        """Close a loop."""
        self.declarations.add('!1 = distinct !{!1, !{!"llvm.loop.disable_nonforced"}}')
        # Unrolling for an unknown count adds a loop for the rest, and so a branch to mispredict.
        self.declarations.add('!2 = distinct !{!2, !{!"llvm.loop.unroll.runtime.disable"}}')
        self.end(f"br label %{label}, !llvm.loop !{2 if may_unroll else 1}")

    def begin(self, label: str) -> None:
        """Start a block. The one before leads to it, unless that has ended."""
        self.jump(label)
        self.lines.append(f"{label}:")
        self._has_ended = False

    def branch(self, condition: Operand, yes: str, no: str) -> None:
        self.end(f"br {condition}, label %{yes}, label %{no}")

    def switch(self, index: Operand, labels: list[str]) -> None:
        cases = " ".join(f"i64 {number}, label %{label}" for number, label in enumerate(labels))
        self.end(f"switch {index}, label %{labels[0]} [{cases}]")

    def merge(self, paths: list[tuple[str, Number]]) -> Operand:
        """Begin each label, and go on with the value that belongs to the one that was reached."""
        kind, after, incoming = widest(*(value for _, value in paths)), self.label(), []
        for label, value in paths:
            self.begin(label)
            incoming.append(f"[{self.widen(value, kind).name}, %{label}]")
            self.jump(after)
        self.begin(after)
        return self.emit(kind, f"phi {kind.name} {', '.join(incoming)}")

    @contextmanager
    def unless(self, usual: Operand) -> Iterator[None]:
        """What is written inside runs in the rare case that `usual` is false."""
        rare, after = self.label(), self.label()
        self.declarations.add('!0 = !{!"branch_weights", i32 2000, i32 1}')
        self.end(f"br {usual}, label %{after}, label %{rare}, !prof !0")
        self.begin(rare)
        yield
        self.begin(after)

    def fail(self) -> None:
        self.can_fail = True
        self.jump(self.on_failure)

    def fail_unless(self, ok: Operand) -> None:
        with self.unless(ok):
            self.fail()


_WIDENINGS = {(BOOL, INT): "zext", (BOOL, FLOAT): "uitofp", (INT, FLOAT): "sitofp"}
