"""The parameters that several of the functions share, for their docstrings."""

from natfit.docstrings import documented, parameter_table

described = documented(
    parameter_table("""
    p : array_like or tensor
        The true distributions. Each row must sum to 1 within 1e-3, and is divided by its sum.
    q : array_like or tensor
        The predicted distributions, in the same form as `p`. The two broadcast.
    a : array_like or tensor
        The logits. A logit of −inf masks its class, and logits of +inf share all the probability.
    axis : int, tuple of int or None
        The axis that each row lies along. A tuple joins several axes, and None joins them all.
    base : float
        The base of the logarithm. Pass 2 for bits. By default the result is in nats.
    normalize : bool
        Whether to accept rows of counts, with any positive sum, and divide each by its sum.
    from_logits : bool
        Whether every distribution is given as logits, and not as probabilities.
    out : array or tensor
        Where to write the result. It must have the result's shape and type, and may be the input.
    sample_weight : array_like or tensor
        Weights of zero or more. They line up with the first axes, so a vector weights the rows of
        a matrix. A weight of 0 removes its sample.
    reduction : {"mean", "sum", "none"}
        How to combine the samples' losses. A mean divides by the total weight.
    return_grad : bool
        Whether to return the gradient too. It comes from the same pass over the data.
    """)
)
