"""Tools for a function that is given by a formula: fits over a domain, and integral representations."""

from cvxrelu.functions.domain import error_bound, fit_function, norm_on, quadrature
from cvxrelu.functions.representation import cone_measure, integral_representation

__all__ = ["cone_measure", "error_bound", "fit_function", "integral_representation", "norm_on", "quadrature"]
