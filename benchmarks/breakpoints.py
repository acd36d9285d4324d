"""The proved best k kinks, beside the tools that search for them."""

import io
import shutil
import subprocess
from collections.abc import Callable
from functools import partial

import numpy as np

import cvxrelu as cr
from benchmarks.measuring import Table, at_its_best, measure
from cvxrelu.experiments import problems
from cvxrelu.numerics import Floats

Job = Callable[[Floats, Floats, int], Floats]
"""From (x, y, the number of kinks) to where they lie."""

_SEGMENTED = """
suppressMessages(library(segmented)); set.seed(0); data <- read.table(file("stdin"), col.names = c("x", "y"))
seconds <- system.time(fit <- segmented(lm(y ~ x, data), seg.Z = ~x, npsi = {kinks}))[["elapsed"]]
cat(sprintf("%.17g", c(seconds, fit$psi[, "Est."])))
"""


def ours(x: Floats, y: Floats, kinks: int) -> Floats:
    return cr.breakpoints(x, y, kinks).network.kinks


def pwlf(x: Floats, y: Floats, kinks: int) -> Floats:
    from pwlf import PiecewiseLinFit

    return np.asarray(PiecewiseLinFit(x, y, seed=0).fitfast(kinks + 1, pop=5)[1:-1])


def piecewise_regression(x: Floats, y: Floats, kinks: int) -> Floats:
    from piecewise_regression import Fit

    np.random.seed(0)  # noqa: NPY002 - it draws from the global generator
    best = Fit(x, y, n_breakpoints=kinks).best_muggeo
    return np.asarray(best.best_fit.next_breakpoints if best else [])


def segmented(x: Floats, y: Floats, kinks: int) -> tuple[float, Floats]:
    """Return the seconds by R's own clock, and the kinks."""
    printed = in_r(_SEGMENTED.format(kinks=kinks), x, y)
    return (printed[0], printed[1:]) if len(printed) else (np.nan, printed)


def in_r(program: str, x: Floats, y: Floats) -> Floats:
    """Give a program the rows on its standard input, and return the numbers that it prints."""
    np.savetxt(rows := io.StringIO(), np.column_stack([x, y]))
    run = subprocess.run(["Rscript", "-e", program], input=rows.getvalue(), capture_output=True, text=True)
    return np.array(run.stdout.split() if run.returncode == 0 else [], dtype=float)


def error(x: Floats, y: Floats, kinks: Floats) -> float:
    """Return the least sum of squares with these kinks. It scores everybody."""
    design = np.column_stack([x**0, x - x.mean(), np.maximum(x[:, None] - kinks, 0)])
    return float(np.sum((design @ np.linalg.lstsq(design, y)[0] - y) ** 2))


def table() -> Table:
    jobs: dict[str, Job] = {"pwlf": pwlf, "piecewise-regression": piecewise_regression}
    has_r = shutil.which("Rscript") is not None
    yield "data", "kinks", "our error", "our seconds", *jobs, *["segmented"] * has_r
    for name, (X, y), kinks in (
        ("nile", np.loadtxt("data/nile.csv", delimiter=",", skiprows=1).T, 4),
        ("engel", np.loadtxt("data/engel.csv", delimiter=",", skiprows=1).T, 3),
        ("five", problems.five(), 5),
        ("ripple", problems.ripple(), 7),
    ):
        x, answers = X.ravel(), []
        for job in (ours, *jobs.values()):
            run = (measure if job is ours else at_its_best)(
                partial(job, x, y, kinks), partial(job, x[::5], y[::5], 1)
            )
            answers.append((run.seconds, run.value))
        (seconds, best), *others = answers + ([segmented(x, y, kinks)] if has_r else [])
        least = error(x, y, best)
        cells = (
            f"{error(x, y, found) / least - 1:+.1e} in {time:.2f} s" if len(found) else "no fit"
            for time, found in others
        )
        yield name, kinks, f"{least:.10g}", f"{seconds:.3f}", *cells
