"""Gradients of softmax, of the information measures and of Bayes' rule."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from natfit.kernels.formula import Formula
from natfit.kernels.formulas import probability
from natfit.kernels.formulas import softmax as formulas
from natfit.kernels.tensors import run, widened

Partials = tuple[Callable[[], Tensor], ...]


class RowDistribution:
    """Logits or counts, seen as the distribution that they stand for."""

    def __init__(self, source: Tensor, axis: int, logits: bool) -> None:
        self._axis = axis
        self._total = None if logits else source.sum(axis, keepdim=True)
        if logits:
            self.log = run(formulas.log_softmax, (source,), axis)
            self.mass = self.log.exp()
        else:
            self.mass = source / self._total
            self.log = self.mass.where(source != 0, 1.0).log().where(source != 0, -math.inf)

    def pull(self, score: Tensor) -> Tensor:
        """The gradient for the source, given the gradient for the masses.

        An infinite slope at a mass of zero counts as zero. Whatever made that zero, a mask or a
        softmax that underflowed, is flat there, and 0·∞ would poison its gradient.
        """
        kept = score.isfinite() | (self.log > -math.inf)
        score = score.where(kept, 0.0)
        centred = (score - (self.mass * score).sum(self._axis, keepdim=True)).where(kept, 0.0)
        return self.mass * centred if self._total is None else centred / self._total

    def pull_surprise(self, truth: Tensor) -> Tensor:
        """The gradient of −Σ truth·log(mass), where `truth` sums to 1."""
        if self._total is None:
            return self.mass - truth
        return (1 - truth / self.mass.where((truth != 0) | (self.mass != 0), 1.0)) / self._total


def fused(*gradients: Formula) -> Callable[..., Partials]:
    """The rule for a formula of logits, and perhaps a unit, that has a kernel for each gradient."""

    def rule(upstream: Tensor, *operands: Any, axis: int) -> Partials:
        logits, unit = operands[: len(gradients)], operands[len(gradients) :]
        arguments = (*logits, _in_units(upstream, *unit))
        return tuple(partial(run, it, arguments, axis) for it in gradients)

    return rule


def weighted(value: Tensor, weight: Tensor) -> Tensor:
    """A weight of zero removes even an infinite or NaN value."""
    return value.where((weight != 0) | value.isfinite(), 0.0) * weight


def softmax(upstream: Tensor, a: Tensor, *, axis: int) -> Partials:
    s = run(formulas.softmax, (a,), axis)
    upstream = upstream.where(s != 0, 0.0)
    return (lambda: s * (upstream - (s * upstream).sum(axis, keepdim=True)),)


def log_softmax(upstream: Tensor, a: Tensor, *, axis: int) -> Partials:
    s = run(formulas.softmax, (a,), axis)
    return (lambda: upstream - s * upstream.sum(axis, keepdim=True),)


def logsumexp(upstream: Tensor, a: Tensor, *, axis: int) -> Partials:
    empty = (a == -math.inf).all(axis, keepdim=True)
    s = run(formulas.softmax, (a.where(~empty, 0.0),), axis).where(~empty, 0.0)
    return (lambda: weighted(s, upstream.unsqueeze(axis)),)


def weighted_logsumexp(upstream: Tensor, a: Tensor, weights: Tensor, *, axis: int) -> Partials:
    a, weights = torch.broadcast_tensors(a, weights)
    total = run(formulas.weighted_logsumexp, (a, weights), axis).unsqueeze(axis)
    upstream, shifted = upstream.unsqueeze(axis), (a - total).where(a > -math.inf, -math.inf)
    return (
        lambda: upstream * weights * shifted.where(weights != 0, 0.0).exp(),
        lambda: upstream * shifted.exp(),
    )


def surprisal(upstream: Tensor, p: Tensor, unit: Tensor | None, *, axis: int) -> Partials:
    return (lambda: -_in_units(upstream, unit) / p.where((p != 0) | (upstream != 0), 1.0),)


def entropy(
    upstream: Tensor, p: Tensor, unit: Any, *, axis: int, logits: bool, **_: Any
) -> Partials:
    upstream, row = _in_units(upstream, unit).unsqueeze(axis), RowDistribution(p, axis, logits)
    return (lambda: weighted(row.pull(-row.log), upstream),)


def _of_a_pair(
    partials: Callable[[RowDistribution, RowDistribution], Partials],
) -> Callable[..., Partials]:
    def rule(
        upstream: Tensor, p: Tensor, q: Tensor, unit: Any, *, axis: int, logits: bool, **_: Any
    ) -> Partials:
        upstream = _in_units(upstream, unit).unsqueeze(axis)
        p, q = torch.broadcast_tensors(p, q)
        for_p, for_q = partials(RowDistribution(p, axis, logits), RowDistribution(q, axis, logits))
        return lambda: weighted(for_p(), upstream), lambda: weighted(for_q(), upstream)

    return rule


@_of_a_pair
def cross_entropy(p: RowDistribution, q: RowDistribution) -> Partials:
    return lambda: p.pull(-q.log), lambda: q.pull_surprise(p.mass)


@_of_a_pair
def kl_divergence(p: RowDistribution, q: RowDistribution) -> Partials:
    return lambda: p.pull(p.log - q.log), lambda: q.pull_surprise(p.mass)


@_of_a_pair
def js_divergence(p: RowDistribution, q: RowDistribution) -> Partials:
    ratio = (p.log - q.log).where((p.log > -math.inf) | (q.log > -math.inf), 0.0)
    log_share = torch.nn.functional.logsigmoid  # log(p / (p + q))
    return lambda: p.pull(log_share(ratio) / 2), lambda: q.pull(log_share(-ratio) / 2)


def gaussian_log_density(
    upstream: Tensor, x: Tensor, mean: Tensor, std: Tensor, *, axis: int
) -> Partials:
    z = (x - mean) / std
    return (
        lambda: -upstream * z / std,
        lambda: upstream * z / std,
        lambda: upstream * (z * z - 1) / std,
    )


def bayes_rule(
    upstream: Tensor, prior: Tensor, likelihood: Tensor, *, axis: int, **_: Any
) -> Partials:
    prior, likelihood = torch.broadcast_tensors(prior, likelihood)
    # Any scale gives the same posterior. This one keeps the evidence from underflowing.
    scale = likelihood.detach().where(prior > 0, 0).amax(axis, keepdim=True)
    likelihood = likelihood / scale
    evidence = (prior * likelihood).sum(axis, keepdim=True)
    centred = upstream - (upstream * prior * likelihood).sum(axis, keepdim=True) / evidence
    return lambda: centred * likelihood / evidence, lambda: centred * prior / evidence / scale


def log_bayes_rule(upstream: Tensor, prior: Tensor, likelihood: Tensor, *, axis: int) -> Partials:
    posterior = run(probability.log_bayes_rule, (prior, likelihood), axis).exp()
    return (lambda: upstream - posterior * upstream.sum(axis, keepdim=True),) * 2


def _in_units(upstream: Tensor, unit: Tensor | None = None) -> Tensor:
    return upstream if unit is None else widened(upstream) * unit
