"""Reproduce Boursier and Flammarion, *Penalising the biases in norm regularisation enforces sparsity*."""

import numpy as np
from scipy.stats import chi2_contingency

from cvxrelu import interpolation, plot
from cvxrelu.core import kink_positions
from cvxrelu.experiments import gradient_descent, main_kinks, problems
from cvxrelu.fitting.fit import fit
from cvxrelu.numerics import Floats
from cvxrelu.plot import style
from cvxrelu.reproduction.exhibit import CODE, Exhibit, Row, panels

# Gradient descent takes this many steps with penalised biases, and twice as many with free biases.
STEPS = 400_000
DRAWS = 10_000
# These are the numbers of draws, out of 10,000, in which the authors' dynamic program found 17, 18, ..., 25,
# and 26 or more kinks.
_PUBLISHED_COUNTS = (10, 123, 771, 2126, 2914, 2350, 1192, 397, 95, 22)
_MIN_COST_OF_SIX_POINTS = 4.323781
_ROUNDING_NOTE = "The points are the paper's to three decimals."


def figure_1() -> Exhibit:
    """Show one step of the dynamic program, from the best slope at point 3 to each slope at point 4."""
    x, y = problems.six_points()
    table, (x0, x1), (y0, y1) = interpolation.cost_to_go(x, y), x[2:4], y[2:4]
    slope, next_slopes, chord = table.slopes[1, table.best[1]], table.slopes[2], (y1 - y0) / (x1 - x0)
    u, v = chord - slope, next_slopes - chord
    kinks, totals = (u * x0 + v * x1) / (u + v), np.hypot(u * x0 + v * x1, u + v) + table.costs[2]
    best = int(totals.argmin())

    def broken_line(index: int) -> tuple[Floats, Floats]:
        """Return the vertices of the line with one kink that reaches point 4 at `next_slopes[index]`."""
        vertices = np.array([x0 - 0.1, kinks[index], x1 + 0.1])
        return vertices, np.append(y0 + slope * (vertices[:2] - x0), y1 + next_slopes[index] * 0.1)

    figure, (left, right) = panels(1, 2)
    for index in range(0, len(next_slopes), 20):
        left.plot(
            *broken_line(index), "--", color=style.LIMIT, linewidth=0.8, label="" if index else "other slopes"
        )
    left.plot(*broken_line(best), "D-", color=style.LINE, markevery=[1], linewidth=2, label="the cheapest")
    style.scatter(left, x[2:4], y[2:4])
    style.label(left, f"Leaving the left point at slope {slope:.2f}, with one kink", "x", "y")
    right.plot(next_slopes, totals, color=style.LINE)
    style.marks(right, next_slopes[[best]], totals[[best]], "least")
    style.label(
        right, "That kink's cost, plus the least of all further right", "slope at the right point", "cost"
    )
    rows = [
        Row("least sum in this step", float(totals[best]), form=".6f"),
        Row("the program's cost to go there", float(table.costs[1, table.best[1]]), form=".6f"),
        Row("its whole cost, on 101 slopes", table.total, _MIN_COST_OF_SIX_POINTS, ".6f", CODE),
    ]
    note = "The paper's figure is a sketch. This one is computed, on the six points of its figure 4."
    return Exhibit("Figure 1: one step of the dynamic program", figure, rows, note=note)


def figure_2() -> Exhibit:
    """Show how the eleven points split into convex, affine and concave parts."""
    x, y = problems.eleven_points()
    result, (figure, ax) = interpolation.interpolate(x, y), panels(1, 1)
    plot.partition(result, ax)
    report = interpolation.sparsity_report(x, y)
    rows = [
        Row("parts", ", ".join(f"{part.shape} {part.length}" for part in report.parts)),
        Row("Assumption 1 holds", "yes" if report.assumption_1 else "no", "yes"),
        Row("fewest kinks", report.fewest, 4),
    ]
    return Exhibit("Figure 2: convex, affine and concave parts", figure, rows, [result], _ROUNDING_NOTE)


def figure_4() -> Exhibit:
    """Compare the interpolator of minimum norm with the sparsest one, on the six points."""
    x, y = problems.six_points()
    result, sparsest = interpolation.interpolate(x, y), interpolation.sparsest_interpolator(x, y)
    figure, (left, right) = panels(1, 2)
    vertices = np.sort(np.concatenate([x, sparsest.kinks, result.network.kinks]))
    left.plot(vertices, sparsest(vertices), "--", color=style.LIMIT, label="sparsest")
    left.plot(
        sparsest.kinks, sparsest(sparsest.kinks), "s", color=style.LIMIT, fillstyle="none", label="its kinks"
    )
    plot.fit(result, left).title.set_text("The network of least norm, and the sparsest")
    right.plot(vertices, result.network(vertices) - sparsest(vertices), color=style.LINE)
    style.scatter(right, x, 0 * x)
    style.label(right, "Their difference", "x", "least norm less sparsest")
    rows = [
        Row("least norm: kinks", result.network.width, 3),
        Row("least norm: cost", result.objective, _MIN_COST_OF_SIX_POINTS, ".6f", CODE),
        Row("sparsest: kinks", sparsest.width, 2),
        Row("sparsest: cost", interpolation.representational_cost(sparsest), form=".6f"),
    ]
    return Exhibit("Figure 4: the least norm is not the sparsest", figure, rows, [result])


def figure_5() -> Exhibit:
    """Show the interpolator of minimum norm through the eleven points."""
    x, y = problems.eleven_points()
    result, (figure, ax) = interpolation.interpolate(x, y), panels(1, 1)
    plot.interpolator(result, ax)
    rows = [
        Row("kinks", result.network.width, 4),
        Row("kinks of the broken line through the points", interpolation.piecewise_linear(x, y).width),
        Row("cost", result.objective, form=".6f"),
        Row("cost by the dynamic program, on 101 slopes", interpolation.cost_to_go(x, y).total, form=".6f"),
    ]
    return Exhibit("Figure 5: the minimum-norm interpolator", figure, rows, [result], _ROUNDING_NOTE)


def convex_points() -> Exhibit:
    """Count the kinks of minimum-norm interpolators of random convex data, beside the authors' counts."""
    rng = np.random.default_rng(0)
    found = [interpolation.sparsity_report(*problems.convex_points(rng)).kinks for _ in range(DRAWS)]
    kinks = 17 + np.arange(len(_PUBLISHED_COUNTS))
    counts = np.bincount(np.minimum(found, kinks[-1]), minlength=kinks[-1] + 1)[kinks]
    names = [f"{count}{'+' * int(count == kinks[-1])}" for count in kinks]
    figure, ax = panels(1, 1)
    ax.bar(kinks - 0.2, counts, 0.4, color=style.MARK, label="ours")
    ax.bar(kinks + 0.2, _PUBLISHED_COUNTS, 0.4, color="white", edgecolor=style.LINE, hatch="//", label=CODE)
    ax.set_xticks(kinks, names)
    style.label(ax, "Kinks of the least norm, where 17 would do", "kinks", f"draws of {DRAWS:,}")
    rows = [
        Row(f"draws with {name} kinks", int(ours), theirs, source=CODE)
        for name, ours, theirs in zip(names, counts, _PUBLISHED_COUNTS, strict=True)
    ]
    rows.append(
        Row(
            "p-value that both have one law",
            float(chi2_contingency([counts, _PUBLISHED_COUNTS]).pvalue),
            form=".2f",
        )
    )
    note = "The draws are not the authors', so the counts agree only as two samples do."
    return Exhibit("35 random convex points", figure, rows, note=note)


def _gradient_descents(title: str, skip: bool) -> Exhibit:
    """Train by gradient descent with penalised and with free biases, and compare each with its bound."""
    x, y = problems.five_points()
    figure, axes = panels(2, 2, sharey="row")
    fine, rows, results = np.linspace(x[0] - 0.25, x[-1] + 0.25, 1000), [], []
    for penalised, (top, bottom) in zip((True, False), axes.T, strict=True):
        name = "biases penalised" if penalised else "biases free"
        steps = STEPS if penalised else 2 * STEPS
        training = gradient_descent(x, y, penalize_bias=penalised, skip=skip, steps=steps)
        results.append(fit(x, y, 5e-4, penalize_bias=penalised, skip=skip))
        network = training.network
        top.plot(fine, network(fine), color=style.LINE, linewidth=1.3, label="network")
        style.scatter(top, x, y)
        style.label(top, f"{name.capitalize()}, after {steps:,} steps", "x", "y")
        kinks = kink_positions(network.nodes)
        shown = (kinks > fine[0]) & (kinks < fine[-1])
        bottom.axhline(0, color=style.DATA, linewidth=0.8)
        bottom.plot(kinks[shown], network.outer[shown], "D", color=style.MARK, markersize=3)
        bottom.set_xlim(top.get_xlim())
        style.label(bottom, "The neurons", "kink", "outer weight")
        excess = 1 - results[-1].lower_bound / training.objectives[-1]
        rows += [
            Row(f"{name}: kinks", len(main_kinks(network, x[0], x[-1])), 2 if penalised else "many"),
            Row(f"{name}: gap to the proven bound", float(excess), form=".1e"),
        ]
    note = (
        "Kinks are counted within the data, where a neuron changes the slope by more than 0.002; "
        "those closer than 0.02 count as one. The random start is not the paper's."
    )
    return Exhibit(title, figure, rows, results, note)


EXHIBITS = {
    "figure-1": figure_1,
    "figure-2": figure_2,
    "figure-3": lambda: _gradient_descents(
        "Figure 3: gradient descent, with and without a penalty on the biases", skip=False
    ),
    "figure-4": figure_4,
    "figure-5": figure_5,
    "figure-6": lambda: _gradient_descents("Figure 6: figure 3 with a skip connection", skip=True),
    "convex-points": convex_points,
}
