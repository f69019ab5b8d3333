"""What every estimator shares: fitting, saving, and the fitted attributes."""

import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning, NotFittedError

from natfit import training
from natfit.data.blas import limited
from natfit.docstrings import documented
from natfit.estimators import advice
from natfit.estimators.parameters import METHODS
from natfit.explanation import Explanation, explain
from natfit.model.likelihoods import Likelihood
from natfit.optimize.driver import HistoryRecord
from natfit.predictor import Predictor
from natfit.predictor.member import NoPosterior
from natfit.tables import inputs, labels
from natfit.tables.formula import ModelFormula, parse
from natfit.training import FitArguments, Settings
from natfit.training.preparing.examples import Examples

if TYPE_CHECKING:
    from natfit.assessment import Assessment

_ESTIMATORS: dict[str, type["Estimator"]] = {}


class Estimator(BaseEstimator):
    _family: ClassVar[str]
    _task: ClassVar[str]
    device: str
    n_jobs: int | None
    predictor_: Predictor

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _ESTIMATORS.setdefault(cls.__name__, cls)

    def __new__(cls, *_: Any, **given: Any) -> Self:
        cls._refuse_foreign(given, TypeError)
        return super().__new__(cls)

    def set_params(self, **given: Any) -> Self:
        self._refuse_foreign(given, ValueError)
        return super().set_params(**given)

    @classmethod
    def _refuse_foreign(cls, given: dict[str, Any], error: type[Exception]) -> None:
        if remedy := advice.on_arguments(cls._family, given, cls._get_param_names):
            raise error(f"{cls.__name__} takes {remedy}")

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> Any:
            if remedy := advice.on_attribute(self._family, name):
                raise AttributeError(f"{type(self).__name__} has no {name}. {remedy}")
            return self.__getattribute__(name)  # It fails again, in its own words.

    @documented(METHODS)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        {shared}

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from natfit import LinearRegressor
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.1, 2.9, 4.9, 7.1, 0.9, 3.1, 5.1, 6.9] * 5
        >>> LinearRegressor().fit(X, y).predict([[4]]).round(1)
        array([9.])
        """
        return self._fit(FitArguments(X, self._target(y), sample_weight, groups))

    @documented(METHODS)
    def fit_and_assess(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
    ) -> "Assessment":
        """Fit the model to every row, and also score it on rows that were held out.

        Each held-out row is predicted by a model that was fitted without it, so you do not need a
        test set of your own.

        Parameters
        ----------
        {shared}
        times : array_like, optional
            A date or a number for each row. The scores then come only from rows that are later than
            the ones that were trained on. The fitted model is the same as without it.

        Returns
        -------
        Assessment
            The held-out predictions and their scores, which `natfit.report` can plot.

        Examples
        --------
        >>> from natfit import LinearClassifier
        >>> X, y = [[0], [1]] * 40, ["no", "no", "no", "yes", "no", "yes", "yes", "yes"] * 10
        >>> held_out = LinearClassifier().fit_and_assess(X, y)
        >>> held_out.loss < held_out.baseline_loss
        True
        """
        from natfit.assessment import fit_and_assess

        arguments = FitArguments(X, self._target(y), sample_weight, groups, times)
        assessment = fit_and_assess(self._settings(), arguments)
        self._adopt(assessment.predictor)
        return assessment

    def explain(self, X: Any, background: Any = None) -> Explanation:
        """Share each row's prediction out among the columns of X, by Shapley values.

        They are exact for a linear model, and for any model of up to eight columns. Otherwise they
        are estimated. Either way they add up, and a row's do not depend on the other rows.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection
            The rows to explain.
        background : array, sparse matrix or frame, optional
            The rows to compare them with. About 100 are enough, and more take longer. The default
            is a summary of the training rows, which the model keeps.

        Returns
        -------
        Explanation
            `base` plus a row's `contributions` is its prediction: log odds for a classifier, and
            the mean, on the scale of the link, for a regressor. For a linear model it is the output
            that `coef_` gives. On a Dask collection, `contributions` is a lazy array.

        Examples
        --------
        >>> from natfit import LinearRegressor
        >>> model = LinearRegressor(0).fit([[0, 0], [0, 2], [2, 0], [2, 2]], [0, 2, 6, 8])
        >>> model.explain([[2, 0]]).contributions.round(3).tolist()
        [[3.0, -1.0]]
        """
        if inputs.is_dask(X):
            from natfit.estimators.lazy import explain_lazily

            return explain_lazily(self._fitted, X, background, self.device)
        with limited(self.n_jobs):
            return explain(self._fitted, X, background, self.device)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `natfit.load` and the command line can read.

        The file holds no training rows, unless the model was fitted with `store_rows=True`. It does
        hold the names of the columns and their levels, and the columns' ranges.

        Parameters
        ----------
        path : str or path
            Where to write. If writing fails, a file that was already there stays whole.

        Examples
        --------
        >>> from natfit import LinearRegressor
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.1, 2.9, 4.9, 7.1, 0.9, 3.1, 5.1, 6.9] * 5
        >>> import natfit
        >>> LinearRegressor().fit(X, y).save("line.natfit")
        >>> natfit.load("line.natfit").predict([[4]]).round(1)
        array([9.])
        """
        from natfit import storage

        storage.save(self._fitted, path)

    @property
    def likelihood_(self) -> Likelihood:
        """The likelihood that it predicts with. It has a `name`, and its parameters' values."""
        return self._fitted.likelihood.in_own_units(self._fitted.target)

    @property
    def history_(self) -> list[HistoryRecord]:
        """For each step or epoch, its "step", "seconds", "objective" and any "validation" loss."""
        return self._fitted.log.history

    @property
    def stop_reason_(self) -> str:
        """Why training ended, in a few words."""
        return self._fitted.log.stop

    @property
    def n_iter_(self) -> int:
        """The number of steps that a linear model took, or of epochs for a network."""
        return self._fitted.log.steps

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns of X that vary but were not used, with the reason for each."""
        return dict(self._fitted.encoding.left_out)

    def _fit(self, arguments: FitArguments) -> Self:
        return self._adopt(training.fit(self._settings(), arguments))

    def _adopt(self, fitted: Predictor, quietly: bool = False) -> Self:
        known = "predictor_" in vars(self) and self.predictor_.encoding is fitted.encoding
        if fitted.encoding.left_out and not (quietly or known):
            reasons = ", ".join(f"{name!r} ({why})" for name, why in fitted.encoding.left_out)
            remedy = "Drop such a column, or name it in categorical= (its values) or text= (words)"
            warnings.warn(f"Left out of the model: {reasons}. {remedy}", stacklevel=4)
        self.predictor_, encoding = fitted, fitted.encoding
        self.n_features_in_ = encoding.width
        for stale in ("feature_names_in_", "_coefficients", "_stream"):
            self.__dict__.pop(stale, None)
        if encoding.named:
            self.feature_names_in_ = np.array([column.name for column in encoding.columns], object)
        if fitted.classes is not None:
            self.classes_ = fitted.classes
        return self

    def _settings(self) -> Settings:
        own = Settings.__dataclass_fields__
        parameters = {name: value for name, value in vars(self).items() if name in own}
        return Settings(self._family, self._task, **parameters)

    def _target(self, y: Any) -> Any:
        """`y`, as a vector if it is one column and this model takes no more."""
        if y is None or (self._task == "regress" and self._family != "auto") or inputs.is_dask(y):
            return y
        if (column := labels.only_column(y)) is None:
            return y
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        return column

    def _truth(self, X: Any, y: Any, weights: Any) -> Examples:
        """The rows to score. A formula's left side may supply y."""
        numeric = self._task == "regress"
        y = y if numeric else self._target(y)
        return Examples.of(X, y, weights, numeric, self._scored_formula)

    @property
    def _scored_formula(self) -> ModelFormula | None:
        if not (text := self._fitted.parameters.get("formula")):
            return None
        if len((formula := parse(text)).response) == 2:
            raise ValueError("accuracy needs one class for each row, and cbind gives two counts")
        return formula

    @property
    def _fitted(self) -> Predictor:
        if "predictor_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit")
        return self.predictor_

    def _statistic(self, name: str) -> Any:
        if (value := getattr(self._fitted.only_member.statistics, name)) is None:
            raise NoPosterior
        return np.array(value) if isinstance(value, list) else value

    def _apply(self, method: Callable[..., Any], X: Any, *aligned: Any) -> Any:
        """`method(predictor, X, device, *aligned)`, which stays lazy on a Dask collection."""
        if not inputs.is_dask(X):
            with limited(self.n_jobs):
                return method(self._fitted, X, self.device, *aligned)
        from natfit.estimators.lazy import apply_lazily

        return apply_lazily(method, self._fitted, X, self.device, aligned)

    def _score_lazily(self, predict: Callable[..., Any], X: Any, y: Any, weights: Any) -> float:
        from natfit.estimators.lazy import score

        return score(predict, self._fitted, X, y, weights, self._scored_formula, self.device)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class SingleModel(Estimator):
    """A linear model or one network, which has a weight decay and an evidence of its own."""

    @property
    def weight_decay_(self) -> Any:
        """The weight decay λ that was used, or one for each column of X if they differ.

        For a network under "auto", it is the one λ that would give the same total penalty.
        """
        return self._statistic("weight_decay")

    @property
    def log_evidence_(self) -> float:
        """The log probability of the training targets, by Laplace's approximation.

        Of two models of the same rows, the higher is better supported. It does not exist at
        `weight_decay=0`.
        """
        if not (np.any(self.weight_decay_) or self._statistic("terms")):
            raise AttributeError("there is no evidence without a weight_decay above 0")
        return self._statistic("log_evidence")

    @property
    def effective_parameters_(self) -> float:
        """How many of the penalised weights are determined by the data, and not by the prior."""
        return self._statistic("effective_parameters")


def load(path: str | os.PathLike[str]) -> Estimator:
    """Read a model file that `save` or `natfit fit` wrote. This runs no code from the file.

    Parameters
    ----------
    path : str or path
        The file, from this release of natfit or any earlier one.

    Returns
    -------
    estimator
        The fitted estimator. It predicts on the CPU.

    Raises
    ------
    ValueError
        If the file is damaged, or comes from a newer release.

    Examples
    --------
    >>> from natfit import LinearRegressor
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.1, 2.9, 4.9, 7.1, 0.9, 3.1, 5.1, 6.9] * 5
    >>> import natfit
    >>> LinearRegressor().fit(X, y).save("line.natfit")
    >>> natfit.load("line.natfit").predict([[4]]).round(1)
    array([9.])
    """
    from natfit import storage

    fitted = storage.load(path)
    kind = _ESTIMATORS.get(fitted.estimator)
    if kind is None:
        raise ValueError(f"{path} does not say which estimator it holds")
    saved = training.restored_parameters(fitted.parameters)
    parameters = {name: saved[name] for name in kind._get_param_names() if name in saved}
    return kind(**parameters)._adopt(fitted, quietly=True)
