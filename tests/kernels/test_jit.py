import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import mpmath
import numba
import numpy as np
import pytest
from numba.core import caching
from numpy.testing import assert_allclose

import natfit
from natfit.kernels.elementary import exp
from natfit.kernels.jit import loop


def exponentials(values, results):
    for index in range(len(values)):
        results[index] = exp(values[index])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_over_its_whole_range(dtype):
    info = np.finfo(dtype)
    x = np.append(
        np.linspace(-1.3, 1.1, 2001) * np.log(info.max), [0, -np.inf, np.inf, np.nan]
    ).astype(dtype)
    with np.errstate(over="ignore"):
        wanted = np.array([float(mpmath.exp(float(it))) for it in x]).astype(dtype)
    results = np.empty_like(x)
    loop(exponentials)(x, results)
    assert_allclose(results, wanted, rtol=10 * info.eps, atol=info.smallest_subnormal)


@pytest.mark.parametrize("collects", [True, False])
def test_compiling_leaves_the_collector_as_it_was_even_if_it_fails(collects, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (gc.enable if collects else gc.disable)()
    try:
        assert loop(triple)(5) == 15 and gc.isenabled() == collects
        with pytest.raises(numba.TypingError):
            loop(triple)(None)
        assert gc.isenabled() == collects
    finally:
        gc.enable()


def test_a_kernel_works_with_nowhere_to_cache(monkeypatch):
    def refuse(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert loop(lambda x: x + 1)(1) == 2


def test_a_read_only_install_caches_elsewhere_and_notices_edits(tmp_path):
    package = tmp_path / "site" / "natfit"
    shutil.copytree(
        Path(natfit.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()  # A file in the way stops even root from writing there.
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {
        "PYTHONPATH": str(package.parent),
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    code = (
        "import natfit; from natfit.kernels.compiler.entry import _dispatcher, _variants;"
        "first = natfit.softmax([0.0, 0.0])[0];"
        "print(first, sum(len(_dispatcher(it).stats.cache_hits) for it in _variants.values()))"
    )

    def first_result():
        return subprocess.check_output(
            [sys.executable, "-c", code], env=environment, text=True
        ).split()

    assert first_result() == ["0.5", "0"]
    assert first_result() == ["0.5", "1"]
    formula = package / "kernels" / "formulas" / "softmax.py"
    formula.write_text(formula.read_text().replace("1 / self._xp.sum", "4 / self._xp.sum"))
    assert first_result() == ["2.0", "0"]


def triple(x):
    return 3 * x


def with_a_wrong_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "garbage": lambda content: np.random.default_rng(0).bytes(len(content)),
    "one wrong byte": with_a_wrong_byte,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"], ids=["index", "data"])
def test_a_damaged_cache_file_is_compiled_again_and_replaced(
    pattern, damage, tmp_path, monkeypatch
):
    def result_and_hits():
        fresh = loop(triple)
        return fresh(5), len(fresh.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert result_and_hits() == (15, 0)
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert result_and_hits() == (15, 0)
    assert result_and_hits() == (15, 1)
