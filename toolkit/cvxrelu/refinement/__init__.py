"""The refinement of a grid of nodes, which is the conditional gradient (Frank-Wolfe) method on measures.

This package drives a solve and keeps account of what is proved, so a bound rests on it. The methods that propose
networks are in `cvxrelu.solvers`, which this package never imports. Start at `loop.py`, and then read `stages.py`.
"""
