"""Plots for the networks of one input in a `Problem`, which has no data of its own."""

import numpy as np
from matplotlib.axes import Axes

from cvxrelu.core import kink_positions, views
from cvxrelu.modelling.result import ModelResult
from cvxrelu.numerics import Floats, row_norms
from cvxrelu.oracles import Dual
from cvxrelu.oracles.pieces import Polynomials
from cvxrelu.plot import style

_DASHES = ("-", "--", "-.", ":")


def graphs(result: ModelResult, ax: Axes | None) -> Axes:
    """Draw every output of every network of one input, over the range in which the problem evaluates it."""
    # This call refuses a result whose first network has several inputs.
    style.input_name(result)
    ax, curves = style.axes(ax), []
    for number, (network, probes) in enumerate(
        zip((result.solution, *result.others), result.probes, strict=True), 1
    ):
        if network.n_inputs == 1:
            ends = probes[:, 0].min(), probes[:, 0].max()
            kinks = views.inner_kinks(network, *ends)
            x = np.union1d(np.linspace(*ends, 400 if network.activation.degree > 1 else 2), kinks)
            name = f"network {number}" if result.others else "network"
            columns = network(x).reshape(len(x), -1).T
            curves += [
                (f"{name}[{n}]" if len(columns) > 1 else name, x, y, np.isin(x, kinks))
                for n, y in enumerate(columns)
            ]
    for index, (name, x, y, _) in enumerate(curves):
        ax.plot(x, y, _DASHES[index % len(_DASHES)], color=style.LINE, linewidth=1.3, label=name)
    kinks, heights = np.hstack([(x[is_kink], y[is_kink]) for _, x, y, is_kink in curves])
    style.marks(ax, kinks, heights, "kinks")
    return style.label(ax, "The networks" if result.others else style.headline(result), "x", "f(x)")


def dual(result: ModelResult, ax: Axes | None) -> Axes:
    """Draw p over the marginal cost of the norm against the kink, for each orientation of a neuron."""
    ax, (start, end), activation = style.axes(ax), result.data.span, result.settings.activation
    polynomials = Polynomials(
        Dual.of_masses(result.probes[0]), start, end, result.settings.penalize_bias, activation
    )

    def p(kinks: Floats, faces_left: object) -> Floats:
        t = kinks - polynomials.centre
        pieces = polynomials.points.searchsorted(t) + (len(polynomials.points) + 1) * np.asarray(faces_left)
        values = polynomials.p(pieces, t)
        return values[:, 0] if values.shape[1] == 1 else row_norms(values)

    neuron_kinks = kink_positions(result.solution.nodes)
    inside = (neuron_kinks >= start) & (neuron_kinks <= end)
    x = np.union1d(np.linspace(start, end, 2001), neuron_kinks[inside])
    orientations_agree = result.settings.skip and activation.odd is not None
    for left, name in enumerate(["p"] if orientations_agree else ["p, facing right", "p, facing left"]):
        ax.plot(x, p(x, left), _DASHES[2 * left], color=style.LINE, linewidth=1, label=name)
    ax.hlines([-1, 1], start, end, color=style.LIMIT, linestyles="--", linewidth=1, label="limits")
    style.marks(
        ax, neuron_kinks[inside], p(neuron_kinks[inside], result.solution.inner[inside, 0] < 0), "neurons"
    )
    return style.label(ax, "The dual variable", "kink", "p over the price of the norm")
