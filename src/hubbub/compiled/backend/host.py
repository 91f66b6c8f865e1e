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
# LLVM itself writes calls of these, for a plain loop or where the processor lacks an instruction.
_IMPLIED = ("memcpy", "memmove", "memset", "floor", "ceil", "trunc", "rint", "fma")

_objects: list[object] = []  # those that code has the addresses of


def symbol(name: str) -> str:
    """What code calls a function or an object of this process.

    LLVM must not know it by its own name: it would turn pow(x, 2) into x * x, which rounds
    differently.
    """
    return f"hubbub.{name}"


def c_address(pointer: Any) -> int | None:
    """That of a function of ctypes, or of the contents of some bytes."""
    return ctypes.cast(pointer, ctypes.c_void_p).value


def export_function(name: str, address: int = 0) -> str:
    """Let code call a function, by default that of CPython's C API. Returns its symbol.

    Call this and `export_object` on import, since code that comes from the cache needs them too.
    """
    llvm.add_symbol(symbol(name), address or c_address(ctypes.pythonapi[name]))
    return symbol(name)


def export_object(name: str, value: object) -> str:
    """Let code take the address of an object. Returns its symbol."""
    _objects.append(value)
    llvm.add_symbol(symbol(name), id(value))
    return symbol(name)


@cache
def _start() -> None:
    """Give LLVM the C library's functions too, so that it never searches for a symbol."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    c = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
    for name in _IMPLIED:
        llvm.add_symbol(name, c_address(c[name]))
    for name in (*ONE_ARGUMENT, *TWO_ARGUMENTS):
        llvm.add_symbol(symbol(name), c_address(c[name]))


@cache
def processor() -> tuple[str, str]:
    """Its name and its features. Code is both made for these and cached under them."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system, and then goes by the name
        features = ""
    return llvm.get_host_cpu_name(), features


def can_compress() -> bool:
    """Whether one instruction moves the chosen lanes of a vector together."""
    return "+avx512vbmi2" in processor()[1].split(",")


def identity() -> str:
    """Object code runs only where this is the same."""
    python = sys.implementation.cache_tag  # which lays out the objects
    return repr((llvm.get_process_triple(), *processor(), llvm.llvm_version_info, python))


def _target_machine() -> llvm.TargetMachine:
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


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = True
    options.slp_vectorization = True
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
