"""A fitted model: from rows of X to predictive distributions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from natfit.distributions import ClassDistribution, Forecast
from natfit.distributions.decision import Decision
from natfit.model.likelihoods import Likelihood
from natfit.model.targets import Classes, Target
from natfit.predictor.background import Background
from natfit.predictor.calibrator import Calibrator
from natfit.predictor.chunks import MANY_ROWS, Chunk, Chunks
from natfit.predictor.member import Member, NoPosterior
from natfit.predictor.network import NetworkMember
from natfit.predictor.novelty import Novelty
from natfit.predictor.records import Provenance, TrainingLog
from natfit.predictor.sparse_linear import NeedsTable, SparseLinear, unchecked_table
from natfit.predictor.tally import Tally, Watch, watching
from natfit.schema import field_names, stored
from natfit.tables.encoding import Encoding, naming_columns
from natfit.tables.table import Table


@stored(
    "predictor",
    "encoding target likelihood members calibrator log estimator parameters provenance "
    "background decision",
)
@dataclass(frozen=True)
class Predictor:
    encoding: Encoding
    target: Target
    likelihood: Likelihood
    members: list[Member]
    calibrator: Calibrator = field(default_factory=Calibrator)
    log: TrainingLog = field(default_factory=TrainingLog)
    estimator: str = "model"  # The name of the estimator's class.
    parameters: dict[str, Any] = field(default_factory=dict)  # Those of its own that were set.
    provenance: Provenance | None = None
    background: Background | None = None  # What explanations compare a row with.
    decision: Decision = field(default_factory=Decision)

    def __getstate__(self) -> dict[str, Any]:
        """What is cached for prediction is quickly made again, and would double the weights."""
        return {name: getattr(self, name) for name in field_names(Predictor)}

    @property
    def task(self) -> str:
        return self.target.task

    @property
    def classes(self) -> np.ndarray | None:
        return self.target.labels

    @property
    def only_member(self) -> NetworkMember:
        """That of a linear model or a lone network."""
        (member,) = self.members
        assert isinstance(member, NetworkMember)
        return member

    @property
    def holds_rows(self) -> bool:
        """Whether training rows could be rebuilt from it."""
        return any(member.holds_rows for member in self.members)

    def calibrated(self, **changes: Any) -> "Predictor":
        """With those fields of its calibrator changed."""
        return replace(self, calibrator=replace(self.calibrator, **changes))

    def describe(self) -> dict[str, Any]:
        pairs = zip(self.members, self.calibrator.shares, strict=True)
        members = [{**member.describe(), "share": share} for member, share in pairs]
        likelihood = self.likelihood.in_own_units(self.target).describe()
        facts = {"likelihood": likelihood, "members": members, "holds_rows": self.holds_rows}
        return facts | ({"target_transform": "log"} if self.target.log else {})

    def predictive(self, X: Any, device: str = "cpu", tally: Tally | None = None) -> Any:
        """The distribution of each row's target: a `ClassDistribution` or a `RealDistribution`.

        Far values and new gaps are counted in `tally` or, with none, named in a warning.
        """
        with watching(self.encoding, tally) as watch:
            return self.distribution(self.forecast(watch.table(X), device, watch))

    def with_intervals(self, X: Any, device: str = "cpu") -> ClassDistribution:
        """A classifier's `predictive`, with intervals on the probabilities if it can give them."""
        with watching(self.encoding) as watch:
            table = watch.table(X)
            distribution = self.distribution(self.forecast(table, device, watch))
        try:
            return replace(distribution, odds=self.log_odds(table, device).view)
        except NoPosterior:
            return distribution

    def log_odds(self, table: Table, device: str = "cpu") -> np.ndarray:
        """The posterior mean and variance of each class's log odds, as (rows, classes, 2)."""
        assert isinstance(self.target, Classes)
        compute = partial(self.calibrator.log_odds, self.members, self.likelihood, self.target)
        screen, chunks = self.calibrator.novelty.screen, self.chunks(table, device)
        with naming_columns(self.encoding):
            return np.concatenate(chunks.each(lambda chunk: compute(screen(chunk))))

    def distribution(self, forecast: Forecast) -> Any:
        return self.likelihood.distribution(self.target, forecast)

    def forecast(self, table: Table, device: str = "cpu", watch: Watch | None = None) -> Forecast:
        with naming_columns(self.encoding):
            parts = self.chunks(table, device).each(partial(self.chunk_forecast, watch=watch))
        return Forecast.concatenate(parts)

    def outputs(self, table: Table, device: str = "cpu") -> np.ndarray:
        """The pooled raw outputs, which need no posterior."""
        with naming_columns(self.encoding):
            return self.chunks(table, device).joined(partial(self.chunk_outputs, watch=None))

    def answer(
        self, X: Any, device: str, question: Callable[[Any], np.ndarray], rough: bool = False
    ) -> np.ndarray:
        """`question(predictive(X))`, which is asked of each chunk while that is in cache.

        For a `rough` answer, the distribution knows only the raw outputs, and none of their doubt.
        """
        return self._by_row(
            X, device, rough, lambda forecast: question(self.distribution(forecast))
        )

    def probabilities(self, X: Any, device: str = "cpu") -> np.ndarray:
        return self.answer(X, device, attrgetter("probabilities"))

    def mean(self, X: Any, device: str = "cpu") -> np.ndarray:
        """Only the mean of a logged target needs the noise."""
        if self.target.log:
            return self.answer(X, device, attrgetter("mean"))
        mean = partial(self.likelihood.mean, self.target)
        return self._by_row(X, device, True, lambda forecast: mean(forecast.outputs))

    def chunks(self, table: Table, device: str = "cpu", dtype: Any = None) -> Chunks:
        if dtype is None:
            single = len(table) >= MANY_ROWS and any(own.single_precision for own in self.members)
            dtype = np.float32 if single else self._precision(table)
        return Chunks(table, self._entries_per_row, device, dtype)

    def chunk_outputs(self, chunk: Chunk, watch: Watch | None) -> np.ndarray:
        rows = self.calibrator.novelty.screen(chunk, watch)
        each = [own.outputs(rows.chunk) for own in self.members]
        pooled = self.calibrator.pool(each, rows.chunk.plus_offsets(self.target.base))
        return rows.shifted(pooled).astype(self._precision(chunk.table), copy=False)

    def chunk_forecast(self, chunk: Chunk, watch: Watch | None) -> Forecast:
        rows = self.calibrator.novelty.screen(chunk, watch)
        forecast = self.calibrator.forecast(self.members, self.likelihood, self.target.base, rows)
        outputs = forecast.outputs.astype(self._precision(chunk.table), copy=False)
        return forecast if outputs is forecast.outputs else replace(forecast, outputs=outputs)

    def fits_together(self) -> bool:
        """Whether the sizes and indices are safe for compiled kernels, which trust them."""
        calibrator, encoding = self.calibrator, self.encoding
        members = [*self.members, *(calibrator.noise.members if calibrator.noise else [])]
        sizes = map(len, (encoding.number_columns(), encoding.sparse_columns(), self.target.base))
        return calibrator.novelty.fits(*sizes) and all(m.fits(encoding) for m in members)

    @cached_property
    def _entries_per_row(self) -> int:
        return max(own.entries_per_row(bool(self.calibrator.moderation)) for own in self.members)

    def _precision(self, table: Table) -> Any:
        """A classifier answers single precision in kind. A regression needs its digits."""
        return (
            np.float32 if table.numbers.dtype == np.float32 and self.classes is not None else float
        )

    def _by_row(
        self, X: Any, device: str, rough: bool, finish: Callable[[Forecast], np.ndarray]
    ) -> np.ndarray:
        def results(model: Predictor, table: Table, watch: Watch | None) -> np.ndarray:
            def compute(chunk: Chunk) -> np.ndarray:
                if rough:
                    return finish(Forecast(model.chunk_outputs(chunk, watch)))
                return finish(model.chunk_forecast(chunk, watch))

            return model.chunks(table, device).joined(compute)

        if device == "cpu" and (table := unchecked_table(X, self.encoding)) and self._unchecked:
            with suppress(NeedsTable):
                return results(self._unchecked, table, None)
        with watching(self.encoding) as watch, naming_columns(self.encoding):
            return results(self, watch.table(X), watch)

    @cached_property
    def _unchecked(self) -> "Predictor | None":
        """A linear model of a sparse matrix, made over to read the user's own entries."""
        if member := SparseLinear.of(self.encoding, self.members, self.calibrator):
            return replace(self.calibrated(novelty=Novelty()), members=[member])
        return None
