"""Entropy, divergences, softmax, losses and Bayes' rule: argument checks, then a kernel."""

from natfit.measures.information import (
    cross_entropy,
    entropy,
    js_divergence,
    kl_divergence,
    surprisal,
)
from natfit.measures.labels import log_loss
from natfit.measures.logits import log_softmax, logsumexp, softmax, softmax_jacobian
from natfit.measures.losses import binary_cross_entropy, softmax_cross_entropy, squared_error
from natfit.measures.probability import bayes_rule, gaussian_log_density

__all__ = [
    "bayes_rule",
    "binary_cross_entropy",
    "cross_entropy",
    "entropy",
    "gaussian_log_density",
    "js_divergence",
    "kl_divergence",
    "log_loss",
    "log_softmax",
    "logsumexp",
    "softmax",
    "softmax_cross_entropy",
    "softmax_jacobian",
    "squared_error",
    "surprisal",
]
