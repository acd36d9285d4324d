"""The papers' experiments."""

from cvxrelu.experiments.descent import Training, gradient_descent

__all__ = ["Training", "gradient_descent"]
