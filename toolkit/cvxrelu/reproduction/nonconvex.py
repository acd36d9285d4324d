"""Reproduce Pieper and Petrosyan, *Nonconvex penalization for sparse neural networks*."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from matplotlib.axes import Axes

from cvxrelu import penalties, plot
from cvxrelu.core import Result
from cvxrelu.experiments import problems
from cvxrelu.fitting.fit import fit
from cvxrelu.fitting.result import FitResult
from cvxrelu.functions import cone_measure
from cvxrelu.plot import plane, style
from cvxrelu.reproduction.exhibit import CODE, Exhibit, Row, panels

# For each problem and gamma, the tuple holds the width and the RMSE that the paper prints, and the objective
# that a run of the authors' code reaches, evaluated with the exact ReLU.
PUBLISHED = {
    "ripple": {
        1e-4: (130, 4.46e-3, 2.5641549e-4),
        1e-3: (71, 4.45e-3, 2.5603184e-4),
        1e-2: (37, 4.31e-3, 2.5183847e-4),
        0.1: (20, 3.84e-3, 2.2722365e-4),
        1: (18, 3.51e-3, 1.8233536e-4),
    },
    "cone": {
        1e-3: (75, 1.91e-4, 3.1568299e-5),
        0.025: (60, 1.89e-4, 3.1547162e-5),
        0.125: (43, 2.05e-4, 3.1396655e-5),
        0.625: (27, 3.58e-4, 3.0535393e-5),
        3.125: (18, 6.38e-4, 2.6878316e-5),
    },
}
_APEX = (0.1, 0.1)
_LOCAL_MINIMA_NOTE = (
    "Each fit is a local minimum, so widths and errors differ between solvers. Compare the objectives: "
    "a lower one can come with a larger error. The paper starts each gamma from the one before; "
    "these are default fits."
)
_measure_by_angle = partial(plot.measure, against="angle")


@cache
def solved(problem: str, gamma: float) -> FitResult:
    """Fit the named test problem with the paper's penalty (18), which is the l1 penalty at gamma 0."""
    X, y = getattr(problems, problem)()
    tol = 1e-8 if X.ndim == 1 and not gamma else 1e-6
    # The cusp has too many rows for a global proof within the default budget.
    alpha, budget = (1e-4, 1e10) if problem == "cusp" else (1e-5, 1e9)
    return fit(X, y, alpha, penalty="mixed_log", gamma=gamma, tol=tol, proof_budget=budget)


def figure_2() -> Exhibit:
    """Draw four penalties and their derivatives, and check what the paper claims about each."""
    figure, (left, right) = panels(1, 2)
    t, rows = np.linspace(0, 5, 400), []
    claims = {"l1": ("yes", "no"), "log": ("yes", "yes"), "mcp": ("no", "yes"), "scad": ("no", "no")}
    line_styles = zip(("-", "--", "-.", ":"), (style.LINE, style.MARK, style.LIMIT, style.LINE), strict=True)
    for (name, (grows, is_concave)), (dashes, color) in zip(claims.items(), line_styles, strict=True):
        phi = penalties.resolve(name, None, 1.0)
        left.plot(t, phi.value(t), dashes, color=color, label=name)
        right.plot(t, phi.derivative(t), dashes, color=color, label=name)
        rows += [
            Row(f"{name} keeps growing", "yes" if phi.derivative(np.array([1e9]))[0] > 0 else "no", grows),
            Row(
                f"{name} is strongly concave at 0",
                "yes" if phi.second_derivative(t)[0] < 0 else "no",
                is_concave,
            ),
        ]
    style.label(left, "The penalties, at gamma 1", "size of the outer weight", "phi")
    style.label(right, "Their derivatives", "size of the outer weight", "phi'")
    return Exhibit("Figure 2: the penalties", figure, rows)


def figure_3() -> Exhibit:
    """Compare the l1 fit of the ripple with a concave fit."""
    convex = solved("ripple", 0)
    gap = Row("l1: objective less its bound", convex.objective - convex.lower_bound, 2e-9, ".0e")
    return _two_fits(
        "Figure 3: the ripple", "ripple", (0, 1), (_measure_by_angle, plot.fit), _LOCAL_MINIMA_NOTE, [gap]
    )


def figure_6() -> Exhibit:
    """Show how the nodes of two fits of the cone gather on the great circle of its exact measure."""
    gammas, rows = (1e-3, 3.125), []
    for gamma in gammas:
        network = solved("cone", gamma).solution
        distances = np.abs(network.nodes @ [*_APEX, 1]) / np.linalg.norm([*_APEX, 1])
        share = np.average(distances < 0.02, weights=np.abs(network.outer))
        rows.append(
            Row(f"{_penalty_label(gamma)}: weight within 0.02 of the great circle", float(share), form=".1%")
        )
    title = "Figure 6: nodes and the dual variable on the cone"
    note = "The great circle is a . apex + b = 0. The paper prints a . apex = b."
    return _two_fits(title, "cone", gammas, (_nodes_on_circle, plot.dual), note, rows)


def _penalty_label(gamma: float) -> str:
    return f"gamma {gamma:g}" if gamma else "l1"


def _rows(problem: str, gamma: float) -> list[Row]:
    """Return the rows that compare one fit with the paper's."""
    result, name = solved(problem, gamma), _penalty_label(gamma)
    width, rmse, objective = PUBLISHED.get(problem, {}).get(gamma, (None, None, None))
    return [
        Row(f"{name}: width", result.network.width, width),
        Row(f"{name}: RMSE", result.rmse, rmse, ".2e"),
        Row(f"{name}: objective", result.objective, objective, ".7e", CODE),
        Row(f"{name}: status", str(result.status)),
        Row(f"{name}: proven global gap{' (loose)' * result.has_loose_bound}", result.gap, form=".1e"),
    ]


def _two_fits(
    title: str,
    problem: str,
    gammas: tuple[float, float],
    plots: Sequence[Callable[[Result, Axes], Axes]],
    note: str = "",
    extra_rows: Sequence[Row] = (),
) -> Exhibit:
    """Return an exhibit that compares the fits for two gammas, with a column of `plots` for each."""
    figure, axes = panels(2, 2)
    for gamma, column in zip(gammas, axes.T, strict=True):
        for draw, ax in zip(plots, column, strict=True):
            draw(solved(problem, gamma), ax).title.set_text(f"{_penalty_label(gamma)}\n{ax.get_title()}")
    rows = [row for gamma in gammas for row in _rows(problem, gamma)]
    return Exhibit(title, figure, [*rows, *extra_rows], [solved(problem, gamma) for gamma in gammas], note)


def _nodes_on_circle(result: Result, ax: Axes) -> Axes:
    """Draw the nodes over the great circle on which the cone's exact measure lies."""
    places = plane.stereographic(cone_measure(_APEX))
    ax.plot(*places.T, color=style.DATA, linewidth=1, zorder=0, label="great circle")
    return plot.nodes(result, ax)


def _table(title: str, problem: str, note: str) -> Exhibit:
    """Return one of the paper's tables, with plots of the width and the error against gamma."""
    published = PUBLISHED[problem]
    results = [solved(problem, gamma) for gamma in published]
    figure, axes = panels(1, 2)
    widths, errors, _ = zip(*published.values(), strict=True)
    ours = [result.network.width for result in results], [result.rmse for result in results]
    for ax, name, own, theirs in zip(axes, ("width", "RMSE"), ours, (widths, errors), strict=True):
        ax.semilogx(list(published), own, "D-", color=style.MARK, label="ours")
        ax.semilogx(list(published), theirs, "o--", color=style.LINE, fillstyle="none", label="paper")
        ax.set_ylim(0, 1.08 * ax.dataLim.ymax)
        style.label(ax, f"The {name} of the local minimum", "gamma", name)
    rows = [row for gamma in published for row in _rows(problem, gamma)]
    return Exhibit(title, figure, rows, results, note)


EXHIBITS = {
    "figure-1": lambda: _two_fits(
        "Figure 1: a noisy cusp",
        "cusp",
        (0, 1),
        (plot.measure, plot.fit),
        "The noise is another draw than the paper's. Its text does not give gamma.",
    ),
    "figure-2": figure_2,
    "figure-3": figure_3,
    "table-1": lambda: _table("Table 1: the ripple, by gamma", "ripple", _LOCAL_MINIMA_NOTE),
    "figure-4": lambda: _two_fits(
        "Figure 4: nodes and the dual variable on the ripple",
        "ripple",
        (1e-4, 1),
        (_measure_by_angle, plot.dual),
        "The paper's text does not say which two gammas it draws. These are the ends of its table 1.",
    ),
    "figure-5": lambda: _two_fits("Figure 5: the saddle", "saddle", (0, 5), (plot.nodes, plot.surface)),
    "table-2": lambda: _table(
        "Table 2: the cone, by gamma",
        "cone",
        f"{_LOCAL_MINIMA_NOTE} The caption names the log penalty, but the authors' code uses the mixed one, "
        "as is done here. That code does not reach the paper's errors at large gamma either: it gives "
        "1.5e-3 at 3.125.",
    ),
    "figure-6": figure_6,
}
