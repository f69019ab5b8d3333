"""How many threads the user and the operating system allow."""

import math
import os
from functools import cache
from pathlib import Path

import threadpoolctl

# joblib and Dask set the first of these in their worker processes.
_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")


def allowed_threads(*, fresh: bool = True) -> int:
    """The tightest of the affinity mask, the CPU quota, the environment and threadpoolctl.

    Asking the system takes microseconds. Unless `fresh`, its last answer stands.
    """
    if fresh:
        _default_threads.cache_clear()
    default = _default_threads()
    limit = _Controller.limit or (_inherited_limit(default) if _earlier_pools else None)
    return default if limit is None or default < limit else limit


@cache
def _default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # OpenMP takes a list, one number for each level of nesting.
    settings = (os.environ.get(name, "").partition(",")[0].strip() for name in _VARIABLES)
    limits = [cores, _quota(), *(int(text) for text in settings if text.isdecimal())]
    return min((limit for limit in limits if limit), default=1)


def _inherited_limit(default: int) -> int | None:
    """A limit set before this import did not reach us. Follow the other pools until it ends."""
    limit: int = max((pool.num_threads or default for pool in _earlier_pools), default=default)
    if limit < default:
        return limit
    _earlier_pools.clear()
    return None


@cache
def _quota() -> int | None:
    """A container's share of the processors, rounded up."""
    try:
        allowed, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(allowed) / int(period))
    except (OSError, ValueError):
        return None


class _Controller(threadpoolctl.LibController):
    """Shows our pool to threadpoolctl, which finds pools by the libraries that are loaded."""

    user_api = internal_api = "natfit"
    filename_prefixes = ("libllvmlite", "llvmlite")
    limit: int | None = None

    def get_num_threads(self) -> int:
        return allowed_threads()

    def set_num_threads(self, num_threads: int) -> None:
        _Controller.limit = num_threads if num_threads < _default_threads() else None

    def get_version(self) -> None:
        return None


# A variable that limits BLAS alone is no limit on us.
_BLAS_IS_SET = any(f"{it}_NUM_THREADS" in os.environ for it in ("OPENBLAS", "MKL", "BLIS"))
_earlier_pools = [] if _BLAS_IS_SET else threadpoolctl.ThreadpoolController().lib_controllers
allowed_threads()
threadpoolctl.register(_Controller)
