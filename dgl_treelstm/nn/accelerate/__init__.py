"""Run a user's own DGL functions over a forest in linear time."""

from .graph import accelerate

__all__ = ["accelerate"]
