"""Free text for blends and networks: a linear model reads the n-grams, and they see its scores.

A training row's scores come from a fit that never saw the row, as a new row's will. So no network
or tree is as wide as the n-grams, and each may still combine the text with the other columns.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from natfit.data.rows import Block
from natfit.data.shards import add
from natfit.model.likelihoods import Likelihood
from natfit.model.operators import Sparse
from natfit.predictor import Member, NetworkMember
from natfit.tables.encoding import Encoding, FrameEncoding
from natfit.tables.table import Table
from natfit.tables.terms import Term, Text, TextScores
from natfit.training.fitting.crossfit import CrossFit
from natfit.training.fitting.linear import LinearFit
from natfit.training.members.linear import Linear
from natfit.training.preparing.dataset import Dataset
from natfit.training.progress import Progress
from natfit.training.settings import Settings
from natfit.training.splitting.folds import FOLDS, Fold, Splitter

# An n-gram's own effect, in deviations of the target, is shrunk as if by so many rows with none.
# The least effect lets the others keep a say. Both are round figures, tried on food reviews.
_PRIOR_ROWS, _LEAST_EFFECT = 2, 0.15
_TOL = 1.0  # In standard errors, over thousands of weights.


def with_text_scored(crossfit: CrossFit) -> CrossFit:
    """The same folds of the same rows, with scores in the place of any n-grams."""
    dataset, plain = crossfit.dataset, crossfit.dataset.encoding
    if not plain.hashed().any():
        return crossfit
    folds = [*crossfit.folds, *_inner_folds(crossfit)]
    fitted = Linear().cross_fit(replace(crossfit, folds=folds), Progress(), crossfit.time_left())
    dataset = dataset.with_likelihood((fitted.likelihood or dataset.likelihood).fixed())
    rows, members = [*(own.train for own in folds), dataset.used], [*fitted.by_fold, *fitted.final]
    encodings = [
        _scoring(plain, _slopes(dataset.only(own), member, crossfit.settings))
        for own, member in zip(rows, members, strict=True)
    ]
    # Any fit that never saw a row may score it, but a test row must go to its own fold's.
    which = np.full(dataset.sizes.sum(), len(folds), np.min_scalar_type(len(folds)))
    for index, fold in reversed(list(enumerate(folds))):
        within = dataset.used if index < len(crossfit.folds) else _always_seen(crossfit)
        which[np.setdiff1d(within, fold.train, assume_unique=True)] = index
    for index, fold in enumerate(crossfit.folds):
        which[fold.test] = index
    splitter = replace(crossfit.splitter, dataset=_scored(crossfit.dataset, encodings, which))
    return replace(crossfit, splitter=splitter, fold_encodings=encodings[: len(crossfit.folds)])


def text_scored(splitter: Splitter, settings: Settings) -> Splitter:
    """For a model with no folds of its own. If the rows are too few to fold, the n-grams stay."""
    if not splitter.dataset.encoding.hashed().any():
        return splitter
    linear, rng = Settings("linear", settings.task, device=settings.device), settings.rng()
    folds = splitter.folds(FOLDS, rng)
    return with_text_scored(CrossFit(splitter, folds, linear, rng)).splitter if folds else splitter


def as_read_by(encoding: Encoding, dataset: Dataset) -> Dataset:
    """The rows as a model needs them that was fitted to some of them, and has this `encoding`."""
    if encoding.hashed().any() or not dataset.encoding.hashed().any():
        return dataset
    assert isinstance(encoding, FrameEncoding)
    return _scored(dataset, [encoding], np.zeros(dataset.sizes.sum(), np.uint8))


def _always_seen(crossfit: CrossFit) -> np.ndarray:
    """The rows that every fold trains on, such as the earliest."""
    folds = np.bincount(np.concatenate([fold.train for fold in crossfit.folds]))
    return np.flatnonzero(folds == len(crossfit.folds))


def _inner_folds(crossfit: CrossFit) -> list[Fold]:
    if not len(rows := _always_seen(crossfit)):
        return []
    splitter = Splitter(crossfit.dataset.only(rows), groups=crossfit.splitter.groups)
    return splitter.folds(FOLDS, crossfit.rng)


def _slopes(dataset: Dataset, member: Member, settings: Settings) -> np.ndarray:
    """The linear `member`'s, beside those of a fit that favours n-grams that tell on their own.

    That is Wang and Manning's weighting by naive Bayes, for any likelihood. It suits texts in which
    a few words decide, such as reviews.
    """
    assert isinstance(member, NetworkMember) and member.statistics is not None
    likelihood, hashed = dataset.likelihood, dataset.encoding.hashed()
    gradients = dataset.parts.reduce(partial(_gradients, likelihood, dataset.target.base), add)
    effects = np.linalg.norm(gradients, axis=1) / (dataset.statistics.filled + _PRIOR_ROWS)
    spread = (dataset.loss_scale * likelihood.information(dataset.typical_outputs)) ** 0.5
    factors = np.where(hashed, _LEAST_EFFECT + effects / spread, 1)
    scaled = replace(dataset, parts=dataset.parts.map(partial(_rescaled, factors)))
    decay = member.statistics.weight_decay
    fixed = Settings(
        "linear", settings.task, decay, tol=_TOL, uncertainty=False, device=settings.device
    )
    second = LinearFit.of(Splitter(scaled), fixed, Progress()).member()
    return np.hstack([member.direct.sparse_slopes, second.direct.sparse_slopes * factors[:, None]])


def _gradients(likelihood: Likelihood, base: np.ndarray, part: Block[Table]) -> np.ndarray:
    """For each sparse feature, the sum over its rows of the loss's gradient at the base outputs."""
    table = part.inputs
    assert table.sparse is not None
    outputs = add(np.tile(base, (len(table), 1)), table.offsets)
    present = replace(table.sparse, values=np.ones_like(table.sparse.values))
    return present.transposed_product(likelihood.loss(outputs, part.targets, part.weights)[1])


def _rescaled(factors: np.ndarray, part: Block[Table]) -> Block[Table]:
    sparse = part.inputs.sparse
    assert sparse is not None
    values = sparse.values * factors.astype(sparse.values.dtype)[sparse.columns]
    return replace(part, inputs=replace(part.inputs, sparse=replace(sparse, values=values)))


def _scoring(plain: Encoding, slopes: np.ndarray) -> FrameEncoding:
    """With each text's rows of `slopes`, whose error dwarfs their rounding to half precision."""
    assert isinstance(plain, FrameEncoding)
    terms: list[Term] = []
    end = 0
    for term in plain.terms:
        own = slopes[end : (end := end + term.sparse_count)]
        if isinstance(term, Text):
            terms.append(TextScores(term.columns, term.ngrams, own.astype(np.float16)))
        else:
            terms.append(term)
    return replace(plain, terms=tuple(terms))


def _scored(dataset: Dataset, encodings: list[FrameEncoding], which: np.ndarray) -> Dataset:
    """Each row is scored by the encoding that `which` names. Later rows are read by the last."""
    pieces = np.split(which, np.cumsum(dataset.sizes)[:-1])
    parts = dataset.parts.map(partial(_scored_block, encodings), pieces)
    return replace(dataset, parts=parts.keep(), encoding=encodings[-1])


def _scored_block(
    encodings: list[FrameEncoding], part: Block[Table], which: np.ndarray
) -> Block[Table]:
    table = part.inputs
    assert table.sparse is not None
    others: list[int] = []  # The sparse features that are no n-grams.
    features, numbers, number, end = table.sparse.csr(), [], 0, 0
    for place, term in enumerate(encodings[-1].terms):
        if isinstance(term, TextScores):
            ngrams = features[:, end : (end := end + len(term.ngrams))]
            scores = np.empty((len(table), len(term.number_names)))
            for index in np.unique(which):
                own, rows = encodings[index].terms[place], np.flatnonzero(which == index)
                assert isinstance(own, TextScores)
                scores[rows] = ngrams[rows] @ own.matrix
            numbers.append(scores)
        else:
            numbers.append(table.numbers[:, number : (number := number + len(term.number_names))])
            others.extend(range(end, end := end + term.sparse_count))
    sparse = Sparse.from_csr(features[:, others]) if others else None
    return replace(part, inputs=replace(table, numbers=np.hstack(numbers), sparse=sparse))
