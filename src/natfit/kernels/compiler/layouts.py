"""A dictionary key for the types, shapes and strides of a tuple of arrays.

Reading those attributes from Python takes longer than a kernel does on a short row.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from natfit.kernels.compiler import native
from natfit.kernels.jit import kernel

# Positions in words, from CPython's and NumPy 2's stable ABIs.
_HEADER = object.__basicsize__ // 8
_CLASS = _HEADER - 1
_RANK, _SHAPE, _STRIDES, _DTYPE = (_HEADER + field for field in (1, 2, 3, 5))
_TYPE_CODES, _ITEM_SIZE = _HEADER + 1, _HEADER + 3
_WORDS_PER_ARRAY = 3 + 2 * 64


@cache
def layout_reader() -> Callable[[tuple[Any, ...], np.ndarray], bytes]:
    """`read(values, example)`. What is not of the example's class is known by its class alone."""
    reader: Callable[..., bytes] = _read.compile((native.OBJECT, native.OBJECT))
    return reader


def _layouts(values: Any, example: Any) -> Any:
    words, size = native.on_stack(native.length(values) * _WORDS_PER_ARRAY), 0
    for index in range(native.length(values)):
        value = native.word(native.address(values), native.FIRST_ITEM + index)
        size = native.put(words, size, native.word(value, _CLASS))
        if native.word(value, _CLASS) == native.word(native.address(example), _CLASS):
            dtype, rank = native.word(value, _DTYPE), np.int32(native.word(value, _RANK))
            size = native.put(words, size, native.word(dtype, _TYPE_CODES))
            size = native.put(words, size, native.word(dtype, _ITEM_SIZE) << 8 | rank)
            for axis in range(rank):
                size = native.put(words, size, native.word(native.word(value, _SHAPE), axis))
                size = native.put(words, size, native.word(native.word(value, _STRIDES), axis))
    return native.as_bytes(words, 8 * size)


_read = kernel(_layouts, exact=True, nogil=False)
