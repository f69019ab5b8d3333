"""The default models: cross-fitted, calibrated blends of linear models and networks."""

from typing import Any

from natfit.estimators.roles import Classifier, Regressor


class AutoClassifier(Classifier):
    """The best probabilities that natfit can give, with nothing to set.

    `time_budget`, in seconds, cuts training short, and makes the model depend on the machine's
    speed. docs/estimators.md has every parameter.
    """

    _family = "auto"

    def __init__(
        self,
        *,
        time_budget: float | None = None,
        class_weight: Any = None,
        store_rows: bool = False,
        loss: Any = "cross_entropy",
        weight_kind: str = "relative",
        categorical: Any = None,
        text: Any = None,
        offset: str | int | None = None,
        cv: Any = None,
        device: str = "cpu",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: Any = False,
    ) -> None:
        self.time_budget = time_budget
        self.class_weight = class_weight
        self.store_rows = store_rows
        self.loss = loss
        self.weight_kind = weight_kind
        self.categorical = categorical
        self.text = text
        self.offset = offset
        self.cv = cv
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class AutoRegressor(Regressor):
    """The best predictions that natfit can give, with error bars that vary from row to row.

    With loss="auto" it learns the target's shape: skew, heavy tails, bounds, whole numbers and
    heaps. `target_transform` is "log", None, or "auto" to choose between them by held-out density.
    `predict` is the mean in the target's own units either way. `time_budget`, in seconds, cuts
    training short. docs/estimators.md has every parameter.
    """

    _family = "auto"

    def __init__(
        self,
        *,
        time_budget: float | None = None,
        target_transform: str | None = "auto",
        store_rows: bool = False,
        loss: Any = "auto",
        weight_kind: str = "relative",
        categorical: Any = None,
        text: Any = None,
        exposure: str | int | None = None,
        offset: str | int | None = None,
        cv: Any = None,
        device: str = "cpu",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: Any = False,
    ) -> None:
        self.time_budget = time_budget
        self.target_transform = target_transform
        self.store_rows = store_rows
        self.loss = loss
        self.weight_kind = weight_kind
        self.categorical = categorical
        self.text = text
        self.exposure = exposure
        self.offset = offset
        self.cv = cv
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
