"""The text of each parameter of the estimators and their methods, for their docstrings."""

from collections.abc import Callable

from natfit.docstrings import Documented, documented, parameter_table

METHODS = parameter_table("""
    X : frame, array, sparse matrix, tensor or Dask collection
        One row for each example. Text, dates and gaps may be left as they are. The columns of a
        frame are matched by name.
    y : array_like
        The target of each row. Leave it out if the left side of a `formula` names it.
    sample_weight : array_like
        A weight of zero or more for each row.
    groups : array_like
        A label for each row, such as a patient. Rows with the same label are held out together,
        and a linear model's standard errors allow for their being alike.
    level : float
        The probability that an interval holds the true value.
    """)

_COMMON = parameter_table("""
    uncertainty : bool or "auto"
        Whether to keep the posterior, which error bars need. "auto" keeps it when the weight decay
        is chosen from the data. At a numeric `weight_decay` it keeps it for up to 200 weights in a
        linear model (3,000 at 0), and up to 100,000 in a network.
    optimizer : str or optimiser
        "auto", "natural_gradient", "conjugate_gradient", "momentum", or an instance such as
        `Momentum(learning_rate=0.001)`. "auto" is natural gradient, and is usually the fastest.
    store_rows : bool
        Whether the model may keep training rows where they improve it: as the exact posterior of
        wide data, or as a kernel's centres. Anyone who has the model can then recover those rows.
    time_budget : float
        The seconds to spend. Training stops after the round that passes this limit, so the model
        then depends on the speed of the machine.
    weight_kind : {"relative", "frequency"}
        What `sample_weight` means. Relative weights are rescaled so that the non-zero ones have a
        mean of 1. Frequency weights say how many times each row occurred.
    categorical : list of str, list of int or boolean mask
        Columns to read as categories whatever they hold, such as postcodes or product codes.
    text : list of str, list of int or boolean mask
        Columns of free text, to be read for their words. They are usually found without this.
    offset : str or int
        A column of X that is added to the model's output: to the log odds, the log of the mean, or
        the mean itself. It is not a feature, and `predict` needs it too.
    cv : int, splitter or list of (train, test) pairs
        How to split the rows wherever some are held out: a number of folds, or a scikit-learn
        splitter. By default, natfit chooses folds that keep groups and duplicate rows together.
    device : str
        "cpu", or "cuda" or "cuda:N" for a GPU, which needs PyTorch. The GPU path has been tested
        only on CPU tensors, which is what "torch" selects.
    n_jobs : int or None
        The most threads to use. As in scikit-learn, -1 means every core, and None means one unless
        a `joblib.parallel_config` says otherwise.
    random_state : int, random generator or None
        The seed. The same seed and the same data give the same model.
    verbose : bool or callable
        True shows a progress bar. A function is called with the fraction done and a description.
    """)

_CLASSIFIER = parameter_table("""
    loss : str or likelihood
        "cross_entropy", or "ordinal" for classes that have an order. `Ordinal(order=[...])` also
        says what the order is.
    class_weight : dict or "balanced"
        A weight for each class. The total weight of the rows stays the same. The probabilities then
        describe the weighted classes, so to catch more of a rare class, prefer a lower threshold.
    """)

_REGRESSOR = parameter_table("""
    loss : str or likelihood
        What kind of number the target is: "squared_error" for any number, "student_t" if it has
        outliers, "poisson" or "negative_binomial" for counts, "gamma" for positive amounts, or
        "tweedie" for amounts that may be zero. "auto" decides from held-out rows. An instance, such
        as `Tweedie(power=1.5)`, fixes a parameter that would otherwise be fitted.
    exposure : str or int
        A column of X that the mean is proportional to, such as years insured. It needs a loss for
        counts or amounts. It is not a feature, and `predict` needs it too.
    target_transform : {"auto", "log", None}
        Whether to model the logarithm of the target. "auto" does so if that clearly raises the
        held-out density. Predictions are in the target's own units either way.
    """)

LINEAR = parameter_table("""
    weight_decay : float, "evidence" or "relevance"
        λ, the strength of the L2 penalty. "evidence" chooses it from the data. "relevance" chooses
        one for each column, so that useless columns fade away. A number fixes it, and 0 gives
        maximum likelihood.
    formula : str
        The terms of the model in R's notation, such as "score ~ gender * age + s(gcse) + (1 |
        school)". It may have interactions, smooths and random effects. With a left side, the target
        comes from X. By default every column is one term.
    standardize : bool
        Whether the penalty applies to the coefficients of standardised columns, or to the raw ones
        as in scikit-learn. `coef_` is in the columns' own units either way.
    fit_intercept : bool
        Whether to fit an intercept. It is never penalised.
    tol : float
        How close to the optimum to stop, in standard errors. By default it is 0.01, or full
        precision at `weight_decay=0` and on up to 100 rows.
    max_iter : int
        The most steps to take, 20,000 by default. `stop_reason_` says if the limit was reached.
    covariance : {"auto", "model", "robust", None}
        Which standard errors `summary` gives. "auto" makes them robust when there are `groups` or
        unequal weights, and for Poisson, gamma and Tweedie. None skips the work and gives none.
    """)

NETWORK = parameter_table("""
    hidden : sequence of int
        The number of units in each hidden layer.
    activation : {"silu", "relu", "tanh", "sigmoid"}
        The function that each hidden unit applies.
    weight_decay : float, "auto", "evidence" or "relevance"
        λ, the strength of the L2 penalty. "evidence" chooses it from the data, "relevance" chooses
        one for each column, and "auto" is a gentler "relevance". A number fixes it.
    epochs : int or "auto"
        The number of passes over the rows. With "auto", the number of steps grows as the square
        root of the number of rows.
    batch_size : int or "auto"
        The rows in each step. With "auto", it grows as the square root of the number of rows.
    early_stopping : bool or "auto"
        Whether held-out rows choose when to stop, and calibrate the predictions. "auto" means yes
        if `epochs` is "auto", or if `X_val` is given.
    warm_start : bool
        Whether a second `fit` goes on from the first. It then stops early only by `X_val`.
    """)

_ATTRIBUTES = """
    Attributes
    ----------
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : array of str
        Their names, if X was a frame."""
_CLASSES = """
    classes_ : array
        The classes, in sorted order."""


def documented_classifier(own: dict[str, str] | None = None) -> Callable[[Documented], Documented]:
    return documented(_COMMON | _CLASSIFIER | (own or {}), attributes=_ATTRIBUTES + _CLASSES)


def documented_regressor(own: dict[str, str] | None = None) -> Callable[[Documented], Documented]:
    return documented(_COMMON | _REGRESSOR | (own or {}), attributes=_ATTRIBUTES)
