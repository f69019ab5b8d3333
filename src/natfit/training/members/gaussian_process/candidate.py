"""The Gaussian process on each fold, and on all the rows."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from natfit.kernels.threads import map_threads
from natfit.model.likelihoods import Likelihood
from natfit.predictor import Member
from natfit.predictor.gaussian_process import GaussianProcessMember
from natfit.training.fitting.crossfit import Candidate, CrossFit, CrossFitted
from natfit.training.members.gaussian_process.centres import group_means
from natfit.training.members.gaussian_process.coordinates import Coordinates
from natfit.training.members.gaussian_process.metric import Metric, Observations, learned
from natfit.training.members.gaussian_process.weights import mode
from natfit.training.preparing.dataset import Dataset, sample
from natfit.training.progress import Progress

_ROWS_PER_CENTRE = 5  # At least, unless rows may be stored.
# Time and memory to fit grow as rows × centres, and time to predict as centres. Round figures.
_MOST_ROWS, _MOST_CENTRES, _MOST_STORED = 20_000, 1500, 4000
_FEWEST_ROWS = 100  # Fewer give too few centres to add to a linear model.
_LARGEST_TABLE = 5 * _MOST_ROWS  # Past it, the sample leaves out too much of what others see.
_MOST_NUMBERS = 1024  # Columns. A step on the metric costs their square.
# Floors on the noise, as shares of the signal's variance. A class's indicator is a step with little
# noise, which the evidence would chase with short scales that suit no logit. The weights, which
# have the true likelihood, need less of the floor. Chosen by held-out loss on the benchmark.
_LEAST_NOISE, _LEAST_CLASS_NOISE, _FLOOR_LIFTED = 1e-3, 0.1, 0.75
_ROWS_PER_SECOND = 4000  # Of a time budget: about what two cores manage.
_TRIAL_CENTRES = 400  # Enough to tell whether over three times as many would be worth their time.
_METRIC_TIME = 0.5  # Its share of the member's time.


class GaussianProcess(Candidate, name="gaussian_process"):
    """Each fold learns its own metric, since one that had seen the test rows would flatter it."""

    cost = 2.0
    auditions = True

    @classmethod
    def proposals(cls, dataset: Dataset) -> list[Candidate]:
        narrow = dataset.statistics.numbers.varies.sum() <= _MOST_NUMBERS
        suits = narrow and _FEWEST_ROWS <= len(dataset.used) <= _LARGEST_TABLE
        return [cls()] if suits and Coordinates.of(dataset).count else []

    def cross_fit(self, crossfit: CrossFit, progress: Progress, seconds: float) -> CrossFitted:
        deadline = time.perf_counter() + _METRIC_TIME * seconds
        most_rows = int(np.clip(_ROWS_PER_SECOND * seconds, _FEWEST_ROWS, _MOST_ROWS))
        rows = sample(crossfit.dataset.used, most_rows, crossfit.rng)
        problem = _FittingRows.of(crossfit.dataset, rows)
        least_noise = _LEAST_NOISE if crossfit.dataset.target.labels is None else _LEAST_CLASS_NOISE
        first = Metric.first(problem.coordinates, problem.working.inputs, least_noise)
        folds = [np.flatnonzero(np.isin(rows, fold.train)) for fold in crossfit.folds]

        def learn(job: tuple[np.ndarray, np.random.Generator]) -> Metric:
            return learned(first, problem.working.take(job[0]), job[1], deadline)

        def fitted(most: int, store_rows: bool, final: bool) -> CrossFitted:
            jobs = [*zip(folds, metrics, strict=True)]
            # The blend keeps one member, on all the rows, so that it predicts quickly.
            jobs += [(np.arange(len(rows)), Metric.mean(metrics))] * final
            members = map_threads(lambda job: problem.member(*job, most, store_rows), jobs)
            by_fold = members[: len(folds)]
            outputs = crossfit.outputs(by_fold)
            return CrossFitted(by_fold, members[len(folds) :] or by_fold, outputs, outputs)

        metrics = map_threads(learn, zip(folds, crossfit.rng.spawn(len(folds)), strict=True))
        progress(_METRIC_TIME, "Fitting a kernel")
        store_rows = crossfit.settings.store_rows
        most = min(most_rows // _ROWS_PER_CENTRE, _MOST_STORED if store_rows else _MOST_CENTRES)
        if crossfit.earns and min(len(rows) // _ROWS_PER_CENTRE, most) > 3 * _TRIAL_CENTRES:
            trial = fitted(_TRIAL_CENTRES, store_rows=False, final=False)
            if not crossfit.earns(trial.outputs):
                return trial
        return fitted(most, store_rows, crossfit.final)


@dataclass(frozen=True)
class _FittingRows:
    """The rows to fit to, brought here.

    The metric is learnt on `working`: the Gaussian regression that the likelihood is near the base
    outputs, as in a first step of Fisher scoring. The centres' weights get the likelihood itself.
    """

    coordinates: Coordinates
    likelihood: Likelihood
    base: np.ndarray
    targets: np.ndarray
    weights: np.ndarray  # Scaled so that a row's loss has a curvature of 1, on average.
    working: Observations

    @classmethod
    def of(cls, dataset: Dataset, rows: np.ndarray) -> "_FittingRows":
        likelihood, base = dataset.likelihood, dataset.target.base
        targets, weights = dataset.truth(rows)
        targets = targets if targets.ndim == 1 else targets.astype(np.float64)
        start, coordinates = np.tile(base, (len(rows), 1)), Coordinates.of(dataset)
        information = likelihood.fisher(start, weights).diagonal.mean(axis=1)
        responses = -likelihood.loss(start, targets, weights)[1] / information[:, None]
        inputs = dataset.predict(rows, coordinates.values)
        working = Observations(inputs, responses, information / information.mean())
        return cls(coordinates, likelihood, base, targets, weights / information.mean(), working)

    def member(self, rows: np.ndarray, metric: Metric, most: int, store_rows: bool) -> Member:
        """Fitted to some of the sample's `rows`, with at `most` so many centres."""
        projection, power = metric.projection, metric.power
        points = self.working.inputs[rows] @ projection
        centres = group_means(points, 1 if store_rows else _ROWS_PER_CENTRE, most)
        loss = partial(self._loss, self.targets[rows], self.weights[rows])
        ridge = metric.noise - _FLOOR_LIFTED * metric.least_noise
        weights = mode(points, centres, power, loss, len(self.base), ridge)
        features, inputs = self.coordinates.features, self.coordinates.inputs
        return GaussianProcessMember(
            features, inputs, projection, power, centres, weights, self.base, store_rows
        )

    def _loss(
        self, targets: np.ndarray, weights: np.ndarray, moves: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.likelihood.loss(self.base + moves, targets, weights)
