"""The cases of the function benchmark, and their data."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

import natfit

SHAPES = {
    "1x10": (1, 10),
    "256x100": (256, 100),
    "1000000x2": (1_000_000, 2),
    "1000000x10": (1_000_000, 10),
    "16384x1000": (16_384, 1000),
    "512x50257": (512, 50_257),
    "1x10000000": (1, 10_000_000),
}
# Rows that end in a ragged vector. They are measured only when they are asked for.
ODD_SHAPES = {f"{2**22 // n}x{n}": (2**22 // n, n) for n in (7, 25, 61, 67, 131)}
DTYPES = ("float32", "float64")
LARGEST_OUTPUT = 10**9  # Bytes.


class Function(NamedTuple):
    call: Callable[..., Any]
    inputs: tuple[str, ...]
    has_axis: bool = True


FUNCTIONS = {
    "surprisal": Function(natfit.surprisal, ("p",), has_axis=False),
    "entropy": Function(natfit.entropy, ("p",)),
    "cross_entropy": Function(natfit.cross_entropy, ("p", "q")),
    "kl_divergence": Function(natfit.kl_divergence, ("p", "q")),
    "js_divergence": Function(natfit.js_divergence, ("p", "q")),
    "softmax": Function(natfit.softmax, ("logits",)),
    "log_softmax": Function(natfit.log_softmax, ("logits",)),
    "logsumexp": Function(natfit.logsumexp, ("logits",)),
    "softmax_jacobian": Function(natfit.softmax_jacobian, ("logits",)),
    "softmax_cross_entropy": Function(natfit.softmax_cross_entropy, ("logits", "classes")),
    "loss_and_gradient": Function(
        partial(natfit.softmax_cross_entropy, return_grad=True), ("logits", "classes")
    ),
    "binary_cross_entropy": Function(
        natfit.binary_cross_entropy, ("logits", "bits"), has_axis=False
    ),
    "squared_error": Function(natfit.squared_error, ("logits", "noise"), has_axis=False),
    "log_loss": Function(natfit.log_loss, ("classes", "p"), has_axis=False),
    "gaussian_log_density": Function(
        natfit.gaussian_log_density, ("logits", "noise", "spread"), has_axis=False
    ),
    "bayes_rule": Function(natfit.bayes_rule, ("p", "spread")),
}


class Case(NamedTuple):
    function: str
    shape: str
    dtype: str
    axis: int

    @property
    def is_in_mean(self) -> bool:
        """One short row times only the call, and `log_loss`'s peers read one number a row."""
        return self.shape != "1x10" and self.function != "log_loss"

    def inputs(self) -> list[np.ndarray]:
        data = _data(self.shape, self.dtype)
        return [data[name, self.axis] for name in FUNCTIONS[self.function].inputs]


def all_cases() -> Iterator[Case]:
    """In an order that lets neighbours share their data."""
    for name, shape in (SHAPES | ODD_SHAPES).items():
        for dtype in DTYPES:
            for axis in (-1, 0) if shape[0] > 1 else (-1,):
                jacobian_bytes = shape[0] * shape[1] * shape[axis] * np.dtype(dtype).itemsize
                for function, details in FUNCTIONS.items():
                    too_large = function == "softmax_jacobian" and jacobian_bytes >= LARGEST_OUTPUT
                    if (axis == -1 or details.has_axis) and not too_large:
                        yield Case(function, name, dtype, axis)


class _Data(dict[tuple[str, int], np.ndarray]):
    """Arrays by name and axis, made when they are first asked for."""

    def __init__(self, shape: tuple[int, int], dtype: str) -> None:
        self._shape, self._dtype = shape, dtype
        self._random = np.random.default_rng(0)

    def __missing__(self, key: tuple[str, int]) -> np.ndarray:
        self[key] = array = self._make(*key)
        return array

    def _make(self, name: str, axis: int) -> np.ndarray:
        if name == "classes":
            return self._random.integers(self._shape[axis], size=self._shape[axis + 1])
        if name in ("p", "q"):
            return natfit.softmax(self["logits" if name == "p" else "noise", -1], axis)
        if axis == 0:
            return self[name, -1]
        if name == "bits":
            return (self["noise", -1] > 0).astype(self._dtype)
        if name == "spread":
            return 0.05 + self._random.random(self._shape, dtype=self._dtype)
        return 2 * self._random.standard_normal(self._shape, dtype=self._dtype)


@lru_cache(maxsize=1)
def _data(shape: str, dtype: str) -> _Data:
    return _Data((SHAPES | ODD_SHAPES)[shape], dtype)
