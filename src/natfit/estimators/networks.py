"""One feed-forward network."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from natfit import training
from natfit.arrays import to_numpy
from natfit.docstrings import documented
from natfit.estimators.base import SingleModel
from natfit.estimators.parameters import (
    METHODS,
    NETWORK,
    documented_classifier,
    documented_regressor,
)
from natfit.estimators.roles import Classifier, Regressor
from natfit.training import FitArguments


class NetModel(SingleModel):
    _family = "net"
    warm_start: bool

    @documented(METHODS)
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit the network.

        Parameters
        ----------
        {shared}
        X_val : frame, array, sparse matrix, tensor or Dask collection, optional
            Rows to stop and calibrate by. By default, natfit holds out some rows of X for that.
        y_val : array_like, optional
            The targets of `X_val`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from natfit import NetRegressor
        >>> X = [[x / 10] for x in range(-20, 21)]
        >>> y = [x * x for (x,) in X]
        >>> model = NetRegressor(hidden=(16,)).fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
        >>> "validation" in model.history_[-1]
        True
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        validation = None if X_val is None else (X_val, self._target(y_val))
        return self._fit(
            FitArguments(X, self._target(y), sample_weight, groups, validation=validation)
        )

    @property
    def loss_curve_(self) -> list[float]:
        """The training objective per row, at each record of `history_`."""
        rows = self._fitted.log.weight or 1.0
        return [record["objective"] / record.get("rows", rows) for record in self.history_]

    @property
    def loss_(self) -> float:
        """The last value of `loss_curve_`."""
        return self.loss_curve_[-1]

    def _fit(self, arguments: FitArguments) -> Self:
        start = getattr(self, "predictor_", None) if self.warm_start else None
        return self._adopt(training.fit(self._settings(), arguments, start))

    def _partial_fit(self, arguments: FitArguments) -> Self:
        start, stream = getattr(self, "predictor_", None), getattr(self, "_stream", None)
        fitted, stream = training.fit_more(self._settings(), arguments, start, stream)
        self._adopt(fitted)
        self._stream = stream
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Without an optimiser's tensors, so that a pickle opens where there is no such device."""
        state = dict(super().__getstate__())
        if "_stream" in state and not isinstance(state["_stream"].learner.weights, np.ndarray):
            del state["_stream"]
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._task == "regress"
        return tags


@documented_classifier(NETWORK)
class NetClassifier(Classifier, NetModel):
    """One feed-forward network for classes, with no learning rate to choose.

    By default, held-out rows choose when to stop and calibrate the probabilities, and the network
    that is kept trains on every row. For several labels on each row, give a 0/1 matrix as `y`.

    Parameters
    ----------
    {shared}

    {attributes}

    Examples
    --------
    >>> from natfit import NetClassifier
    >>> X = [[x / 10] for x in range(-20, 21)]
    >>> y = ["inner" if abs(x) < 1 else "outer" for (x,) in X]
    >>> NetClassifier(hidden=(16,)).fit(X, y).predict([[-1.8], [0], [1.8]]).tolist()
    ['outer', 'inner', 'outer']
    """

    def __init__(
        self,
        hidden: Sequence[int] = (128, 128),
        *,
        activation: str = "silu",
        weight_decay: float | str = "auto",
        optimizer: Any = "auto",
        epochs: int | str = "auto",
        batch_size: int | str = "auto",
        early_stopping: bool | str = "auto",
        uncertainty: bool | str = "auto",
        warm_start: bool = False,
        loss: Any = "cross_entropy",
        class_weight: Any = None,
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
        self.hidden = hidden
        self.activation = activation
        self.weight_decay = weight_decay
        self.optimizer = optimizer
        self.epochs = epochs
        self.batch_size = batch_size
        self.early_stopping = early_stopping
        self.uncertainty = uncertainty
        self.warm_start = warm_start
        self.loss = loss
        self.class_weight = class_weight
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
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one more epoch, on these rows only.

        The first call fixes how the columns are scaled, so give it a fair sample.

        Parameters
        ----------
        {shared}
        y : array_like
            The target of each row.
        classes : array_like, optional
            All the classes. Give it in the first call if some of them come only later.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from natfit import NetClassifier
        >>> model = NetClassifier(hidden=(4,))
        >>> model.partial_fit([[0], [1]], ["a", "b"], classes=["a", "b", "c"]).classes_.tolist()
        ['a', 'b', 'c']
        """
        classes = None if classes is None else to_numpy(classes)
        return self._partial_fit(FitArguments(X, self._target(y), sample_weight, classes=classes))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@documented_regressor(NETWORK)
class NetRegressor(Regressor, NetModel):
    """One feed-forward network for numbers, with no learning rate to choose.

    By default, held-out rows choose when to stop and measure the noise, and the network that is
    kept trains on every row. For several targets, give a matrix as `y`.

    Parameters
    ----------
    {shared}

    {attributes}

    Examples
    --------
    >>> from natfit import NetRegressor
    >>> X = [[x / 10] for x in range(-20, 21)]
    >>> y = [x * x for (x,) in X]
    >>> NetRegressor(hidden=(16,)).fit(X, y).score(X, y) > 0.95
    True
    """

    def __init__(
        self,
        hidden: Sequence[int] = (128, 128),
        *,
        activation: str = "silu",
        weight_decay: float | str = "auto",
        optimizer: Any = "auto",
        epochs: int | str = "auto",
        batch_size: int | str = "auto",
        early_stopping: bool | str = "auto",
        uncertainty: bool | str = "auto",
        warm_start: bool = False,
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
        self.hidden = hidden
        self.activation = activation
        self.weight_decay = weight_decay
        self.optimizer = optimizer
        self.epochs = epochs
        self.batch_size = batch_size
        self.early_stopping = early_stopping
        self.uncertainty = uncertainty
        self.warm_start = warm_start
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

    @documented(METHODS)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch, on these rows only.

        The first call fixes how the columns are scaled, so give it a fair sample.

        Parameters
        ----------
        {shared}
        y : array_like
            The target of each row.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from natfit import NetRegressor
        >>> model = NetRegressor(hidden=(4,))
        >>> for start in range(3):
        ...     model = model.partial_fit([[start], [start + 5]], [start, start + 5])
        >>> model.n_iter_
        3
        """
        return self._partial_fit(FitArguments(X, y, sample_weight))
