"""The speed targets that `hardest.py` does not have. Each is a ratio of two measurements of one run."""

import tempfile
from functools import partial
from typing import Any

import numpy as np

import cvxrelu as cr
from benchmarks import loading, losses, peers
from benchmarks.measuring import ONE_THREAD, Measured, Table, measure, target_row
from benchmarks.scoring import score
from cvxrelu.experiments import problems
from cvxrelu.oracles.branch_and_bound import BranchAndBound

AUTHORS_OBJECTIVE = 1.8233536e-4  # on ripple at gamma = 1


def table() -> Table:
    yield "work", "measured", "ratio", "target", "met"
    for group in (
        _against_b,
        _threads,
        losses.repeated,
        losses.beside_rqss,
        _cores,
        _breakpoints,
        _free_knots,
        _taut,
        _path,
        _start,
    ):
        yield from group()


def _fit(X: Any, y: Any, *alpha: float, **options: Any) -> Measured:
    return measure(partial(cr.fit, X, y, *alpha, **options), partial(peers.warm_up, X, y))


def _against_b() -> Table:
    b = peers.theirs("ripple", "CVXPY by hand").seconds
    concave = _fit(*peers.data("ripple"), penalty="mixed_log", gamma=1, proof_budget=1)
    for work, run, target in (
        ("ripple, l1 to 1e-8", peers.ours("ripple"), 20),
        ("the same by grid alone", peers.ours("ripple", method="grid"), 5),
        ("ripple, mixed log at gamma 1, without the global proof", concave, 25),
        ("ripple, squared ReLU to 1e-6", _fit(*peers.data("ripple"), activation="squared"), 2),
        ("cusp, l1 to 1e-8", peers.ours("cusp"), 30),
        ("saddle, l1 to 1e-6", _fit(*problems.saddle(), 1e-5), 0.5),
        ("cross-validation on 2,000 rows", _cross_validation(), 5),
    ):
        sound = run.value.status.proved and (run is not concave or run.value.objective <= AUTHORS_OBJECTIVE)
        yield target_row(
            f"{work}: B over its time", f"{run.seconds:.2f} s", b / run.seconds, "≥", target, sound
        )


def _cross_validation() -> Measured:
    x, y, options = losses.problem("squared", 2000)
    return measure(partial(cr.fit, x, y, "cv", **options), partial(peers.warm_up, x, y))


def _threads() -> Table:
    (x, y), (X, Y) = problems.cusp(1_000_000), problems.cone()
    for work, job, warm_up in (
        ("cusp, 1,000,000 rows", partial(cr.fit, x, y, 1e-4), partial(peers.warm_up, x, y)),
        ("cone by Newton", partial(cr.fit, X, Y, 1e-5, solver="newton"), partial(peers.warm_up, X, Y)),
    ):
        default, one = measure(job, warm_up).seconds, measure(job, warm_up, **ONE_THREAD).seconds
        yield target_row(
            f"{work}: default threads over one", f"{default:.2f} s, {one:.2f} s", default / one, "≤", 1.2
        )


def _cores() -> Table:
    X, y = problems.smooth(2000, 4)
    certificate = cr.fit(X, y, 1e-3, proof_budget=1e10).certificate
    prover = BranchAndBound(np.column_stack([X, np.ones(len(X))]), np.ones(5))
    prove = partial(prover.attempt, certificate.dual, certificate.peak, np.inf, bool)
    one, two = (measure(prove, prove, NUMBA_NUM_THREADS=cores) for cores in "12")
    times = f"{one.seconds:.2f} s, {two.seconds:.2f} s"
    yield target_row(
        "a proof on one core, over two", times, one.seconds / two.seconds, "≥", 1.7, two.value.proved
    )


def _breakpoints() -> Table:
    b = peers.theirs("ripple", "CVXPY by hand").seconds
    for work, (x, y), kinks, gap, target in (
        ("ripple, the best 15 kinks", problems.ripple(), 15, 1e-6, 100),
        ("five, the best 5 kinks", problems.five(), 5, 1e-6, 100),
        ("five, choosing the kinks", problems.five(), None, 1e-6, 10),
        ("five with 10,000 rows, the best 5 kinks", problems.five(10_000), 5, 1e-6, 3),
        ("the same with 1,000,000 rows, to 1%", problems.five(1_000_000), 5, 1e-2, 1),
    ):
        run = measure(partial(cr.breakpoints, x, y, kinks), partial(cr.breakpoints, *problems.five(100), 5))
        yield target_row(
            f"{work}: B over its time",
            f"{run.seconds:.3f} s",
            b / run.seconds,
            "≥",
            target,
            run.value.gap <= gap,
        )
    yield target_row("its bytes a row", f"{run.peak_bytes / 1e6:.0f} MB", run.peak_bytes / len(x), "≤", 500)
    with tempfile.TemporaryDirectory() as cache:
        first = loading.seconds(
            "-m", "cvxrelu", "breakpoints", "data/nile.csv", repeat=1, NUMBA_CACHE_DIR=cache
        )
    yield target_row(
        "the first `cvxrelu breakpoints` ever: B over its time", f"{first:.2f} s", b / first, "≥", 2
    )
    later = loading.seconds("-m", "cvxrelu", "breakpoints", "data/nile.csv")
    yield target_row("a later one, with its intervals: B over its time", f"{later:.2f} s", b / later, "≥", 3)


def _free_knots() -> Table:
    X, y, alpha = peers.data("ripple")
    ours = _fit(X, y, max_width=7, refit=True, penalty="log", skip=True)
    theirs = peers.theirs("ripple", "pwlf fit")
    error, goal = (score(network, X, y, alpha).rmse for network in (ours.value.refitted, theirs.value))
    measured = f"{ours.seconds:.2f} s at {error / goal:.4f} of its error"
    yield target_row(
        "pwlf's `fit(8)` over our 7 kinks",
        measured,
        theirs.seconds / ours.seconds,
        "≥",
        30,
        error <= 1.001 * goal,
    )


def _taut() -> Table:
    def run(size: int, method: str, **options: Any) -> Measured:
        x = np.linspace(-1, 1, size)
        solve = partial(cr.interpolate, method=method, **options)
        return measure(partial(solve, x, x**2), partial(solve, *problems.five_points()))

    small, large, dp = run(10_000, "taut"), run(1_000_000, "taut"), run(10_000, "dp", grid=100)
    times = f"{dp.seconds:.2f} s, {small.seconds:.3f} s"
    yield target_row(
        "`dp` with 100 slopes over `taut`, 10,000 points", times, dp.seconds / small.seconds, "≥", 50
    )
    growth = large.seconds / small.seconds / 100
    yield target_row(
        "`taut`'s time a point, 1,000,000 over 10,000",
        f"{large.seconds:.2f} s",
        growth,
        "≤",
        1.3,
        large.value.status.proved,
    )


def _path() -> Table:
    X, y, alpha = peers.data("cusp")
    alphas = np.geomspace(cr.path(X, y, n_alphas=1).values[0], alpha, 30)
    path, single = measure(partial(cr.path, X, y, alphas), partial(peers.warm_up, X, y)), _fit(X, y, alpha)
    times, sound = (
        f"{path.seconds:.2f} s, {single.seconds:.2f} s",
        all(fit.status.proved for fit in path.value),
    )
    yield target_row(
        "30 alphas on cusp, down to 1e-4, over one fit there",
        times,
        path.seconds / single.seconds,
        "≤",
        10,
        sound,
    )


def _start() -> Table:
    # The three commands take turns, so that a slow spell of the machine falls on all of them.
    commands = ("-c", "import numpy"), ("-c", "import cvxrelu"), ("-m", "cvxrelu", "--help")
    numpy, *ours = np.min(
        [[loading.seconds(*each, repeat=1) for each in commands] for _ in range(15)], axis=0
    )
    for work, seconds in zip(("import cvxrelu", "cvxrelu --help"), ours, strict=True):
        times = f"{seconds:.3f} s, {numpy:.3f} s"
        yield target_row(f"`{work}` over `import numpy`", times, seconds / numpy, "≤", 2)
