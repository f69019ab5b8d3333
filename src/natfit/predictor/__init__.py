"""A fitted model. Nothing here needs scikit-learn, or any code that trains."""

from natfit.predictor.calibrator import Calibrator
from natfit.predictor.chunks import Chunk
from natfit.predictor.gaussian_process import GaussianProcessMember
from natfit.predictor.member import Member
from natfit.predictor.network import NetworkMember
from natfit.predictor.predictor import Predictor
from natfit.predictor.trees import TreeMember

__all__ = [
    "Calibrator",
    "Chunk",
    "GaussianProcessMember",
    "Member",
    "NetworkMember",
    "Predictor",
    "TreeMember",
]
