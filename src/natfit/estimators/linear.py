"""Logistic, softmax and Gaussian regression."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from natfit.docstrings import documented
from natfit.estimators.base import SingleModel
from natfit.estimators.parameters import (
    LINEAR,
    METHODS,
    documented_classifier,
    documented_regressor,
)
from natfit.estimators.roles import Classifier, Regressor
from natfit.inference import tables, terms
from natfit.inference.coefficients import Coefficients
from natfit.inference.tables import Summary
from natfit.model.likelihoods import Likelihood
from natfit.model.likelihoods.shared import shared_names, shared_parameters, with_shared_parameters
from natfit.predictor import coefficients


class LinearModel(SingleModel):
    _family = "linear"

    @property
    def coef_(self) -> np.ndarray:
        """The weights that predictions use, in the columns' own units. It is read-only.

        It has a column for each of `coef_names_`. For effects without shrinkage, see `summary`.
        """
        return self._coefficients[0]

    @property
    def intercept_(self) -> Any:
        """The intercept. It is zero in an ordinal model, whose cut points take its place."""
        intercept = self._coefficients[1]
        return np.zeros(1) if shared_names(self._fitted.likelihood) else intercept

    @property
    def likelihood_(self) -> Likelihood:
        """The likelihood that it predicts with. It has a `name`, and its parameters' values."""
        own = self._fitted.likelihood
        if len(cuts := shared_parameters(own)):
            return with_shared_parameters(own, cuts - self._coefficients[1]).fixed()
        return super().likelihood_

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column of `coef_`. Numbers come first, then levels, then gaps."""
        return coefficients.term_names(self._fitted)

    @property
    def log_likelihood_(self) -> float:
        """The log-likelihood of the training rows at the fitted weights."""
        return self._statistic("log_likelihood")

    @property
    def covariance_(self) -> np.ndarray:
        """The covariance of the estimates in `summary`, in their order."""
        return self._inference.covariance()

    def summary(self, level: float = 0.95) -> Summary:
        """Each column's effect, with the prior's shrinkage undone.

        Effects are against the first class, and against each text column's first level.

        Parameters
        ----------
        level : float
            The share of intervals that hold the true value.

        Returns
        -------
        Summary
            A dict of the columns `name`, `estimate`, `std_error`, `lower`, `upper` and `p_value`.
            Under a prior, `shrunk` has the values that predictions use. Where the data cannot
            support an interval, its ends are NaN, and a column `note` says why.

        Examples
        --------
        >>> model = LinearRegressor().fit([[0.0], [1.0], [2.0], [3.0]], [1.0, 2.0, 5.0, 6.0])
        >>> model.summary()["estimate"].round(6)
        array([0.8, 1.8])
        """
        return tables.summary(self._inference, level)

    def contrast(self, factors: Mapping[str, float], level: float = 0.95) -> Summary:
        """A weighted sum of the summary's rows, such as the difference between two levels.

        Parameters
        ----------
        factors : dict
            A factor for each row that takes part, by its name in the summary. A reference level
            may be named too, and counts as zero.
        level : float
            The share of intervals that hold the true value.

        Returns
        -------
        Summary
            One row, with the summary's columns.

        Examples
        --------
        >>> X = [[0, 0], [1, 0], [0, 1], [1, 1], [2, 1]]
        >>> model = LinearRegressor().fit(X, [0, 3, 1, 4, 7])
        >>> model.contrast({"x0": 1, "x1": -1})["estimate"].round(6)
        array([2.])
        """
        return tables.contrast(self._inference, factors, level)

    def marginal_effects(self, X: Any, level: float = 0.95) -> Summary:
        """How far each column moves the predicted mean or probability, on average over some rows.

        A number's effect is the slope, and a level's is the change from the reference level. It
        takes in every interaction, smooth and random slope that the column is in.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows to average over. They are taken as fixed, and must be in memory.
        level : float
            The share of intervals that hold the true value.

        Returns
        -------
        Summary
            A row for each number and level, and for each class if there are over two.

        Examples
        --------
        >>> X, y = [[0.0], [1.0]] * 40, [0, 0, 0, 1, 0, 1, 1, 1] * 10
        >>> LinearClassifier().fit(X, y).marginal_effects(X)["estimate"].round(2)
        array([0.41])
        """
        return tables.marginal_effects(self._inference, X, level)

    def variance_components(self) -> Summary:
        """How much the levels of each group differ, as standard deviations.

        Returns
        -------
        Summary
            The columns `group`, `term` and `std`, and then the correlations with each earlier term
            of the same group. The noise is under the group "residual".

        Examples
        --------
        >>> import polars as pl
        >>> frame = pl.DataFrame({"y": [1.0, 3, 5, 7, 9, 11], "g": list("aabbcc")})
        >>> model = LinearRegressor(0, formula="y ~ (1 | g)").fit(frame)
        >>> model.variance_components()["std"].round(2)
        array([3.87, 1.41])
        """
        return Summary(terms.variance_components(self._fitted))

    def random_effects(self) -> Summary:
        """How far each level of each group lies from the population.

        Returns
        -------
        Summary
            The columns `group`, `level`, `term`, `estimate` and `std_error`. The error allows for
            the doubt about the fixed effects.

        Examples
        --------
        >>> import polars as pl
        >>> frame = pl.DataFrame({"y": [1.0, 3, 5, 7, 9, 11], "g": list("aabbcc")})
        >>> model = LinearRegressor(0, formula="y ~ (1 | g)").fit(frame)
        >>> model.random_effects()["estimate"][[0, 2]].round(2)
        array([-3.75,  3.75])
        """
        return Summary(terms.random_effects(self._fitted))

    def smooths(self) -> Summary:
        """How wavy each smooth of a formula is, and whether it differs from no effect.

        Returns
        -------
        Summary
            The columns `name`, `edf` and `p_value`. The effective degrees of freedom are 1 for a
            straight line.

        Examples
        --------
        >>> import polars as pl
        >>> x = np.linspace(0, 6, 100)
        >>> frame = pl.DataFrame({"x": x, "y": np.sin(x) + np.cos(99 * x)})
        >>> LinearRegressor(formula="y ~ s(x)").fit(frame).smooths()["name"]
        ['s(x)']
        """
        return Summary(terms.smooths(self._fitted))

    @property
    def _inference(self) -> Coefficients:
        return Coefficients.of(self._fitted)

    @cached_property
    def _coefficients(self) -> list[Any]:
        target, arrays = self._fitted.target, coefficients.coefficients(self._fitted)
        for array in arrays:
            array.flags.writeable = False  # An edit would not reach the predictions.
        flat = self._task == "regress" and target.is_single
        return [array[0] if flat else array for array in arrays]


@documented_classifier(LINEAR)
class LinearClassifier(Classifier, LinearModel):
    """Logistic or softmax regression, which chooses its own penalty from the data.

    Use it when you want coefficients and p-values, for embeddings and text, or for speed. It
    minimises Σ cross entropy + (λ/2)‖w‖², where λ is `weight_decay`, or scikit-learn's 1/C.

    Parameters
    ----------
    {shared}

    {attributes}

    Examples
    --------
    >>> from natfit import LinearClassifier
    >>> model = LinearClassifier().fit([[0.0], [1.0], [2.0], [3.0]] * 5, ["a", "a", "b", "b"] * 5)
    >>> model.predict([[0.5], [2.5]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        weight_decay: Any = "evidence",
        *,
        formula: str | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        optimizer: Any = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        uncertainty: bool | str = "auto",
        covariance: str | None = "auto",
        store_rows: bool = False,
        class_weight: Any = None,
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
        self.weight_decay = weight_decay
        self.formula = formula
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.optimizer = optimizer
        self.tol = tol
        self.max_iter = max_iter
        self.uncertainty = uncertainty
        self.covariance = covariance
        self.store_rows = store_rows
        self.class_weight = class_weight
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

    @documented(METHODS)
    def odds_ratios(self, level: float = 0.95) -> Summary:
        """Give each column's effect as a factor on the odds.

        Parameters
        ----------
        {shared}

        Returns
        -------
        Summary
            The table of `summary` with its effects exponentiated, and without `std_error`.

        Examples
        --------
        >>> from natfit import LinearClassifier
        >>> X, y = [[0], [1]] * 40, ["no", "no", "no", "yes", "no", "yes", "yes", "yes"] * 10
        >>> model = LinearClassifier(weight_decay=0).fit(X, y)
        >>> model.odds_ratios()["estimate"].round(2)
        array([0.33, 9.  ])
        """
        return tables.odds_ratios(self._inference, level)


@documented_regressor(LINEAR)
class LinearRegressor(Regressor, LinearModel):
    """Linear or generalised linear regression, which chooses its own penalty from the data.

    Use it when you want coefficients and p-values, for counts and amounts, or for speed. With the
    default loss it minimises ½ Σ residual² + (λ/2)‖w‖², where λ is `weight_decay` (Ridge's alpha).

    Parameters
    ----------
    {shared}

    {attributes}

    Examples
    --------
    >>> from natfit import LinearRegressor
    >>> model = LinearRegressor(weight_decay=0).fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> model.coef_.round(6)
    array([2.])
    """

    def __init__(
        self,
        weight_decay: Any = "evidence",
        *,
        formula: str | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        optimizer: Any = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        uncertainty: bool | str = "auto",
        covariance: str | None = "auto",
        store_rows: bool = False,
        loss: Any = "squared_error",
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
        self.weight_decay = weight_decay
        self.formula = formula
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.optimizer = optimizer
        self.tol = tol
        self.max_iter = max_iter
        self.uncertainty = uncertainty
        self.covariance = covariance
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
