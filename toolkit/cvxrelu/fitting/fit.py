"""`fit`: check the options, solve, and hand back a result in the caller's terms."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import checks, notices, penalties
from cvxrelu.arrays import frozen
from cvxrelu.data import Data, Scaling
from cvxrelu.errors import InputError
from cvxrelu.fitting import stages
from cvxrelu.network import Network
from cvxrelu.penalties import Curved, Penalty
from cvxrelu.result import Result, Round, Settings
from cvxrelu.solvers import conic
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.line.geometry import Line
from cvxrelu.solvers.loop import Run
from cvxrelu.solvers.problem import Problem
from cvxrelu.solvers.reweighting import Reweighting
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
    max_rounds: int = 100,
    start: Network | None = None,
    solver: str = "CLARABEL",
    seed: int = 0,
    callback: Callable[[Round], object] | None = None,
) -> Result:
    """Fit a sparse ReLU network, and prove how far from the best of any width it can be.

    Minimises, over the width N, nodes (a_n, b_n) of norm 1 and outer weights c_n,

        J = 1/2 sum_k w_k (f(x_k) - y_k)^2 + alpha sum_n phi(|c_n|),
        f(x) = sum_n c_n relu(a_n x + b_n),

    where the weights w_k sum to 1 and are 1/K by default.

    Parameters
    ----------
    X : (K,) or (K, 1) array
    y : (K,) array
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
    start : Network, optional
        A network in the caller's units to begin from. With a concave penalty it replaces the l1
        warm start and the other starts.
    solver : str
        An installed CVXPY solver that takes quadratic programs.
    seed : int
        Seeds every random choice. A fit with one input makes none.
    callback : callable, optional
        Receives each `Round` as it ends.

    Returns
    -------
    Result
        No network has an objective below `lower_bound`, whatever the status. The status is
        `optimal` only if `gap <= tol`, and `locally_optimal` only if `certificate.local` holds.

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
    if data.inputs.shape[1] != 1:
        raise InputError(
            f"X has {data.inputs.shape[1]} columns, but fit takes one input; pass a single column"
        )
    scaling = Scaling.of(data, checks.flag(standardize, "standardize"))
    scaled = scaling.apply(data)
    mean, deviation = scaled.moments(scaled.targets)
    unit = 1.0 if standardize else float(deviation or abs(mean) or 1.0)
    phi = penalties.resolve(penalty, gamma, unit)
    alpha = unit / 1000 if alpha is None else checks.moderate(alpha, "alpha")
    solver = conic.installed(solver)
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
    )
    if start is not None and not (isinstance(start, Network) and start.n_inputs == data.inputs.shape[1]):
        raise InputError(f"start must be a Network with {data.inputs.shape[1]} input(s), got {start!r}")
    if start is not None and max(np.abs(part).max(initial=0) for part in vars(start).values()) > 1e60:
        raise InputError("start has a weight above 1e60 in size; rescale it or leave it out")

    sample = Sample(scaled, skip=skip, intercept=intercept, penalize_bias=penalize_bias)
    problem = Problem(Line(sample), alpha, phi, clock)
    first = (
        None if start is None else problem.geometry.polish(problem, sample.admit(scaling.to_problem(start)))
    )
    iterate, certificate, status = stages.solve(Reweighting(problem, solver, settings.tol), run, first)

    dual = np.zeros(len(data.targets))
    dual[sample.rows] = certificate.dual
    result = Result(
        status=status,
        objective=iterate.objective,
        settings=settings,
        scaling=scaling,
        solution=iterate.measure.network(),
        certificate=replace(
            certificate, dual=frozen(dual), lower_bound=min(certificate.lower_bound, iterate.objective)
        ),
        history=tuple(run.history),
        data=data,
    )
    notices.warn(result)
    return result
