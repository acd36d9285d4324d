"""This package holds the data and the training runs of the two papers, and test problems for solvers."""

from cvxrelu.experiments import problems
from cvxrelu.experiments.descent import Training, gradient_descent, main_kinks
from cvxrelu.experiments.planted import Planted, planted_problem

__all__ = ["Planted", "Training", "gradient_descent", "main_kinks", "planted_problem", "problems"]
