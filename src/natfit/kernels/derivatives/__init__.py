"""Each formula's gradients on torch tensors, derived by hand.

Autograd through the formulas would meet 0·∞ at every masked class. A rule takes the upstream
gradient and the formula's arguments, and gives one lazy gradient for each leading operand. Rules
are themselves differentiable.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from natfit.kernels.derivatives import distributions, losses
from natfit.kernels.formulas import from_logits, information, probability, softmax
from natfit.kernels.formulas import losses as loss_formulas

_RULES: list[tuple[Any, Callable[..., Any]]] = [
    (softmax.softmax, distributions.softmax),
    (softmax.log_softmax, distributions.log_softmax),
    (softmax.logsumexp, distributions.logsumexp),
    (softmax.weighted_logsumexp, distributions.weighted_logsumexp),
    (information.surprisal, distributions.surprisal),
    *(
        (getattr(module, name), partial(getattr(distributions, name), logits=module is from_logits))
        for module in (information, from_logits)
        for name in ("entropy", "cross_entropy", "kl_divergence", "js_divergence")
    ),
    (probability.gaussian_log_density, distributions.gaussian_log_density),
    (probability.bayes_rule, distributions.bayes_rule),
    (probability.log_bayes_rule, distributions.log_bayes_rule),
    *(
        (formula, partial(losses.reduced, formula, slopes))
        for formula, slopes in (
            (loss_formulas.index_cross_entropy, losses.index_cross_entropy),
            (loss_formulas.soft_cross_entropy, losses.soft_cross_entropy),
            (loss_formulas.binary_cross_entropy, losses.binary_cross_entropy),
            (loss_formulas.squared_error, losses.squared_error),
            (loss_formulas.log_loss, losses.log_loss),
            (loss_formulas.binary_log_loss, losses.binary_log_loss),
        )
    ),
]
RULES = {formula.function: rule for formula, rule in _RULES}
