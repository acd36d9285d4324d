"""Random models around a known network, in awkward units, and how many of them are solved and proved.

Each model is written once for any units. Its twin is the same model with the offset removed exactly and y at unit
scale, and with x at unit scale too if biases are free, since the problem then does not depend on the scale of x. A
claim is checked against the twin's answer, against the planted network, and against the constraints themselves.
"""

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

import cvxrelu as cr
from benchmarks.measuring import Table
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats

_CLASSES: tuple[dict[str, Any], ...] = (
    {"skip": True},
    {"skip": True, "penalize_bias": False},
    {"intercept": True},
    {"penalize_bias": False},
    {},
)
_TOL = 1e-6
# A model that needs more rounds than this counts as a miss.
_MAX_ROUNDS = 20


class Units(NamedTuple):
    """x is multiplied by `x`, y by `y` before `offset` is added, and the objective by `objective`."""

    x: float = 1.0
    y: float = 1.0
    offset: float = 0.0
    objective: float = 1.0


class Finding(NamedTuple):
    """How a model ended, and whether a check refuted its bound or its status."""

    status: str
    false_bound: bool
    unearned: bool


@dataclass(frozen=True)
class Planted:
    """One model, which its `seed` determines."""

    seed: int

    @property
    def options(self) -> dict[str, Any]:
        return _CLASSES[self.seed % len(_CLASSES)]

    @property
    def units(self) -> Units:
        rng = np.random.default_rng([self.seed, 1])
        x, y, objective = 10 ** rng.uniform(-4, 6, 3)
        offset = rng.choice([-1, 1]) * 10 ** rng.uniform(0, 9)
        # Without a free constant an offset would have to be paid for, and so would not be a change of units.
        return Units(x, y, offset if self.options else 0.0, objective)

    def problem(self, units: Units) -> tuple[cr.Problem, cr.NetworkVariable, cr.Network]:
        """Return the model in some units, its unknown, and the planted network, which meets its constraints."""
        rng, f = np.random.default_rng(self.seed), cr.NetworkVariable(1, **self.options)
        kinks, signs, outer = rng.uniform(-1, 1, 3), rng.choice([-1, 1], 3), rng.normal(size=3)
        known = cr.NetworkVariable(1)
        known.value = cr.Network(signs, -signs * kinks, outer)

        def level(values: Any, start: Any = 0, end: Any = None) -> Floats:
            """Return values, or integrals from start to end, as the awkward units round them."""
            own, exact = self.units, np.vectorize(Fraction)
            if end is None:
                return np.array(
                    (exact(own.offset + own.y * values) - Fraction(own.offset))
                    / Fraction(own.y)
                    * Fraction(units.y)
                    + Fraction(units.offset),
                    float,
                )
            widths = exact(own.x * end) - exact(own.x * start)
            areas = np.array(Fraction(own.offset) * widths + exact(own.y * own.x * values), float)
            plain = (exact(areas) - Fraction(own.offset) * widths) / (Fraction(own.y) * Fraction(own.x))
            return np.array(
                plain * Fraction(units.y) * Fraction(units.x) + Fraction(units.offset) * widths, float
            )

        x, points = np.linspace(-1, 1, 12) + rng.uniform(-0.05, 0.05, 12), rng.uniform(-1, 1, 3)
        edges, dense = np.sort(rng.uniform(-1, 1, 4)), np.append(kinks, [-1, 1])
        slopes, whole = known.value.gradient(np.append(kinks - 1e-9, 1)), f.on(-units.x, units.x)
        offered = [
            [f(units.x * x[::3]) == level(known(x[::3]).value)],
            [f.derivative(units.x * points) == units.y / units.x * known.derivative(points).value],
            [
                f.integral(units.x * edges[:-1], units.x * edges[1:])
                == level(known.integral(edges[:-1], edges[1:]).value, edges[:-1], edges[1:])
            ],
            [
                whole >= level(known(dense).value.min() - 0.02),
                whole <= level(known(dense).value.max() + 0.02),
            ],
            [cp.abs(whole.derivative()) <= units.y / units.x * (np.abs(slopes).max() + 0.02)],
        ]
        chosen, kind = rng.random(len(offered)) < 0.5, rng.integers(5)
        chosen[rng.integers(3)] = True
        errors = f(units.x * x) - level(known(x).value + 0.1 * rng.normal(size=len(x)))
        losses = (
            0,
            cp.norm1(errors),
            cp.norm(errors),
            cp.sum_squares(errors) / units.y,
            cp.sum(cp.huber(errors, 0.1 * units.y)) / units.y,
        )
        length = units.x / np.hypot(1, units.x * self.options.get("penalize_bias", True))
        objective = units.objective * (losses[kind] + 0.1 * length * f.norm())
        problem = cr.Problem(
            cp.Minimize(objective), [each for each, used in zip(offered, chosen, strict=True) if used]
        )
        planted = cr.Network(signs / units.x, -signs * kinks, units.y * outer, intercept=units.offset)
        return problem, f, planted

    def finding(self) -> Finding:
        """Solve the model and its twin, and check the claims."""
        units = self.units
        problem, f, planted = self.problem(units)
        # The data is rounded to this share of the scale of y, so the planted network meets it only that closely.
        rounding = 4 * UNIT_ROUNDOFF * abs(units.offset) / units.y
        f.value = planted
        ceiling = problem.objective.value + 1e3 * rounding * units.y * units.objective
        twin = self.problem(Units(units.x if self.options.get("penalize_bias", True) else 1.0))[0]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cr.ConvergenceWarning)
            problem.solve(tol=_TOL, max_rounds=_MAX_ROUNDS)
            twin.solve(tol=_TOL / 4, max_rounds=_MAX_ROUNDS)
        assert problem.bound is not None
        assert twin.bound is not None
        ceiling = min(ceiling, twin.value * units.y * units.objective)
        floor = twin.bound * units.y * units.objective
        slack = 1e-7 * ceiling + 1e-9 * units.y * units.objective
        within = floor - 10 * slack <= problem.value <= ceiling + 11 * slack
        earned = (
            within and self._miss(problem, f) <= 1e-6 + 100 * rounding
            if problem.status == "optimal"
            else True
        )
        named = problem.status in ("infeasible", "unbounded")
        return Finding(str(problem.status), problem.bound > ceiling + slack, named or not earned)

    def _miss(self, problem: cr.Problem, f: cr.NetworkVariable) -> float:
        """Return the largest violation at unit scale. Each interval is checked at many points."""
        units, worst = self.units, 0.0
        x = units.x * np.linspace(-1, 1, 20_001)
        for constraint in problem.constraints:
            (use,) = constraint.variables()
            size = units.y * units.x ** (
                ("integral" in use.name()) - ("derivative" in use.name() or "'" in use.name())
            )
            if use.value is not None:
                worst = max(worst, np.max(constraint.violation()) / size)
                continue
            values = (f.derivative(x) if "'" in use.name() else f(x)).value
            extremes = (cp.Constant(each) for each in (values.min(), values.max()))
            worst = max(
                worst, *(constraint.expr.tree_copy({id(use): each}).value / size for each in extremes)
            )
        return worst


def findings(seeds: Iterable[int]) -> list[Finding]:
    """Return what became of the models with these seeds."""
    return [Planted(seed).finding() for seed in seeds]


def table() -> Table:
    yield "models", "statuses", "optimal", "false bounds", "unearned statuses", "target", "met"
    found = findings(range(200))
    counts = Counter(each.status for each in found)
    false, unearned = sum(each.false_bound for each in found), sum(each.unearned for each in found)
    share, statuses = (
        counts["optimal"] / len(found),
        ", ".join(f"{n} {name}" for name, n in counts.most_common()),
    )
    yield (
        len(found),
        statuses,
        f"{share:.1%}",
        false,
        unearned,
        "≥ 97%, 0, 0",
        "yes" if share >= 0.97 and not false + unearned else "**no**",
    )
