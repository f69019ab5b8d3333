"""The functions on a device's tensors, fused and not."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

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


def test_without_a_compiler_formulas_run_unfused(arrays, place, graphs, monkeypatch):
    def broken(graph, examples):
        raise OSError("there is no C compiler")

    monkeypatch.setitem(fusion.COMPILERS, place, broken)
    with pytest.warns(UserWarning, match="kernels run unfused"):
        check("softmax", arrays, place)
    assert place not in fusion.COMPILERS
