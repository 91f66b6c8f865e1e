"""Calls from Python into machine code, and back. Only an entry keeps the GIL."""

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

from hubbub.compiled.backend.codegen import Function, Module
from hubbub.compiled.backend.host import ENTRY, MachineCode, c_address, export_function, symbol
from hubbub.compiled.backend.ir import (
    BOOL,
    C_INT,
    FLOAT,
    INT,
    POINTER,
    VOID,
    IRBuilder,
    Operand,
    Type,
)

_NULL = Operand(POINTER, "null")
_METH_VARARGS, _METH_FASTCALL = 1, 0x80
_TP_DESCR_GET, _IS_BASE = 54, 1 << 10  # the number of that slot of a class, and a flag of one
# For each type, its letter in `PyArg_ParseTuple` and `Py_BuildValue`, and what C has for it.
_FORMATS = {INT: ("L", INT), FLOAT: ("d", FLOAT), BOOL: ("p", C_INT)}

for _name in (
    "PyArg_ParseTuple", "PyBool_FromLong", "PyErr_Occurred", "PyErr_SetNone",
    "PyEval_RestoreThread", "PyEval_SaveThread", "PyGILState_Ensure", "PyGILState_Release",
    "PyObject_CallFunction", "Py_BuildValue", "Py_DecRef",
):  # fmt: skip
    export_function(_name)


def c_api(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """A function of CPython's C API for Python to call, given its types in ctypes."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _text(f: IRBuilder, letters: str) -> Operand:
    name = f"@format.{letters}"
    f.declarations.add(f'{name} = private constant [{len(letters) + 1} x i8] c"{letters}\\00"')
    return Operand(POINTER, name)


def _variadic(f: IRBuilder, kind: Type, name: str, fixed: list[Operand], *rest: Operand) -> Operand:
    types = ", ".join([*(each.type.name for each in fixed), "..."])
    f.declarations.add(f"declare {kind.name} @{symbol(name)}({types})")
    given = ", ".join(map(str, [*fixed, *rest]))
    return f.emit(kind, f"call {kind.name} ({types}) @{symbol(name)}({given})")


def call_python(f: IRBuilder, function: Operand, *numbers: Operand) -> Operand:
    """Call the Python function at an address with some ints, and say whether it returned.

    What it raises, Ctrl-C included, stays pending until Python's own call ends in a failure.
    """
    state = f.call(C_INT, symbol("PyGILState_Ensure"))
    fixed = [f.cast("inttoptr", function, POINTER), _text(f, "L" * len(numbers))]
    answer = _variadic(f, POINTER, "PyObject_CallFunction", fixed, *numbers)
    f.call(VOID, symbol("Py_DecRef"), answer)
    f.call(VOID, symbol("PyGILState_Release"), state)
    return f.compare("icmp ne", answer, _NULL)


def wrapped(function: Function) -> Module:
    """A module whose entry calls `function` as a built-in function of Python's would."""
    module = Module()
    f, kinds = IRBuilder(module.declarations), list(function.parameters.values())
    slots = [f.slot(_FORMATS[kind][1]) for kind in kinds]
    letters = _text(f, "".join(_FORMATS[kind][0] for kind in kinds))
    fit = _variadic(f, C_INT, "PyArg_ParseTuple", [Operand(POINTER, "%given"), letters], *slots)
    with f.unless(f.compare("icmp ne", fit, 0)):
        f.end(f"ret {_NULL}")
    arguments = []
    for slot, kind in zip(slots, kinds, strict=True):
        value = f.read(_FORMATS[kind][1], slot)
        arguments.append(f.compare("icmp ne", value, 0) if kind is BOOL else value)

    thread = f.call(POINTER, symbol("PyEval_SaveThread"))
    results = module.add(function).call(f, arguments)
    f.call(VOID, symbol("PyEval_RestoreThread"), thread)
    if function.results == [BOOL]:
        f.end(f"ret {f.call(POINTER, symbol('PyBool_FromLong'), f.widen(results[0], INT))}")
    else:
        letters = _text(f, "".join(_FORMATS[kind][0] for kind in function.results))
        f.end(f"ret {_variadic(f, POINTER, 'Py_BuildValue', [letters], *results)}")

    f.begin(f.on_failure)
    f.call(VOID, symbol("PyEval_RestoreThread"), thread)
    with f.unless(f.compare("icmp ne", f.call(POINTER, symbol("PyErr_Occurred")), _NULL)):
        f.call(VOID, symbol("PyErr_SetNone"), Operand(POINTER, "%fault"))
    f.end(f"ret {_NULL}")
    module.definitions.append(f.define(f"ptr @{ENTRY}(ptr %fault, ptr %given) nounwind"))
    return module


def exposed(function: Function) -> Module:
    """A module whose entry is `function` as C would have it. If that fails, it returns 0."""
    module = Module()
    f = IRBuilder(module.declarations)
    given = [Operand(INT, f"%a{place}") for place in range(len(function.parameters))]
    f.end(f"ret {module.add(function).call(f, given)[0]}")
    f.begin(f.on_failure)
    f.end("ret i64 0")
    module.definitions.append(f.define(f"i64 @{ENTRY}({', '.join(map(str, given))}) nounwind"))
    return module


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_OBJECT, _DEFINITION = ctypes.py_object, ctypes.POINTER(_MethodDef)
_new_class = c_api("PyType_FromSpec", _OBJECT, ctypes.c_char_p)
_new_method = c_api("PyDescr_NewMethod", _OBJECT, _OBJECT, _DEFINITION)
_new_function = c_api("PyCFunction_NewEx", _OBJECT, _DEFINITION, _OBJECT, _OBJECT)
_keep_for_ever = c_api("Py_IncRef", None, _OBJECT)


@cache
def _definition(name: str, code: MachineCode, flags: int) -> _MethodDef:
    definition = _MethodDef(name.encode(), code.address, flags)
    # Python holds these by their addresses only, and reads them even after it has cleared the
    # modules at exit, so a global could not keep them.
    _keep_for_ever((code, definition))
    return definition


def built_in(name: str, code: MachineCode, fault: type[Exception]) -> Callable[..., Any]:
    """The function of a `wrapped` module. It raises `fault` if it fails by itself.

    A call through ctypes would take several times as long, which small models would feel.
    """
    return _new_function(_definition(name, code, _METH_VARARGS), fault, None)  # type: ignore[no-any-return]


def function(name: str, code: MachineCode) -> Callable[..., Any]:
    """The function of an `exposed` module: of None, the address of its arguments, and how many."""
    return _new_function(_definition(name, code, _METH_FASTCALL), None, None)  # type: ignore[no-any-return]


def method(cls: type, name: str, code: MachineCode) -> Any:
    """As `function`, with an instance of `cls` in place of None."""
    return _new_method(cls, _definition(name, code, _METH_FASTCALL))


def descriptor_class(code: MachineCode, words: int) -> Any:
    """A base class whose `__get__` is an `exposed` module, and whose instances have spare words."""
    name, size = b"hubbub.Descriptor", object.__basicsize__ + 8 * words
    slots = struct.pack("iPiP", _TP_DESCR_GET, code.address, 0, 0)  # a PyType_Slot, and the end
    spec = struct.pack("PiiIP", c_address(name), size, 0, _IS_BASE, c_address(slots))  # PyType_Spec
    _keep_for_ever((code, name, slots))
    return _new_class(spec)
