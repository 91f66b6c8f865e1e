"""Writes the code of one generated function."""

import ast
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from hubbub.compiled.compiler.lowering.program import Clash, Line, Program, Site, Stack
from hubbub.compiled.compiler.reading.source import quote
from hubbub.compiled.compiler.typesystem.types import is_in_scratch
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.compiled.limits import uncatchable
from hubbub.compiled.native.layout import MAX_DETAILS
from hubbub.core.errors import CompileError
from hubbub.core.types import BOOL, INT, Ref, Type
from hubbub.simultaneous.namespaces import is_users

if TYPE_CHECKING:
    from hubbub.compiled.compiler.lowering.flow import Edge, Phi, Target

T = TypeVar("T")
Explain = Callable[..., object]
Key = tuple[Hashable, str]  # of a variable: its frame and its name
Located = ast.stmt | ast.expr  # a node that has a line
Write = Callable[[], Value | None]
Consumer = tuple[Callable[[Value], object], list[Key]]


class Dead(Exception):
    """Control cannot get past here, so there is nothing more to write on this path."""


class Skipped(CompileError):
    """Code that depends on something that has been refused already."""


@dataclass
class Block:
    """Lines and blocks. With a header, they are indented under it."""

    header: str = ""
    lines: list["str | Block"] = field(default_factory=list)

    def render(self, indent: str = "") -> list[str]:
        inner = indent + "    " * bool(self.header)
        body: list[str] = []
        for line in self.lines:
            body += line.render(inner) if isinstance(line, Block) else [inner + line]
        if not self.header or (self.header == "else:" and not body):
            return body
        return [indent + self.header, *(body or [inner + "pass"])]


@dataclass(frozen=True)
class Frame:
    """A scope of Python names."""

    id: Hashable
    function: FunctionType = field(compare=False)  # has the globals and the closure
    names: frozenset[str] = field(compare=False)
    parent: "Frame | None" = field(default=None, compare=False)
    # For tracebacks: its name, and the user's calls that it is inlined in.
    title: str = field(default="", compare=False)
    callers: Stack = field(default=(), compare=False)
    passed_on: str = field(default="", compare=False)  # see double_star.py

    @property
    def is_users(self) -> bool:
        return not is_built_in(self.function)


def is_built_in(function: FunctionType) -> bool:
    """Whether it is from a prelude or from core/, so that tracebacks and refusals skip it."""
    return str(function.__module__).startswith(("hubbub.compiled", "hubbub.core"))


class Builder:
    def __init__(self, program: Program, key: Hashable, frame: Frame, node: Located) -> None:
        self.program, self.key, self.frame = program, key, frame
        self.block = Block()
        self.env: dict[Key, Value | Phi] = {}  # what each variable stands for
        self.node: ast.AST = node
        self.location = frame, node  # the nearest of the user's own code
        self.enclosing: list[Target] = []  # the loops and other stretches of code that we are in
        self.targets: dict[str, Target] = {}  # where break, continue and return go
        self.inlined: list[ast.AST] = []
        self.just_made: tuple[ast.AST, str] | None = None  # the last query's call, and its list
        self.variant: Hashable = None  # tells apart the copies of a handler, one a kind of content
        # Sites are counted from the function's first, `s`, so that its copies have the same text.
        self.first_site = len(program.sites)
        self.classes: set[frozenset[type]] = set()  # those of each agent that is passed to it
        self.length = 0  # in lines so far
        # In order, what prefetch.py goes by: each use of a column, layer or space, draw and pick.
        self.accesses: list[tuple[Any, ...]] = []
        self.own = ""  # the variable that most likely holds the agent whose turn it is
        self.homes: dict[str, int] = {}  # the space of a query's list, and of each of its agents
        self.located: set[tuple[int, tuple[str, ...]]] = set()  # see `SpaceWriter.located`
        self._count = 0
        self.statement: ast.AST = node
        self.degrees: dict[str, tuple[float, float]] = {}  # of int variables; see headroom.py
        self.is_passing_on = False  # in the arguments of a function that is called as Python
        self.is_speculating = False
        self.tries_methods = False  # in a call of a kept method, which is written for several
        self.method_names: dict[tuple[str, ...], str] = {}  # of kept methods, by their parts
        self.loop: Target | None = None  # the innermost
        self.closures: list[Type] = []  # each that has been made so far
        # For each lambda: a variable for its object, which is 0 until needed, and its loop.
        self.lambdas: dict[Type, tuple[str, Target | None]] = {}
        # For each `except` that we are in: its depth in `enclosing`, and the exception before.
        self.handlers: list[tuple[int, str]] = []
        self.handling: Value | None = None  # the exception, under `except`
        self.watchers: list[tuple[Hashable, list[Edge]]] = []  # for each `try`, with its frame
        # In a generator: what takes its items, and the variables which that assigns.
        self.consumer: Consumer | None = None

    @contextmanager
    def using(self, **attributes: object) -> Iterator[None]:
        before = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        try:
            yield
        finally:
            vars(self).update(before)

    def at(self, node: ast.AST) -> AbstractContextManager[None]:
        location = (self.frame, node) if self.frame.is_users else self.location
        return self.using(node=node, location=location)

    def place(self, *tags: Hashable) -> Hashable:
        """A key for this spot in the code that is the same in every reading."""
        return self.key, self.frame.id, self.node, *tags

    def emit(self, line: "str | Block") -> None:
        self.block.lines.append(line)
        self.length += isinstance(line, str)

    def show_place(self, place: object = ...) -> None:
        """Tell a profiler what runs from here on: the user's code at hand, a function that is
        called as Python, or None for the engine."""
        if (program := self.program).is_profiled:
            if place is ...:
                function = (self.frame if self.frame.is_users else self.location[0]).function
                place = function.__code__ if is_users(function.__module__) else None
            place = program.link("place", place) if place else 0
            self.block.lines.append(f"store_at_once({program.link('sampler', None)}, {place})")

    def name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def fresh(self, kind: Type) -> Value:
        return Value(kind, tuple(self.name() for _ in kind.parts))

    def let(self, kind: Type, *expressions: str) -> Value:
        """Evaluate now: an expression for each part, or one that gives them all."""
        value = self.fresh(kind)
        if len(expressions) == len(value.parts):
            for name, expression in zip(value.parts, expressions, strict=True):
                self.emit(f"{name} = {expression}")
        else:
            (expression,) = expressions
            self.emit(f"{', '.join(value.parts)} = {expression}" if value.parts else expression)
        return value

    def whole(self, expression: str) -> str:
        return self.let(INT, expression).atom

    def flag(self, expression: str) -> str:
        return self.let(BOOL, expression).atom

    def access(self, agent: Value, *key: Hashable) -> None:
        """Note a use of memory that has an item for each row."""
        if isinstance(agent.type, Ref):
            self.accesses.append(("own" if agent.atom == self.own else "others", *key))

    def draw(self, bound: str = "") -> str:
        """An expression for the actor's next random float, or for an int below `bound`."""
        self.accesses.append(("draw",))
        return f"draw_below(w, {bound})" if bound else "to_unit(draw_word(w))"

    # Failing, now or at run time.

    def quoted(self) -> str:
        """The user's line, as a traceback shows it."""
        frame, node = self.location
        return quote(frame.function.__code__, node.lineno, node)

    def refuse(self, message: str) -> CompileError:
        if not is_users(module := self.location[0].function.__module__) and self.frame.is_users:
            message += f" This is {module}'s code: call it from a method marked with @hb.python."
        return CompileError(f"{self.quoted()}\n{message}")

    def require(self, ok: str, message: str) -> None:
        """Refuse at run time, unless `ok` holds."""
        if ok == "False" or (ok != "True" and self.program.routine):
            raise self.refuse(message)
        text = str(self.refuse(message))
        self.check(ok, lambda: uncatchable(CompileError(text)))

    def stay_python(self, message: str) -> None:
        """For what could be refused at run time, which the model's own code must not be."""
        if self.program.routine:
            raise self.refuse(message)

    def note(self, error: CompileError) -> None:
        """Keep a refusal for the end. In code that may never run, it waits until that does."""
        if self.is_speculating and not (isinstance(error, Skipped) or self.program.routine):
            text = str(error)
            self.emit(f"check(w, False, {self.site(lambda: uncatchable(CompileError(text)))}, ())")
            self.emit("raise Fault")
        else:
            self.program.errors.append(error)

    def speculate(self, write: Callable[[], T]) -> T:
        """Write code for a class that an object may or may not turn out to have."""
        with self.using(is_speculating=True):
            try:
                return write()
            except CompileError as error:
                self.note(error)
                raise Dead from None

    @contextmanager
    def one_type(self, what: str) -> Iterator[None]:
        try:
            yield
        except Clash as clash:
            raise self.refuse(f"{what} is {clash}") from None

    def stack(self) -> Stack:
        """The user's lines that lead here, within this generated function."""
        frame, node = self.location
        code, named = frame.function.__code__, getattr(node, "func", node)
        # Where `a.b.c()` takes several lines, Python shows that of the last name.
        line = named.end_lineno if isinstance(named, ast.Attribute) else None
        title = frame.title or code.co_name
        return *frame.callers, Line(code.co_filename, line or node.lineno, title)

    def site(self, explain: Explain, *values: Value, stack: Stack | None = None) -> str:
        """An expression for the number of a new site."""
        kinds = tuple(value.type for value in values)
        self.program.sites.append(Site(self.stack() if stack is None else stack, explain, kinds))
        return f"s + {len(self.program.sites) - 1 - self.first_site}"

    def _details(self, values: tuple[Value, ...]) -> list[str]:
        parts = [part for value in values for part in value.parts]
        if len(parts) > MAX_DETAILS:
            raise self.refuse(f"This takes more than {MAX_DETAILS} numbers. Use fewer.")
        return parts

    def check(self, ok: str, explain: Explain, *values: Value) -> None:
        """Unless `ok` holds at run time, raise what `explain(*values)` returns or raises."""
        if ok != "True":
            details = "".join(f"{part}, " for part in self._details(values))
            self.emit(f"check(w, {ok}, {self.site(explain, *values)}, ({details}))")
        if ok == "False":
            self.unreachable()

    def fail(self, explain: Explain, *values: Value) -> NoReturn:
        self.check("False", explain, *values)
        raise Dead

    def unreachable(self) -> NoReturn:
        self.emit("raise Fault")
        raise Dead

    def spend(self, ticks: int | str) -> None:
        """Count work that may go on for long, so that Ctrl-C can end it here."""
        self.emit(f"spend(w, {ticks}, {self.site(KeyboardInterrupt)})")

    def upcall(self, action: Explain, *values: Value) -> None:
        """Have Python run `action(*values)` at run time."""
        letters = "".join(value.type.parts for value in values)
        for place, (letter, part) in enumerate(zip(letters, self._details(values), strict=True)):
            self.emit(f"{STORE_WORD[letter]}(as_world(w).details, {place}, {part})")
        self.emit(f"ask_python(w, UPCALL, {self.site(action, *values)}, 0)")

    @contextmanager
    def on_failure(self, line: str) -> Iterator[None]:
        """A line that runs if what is written inside fails, before the failure is passed on."""
        self.emit(tried := Block("try:"))
        self.emit(Block("except Fault:", [line, "raise"]))
        with self.using(block=tried):
            yield

    def attempt(self, write: Callable[[], object]) -> bool:
        """Write one path, and say whether control comes out of it.

        An error is only noted: it may be due to a type that a later reading will widen.
        """
        try:
            write()
        except Dead:
            return False
        except CompileError as error:
            self.note(error)
            return False
        return True

    # Values in memory, a word a part.

    def load(self, kind: Type, address: str, start: int = 0) -> Value:
        letters = enumerate(kind.parts, start)
        return self.let(kind, *(f"{LOAD_WORD[c]}({address}, {place})" for place, c in letters))

    def pin(self, value: Value, holder: str = "0") -> None:
        """Keep a value alive beyond this round of any loop, or of any within a list's life."""
        if is_in_scratch(value.type):
            self.emit(f"keep_for(w, {holder})")
        for item in value.objects:
            self.emit(f"pin(w, {item})")

    def store(self, value: Value, address: str, start: int = 0, holder: str = "0") -> None:
        self.pin(value, holder)
        pairs = zip(value.type.parts, value.parts, strict=True)
        for place, (letter, part) in enumerate(pairs, start):
            self.emit(f"{STORE_WORD[letter]}({address}, {place}, {part})")


LOAD_WORD = {"?": "load_flag", "q": "load", "d": "load_float64"}
STORE_WORD = {"?": "store_flag", "q": "store", "d": "store_float64"}
