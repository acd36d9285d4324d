"""What each shortcut gains, on a problem of the kind that it is meant for."""

import math
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import cvxpy as cp
import numpy as np

import cvxrelu as cr
from benchmarks import losses
from benchmarks.measuring import Table
from cvxrelu.core.notices import quietly
from cvxrelu.experiments import problems
from cvxrelu.numerics import Floats

Job = Callable[[], object]
_SUMMARIES = "solvers.conic.interior._MIN_ROWS_TO_SUMMARISE"


def table() -> Table:
    yield "shortcut", "on", "seconds with it", "without it", "gain"
    for shortcut, problem, job, plain_job in _cases():
        with quietly():
            quick, plain = (min(timeit.repeat(each, number=1, repeat=2)) for each in (job, plain_job))
        yield shortcut, problem, f"{quick:.2f}", f"{plain:.2f}", f"{plain / quick:.1f}"


def _cases() -> list[tuple[str, str, Job, Job]]:
    """Return each shortcut's name, its problem in words, and a solve with it and one without it."""
    cv = partial(_fit("squared", 2000, "cv"), skip=False)
    cv_words = "cross-validation on 2,000 rows, without `skip`"
    places, heights = problems.cusp(10**6)
    ripple = partial(cr.fit, *problems.ripple(), 1e-5, tol=1e-8)
    cone = partial(cr.fit, *problems.cone(), 1e-4)
    x, y, _ = losses.problem("squared", 10_000)
    doses, responses, _ = losses.problem("logistic", 60_000)
    labels = np.digitize(y[::40], [-0.5, 0.5])
    switched_off: list[tuple[str, str, Job, str, object]] = [
        (
            "trend filtering",
            "`ripple`, to 1e-6",
            partial(ripple, tol=1e-6),
            "solvers.squares.hybrid.Hybrid._trend_filtered",
            lambda *_: None,
        ),
        ("a small grid without CVXPY", cv_words, cv, "solvers.squares.least_distance.MAX_NODES", 0),
        ("stopping early along alpha", cv_words, cv, "solvers.squares.hybrid.Hybrid._stop_early", False),
        (
            "cones on promising arcs",
            "`ripple`, to 1e-8",
            ripple,
            "solvers.squares.whole_arcs._MAX_POINTS_PER_NEURON",
            -1,
        ),
        (
            "a start from bins",
            "`cusp` raised by 300, 1,000,000 rows",
            partial(cr.fit, places, heights + 300, 1e-4),
            "solvers.squares.hybrid._BINS",
            10**9,
        ),
        (
            "choosing alpha on bins",
            "BIC on 1,000,000 rows",
            _fit("squared", 10**6, "bic"),
            "problem.spec.LossSpec.binned",
            lambda spec, *_: spec,
        ),
        (
            "summaries of a nonsmooth loss",
            "absolute, 200,000 rows",
            _fit("absolute", 200_000),
            _SUMMARIES,
            math.inf,
        ),
        (
            "summaries of a smooth loss",
            "Poisson, 1,000,000 rows",
            _fit("poisson", 10**6),
            _SUMMARIES,
            math.inf,
        ),
        (
            "joining identical rows",
            "logistic, 60,000 rows at 21 values of x",
            partial(cr.fit, (10 * doses).round(), responses, losses.ALPHA, loss="logistic", skip=True),
            "problem.sample.Sample.pooled",
            property(lambda sample: (sample, slice(None))),
        ),
        (
            "one cut for a `Problem`",
            "`cusp`, 50,000 rows, by Clarabel",
            partial(_model, *problems.cusp(50_000), "CLARABEL"),
            "modelling.relaxation._MANY_VALUES",
            math.inf,
        ),
        (
            "ruling out blocks of sites",
            "two kinks, 10,000 rows",
            partial(cr.breakpoints, x, y, 2),
            "segmented.proof.search._MIN_ROWS_PER_BLOCK",
            10**9,
        ),
        (
            "starts on a subset",
            "two kinks, Huber, 50,000 rows",
            partial(cr.breakpoints, *losses.problem("huber", 50_000)[:2], 2, loss="huber"),
            "segmented.local_search._MAX_ROWS_FOR_STARTS",
            10**9,
        ),
    ]
    by_clarabel: list[tuple[str, str, Callable[..., object]]] = [
        ("the active-set polish for a large grid", "`cone` at alpha 1e-4", cone),
        ("the interior-point method", "absolute, 5,000 rows", _fit("absolute", 5000)),
        (
            "the barrier method",
            "three classes, 250 rows",
            partial(cr.fit, x[::40], labels, 1e-3, loss="softmax"),
        ),
        ("starting a `Problem` from `fit`", "`ripple`", partial(_model, *problems.ripple())),
    ]
    return [
        *(
            (name, words, job, partial(_patched, job, path, off))
            for name, words, job, path, off in switched_off
        ),
        *((name, words, job, partial(job, solver="CLARABEL")) for name, words, job in by_clarabel),
    ]


def _fit(name: str, rows: int, alpha: float | str = losses.ALPHA) -> Callable[..., object]:
    x, y, options = losses.problem(name, rows)
    return partial(cr.fit, x, y, alpha, **options)


def _model(x: Floats, y: Floats, solver: str | None = None) -> None:
    f = cr.NetworkVariable(1)
    cr.Problem(cp.Minimize(cp.sum_squares(f(x) - y) / (2 * len(y)) + 1e-4 * f.norm())).solve(solver)


def _patched(job: Job, name: str, value: Any) -> None:
    """Run a job with one of the package's thresholds set to a value that switches a shortcut off."""
    with mock.patch(f"cvxrelu.{name}", value):
        job()
