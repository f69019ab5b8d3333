"""Fits on a device, against NumPy's."""

import pickle
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse

import natfit
from natfit import AutoRegressor, LinearClassifier, LinearRegressor, NetClassifier
from natfit.tables import source


@pytest.fixture(params=["held", "in batches"])
def room(request, monkeypatch):
    if request.param == "in batches":
        monkeypatch.setattr(source, "_device_room", lambda template: 0)


@pytest.mark.parametrize(("kind", "target"), [(LinearClassifier, 1), (LinearRegressor, 2)])
def test_a_linear_model_and_its_error_bars(table, device, room, kind, target):
    X, y, weights = table[0], table[target], np.arange(len(table[0])) % 3
    model, expected = (kind(tol=1e-8, device=it).fit(X, y, weights) for it in (device, "cpu"))
    assert model.log_evidence_ == pytest.approx(expected.log_evidence_, abs=1e-5)
    for column in ("estimate", "std_error"):
        assert_allclose(model.summary()[column], expected.summary()[column], atol=1e-6)
    assert model.score(X, y) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize("optimizer", ["natural_gradient", "momentum", "conjugate_gradient"])
def test_a_network(table, device, room, optimizer):
    X, y, _ = table
    model, expected = (
        NetClassifier((16,), optimizer=optimizer, epochs=2, device=it).fit(X, y)
        for it in (device, "cpu")
    )
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=0.01)


def test_a_blend(table, device):
    X, y = table[0][:200][["a", "b"]], table[2][:200]
    model, expected = (AutoRegressor(cv=2, device=it).fit(X, y) for it in (device, "cpu"))
    density = expected.log_density(X, y).mean()
    assert model.log_density(X, y).mean() == pytest.approx(density, abs=0.1)


def test_very_wide_sparse_rows_are_multiplied_on_the_cpu_with_a_warning(device, monkeypatch):
    monkeypatch.setattr(source, "WIDEST_ON_DEVICE", 50)
    X = sparse.random_array((400, 100), density=0.02, rng=0, format="csr")
    y = X @ np.arange(100.0)
    with pytest.warns(UserWarning, match="the products with X run on the CPU"):
        model = LinearRegressor(1.0, device=device).fit(X, y)
    assert_allclose(model.coef_, LinearRegressor(1.0).fit(X, y).coef_, rtol=1e-5)


def test_a_model_from_a_device_predicts_without_torch(table, device, tmp_path):
    X, y = table[0][["a", "b"]].to_numpy(), table[1]
    model = NetClassifier((8,), epochs=2, device=device).fit(X, y)
    model.save(tmp_path / "model.natfit")
    np.save(tmp_path / "X.npy", X)
    script = (
        "import sys, numpy; sys.modules['torch'] = None; from natfit.storage import load;"
        "numpy.save('p.npy', load('model.natfit').probabilities(numpy.load('X.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_allclose(np.load(tmp_path / "p.npy"), model.predict_proba(X), atol=1e-5)
    assert natfit.load(tmp_path / "model.natfit").device == "cpu"
    assert b"torch._" not in pickle.dumps(model)


def test_a_gpu_that_is_not_there_is_an_error(table):
    missing = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(ValueError, match="is not there"):
        LinearClassifier(device=missing).fit(*table[:2])
    model = LinearClassifier(1.0).fit(*table[:2]).set_params(device=missing)
    with pytest.raises(ValueError, match="is not there"):
        model.predict(table[0])


@pytest.mark.parametrize("mode", ["inference_mode", "no_grad", "autocast"])
@pytest.mark.parametrize("kind", [LinearClassifier, partial(NetClassifier, (8,), epochs=2)])
def test_the_callers_torch_modes_change_nothing(table, device, mode, kind):
    X, y = table[0][["a", "b"]], table[1]
    expected = kind(device=device).fit(X, y).predict_proba(X)
    where = ["cpu" if device == "torch" else "cuda"] * (mode == "autocast")
    with getattr(torch, mode)(*where):
        assert_allclose(kind(device=device).fit(X, y).predict_proba(X), expected, atol=1e-6)


def test_folds_take_turns_on_a_device(table, device, monkeypatch):
    threads, factorise = set(), torch.linalg.cholesky_ex

    def noting_the_thread(*arguments, **options):
        threads.add(threading.get_ident())
        return factorise(*arguments, **options)

    monkeypatch.setattr(torch.linalg, "cholesky_ex", noting_the_thread)
    NetClassifier((8,), epochs=2, early_stopping=True, device=device).fit(*table[:2])
    assert threads == {threading.get_ident()}


def test_a_pickled_stream_holds_no_tensors_and_goes_on(table, device):
    X, y, _ = table
    content = pickle.dumps(NetClassifier((8,), device=device).partial_fit(X, y))
    assert b"torch._" not in content
    assert pickle.loads(content).partial_fit(X, y).n_iter_ == 2


class Remote(torch.Tensor):
    """Like a CUDA tensor, it goes to NumPy only when told to."""

    def __array__(self, *arguments, **options):
        raise TypeError("can't convert a device tensor to numpy")


def test_tensors_are_never_converted_implicitly(table, device):
    X, y = table[0][["a"]].to_numpy(), table[1]
    rows, labels, weights = (torch.tensor(own).as_subclass(Remote) for own in (X, y, y + 1.0))
    classes = torch.arange(3).as_subclass(Remote)
    model = NetClassifier((8,), device=device).partial_fit(rows, labels, classes, weights)
    assert model.score(rows, labels, weights) == model.score(X, y, y + 1.0)
    line = LinearRegressor(device=device).fit(rows, weights, groups=labels)
    assert line.score(rows, weights, weights) == line.score(X, y + 1.0, y + 1.0)
