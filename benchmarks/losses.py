"""Each loss and a shape, against least squares on the same rows."""

import shutil
from functools import cache, partial
from typing import Any

import numpy as np

import cvxrelu as cr
from benchmarks.breakpoints import in_r
from benchmarks.measuring import Measured, Table, measure, target_row
from cvxrelu.numerics import Floats

ALPHA = 1e-3
TARGETS = {
    "increasing": 5,
    "huber": 8,
    "logistic": 8,
    "poisson": 8,
    "absolute": 15,
    "quantile": 15,
    "hinge": 15,
}

# Its residuals include a row for each change of slope, so their sum is the whole objective.
_RQSS = """
suppressMessages(library(quantreg)); data <- read.table(file("stdin"), col.names = c("x", "y"))
run <- function() rqss(y ~ qss(x, lambda = {weight}), data = data)
cat(sprintf("%.17g", c(min(replicate(3, system.time(run())[["elapsed"]])), sum(abs(resid(run()))) / nrow(data))))
"""


def problem(name: str, size: int) -> tuple[Floats, Floats, dict[str, Any]]:
    """Return a noisy curve, or labels or counts that follow it, and the options of `fit`."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(-1, 1, size))
    y = np.sin(3 * x) + x + 0.2 * rng.normal(size=size)
    labels, counts = 1.0 * (y + rng.normal(size=size) > 0), 1.0 * rng.poisson(np.exp(y))
    options: dict[str, Any] = {"increasing": {"shape": name}, "quantile": {"loss": cr.losses.Quantile(0.9)}}
    targets = {"logistic": labels, "hinge": labels, "poisson": counts}.get(name, y)
    return x, targets.astype(float), options.get(name, {"loss": name}) | {"skip": True}


def _fit(x: Floats, y: Floats, options: dict[str, Any]) -> Measured:
    warm_up = partial(cr.fit, x[:: len(x) // 1000 + 1], y[:: len(x) // 1000 + 1], ALPHA, loss="huber")
    return measure(partial(cr.fit, x, y, ALPHA, **options), warm_up)


@cache
def _run(name: str, size: int) -> Measured:
    return _fit(*problem(name, size))


def table() -> Table:
    yield (
        "fit",
        "seconds",
        "over least squares",
        "target",
        "1,000,000 rows: seconds",
        "growth",
        "bytes a row",
        "met",
    )
    plain = _run("squared", 100_000).seconds
    for name, target in {"squared": 1, **TARGETS}.items():
        small, large = _run(name, 100_000), _run(name, 1_000_000)
        ratio, growth, size = small.seconds / plain, large.seconds / small.seconds, large.peak_bytes / 1e6
        met = (
            ratio <= target
            and growth <= 13
            and size <= 800
            and small.value.status.proved
            and large.value.status.proved
        )
        cells = f"{small.seconds:.2f}", f"{ratio:.1f}", f"≤ {target}", f"{large.seconds:.1f}", f"{growth:.1f}"
        yield name, *cells, f"{size:.0f}", "yes" if met else "**no**"


def repeated() -> Table:
    """Rows of the table of targets: 6,000 rows that take 7 values of x and 2 of y."""
    x, y, _ = problem("logistic", 6000)
    rows, weights = np.unique(np.column_stack([(3 * x).round(), y]), axis=0, return_counts=True)
    for loss in ("logistic", "absolute"):
        options = {"loss": loss, "skip": True}
        each = _fit((3 * x).round(), y, options)
        merged = _fit(rows[:, 0], rows[:, 1], options | {"sample_weight": weights})
        times, ratio = f"{each.seconds:.3f} s, {merged.seconds:.3f} s", each.seconds / merged.seconds
        yield target_row(
            f"6,000 repeated rows over the merged ones, {loss}",
            times,
            ratio,
            "≤",
            2,
            each.value.status.proved,
        )


def beside_rqss() -> Table:
    """Likewise, the median of 10,000 rows. With free biases our penalty is its variation of the slope."""
    x, y, options = problem("absolute", 10_000)
    if shutil.which("Rscript") and len(theirs := in_r(_RQSS.format(weight=ALPHA * len(x)), x, y)):
        ours = _fit(x, y, options | {"penalize_bias": False})
        same = np.isclose(ours.value.objective, theirs[1], rtol=1e-4)
        times, sound = f"{theirs[0]:.2f} s, {ours.seconds:.2f} s", bool(same) and ours.value.status.proved
        yield target_row(
            "R's `rqss` over our median of 10,000 rows", times, theirs[0] / ours.seconds, "≥", 3, sound
        )
