"""The methods of a classifier, and those of a regressor."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from natfit.arrays import to_numpy
from natfit.distributions import Forecast
from natfit.estimators.base import Estimator
from natfit.predictor import Predictor
from natfit.predictor.tally import watching
from natfit.tables import inputs, labels
from natfit.training import FitArguments


class Classifier(ClassifierMixin, Estimator):
    _task = "classify"

    def fit_proba(
        self,
        X: Any,
        probabilities: Any,
        sample_weight: Any = None,
        groups: Any = None,
        classes: Any = None,
    ) -> Self:
        """Fit to soft labels: a row of class probabilities for each row of X.

        The classes are `classes`, or a frame's column names, or 0, 1, 2 and so on.
        """
        if classes is None:
            classes = labels.class_names(probabilities)
        return self._fit(
            FitArguments(X, probabilities, sample_weight, groups, soft=np.asarray(classes))
        )

    def predict(self, X: Any) -> Any:
        """The likeliest class, or for several labels a 0 or a 1 for each."""
        return self._apply(_labels, X)

    def predict_proba(self, X: Any) -> Any:
        """A probability for each of `classes_`."""
        return self._apply(Predictor.probabilities, X)

    def predict_distribution(self, X: Any) -> Any:
        """The probabilities of the classes, with how sure the model is of each.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection
            The rows to predict.

        Returns
        -------
        ClassDistribution
            Its `probabilities` are those of `predict_proba`. `interval(level)` has the shape
            (rows, classes, 2). On a Dask collection, both are lazy arrays.

        Examples
        --------
        >>> from natfit import LinearClassifier
        >>> model = LinearClassifier().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.predict_distribution([[2.5]]).interval(0.9).shape
        (1, 2, 2)
        """
        if inputs.is_dask(X):
            from natfit.estimators.lazy_distributions import LazyClassDistribution

            return LazyClassDistribution(self._fitted, X, self.device)
        return self._apply(Predictor.with_intervals, X)

    def predict_log_proba(self, X: Any) -> Any:
        return self._apply(_log_probabilities, X)

    def decision_function(self, X: Any) -> Any:
        """The logits behind `predict_proba`. For two classes, the second's log odds."""
        return self._apply(_logits, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows whose prediction is right."""
        if inputs.is_dask(X):
            return self._score_lazily(_labels, X, y, sample_weight)
        rows = self._truth(X, y, sample_weight)
        hits = labels.hits(self._fitted.classes, self.predict(X), rows.y)
        return float(np.average(hits, weights=rows.weights))


class Regressor(RegressorMixin, Estimator):
    _task = "regress"

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean and, if asked, the standard deviation of a new observation."""
        if not return_std:
            return self._apply(Predictor.mean, X)
        both = self._apply(_mean_and_std, X)
        return both[..., 0], both[..., 1]

    def predict_distribution(self, X: Any) -> Any:
        """The whole distribution of a new observation, for each row.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection
            The rows to predict.

        Returns
        -------
        RealDistribution
            It has `mean`, `std`, `quantile(levels)`, `interval(level)`, `cdf(y)`,
            `log_density(y)`, `crps(y)` and `sample(n, random_state)`. Levels and draws lie along
            the last axis. On a Dask collection, each gives a lazy array.

        Examples
        --------
        >>> from natfit import LinearRegressor
        >>> model = LinearRegressor().fit([[0], [1], [2], [3]], [0.1, 0.9, 2.2, 2.9])
        >>> model.predict_distribution([[1.5], [4]]).quantile([0.1, 0.5, 0.9]).shape
        (2, 3)
        """
        if inputs.is_dask(X):
            from natfit.estimators.lazy_distributions import LazyRealDistribution

            return LazyRealDistribution(self._fitted, X, self.device)
        return self._apply(Predictor.predictive, X)

    def predict_interval(self, X: Any, level: float = 0.9) -> Any:
        """Lower and upper ends that hold a new observation with probability `level`.

        The shape is (rows, 2), or (rows, targets, 2).
        """
        return self._apply(partial(_interval, level=level), X)

    def log_density(self, X: Any, y: Any) -> Any:
        """The log of the predictive density at `y`, for each row."""
        inputs.check_order(X, y=y)
        return self._apply(_log_density, X, y)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², averaged over the targets."""
        if inputs.is_dask(X):
            return self._score_lazily(Predictor.mean, X, y, sample_weight)
        rows = self._truth(X, y, sample_weight)
        return super().score(X, rows.y, rows.weights)


def _logits(predictor: Predictor, X: Any, device: str) -> np.ndarray:
    logits = predictor.predictive(X, device).logits
    return logits[:, 0] if logits.shape[1] == 1 else logits


def _labels(predictor: Predictor, X: Any, device: str) -> np.ndarray:
    classes = predictor.classes
    assert classes is not None
    # Moderation, which is most of the work, cannot change a lone model's ranking of the classes,
    # unless they are ordered and share one output.
    with watching(predictor.encoding) as watch:
        table = watch.table(X)
        if predictor.calibrator.shares == (1.0,) and len(predictor.target.base) >= len(classes) - 1:
            forecast = Forecast(predictor.outputs(table, device, watch))
        else:
            forecast = predictor.forecast(table, device, watch)
    likeliest = predictor.distribution(forecast).likeliest
    return classes.take(likeliest) if predictor.target.is_single else likeliest


def _log_probabilities(predictor: Predictor, X: Any, device: str) -> np.ndarray:
    predictive = predictor.predictive(X, device)
    logs = predictive.log_probabilities
    if logs.dtype != np.float32:
        return logs
    # Zero where `predict_proba` rounds to 1, as scikit-learn requires.
    rounded = np.log(np.maximum(predictive.probabilities, 0.5))
    return np.where(logs > -100 * np.finfo(logs.dtype).eps, rounded, logs)


def _mean_and_std(predictor: Predictor, X: Any, device: str) -> np.ndarray:
    predictive = predictor.predictive(X, device)
    return np.stack([predictive.mean, predictive.std], axis=-1)


def _interval(predictor: Predictor, X: Any, device: str, level: float) -> np.ndarray:
    return predictor.predictive(X, device).interval(level)


def _log_density(predictor: Predictor, X: Any, device: str, y: Any) -> np.ndarray:
    return predictor.predictive(X, device).log_density(to_numpy(y))
