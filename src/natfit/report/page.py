"""The report: one HTML file that needs no network and runs no script."""

import base64
import io
import math
import os
import warnings
from collections.abc import Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

from natfit import __version__
from natfit.assessment import Assessment
from natfit.atomic import replacing
from natfit.inference.tables import summary_of
from natfit.inference.terms import drawable
from natfit.predictor import Predictor
from natfit.report import advice, plots
from natfit.report.effect_plots import leading_columns, plot_effect
from natfit.report.ranking_plots import plot_gains, plot_precision_recall
from natfit.report.text import labelled_scores, likelihood_words, printable, score_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Text stays text in the picture, so that the browser finds a font for every script.
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "natfit", "font.size": 9}
_MOST_TERMS = 20  # Smooths and groups to draw. Each takes about a tenth of a second.


def write_report(
    assessment: Assessment,
    path: str | os.PathLike[str],
    source: str = "",
    notes: Sequence[str] = (),
) -> None:
    """Write the HTML report. If that fails, a file that was there stays whole.

    Parameters
    ----------
    assessment : Assessment
        From `assess`, or from an estimator's `fit_and_assess`.
    path : str or path
        The file to write.
    source : str, optional
        Words for the data, to follow "scored on 100 rows", such as "of May's sales".
    notes : list of str, optional
        Sentences to show below the scores.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from natfit import LinearClassifier
    >>> X, y = [[x] for x in range(30)], ["ok"] * 20 + ["bad"] * 10
    >>> assessment = LinearClassifier().fit_and_assess(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(assessment, path := pathlib.Path(folder, "report.html"))
    ...     "Choosing a threshold" in path.read_text("utf-8")
    True
    """
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, finalize=printable, undefined=jinja2.StrictUndefined
    )
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    predictor = assessment.predictor
    page = environment.from_string(template).render(
        assessment=assessment,
        classify=predictor.task == "classify",
        estimator=predictor.estimator,
        likelihood=likelihood_words(predictor.describe()["likelihood"]),
        stop=predictor.log.stop,
        scores=[(rows, score_rows(own)) for rows, own in labelled_scores(assessment.describe())],
        purpose=advice.purpose(assessment),
        **_decision(assessment),
        columns=column_records(predictor),
        formula=(formula := predictor.parameters.get("formula")),
        summary=formula and summary_of(predictor),
        pictures=_pictures(assessment),
        source=source,
        notes=notes,
        version=__version__,
    )
    with replacing(path) as stream:
        stream.write(page.encode())


def column_records(predictor: Predictor) -> list[dict[str, str]]:
    """How each column was read. A model that was fitted in Python knows only the kinds."""
    if predictor.provenance is not None:
        return predictor.provenance.columns
    return [
        {"name": own.name, "use": "feature", "read": "free text" if own.is_free_text else own.kind}
        for own in predictor.encoding.columns
    ]


def _decision(assessment: Assessment) -> dict[str, Any]:
    classes, decision = assessment.predictor.classes, assessment.decision
    facts: dict[str, Any] = {"rule": "", "thresholds": []}
    if classes is not None and decision.positive is not None:
        facts["rule"] = advice.rule_words(decision.describe(classes))
    if classes is not None and assessment.has_rows_of_interest:
        records = advice.threshold_records(assessment)
        in_use = decision.threshold or (0.5 if len(classes) == 2 else math.nan)
        lines = {own["threshold"]: line for line, own in enumerate(records, 1)}
        facts |= {"thresholds": advice.threshold_table(records), "chosen": lines.get(in_use)}
    return facts | {
        "neglect": advice.neglect_words(assessment),
        "is_weighted": (assessment.weights != 1).any(),
    }


def _pictures(assessment: Assessment) -> dict[str, Any]:
    import matplotlib.style

    errors = plots.plot_residuals if assessment.predictor.classes is None else plots.plot_confusion
    has_formula = assessment.predictor.parameters.get("formula")
    terms = drawable(assessment.predictor)[:_MOST_TERMS] if has_formula else []
    leading = dict.fromkeys([*terms, *leading_columns(assessment)])
    chosen = {"calibration": plots.plot_calibration, "errors": errors}
    chosen["importance"] = plots.plot_importance
    if assessment.has_rows_of_interest:
        chosen |= {"precision": plot_precision_recall, "gains": plot_gains}
    if len(assessment.predictor.log.history) > 1:
        chosen["learning"] = plots.plot_learning_curve
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        pictures = {key: _as_address(plot(assessment)) for key, plot in chosen.items()}
        effects = {name: _as_address(plot_effect(assessment, name)) for name in leading}
    return {**pictures, "effects": effects}


def _as_address(ax: "Axes") -> str:
    picture = io.BytesIO()
    figure = ax.get_figure(root=True)
    assert figure is not None
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
