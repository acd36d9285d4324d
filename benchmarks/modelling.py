"""A `Problem` beside the `fit` of the same thing, and how it grows with the rows."""

from collections.abc import Callable, Sequence
from functools import partial

import cvxpy as cp
import numpy as np

import cvxrelu as cr
from benchmarks import losses, peers
from benchmarks.measuring import Table, measure, target_row
from cvxrelu.numerics import Floats

Constraint = Callable[[cr.NetworkVariable], cp.Constraint]


def _sweep(X: Floats, y: Floats, alphas: Sequence[float], constraint: Constraint | None = None) -> bool:
    """Solve least squares for each alpha, and return whether all were proved."""
    f, alpha, proved = cr.NetworkVariable(X.shape[1]), cp.Parameter(nonneg=True), []
    objective = cp.Minimize(cp.sum_squares(f(X) - y) / (2 * len(y)) + alpha * f.norm())
    problem = cr.Problem(objective, [constraint(f)] if constraint else [])
    for value in alphas:
        alpha.value = value
        problem.solve()
        proved.append(problem.status == "optimal")
    return all(proved)


def _monotone(size: int) -> bool:
    (x, y, _), f = losses.problem("squared", size), cr.NetworkVariable(1, skip=True)
    objective = cp.Minimize(cp.sum(cp.huber(f(x) - y)) / size + 1e-3 * f.norm())
    problem = cr.Problem(objective, [cp.diff(f(np.linspace(-1, 1, 100))) >= 0])
    problem.solve()
    return problem.status is cr.Status.OPTIMAL


def table() -> Table:
    yield "work", "measured", "ratio", "target", "met"
    X, y, alpha = peers.data("cone")
    fit = measure(partial(cr.fit, X, y, alpha), partial(peers.warm_up, X, y)).seconds
    norm = np.abs(cr.fit(X, y, alpha).solution.outer).sum()
    constraints: dict[str, Constraint | None] = {
        "`cone` as a `Problem`, over `fit`": None,
        "the same with a limit on the norm that never binds": lambda f: f.norm() <= 100,
        "the same with the norm limited to 90% of the fit's": lambda f: f.norm() <= 0.9 * norm,
        "the same with a corner and the centre held 0.02 above the data": lambda f: (
            f(X[[0, 220]]) == y[[0, 220]] + 0.02
        ),
    }
    warm_up = partial(_sweep, X[::30], y[::30], [0.01], lambda f: f.norm() <= 0.1)
    for work, constraint in constraints.items():
        run = measure(partial(_sweep, X, y, [alpha], constraint), warm_up)
        times, target = f"{run.seconds:.2f} s, {fit:.2f} s", 12 if constraint else 10
        yield target_row(work, times, run.seconds / fit, "≤", target, run.value)
    for name in ("cone", "ripple", "cusp"):
        X, y, alpha = peers.data(name)
        alphas = np.geomspace(1e-2, alpha, 10).tolist()
        run = measure(partial(_sweep, X, y, alphas), partial(_sweep, X[::30], y[::30], [0.01]))
        path = measure(partial(cr.path, X, y, alphas), partial(peers.warm_up, X, y)).seconds
        times, work = (
            f"{run.seconds:.2f} s, {path:.2f} s",
            f"ten values of a `Parameter` on `{name}`, over `path`",
        )
        yield target_row(work, times, run.seconds / path, "≤", 2, run.value)
    small, large = (measure(partial(_monotone, size), partial(_monotone, 100)) for size in (10_000, 100_000))
    times, work = f"{large.seconds:.1f} s, {small.seconds:.1f} s", "monotone Huber, 100,000 rows over 10,000"
    yield target_row(work, times, large.seconds / small.seconds, "≤", 13, small.value and large.value)
