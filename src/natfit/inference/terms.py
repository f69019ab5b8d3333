"""The tables of a model's random effects and smooths."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from natfit.distributions.base import tails
from natfit.model.likelihoods.log_link import has_log_link
from natfit.model.operators import Sparse
from natfit.predictor import Predictor
from natfit.predictor.coefficients import linear_member
from natfit.predictor.member import NoPosterior
from natfit.predictor.records import TermFit
from natfit.tables.expressions import spelled
from natfit.tables.placing import term_features
from natfit.tables.terms import RandomEffects, Smooth, Term
from natfit.tables.terms.product import NumericPart

_POINTS = 100  # Along a curve.


class _Group(NamedTuple):
    """A term with an effect for each level, whether a formula or its many levels made it so."""

    name: str
    levels: list[str]
    effects: list[str]
    mixing: np.ndarray  # From the features' coefficients to the effects.
    fit: TermFit


class Curve(NamedTuple):
    """A smooth's part of the linear predictor, with a column for each output."""

    axis: str
    outputs: list[str]
    values: np.ndarray
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def variance_components(predictor: Predictor) -> dict[str, Any]:
    """Each deviation, and its correlation with each earlier effect of its group."""
    groups, noises = list(_groups(predictor)), _deviations(predictor)
    noises = noises if predictor.likelihood.has_noise else noises[:1]
    rows: list[dict[str, Any]] = []
    for index, noise in enumerate(noises):
        prefix = f"y{index}: " * (len(noises) > 1)
        for group in groups:
            covariance = group.mixing @ group.fit.covariance @ group.mixing.T
            stds = np.sqrt(np.maximum(np.diagonal(covariance), 0))
            with np.errstate(invalid="ignore", divide="ignore"):
                correlations = np.clip(covariance / np.outer(stds, stds), -1, 1)
            for at, effect in enumerate(group.effects):
                rows.append({"group": group.name, "term": prefix + effect, "std": noise * stds[at]})
                rows[-1] |= {f"corr_{group.effects[k]}": correlations[at, k] for k in range(at)}
        if predictor.likelihood.has_noise:
            rows.append({"group": "residual", "term": prefix.rstrip(": "), "std": noise})
    return _columns(rows, "group", "term", "std")


def random_effects(predictor: Predictor) -> dict[str, Any]:
    from scipy.sparse import csr_array, eye_array, kron

    member, places = linear_member(predictor), _places(predictor)
    scales, outputs = member.features.multipliers, _output_names(predictor)
    table: dict[str, Any] = {key: [] for key in ("group", "level", "term", "estimate", "std_error")}
    for group in _groups(predictor):
        own = places[group.fit.term][: len(group.levels) * len(group.effects)]
        picks = csr_array((scales[own], (np.arange(len(own)), own)), (len(own), len(scales)))
        functions = (kron(eye_array(len(group.levels)), group.mixing) @ picks).tocsr()
        estimates, errors = _estimates(predictor, Sparse.from_csr(functions))
        known = np.any(group.fit.covariance)  # With no variance, every effect is exactly zero.
        for output, prefix in enumerate(outputs):
            table["group"] += [group.name] * len(own)
            table["level"] += [level for level in group.levels for _ in group.effects]
            table["term"] += [prefix + effect for effect in group.effects] * len(group.levels)
            table["estimate"] += list(estimates[:, output] * known)
            table["std_error"] += list(errors[:, output] * known)
    return table | {key: np.array(table[key], float) for key in ("estimate", "std_error")}


def smooths(predictor: Predictor) -> dict[str, Any]:
    rows = [
        {"name": term.label, "edf": fit.freedom, "p_value": fit.p_value}
        for term, fit in _fits(predictor)
        if isinstance(term, Smooth)
    ]
    return _columns(rows, "name", "edf", "p_value")


def curves(predictor: Predictor, column: str, level: float = 0.95) -> dict[str, Curve]:
    """Each smooth of that column alone, by its name.

    The band allows for the error of the mean output too, without which it would pinch to nothing
    where a nearly straight curve crosses zero.
    """
    from scipy.sparse import csr_array
    from scipy.special import ndtri

    features, places, found = linear_member(predictor).features, _places(predictor), {}
    for term, fit in _fits(predictor):
        if not isinstance(term, Smooth) or len(term.margins) > 1:
            continue
        (margin,) = term.margins
        if term.columns[0].name == column:
            values = np.linspace(margin.knots[0], margin.knots[-1], _POINTS)
            own, rows = places[fit.term][: term.size], np.zeros((_POINTS, features.width))
            rows[:, own[own >= 0]] = term.splines([values])[own >= 0].T
            rows *= features.multipliers
            estimate = _estimates(predictor, Sparse.from_csr(csr_array(rows)))[0]
            if not isinstance(term.by, NumericPart) and fit.shares is not None:
                rows[:, -1] += features.constant
                rows[:, fit.levels] += fit.shares
            errors = _estimates(predictor, Sparse.from_csr(csr_array(rows)))[1]
            reach = ndtri(tails(level)[1]) * errors * fit.overdispersion**0.5
            names = spelled(margin.expression), _output_names(predictor)
            found[term.label] = Curve(*names, values, estimate, estimate - reach, estimate + reach)
    return found


def drawable(predictor: Predictor) -> list[str]:
    """The columns that have a curve, and then the groups."""
    statistics = getattr(predictor.members[0], "statistics", None)
    if len(predictor.members) > 1 or statistics is None or not statistics.terms:
        return []
    curved = (
        term.columns[0].name
        for term, _ in _fits(predictor)
        if isinstance(term, Smooth) and len(term.margins) == 1
    )
    return list(dict.fromkeys([*curved, *(group.name for group in _groups(predictor))]))


def is_on_log_scale(predictor: Predictor) -> bool:
    return has_log_link(predictor.likelihood) or bool(predictor.target.log)


def _fits(predictor: Predictor) -> Iterator[tuple[Term, TermFit]]:
    statistics = linear_member(predictor).statistics
    for own in statistics.terms if statistics else ():
        yield predictor.encoding.terms[own.term], own


def _groups(predictor: Predictor) -> Iterator[_Group]:
    for term, fit in _fits(predictor):
        if isinstance(term, RandomEffects):
            mixing = term.mixing if len(term.slope_names) > 1 else term.mixing.sum(0, keepdims=True)
            yield _Group(term.group_name, term.level_names, list(term.slope_names), mixing, fit)
        elif fit.covariance is not None:
            levels = ["(gap)" if own is None else own for own in term.columns[0].levels]
            yield _Group(term.columns[0].name, levels, ["intercept"], np.ones((1, 1)), fit)


def _places(predictor: Predictor) -> list[np.ndarray]:
    return term_features(predictor.encoding, linear_member(predictor).features)


def _deviations(predictor: Predictor) -> np.ndarray:
    """For each output, the unit of the posterior and of the priors, in the target's own units."""
    member = linear_member(predictor)
    dispersion = member.statistics.dispersion if member.statistics else None
    noise = np.ones(member.network.outputs) if dispersion is None else np.sqrt(dispersion)
    return noise * predictor.target.scale


def _output_names(predictor: Predictor) -> list[str]:
    count, classes = linear_member(predictor).network.outputs, predictor.classes
    names = [f"y{index}" for index in range(count)] if classes is None else classes.tolist()
    return [""] if count == 1 else [f"{name}: " for name in names]


def _estimates(predictor: Predictor, functions: Sparse) -> tuple[np.ndarray, np.ndarray]:
    """Linear functions of the weights and their posterior deviations, for each output."""
    member = linear_member(predictor)
    if member.covariance is None:
        raise NoPosterior
    values = functions.product(member.weights.reshape(member.network.shapes[0]))
    units = (np.tile(own, (len(values), 1)) for own in np.eye(values.shape[1]))
    variances = np.stack([member.covariance.variance([functions], [own]) for own in units], axis=1)
    return values * predictor.target.scale, np.sqrt(variances) * _deviations(predictor)


def _columns(rows: list[dict[str, Any]], *first: str) -> dict[str, Any]:
    keys = dict.fromkeys([*first, *(key for row in rows for key in row)])
    columns = {key: [row.get(key, np.nan) for row in rows] for key in keys}
    text = ("name", "group", "term")
    return {key: own if key in text else np.array(own, float) for key, own in columns.items()}
