"""Undoing a prior's shrinkage from what a model has saved, with no rows at hand.

The posterior covariance is (F + Λ)⁻¹, which gives F. The Newton step w − F⁻¹g is exact for a
Gaussian. For other likelihoods, the fit has already taken as many steps as were needed before it.
"""

import numpy as np

from natfit.objective.covariance import ExactCovariance
from natfit.objective.linalg import squared_lengths
from natfit.predictor import NetworkMember, Predictor
from natfit.predictor.coefficients import linear_member
from natfit.predictor.member import NoPosterior
from natfit.predictor.unshrunk import (
    SUBTRACTION_ERROR,
    BlindSpot,
    Inverse,
    LastStep,
    NoInference,
    Unshrunk,
    as_parameters,
    for_each_block,
    inflation_of,
    pooling,
)

# A model that saved no gradient was fitted to a hundredth of a standard error. Undoing a prior that
# cut a variance by this factor makes that a fifth of one.
_MOST_GROWTH = 400
# The root mean square change in the log odds up to which one step, with the curvature from before
# it, gives standard errors to a few percent.
_LONGEST_SINGLE_STEP = 0.2


def unshrunk_fit(predictor: Predictor) -> Unshrunk | NoInference:
    member = linear_member(predictor)
    posterior, inference = member.covariance, member.inference
    if posterior is None or member.statistics is None:
        raise NoPosterior
    if isinstance(inference, Unshrunk | NoInference):
        return inference
    if not isinstance(posterior, ExactCovariance):
        return NoInference("approximate")
    if posterior.prior_variances is not None:
        return NoInference("wide")
    if inference is None:
        return _without_gradient(predictor, posterior)
    return _stepped(predictor, posterior, inference)


def _stepped(
    predictor: Predictor, posterior: ExactCovariance, last: LastStep
) -> Unshrunk | NoInference:
    member, softmax = linear_member(predictor), posterior.contrasts is not None
    statistics, width = member.statistics, member.features.width
    assert statistics is not None
    parameters = as_parameters(member.weights, member.network.outputs, softmax)
    blocks = len(parameters) // width
    precisions, allowed = np.tile(last.precisions, blocks), pooling(last.pools, blocks)
    left_inverse = np.linalg.pinv(posterior.root, rcond=0)
    information = left_inverse.T @ left_inverse - np.diag(precisions)
    if precisions.any():
        error = SUBTRACTION_ERROR * precisions
        inverse = Inverse.of(information, allowed, last.single_precision, error)
    else:
        loose = posterior.unidentified
        inverse = Inverse(posterior.root, parameters[:, :0] if loose is None else loose)
    root = inverse.root
    # Any gradient with these sums over the pools gives the same step.
    gradient = last.gradient if allowed is None else allowed @ (last.gradient.T / allowed.sum(0)).T
    whitened = root.T @ gradient
    blind = [BlindSpot("aliased", inverse.unidentified)]
    freedom, dispersion, held = np.inf, np.ones(parameters.shape[1]), 0
    if last.lone is not None:
        blind.append(BlindSpot("one_row", for_each_block(last.lone, blocks)))
        held = width - allowed.shape[1] // blocks
    covariance, inflation = root @ root.T, None
    if (fixed := predictor.likelihood.fixed_dispersion) is not None:
        dispersion *= fixed
    elif statistics.dispersion is not None and statistics.residual_freedom is not None:
        # The prior's share of each weight passes to the data, and the step lowers the residuals.
        gained = precisions @ squared_lengths(posterior.root) - inverse.unidentified.shape[1]
        freedom = statistics.residual_freedom - gained * precisions.any()
        if freedom < 0.5:
            return NoInference("wide")
        squares = statistics.dispersion * statistics.residual_freedom - squared_lengths(whitened.T)
        dispersion = np.maximum(squares / freedom, np.finfo(float).eps * statistics.dispersion)
        covariance *= 1 + held / (freedom + root.shape[1])  # Such rows tell of nothing else.
    elif predictor.classes is not None:
        inflation = inflation_of(information, width, blocks, root.shape[1])
    parameters = parameters - root @ whitened
    return Unshrunk(parameters, covariance[None], dispersion, freedom, blind, inflation)


def _without_gradient(predictor: Predictor, posterior: ExactCovariance) -> Unshrunk | NoInference:
    """For a model that saved only its weight decay, which the gradient balances at the optimum."""
    member, softmax = linear_member(predictor), posterior.contrasts is not None
    assert member.statistics is not None
    if member.statistics.residual_freedom == 1:  # Its floor, so there may have been none.
        return NoInference("wide")
    shrunk = as_parameters(member.weights, member.network.outputs, softmax)
    precisions = _precisions(predictor, member)
    gradient = -np.resize(precisions, len(shrunk))[:, None] * shrunk
    # Only a classifier may have been fitted in single precision.
    last = LastStep(precisions, gradient, single_precision=predictor.classes is not None)
    fit = _stepped(predictor, posterior, last)
    if isinstance(fit, NoInference) or not precisions.any():
        return fit
    growth = np.diagonal(fit.covariance[0]) / squared_lengths(posterior.root)
    too_far = growth.max() > _MOST_GROWTH
    if fit.inflation is not None:
        information = member.features.width / (4 * fit.inflation.max())
        decrement = np.vdot(gradient, shrunk - fit.parameters)
        too_far |= decrement > _LONGEST_SINGLE_STEP**2 * information
    return NoInference("old_file") if too_far else fit


def _precisions(predictor: Predictor, member: NetworkMember) -> np.ndarray:
    assert member.statistics is not None
    features, decay = member.features, member.statistics.weight_decay
    units = features.prior_units(predictor.parameters.get("standardize", True))
    if isinstance(decay, list):
        return np.append(decay, 0)[features.columns(predictor.encoding)] * units
    return decay * units
