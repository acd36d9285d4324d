"""Plots of a result.

Most functions draw on `ax`, or on a new pyplot figure, and return the axes. `summary` and `terms` return a
figure with several panels, and `save` writes the summary to a file without needing a screen.
"""

from cvxrelu.plot.effects import terms
from cvxrelu.plot.figure import save, summary
from cvxrelu.plot.general import dual, fit, gap, predictions, weights
from cvxrelu.plot.interpolation import interpolator, partition, taut_path
from cvxrelu.plot.kinks import residuals
from cvxrelu.plot.line import measure
from cvxrelu.plot.paths import path, selection
from cvxrelu.plot.plane import nodes, surface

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
