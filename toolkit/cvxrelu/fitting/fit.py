"""`fit`: check the options, solve, and hand back a result in the caller's terms."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import checks, notices, penalties
from cvxrelu.arrays import frozen
from cvxrelu.certificate import relative_gap
from cvxrelu.data import Data, Scaling
from cvxrelu.errors import InputError
from cvxrelu.fitting import routes, stages
from cvxrelu.network import Network
from cvxrelu.penalties import Curved, Penalty
from cvxrelu.result import Result, Round, Settings, Status
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.loop import Run
from cvxrelu.solvers.problem import Problem
from cvxrelu.solvers.sample import Sample


def fit(
    X: ArrayLike,
    y: ArrayLike,
    alpha: float | None = None,
    *,
    penalty: str | Penalty = "l1",
    gamma: float | None = None,
    skip: bool = False,
    intercept: bool = False,
    penalize_bias: bool = True,
    standardize: bool = False,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
    max_rounds: int = 200,
    proof_budget: float = 1e9,
    start: Network | None = None,
    solver: str = "CLARABEL",
    seed: int = 0,
    callback: Callable[[Round], object] | None = None,
) -> Result:
    """Fit a sparse ReLU network, and prove how far from the best of any width it can be.

    Minimises, over the width N, nodes (a_n, b_n) of norm 1 and outer weights c_n,

        J = 1/2 sum_k w_k (f(x_k) - y_k)^2 + alpha sum_n phi(|c_n|),
        f(x) = sum_n c_n relu(a_n . x + b_n),

    where the weights w_k sum to 1 and are 1/K by default.

    Parameters
    ----------
    X : (K, d) array, or (K,) for one input
    y : (K,) array, or (K, m) for m outputs
        The outputs share their nodes. Each c_n is then a vector, and |.| its norm.
    alpha : float, optional
        By default s / 1000, where s is the standard deviation of y (1 with `standardize`).
    penalty : str or Penalty
        phi: "l1", "log", "mixed_log", "mcp", "mixed_mcp", "scad", "rational", or your own.
    gamma : float, optional
        The concavity of a named penalty, by default 1 / s. At 0 every penalty is l1.
    skip : bool
        Add an unpenalised affine term to f.
    intercept : bool
        Add an unpenalised constant to f.
    penalize_bias : bool
        If false, nodes have |a_n| = 1 and any bias, and a constant is free. With `skip` that is
        l1 trend filtering.
    standardize : bool
        Solve for X and y shifted to mean 0 and scaled to deviation 1. That is a different problem,
        to which alpha, gamma, the objective and the bound then belong. The network still takes and
        returns the caller's units.
    sample_weight : (K,) array, optional
        Nonnegative, in any scale.
    tol : float
        The relative gap to prove, and the tolerance of the local certificate's first condition.
    time_limit : float, optional
        In seconds. It is checked between steps, so a solve can overrun it by one step.
    max_rounds : int
        The most rounds in each run of the refinement loop.
    proof_budget : float
        With several inputs or outputs, the most tests of a data point against a cone of nodes in one
        proof. The default takes some tens of seconds to use up.
    start : Network, optional
        A network in the caller's units to begin from. With a concave penalty it replaces the l1
        warm start and the other starts.
    solver : str
        An installed CVXPY solver; or "newton" for Algorithm 1 of Pieper and Petrosyan, which uses no
        CVXPY; or "proximal" for its first-order variant, which seldom reaches a small `tol`.
    seed : int
        Seeds every random choice. A fit with one input and one output makes none.
    callback : callable, optional
        Receives each `Round` as it ends.

    Returns
    -------
    Result
        No network has an objective below `lower_bound`, whatever the status. The status is
        `optimal` only if `gap <= tol`, and `locally_optimal` only if `certificate.local` holds. With
        `skip`, an input that is collinear with others to rounding has no free slope.

    Warns
    -----
    ConvergenceWarning
        If a limit ended the solve.
    ScaleWarning
        If X is far from unit scale and not standardised.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 101)
    >>> result = fit(x, np.abs(x - 0.3), alpha=1e-5, skip=True)
    >>> print(result.status, result.network.kinks.round(3))
    optimal [0.3]
    """
    clock = Clock(None if time_limit is None else checks.positive(time_limit, "time_limit"))
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of one Round, got {callback!r}")
    run = Run(clock, checks.whole(max_rounds, "max_rounds", least=0), callback)
    data = Data.checked(X, y, sample_weight)
    scaling = Scaling.of(data, checks.flag(standardize, "standardize"))
    mean, deviation = (np.linalg.norm(moment) for moment in data.moments(data.targets))
    unit = 1.0 if standardize else float(deviation or mean or 1.0)
    phi = penalties.resolve(penalty, gamma, unit)
    alpha = unit / 1000 if alpha is None else checks.moderate(alpha, "alpha")
    solver = routes.named(solver)
    settings = Settings(
        alpha=alpha,
        penalty=phi.name,
        gamma=float(phi.gamma) if isinstance(phi, Curved) else None,
        skip=checks.flag(skip, "skip"),
        intercept=checks.flag(intercept, "intercept"),
        penalize_bias=checks.flag(penalize_bias, "penalize_bias"),
        standardize=bool(standardize),
        tol=checks.positive(tol, "tol"),
        solver=solver,
        seed=checks.whole(seed, "seed", least=0),
        proof_budget=checks.positive(proof_budget, "proof_budget"),
    )
    if start is not None:
        _check_start(start, data)

    sample = Sample(data, scaling, skip=skip, intercept=intercept, penalize_bias=penalize_bias)
    problem = Problem(routes.geometry(sample, seed, proof_budget, clock), alpha, phi, clock)
    model = routes.model(problem, solver, settings.tol)
    first = (
        None if start is None else problem.geometry.polish(problem, sample.admit(scaling.to_problem(start)))
    )
    iterate, pricing, certificate, status = stages.solve(model, run, first)

    estimate = None
    if problem.convex and status is not Status.OPTIMAL and not problem.geometry.oracle.exact:
        hoped = model.certify(iterate, replace(pricing, peak=max(pricing.found, alpha)))
        estimate = relative_gap(iterate.objective, hoped.lower_bound, hoped.gap_floor)
    dual = np.zeros(data.targets.shape)
    dual[sample.rows] = certificate.dual
    bound = min(certificate.lower_bound, iterate.objective)
    result = Result(
        status=status,
        objective=iterate.objective,
        settings=settings,
        scaling=scaling,
        solution=iterate.measure.network(),
        certificate=replace(
            certificate, dual=frozen(dual), lower_bound=bound, basis=certificate.basis + _caveat(sample)
        ),
        history=tuple(run.history),
        data=data,
        estimated_gap=estimate,
    )
    notices.warn(result)
    return result


def _check_start(start: object, data: Data) -> None:
    inputs, outputs = data.inputs.shape[1], data.targets.shape[1:]
    if not (isinstance(start, Network) and start.affine.shape == (inputs + 1, *outputs)):
        raise InputError(
            f"start must be a Network with the data's {inputs} input(s) and {data.targets[0].size} output(s), "
            f"got {start!r}"
        )
    if max(np.abs(part).max(initial=0) for part in (start.nodes, start.outer, start.affine)) > 1e60:
        raise InputError("start has a weight above 1e60 in size; rescale it or leave it out")


def _caveat(sample: Sample) -> str:
    """Name the inputs whose free slope is held at 0, because only rounding tells them from the others."""
    redundant = np.flatnonzero(~sample.free_columns & (np.ptp(sample.points, axis=0) > 0) & sample.skip)
    return f"; the free term leaves out the collinear inputs {redundant.tolist()}" if len(redundant) else ""
