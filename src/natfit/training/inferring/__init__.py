"""The part of a linear model's summary that needs the rows, done while they are at hand."""

from natfit.training.inferring.choice import inference_for

__all__ = ["inference_for"]
