"""The name by which `fitting.refitting` imports the type that a successful `on_grids` returns."""

from cvxrelu.refinement.conic import ConicIterate

Solved = ConicIterate
