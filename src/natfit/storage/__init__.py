"""Model files: arrays in safetensors, and their structure as JSON. Loading one runs no code."""

from natfit.storage.file import load, save

__all__ = ["load", "save"]
