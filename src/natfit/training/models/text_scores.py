"""Free text for blends and networks: a linear model reads the n-grams, and they see its scores.

A training row's scores come from a fit that never saw the row, as a new row's will. So no network
or tree is as wide as the n-grams, and each may still combine the text with the other columns.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from natfit.data.rows import Block
from natfit.model.operators import Sparse
from natfit.predictor import Member, NetworkMember
from natfit.tables.encoding import Encoding, FrameEncoding
from natfit.tables.table import Table
from natfit.tables.terms import Term, Text, TextScores
from natfit.training.fitting.crossfit import CrossFit
from natfit.training.members.linear import Linear
from natfit.training.preparing.dataset import Dataset
from natfit.training.progress import Progress
from natfit.training.settings import Settings
from natfit.training.splitting.folds import FOLDS, Fold, Splitter


def with_text_scored(crossfit: CrossFit) -> CrossFit:
    """The same folds of the same rows, with scores in the place of any n-grams."""
    dataset, plain = crossfit.dataset, crossfit.dataset.encoding
    if not plain.hashed().any():
        return crossfit
    folds = [*crossfit.folds, *_inner_folds(crossfit)]
    fitted = Linear().cross_fit(replace(crossfit, folds=folds), Progress(), crossfit.time_left())
    encodings = [_scoring(plain, member) for member in (*fitted.by_fold, *fitted.final)]
    # Any fit that never saw a row may score it, but a test row must go to its own fold's.
    which = np.full(dataset.sizes.sum(), len(folds), np.min_scalar_type(len(folds)))
    for index, fold in reversed(list(enumerate(folds))):
        within = dataset.used if index < len(crossfit.folds) else _always_seen(crossfit)
        which[np.setdiff1d(within, fold.train, assume_unique=True)] = index
    for index, fold in enumerate(crossfit.folds):
        which[fold.test] = index
    splitter = replace(crossfit.splitter, dataset=_scored(dataset, encodings, which))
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


def _scoring(plain: Encoding, member: Member) -> FrameEncoding:
    """With the linear `member`'s weights for each text, whose error dwarfs their rounding."""
    assert isinstance(plain, FrameEncoding) and isinstance(member, NetworkMember)
    terms: list[Term] = []
    end = 0
    for term in plain.terms:
        slopes = member.sparse_slopes[end : (end := end + term.sparse_count)]
        if isinstance(term, Text):
            terms.append(TextScores(term.columns, term.ngrams, slopes.astype(np.float16)))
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
