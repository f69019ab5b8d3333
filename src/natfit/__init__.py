"""Fast probabilistic models with error bars and nothing to tune."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from natfit.estimators import *  # noqa: F403
    from natfit.measures import *  # noqa: F403
    from natfit.model.likelihoods import (  # noqa: F401
        Gamma,
        NegativeBinomial,
        Ordinal,
        Poisson,
        StudentT,
        Tweedie,
    )
    from natfit.optimize import *  # noqa: F403

__version__ = "0.3.0"

# Names load on first use, so that `entropy` does not pay for importing scikit-learn.
_EXPORTS = {
    "measures": (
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
    ),
    "optimize": ("ConjugateGradient", "Momentum", "NaturalGradient", "minimize"),
    "model.likelihoods": ("Gamma", "NegativeBinomial", "Ordinal", "Poisson", "StudentT", "Tweedie"),
    "estimators": (
        "AutoClassifier",
        "AutoRegressor",
        "LinearClassifier",
        "LinearRegressor",
        "NetClassifier",
        "NetRegressor",
        "UnfamiliarRowsWarning",
        "load",
    ),
}
_HOMES = {name: layer for layer, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'natfit' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"natfit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
