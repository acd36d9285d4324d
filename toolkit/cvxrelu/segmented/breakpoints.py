"""`breakpoints`: check the options, solve, and hand back a result in the caller's terms."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import losses
from cvxrelu.core import Data, Scaling, Shape, shapes
from cvxrelu.core.header import Season
from cvxrelu.core.rates import Rates
from cvxrelu.errors import InputError
from cvxrelu.io.frames import takes_frames
from cvxrelu.losses import Loss
from cvxrelu.numerics import checks, frozen
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.problem import LossSpec, Options
from cvxrelu.segmented.choosing import Chooser, likeliest
from cvxrelu.segmented.inference.criterion import allowed_kinds
from cvxrelu.segmented.inference.fitted import rows_of, without_rows
from cvxrelu.segmented.kink_fitter import KinkFitter
from cvxrelu.segmented.proof.model import Rules
from cvxrelu.segmented.proof.scoring import BestLine
from cvxrelu.segmented.proof.search import unit_scale
from cvxrelu.segmented.result import BreakpointResult, KinkChoice
from cvxrelu.segmented.settings import NOISES, BreakpointSettings, callers_x, flat_ends, problem_of
from cvxrelu.solvers.interior_point.posing import is_supported

_MAX_KINKS = 1000
# Outliers have captured a kink or jump if the places that they lead to have a BIC higher by this much.
_MIN_CAPTURED_BIC = 4.0
# A fit without the outliers that serves only to choose the noise gets this share of the budget.
_ROUGH_SHARE = 3e-3


@one_blas_thread()
@takes_frames
def breakpoints(
    x: ArrayLike,
    y: ArrayLike,
    n_kinks: int | None = None,
    *,
    n_jumps: int | None = None,
    max_kinks: int | None = None,
    max_jumps: int | None = None,
    min_points: int = 2,
    flat: str | None = None,
    loss: str | Loss = "squared",
    shape: Shape | str | Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    log: bool = False,
    covariates: ArrayLike | None = None,
    season: float | None = None,
    harmonics: int = 2,
    noise: str = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    proof_budget: float = 1e9,
    n_jobs: int | None = None,
    seed: int = 0,
) -> BreakpointResult:
    """Find the broken line with a few kinks or jumps that fits best, and prove that none fits better.

    Minimises sum_k w_k l(f(x_k), y_k) over all continuous piecewise linear f with at most `n_kinks` kinks,
    which may lie anywhere. The weights w_k sum to 1, and by default l = (f - y)^2 / 2. There is no penalty,
    so the slopes are not shrunken and the answer does not depend on the units of x. With `n_jumps`, f
    consists instead of separate lines, and the network crosses the gap between two of them as a ramp.

    Parameters
    ----------
    x, y : (K,) arrays
        The rows may be in any order. Pandas objects keep their names, and x may hold dates.
    n_kinks, n_jumps : int, optional
        A line has kinks or jumps, but not both. By default they are chosen by BIC among kinks, steps between
        flat pieces and jumps between separate lines, and `result.choice` has the table by size.
    max_kinks, max_jumps : int, optional
        Try every size up to this. By default the choice ends when larger lines do not help, or at 30.
        `max_jumps=0` keeps the line continuous, as does a shape or a flat end.
    min_points : int
        The fewest distinct x on a segment, its ends included. With jumps, each x belongs to only one
        piece. For kinks without `flat`, the default rules out no better fit.
    flat : "first", "last", "both" or "all", optional
        The pieces that must have slope 0. "all" asks for steps between flat pieces.
    loss, shape, sample_weight
        As in `fit`. For "logistic", y may also be a proportion, and the weights are counts of trials. For
        "poisson", y may be a rate, and the weights are exposures.
    exposure, trials : (K,) array, optional
        For "poisson", what each count is out of, such as a population. The network gives the log of the rate.
        For "logistic", the number of trials, with y the successes or their proportion.
    log : bool
        Fit the logarithm of y. `predict` converts back, and `intervals` has the changes in percent.
    covariates : (K, m) array or DataFrame, optional
        Further columns that enter linearly. Text and pandas categoricals become indicators. The network takes
        x, then these.
    season, harmonics
        A period in the units of x, or for dates in days. The first `harmonics` harmonics of that period
        become further covariates.
    noise : "auto", "independent", "ar1" or "unequal"
        What the choice, the test and the intervals assume: "ar1" is correlation between neighbouring rows,
        and "unequal" a deviation that grows or falls along x. By default the BIC chooses, and
        `settings.noise` says which. The fit for a given size does not depend on it.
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
        No broken line with at most `settings.n_kinks` kinks, or `settings.n_jumps` jumps, and the
        `min_points` and `flat` pieces of the settings, has an objective below `lower_bound`. Least squares
        ends `optimal` unless a limit is met, and so does any loss with at most one kink and no jump or shape.
        Other problems with another loss or covariates, and a shape that the best fit lacks, end
        `best_found`: those places are not proved to be the best. `intervals`, `band` and `test_no_kink` say how sure
        the fit is. `outliers` names any gross outliers, which the fit leaves out only if they would capture a
        chosen kink or jump.

    Examples
    --------
    >>> result = breakpoints([0, 1, 2, 3, 4, 5], [3, 2, 1, 1, 3, 5], 1)
    >>> print(result.status, result.network.kinks.round(4))
    optimal [2.6667]
    """
    options = Options.checked(
        tol, time_limit, Options.max_rounds, proof_budget, seed, n_jobs=checks.jobs(n_jobs)
    )
    flat = None if flat is None else checks.one_of(flat, "flat", ("first", "last", "both", "all"))
    noise, own_shape = checks.one_of(noise, "noise", ("auto", *NOISES)), shapes.resolve(shape)
    rules = Rules(0, checks.whole(min_points, "min_points", minimum=2), flat_ends(flat))
    families, size = _families(rules, flat, bool(own_shape), n_kinks, n_jumps, max_kinks, max_jumps)
    rates = Rates.checked(y, loss, sample_weight, exposure, trials, log)
    # Proportions have two targets for each row, so the caller's rows are checked before they are split.
    targets, weights = (rates.targets, rates.weights) if rates.rows is None else (y, None)
    data = _checked_data(x, targets, weights, covariates, season, harmonics)
    spec = _checked_spec(_with_rates(data, rates), loss, own_shape)
    used_rows = len(np.unique(spec.sample.rows % len(data.targets)))
    settings = BreakpointSettings(
        n_kinks=0,
        min_points=rules.min_points,
        noise=noise,
        observations=max(rates.trials or 0.0, float(used_rows)),
        events=rates.events() if spec.loss.log_link else None,
        loss=spec.loss.name,
        shape=spec.shapes.get(0),
        tol=options.tol,
        seed=options.seed,
        proof_budget=options.proof_budget,
        **vars(spec.loss),
    )
    spec, settings, line, choice = _solved(spec, settings, families, size, options)
    settings = replace(settings, flat=settings.flat or flat)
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


def _families(
    rules: Rules,
    flat: str | None,
    has_shape: bool,
    n_kinks: int | None,
    n_jumps: int | None,
    max_kinks: int | None,
    max_jumps: int | None,
) -> tuple[dict[Rules, int | None], int | None]:
    """Return the families of lines that the options allow, each with its limit, and any given size."""
    counts = {"n_kinks": n_kinks, "n_jumps": n_jumps, "max_kinks": max_kinks, "max_jumps": max_jumps}
    for name, count in counts.items():
        if count is not None and checks.whole(count, name, minimum=0) > _MAX_KINKS:
            raise InputError(f"{name} must be at most {_MAX_KINKS}, got {count}; for more, use fit")
    only_jumps, is_continuous = bool(n_jumps) or flat == "all", has_shape or flat in ("first", "last", "both")
    faults = {
        "max_kinks limits the choice, so leave n_kinks out": None not in (n_kinks, max_kinks),
        "max_jumps limits the choice, so leave n_jumps out": None not in (n_jumps, max_jumps),
        "a line has kinks or jumps, but not both": (n_kinks and max_jumps)
        or (only_jumps and (n_kinks or max_kinks)),
        "jumps cannot be combined with a shape or a flat end": is_continuous and (only_jumps or max_jumps),
    }
    checks.refuse(faults)
    lines, steps = rules._replace(jumps=True), rules._replace(jumps=True, flat=(True, True))
    if only_jumps:
        return {lines: max_jumps}, None if n_jumps is None else int(n_jumps)
    if n_kinks is not None and not max_jumps:
        return {rules: None}, int(n_kinks)
    continuous = {rules: max_kinks if n_kinks is None else 0}
    return continuous | ({} if is_continuous or n_jumps == 0 else {steps: max_jumps, lines: max_jumps}), None


def _solved(
    spec: LossSpec,
    settings: BreakpointSettings,
    families: dict[Rules, int | None],
    size: int | None,
    options: Options,
) -> tuple[LossSpec, BreakpointSettings, BestLine, KinkChoice | None]:
    """Return the problem that was solved, the completed settings, the best line and the record of any choice.

    The size and the noise are chosen without the gross outliers. The line is fitted to all rows, unless its
    size was chosen and the outliers would capture it.
    """
    everything = rows_of(spec, settings, ())
    # A kind of noise that the rows do not allow is refused before any line is fitted.
    allowed_kinds(everything, settings.noise)
    outliers = tuple(sorted(spec.sample.rows[everything.outliers()].tolist()))
    clean = spec.on(without_rows(spec.data, outliers)) if outliers else spec
    fitters = {KinkFitter(clean, rules, options): limit for rules, limit in families.items()}
    rows = rows_of(spec, settings, outliers) if outliers else everything
    chooser, choice = Chooser(fitters, rows, settings.noise), None
    line: BestLine | None
    if size is None:
        rules, line, noise, choice = chooser.choose()
        whole = (
            KinkFitter(spec, rules, options).solve(rules.kinks, options.proof_budget) if outliers else None
        )
        if whole and chooser.loses(rules, whole) < _MIN_CAPTURED_BIC:
            line = whole
        elif outliers:
            kept_share = rows.weights @ rows.y / (everything.weights @ everything.y) if settings.events else 0
            events = settings.events and float(settings.events * kept_share)
            settings = replace(settings, observations=float(len(rows.y)), events=events, omits_outliers=True)
            spec = clean
    else:
        rules = next(iter(families))._replace(kinks=size)
        if (line := KinkFitter(spec, rules, options).solve(size, options.proof_budget)) is None:
            raise InputError(
                f"no broken line with {size} kinks and this shape was found; it may need more kinks"
            )
        unspoilt = (
            next(iter(fitters)).solve(size, _ROUGH_SHARE * options.proof_budget, 1e-3) if outliers else None
        )
        noise = likeliest(chooser.score(rules, unspoilt or line))
    settings = replace(
        settings,
        n_kinks=0 if rules.jumps else rules.kinks,
        n_jumps=rules.kinks if rules.jumps else 0,
        flat="all" if rules.steps else None,
        noise=noise,
        outliers=outliers,
        jumps=tuple(callers_x(spec.scaling, line.jumps).tolist()),
    )
    return spec, settings, line, choice


def _with_rates(data: Data, rates: Rates) -> Data:
    """Return the data with the targets and weights that the loss takes."""
    weighted = Data.checked(rates.inputs(data.inputs), rates.targets, rates.weights)
    return rates.recorded(replace(weighted, **data.header.record()))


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


def _checked_spec(data: Data, loss: str | Loss, shape: Shape) -> LossSpec:
    """Return the problem, with its inputs brought to unit size without rounding."""
    kind, has_covariates = losses.kind_of(loss), data.inputs.shape[1] > 1
    checks.refuse({"breakpoints takes a shape or covariates, but not both": shape and has_covariates})
    data = replace(data, targets=frozen(np.asarray(kind.checked(data.targets))))
    used = data.inputs[data.weights > 0]
    shifts, scales = map(frozen, np.transpose([unit_scale(column) for column in used.T]))
    if len(steps := np.diff(np.unique(used[:, 0]))) and steps.min() < 1e-100 * scales[0]:
        raise InputError("two values of x differ by less than 1e-100 of their range; make them equal")
    if shape and not len(steps):
        raise InputError("shape needs a range of x, and all rows have the same")
    scaling = Scaling(shifts, scales, frozen(np.zeros(())), frozen(np.ones(())))
    loss = loss if isinstance(loss, Loss) else kind.default(data.unit)
    checks.refuse({f"breakpoints cannot take the {loss.name} loss": not is_supported(loss)})
    spec = problem_of(data, scaling, loss, {0: shape} if shape else {})
    for name in compress(data.header.names[1:], ~spec.free.columns[1:-1]):
        raise InputError(
            f"covariate {name!r} is constant, or a linear function of x and the others; leave it out"
        )
    return spec
