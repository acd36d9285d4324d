"""How often the intervals of breakpoints hold the truth, and how often its test and its choice raise a false alarm."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.signal import lfilter
from scipy.special import expit, logit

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
    trials: int = 50
    unequal: bool = False
    heavy_tails: bool = False

    def draw(self, seed: int) -> tuple[Floats, Floats, dict[str, Any]]:
        """Return x, y and the options of `breakpoints`. The covariate has mean 0, and rises with x."""
        rng, x = np.random.default_rng(seed), np.linspace(0, 1, self.rows)
        values, options = np.interp(x, self.knots, self.heights), dict[str, Any](loss=self.loss)
        if self.covariate:
            z = x + 0.5 * rng.normal(size=self.rows)
            values, options["covariates"] = values + self.covariate * (z - z.mean()), z
        if self.loss == "logistic":
            extra = self.overdispersed * self.noise * rng.normal(size=self.rows)
            successes = rng.binomial(self.trials, expit(values + extra))
            return (
                x,
                np.asarray(successes, dtype=float),
                options | {"trials": np.full(self.rows, self.trials)},
            )
        if self.loss == "poisson":
            exposure = rng.uniform(0.5, 2, self.rows)
            means = exposure * np.exp(values + (self.noise * self._noise(rng, x) if self.rho else 0))
            # Overdispersed counts have three times the variance.
            means = rng.gamma(means / 2, 2) if self.overdispersed else means
            return x, np.asarray(rng.poisson(means), dtype=float), options | {"exposure": exposure}
        return x, values + self.noise * self._noise(rng, x), options

    def _noise(self, rng: np.random.Generator, x: Floats) -> Floats:
        shocks = rng.standard_t(3, self.rows) if self.heavy_tails else rng.normal(size=self.rows)
        shocks[1:] *= np.sqrt(1 - self.rho**2)
        return np.asarray(lfilter([1], [1, -self.rho], shocks) * (0.1 + 3 * x**3 if self.unequal else 1))


HINGE, LINE = ([0, 0.5, 1], [0, 0, 0.5]), ([0.0, 1], [0, 0.5])
_STEEP = ([0, 0.5, 1], [0.0, 0, 1])
# Each kind of noise has a setting with a real kink, and one with a straight line.
NOISES = {
    "independent": (Setting(*HINGE), Setting(*LINE)),
    "AR(1) at 0.7": (Setting(*_STEEP, rho=0.7), Setting(*LINE, rho=0.7)),
    "unequal": (Setting(*HINGE, unequal=True), Setting(*LINE, unequal=True)),
    "heavy tails": (Setting(*_STEEP, heavy_tails=True), Setting(*LINE, heavy_tails=True)),
    "sparse counts": (
        Setting([0, 0.5, 1], [-2, -2, 1], rows=200, loss="poisson"),
        Setting([0, 1], [-3, -3], rows=200, loss="poisson"),
    ),
    "overdispersed proportions": (
        Setting([0, 0.5, 1], [-2, -2, -1.6], 31, 0.03, loss="logistic", overdispersed=True, trials=100_000),
        Setting([0, 1], [-2, -1.4], 31, 0.03, loss="logistic", overdispersed=True, trials=100_000),
    ),
}
SETTINGS = {name: kinked for name, (kinked, _) in NOISES.items()} | {
    "a weak kink": Setting([0, 0.5, 1], [0, 0, 0.15]),
    "three kinks": Setting([0, 0.25, 0.5, 0.75, 1], [0, 0.6, 0, 0.6, 0.3], rows=200),
    "two close kinks": Setting([0, 0.48, 0.52, 1], [0, 0, 0.6, 0.6]),
    "a covariate": Setting(*HINGE, covariate=0.3),
    "overdispersed counts": Setting([0, 0.5, 1], [3, 4, 3.5], loss="poisson", overdispersed=True),
    "Huber loss, heavy tails": Setting(*_STEEP, heavy_tails=True, loss="huber"),
    "median, heavy tails": Setting(*_STEEP, heavy_tails=True, loss="quantile"),
}
LINES = {name: line for name, (_, line) in NOISES.items()} | {
    "correlated counts": Setting([0, 1], [3, 4], noise=0.3, rho=0.7, loss="poisson"),
}


def covers(setting: Setting, seed: int) -> Floats:
    """Return the shares of the kinks, the slopes and the band that are covered, and the first two's widths."""
    x, y, options = setting.draw(seed)
    # With another loss the proof takes far longer than finding the kink, and the intervals do not need it.
    options |= (
        {"proof_budget": 1e4 if setting.loss in ("poisson", "logistic") else 2e7}
        if setting.loss != "squared"
        else {}
    )
    with quietly():
        found = Intervals(cr.breakpoints(x, y, len(setting.knots) - 2, **options))
    table = np.array([each.numbers[1:] for each in found.table()[: 2 * len(setting.knots) - 3]])
    link = {"poisson": np.log, "logistic": logit}.get(setting.loss, np.asarray)
    with np.errstate(divide="ignore"):
        return _scores(setting, table, link(np.transpose(found.band(_BAND))))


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


def alarms(setting: Setting, seed: int) -> tuple[bool, bool]:
    """Return whether a straight line gets a kink or a jump, and whether the test rejects it at 5%."""
    x, y, options = setting.draw(seed)
    with quietly():
        result = cr.breakpoints(x, y, **options)
    return result.network.width > 0, result.test_no_kink(draws=399, seed=seed).p_value <= 0.05


def finds_step(seed: int) -> tuple[bool, bool, bool]:
    """Return whether a step of two deviations is chosen as one step, and its place and its size are covered."""
    x = np.arange(100.0)
    y = 2 * (x >= 50) + np.random.default_rng(seed).normal(size=100)
    chosen = cr.breakpoints(x, y)
    is_step = (chosen.settings.n_jumps, chosen.settings.flat) == (1, "all")
    place, size, *_ = Intervals(chosen if is_step else cr.breakpoints(x, y, n_jumps=1, flat="all")).table()
    return is_step, place.numbers[1] <= 49.5 <= place.numbers[2], size.numbers[1] <= 2 <= size.numbers[2]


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
        found, peer = _many(covers, setting), ""
        ours = np.append(found[:, :3].mean(axis=0), np.median(found[:, 3:], axis=0))
        if setting.loss == "squared" and not setting.covariate:
            found = _many(_peer_covers, setting, draws=_PEER_DRAWS)
            theirs = np.append(np.nanmean(found[:, :3], axis=0), np.nanmedian(found[:, 3:], axis=0))
            peer = f"{theirs[0]:.1%}, {theirs[1]:.1%}; {theirs[3]:.3f}, {theirs[4]:.2f}"
        yield name, *(f"{share:.1%}" for share in ours[:3]), f"{ours[3]:.3f}", f"{ours[4]:.2f}", peer


def false_alarms() -> Table:
    yield "noise", "gets a kink or jump", "the 5% test rejects"
    for name, setting in LINES.items():
        yield name, *(f"{share:.1%}" for share in _many(alarms, setting).mean(axis=0))


def steps() -> Table:
    yield "chosen as one step", "its place is covered", "its size is covered"
    yield tuple(f"{share:.1%}" for share in _many(finds_step).mean(axis=0))
