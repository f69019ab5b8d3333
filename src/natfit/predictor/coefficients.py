"""A linear model's weights, in the columns' own units."""

from itertools import compress
from typing import Any

import numpy as np

from natfit.predictor.network import NetworkMember
from natfit.predictor.predictor import Predictor
from natfit.tables.encoding import MatrixEncoding
from natfit.tables.placing import raw_terms


def coefficients(predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
    """`coef_`, with a row for each output and a column for each term, and `intercept_`."""
    terms = raw_terms(predictor.encoding, linear_member(predictor).features)
    values = terms.product(_weight_matrix(predictor))
    values[0] += predictor.target.shift
    return np.ascontiguousarray(values[1:].T), values[0]


def term_names(predictor: Predictor) -> list[str]:
    """A name for each column of `coef_`: numbers, then text levels, then flags for gaps."""
    terms = predictor.encoding.terms
    numbers = [name for term in terms for name in term.number_names]
    levels = [name for term in terms for name in term.sparse_names]
    sources = linear_member(predictor).features.ramp_sources
    if isinstance(predictor.encoding, MatrixEncoding):
        sources = predictor.encoding.number_columns()[sources]
    return [*numbers, *levels, *(f"{numbers[source]} (gap)" for source in sources)]


def reference_levels(predictor: Predictor) -> list[str]:
    """The text levels that the summary leaves out, since the others are measured from them."""
    others = _with_own_priors(predictor)
    terms = enumerate(predictor.encoding.terms)
    factors = [term for place, term in terms if term.is_factor and place not in others]
    constant = linear_member(predictor).features.constant
    return [term.sparse_names[0] for term in (factors if constant else factors[1:])]


def against_first_levels(predictor: Predictor) -> tuple[list[str], Any]:
    """Each text column's first level joins the intercept, and the others are measured from it.

    With no intercept, the first text column's levels take its place. The result is the terms' names
    and a sparse matrix of their factors on the weights. Smooths, random effects, hashes and terms
    that never varied are left out.
    """
    from scipy.sparse import csr_array, eye_array

    names, own_terms = ["intercept", *term_names(predictor)], predictor.encoding.terms
    mixing, kept = eye_array(len(names), format="csr"), np.ones(len(names), bool)
    kept[0] = linear_member(predictor).features.constant
    bases, end = np.flatnonzero(kept[:1]), 1 + sum(len(term.number_names) for term in own_terms)
    others, numbers_end = _with_own_priors(predictor), 1
    for place, term in enumerate(own_terms):
        numbers = np.arange(numbers_end, numbers_end := numbers_end + len(term.number_names))
        own = np.arange(end, end := end + (count := term.sparse_count))
        if place in others or term.is_hashed:
            kept[numbers] = kept[own] = False
        if place in others or not term.is_factor:
            continue
        if not len(bases):
            bases = own
            continue
        rows, signs = np.append(bases, own[1:]), np.repeat([1, -1], [len(bases), count - 1])
        mixing += csr_array((signs, (rows, np.full_like(rows, own[0]))), mixing.shape)
        kept[own[0]] = False
    terms = mixing @ raw_terms(predictor.encoding, linear_member(predictor).features).csr()
    kept &= abs(terms).sum(axis=1) > 0
    return list(compress(names, kept)), terms[kept]


def _with_own_priors(predictor: Predictor) -> set[int]:
    statistics = linear_member(predictor).statistics
    return {own.term for own in statistics.terms} if statistics else set()


def _weight_matrix(predictor: Predictor) -> np.ndarray:
    """A row for each feature and a column for each output, on the target's own scale."""
    member = linear_member(predictor)
    return member.weights.reshape(member.network.shapes[0]).astype(float) * predictor.target.scale


def linear_member(predictor: Predictor) -> NetworkMember:
    member = predictor.members[0]
    if len(predictor.members) > 1 or not isinstance(member, NetworkMember) or member.network.hidden:
        raise ValueError("only a linear model has coefficients")
    return member
