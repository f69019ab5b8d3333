"""Finds the plan for a call, and runs it, without entering Python.

On a short row, reading the arrays' shapes and calling two Python functions would take several
times as long as the kernel. Objects are handled here by address, with the GIL held.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from natfit.kernels.compiler import native
from natfit.kernels.compiler.job import ALL_STAGES
from natfit.kernels.compiler.native import INTEGER, OBJECT
from natfit.kernels.jit import kernel

# Positions in words, from CPython's and NumPy 2's stable ABIs.
_HEADER = object.__basicsize__ // 8
_CLASS = _HEADER - 1
_RANK, _SHAPE, _STRIDES, _DTYPE = (_HEADER + field for field in (1, 2, 3, 5))
_TYPE_CODES, _ITEM_SIZE = _HEADER + 1, _HEADER + 3
_WORDS_PER_ARRAY = 3 + 2 * 64

_incref = types.ExternalFunction("Py_IncRef", types.none(INTEGER))
_decref = types.ExternalFunction("Py_DecRef", types.none(INTEGER))
_new_bytes = types.ExternalFunction("PyBytes_FromStringAndSize", INTEGER(INTEGER, INTEGER))
_new_float = types.ExternalFunction("PyFloat_FromDouble", INTEGER(types.float64))
_new_tuple = types.ExternalFunction("PyTuple_New", INTEGER(INTEGER))
_as_integer = types.ExternalFunction("PyLong_AsLongLong", INTEGER(INTEGER))
_look_up = types.ExternalFunction("PyDict_GetItemWithError", INTEGER(INTEGER, INTEGER))
_clear_error = types.ExternalFunction("PyErr_Clear", types.none())
_call = types.ExternalFunction("PyObject_CallNoArgs", INTEGER(INTEGER))
_call_on = types.ExternalFunction("PyObject_CallOneArg", INTEGER(INTEGER, INTEGER))
_release_gil = types.ExternalFunction("PyEval_SaveThread", INTEGER())
_take_gil = types.ExternalFunction("PyEval_RestoreThread", types.none(INTEGER))


class Route(NamedTuple):
    """How to run a plan. One with a single job and a single result also fills in the rest."""

    run: Callable[..., Any]  # `Plan.run`
    entry: int | None = None
    job: Any = None
    allocate: Any = None  # Without it, the result is the total.
    finish: Any = None  # Turns the result into a NumPy scalar.


_RUN, _ENTRY, _JOB, _ALLOCATE, _FINISH = range(native.FIRST_ITEM, native.FIRST_ITEM + 5)
CONSTANTS = (None, NotImplemented, np.ndarray)  # Their addresses cannot be compiled in.
_NONE, _NOT_FOUND, _ARRAY_CLASS = range(native.FIRST_ITEM, native.FIRST_ITEM + 3)


def key_of(values: tuple[Any, ...], axis: Any, options: tuple[Any, ...]) -> Any:
    """A dictionary key. Arrays are known by type, shape and strides, and the rest by class."""
    return _compiled(_key_of, 4)(values, axis, options, CONSTANTS)


def run(*arguments: Any) -> Any:
    """Takes `routes, operands, axis, options, CONSTANTS`. Without a route, gives NotImplemented."""
    globals()["run"] = compiled = _compiled(_dispatch, 5)  # Later calls skip this function.
    return compiled(*arguments)


@cache
def _compiled(function: Callable[..., Any], arguments: int) -> Any:
    return kernel(function, nogil=False).compile((OBJECT,) * arguments)


def _key_of(values: Any, axis: Any, options: Any, constants: Any) -> Any:
    return native.as_object(_key(values, axis, options, native.address(constants)))


def _dispatch(routes: Any, operands: Any, axis: Any, options: Any, constants: Any) -> Any:
    known = native.address(constants)
    key = _key(operands, axis, options, known)
    route = _look_up(native.address(routes), key)
    _decref(key)
    if route == 0:
        _clear_error()  # The key may have had no hash.
        return native.as_object(_held(native.word(known, _NOT_FOUND)))
    _incref(route)  # Another thread may drop it meanwhile.
    none = native.word(known, _NONE)
    if native.word(route, _ENTRY) == none:
        result = _call_on(native.word(route, _RUN), native.address(operands))
    else:
        result = _run_job(route, native.address(operands), none)
    _decref(route)
    return native.as_object(result)


@kernel
def _run_job(route: int, operands: int, none: int) -> Any:
    """As in the C API, a result of 0 means that an exception is set."""
    allocate, finish = native.word(route, _ALLOCATE), native.word(route, _FINISH)
    result = 0 if allocate == none else _call(allocate)
    if allocate != none and result == 0:
        return 0
    outputs = native.on_stack(native.FIRST_ITEM + 1)  # Laid out as a tuple.
    native.put(outputs, native.FIRST_ITEM, result)
    entry, job = _as_integer(native.word(route, _ENTRY)), native.word(route, _JOB)
    thread = _release_gil()
    faulty, total = native.call(entry, ALL_STAGES, 0, job, operands, outputs)
    _take_gil(thread)
    if faulty:
        _decref(result)
        return _held(none)
    result = result or _new_float(total)
    if finish == none:
        return result
    scalar = _call_on(finish, result)
    _decref(result)
    return scalar


@kernel
def _key(values: Any, axis: Any, options: Any, known: int) -> Any:
    words, size = native.on_stack(native.length(values) * _WORDS_PER_ARRAY), 0
    for index in range(native.length(values)):
        value = native.word(native.address(values), native.FIRST_ITEM + index)
        size = native.put(words, size, native.word(value, _CLASS))
        if native.word(value, _CLASS) == native.word(known, _ARRAY_CLASS):
            dtype, rank = native.word(value, _DTYPE), np.int32(native.word(value, _RANK))
            size = native.put(words, size, native.word(dtype, _TYPE_CODES))
            size = native.put(words, size, native.word(dtype, _ITEM_SIZE) << 8 | rank)
            for dimension in range(rank):
                size = native.put(words, size, native.word(native.word(value, _SHAPE), dimension))
                size = native.put(words, size, native.word(native.word(value, _STRIDES), dimension))
    key = _new_tuple(3)
    native.put(key, native.FIRST_ITEM, _new_bytes(words, 8 * size))
    native.put(key, native.FIRST_ITEM + 1, _held(native.address(axis)))
    native.put(key, native.FIRST_ITEM + 2, _held(native.address(options)))
    return key


@kernel
def _held(value: int) -> int:
    _incref(value)
    return value
