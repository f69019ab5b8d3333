"""The kernel member: a Gaussian process with a learned metric, on inducing points."""

from natfit.training.members.gaussian_process.candidate import GaussianProcess

__all__ = ["GaussianProcess"]
