"""How often the intervals of breakpoints hold the truth, and how often its test and its choice raise a false alarm."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.signal import lfilter
from scipy.special import expit

import cvxrelu as cr
from benchmarks.measuring import Table
from cvxrelu.core.notices import quietly
from cvxrelu.numerics import Floats
from cvxrelu.segmented.inference.intervals import Intervals

DRAWS = 1000
_PEER_DRAWS = 200
_BAND = np.linspace(0, 1, 21)


class Setting(NamedTuple):
    """A broken line through `heights` at `knots` on even points of [0, 1], and how its data are drawn."""

    knots: list[float]
    heights: list[float]
    rows: int = 100
    noise: float = 0.1
    rho: float = 0.0
    covariate: float = 0.0
    loss: str = "squared"
    overdispersed: bool = False

    def draw(self, seed: int) -> tuple[Floats, Floats, dict[str, Any]]:
        """Return x, y and the options of `breakpoints`. The covariate has mean 0, and rises with x."""
        rng, x = np.random.default_rng(seed), np.linspace(0, 1, self.rows)
        values, options = np.interp(x, self.knots, self.heights), dict[str, Any](loss=self.loss)
        if self.covariate:
            z = x + 0.5 * rng.normal(size=self.rows)
            values, options["covariates"] = values + self.covariate * (z - z.mean()), z
        if self.loss == "logistic":
            return (
                x,
                rng.binomial(50, expit(values)) / 50,
                options | {"sample_weight": np.full(self.rows, 50)},
            )
        if self.loss == "poisson":
            exposure = rng.uniform(0.5, 2, self.rows)
            means = exposure * np.exp(values)
            means = rng.gamma(means / 2, 2) if self.overdispersed else means  # three times the variance
            return x, rng.poisson(means) / exposure, options | {"sample_weight": exposure}
        shocks = rng.normal(size=self.rows) * np.append(1, np.full(self.rows - 1, np.sqrt(1 - self.rho**2)))
        options |= {"noise": "ar1"} if self.rho else {}
        return x, values + self.noise * lfilter([1], [1, -self.rho], shocks), options


HINGE, LINE = ([0, 0.5, 1], [0, 0, 0.5]), ([0.0, 1], [0, 0.5])
SETTINGS = {
    "one kink": Setting(*HINGE),
    "three kinks": Setting([0, 0.25, 0.5, 0.75, 1], [0, 0.6, 0, 0.6, 0.3], rows=200),
    "a covariate": Setting(*HINGE, covariate=0.3),
    "Poisson": Setting([0, 0.5, 1], [3, 4, 3.5], loss="poisson"),
    "Poisson, overdispersed": Setting([0, 0.5, 1], [3, 4, 3.5], loss="poisson", overdispersed=True),
    "logistic": Setting([0, 0.5, 1], [-1, 0.5, 0], loss="logistic"),
    "a weak kink": Setting([0, 0.5, 1], [0, 0, 0.15]),
    "AR(1) at 0.6": Setting(*HINGE, rho=0.6),
}
LINES = {
    "a line": Setting(*LINE),
    "a line and a covariate": Setting(*LINE, covariate=0.3),
    "a line, Poisson": Setting([0, 1], [3, 4], loss="poisson"),
    "a line, AR(1) at 0.6": Setting(*LINE, rho=0.6),
}


def covers(setting: Setting, seed: int) -> Floats:
    """Return the shares of the kinks, the slopes and the band that are covered, and the first two's mean widths."""
    x, y, options = setting.draw(seed)
    with quietly():
        found = Intervals(cr.breakpoints(x, y, len(setting.knots) - 2, **options))
    table = np.array([each.numbers[1:] for each in found.table()[: 2 * len(setting.knots) - 3]])
    return _scores(setting, table, np.transpose(found.band(_BAND)))


def _scores(setting: Setting, table: Floats, band: Floats) -> Floats:
    knots, heights = np.array(setting.knots), setting.heights
    limits = *np.split(table, [len(knots) - 2]), band
    truths = knots[1:-1], np.diff(heights) / np.diff(knots), np.interp(_BAND, knots, heights)
    shares = [
        np.mean((each[:, 0] <= truth) & (truth <= each[:, 1]))
        for each, truth in zip(limits, truths, strict=True)
    ]
    return np.array([*shares, *(np.diff(each).mean() for each in limits[:2])])


def _peer_covers(setting: Setting, seed: int) -> Floats:
    from piecewise_regression import Fit

    (x, y, _), count = setting.draw(seed), len(setting.knots) - 2
    np.random.seed(seed)  # noqa: NPY002 - it draws from the global generator
    if not (estimates := Fit(x, y, n_breakpoints=count, n_boot=10).get_results()["estimates"]):
        return np.full(5, np.nan)
    names = [
        f"{name}{n + 1}" for name, size in (("breakpoint", count), ("alpha", count + 1)) for n in range(size)
    ]
    return _scores(
        setting, np.array([estimates[name]["confidence_interval"] for name in names]), np.zeros((21, 2))
    )


def rejects(setting: Setting, seed: int) -> bool:
    """Return whether the test rejects at 5%."""
    x, y, options = setting.draw(seed)
    return cr.breakpoints(x, y, 0, **options).test_no_kink(draws=999, seed=seed).p_value <= 0.05


def alarms(seed: int) -> tuple[bool, bool, bool]:
    """For a line with correlation 0.8: whether kinks are found with noise="ar1", and without it, and if that warns."""
    x, y, options = Setting(*LINE, rows=144, rho=0.8).draw(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = [bool(cr.breakpoints(x, y, **each).network.width) for each in (options, {})]
    return found[0], found[1], any(each.category is cr.CorrelationWarning for each in caught)


def _many(function: Callable[..., Any], *given: Setting, draws: int = DRAWS) -> Floats:
    return np.array(
        Parallel(n_jobs=-1)(delayed(function)(*given, seed) for seed in range(draws)), dtype=float
    )


def table() -> Table:
    yield (
        "setting",
        "kinks",
        "slopes",
        "band",
        "width of a kink",
        "of a slope",
        "piecewise-regression: kinks, slopes; widths",
    )
    for name, setting in SETTINGS.items():
        ours, peer = _many(covers, setting).mean(axis=0), ""
        if setting.loss == "squared" and not setting.covariate:
            theirs = np.nanmean(_many(_peer_covers, setting, draws=_PEER_DRAWS), axis=0)
            peer = f"{theirs[0]:.1%}, {theirs[1]:.1%}; {theirs[3]:.3f}, {theirs[4]:.2f}"
        yield name, *(f"{share:.1%}" for share in ours[:3]), f"{ours[3]:.3f}", f"{ours[4]:.2f}", peer


def false_alarms() -> Table:
    yield "event", "share of the draws"
    for name, setting in LINES.items():
        yield f"the test rejects {name}", f"{_many(rejects, setting).mean():.1%}"
    allowed, ignored, warned = _many(alarms).T
    yield 'a line with correlation 0.8 gets kinks, with `noise="ar1"`', f"{allowed.mean():.1%}"
    yield "the same without it", f"{ignored.mean():.1%}"
    yield "of those, the share that warns", f"{warned[ignored > 0].mean():.1%}"
