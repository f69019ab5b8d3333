"""scikit-learn's linear models that choose their weight decay by cross-validation."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks.datasets.cache import cached_json
from benchmarks.datasets.split import Split, numeric_encoder
from benchmarks.suite import CORES, THREAD_COUNTS, timed, timed_median

SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky")


@dataclass(frozen=True)
class CrossValidated:
    solver: str | None = None  # None for RidgeCV, which has no choice to make.
    threads: int = 1
    jobs: int = 1

    def __str__(self) -> str:
        return f"{self.solver or 'RidgeCV'}, threads={self.threads}, n_jobs={self.jobs}"

    def model(self, **parameters: Any) -> Any:
        if self.solver is None:
            return make_pipeline(numeric_encoder(), RidgeCV(np.logspace(-3, 3, 13)))
        classifier = LogisticRegressionCV(
            scoring="neg_log_loss",
            solver=self.solver,
            n_jobs=self.jobs,
            max_iter=1000,
            l1_ratios=(0,),
            use_legacy_attributes=False,
            **parameters,
        )
        return make_pipeline(numeric_encoder(), classifier)

    def timed_fit(self, split: Split) -> tuple[Any, float]:
        with threadpool_limits(self.threads):
            if self.jobs > 1:  # Starts the worker processes.
                split.fit(self.model(Cs=[1e-4]))
            return timed_median(lambda: split.fit(self.model()))


def fastest_setting(table: str, split: Split) -> CrossValidated:
    return CrossValidated(**cached_json(f"evidence/{table}", partial(_search, split)))


def _search(split: Split) -> dict[str, Any]:
    def two_fold_seconds(setting: CrossValidated) -> float:
        with threadpool_limits(1):
            return timed(partial(split.fit, setting.model(cv=2)))[1]

    if split.is_regression:
        candidates = [CrossValidated(threads=threads) for threads in THREAD_COUNTS]
    else:
        serial = min(map(CrossValidated, SOLVERS), key=two_fold_seconds)
        candidates = [replace(serial, threads=threads) for threads in THREAD_COUNTS]
        candidates.append(replace(serial, jobs=CORES))
    return asdict(min(candidates, key=lambda setting: setting.timed_fit(split)[1]))
