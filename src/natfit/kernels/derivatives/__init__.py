"""Each formula's gradients on torch tensors, derived by hand.

Autograd through the formulas would meet 0·∞ at every masked class. A rule takes the upstream
gradient and the formula's arguments, and gives one lazy gradient for each leading operand.
`RULES` are themselves differentiable. `FUSED` rules are not, but are faster and keep tiny tails.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from natfit.kernels.derivatives import distributions, losses
from natfit.kernels.derivatives.distributions import fused
from natfit.kernels.formula import Formula, Function
from natfit.kernels.formulas import from_logits, gradients, information, probability, softmax
from natfit.kernels.formulas import losses as loss_formulas
from natfit.kernels.tensors import FUSED, RULES

Rule = Callable[..., distributions.Partials]

_LOSSES: dict[Formula, Rule] = {
    loss_formulas.index_cross_entropy: losses.index_cross_entropy,
    loss_formulas.soft_cross_entropy: losses.soft_cross_entropy,
    loss_formulas.binary_cross_entropy: losses.binary_cross_entropy,
    loss_formulas.squared_error: losses.squared_error,
    loss_formulas.log_loss: losses.log_loss,
    loss_formulas.binary_log_loss: losses.binary_log_loss,
}


def _register(table: dict[Function, Rule], rules: dict[Formula, Any]) -> None:
    table.update({formula.function: rule for formula, rule in rules.items()})


_register(
    RULES,
    {
        softmax.softmax: distributions.softmax,
        softmax.log_softmax: distributions.log_softmax,
        softmax.logsumexp: distributions.logsumexp,
        softmax.weighted_logsumexp: distributions.weighted_logsumexp,
        information.surprisal: distributions.surprisal,
        probability.gaussian_log_density: distributions.gaussian_log_density,
        probability.bayes_rule: distributions.bayes_rule,
        probability.log_bayes_rule: distributions.log_bayes_rule,
        loss_formulas.mean_class_weight: losses.mean_class_weight,
    }
    | {
        getattr(module, name): partial(getattr(distributions, name), logits=module is from_logits)
        for module in (information, from_logits)
        for name in ("entropy", "cross_entropy", "kl_divergence", "js_divergence")
    }
    | {formula: partial(losses.reduced, formula, slopes) for formula, slopes in _LOSSES.items()},
)

_register(
    FUSED,
    {
        softmax.softmax: fused(gradients.softmax),
        softmax.log_softmax: fused(gradients.log_softmax),
        softmax.logsumexp: fused(gradients.logsumexp),
        from_logits.entropy: fused(gradients.entropy),
        from_logits.cross_entropy: fused(gradients.cross_entropy_for_p, gradients.surprise_for_q),
        from_logits.kl_divergence: fused(gradients.kl_divergence_for_p, gradients.surprise_for_q),
        from_logits.js_divergence: fused(
            gradients.js_divergence_for_p, gradients.js_divergence_for_q
        ),
    }
    | {it: partial(losses.fused, it) for it in _LOSSES if "return_grad" in it.options},
)
