"""Encoded rows with their targets, ready to fit any model to."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from natfit.arrays import Array, like, namespace, to_numpy
from natfit.data.rows import Block, Rows, Source, localise, masks, unpack
from natfit.data.shards import Shards, add
from natfit.distributions.support import Support
from natfit.model.likelihoods import Likelihood
from natfit.model.likelihoods.choice import stated
from natfit.model.likelihoods.constant import constant_beside
from natfit.model.targets import Quantity, Target
from natfit.predictor import Calibrator, Member, Predictor
from natfit.tables.encoding import Encoding, naming_columns
from natfit.tables.features import FeatureMap
from natfit.tables.formula.encoding import formula_encoding
from natfit.tables.learning import learn_encoding
from natfit.tables.offsets import has_offsets
from natfit.tables.source import SPARE_BYTES, OffsetSource, source, warn_if_left_on_host
from natfit.tables.statistics import Moments, Statistics
from natfit.tables.table import Table
from natfit.training.preparing.examples import Examples
from natfit.training.preparing.offsets import with_offsets
from natfit.training.preparing.targets import Weighting, encode, learn_target
from natfit.training.settings import Settings

# Quantiles come from a sample. This many rows place the outermost, at 1%, to within a sixth of its
# level. A wide table gives fewer, so that sorting them stays quick.
_SAMPLE_ROWS = 4096
_SAMPLE_CELLS = 1 << 20
# To find the base beside offsets: enough even if one row in 1,000 has an event.
_BASE_ROWS = 100_000
_GOLDEN = (5**0.5 - 1) / 2  # The fractional parts of its multiples follow no period.


@dataclass(frozen=True)
class _Totals:
    """All that one pass can tell, because a pass over partitions on disk is slow."""

    sizes: list[int]
    weight: float
    weighted: bool
    statistics: Statistics

    @classmethod
    def of(cls, encoding: Encoding, part: Block[Table]) -> "_Totals":
        with naming_columns(encoding):
            statistics = Statistics.of(part.inputs, part.weights)
        size, weights = len(part.inputs), part.weights
        return cls(
            [size], size if weights is None else weights.sum(), weights is not None, statistics
        )

    def __add__(self, other: "_Totals") -> "_Totals":
        statistics = self.statistics + other.statistics
        return _Totals(
            self.sizes + other.sizes, self.weight + other.weight, self.weighted, statistics
        )


@dataclass(frozen=True)
class Dataset:
    """Rows are known by their position in the user's X. Those of weight zero take no part."""

    parts: Shards[Block[Table]]
    encoding: Encoding
    target: Target
    likelihood: Likelihood  # The one to train with.
    weighting: Weighting
    support: Support | None = None  # What the target can be, where its shape is to be learnt.

    @classmethod
    def learn(
        cls, examples: Shards[Examples], settings: Settings, soft: Any = None, declared: Any = None
    ) -> "Dataset":
        target, likelihood, weighting = learn_target(examples, settings, soft, declared)
        weighted = examples.map(partial(_weighted, weighting.factor))
        if (formula := settings.parsed_formula) is None:
            encoding = learn_encoding(weighted, settings.categorical, settings.text)
        else:
            encoding = formula_encoding(formula, weighted, settings.categorical, settings.text)
        encoding = with_offsets(encoding, settings, target, likelihood)
        return cls.encode(examples, encoding, target, likelihood, weighting)._rebased()

    def _rebased(self) -> "Dataset":
        """With base outputs that leave room for the offsets."""
        if not self.has_offsets:
            return self
        rows = sample(self.used, _BASE_ROWS, np.random.default_rng(0))
        base = constant_beside(self.likelihood, self.offsets(rows), *self.truth(rows))
        return self._with("target", replace(self.target, base=base))

    @classmethod
    def encode(
        cls,
        examples: Shards[Examples],
        encoding: Encoding,
        target: Target,
        likelihood: Likelihood,
        weighting: Weighting,
    ) -> "Dataset":
        parts = examples.map(partial(_encoded, encoding, target, likelihood, weighting))
        return cls(parts.keep(), encoding, target, likelihood, weighting)

    def like(self, examples: Shards[Examples], weighting: Weighting) -> "Dataset":
        """Other rows, encoded as these are."""
        return self.encode(examples, self.encoding, self.target, self.likelihood, weighting)

    def with_likelihood(self, likelihood: Likelihood) -> "Dataset":
        """With other values of the likelihood's own parameters."""
        return self._with("likelihood", likelihood)

    def _with(self, name: str, value: Any) -> "Dataset":
        """Unlike `replace`, it keeps what has been measured of the rows."""
        dataset = copy.copy(self)
        object.__setattr__(dataset, name, value)
        return dataset

    @property
    def has_offsets(self) -> bool:
        return has_offsets(self.encoding)

    def offsets(self, rows: np.ndarray) -> np.ndarray | None:
        """Those of the sorted `rows`, if there are any."""
        if not self.has_offsets:
            return None
        return np.concatenate(self.at(rows, _offsets))

    def base_at(self, rows: np.ndarray) -> np.ndarray:
        """The outputs that know nothing of X. With offsets, there is a row for each of `rows`."""
        return add(self.target.base, self.offsets(rows))

    @cached_property
    def typical_outputs(self) -> np.ndarray:
        return self.base_at(self._sample).mean(axis=0) if self.has_offsets else self.target.base

    @cached_property
    def _sample(self) -> np.ndarray:
        return sample(self.used, _SAMPLE_ROWS, np.random.default_rng(0))

    @cached_property
    def null_variance(self) -> float:
        return self.likelihood.null_variance(self.typical_outputs, self._sampled_truth)

    @property
    def loss_scale(self) -> float:
        """Twice a row's loss at the base outputs: 1 if standardised, and large for large counts."""
        return self.null_variance * self.likelihood.information(self.typical_outputs)

    def _sampled_truth(self) -> tuple[np.ndarray, ...]:
        outputs = np.broadcast_to(self.base_at(self._sample), (len(self._sample), self.outputs))
        return outputs, *self.truth(self._sample)

    @property
    def stated(self) -> Likelihood:
        """The likelihood to predict with."""
        return stated(self.likelihood, self.target)

    def predictor(self, members: list[Member], calibrator: Calibrator | None = None) -> Predictor:
        calibrator = calibrator or Calibrator()
        return Predictor(self.encoding, self.target, self.stated, members, calibrator)

    @cached_property
    def _totals(self) -> _Totals:
        return self.parts.reduce(partial(_Totals.of, self.encoding), add)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array(self._totals.sizes)

    @property
    def weight(self) -> float:
        return self._totals.weight

    @cached_property
    def used(self) -> np.ndarray:
        """The positions of the rows that have weight."""
        if not self._totals.weighted:
            return np.arange(self.sizes.sum())
        return np.flatnonzero(self.column(lambda part: part.weights))

    @property
    def statistics(self) -> Statistics:
        return self._totals.statistics

    @cached_property
    def ordered_sample(self) -> np.ndarray:
        """The numbers of some rows, with each column sorted: the source of quantiles."""
        count = min(_SAMPLE_ROWS, _SAMPLE_CELLS // (len(self.statistics.numbers.mean) + 1) + 256)
        rows = sample(self.used, count, np.random.default_rng(0))
        numbers = np.concatenate(self.at(rows, lambda part, own: part.inputs.numbers[own]))
        return np.sort(np.asfortranarray(numbers), axis=0).astype(np.float64)

    @property
    def outputs(self) -> int:
        return len(self.target.base)

    def column(self, function: Callable[[Block[Table]], Any]) -> np.ndarray:
        """One value for every row, brought here."""
        return np.concatenate(self.parts.gather(function))

    def at(
        self, rows: np.ndarray, function: Callable[[Block[Table], np.ndarray], Any]
    ) -> list[Any]:
        """`function` of each part and its own share of the sorted `rows`, brought here."""
        if len(self.parts) == 1:
            return self.parts.gather(partial(_on, function, rows))
        own = localise(rows, self.sizes)
        wanted = [index for index, piece in enumerate(own) if len(piece)] or [0]
        results = self.parts.select(wanted).map(function, [own[index] for index in wanted])
        return results.gather(lambda result: result)

    def truth(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The targets and weights of the sorted `rows`."""
        pairs = self.at(rows, _truth)
        return np.concatenate([t for t, _ in pairs]), np.concatenate([w for _, w in pairs])

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """Those of the sorted `rows`."""
        return self.truth(rows)[1] if self._totals.weighted else np.ones(len(rows))

    def values(self, targets: np.ndarray) -> np.ndarray:
        """The `targets` as the user gave them."""
        values = self.target.decode(targets)
        return values if self.support is None else self.support.exact(values)

    def only(self, rows: np.ndarray) -> "Dataset":
        """The same rows, but with weight only on the sorted `rows`."""
        return replace(self, parts=self.parts.map(_only, masks(rows, self.sizes)))

    def logged(self) -> "Dataset | None":
        """With the logarithm as its target, if the target is positive enough for that to differ."""
        plain = self.target
        assert isinstance(plain, Quantity)
        moments = self.parts.reduce(lambda part: Moments.of(part.targets, part.weights), add)
        low, high = (
            end[0] * plain.scale[0] + plain.shift[0] for end in (moments.low, moments.high)
        )
        # Standardising has rounded the target, so an exact zero may have come back as a speck.
        # Within a factor of 1.5, the logarithm is too near a straight line to matter.
        if not 1e-12 * high < low < high / 1.5:
            return None

        def logs(part: Block[Table]) -> np.ndarray:
            return np.log(np.maximum(part.targets * plain.scale + plain.shift, low))

        moments = self.parts.reduce(lambda part: Moments.of(logs(part), part.weights), add)
        shift, scale = moments.mean, moments.std
        parts = self.parts.map(lambda part: replace(part, targets=(logs(part) - shift) / scale))
        return replace(self, parts=parts, target=replace(plain, shift=shift, scale=scale, log=True))

    def retargeted(
        self, rows: np.ndarray, targets: np.ndarray, likelihood: Likelihood
    ) -> "Dataset":
        """The same rows, with other `targets` at the sorted `rows`, and zeros elsewhere."""
        own = localise(rows, self.sizes)
        pieces = np.split(targets, np.cumsum([len(piece) for piece in own])[:-1])
        parts, ones = self.parts.map(_retargeted, own, pieces), np.ones(targets.shape[1])
        target = Quantity(0 * ones, ones, 0 * ones)
        return replace(self, parts=parts, target=target, likelihood=likelihood)

    def on_rows(self, rows: np.ndarray, method: Callable[[Table], Any]) -> list[Any]:
        """`method` on each part's table of the sorted `rows`."""
        return self.at(rows, lambda part, own: method(part.inputs.take(own)))

    def predict(self, rows: np.ndarray, method: Callable[[Table], np.ndarray]) -> np.ndarray:
        return np.concatenate(self.on_rows(rows, method))

    def all_rows(self, features: FeatureMap, template: Array) -> Rows:
        """Every row, by its position, for the caller to pick from."""
        return Rows(self._blocks(features, template).keep(), template)

    def rows(self, features: FeatureMap, template: Array) -> Rows:
        return Rows(self._blocks(features, template).map(_weighted_only).keep(), template)

    def _blocks(self, features: FeatureMap, template: Array) -> Shards[Block[Source]]:
        warn_if_left_on_host(features, template)
        starts = list(accumulate(self._totals.sizes[:-1], initial=0))
        spare = SPARE_BYTES // len(self.sizes)
        return self.parts.map(partial(_block, self.encoding, features, template, spare), starts)


def sample(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` of `rows`, in order."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def spread(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `rows`, in order: one from each of so many runs, by no period."""
    if len(rows) <= most:
        return rows
    edges = np.arange(most + 1) * len(rows) // most
    offsets = np.arange(most) * _GOLDEN % 1 * (edges[1:] - edges[:-1])
    return rows[edges[:-1] + offsets.astype(np.intp)]


def spread_subset(rows: Rows, most: int) -> Rows:
    return rows if rows.count <= most else rows.subset(spread(np.arange(rows.count), most))


def _on(function: Callable[..., Any], rows: np.ndarray, part: Block[Table]) -> Any:
    return function(part, rows)


def _weighted(factor: float, part: Examples) -> tuple[Any, np.ndarray | None]:
    return part.X, None if part.weights is None else part.weights * factor


def _encoded(
    encoding: Encoding, target: Target, likelihood: Likelihood, weighting: Weighting, part: Examples
) -> Block[Table]:
    return Block(encoding.table(part.X), *encode(target, likelihood, weighting, part))


def _truth(part: Block[Table], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return part.targets[rows], np.ones(len(rows)) if part.weights is None else part.weights[rows]


def _offsets(part: Block[Table], rows: np.ndarray) -> np.ndarray:
    assert part.inputs.offsets is not None
    return part.inputs.offsets[rows]


def _only(part: Block[Table], mask: np.ndarray) -> Block[Table]:
    rows, weights = unpack(mask), np.zeros(len(part.inputs))
    weights[rows] = _truth(part, rows)[1]
    return replace(part, weights=weights)


def _retargeted(part: Block[Table], rows: np.ndarray, values: np.ndarray) -> Block[Table]:
    targets = np.zeros((len(part.inputs), values.shape[1]))
    targets[rows] = values
    # The other targets have nothing to do with the offsets.
    offsets = None if part.inputs.offsets is None else np.zeros_like(part.inputs.offsets)
    return replace(part, inputs=replace(part.inputs, offsets=offsets), targets=targets)


def _block(
    encoding: Encoding,
    features: FeatureMap,
    template: Array,
    spare: int,
    part: Block[Table],
    start: int,
) -> Block[Source]:
    if part.targets.ndim == 1:
        targets = namespace(template).asarray(part.targets, device=template.device)
    else:
        targets = like(np.ascontiguousarray(part.targets), template)
    weights = None if part.weights is None else like(part.weights, template)
    with naming_columns(encoding):
        inputs = source(part.inputs, features, template, spare)
    if part.inputs.offsets is not None:
        inputs = OffsetSource(inputs, like(part.inputs.offsets, template))
    return Block(inputs, targets, weights, position=start)


def _weighted_only(block: Block[Source]) -> Block[Source]:
    if block.weights is None or block.weights.all():
        return block
    return block.subset(np.flatnonzero(to_numpy(block.weights)))
