"""The kinds of member that a blend tries, one to a file. Importing the file here registers it."""

from natfit.training.members import gaussian_process, linear, networks, trees

__all__ = ["gaussian_process", "linear", "networks", "trees"]
