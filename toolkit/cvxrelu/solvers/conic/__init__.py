"""Methods that solve on growing grids, for any model that is convex in the values and norms of networks.

Start at `model.py` for the rounds, and `grid_solver.py` for one solve. No claim rests on this package:
networks are scored and bounded by `refinement/conic.py` and its subclasses.
"""
