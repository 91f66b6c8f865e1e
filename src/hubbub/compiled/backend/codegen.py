"""Lowers the typed language of the kernels and the generated code to LLVM IR.

The language is a subset of Python:

- A value is an int, a float, a bool, or an address that an intrinsic has given a structure.
  A tuple can be returned, unpacked and indexed, but no variable holds one.
- Parameters and results are annotated. A variable has the type of its first assignment. A bool
  is widened to an int, and an int to a float, where that is needed; nothing is narrowed.
- A parameter is an address with a structure if its annotation names a `Type` among the globals.
- Any other name is a global, and its value is built into the code.
- `and` and `or` give bools. A chained comparison evaluates all of its operands.
- `for` runs over a `range`, whose step is positive unless it is a literal.
- `raise` fails, and so does the call of a function that fails. `try` has one handler, for all.

Every function returns a status, which is false if it failed. Its results go through pointers,
which LLVM sees through better than a returned structure.
"""

import ast
import builtins
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from hubbub.compiled.backend import arithmetic
from hubbub.compiled.backend.ir import (
    BOOL,
    INT,
    OF_PYTHON,
    POINTER,
    Intrinsic,
    IRBuilder,
    Number,
    Operand,
    Place,
    Type,
    operand,
)
from hubbub.compiled.backend.outlining import Outlined

_RETURN = "return"  # a label


def unrolled(*ends: int) -> range:
    """A range whose loop LLVM may unroll and vectorise.

    For most loops of the kernels, that would only cost time: to compile, and to set the loop up.
    """
    return range(*ends)


@dataclass(eq=False)
class Function:
    """A function in the language."""

    parse: Callable[[], ast.FunctionDef]
    scope: Mapping[str, object]  # its globals
    attributes: str  # LLVM's

    @cached_property
    def node(self) -> ast.FunctionDef:
        return self.parse()

    @cached_property
    def parameters(self) -> dict[str, Type]:
        return {each.arg: self._type(each.annotation) for each in self.node.args.args}

    def _type(self, annotation: ast.expr | None) -> Type:
        named = self.scope.get(getattr(annotation, "id", ""))
        return named if isinstance(named, Type) else _types(annotation)[0]

    @cached_property
    def results(self) -> list[Type]:
        return _types(self.node.returns)


def _types(annotation: ast.expr | None) -> list[Type]:
    if isinstance(annotation, ast.Subscript) and isinstance(annotation.slice, ast.Tuple):
        return [kind for each in annotation.slice.elts for kind in _types(each)]
    return [OF_PYTHON[annotation.id]] if isinstance(annotation, ast.Name) else []


@dataclass
class Symbol:
    """A function of a module."""

    name: str
    results: list[Type]
    can_fail: bool = True

    def call(self, f: IRBuilder, arguments: Iterable[Operand]) -> list[Operand]:
        slots = [f.slot(kind) for kind in self.results]
        ok = f.emit(BOOL, f"call i1 @{self.name}({', '.join(map(str, [*arguments, *slots]))})")
        if self.can_fail:
            f.fail_unless(ok)
        return list(map(f.read, self.results, slots))


class Module:
    """Functions, and all that they reach."""

    def __init__(self) -> None:
        self.declarations: set[str] = set()
        self.definitions: list[str] = []
        self._symbols: dict[Function, Symbol] = {}

    def __str__(self) -> str:
        return "\n".join([*sorted(self.declarations), *self.definitions])

    def add(self, function: Function, exported_as: str = "") -> Symbol:
        """Lower a function, unless that has been done."""
        if function not in self._symbols:
            name = exported_as or f"{function.node.name}.{len(self._symbols)}"
            self._symbols[function] = symbol = Symbol(name, function.results)
            lowering = _Lowering(self, function, function.parameters)
            lowering.run(function.node.body)
            lowering.f.end("unreachable" if function.results else f"br label %{_RETURN}")
            lowering.f.begin(_RETURN)
            linkage = "" if exported_as else "internal"
            lowering.define(symbol, lowering.result_names, linkage, function.attributes)
        return self._symbols[function]


class _Lowering(ast.NodeVisitor):
    """Visiting an expression gives an Operand, a tuple of values, or a constant as it is."""

    def __init__(self, module: Module, function: Function, parameters: dict[str, Type]) -> None:
        self.module, self.function = module, function
        self.f = IRBuilder(module.declarations)
        self.loops: list[tuple[str, str]] = []  # where `continue` and `break` go
        # Variables are on the stack, and so is what `return` gives.
        results = {f"result {place}": kind for place, kind in enumerate(function.results)}
        self.variables = {name: (self.f.slot(kind), kind) for name, kind in results.items()}
        self.result_names = list(results)
        self.parameters = [Operand(kind, f"%a{n}") for n, kind in enumerate(parameters.values())]
        for name, value in zip(parameters, self.parameters, strict=True):
            self.set(name, value)

    def define(self, symbol: Symbol, results: list[str], linkage: str, attributes: str) -> None:
        """End the function by returning some variables, and add it to the module."""
        f, outputs = self.f, [Operand(POINTER, f"%r{place}") for place in range(len(results))]
        for name, output in zip(results, outputs, strict=True):
            f.write(output, self.get(name))
        f.end("ret i1 true")
        f.begin(f.on_failure)
        f.end("ret i1 false")
        symbol.can_fail, given = f.can_fail, ", ".join(map(str, [*self.parameters, *outputs]))
        header = f"{linkage} i1 @{symbol.name}({given}) nounwind {attributes}"
        self.module.definitions.append(f.define(header))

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

    def get(self, name: str) -> Operand:
        slot, kind = self.variables[name]
        return self.f.read(kind, slot)

    def set(self, name: str, value: Number) -> None:
        if name not in self.variables:
            self.variables[name] = self.f.slot(kind := operand(value).type), kind
        slot, kind = self.variables[name]
        self.f.write(slot, self.f.widen(value, kind))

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

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        assert node.value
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
        self.repeat(node.body, top, after, True)

    def visit_For(self, node: ast.For) -> None:
        assert isinstance(node.iter, ast.Call)
        may_unroll = {range: False, unrolled: True}[self.visit(node.iter.func)]
        f, given = self.f, [self.visit(each) for each in node.iter.args]
        start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
        top, inside, after = f.label(), f.label(), f.label()
        counter = f"{top} counter"
        self.set(counter, f.widen(start, INT))
        f.begin(top)
        now = self.get(counter)
        direction = "icmp sgt" if type(step) is int and step < 0 else "icmp slt"
        f.branch(f.compare(direction, now, f.widen(stop, INT)), inside, after)
        f.begin(inside)
        self.assign(node.target, now)
        self.set(counter, f.binary("add nsw", now, f.widen(step, INT)))
        self.repeat(node.body, top, after, may_unroll)

    def repeat(self, body: list[ast.stmt], top: str, after: str, may_unroll: bool) -> None:
        self.loops.append((self.f.label(), after))
        self.run(body)
        self.f.begin(self.loops.pop()[0])
        self.f.jump_back(top, may_unroll)
        self.f.begin(after)

    def visit_Continue(self, node: ast.Continue) -> None:
        self.f.jump(self.loops[-1][0])

    def visit_Break(self, node: ast.Break) -> None:
        self.f.jump(self.loops[-1][1])

    def visit_Return(self, node: ast.Return) -> None:
        value = self.visit(node.value) if node.value else ()
        values = value if type(value) is tuple else (value,)
        for pair in zip(self.result_names, values, strict=True):
            self.set(*pair)
        self.f.jump(_RETURN)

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

    def visit_Outlined(self, node: Outlined) -> None:
        """Call a function that takes and returns variables, and says which way it was left."""
        given = {name: self.variables[name][1] for name in node.shared if name in self.variables}
        inner = _Lowering(self.module, self.function, given)
        inner.loops = [("continue", "break")]
        inner.run(node.body)
        exits = enumerate(["end", _RETURN, *inner.loops[0]])
        inner.set("way out", inner.f.merge([(label, way) for way, label in exits]))
        results = ["way out", *self.result_names, *filter(node.assigned.__contains__, node.shared)]
        name = f"{self.function.node.name}.line{node.lineno}"
        symbol = Symbol(name, [inner.variables[each][1] for each in results])
        inner.define(symbol, results, "internal", "noinline")
        for pair in zip(results, symbol.call(self.f, map(self.get, given)), strict=True):
            self.set(*pair)
        after = self.f.label()
        labels = [after, _RETURN, *(self.loops[-1] if self.loops else ())]
        self.f.switch(self.get("way out"), labels)
        self.f.begin(after)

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

    def visit_Constant(self, node: ast.Constant) -> object:
        return node.value

    def visit_Tuple(self, node: ast.Tuple) -> tuple[object, ...]:
        return tuple(map(self.visit, node.elts))

    def visit_Name(self, node: ast.Name) -> object:
        if node.id in self.variables:
            return self.get(node.id)
        scope = self.function.scope
        return scope[node.id] if node.id in scope else getattr(builtins, node.id)

    def place(self, owner: Operand, node: ast.Attribute | ast.Subscript) -> Place:
        if isinstance(node, ast.Attribute):
            return self.f.member(owner, owner.type.target, node.attr)
        return self.f.item(owner, owner.type.target, self.visit(node.slice))

    def visit_Attribute(self, node: ast.Attribute) -> object:
        if isinstance(owner := self.visit(node.value), Operand):
            return self.f.load(self.place(owner, node))
        return getattr(owner, node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> object:
        f = self.f
        if isinstance(owner := self.visit(node.value), Operand):
            return f.load(self.place(owner, node))
        if type(index := self.visit(node.slice)) is int:
            return owner[index]
        paths = [(f.label(), item) for item in owner]
        f.switch(f.widen(index, INT), [label for label, _ in paths])
        return f.merge(paths)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Number:
        return arithmetic.unary(self.f, node.op, self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> Number:
        return arithmetic.binary(self.f, node.op, self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> Number:
        f, values = self.f, [self.visit(each) for each in (node.left, *node.comparators)]
        flags = [arithmetic.binary(f, op, *values[n : n + 2]) for n, op in enumerate(node.ops)]
        return reduce(lambda a, b: arithmetic.binary(f, ast.BitAnd(), a, b), flags)

    def visit_Call(self, node: ast.Call) -> object:
        f, callee = self.f, self.visit(node.func)
        arguments = [self.visit(each) for each in node.args]
        if isinstance(callee, Function):
            typed = zip(arguments, callee.parameters.values(), strict=True)
            results = self.module.add(callee).call(f, [f.widen(*pair) for pair in typed])
            return results[0] if len(results) == 1 else tuple(results)
        if isinstance(callee, Intrinsic):
            pairs = zip(arguments, callee.parameters, strict=True)
            return callee.emit(f, *(f.widen(each, kind) if kind else each for each, kind in pairs))
        return arithmetic.FUNCTIONS[callee](f, *arguments)
