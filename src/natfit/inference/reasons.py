"""Why an interval may be withheld: a few words for its row, and a sentence for under the table."""

from typing import NamedTuple


class Reason(NamedTuple):
    label: str
    explanation: str
    # How much still stands: 0 for nothing, 1 for the estimate, 2 for its standard error too.
    standing: int = 0


REASONS = {
    "wide": Reason("wide data", "There are no more rows than coefficients."),
    "approximate": Reason(
        "approximate curvature",
        "There are too many coefficients for their exact covariance to be computed.",
    ),
    "aliased": Reason("aliased", "The data cannot tell the term from a combination of others."),
    "separation": Reason(
        "separation",
        "The term separates the outcomes, so without a prior its estimate would be infinite.",
    ),
    "no_fit": Reason(
        "too few events or separation",
        "The classes are separable or nearly so, or one has too few rows for so many coefficients.",
    ),
    "unsettled": Reason("no convergence", "The fit without a prior did not converge."),
    "events": Reason(
        "too few events",
        "With so few rows of a class for each coefficient, the estimate is biased away from zero.",
        2,
    ),
    "one_row": Reason("one row", "The term rests on one row, which the model must not reveal."),
    "rows": Reason("too few rows", "The term rests on too few rows to measure its error by.", 1),
    "clusters": Reason(
        "too few clusters", "The term rests on too few groups to measure its error by.", 1
    ),
    "loss": Reason("no likelihood", "The loss is not the negative logarithm of a likelihood."),
    "skipped": Reason("not computed", "The model was fitted with covariance=None."),
    "old_file": Reason(
        "shrinkage not undone",
        "This file is from an earlier release, and holds too little to undo the prior's shrinkage. "
        "Fit the model again.",
    ),
}
