"""Pictures of a result.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes. `summary` returns a
figure with several of them, and `save` writes that to a file without needing a screen.
"""

from cvxrelu.plot.figure import save, summary
from cvxrelu.plot.line import dual, fit, measure
from cvxrelu.plot.rounds import gap

__all__ = ["dual", "fit", "gap", "measure", "save", "summary"]
