"""Tells the adapter what CuPy's raw kernels are launched with, once for each kind of call."""

from __future__ import annotations

import ctypes
import gc
import sys
from typing import Any

from .. import link
from . import checks
from .versions import tolerating

_CALL_SLOT, _CALL_OFFSET = 50, 128
_PYTHONS = {bool: ("b", 1), int: ("i", 8), float: ("f", 8), complex: ("c", 16)}
_told: set[tuple[Any, ...]] = set()


def cupy_raw_kernels(module: Any) -> None:
    if "launch" not in checks.wanted():
        return
    original = module.RawKernel.__call__

    def __call__(kernel: Any, *given: Any, **more: Any) -> Any:
        arguments = given[2] if len(given) > 2 else more.get("args")
        with tolerating("cupy"):
            if kernel.code and isinstance(arguments, (tuple, list)):
                _tell(kernel, arguments)
        return original(kernel, *given, **more)

    _replace_call(module.RawKernel, __call__)


def _tell(kernel: Any, arguments: Any) -> None:
    kinds = tuple(_describe(each, arguments) for each in arguments)
    if (key := (kernel.name, kernel.code, kinds)) not in _told:
        _told.add(key)
        link.ask("arguments", text=kernel.code, kernel=kernel.name, arguments=kinds)


def _describe(value: Any, others: Any) -> tuple[Any, ...]:
    """The fields of `checks.launch.Argument`."""
    if type(value) in _PYTHONS:
        return (type(value).__name__, *_PYTHONS[type(value)], False, True, False)
    if (dtype := getattr(value, "dtype", None)) is None or not hasattr(dtype, "kind"):
        return "", "V", 0, False, False, False
    is_array = isinstance(value, sys.modules["cupy"].ndarray)
    has_gaps = is_array and not (value.flags.c_contiguous or value.flags.f_contiguous)
    is_strided = has_gaps and not _has_strides(value, others)
    return dtype.type.__name__, dtype.kind, dtype.itemsize, is_array, False, is_strided


def _has_strides(array: Any, others: Any) -> bool:
    """Whether an argument may be the stride of an axis, or hold the strides."""
    steps = {step // unit for step in array.strides for unit in (1, array.itemsize)} - {1}
    for each in (each for each in others if each is not array):
        kind, shape = getattr(getattr(each, "dtype", None), "kind", ""), getattr(each, "shape", ())
        if kind == "V" or (kind in ("i", "u") and shape == (array.ndim,)):
            return True
        is_number = type(each) is int or (kind in ("i", "u") and not shape)
        # To read one on the GPU would wait for it.
        if is_number and not isinstance(each, type(array)) and int(each) in steps:
            return True
    return False


def _replace_call(kind: type, function: Any) -> None:
    """For a compiled class. A subclass would miss the kernels that `RawModule` makes."""

    class Calling:
        __call__ = function

    slot, known = (ctypes.c_void_p.from_address(id(e) + _CALL_OFFSET) for e in (kind, Calling))
    get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    if get_slot(("PyType_GetSlot", ctypes.pythonapi))(Calling, _CALL_SLOT) != known.value:
        raise TypeError("this Python's types are not laid out as expected")
    gc.get_referents(kind.__dict__)[0]["__call__"] = function
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))(kind)
    slot.value = known.value
