"""The modelling layer, in which a network of any width is a CVXPY variable. Start at `problem.py`."""

from cvxrelu.modelling.problem import Problem
from cvxrelu.modelling.variable import NetworkVariable

__all__ = ["NetworkVariable", "Problem"]
