"""Where each term's features lie among a linear model's."""

import numpy as np

from natfit.tables.encoding import Encoding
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
