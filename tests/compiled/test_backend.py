"""A kernel as machine code does what the same function does as Python."""

import gc
import importlib
import inspect
import itertools
import math
import pkgutil
import sys

import numpy as np
import pytest

from hubbub.compiled import native
from hubbub.compiled.backend import cpython, host
from hubbub.compiled.backend.codegen import Module, unrolled
from hubbub.compiled.native import jit, numbers
from hubbub.compiled.native.layout import Fault

INTS = [0, 1, -1, 2, -2, 3, 7, -7, 8, 63, 2**31, -(2**40) - 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.1, 1.0, -2.5, 3.0, 1e308, 5e-324, math.inf, -math.inf, math.nan]


def quotient(a: int, b: int) -> int:
    return a // b


def remainder(a: int, b: int) -> int:
    return a % b


def by_literals(a: int, b: int) -> int:
    return a // 8 ^ b % 8 ^ a // 7 ^ b % -4 ^ a // 1


def bits(a: int, b: int) -> int:
    return (a >> (b & 63)) ^ (~a & b) | (a < b) << 5


def logic(a: int, b: int) -> bool:
    return bool((a and not b) or -2 < a <= b < 8)


def loops(a: int, b: int) -> int:
    total, a, b = 0, a % 9, b % 9
    for outer in range(a, -2, -1):
        a += 1  # the range has been made by now
        for inner in unrolled(1, 9, b + 1):
            if inner == outer:
                continue
            if inner > 6:
                break
            total += inner * outer
        while total > 20:
            total, b = b, total % 5
        if total == 11:
            return -1
    return total + (3, a, b)[total % 3]


def comparisons(x: float, y: float) -> int:
    return (x < y) + 2 * (x <= y) + 4 * (x == y) + 8 * (x != y) + 16 * (x > y) + 32 * (not x)


def classes(x: float, y: float) -> int:
    return math.isnan(x) + 2 * math.isinf(x) + 4 * math.isfinite(y)


def extremes(x: float, y: float) -> float:
    return min(x, y) if x > 1 else max(-x, abs(y), -1.0)


def unfused(x: float, y: float) -> float:
    return x * 10.0 - y


@pytest.mark.parametrize(
    "function",
    [quotient, remainder, by_literals, bits, logic, loops, comparisons, classes, extremes, unfused],
)
def test_a_kernel_gives_what_python_gives(function):
    kernel = jit.kernel(function)
    values = FLOATS if "x" in inspect.signature(function).parameters else INTS
    for pair in itertools.product(values, repeat=2):
        found = kernel(*pair)  # not even a division by zero may end the process
        if function in (quotient, remainder) and (not pair[1] or pair == (-(2**63), -1)):
            continue
        assert repr(found) == repr(function(*pair)), pair


def careful(a: int, is_forgiving: bool) -> int:
    try:
        a = positive(a)
    except Fault:
        if not is_forgiving:
            raise
    return a


@jit.inline
def positive(a: int) -> int:
    if a <= 0:
        raise Fault
    return a + 100


def test_a_failure_goes_up_through_the_callers_and_their_handlers():
    kernel = jit.kernel(careful)
    assert [kernel(1, False), kernel(-1, True)] == [101, -1]
    with pytest.raises(Fault):
        kernel(-1, False)


def test_python_passes_whole_numbers_of_any_class_and_nothing_else():
    assert positive(np.int32(1)) == positive(True) == 101
    for wrong, error in [((1.5,), TypeError), ((), TypeError), ((2**63,), OverflowError)]:
        with pytest.raises(error):
            positive(*wrong)


def test_a_call_from_python_leaks_no_reference():
    kernel, number = jit.kernel(logic), 2**40 + len(INTS)
    kernel(0, 0)
    gc.collect()
    before = [sys.getrefcount(each) for each in (number, Fault)]
    for _ in range(100):
        kernel(number, number)
        with pytest.raises(Fault):
            positive(-1)
    gc.collect()
    assert [sys.getrefcount(each) for each in (number, Fault)] == before


@pytest.mark.parametrize("line", ["x = 0.5", "return 0.5", "x = [x]", "x = 0.5 & x"])
def test_what_is_not_in_the_language_is_refused_with_its_line(line):
    with pytest.raises(TypeError) as caught:
        jit.lower_program(f"def f(x: int) -> int:\n    {line}\n    return x", {})
    assert caught.value.__notes__ == ["While lowering f, line 2."]


def test_every_kernel_lowers_to_valid_ir():
    kernels, module = [], Module()
    for found in pkgutil.iter_modules(native.__path__, f"{native.__name__}."):
        names = vars(importlib.import_module(found.name))
        kernels += [each for each in names.values() if isinstance(each, jit.Kernel)]
    symbols = {module.add(kernel).name for kernel in kernels}
    parsed = host.llvm.parse_assembly(str(module))
    parsed.verify()
    assert symbols == {each.name for each in parsed.functions if not each.is_declaration}
    assert len(symbols) > 100


@jit.kernel
def floored(x: float, y: float) -> float:
    return numbers.float_divmod(x, y)[0]


@pytest.mark.parametrize("kernel", [numbers.hypot, numbers.round_to, floored])
def test_a_processor_without_fma_or_rounding_gives_the_same_bits(kernel, monkeypatch):
    monkeypatch.setattr(host, "processor", lambda: ("generic", ""))
    code = host.MachineCode(host.object_code(str(cpython.wrapped(kernel))))
    oldest = cpython.built_in("oldest", code, Fault)
    monkeypatch.undo()
    for values in itertools.product(FLOATS, repeat=len(kernel.parameters)):
        assert repr(oldest(*values)) == repr(kernel(*values))
