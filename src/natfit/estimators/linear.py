"""Logistic, softmax and Gaussian regression."""

from functools import cached_property
from typing import Any

import numpy as np

from natfit.estimators.base import SingleModel
from natfit.estimators.roles import Classifier, Regressor
from natfit.estimators.summary import Summary, notes_on
from natfit.predictor import coefficients


class LinearModel(SingleModel):
    _family = "linear"

    @property
    def coef_(self) -> np.ndarray:
        """In the columns' own units, with a column for each of `coef_names_`. It is read-only."""
        return self._coefficients[0]

    @property
    def intercept_(self) -> Any:
        return self._coefficients[1]

    @property
    def coef_names_(self) -> list[str]:
        """The numbers' names, then the text levels', then those of the flags for gaps."""
        return coefficients.term_names(self._fitted)

    @property
    def log_likelihood_(self) -> float:
        return self._statistic("log_likelihood")

    @property
    def covariance_(self) -> np.ndarray:
        """The posterior covariance of the estimates in `summary`, in their order."""
        return coefficients.covariance(self._fitted)

    def summary(self, level: float = 0.95) -> Summary:
        """Each coefficient's `estimate`, `std_error` and interval from `lower` to `upper`.

        They are contrasts against the first class, and against each text column's first level.
        At weight_decay=0 there is a `p_value` too.
        """
        table = coefficients.summary(self._fitted, level)
        return Summary(table, notes_on(self._fitted, level, "Log odds"))

    @cached_property
    def _coefficients(self) -> list[Any]:
        target, arrays = self._fitted.target, coefficients.coefficients(self._fitted)
        for array in arrays:
            array.flags.writeable = False  # An edit would not reach the predictions.
        flat = self._task == "regress" and target.is_single
        return [array[0] if flat else array for array in arrays]


class LinearClassifier(Classifier, LinearModel):
    """Logistic or softmax regression, with its weight decay chosen by the evidence.

    It minimises Σ cross entropy + (λ/2)‖w‖². `weight_decay` is λ, scikit-learn's 1/C: "evidence",
    "relevance" for one per column, or a number, where 0 is maximum likelihood. `tol` is the
    distance from the optimum to stop at, in standard errors. docs/estimators.md has the rest.

    >>> model = LinearClassifier().fit([[0.0], [1.0], [2.0], [3.0]] * 5, ["a", "a", "b", "b"] * 5)
    >>> model.predict([[0.5], [2.5]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        weight_decay: float | str = "evidence",
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        optimizer: Any = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        uncertainty: bool | str = "auto",
        store_rows: bool = False,
        class_weight: Any = None,
        loss: Any = "cross_entropy",
        weight_kind: str = "relative",
        categorical: Any = None,
        cv: Any = None,
        device: str = "cpu",
        random_state: Any = 0,
        verbose: Any = False,
    ) -> None:
        self.weight_decay = weight_decay
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.optimizer = optimizer
        self.tol = tol
        self.max_iter = max_iter
        self.uncertainty = uncertainty
        self.store_rows = store_rows
        self.class_weight = class_weight
        self.loss = loss
        self.weight_kind = weight_kind
        self.categorical = categorical
        self.cv = cv
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def odds_ratios(self, level: float = 0.95) -> Summary:
        """The summary's `estimate`, `lower` and `upper`, as factors on the odds."""
        table = coefficients.summary(self._fitted, level)
        with np.errstate(over="ignore"):
            factors = {key: np.exp(table[key]) for key in ("estimate", "lower", "upper")}
        notes = notes_on(self._fitted, level, "Factors on the odds")
        return Summary({"name": table["name"], **factors}, notes)


class LinearRegressor(Regressor, LinearModel):
    """Gaussian regression, with its weight decay and noise chosen by the evidence.

    It minimises ½ Σ residual² + (λ/2)‖w‖². `weight_decay` is λ, Ridge's alpha: "evidence",
    "relevance" for one per column, or a number, where 0 is least squares. docs/estimators.md has
    every parameter.

    >>> model = LinearRegressor(weight_decay=0).fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> model.coef_.round(6)
    array([2.])
    """

    def __init__(
        self,
        weight_decay: float | str = "evidence",
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        optimizer: Any = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        uncertainty: bool | str = "auto",
        store_rows: bool = False,
        loss: Any = "squared_error",
        weight_kind: str = "relative",
        categorical: Any = None,
        cv: Any = None,
        device: str = "cpu",
        random_state: Any = 0,
        verbose: Any = False,
    ) -> None:
        self.weight_decay = weight_decay
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.optimizer = optimizer
        self.tol = tol
        self.max_iter = max_iter
        self.uncertainty = uncertainty
        self.store_rows = store_rows
        self.loss = loss
        self.weight_kind = weight_kind
        self.categorical = categorical
        self.cv = cv
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
