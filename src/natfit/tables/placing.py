"""Where each term's features lie among a linear model's."""

import numpy as np

from natfit.model.operators import Sparse
from natfit.tables.encoding import Encoding, MatrixEncoding
from natfit.tables.features import FeatureMap


def term_features(encoding: Encoding, features: FeatureMap) -> list[np.ndarray]:
    """For each term, the place of each of its numbers and then of its sparse features.

    A number that never varied has no feature, and its place is −1.
    """
    places = np.full(len(encoding.number_columns()), -1)
    places[features.sources] = np.arange(len(features.sources))
    sparse = features.numeric_width + np.arange(len(features.sparse_scales))
    counts = np.array([(len(own.number_names), own.sparse_count) for own in encoding.terms])
    ends = np.cumsum(counts, axis=0)[:-1]
    return list(map(np.append, np.split(places, ends[:, 0]), np.split(sparse, ends[:, 1])))


def raw_terms(encoding: Encoding, features: FeatureMap) -> Sparse:
    """The linear map from a column of weights to the intercept and the raw coefficients."""
    if isinstance(encoding, MatrixEncoding):
        numbers, sparse = encoding.number_columns(), encoding.sparse_columns()
        count = encoding.width
    else:
        numbers = np.arange(len(encoding.number_columns()))
        sparse = len(numbers) + np.arange(len(features.sparse_scales))
        count = len(numbers) + len(sparse)
    flags = len(features.ramp_sources)
    terms = np.concatenate([numbers[features.sources], count + np.arange(flags), sparse])
    # The intercept takes back each column's shift. Every other term is one weight, rescaled.
    shifted = np.append(np.arange(len(features.sources)), features.width - 1)
    intercept = np.append(-features.shifts * features.scales, float(features.constant))
    order = np.argsort(terms, kind="stable")
    lengths = np.append(len(shifted), np.bincount(terms, minlength=count + flags))
    starts = np.cumulative_sum(lengths, include_initial=True)
    columns, values = np.append(shifted, order), np.append(intercept, features.multipliers[order])
    return Sparse(starts, columns, values, features.width)
