"""Keep to a time limit with a method whose steps cannot be interrupted.

CVXPY's compilation, a solver's factorisation and a dense product all run to their end, and their time grows
with the rows. So one round is timed on ever larger subsets of the rows first. If a round on all of them would
not end in time, the fit is made on the largest subset that allows it. That gives a useful network, but no
bound.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cvxrelu.bounds.objective import objective_upper_bound
from cvxrelu.core import Certificate, Network, Round, Status
from cvxrelu.problem import Effort, Options, Spec
from cvxrelu.refinement.solution import Solution

# Each subset that is timed has this many times the rows of the one before.
_GROWTH = 4

Solve = Callable[[Spec, Options, Network | None], Solution]
"""A method that solves a problem, from a given network if there is one."""


def paced(solve: Solve, quick_rows: float, spec: Spec, options: Options, start: Network | None) -> Solution:
    """Call `solve`, on a subset of the rows if the time limit demands it.

    A round on at most `quick_rows` rows is known to be quick, so timing begins at that size.
    """
    clock, rows = options.clock, len(spec.sample.rows)
    sizes = [rows]
    while clock.remaining < np.inf and sizes[0] > quick_rows:
        sizes.insert(0, sizes[0] // _GROWTH + 1)
    search = replace(options, effort=Effort.SEARCH, callback=None)
    for size in sizes[:-1]:
        subset, before = spec.subset(size), clock.remaining
        network = solve(subset, replace(search, max_rounds=min(options.max_rounds, 1)), start).network
        if _GROWTH * (before - clock.remaining) > clock.remaining:
            networks = [
                solve(subset, search, network).network,
                *([start] if start and not spec.shapes else []),
            ]
            return min((_unproved(spec, each, options) for each in networks), key=lambda each: each.objective)
    return solve(spec, options, start)


def _unproved(spec: Spec, network: Network, options: Options) -> Solution:
    """Return a solution that scores a network on all rows, with the bound 0 that the dual vector 0 proves."""
    measure = spec.as_measure(network)
    objective = objective_upper_bound(spec, measure)
    certificate = Certificate(0.0, np.zeros_like(spec.sample.targets), 0.0, spec.alpha)
    only_round = Round(
        "l1" if spec.penalty.linear else "search", objective, 0.0, 1.0, measure.width, options.clock.elapsed
    )
    if options.callback is not None:
        options.callback(only_round)
    return Solution(spec.atoms.network(measure), objective, certificate, Status.TIME_LIMIT, (only_round,))
