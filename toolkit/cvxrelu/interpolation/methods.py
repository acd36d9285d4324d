"""`interpolate` finds the minimum-norm network through given points, by any of four methods."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Data, Scaling, Status
from cvxrelu.interpolation import proof, slope_grid, without_skip
from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.result import Comparison, InterpolationResult, InterpolationSettings
from cvxrelu.interpolation.several import least_norm
from cvxrelu.interpolation.socp import socp_shares
from cvxrelu.interpolation.taut import taut_shares
from cvxrelu.io.frames import takes_frames
from cvxrelu.numerics import Clock, Floats, checks
from cvxrelu.problem import Options
from cvxrelu.solvers import gateway

METHODS = ("auto", "socp", "lp", "dp", "taut")
_SOLVERS = {"socp": "CLARABEL", "lp": "HIGHS"}
_MAX_REFINEMENTS = 40


@takes_frames
def interpolate(
    x: ArrayLike,
    y: ArrayLike,
    method: str = "auto",
    *,
    skip: bool = True,
    penalize_bias: bool = True,
    standardize: bool = False,
    grid: int | None = None,
    refine: bool | None = None,
    check: bool = False,
    tol: float = 1e-6,
    solver: str | None = None,
) -> InterpolationResult:
    """Find the network of least norm that passes through the points, and prove it least.

    Minimises sum_n |c_n| over nodes of norm 1, with a free affine term, subject to f(x_i) = y_i.
    For one input that cost is the integral of sqrt(1 + x^2) |f''|.

    Parameters
    ----------
    x : (n,) array, or (n, d) for several inputs
    y : (n,) array
        The points may come in any order. A point may be repeated, but one x cannot have two values of y.
    method : str
        "socp", the exact CVXPY model; "lp" and "dp", a linear and a dynamic program over a grid of
        slopes; or "taut", which is exact and takes time O(n). Several inputs need "socp".
        "auto" takes "taut" if there is one input, `skip` is true and no solver is named, and otherwise "socp".
    skip : bool
        If false, the affine term is not free. This needs "socp".
    penalize_bias : bool
        If false, the cost is the integral of |f''|, whose minimisers are in general not unique.
    standardize : bool
        Solve for x and y shifted to mean 0 and scaled to deviation 1, which changes the answer.
    grid : int, optional
        The number of slopes at each point: by default 21 for "lp", and 101 for "dp" and for the check.
    refine : bool, optional
        Whether "lp" and "dp" narrow the grid round their path until the gap meets `tol`. By default
        they do unless `grid` is given.
    check : bool
        Also run the dynamic program on the first grid, and compare the two in `result.check`.
    tol : float
        The relative gap at which the status is `optimal`.
    solver : str, optional
        The CVXPY solver: by default CLARABEL for "socp" and HIGHS for "lp".

    Returns
    -------
    InterpolationResult
        Its objective is the cost. The network is within `certificate.epsilon` of every y, in the caller's
        units, and no network that interpolates exactly costs less than `lower_bound`.

    Examples
    --------
    >>> result = interpolate([-10, 10, 11], [0, 0, 1])
    >>> print(result.status, result.network.kinks.round(6), round(result.objective * 101**0.5, 6))
    optimal [0.1] 20.0
    """
    clock, data = Clock(), Data.checked(x, y)
    if checks.one_of(method, "method", METHODS) == "auto":
        method = (
            "taut" if data.inputs.shape[1] == 1 and checks.flag(skip, "skip") and solver is None else "socp"
        )
    gridded = method in slope_grid.DEFAULT_GRID
    standardize, tol = checks.flag(standardize, "standardize"), checks.positive(tol, "tol")
    settings = InterpolationSettings(
        method=method, skip=skip, penalize_bias=penalize_bias, standardize=standardize, tol=tol
    )
    checks.refuse(
        {
            f"method {method} uses no solver, so leave solver out": solver is not None
            and method not in _SOLVERS,
            f"grid applies to methods lp and dp and to the check, not to {method}": grid is not None
            and not (gridded or check),
            f"refine applies to methods lp and dp, not to {method}": refine is not None and not gridded,
            f"without skip, only method socp applies, not {method}": not skip and method != "socp",
            "the dynamic program needs skip, so without it there is no check": checks.flag(check, "check")
            and not skip,
        }
    )
    solver = gateway.installed(solver or _SOLVERS[method]) if method in _SOLVERS else ""
    scaling = Scaling.of(data, standardize)
    if data.inputs.shape[1] > 1:
        checks.refuse(
            {"with several inputs only method socp applies, and there is no check": method != "socp" or check}
        )
        options = Options(tol=tol, solver=solver, clock=clock)
        return least_norm(InterpolationResult, settings, data, scaling, options)
    chords = Chords(data, scaling, penalize_bias)
    refine = grid is None if refine is None else checks.flag(refine, "refine")
    if gridded or check:
        kind = method if gridded else "dp"
        grid = slope_grid.check_size(
            kind, len(chords.x), slope_grid.DEFAULT_GRID[kind] if grid is None else grid
        )

    rounds: list[tuple[proof.Candidate, float]] = []
    for shares in _solutions(chords, method, solver, grid or 0, refine):
        found = proof.candidate(chords, shares)
        rounds.append((rounds[-1][0].joined(found) if rounds else found, clock.elapsed))
        if rounds[-1][0].gap <= tol:
            break
    if not skip:
        rounds = [(without_skip.solve(chords, rounds[-1][0], solver), clock.elapsed)]

    settings = replace(settings, solver=solver or None, grid=grid)
    limit = Status.ITERATION_LIMIT if gridded else Status.STALLED
    result = proof.conclude(InterpolationResult, settings, method, rounds, data, scaling, limit)
    if check:
        result = replace(result, check=_compare(chords, result, grid or 0))
    coarse = "refinement does not close it" if refine else "the grid is too coarse"
    result.warn({Status.ITERATION_LIMIT: (f"{coarse}; use a finer grid, or method taut",)})
    return result


def _solutions(chords: Chords, method: str, solver: str, size: int, refine: bool) -> Iterator[Floats]:
    """Yield the shares that a method finds, followed by any alternatives or refinements that it has.

    `size` is the number of slopes at each point, for the two methods that use a grid.
    """
    if method == "taut":
        yield taut_shares(chords)
    elif method == "socp":
        yield from socp_shares(chords, solver)
    else:
        layers, rows = slope_grid.Layers.even(chords, size), np.arange(len(chords.x))
        window = float(np.abs(chords.changes).max()) or 1.0
        for _ in range(1 + _MAX_REFINEMENTS * refine):
            path = (
                slope_grid.linear_program(layers, solver)
                if method == "lp"
                else slope_grid.dynamic_program(layers)[0]
            )
            yield layers.shares[rows, path]
            window *= min(10 / size, 0.7)
            layers = layers.around(path, window)


def _compare(chords: Chords, result: InterpolationResult, grid: int) -> Comparison:
    """Run the dynamic program on the unrefined grid, and check its answer and `result` against each other."""
    other = proof.candidate(chords, next(_solutions(chords, "dp", "", grid, refine=False)))
    difference = (other.cost - result.objective) / (result.objective or 1.0)
    bounds_hold = max(other.certificate.lower_bound, result.lower_bound) <= min(
        other.cost, result.objective
    ) * (1 + 1e-9)
    return Comparison("dp", grid, other.cost, difference, bounds_hold and difference >= -1e-7)
