"""`fit`: check the options, solve, and hand back a result in the caller's terms."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from numpy.typing import ArrayLike

from cvxrelu.activations import Activation
from cvxrelu.core import Interactions, Network, Round
from cvxrelu.core.shapes import DescribedShapes, largest_violation
from cvxrelu.errors import InputError, Option
from cvxrelu.fitting import choosing, posing, refitting
from cvxrelu.fitting.result import FitResult, FitSettings
from cvxrelu.io.frames import takes_frames
from cvxrelu.losses import Loss
from cvxrelu.numerics import checks
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.penalties import Curved, Penalty, is_built_in
from cvxrelu.problem import Options, Spec
from cvxrelu.refinement.solution import Solution
from cvxrelu.solvers import routes


@one_blas_thread()
@takes_frames
def fit(
    X: ArrayLike,
    y: ArrayLike,
    alpha: float | str | None = None,
    *,
    penalty: str | Penalty = "l1",
    gamma: float | None = None,
    loss: str | Loss = "squared",
    shape: DescribedShapes = None,
    interactions: Interactions = None,
    activation: str | Activation = "relu",
    skip: bool | None = None,
    intercept: bool = False,
    penalize_bias: bool = True,
    standardize: bool | None = None,
    sample_weight: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    log: bool = False,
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
    solver: str | None = None,
    trial_nodes: int | None = None,
    train_nodes: bool = True,
    seed: int = 0,
    callback: Callable[[Round], object] | None = None,
) -> FitResult:
    """Fit a sparse ReLU network, and prove how far from the best of any width it can be.

    Minimises, over the width N, nodes (a_n, b_n) of norm 1 and outer weights c_n,

        J = sum_k w_k l(f(x_k), y_k) + alpha sum_n phi(|c_n|),
        f(x) = sum_n c_n relu(a_n . x + b_n),

    where the weights w_k sum to 1 and are 1/K by default, and by default l = (f - y)^2 / 2.

    Parameters
    ----------
    X : (K, d) array, or (K,) for one input
        A data frame keeps its names, and its rows that lack a value are left out with a warning. A date
        counts as the days since the start of 1970. A column of labels becomes an indicator for each but the first.
    y : (K,) array, or (K, m) for m outputs
        The outputs share their nodes. Each c_n is then a vector, and |.| its norm.
    alpha : float, "gcv", "bic" or "cv", optional
        The weight of the penalty. A number poses exactly the problem above. Otherwise alpha is chosen, and
        `skip` and `standardize` are on by default. The default, "gcv", aims to predict well, by generalised
        cross-validation. "bic" gives fewer neurons. "cv" is cross-validation with the one-standard-error
        rule.
    penalty : str or Penalty
        The function phi: "l1", "log", "mixed_log", "mcp", "mixed_mcp", "scad", "rational", or your own.
    gamma : float, optional
        The concavity of a named penalty, by default 1 / s, where s is the standard deviation of y (1 with
        `standardize`). At 0 every penalty is l1.
    loss : str or Loss
        "squared", "huber" (with delta = s / 10), "absolute", "quantile" (the median), "logistic", "hinge",
        "softmax" or "poisson"; or an object such as `losses.Huber(0.5)` or `losses.Quantile(0.9)`. For
        "logistic" and "hinge", y holds the labels 0 and 1, or -1 and 1. For "softmax" it holds labels counted
        from 0, and the network has an output for each. For "poisson" it holds counts. Labels and counts are
        never standardised.
    shape : str, sequence of str, or Shape, optional
        For one input: "increasing", "decreasing", "convex", "concave", or a `Shape` with bounds and
        points. It holds on the whole range of the data, and the bound is for the networks that have it.
        For the terms of an additive model, a dict from columns to shapes.
    interactions : int, or groups of columns, optional
        The most inputs that one neuron sees, or groups such as [[0], ["age", "dose"]] of which it sees one.
        At 1 the network is additive. The bound covers only those networks, and with small groups can be
        proved for any d. With `skip`, a column in no group is a free linear term. A pandas categorical
        becomes indicators.
    activation : str or Activation
        In place of the ReLU: "leaky", "absolute", "squared", or an object such as `activations.Leaky(0.1)`.
        The squared ReLU needs one input or an additive model, and takes no shape.
    skip : bool, optional
        Add an unpenalised affine term to f. That is the default if alpha is chosen, unless the data do not
        determine the slopes, as when a plane nearly separates the labels. Then only a constant is free.
    intercept : bool
        Add an unpenalised constant to f.
    penalize_bias : bool
        If false, nodes have |a_n| = 1 and any bias, and a constant is free. With `skip` that is
        l1 trend filtering.
    standardize : bool, optional
        Solve for X and y shifted to mean 0 and scaled to deviation 1. That is a different problem,
        to which alpha, gamma, delta, the objective and the bound then belong. The network still takes and
        returns the caller's units. This is the default if alpha is chosen.
    sample_weight : (K,) array, optional
        Nonnegative, in any scale.
    exposure, trials : (K,) array, optional
        For "poisson", what each count is out of, such as a population. The network gives the log of the rate.
        For "logistic", the number of trials, with y the successes or their proportion.
    log : bool
        Fit the logarithm of y, to which the objective and the bound then belong. `predict` converts back.
    max_width : int, optional
        Choose alpha for the best fit of at most this width, or limit the choice of a rule for alpha. The
        bound is for that alpha, and not for the size. A concave penalty does far better here than l1.
    refit : bool
        Also optimise the knots and weights on the loss alone, into `result.refitted`. With `max_width`
        and no other choice of alpha, the refit may use that width. With one input and `skip`, the refit is
        the fit that `breakpoints` makes.
    folds : int, or pairs (train, test) of row numbers
        The folds for "cv". The default is 5 folds of shuffled rows.
    n_jobs : int, optional
        The number of parallel jobs, as in joblib, for the folds, the starts of a refit and the proofs of
        groups. By default those proofs use all cores. The result does not depend on this number.
    tol : float
        The relative gap to prove, and the tolerance of the local certificate's first condition.
    time_limit : float, optional
        In seconds, kept to within 20% and a second. Compiling does not count. If a round on all rows would
        not end in time, the fit is made on some of them, and its bound is 0.
    max_rounds : int
        The most rounds in each run of the refinement loop.
    proof_budget : float
        With several inputs or outputs, the most tests of a data point against a cone of nodes in one
        proof. The default takes some seconds to use up. Where that proves too little, the search for a better
        network goes on for about as much work again. For least squares with one input and a concave penalty,
        it is the work of the global proof. The default allows about five seconds, and aims at a gap of 1e-3. A
        larger budget lowers that aim in proportion, down to `tol`.
    start : Network, optional
        A network in the caller's units to begin from. With a concave penalty it replaces the l1
        warm start and the other starts, and the global proof gives only its bound.
    method : str
        "grid" refines a grid of nodes and solves each round in CVXPY. "socp" solves the whole problem as one
        cone program, for l1 least squares with one input and one output. "auto" takes the quickest route that
        uses the `solver`. `result.route` names the route that ran.
    solver : str, optional
        A solver that is named solves every round. It is an installed CVXPY solver; or "newton" for Algorithm
        1 of Pieper and Petrosyan, which uses no CVXPY; or "proximal" for its first-order variant, which
        seldom reaches a small `tol`. These two, like several outputs, need the squared loss and no shape. By
        default our own methods are used where they are quicker, and otherwise Clarabel.
    trial_nodes : int, optional
        For "newton" and "proximal", the most nodes that a round inserts: N_trial in Algorithm 1. By default
        a round inserts every local maximum of |p| above alpha that the oracle finds.
    train_nodes : bool
        If false, "newton" and "proximal" train only the outer weights, and never move a node.
    seed : int
        Seeds every random choice. A fit with one input and one output makes none but the folds.
    callback : callable, optional
        Receives each `Round` as it ends.

    Returns
    -------
    FitResult
        No network of the class that was asked for has an objective below `lower_bound`, whatever the status.
        The status is `optimal` only if `gap <= tol`, and `locally_optimal` only if `certificate.local` holds.
        With a concave penalty, `certificate.method` says whether the bound is a tight or a loose one.
        With `skip`, an input that is collinear with others to rounding has no free slope.

    Warns
    -----
    ConvergenceWarning
        If a limit ended the solve.
    ScaleWarning
        If X is far from unit scale and not standardised.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-1, 1, 101)
    >>> result = fit(x, np.abs(x - 0.3), alpha=1e-5, skip=True)
    >>> print(result.status, result.network.kinks.round(3))
    optimal [0.3]
    """
    solver, method = routes.solver_name(solver), checks.one_of(method, "method", routes.METHODS)
    options = Options.checked(
        tol,
        time_limit,
        max_rounds,
        proof_budget,
        seed,
        solver=solver,
        method=method,
        callback=callback,
        n_jobs=checks.jobs(n_jobs),
        trial_nodes=None if trial_nodes is None else checks.whole(trial_nodes, "trial_nodes", minimum=1),
        train_nodes=checks.flag(train_nodes, "train_nodes"),
    )
    if (trial_nodes is not None or not train_nodes) and solver not in ("newton", "proximal"):
        raise InputError(
            Option("train_nodes" if trial_nodes is None else "trial_nodes"),
            " belongs to Algorithm 1; give ",
            Option("solver", value="newton"),
        )
    choice, refit = _choice(alpha, max_width, folds, start), checks.flag(refit, "refit")
    standardize = choice is not None if standardize is None else standardize
    spec = posing.pose(
        X,
        y,
        None if choice else alpha,
        penalty=penalty,
        gamma=gamma,
        loss=loss,
        shape=shape,
        standardize=standardize,
        sample_weight=sample_weight,
        exposure=exposure,
        trials=trials,
        log=log,
        interactions=interactions,
        activation=activation,
        skip=choice is not None if skip is None else skip,
        intercept=intercept,
        penalize_bias=penalize_bias,
    )
    if choice and skip is None:
        spec = posing.with_determined_slopes(spec)
    if start is not None:
        start = spec.scaling.to_problem(spec.data.checked_network(start, "start"))
        if start.activation != spec.atoms.activation:
            raise InputError(
                f"start has the {start.activation}, but the fit is for the {spec.atoms.activation}"
            )

    selection = refitted = None
    if choice is None:
        solution = routes.solve(spec, options, start)
    else:
        spec, solution, selection = choosing.Chooser(spec, options, max_width).choose(choice, folds)
    if refit:
        width = max_width if choice == "max_width" else None
        refitted = spec.scaling.to_caller(refitting.refit(spec, options, solution, width))
    result = replace(_result(spec, solution, options, standardize), selection=selection, refitted=refitted)
    result.warn()
    return result


def _result(spec: Spec, solution: Solution, options: Options, standardize: bool) -> FitResult:
    """Return the result of a solve, in the caller's terms.

    The certificate gains the measured violation of any shapes, and a note of the collinear inputs that have
    no free slope.
    """
    certificate, rows, penalty = solution.certificate, spec.sample.rows, spec.penalty
    if spec.shapes:
        violation = largest_violation(
            spec.shapes, spec.scaling.to_caller(solution.network), spec.data.inputs[rows]
        )
        certificate = replace(certificate, epsilon=violation)
    certificate = spec.free.noted_in(certificate)
    one_input = solution.network.n_inputs == 1
    settings = FitSettings(
        alpha=spec.alpha,
        penalty=penalty.name,
        gamma=float(penalty.gamma) if isinstance(penalty, Curved) else None,
        loss=spec.loss.name,
        shape=spec.shapes.get(0) if one_input else None,
        term_shapes=() if one_input else tuple(spec.shapes.items()),
        standardize=bool(standardize),
        method=options.method,
        trial_nodes=options.trial_nodes,
        train_nodes=options.train_nodes,
        **vars(spec.loss),
        **vars(spec.networks),
        **options.record(),
    )
    return FitResult(
        settings=settings,
        scaling=spec.scaling,
        source=None if is_built_in(penalty) else penalty,
        **solution._replace(certificate=certificate).result_fields(spec.data, rows),
    ).checked()


def _choice(alpha: object, max_width: object, folds: object, start: object) -> str | None:
    """Return how alpha is to be chosen: "gcv", "bic", "cv" or "max_width", or None for a fixed alpha."""
    method = (
        checks.one_of(alpha, "alpha, unless it is a number,", choosing.METHODS)
        if isinstance(alpha, str)
        else None
    )
    if max_width is not None:
        checks.whole(max_width, "max_width", minimum=0)
    given = alpha is not None and not method
    conflicts = {
        "max_width chooses alpha, so give only one of the two": max_width is not None and given,
        'folds goes with alpha="cv"': folds is not None and method != "cv",
        "start needs a number for alpha": start is not None and not given,
    }
    checks.refuse(conflicts)
    return None if given else method or ("gcv" if max_width is None else "max_width")
