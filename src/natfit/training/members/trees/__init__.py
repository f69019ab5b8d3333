"""The tree member: good for thresholds, for columns of many levels, and for mixed records."""

from natfit.training.members.trees.candidate import Trees

__all__ = ["Trees"]
