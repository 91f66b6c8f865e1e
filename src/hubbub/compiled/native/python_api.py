"""CPython's C API and the layout of its objects, as intrinsics. An object is its address.

Code that uses these holds the GIL.
"""

import ctypes
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable

from hubbub.compiled.backend.cpython import c_api
from hubbub.compiled.backend.host import export_function, export_object
from hubbub.compiled.backend.ir import C_INT, FLOAT, INT, POINTER, VOID, IRBuilder, Operand, Type
from hubbub.compiled.native.intrinsics import intrinsic

# Other builds have other headers on their objects, and count references differently.
HAS_USUAL_OBJECTS = not (sysconfig.get_config_var("Py_GIL_DISABLED") or hasattr(sys, "getobjects"))
HAS_TAGGED_INTS = sys.version_info >= (3, 12)

# Words of an object, after its count of references.
TYPE, SIZE, REAL, LIST_ITEMS, LIST_ROOM = 1, 2, 2, 3, 4
BYTES_DATA, LOCK_OWNER, LOCK_COUNT = 4, 3, 4
TUPLE_ITEMS = tuple.__basicsize__  # in bytes
CLASS_DICT, CLASS_MRO = 33, 43  # tp_dict and tp_mro
DESCRIPTOR_GET = 34  # a word of a class

_TP_NEW = 65  # the number of that slot of a class
_slot_of = c_api("PyType_GetSlot", ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
_TO_C, _FROM_C = {POINTER: "inttoptr", C_INT: "trunc"}, {POINTER: "ptrtoint", C_INT: "sext"}


def has_usual_locks() -> bool:
    """Whether an RLock has its owner and its count where we read them."""
    lock = threading.RLock()
    if type(lock).__basicsize__ <= 8 * LOCK_COUNT:
        return False
    words = (ctypes.c_uint64 * (LOCK_COUNT + 1)).from_address(id(lock))
    with lock, lock:
        held = words[LOCK_OWNER], words[LOCK_COUNT]
    return held == (threading.get_ident(), 2) and not words[LOCK_COUNT]


def _to_c(f: IRBuilder, words: Iterable[Operand], parameters: Iterable[Type]) -> list[Operand]:
    """The arguments of a C function."""
    pairs = zip(words, parameters, strict=True)
    return [f.cast(_TO_C.get(kind, ""), word, kind) for word, kind in pairs]


def _from_c(f: IRBuilder, answer: Operand) -> Operand | None:
    return None if answer.type is VOID else f.cast(_FROM_C.get(answer.type, ""), answer, INT)


def _function(name: str, result: Type, *parameters: Type, address: int = 0) -> Callable[..., int]:
    symbol = export_function(name, address)

    def emit(f: IRBuilder, *arguments: Operand) -> Operand | None:
        return _from_c(f, f.call(result, symbol, *_to_c(f, arguments, parameters)))

    return intrinsic(*(FLOAT if kind is FLOAT else INT for kind in parameters))(emit)


def by_address(result: Type, *parameters: Type) -> Callable[..., int]:
    """An intrinsic that calls the C function whose address is its first argument."""

    def emit(f: IRBuilder, address: Operand, *arguments: Operand) -> Operand | None:
        given = ", ".join(map(str, _to_c(f, arguments, parameters)))
        function = f.cast("inttoptr", address, POINTER)
        return _from_c(f, f.emit(result, f"call {result.name} {function.name}({given})"))

    return intrinsic(*[INT] * (1 + len(parameters)))(emit)


P, C_LONG = POINTER, INT if ctypes.sizeof(ctypes.c_long) == 8 else C_INT
py_release = _function("Py_DecRef", VOID, P)
py_call = _function("PyObject_Vectorcall", P, P, P, INT, P)
py_call_method = _function("PyObject_VectorcallMethod", P, P, P, INT, P)
py_get_attribute = _function("PyObject_GetAttr", P, P, P)
py_has_attribute = _function("PyObject_HasAttr", C_INT, P, P)
py_set_attribute = _function("PyObject_SetAttr", C_INT, P, P, P)
py_set_plainly = _function("PyObject_GenericSetAttr", C_INT, P, P, P)
py_get_item = _function("PyObject_GetItem", P, P, P)
py_dict_item = _function("PyDict_GetItemWithError", P, P, P)
py_delete_item = _function("PyObject_DelItem", C_INT, P, P)
py_set_item = _function("PyObject_SetItem", C_INT, P, P, P)
py_contains = _function("PySequence_Contains", C_INT, P, P)
py_length = _function("PyObject_Size", INT, P)
py_truth = _function("PyObject_IsTrue", C_INT, P)
py_compare = _function("PyObject_RichCompare", P, P, P, C_INT)
py_format = _function("PyObject_Format", P, P, P)
py_iterator = _function("PyObject_GetIter", P, P)
py_next = _function("PyIter_Next", P, P)
py_is_subclass = _function("PyType_IsSubtype", C_INT, P, P)
py_new_object = _function("object_new", P, P, P, P, address=_slot_of(object, _TP_NEW))
py_new_list = _function("PyList_New", P, INT)
py_append = _function("PyList_Append", C_INT, P, P)
py_new_tuple = _function("PyTuple_New", P, INT)
py_new_float = _function("PyFloat_FromDouble", P, FLOAT)
py_as_float: Callable[[int], float] = _function("PyFloat_AsDouble", FLOAT, P)
py_new_int = _function("PyLong_FromLongLong", P, INT)
py_as_int = _function("PyLong_AsLongLongAndOverflow", INT, P, P)
py_pending_error = _function("PyErr_Occurred", P)
py_fetch_error = _function("PyErr_Fetch", VOID, P, P, P)
py_normalize_error = _function("PyErr_NormalizeException", VOID, P, P, P)
py_set_traceback = _function("PyException_SetTraceback", C_INT, P, P)
py_traceback = _function("PyException_GetTraceback", P, P)
py_restore_error = _function("PyErr_Restore", VOID, P, P, P)
py_handled = _function("PyErr_GetHandledException", P)
py_set_handled = _function("PyErr_SetHandledException", VOID, P)
py_raise = _function("PyErr_SetObject", VOID, P, P)
py_error_matches = _function("PyErr_GivenExceptionMatches", C_INT, P, P)
py_new_bytes = _function("PyBytes_FromStringAndSize", P, P, INT)
py_allocate = _function("PyType_GenericAlloc", P, P, INT)
py_own_dict = _function("PyObject_GenericGetDict", P, P, P)
py_dict_default = _function("PyDict_SetDefault", P, P, P, P)
py_dict_next = _function("PyDict_Next", C_INT, P, P, P, P)
py_this_thread = _function("PyThread_get_thread_ident", C_LONG)
py_new_lock = _function("PyThread_allocate_lock", P)
py_free_lock = _function("PyThread_free_lock", VOID, P)
py_wait_for_lock = _function("PyThread_acquire_lock_timed", C_INT, P, INT, C_INT)
take_gil = _function("PyGILState_Ensure", C_INT)
leave_gil = _function("PyGILState_Release", VOID, C_INT)


def _object(value: object, name: str = "") -> Callable[[], int]:
    """An intrinsic that gives the address of a constant."""
    symbol = export_object(name or getattr(value, "__name__", f"constant.{value}"), value)

    def emit(f: IRBuilder) -> Operand:
        f.declarations.add(f"@{symbol} = external global i8")
        return f.cast("ptrtoint", Operand(POINTER, f"@{symbol}"), INT)

    return intrinsic()(emit)


py_none, py_true, py_false = map(_object, (None, True, False))
py_no_arguments = _object((), "no_arguments")
py_bool, py_int, py_float, py_type = map(_object, (bool, int, float, type))
py_list, py_tuple, py_set, py_frozenset = map(_object, (list, tuple, set, frozenset))
py_str, py_bytes, py_type_error = map(_object, (str, bytes, TypeError))
# The names of attributes. Python has interned them, as they are literals.
name_model, name_ref, name_id, name_name = map(_object, ("model", "_ref", "_id", "name"))
name_handle, name_removed, name_given = map(_object, ("_row_handle", "_removed", "_name"))
name_get_slowly, name_set_slowly = map(_object, ("_get_slowly", "_set_slowly"))
name_setattr = _object("__setattr__")

to_bits = intrinsic(FLOAT)(lambda f, real: f.cast("bitcast", real, INT))
from_bits = intrinsic(INT)(lambda f, bits: f.cast("bitcast", bits, FLOAT))


@intrinsic(INT)
def type_of(f: IRBuilder, item: Operand) -> Operand:
    return f.load(f.item(item, "int64", TYPE))


@intrinsic(None)
def on_stack(f: IRBuilder, words: tuple[Operand, ...]) -> Operand:
    """The address of a copy of some words, which lasts as long as the function."""
    address = f.cast("ptrtoint", f.slot(Type(f"[{len(words)} x i64]")), INT)
    for place, word in enumerate(words):
        f.store(f.item(address, "int64", place), word)
    return address


@intrinsic(INT, INT)
def product_overflows(f: IRBuilder, left: Operand, right: Operand) -> Operand:
    pair = f.call(Type("{i64, i1}"), "llvm.smul.with.overflow.i64", left, right)
    return f.extract(Type("i1"), pair, 1)
