"""A small step as a CUDA graph: one launch, where Python would make some hundred."""

import dataclasses
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from natfit.arrays import Array

Outputs = tuple[Array, ...]
Recorder = Callable[[Callable[..., Outputs], list[Array]], Callable[[], Outputs]]

_MOST_RECORDINGS = 8  # Each holds memory, and batches of ever new sizes would never repay theirs.
_capturing = threading.Lock()


def _cuda_graph(function: Callable[..., Outputs], buffers: list[Array]) -> Callable[[], Outputs]:
    import torch

    with _capturing, torch.cuda.device(buffers[0].device):
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            function(*buffers)  # A first call sets up cuBLAS and compiles, which no graph may hold.
            # Other threads may be training other networks meanwhile.
            with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                outputs = function(*buffers)
        torch.cuda.current_stream().wait_stream(side)

    def play() -> Outputs:
        graph.replay()
        return tuple(output.clone() for output in outputs)

    return play


RECORDERS: dict[str, Recorder] = {"cuda": _cuda_graph}


def can_replay(array: Array) -> bool:
    return getattr(array.device, "type", None) in RECORDERS


class Replay:
    """Calls a function of tensors through a recording, made once for each shape of its arguments.

    The function must not change its tensors, or look at their values. Tensors may lie inside
    dataclasses, lists and tuples; anything else in there is fixed in the recording. An argument
    that is itself a float may vary.
    """

    def __init__(self) -> None:
        self._recordings: dict[Hashable, _Recording] = {}
        self._failed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Replay, ()  # A recording names addresses on one device.

    def __call__(self, function: Callable[..., Outputs], *arguments: Any) -> Outputs:
        values: list[Any] = []
        key = (function, *(_outline(it, values, isinstance(it, float)) for it in arguments))
        recording = self._recordings.get(key)
        if recording is None and not self._failed and len(self._recordings) < _MOST_RECORDINGS:
            try:
                recording = self._recordings[key] = _Recording(function, arguments, values)
            except RuntimeError as error:
                self._failed = True
                message = f"training goes on without CUDA graphs, since capture failed: {error}"
                warnings.warn(message, stacklevel=2)
        return function(*arguments) if recording is None else recording(values)


class _Recording:
    def __init__(
        self, function: Callable[..., Outputs], arguments: tuple[Any, ...], values: list[Any]
    ) -> None:
        model = next(value for value in values if _is_tensor(value))
        self._buffers = [x.clone() if _is_tensor(x) else model.new_full((), x) for x in values]
        self._loaded = values

        def flat(*buffers: Array) -> Outputs:
            unused = iter(buffers)
            return function(
                *(
                    next(unused) if isinstance(it, float) else _refill(it, unused)
                    for it in arguments
                )
            )

        self._play = RECORDERS[model.device.type](flat, self._buffers)

    def __call__(self, values: list[Any]) -> Outputs:
        for buffer, value, loaded in zip(self._buffers, values, self._loaded, strict=True):
            if value is not loaded:
                buffer.copy_(value) if _is_tensor(value) else buffer.fill_(value)
        self._loaded = values
        return self._play()


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def _children(value: Any) -> list[Any] | None:
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return list(value) if isinstance(value, list | tuple) else None


def _outline(value: Any, found: list[Any], varies: bool = False) -> Hashable:
    """What a recording fixes of `value`. What may vary is added to `found`."""
    if varies or _is_tensor(value):
        found.append(value)
        return float if varies else (value.shape, value.dtype)
    if (children := _children(value)) is None:
        return value
    return type(value), *(_outline(child, found) for child in children)


def _refill(value: Any, tensors: Iterator[Array]) -> Any:
    """A copy of `value` that holds the next of `tensors` in place of its own."""
    if _is_tensor(value):
        return next(tensors)
    if (children := _children(value)) is None:
        return value
    filled = [_refill(child, tensors) for child in children]
    return type(value)(filled) if isinstance(value, list | tuple) else type(value)(*filled)
