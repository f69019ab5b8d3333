"""What to do instead, for each of scikit-learn's arguments and attributes that natfit lacks."""

from collections.abc import Callable, Iterable

_SELF_SET = "Leave it out: the optimiser chooses its own method and steps"
_BY_EVIDENCE = "Leave it out: by default, the evidence chooses the penalty"
_PENALTY = "The penalty is weight_decay. Use 0 for none, or 'relevance' to fade useless columns"
_FIXED = "Leave it out to have the penalty chosen from the data, or fix it with"
_WEIGHTED = "If rows or classes are weighted, also divide it by the rows' mean weight"
_STOPPING = "Leave it out: held-out rows choose when to stop. See cv and early_stopping"
_LAYERS = "The weights are on natfit's own features: see predictor_.members[0]"

_ARGUMENTS = {
    "C": f"{_FIXED} weight_decay=1/C, standardize=False. {_WEIGHTED}",
    "alpha": f"{_FIXED} weight_decay=alpha, standardize=False. {_WEIGHTED}",
    "hidden_layer_sizes": "Use hidden",
    "multi_class": "Leave it out: several classes get a softmax",
    **dict.fromkeys(("Cs", "alphas", "scoring", "alpha_1", "alpha_2"), _BY_EVIDENCE),
    **dict.fromkeys(("penalty", "l1_ratio", "l1_ratios"), _PENALTY),
    **dict.fromkeys(("solver", "dual", "learning_rate", "learning_rate_init"), _SELF_SET),
}
_NETWORK_ARGUMENTS = {
    "alpha": f"{_FIXED} weight_decay",
    "max_iter": "Leave it out to have it chosen from the data, or fix it with epochs",
    **dict.fromkeys(("tol", "validation_fraction", "n_iter_no_change"), _STOPPING),
    **dict.fromkeys(("momentum", "beta_1", "beta_2", "shuffle"), _SELF_SET),
}
_ATTRIBUTES = {
    "linear": {
        "C_": "It is 1 / weight_decay_",
        **dict.fromkeys(("alpha_", "lambda_"), "The chosen penalty is weight_decay_"),
        "sigma_": "Use covariance_",
    },
    "net": dict.fromkeys(("coefs_", "intercepts_"), _LAYERS),
    "auto": {"coef_": "A blend has none. Use a linear model"},
}
_IMPORTANCES = {"feature_importances_": "Use sklearn.inspection.permutation_importance"}


def on_arguments(family: str, given: Iterable[str], own: Callable[[], list[str]]) -> str | None:
    """Advice on all of scikit-learn's arguments among `given`, so that one edit mends the call.

    `own` lists the estimator's parameters, which is slow beside a small fit.
    """
    known = _ARGUMENTS | _NETWORK_ARGUMENTS
    if family == "linear":
        known = _ARGUMENTS
    elif family == "auto":
        known = dict.fromkeys(known, "Leave it out: a blend has nothing to tune")
    lines = [f"no {name}. {known[name]}" for name in given if name in known and name not in own()]
    return ". It takes ".join(lines) or None


def on_attribute(family: str, name: str) -> str | None:
    return (_ATTRIBUTES[family] | _IMPORTANCES).get(name)
