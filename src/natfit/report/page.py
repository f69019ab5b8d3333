"""The report: one HTML file that needs no network and runs no script."""

import base64
import io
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
from natfit.report import plots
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
    """Write the page, whole or not at all. `source` names the data that was scored."""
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
        scored=assessment.scores["model"],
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


def _pictures(assessment: Assessment) -> dict[str, Any]:
    import matplotlib.style

    errors = plots.plot_residuals if assessment.predictor.classes is None else plots.plot_confusion
    terms = drawable(assessment.predictor)[:_MOST_TERMS]
    leading = dict.fromkeys([*terms, *assessment.probe.leading_effects])
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return {
            "calibration": _as_address(plots.plot_calibration(assessment)),
            "errors": _as_address(errors(assessment)),
            "importance": _as_address(plots.plot_importance(assessment)),
            "effects": {name: _as_address(plots.plot_effect(assessment, name)) for name in leading},
            "learning": _as_address(plots.plot_learning_curve(assessment)),
        }


def _as_address(ax: "Axes") -> str:
    picture = io.BytesIO()
    figure = ax.get_figure(root=True)
    assert figure is not None
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
