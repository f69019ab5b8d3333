"""Scores, plots and the HTML report. Matplotlib loads only when something is drawn."""

from natfit.assessment import Assessment, assess
from natfit.report.effect_plots import plot_effect
from natfit.report.page import write_report
from natfit.report.plots import (
    plot_calibration,
    plot_confusion,
    plot_importance,
    plot_learning_curve,
    plot_residuals,
)
from natfit.report.ranking_plots import plot_gains, plot_precision_recall
from natfit.report.waterfall import plot_explanation

__all__ = [
    "Assessment",
    "assess",
    "plot_calibration",
    "plot_confusion",
    "plot_effect",
    "plot_explanation",
    "plot_gains",
    "plot_importance",
    "plot_learning_curve",
    "plot_precision_recall",
    "plot_residuals",
    "write_report",
]
