"""The network of any width as a CVXPY variable."""

from cvxrelu.modelling.problem import Problem
from cvxrelu.modelling.variable import NetworkVariable

__all__ = ["NetworkVariable", "Problem"]
