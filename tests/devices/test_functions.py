"""The functions on a device's tensors, fused and not."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import jensenshannon
from torch._inductor.exc import GPUTooOldForTriton, TritonMissing

import natfit
from natfit import kernels
from natfit.kernels import fusion, tensors

CALLS = {
    "softmax": lambda logits, target: natfit.softmax(logits),
    "logsumexp": lambda logits, target: natfit.logsumexp(logits, axis=0),
    "entropy": lambda logits, target: natfit.entropy(logits, from_logits=True),
    "gradient": lambda *both: natfit.softmax_cross_entropy(*both, return_grad=True)[1],
    "training": lambda *both: kernels.softmax_cross_entropy(*both)[0],
}


@pytest.fixture
def place(device, monkeypatch):
    """Where tensors go. On the CPU, they are kept from the compiled kernels."""
    monkeypatch.setattr(tensors, "COMPILED_DEVICES", ())
    monkeypatch.setattr(fusion, "_fused", {})
    return "cpu" if device == "torch" else device


@pytest.fixture
def graphs(monkeypatch):
    """The graphs that fusion was given on the CPU. A GPU compiles its own in earnest."""
    found = []

    def compiler(graph, examples):
        found.append(graph)
        return graph.forward

    monkeypatch.setitem(fusion.COMPILERS, "cpu", compiler)
    monkeypatch.setattr(fusion, "FEWEST_ENTRIES", 0)
    return found


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    return rng.normal(size=(6, 50)).astype(np.float32) * 5, rng.integers(50, size=6)


def check(name, arrays, place):
    result = CALLS[name](*(torch.asarray(array, device=place) for array in arrays))
    assert (result.device.type, result.dtype) == (place, torch.float32)
    assert_allclose(result.cpu(), CALLS[name](*arrays), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", CALLS)
def test_results_stay_on_the_device(name, arrays, place):
    check(name, arrays, place)


@pytest.mark.parametrize("name", CALLS)
def test_a_formula_fuses_as_one_graph(name, arrays, place, graphs):
    check(name, arrays, place)
    check(name, arrays, place)
    assert len(fusion._fused) == 1
    assert len(graphs) == (place == "cpu")


def test_a_fused_formula_still_names_a_bad_row(place, graphs):
    with pytest.raises(ValueError, match=r"row 1 of p .*normalize=True"):
        natfit.entropy(torch.tensor([[0.5, 0.5], [0.5, 0.7]], device=place))


@pytest.mark.parametrize(
    "error",
    [
        OSError("there is no C compiler"),
        TritonMissing(None),
        GPUTooOldForTriton(SimpleNamespace(name="an old card", major=6, minor=1), None),
    ],
    ids=lambda error: type(error).__name__,
)
def test_without_a_compiler_formulas_run_unfused(error, arrays, place, graphs, monkeypatch):
    def broken(graph, examples):
        raise error

    monkeypatch.setitem(fusion.COMPILERS, place, broken)
    with pytest.warns(UserWarning, match="kernels run unfused"):
        check("softmax", arrays, place)
    assert place not in fusion.COMPILERS


class FusedMultiplyAdd(torch.overrides.TorchFunctionMode):
    """As in Triton, a float32 product is not rounded on its way into a sum or a difference."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function.__name__ in ("mul", "add", "sub") and result.dtype == torch.float32:
            wide = [torch.as_tensor(x).double() for x in args]
            if function.__name__ == "mul":
                result.unrounded = function(*wide)
            elif products := [at for at, x in enumerate(args) if hasattr(x, "unrounded")]:
                wide[products[0]] = args[products[0]].unrounded
                return function(*wide).float()
        return result


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (natfit.kl_divergence, lambda p, q: stats.entropy(p, q, axis=1)),
        (natfit.js_divergence, lambda p, q: jensenshannon(p, q, axis=1) ** 2),
    ],
    ids=["kl", "js"],
)
def test_near_equal_rows_keep_their_digits_when_fused(function, reference, normalize, place):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.ones(20), 50).astype(np.float32)
    q = (p * (1 + 3e-5 * rng.normal(size=p.shape))).astype(np.float32)
    with FusedMultiplyAdd():
        result = function(*(torch.asarray(x, device=place) for x in (p, q)), normalize=normalize)
    assert_allclose(result.cpu(), reference(p.astype(float), q.astype(float)), rtol=1e-5)


def test_a_bad_row_raises_while_another_thread_compiles(place):
    compiling, done = threading.Event(), threading.Event()

    def slow(graph, examples):
        compiling.set()
        done.wait(60)
        return graph.forward

    with ThreadPoolExecutor(1) as pool:
        pool.submit(torch.compile(lambda x: x + 1, backend=slow), torch.ones(1))
        try:
            assert compiling.wait(60)
            with pytest.raises(ValueError, match="row 0 of p"):
                natfit.entropy(torch.tensor([[0.5, 0.7]], device=place))
        finally:
            done.set()


def test_a_function_can_be_exported(arrays):
    class Entropy(torch.nn.Module):
        def forward(self, logits):
            return natfit.entropy(logits, from_logits=True)

    exported = torch.export.export(Entropy(), (torch.zeros(6, 50),), strict=False).module()
    expected = CALLS["entropy"](*arrays)
    assert_allclose(exported(torch.asarray(arrays[0])), expected, rtol=1e-5)
