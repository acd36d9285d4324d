"""The network of any width as a CVXPY variable."""

from cvxrelu.modelling.finite import GridProblem, grid_problem
from cvxrelu.modelling.problem import Problem
from cvxrelu.modelling.variable import NetworkVariable

__all__ = ["GridProblem", "NetworkVariable", "Problem", "grid_problem"]
