"""The text that the docstrings of the plots share."""

from natfit.docstrings import documented, parameter_table

documented_plot = documented(
    parameter_table("""
        assessment : Assessment
            From `assess`, or from an estimator's `fit_and_assess`.
        ax : matplotlib.axes.Axes
            Where to draw. The default is a new figure.
        """),
    returns="""
        Returns
        -------
        matplotlib.axes.Axes
        """,
    classified="""
        >>> from natfit import LinearClassifier
        >>> X, y = [[x] for x in range(30)], ["ok"] * 20 + ["bad"] * 10
        >>> assessment = LinearClassifier().fit_and_assess(X, y)
        """,
    regressed="""
        >>> from natfit import LinearRegressor
        >>> X, y = [[x] for x in range(30)], [2 * x + x % 3 for x in range(30)]
        >>> assessment = LinearRegressor().fit_and_assess(X, y)
        """,
)
