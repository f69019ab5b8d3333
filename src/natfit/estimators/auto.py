"""The default models: cross-fitted, calibrated blends of linear models and networks."""

from typing import Any

from natfit.estimators.parameters import documented_classifier, documented_regressor
from natfit.estimators.roles import Classifier, Regressor


@documented_classifier()
class AutoClassifier(Classifier):
    """The best class probabilities that natfit can give for a table, with nothing to tune.

    It fits several kinds of model on cross-validation folds, and uses their held-out predictions to
    blend and calibrate them. Start here unless you need coefficients.

    Parameters
    ----------
    {shared}

    {attributes}

    Examples
    --------
    >>> from natfit import AutoClassifier
    >>> X = [[x / 10] for x in range(-20, 21)]
    >>> y = ["inner" if abs(x) < 1 else "outer" for (x,) in X]
    >>> AutoClassifier().fit(X, y).predict([[-1.8], [0], [1.8]]).tolist()
    ['outer', 'inner', 'outer']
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


@documented_regressor()
class AutoRegressor(Regressor):
    """The best predictions that natfit can give for a table, with error bars for each row.

    It fits several kinds of model on cross-validation folds, and uses their held-out predictions to
    blend them. With its default loss it also learns the shape of the target: skew, heavy tails,
    bounds, whole numbers, and values that repeat. Start here unless you need coefficients.

    Parameters
    ----------
    {shared}

    {attributes}

    Examples
    --------
    >>> from natfit import AutoRegressor
    >>> X = [[x / 10] for x in range(-20, 21)]
    >>> y = [x * x for (x,) in X]
    >>> AutoRegressor().fit(X, y).score(X, y) > 0.95
    True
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
