"""`fit`: check the options, solve, and hand back a result in the caller's terms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import checks, losses, notices, penalties, shapes
from cvxrelu.data import Data, Scaling
from cvxrelu.errors import InputError
from cvxrelu.fitting import refitting, routes
from cvxrelu.fitting.choosing import METHODS, Chooser
from cvxrelu.fitting.task import Task
from cvxrelu.losses import Loss
from cvxrelu.network import Network
from cvxrelu.penalties import Penalty
from cvxrelu.result import Result, Round, Settings
from cvxrelu.shapes import Shape
from cvxrelu.solvers.loop import Run


def fit(
    X: ArrayLike,
    y: ArrayLike,
    alpha: float | str | None = None,
    *,
    penalty: str | Penalty = "l1",
    gamma: float | None = None,
    loss: str | Loss = "squared",
    shape: Shape | str | Sequence[str] | None = None,
    skip: bool = False,
    intercept: bool = False,
    penalize_bias: bool = True,
    standardize: bool = False,
    sample_weight: ArrayLike | None = None,
    max_width: int | None = None,
    refit: bool = False,
    folds: int | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
    n_jobs: int | None = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
    max_rounds: int = 200,
    proof_budget: float = 1e9,
    start: Network | None = None,
    method: str = "auto",
    solver: str = "CLARABEL",
    seed: int = 0,
    callback: Callable[[Round], object] | None = None,
) -> Result:
    """Fit a sparse ReLU network, and prove how far from the best of any width it can be.

    Minimises, over the width N, nodes (a_n, b_n) of norm 1 and outer weights c_n,

        J = sum_k w_k l(f(x_k), y_k) + alpha sum_n phi(|c_n|),
        f(x) = sum_n c_n relu(a_n . x + b_n),

    where the weights w_k sum to 1 and are 1/K by default, and by default l = (f - y)^2 / 2.

    Parameters
    ----------
    X : (K, d) array, or (K,) for one input
        Pandas objects keep their names. A date counts as the days since the start of 1970.
    y : (K,) array, or (K, m) for m outputs
        The outputs share their nodes. Each c_n is then a vector, and |.| its norm.
    alpha : float, "bic" or "cv", optional
        A word chooses it: by BIC, or by cross-validation with the one-standard-error rule.
        By default s / 1000, where s is the standard deviation of y (1 with `standardize`). With
        a loss other than "squared" and "huber" it is 1 / 1000.
    penalty : str or Penalty
        phi: "l1", "log", "mixed_log", "mcp", "mixed_mcp", "scad", "rational", or your own.
    gamma : float, optional
        The concavity of a named penalty, by default 1 / s. At 0 every penalty is l1.
    loss : str or Loss
        "squared", "huber" (with delta = s / 10), "absolute", "quantile" (the median), "logistic" or
        "hinge"; or an object such as `losses.Huber(0.5)` or `losses.Quantile(0.9)`. For the last two
        names y holds labels, 0 and 1 or -1 and 1, which are never standardised.
    shape : str, sequence of str, or Shape, optional
        For one input: "increasing", "decreasing", "convex", "concave", or a `Shape` with bounds and
        points. It holds on the whole range of the data, and the bound is for the networks that have it.
    skip : bool
        Add an unpenalised affine term to f.
    intercept : bool
        Add an unpenalised constant to f.
    penalize_bias : bool
        If false, nodes have |a_n| = 1 and any bias, and a constant is free. With `skip` that is
        l1 trend filtering.
    standardize : bool
        Solve for X and y shifted to mean 0 and scaled to deviation 1. That is a different problem,
        to which alpha, gamma, delta, the objective and the bound then belong. The network still takes and
        returns the caller's units.
    sample_weight : (K,) array, optional
        Nonnegative, in any scale.
    max_width : int, optional
        Choose alpha for the best fit of at most this width, or with "bic" or "cv" limit their choice. The
        bound is for that alpha, and not for the size. A concave penalty does far better here than l1.
    refit : bool
        Also optimise the knots and weights on the loss alone, into `result.refitted`. With `max_width`
        and no other choice of alpha, that also adds and exchanges neurons, up to the width.
    folds : int, or pairs (train, test) of row numbers
        For "cv": by default 5, shuffled.
    n_jobs : int, optional
        As in joblib, for the folds and for the starts of a refit. The result does not depend on it.
    tol : float
        The relative gap to prove, and the tolerance of the local certificate's first condition.
    time_limit : float, optional
        In seconds. It is checked between steps, so a solve can overrun it by one step.
    max_rounds : int
        The most rounds in each run of the refinement loop.
    proof_budget : float
        With several inputs or outputs, the most tests of a data point against a cone of nodes in one
        proof. The default takes some seconds to use up.
    start : Network, optional
        A network in the caller's units to begin from. With a concave penalty it replaces the l1
        warm start and the other starts.
    method : str
        The CVXPY model. "grid" refines a grid of nodes. "socp" is the whole problem as one cone program,
        for l1 least squares with one input and one output. "auto" refines a grid, and in that case turns
        to cones where the neurons become dense, which is quickest.
    solver : str
        An installed CVXPY solver; or "newton" for Algorithm 1 of Pieper and Petrosyan, which uses no
        CVXPY; or "proximal" for its first-order variant, which seldom reaches a small `tol`. These two,
        like several outputs, need the squared loss and no shape.
    seed : int
        Seeds every random choice. A fit with one input and one output makes none but the folds.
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
    run = Run.checked(time_limit, max_rounds, callback)
    kind = losses.kind_of(loss)
    data = Data.checked(
        X, checks.labels(y, f"y, for the {kind.name} loss,") if kind.classifies else y, sample_weight
    )
    scaling = Scaling.of(data, checks.flag(standardize, "standardize"), kind.classifies)
    mean, deviation = (np.linalg.norm(moment) for moment in data.moments(data.targets))
    unit = 1.0 if standardize or kind.classifies else float(deviation or mean or 1.0)
    phi, loss = penalties.resolve(penalty, gamma, unit), losses.resolve(loss, unit)
    choice = _choice(alpha, max_width, folds, n_jobs, start)
    alpha = unit ** (loss.degree - 1) / 1000 if alpha is None or choice else checks.moderate(alpha, "alpha")
    settings = Settings(
        alpha=alpha,
        **penalties.as_settings(phi),
        loss=loss.name,
        **vars(loss),
        shape=shapes.resolve(shape),
        skip=checks.flag(skip, "skip"),
        intercept=checks.flag(intercept, "intercept"),
        penalize_bias=checks.flag(penalize_bias, "penalize_bias"),
        standardize=bool(standardize),
        tol=checks.positive(tol, "tol"),
        solver=routes.named(solver),
        method=checks.one_of(method, "method", routes.METHODS),
        seed=checks.whole(seed, "seed", least=0),
        proof_budget=checks.positive(proof_budget, "proof_budget"),
    )
    if start is not None:
        check_network(start, data, "start")

    task, refit = Task(data, scaling, settings, phi), checks.flag(refit, "refit")
    if choice is None:
        result = task.solve(alpha, run, start and scaling.to_problem(start))
    else:
        chooser = Chooser(task, run, max_width, n_jobs)
        choices = {"bic": chooser.by_bic, "max_width": chooser.by_size}
        result = (
            choices[choice]()
            if choice in choices
            else chooser.by_cross_validation(5 if folds is None else folds)
        )
    if refit:
        width = max_width if choice == "max_width" else None
        refitted = refitting.refit(
            task, result.solution, result.settings.alpha or alpha, width, run.clock, n_jobs
        )
        result = replace(result, refitted=scaling.to_caller(refitted))
    notices.warn(result)
    return result


def _choice(alpha: object, max_width: object, folds: object, n_jobs: object, start: object) -> str | None:
    """Return how alpha is to be chosen, if it is."""
    method = (
        checks.one_of(alpha, "alpha, unless it is a number,", METHODS) if isinstance(alpha, str) else None
    )
    if max_width is not None:
        checks.whole(max_width, "max_width", least=0)
    if n_jobs is not None and not checks.whole(n_jobs, "n_jobs", least=-(2**20)):
        raise InputError("n_jobs must not be 0; 1 uses one core, and -1 all")
    conflicts = {
        "max_width chooses alpha, so give only one of the two": max_width is not None
        and not method
        and alpha is not None,
        'folds goes with alpha="cv"': folds is not None and method != "cv",
        "start needs a given alpha": start is not None and (method or max_width is not None),
    }
    for message in (message for message, broken in conflicts.items() if broken):
        raise InputError(message)
    return method or (None if max_width is None else "max_width")


def check_network(network: object, data: Data, name: str) -> None:
    """Refuse a network that cannot be scored on the data."""
    inputs, outputs = data.inputs.shape[1], data.targets.shape[1:]
    if not (isinstance(network, Network) and network.affine.shape == (inputs + 1, *outputs)):
        raise InputError(
            f"{name} must be a Network with the data's {inputs} input(s) and {data.targets[0].size} output(s), "
            f"got {network!r}"
        )
    if max(np.abs(part).max(initial=0) for part in (network.nodes, network.outer, network.affine)) > 1e60:
        raise InputError(f"{name} has a weight above 1e60 in size; rescale it")
