"""Cells: the weights, the equations as DGL functions, and the same equations as wiring."""

from .base import LSTMCell, TreeCell
from .child_sum import ChildSumCell, TopDownCell
from .cross import CrossCell
from .nary import NaryCell

__all__ = ["ChildSumCell", "CrossCell", "LSTMCell", "NaryCell", "TopDownCell", "TreeCell"]
