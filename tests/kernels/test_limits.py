import os
import subprocess
import sys
from types import SimpleNamespace

import joblib
import psutil
import pytest

from natfit.kernels import limits

needs_two_cores = pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores to tell")


def run_unlimited(code):
    plain = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    subprocess.run([sys.executable, "-c", code], env=plain, check=True)


@pytest.mark.parametrize(
    ("share", "wanted"), [(None, 200 << 30), ("max\n", 200 << 30), ("1048576\n", 1 << 20)]
)
def test_memory_is_the_machines_or_a_containers_share(share, wanted, tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=200 << 30))
    monkeypatch.setattr(limits, "_CONTAINER_MEMORY", [tmp_path / "memory.max"])
    if share:
        (tmp_path / "memory.max").write_text(share)
    assert limits.memory_limit() == wanted


@needs_two_cores
def test_a_limit_holds_although_the_import_comes_inside_it():
    run_unlimited("""
import numpy, threadpoolctl
with threadpoolctl.threadpool_limits(1):
    from natfit.data.blas import serial_blas
    from natfit.kernels.threads import thread_count
    import numba
    with threadpoolctl.threadpool_limits(1, "blas"):
        assert thread_count() == 1
with serial_blas():
    assert thread_count() > 1
""")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs an affinity mask")
def test_the_affinity_mask_is_a_limit():
    run_unlimited("""
import os
from natfit.kernels.threads import thread_count
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
assert thread_count() == 1
""")
