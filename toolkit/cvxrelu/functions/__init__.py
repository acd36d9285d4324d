"""Functions rather than samples: fitting over a domain, and exact integral representations."""

from cvxrelu.functions.domain import error_bound, fit_function, norm_on, quadrature
from cvxrelu.functions.representation import cone_measure, integral_representation

__all__ = ["cone_measure", "error_bound", "fit_function", "integral_representation", "norm_on", "quadrature"]
