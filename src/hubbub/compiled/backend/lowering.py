"""Lowers the typed language of the kernels and the generated code to LLVM IR.

The language is a part of Python:

- A value is an int, a float, a bool, or an address that an intrinsic has given a structure.
  A tuple can be returned, unpacked and indexed, but no variable holds one.
- Parameters and results are annotated. A variable has the type of its first assignment. A bool
  is widened to an int, and an int to a float, where that is needed; nothing is narrowed.
- Any other name is a global, and its value is built into the code.
- `and` and `or` give bools. A chained comparison evaluates all of its operands.
- `for` runs over a `range`, whose step is positive unless it is a literal.
- `raise` fails, and so does the call of a function that fails. `try` has one handler, for all.

Every function returns a status, which is false if it failed, and then its results.
"""

import ast
import builtins
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from hubbub.compiled.backend import arithmetic
from hubbub.compiled.backend.ir import (
    BOOL,
    INT,
    OF_PYTHON,
    VOID,
    Intrinsic,
    Operand,
    Place,
    Type,
    Writer,
    operand,
)


@dataclass(eq=False)
class Function:
    """A function in the language."""

    parse: Callable[[], ast.FunctionDef]
    scope: Mapping[str, Any]  # its globals
    attributes: str = ""  # LLVM's

    @cached_property
    def node(self) -> ast.FunctionDef:
        return self.parse()

    @cached_property
    def parameters(self) -> dict[str, Type]:
        return {each.arg: _types(each.annotation)[0] for each in self.node.args.args}

    @cached_property
    def results(self) -> list[Type]:
        return _types(self.node.returns)

    @cached_property
    def returned(self) -> Type:
        return Type(f"{{{', '.join(kind.name for kind in [BOOL, *self.results])}}}")


def _types(annotation: Any) -> list[Type]:
    if isinstance(annotation, ast.Subscript):
        return [OF_PYTHON[each.id] for each in annotation.slice.elts]  # type: ignore[attr-defined]
    return [OF_PYTHON[annotation.id]] if isinstance(annotation, ast.Name) else []


class Module:
    """A function, and all that it reaches."""

    def __init__(self) -> None:
        self.declarations: set[str] = set()
        self.definitions: list[str] = []
        self._symbols: dict[Function, str] = {}
        self._infallible: set[Function] = set()

    def __str__(self) -> str:
        return "\n".join([*sorted(self.declarations), *self.definitions])

    def add(self, function: Function, exported_as: str = "") -> str:
        """Lower a function, unless that has been done, and return its symbol."""
        if function not in self._symbols:
            symbol = f"@{exported_as or f'{function.node.name}.{len(self._symbols)}'}"
            self._symbols[function] = symbol
            writer = _Lowering(self, function).write()
            given = ", ".join(f"{k.name} %a{n}" for n, k in enumerate(function.parameters.values()))
            header = f"{function.returned.name} {symbol}({given}) nounwind {function.attributes}"
            self.definitions.append(writer.define(header if exported_as else f"internal {header}"))
            if not writer.can_fail:
                self._infallible.add(function)
        return self._symbols[function]

    def call(self, f: Writer, function: Function, arguments: list[Any]) -> Any:
        pairs = zip(arguments, function.parameters.values(), strict=True)
        given, kind = ", ".join(str(f.widen(*pair)) for pair in pairs), function.returned
        returned = f.emit(kind, f"call {kind.name} {self.add(function)}({given})")
        if function not in self._infallible:
            f.fail_unless(f.extract(BOOL, returned, 0))
        results = [f.extract(each, returned, n) for n, each in enumerate(function.results, 1)]
        return results[0] if len(results) == 1 else tuple(results)


class _Lowering(ast.NodeVisitor):
    """Visiting an expression gives an Operand, a tuple of values, or a constant as it is."""

    def __init__(self, module: Module, function: Function) -> None:
        self.module, self.function = module, function
        self.f = Writer(module.declarations)
        self.variables: dict[str, tuple[Operand, Type]] = {}
        self.loops: list[tuple[str, str]] = []  # where `continue` and `break` go

    def write(self) -> Writer:
        for number, (name, kind) in enumerate(self.function.parameters.items()):
            self.set(name, Operand(kind, f"%a{number}"))
        self.run(self.function.node.body)
        if not self.function.results:
            self.visit(ast.Return())
        self.f.begin(self.f.on_failure)
        self.f.end(f"ret {self.function.returned.name} zeroinitializer")
        return self.f

    def generic_visit(self, node: ast.AST) -> None:
        raise TypeError(f"The language has no {type(node).__name__}.")

    # Statements.

    def run(self, body: list[ast.stmt]) -> None:
        for node in body:
            try:
                self.visit(node)
            except Exception as error:
                if not hasattr(error, "__notes__"):
                    error.add_note(f"While lowering {self.function.node.name}, line {node.lineno}.")
                raise

    def set(self, name: str, value: Any) -> None:
        if name not in self.variables:
            self.variables[name] = self.f.slot(kind := operand(value).type), kind
        slot, kind = self.variables[name]
        self.f.emit(VOID, f"store {self.f.widen(value, kind)}, {slot}")

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.set(target.id, value)
        elif isinstance(target, ast.Tuple):
            for pair in zip(target.elts, value, strict=True):
                self.assign(*pair)
        else:
            assert isinstance(target, (ast.Attribute, ast.Subscript))
            self.f.store(self.place(self.visit(target.value), target), value)

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def visit_AnnAssign(self, node: Any) -> None:
        self.assign(node.target, self.f.widen(self.visit(node.value), *_types(node.annotation)))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            return self.assign(node.target, self.visit(ast.BinOp(node.target, node.op, node.value)))
        place = self.place(self.visit(node.target.value), node.target)
        old = self.f.load(place)
        return self.f.store(place, arithmetic.binary(self.f, node.op, old, self.visit(node.value)))

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_If(self, node: ast.If) -> None:
        yes, no, after = self.f.label(), self.f.label(), self.f.label()
        self.test(node.test, yes, no if node.orelse else after)
        self.f.begin(yes)
        self.run(node.body)
        if node.orelse:
            self.f.jump(after)
            self.f.begin(no)
            self.run(node.orelse)
        self.f.begin(after)

    def visit_While(self, node: ast.While) -> None:
        top, inside, after = self.f.label(), self.f.label(), self.f.label()
        self.f.begin(top)
        self.test(node.test, inside, after)
        self.f.begin(inside)
        self.repeat(node.body, top, after)

    def visit_For(self, node: Any) -> None:
        assert self.visit(node.iter.func) is range
        f, given = self.f, [self.visit(each) for each in node.iter.args]
        start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
        top, inside, after = f.label(), f.label(), f.label()
        counter = f"{top} counter"
        self.set(counter, f.widen(start, INT))
        f.begin(top)
        now = self.visit(ast.Name(counter))
        direction = "icmp sgt" if type(step) is int and step < 0 else "icmp slt"
        f.branch(f.compare(direction, now, f.widen(stop, INT)), inside, after)
        f.begin(inside)
        self.assign(node.target, now)
        self.set(counter, f.binary("add nsw", now, f.widen(step, INT)))
        self.repeat(node.body, top, after)

    def repeat(self, body: list[ast.stmt], top: str, after: str) -> None:
        self.loops.append((top, after))
        self.run(body)
        self.f.jump(self.loops.pop()[0])
        self.f.begin(after)

    def visit_Continue(self, node: ast.Continue) -> None:
        self.f.jump(self.loops[-1][0])

    def visit_Break(self, node: ast.Break) -> None:
        self.f.jump(self.loops[-1][1])

    def visit_Return(self, node: ast.Return) -> None:
        value = self.visit(node.value) if node.value else ()
        values = (True, *value) if type(value) is tuple else (True, value)
        returned = Operand(self.function.returned, "poison")
        for place, pair in enumerate(zip(values, [BOOL, *self.function.results], strict=True)):
            inserted = f"insertvalue {returned}, {self.f.widen(*pair)}, {place}"
            returned = self.f.emit(returned.type, inserted)
        self.f.end(f"ret {returned}")

    def visit_Raise(self, node: ast.Raise) -> None:
        self.f.fail()

    def visit_Try(self, node: ast.Try) -> None:
        f, (handler,) = self.f, node.handlers
        outer, caught, after = f.on_failure, f.label(), f.label()
        f.on_failure = caught
        self.run(node.body)
        f.on_failure = outer
        f.jump(after)
        f.begin(caught)
        self.run(handler.body)
        f.begin(after)

    # Expressions.

    def test(self, node: ast.expr, yes: str, no: str) -> None:
        """Go to one label or the other."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            self.test(node.operand, no, yes)
        elif isinstance(node, ast.BoolOp):
            for each in node.values[:-1]:
                further = self.f.label()
                self.test(each, *(further, no) if isinstance(node.op, ast.And) else (yes, further))
                self.f.begin(further)
            self.test(node.values[-1], yes, no)
        else:
            self.f.branch(arithmetic.truth(self.f, self.visit(node)), yes, no)

    def visit_BoolOp(self, node: ast.BoolOp) -> Operand:
        yes, no = self.f.label(), self.f.label()
        self.test(node, yes, no)
        return self.f.merge([(yes, True), (no, False)])

    def visit_IfExp(self, node: ast.IfExp) -> Operand:
        yes, no, paths = self.f.label(), self.f.label(), []
        self.test(node.test, yes, no)
        for label, side in ((yes, node.body), (no, node.orelse)):
            self.f.begin(label)
            paths.append((self.f.label(), self.visit(side)))
            self.f.jump(paths[-1][0])
        return self.f.merge(paths)

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(map(self.visit, node.elts))

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self.variables:
            slot, kind = self.variables[node.id]
            return self.f.emit(kind, f"load {kind.name}, {slot}")
        scope = self.function.scope
        return scope[node.id] if node.id in scope else getattr(builtins, node.id)

    def place(self, owner: Operand, node: ast.Attribute | ast.Subscript) -> Place:
        if isinstance(node, ast.Attribute):
            return self.f.member(owner, owner.type.target, node.attr)
        return self.f.item(owner, owner.type.target, self.visit(node.slice))

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if isinstance(owner := self.visit(node.value), Operand):
            return self.f.load(self.place(owner, node))
        return getattr(owner, node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        f = self.f
        if isinstance(owner := self.visit(node.value), Operand):
            return f.load(self.place(owner, node))
        if type(index := self.visit(node.slice)) is int:
            return owner[index]
        paths = [(f.label(), item) for item in owner]
        cases = " ".join(f"i64 {n}, label %{label}" for n, (label, _) in enumerate(paths))
        f.end(f"switch {f.widen(index, INT)}, label %{paths[0][0]} [{cases}]")
        return f.merge(paths)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return arithmetic.unary(self.f, node.op, self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return arithmetic.binary(self.f, node.op, self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> Any:
        f, values = self.f, [self.visit(each) for each in (node.left, *node.comparators)]
        flags = [arithmetic.binary(f, op, *values[n : n + 2]) for n, op in enumerate(node.ops)]
        return reduce(lambda a, b: arithmetic.binary(f, ast.BitAnd(), a, b), flags)

    def visit_Call(self, node: ast.Call) -> Any:
        f, callee = self.f, self.visit(node.func)
        arguments = [self.visit(each) for each in node.args]
        if isinstance(callee, Function):
            return self.module.call(f, callee, arguments)
        if isinstance(callee, Intrinsic):
            pairs = zip(arguments, callee.parameters, strict=True)
            return callee.emit(f, *(f.widen(each, kind) if kind else each for each, kind in pairs))
        return arithmetic.FUNCTIONS[callee](f, *arguments)
