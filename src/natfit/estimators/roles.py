"""The methods of a classifier, and those of a regressor."""

from functools import partial
from operator import attrgetter, methodcaller
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from natfit.distributions import ClassDistribution
from natfit.docstrings import documented
from natfit.estimators.base import Estimator
from natfit.estimators.parameters import METHODS
from natfit.predictor import Predictor
from natfit.tables import inputs, labels
from natfit.training import FitArguments


class Classifier(ClassifierMixin, Estimator):
    _task = "classify"

    @documented(METHODS)
    def fit_proba(
        self,
        X: Any,
        probabilities: Any,
        sample_weight: Any = None,
        groups: Any = None,
        classes: Any = None,
    ) -> Self:
        """Fit the model to soft labels, such as the probabilities from a larger model.

        Parameters
        ----------
        {shared}
        probabilities : array or frame of shape (rows, classes)
            The probability of each class, for each row of X.
        classes : array_like, optional
            The name of each class. By default they are a frame's column names, or 0, 1, 2...

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from natfit import LinearClassifier
        >>> model = LinearClassifier(weight_decay=0).fit_proba([[0], [1]], [[0.9, 0.1], [0.3, 0.7]])
        >>> model.predict_proba([[1]]).round(2)
        array([[0.3, 0.7]])
        """
        if classes is None:
            classes = labels.class_names(probabilities)
        return self._fit(
            FitArguments(X, probabilities, sample_weight, groups, soft=np.asarray(classes))
        )

    @documented(METHODS)
    def predict(self, X: Any) -> Any:
        """Predict the likeliest class of each row.

        A model that `natfit fit` saved with a threshold or costs follows that rule instead.

        Parameters
        ----------
        {shared}

        Returns
        -------
        array of shape (rows,)
            Values from `classes_`. A model of several labels gives a 0 or a 1 for each label.

        Examples
        --------
        >>> from natfit import LinearClassifier
        >>> X, y = [[0], [1]] * 40, ["no", "no", "no", "yes", "no", "yes", "yes", "yes"] * 10
        >>> model = LinearClassifier(weight_decay=0).fit(X, y)
        >>> model.predict([[0], [1]]).tolist()
        ['no', 'yes']
        """
        return self._apply(_labels, X)

    @documented(METHODS)
    def predict_proba(self, X: Any) -> Any:
        """Predict the probability of each class.

        Parameters
        ----------
        {shared}

        Returns
        -------
        array of shape (rows, classes)
            The columns are in the order of `classes_`.

        Examples
        --------
        >>> from natfit import LinearClassifier
        >>> X, y = [[0], [1]] * 40, ["no", "no", "no", "yes", "no", "yes", "yes", "yes"] * 10
        >>> model = LinearClassifier(weight_decay=0).fit(X, y)
        >>> model.predict_proba([[1]]).round(2)
        array([[0.25, 0.75]])
        """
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

    @documented(METHODS)
    def predict_log_proba(self, X: Any) -> Any:
        """Predict the logarithm of each class's probability, which stays exact in the tails.

        Parameters
        ----------
        {shared}

        Returns
        -------
        array of shape (rows, classes)
            The columns are in the order of `classes_`.

        Examples
        --------
        >>> from natfit import LinearClassifier
        >>> X, y = [[0], [1]] * 40, ["no", "no", "no", "yes", "no", "yes", "yes", "yes"] * 10
        >>> model = LinearClassifier(weight_decay=0).fit(X, y)
        >>> model.predict_log_proba([[1]]).round(2)
        array([[-1.39, -0.29]])
        """
        return self._apply(_log_probabilities, X)

    @documented(METHODS)
    def decision_function(self, X: Any) -> Any:
        """Predict the logits from which `predict_proba` is computed.

        Parameters
        ----------
        {shared}

        Returns
        -------
        array of shape (rows,) or (rows, classes)
            With two classes, the log odds of the second one.

        Examples
        --------
        >>> from natfit import LinearClassifier
        >>> X, y = [[0], [1]] * 40, ["no", "no", "no", "yes", "no", "yes", "yes", "yes"] * 10
        >>> model = LinearClassifier(weight_decay=0).fit(X, y)
        >>> model.decision_function([[0], [1]]).round(2)
        array([-1.1,  1.1])
        """
        return self._apply(_logits, X)

    @documented(METHODS)
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure the accuracy of `predict`.

        Parameters
        ----------
        {shared}

        Returns
        -------
        float
            The share of rows whose predicted class is right.

        Examples
        --------
        >>> from natfit import LinearClassifier
        >>> X, y = [[0], [1]] * 40, ["no", "no", "no", "yes", "no", "yes", "yes", "yes"] * 10
        >>> model = LinearClassifier(weight_decay=0).fit(X, y)
        >>> model.score(X, y)
        0.75
        """
        if inputs.is_dask(X):
            return self._score_lazily(_labels, X, y, sample_weight)
        rows = self._truth(X, y, sample_weight)
        hits = labels.hits(self._fitted.classes, self.predict(X), rows.y)
        return float(np.average(hits, weights=rows.weights))


class Regressor(RegressorMixin, Estimator):
    _task = "regress"

    @documented(METHODS)
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the mean of the target, in its own units.

        Parameters
        ----------
        {shared}
        return_std : bool, default=False
            Whether to return the standard deviation too.

        Returns
        -------
        mean : array of shape (rows,) or (rows, targets)
            The predicted mean.
        std : array of the same shape
            The standard deviation of a new observation, returned only with `return_std`.

        Examples
        --------
        >>> from natfit import LinearRegressor
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.1, 2.9, 4.9, 7.1, 0.9, 3.1, 5.1, 6.9] * 5
        >>> model = LinearRegressor().fit(X, y)
        >>> mean, std = model.predict([[2]], return_std=True)
        >>> mean.round(1), std.round(1)
        (array([5.]), array([0.1]))
        """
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

    @documented(METHODS)
    def predict_interval(self, X: Any, level: float = 0.9) -> Any:
        """Predict a central interval for a new observation of each row.

        Parameters
        ----------
        {shared}

        Returns
        -------
        array of shape (rows, 2) or (rows, targets, 2)
            The lower and upper ends.

        Examples
        --------
        >>> from natfit import LinearRegressor
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.1, 2.9, 4.9, 7.1, 0.9, 3.1, 5.1, 6.9] * 5
        >>> model = LinearRegressor().fit(X, y)
        >>> model.predict_interval([[2]], level=0.95).round(1)
        array([[4.8, 5.2]])
        """
        return self._apply(partial(_interval, level=level), X)

    @documented(METHODS)
    def log_density(self, X: Any, y: Any) -> Any:
        """Measure how well each row's predicted distribution expected its true value.

        Parameters
        ----------
        {shared}
        y : array_like
            The true value for each row.

        Returns
        -------
        array of shape (rows,)
            The log of the density at `y`. For a count, it is the log of a probability.

        Examples
        --------
        >>> from natfit import LinearRegressor
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.1, 2.9, 4.9, 7.1, 0.9, 3.1, 5.1, 6.9] * 5
        >>> model = LinearRegressor().fit(X, y)
        >>> near, far = model.log_density([[2], [2]], [5.0, 6.0])
        >>> bool(near > far)
        True
        """
        inputs.check_order(X, y=y)
        return self._apply(_log_density, X, y)

    @documented(METHODS)
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure the R² of `predict`.

        Parameters
        ----------
        {shared}

        Returns
        -------
        float
            The share of the target's variance that is explained, averaged over the targets.

        Examples
        --------
        >>> from natfit import LinearRegressor
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.1, 2.9, 4.9, 7.1, 0.9, 3.1, 5.1, 6.9] * 5
        >>> model = LinearRegressor().fit(X, y)
        >>> round(model.score(X, y), 3)
        0.998
        """
        if inputs.is_dask(X):
            return self._score_lazily(Predictor.mean, X, y, sample_weight)
        rows = self._truth(X, y, sample_weight)
        return super().score(X, rows.y, rows.weights)


def _logits(predictor: Predictor, X: Any, device: str) -> np.ndarray:
    logits = predictor.answer(X, device, attrgetter("logits"))
    return logits[:, 0] if logits.shape[1] == 1 else logits


def _labels(predictor: Predictor, X: Any, device: str) -> np.ndarray:
    classes, decision = predictor.classes, predictor.decision
    assert classes is not None

    def labels(predictive: ClassDistribution) -> np.ndarray:
        predicted = predictive.predicted(decision)
        return classes.take(predicted) if predictor.target.is_single else predicted

    # Moderation, which is most of the work, cannot change a lone model's ranking of the classes,
    # unless they are ordered and share one output.
    ranked = (
        predictor.calibrator.shares == (1.0,) and len(predictor.target.base) >= len(classes) - 1
    )
    return predictor.answer(X, device, labels, rough=ranked and decision.threshold is None)


def _log_probabilities(predictor: Predictor, X: Any, device: str) -> np.ndarray:
    def logarithms(predictive: ClassDistribution) -> np.ndarray:
        logs = predictive.log_probabilities
        if logs.dtype != np.float32:
            return logs
        # Zero where `predict_proba` rounds to 1, as scikit-learn requires.
        rounded = np.log(np.maximum(predictive.probabilities, 0.5))
        return np.where(logs > -100 * np.finfo(logs.dtype).eps, rounded, logs)

    return predictor.answer(X, device, logarithms)


def _mean_and_std(predictor: Predictor, X: Any, device: str) -> np.ndarray:
    return predictor.answer(X, device, lambda own: np.stack([own.mean, own.std], axis=-1))


def _interval(predictor: Predictor, X: Any, device: str, level: float) -> np.ndarray:
    return predictor.answer(X, device, methodcaller("interval", level))


def _log_density(predictor: Predictor, X: Any, device: str, y: Any) -> np.ndarray:
    return predictor.predictive(X, device).log_density(y)
