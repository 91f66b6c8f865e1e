"""All that is particular to the computer that we run on: its processor, and what its code calls."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import llvmlite.binding as llvm

ENTRY = "entry"  # the one function that a module exports

# The functions of the C library that Python's `math` calls too.
ONE_ARGUMENT = (
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh",
    "atanh", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc", "cbrt",
)  # fmt: skip
TWO_ARGUMENTS = ("pow", "atan2", "fmod", "nextafter")
_OF_PYTHON = (
    "PyArg_ParseTuple", "PyBool_FromLong", "PyErr_Occurred", "PyErr_SetNone",
    "PyEval_RestoreThread", "PyEval_SaveThread", "PyGILState_Ensure", "PyGILState_Release",
    "PyObject_CallFunction", "Py_BuildValue", "Py_DecRef", "PyObject_Vectorcall",
    "PyObject_VectorcallMethod", "PyObject_GetAttr", "PyObject_HasAttr", "PyObject_SetAttr",
    "PyObject_GenericSetAttr", "PyObject_GetItem", "PyObject_SetItem", "PySequence_Contains",
    "PyObject_Size", "PyObject_IsTrue", "PyObject_RichCompare", "PyObject_Format",
    "PyObject_GetIter", "PyIter_Next", "PyType_IsSubtype", "PyList_New", "PyList_Append",
    "PyTuple_New", "PyFloat_FromDouble", "PyFloat_AsDouble", "PyLong_FromLongLong",
    "PyLong_AsLongLongAndOverflow", "PyErr_Fetch", "PyErr_NormalizeException", "PyErr_SetObject",
    "PyException_SetTraceback", "PyErr_GivenExceptionMatches", "PyDict_GetItemWithError",
    "PyObject_DelItem", "PyErr_Restore", "PyException_GetTraceback",
    "PyErr_GetHandledException", "PyErr_SetHandledException", "PyBytes_FromStringAndSize",
    "PyDict_Next", "PyDict_SetDefault", "PyObject_GenericGetDict", "PyThread_get_thread_ident",
    "PyType_GenericAlloc", "PyThread_allocate_lock", "PyThread_free_lock",
    "PyThread_acquire_lock_timed",
)  # fmt: skip
_TP_NEW = 65  # the number of that slot of a class
_OBJECTS = (
    None, True, False, bool, int, float, type, list, tuple, set, frozenset, str, bytes, TypeError,
)  # fmt: skip
_NAMES = (
    "model",
    "_ref",
    "_id",
    "_row_handle",
    "_removed",
    "__setattr__",
    "_get_slowly",
    "_set_slowly",
)
_CONSTANTS = {"no_arguments": (), **{f"name.{name}": sys.intern(name) for name in _NAMES}}
# LLVM itself writes calls of these, for a plain loop or where the processor lacks an instruction.
_IMPLIED = ("memcpy", "memmove", "memset", "floor", "ceil", "trunc", "rint", "fma")


def symbol(name: str) -> str:
    """What code calls a function of the table.

    LLVM must not know it by its own name: it would turn pow(x, 2) into x * x, which rounds
    differently.
    """
    return f"hubbub.{name}"


@cache
def _start() -> None:
    """Give LLVM the table of all that code can call, so that it never searches for a symbol."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    c = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
    table: dict[str, Any] = {name: c[name] for name in _IMPLIED}
    table |= {symbol(name): c[name] for name in (*ONE_ARGUMENT, *TWO_ARGUMENTS)}
    table |= {symbol(name): ctypes.pythonapi[name] for name in _OF_PYTHON}
    slot_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    table[symbol("object_new")] = slot_of(("PyType_GetSlot", ctypes.pythonapi))(object, _TP_NEW)
    for name, function in table.items():
        llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    for each in _OBJECTS:
        llvm.add_symbol(symbol(getattr(each, "__name__", str(each))), id(each))
    for name, constant in _CONSTANTS.items():
        llvm.add_symbol(symbol(name), id(constant))


@cache
def processor() -> tuple[str, str]:
    """Its name and its features. Code is both made for these and cached under them."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system, and then goes by the name
        features = ""
    return llvm.get_host_cpu_name(), features


def identity() -> str:
    """Object code runs only where this is the same."""
    python = sys.implementation.cache_tag  # which lays out the objects
    return repr((llvm.get_process_triple(), *processor(), llvm.llvm_version_info, python))


def _target_machine() -> Any:
    _start()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, jit=True)


def object_code(text: str) -> bytes:
    """Optimise a module of LLVM IR, and emit it."""
    with (
        _target_machine() as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        _optimise(module, machine)
        return bytes(machine.emit_object(module))


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = True
    options.slp_vectorization = False
    with options, llvm.create_pass_builder(machine, options) as builder:
        passes = builder.getModulePassManager()
        passes.run(module, builder)
        # llvmlite's own `close` leaves a pass manager in memory: half a megabyte each time.
        with suppress(AttributeError):
            llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)
            passes.detach()


class MachineCode:
    """Object code, loaded. It stays in memory for as long as this does.

    MCJIT loads it, as llvmlite calls its successor ORC experimental.
    """

    def __init__(self, code: bytes) -> None:
        empty = llvm.parse_assembly("")
        self._engine = llvm.create_mcjit_compiler(empty, _target_machine())
        self._engine.remove_module(empty)  # compiling even that takes longer than the loading
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(ENTRY)
