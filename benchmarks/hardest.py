"""The speed targets that take the most tuning. Their table runs in about five minutes.

Most are a ratio to B, the time of the hand-written CVXPY model on `ripple` in the same run.
"""

import shutil
import subprocess
import tempfile
from functools import partial
from typing import Any

import numpy as np

import cvxrelu as cr
from benchmarks import interactions, losses, peers
from benchmarks.measuring import Measured, Table, measure, target_row
from cvxrelu.experiments import problems

_FIRST_FIT_ATTEMPTS = 3
# This prints the least time of five fits by mgcv's `bam` of the table on standard input, whose target is last.
_BAM = """
suppressMessages(library(mgcv)); d <- read.table(file("stdin")); p <- ncol(d)
f <- reformulate(sprintf("s(V%d)", 1:(p - 1)), sprintf("V%d", p))
cat(min(replicate(5, system.time(bam(f, data = d, discrete = TRUE))[["elapsed"]])))
"""


def table() -> Table:
    yield "work", "measured", "ratio", "target", "met"
    b = peers.theirs("ripple", "CVXPY by hand").seconds
    yield "B, the time of CVXPY by hand on ripple", f"{b:.2f} s", "", "", ""
    for group in (
        _concave,
        _large,
        _cone,
        _interpolation,
        _additive,
        _quantiles,
        _intervals,
        _hinge,
        _first_fits,
    ):
        yield from group(b)


def _share_of_b(
    work: str, b: float, run: Measured, target: float, sound: bool, remark: str = ""
) -> tuple[str, ...]:
    return target_row(
        f"{work}: B over its time", f"{run.seconds:.2f} s{remark}", b / run.seconds, "≥", target, sound
    )


def _fit(X: Any, y: Any, *alpha: Any, **options: Any) -> Measured:
    """Measure a fit, after the same fit on a few of its rows."""
    step = len(y) // 200 + 1
    warm_up = partial(cr.fit, X[::step], y[::step], *alpha, **options)
    return measure(partial(cr.fit, X, y, *alpha, **options), warm_up)


def _concave(b: float) -> Table:
    for name, gap, target in (("ripple", 1e-3, 15), ("cusp", 2e-3, 2)):
        run = _fit(*peers.data(name), penalty="mixed_log", gamma=1, skip=True)
        work = f"{name}, mixed log at gamma 1 with `skip`, proved globally to {gap:g}"
        yield _share_of_b(work, b, run, target, run.value.gap <= gap, f", gap {run.value.gap:.1e}")


def _large(b: float) -> Table:
    runs = []
    for size in (100_000, 1_000_000):
        order = np.random.default_rng(0).permutation(size)
        x, y = (column[order] for column in problems.cusp(size))
        runs.append(_fit(x, y, 1e-4))
    (small, large), sort = runs, measure(partial(np.argsort, x), list, 1)
    sound = all(run.value.status.proved for run in runs)
    times = f"{large.seconds:.2f} s, {sort.seconds:.3f} s"
    yield target_row(
        "cusp, 1,000,000 shuffled rows, over `np.argsort`",
        times,
        large.seconds / sort.seconds,
        "≤",
        100,
        sound,
    )
    yield target_row("B over its time", f"{large.seconds:.2f} s", b / large.seconds, "≥", 15, sound)
    yield target_row(
        "its bytes a row", f"{large.peak_bytes / 1e6:.0f} MB", large.peak_bytes / len(x), "≤", 400
    )
    yield target_row(
        "its time over that of 100,000 rows", f"{small.seconds:.2f} s", large.seconds / small.seconds, "≤", 13
    )
    yield target_row(
        "its memory, likewise",
        f"{small.peak_bytes / 1e6:.0f} MB",
        large.peak_bytes / small.peak_bytes,
        "≤",
        13,
    )


def _cone(b: float) -> Table:
    run = _fit(*peers.data("cone"))
    yield _share_of_b("cone, l1 to 1e-6", b, run, 45, run.value.status.proved)


def _interpolation(b: float) -> Table:
    runs = []
    for size in (10_000, 100_000, 1_000_000):
        job, warm_up = (
            partial(cr.interpolate, *problems.cusp(size)),
            partial(cr.interpolate, *problems.cusp(99)),
        )
        runs.append(measure(job, warm_up))
    (small, middle, large), sound = runs, all(run.value.status.proved for run in runs)
    memory = f", {middle.peak_bytes / 1e6:.0f} MB"
    yield _share_of_b("default `interpolate`, 100,000 noisy points", b, middle, 10, sound, memory)
    times, growth = f"{large.seconds:.2f} s, {small.seconds:.3f} s", large.seconds / small.seconds / 100
    yield target_row("its time a point, 1,000,000 over 10,000", times, growth, "≤", 1.3, sound)


def _additive(b: float) -> Table:
    if not (concrete := interactions.real_tables().get("concrete")):
        return
    for rule, target in (("gcv", 5), ("cv", 4)):
        run = _fit(*concrete, rule, interactions=1)
        yield _share_of_b(f'`alpha="{rule}"`, additive, on concrete', b, run, target, run.value.status.proved)
    if shutil.which("Rscript"):
        rows = "\n".join(" ".join(map(str, row)) for row in np.column_stack(concrete))
        bam = subprocess.run(["Rscript", "-e", _BAM], input=rows, capture_output=True, text=True, check=True)
        seconds = float(bam.stdout)
        yield "the same by mgcv's `bam`: B over its time", f"{seconds:.2f} s", f"{b / seconds:.3g}", "", ""


def _quantiles(b: float) -> Table:
    x, y, _ = losses.problem("quantile", 300)
    run = measure(partial(_quantile_curves, x, y), partial(cr.fit, x, y, 1e-2, loss="absolute"))
    sound = all(fit.status.proved for fit in run.value)
    yield _share_of_b("five quantile curves on 300 rows, by cross-validation", b, run, 3, sound)


def _quantile_curves(x: Any, y: Any) -> list[Any]:
    return [
        cr.fit(x, y, "cv", loss=cr.losses.Quantile(level), skip=True) for level in (0.1, 0.25, 0.5, 0.75, 0.9)
    ]


def _intervals(b: float) -> Table:
    large, small = (cr.breakpoints(*problems.five(size), 5) for size in (1_000_000, 100))
    # A result may keep what it has worked out, so only the first call counts.
    run = measure(large.intervals, small.intervals, 0)
    yield _share_of_b("`intervals()` for five kinks in 1,000,000 rows", b, run, 2, True)
    yield target_row("its bytes a row", f"{run.peak_bytes / 1e6:.0f} MB", run.peak_bytes / 1e6, "≤", 500)


def _hinge(_: float) -> Table:
    cases = (losses.problem("hinge", size) for size in (100_000, 1_000_000))
    small, large = (_fit(x, y, losses.ALPHA, **options) for x, y, options in cases)
    times, sound = (
        f"{large.seconds:.2f} s, {small.seconds:.2f} s",
        large.value.status.proved and small.value.status.proved,
    )
    yield target_row(
        "the hinge loss, 1,000,000 rows over 100,000", times, large.seconds / small.seconds, "≤", 13, sound
    )


def _first_fits(b: float) -> Table:
    attempts = []
    for _ in range(_FIRST_FIT_ATTEMPTS):
        with tempfile.TemporaryDirectory() as cache:
            jobs = (partial(cr.fit, *problems.smooth(30, inputs), 0.01) for inputs in (2, 3))
            attempts.append([measure(job, job, 0, NUMBA_CACHE_DIR=cache).warm_up for job in jobs])
    two, three = np.min(attempts, axis=0)
    for work, first, target in (
        ("the first fit ever with two inputs", two, 2),
        ("then with three", three, 5),
    ):
        yield target_row(f"{work}: B over its time", f"{first:.1f} s", b / first, "≥", target)
