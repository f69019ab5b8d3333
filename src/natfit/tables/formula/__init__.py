"""Model formulas in the style of R, lme4 and mgcv. A formula is parsed, and never evaluated."""

from natfit.tables.formula.parsing import ModelFormula, parse

__all__ = ["ModelFormula", "parse"]
