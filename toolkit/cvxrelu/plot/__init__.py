"""Pictures of a result.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes. `summary` returns a
figure with several of them, and `save` writes that to a file without needing a screen.
"""

from cvxrelu.plot.effects import terms
from cvxrelu.plot.figure import save, summary
from cvxrelu.plot.general import dual, fit, predictions, weights
from cvxrelu.plot.interpolation import interpolator, partition, taut_path
from cvxrelu.plot.kinks import residuals
from cvxrelu.plot.line import measure
from cvxrelu.plot.paths import path, selection
from cvxrelu.plot.plane import nodes, surface
from cvxrelu.plot.rounds import gap

__all__ = [
    "dual",
    "fit",
    "gap",
    "interpolator",
    "measure",
    "nodes",
    "partition",
    "path",
    "predictions",
    "residuals",
    "save",
    "selection",
    "summary",
    "surface",
    "taut_path",
    "terms",
    "weights",
]
