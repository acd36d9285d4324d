"""`breakpoints`: check the options, solve, and hand back a result in the caller's terms."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import losses
from cvxrelu.core import Data, NetworkClass, Scaling, Shape, shapes
from cvxrelu.core.header import Season
from cvxrelu.errors import InputError, Option
from cvxrelu.losses import Loss
from cvxrelu.numerics import checks, frozen
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.problem import LossSpec, Options
from cvxrelu.segmented.choosing import choose
from cvxrelu.segmented.inference.correlation import unmet_ar1_requirement
from cvxrelu.segmented.kink_fitter import KinkFitter
from cvxrelu.segmented.proof.model import Rules
from cvxrelu.segmented.proof.scoring import BestLine
from cvxrelu.segmented.proof.search import unit_scale
from cvxrelu.segmented.result import BreakpointResult
from cvxrelu.segmented.settings import BreakpointSettings, flat_ends
from cvxrelu.solvers import terms

_MAX_KINKS = 1000


@one_blas_thread()
def breakpoints(
    x: ArrayLike,
    y: ArrayLike,
    n_kinks: int | None = None,
    *,
    max_kinks: int | None = None,
    min_points: int = 2,
    flat: str | None = None,
    loss: str | Loss = "squared",
    shape: Shape | str | Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None,
    covariates: ArrayLike | None = None,
    season: float | None = None,
    harmonics: int = 2,
    noise: str = "independent",
    tol: float = 1e-6,
    time_limit: float | None = None,
    proof_budget: float = 1e9,
    n_jobs: int | None = None,
    seed: int = 0,
) -> BreakpointResult:
    """Find the broken line with a few kinks that fits best, and prove that none fits better.

    Minimises sum_k w_k l(f(x_k), y_k) over all continuous piecewise linear f with at most `n_kinks` kinks,
    which may lie anywhere. The weights w_k sum to 1, and by default l = (f - y)^2 / 2. There is no penalty,
    so the slopes are not shrunken and the answer does not depend on the units of x.

    Parameters
    ----------
    x, y : (K,) arrays
        The rows may be in any order. Pandas objects keep their names, and x may hold dates.
    n_kinks : int, optional
        By default it is chosen by BIC, and `result.choice` has the table by size.
    max_kinks : int, optional
        Try every size up to this. By default the choice ends after three sizes that do not help, or at 30.
    min_points : int
        The fewest distinct x on a segment, its ends included. Without `flat`, the default rules out no better
        fit.
    flat : "first", "last" or "both", optional
        The pieces that must have slope 0.
    loss, shape, sample_weight
        As in `fit`. For "logistic", y may also be a proportion, and the weights are counts of trials. For
        "poisson", y may be a rate, and the weights are exposures.
    covariates : (K, m) array or DataFrame, optional
        Further columns that enter linearly. Text and pandas categoricals become indicators. The network takes
        x, then these.
    season, harmonics
        A period in the units of x, or for dates in days. The first `harmonics` harmonics of that period
        become further covariates.
    noise : "independent" or "ar1"
        "ar1" allows for correlation between neighbouring rows in the choice, the test and the intervals. The
        fit itself stays that of least squares.
    tol : float
        The relative gap at which the status is `optimal`.
    time_limit : float, optional
        The limit is in seconds.
    proof_budget : float
        The work after which the best fit so far is returned with its gap. The default takes some ten seconds.
    n_jobs, seed
        The processes and the seed for the starts of the local search, which only other losses and shapes
        need.

    Returns
    -------
    BreakpointResult
        No broken line with at most `settings.n_kinks` kinks, and the `min_points` and `flat` pieces that were
        asked for, has an objective below `lower_bound`. Least squares ends `optimal` unless a limit is met.
        Another loss, a shape that the best fit lacks, or covariates beside several kinks end `best_found`:
        those kinks are not proved to be the best. `intervals`, `band` and `test_no_kink` say how sure the fit
        is.

    Warns
    -----
    CorrelationWarning
        If allowing for correlated noise would choose fewer kinks.

    Examples
    --------
    >>> result = breakpoints([0, 1, 2, 3, 4, 5], [3, 2, 1, 1, 3, 5], 1)
    >>> print(result.status, result.network.kinks.round(4))
    optimal [2.6667]
    """
    options = Options.checked(tol, time_limit, Options.max_rounds, proof_budget, seed)
    for name, count in {"n_kinks": n_kinks, "max_kinks": max_kinks}.items():
        if count is not None and checks.whole(count, name, minimum=0) > _MAX_KINKS:
            raise InputError(f"{name} must be at most {_MAX_KINKS}, got {count}; for more, use fit")
    checks.refuse({"max_kinks limits the choice, so leave n_kinks out": None not in (n_kinks, max_kinks)})
    flat = None if flat is None else checks.one_of(flat, "flat", ("first", "last", "both"))
    rules = Rules(0, checks.whole(min_points, "min_points", minimum=2), flat_ends(flat))
    data = _checked_data(x, y, sample_weight, covariates, season, harmonics)
    spec, observations = _checked_spec(data, sample_weight, loss, shapes.resolve(shape))
    correlated = checks.one_of(noise, "noise", ("independent", "ar1")) == "ar1"
    if correlated and (fault := unmet_ar1_requirement(spec)):
        raise InputError(Option("noise", value=noise), f" needs {fault}")

    fitter, choice = KinkFitter(spec, rules, options, checks.jobs(n_jobs)), None
    line: BestLine | None
    if n_kinks is None:
        n_kinks, line, choice = choose(fitter, max_kinks, observations, correlated)
    elif (line := fitter.solve(int(n_kinks), options.proof_budget)) is None:
        raise InputError(
            f"no broken line with {n_kinks} kinks and this shape was found; it may need more kinks"
        )
    settings = BreakpointSettings(
        n_kinks=int(n_kinks),
        min_points=rules.min_points,
        flat=flat,
        noise=noise,
        observations=observations,
        loss=spec.loss.name,
        shape=spec.shapes.get(0),
        tol=options.tol,
        seed=options.seed,
        proof_budget=options.proof_budget,
        **vars(spec.loss),
    )
    bound = line.certificate
    if spec.shapes:
        network = spec.scaling.to_caller(line.network)
        bound = replace(
            bound, epsilon=shapes.largest_violation(spec.shapes, network, spec.data.inputs[spec.sample.rows])
        )
    result = BreakpointResult(
        status=line.status,
        objective=line.summary.objective,
        settings=settings,
        route=line.route,
        scaling=spec.scaling,
        solution=line.network,
        certificate=bound,
        history=(line.summary,),
        data=spec.data,
        choice=choice,
    ).checked()
    result.warn()
    return result


def _checked_data(
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None,
    covariates: Any,
    season: float | None,
    harmonics: int,
) -> Data:
    """Return the data, whose inputs are x, the covariates and the harmonics of the season."""
    data = Data.checked(x, y, weights)
    if data.inputs.shape[1] > 1 or data.targets.ndim > 1:
        raise InputError(
            "breakpoints takes one column for x and one for y; for more, give covariates or use fit"
        )
    if covariates is not None:
        import pandas as pd

        try:
            table = pd.DataFrame(covariates).reset_index(drop=True)
        except (TypeError, ValueError) as error:
            raise InputError(f"covariates must be a column or a table: {error}") from error
        rows = len(data.targets)
        checks.refuse({f"covariates has {len(table)} rows but y has {rows}": len(table) != rows})
        table.columns = [
            name if isinstance(name, str) else f"covariate {n}" for n, name in enumerate(table.columns, 1)
        ]
        table.insert(0, (data.input_names or ["x"])[0], data.inputs[:, 0], allow_duplicates=True)
        dated, data = data.dates, Data.checked(table, y, weights, coded=True)
        data = replace(data, dates=dated + data.dates)
    if season is not None:
        header = data.header.with_season(Season.of(data.inputs[data.weights > 0, 0], season, harmonics))
        data = replace(data, inputs=frozen(header.completed(data.inputs)), **header.record())
    return data


def _checked_spec(
    data: Data, weights: ArrayLike | None, loss: str | Loss, shape: Shape
) -> tuple[LossSpec, float]:
    """Return the problem, with its inputs brought to unit size without rounding, and the number of
    observations.
    """
    kind, has_covariates = losses.kind_of(loss), data.inputs.shape[1] > 1
    checks.refuse({"breakpoints takes a shape or covariates, but not both": shape and has_covariates})
    takes_proportions = kind.classifies and kind.has_moments
    observations = float(np.count_nonzero(data.weights))
    if takes_proportions and weights is not None:
        observations = max(float(checks.vector(weights, "sample_weight").sum()), observations)
    if takes_proportions and ((data.targets > 0) & (data.targets < 1)).any():
        if not ((data.targets >= 0) & (data.targets <= 1)).all():
            raise InputError(f"y, for the {kind.name} loss, must be labels or proportions from 0 to 1")
        rows, labels, shares = kind.rows_for_means(data.targets, data.weights)
        data = replace(data, inputs=frozen(data.inputs[rows]), targets=frozen(labels), weights=frozen(shares))
    else:
        data = replace(data, targets=frozen(np.asarray(kind.checked(data.targets))))
    used = data.inputs[data.weights > 0]
    shifts, scales = map(frozen, np.transpose([unit_scale(column) for column in used.T]))
    if len(steps := np.diff(np.unique(used[:, 0]))) and steps.min() < 1e-100 * scales[0]:
        raise InputError("two values of x differ by less than 1e-100 of their range; make them equal")
    if shape and not len(steps):
        raise InputError("shape needs a range of x, and all rows have the same")
    scaling = Scaling(shifts, scales, frozen(np.zeros(())), frozen(np.ones(())))
    loss = loss if isinstance(loss, Loss) else kind.default(data.unit)
    checks.refuse({f"breakpoints cannot take the {loss.name} loss": not terms.is_supported(loss)})
    networks = NetworkClass(skip=True, interactions=((0,),) if has_covariates else None)
    spec = LossSpec.of(data, scaling, networks, loss, shapes={0: shape} if shape else {})
    for name in compress(data.header.names[1:], ~spec.free.columns[1:-1]):
        raise InputError(
            f"covariate {name!r} is constant, or a linear function of x and the others; leave it out"
        )
    return spec, observations
