"""Plots for one input: the fit, the measure and the dual variable."""

import numpy as np
from matplotlib.axes import Axes

from cvxrelu.core import Network, Result, kink_positions
from cvxrelu.core.views import inner_kinks
from cvxrelu.fitting.result import FitResult
from cvxrelu.losses import Loss
from cvxrelu.numerics import Floats, checks
from cvxrelu.plot import style


def graph(result: Result, ax: Axes | None, output: int = 0) -> Axes:
    """Draw the data of one input, the network and its kinks, and any refitted network."""
    name = style.input_name(result)
    ax, x, network = style.axes(ax), result.data.inputs[:, 0], result.network
    kinks = inner_kinks(network, x.min(), x.max())
    loss = result.settings.loss_kind
    curved = loss.response is not Loss.response or network.activation.degree > 1

    def heights(drawn: Network, places: Floats) -> Floats:
        return style.one_output(result, result.response(drawn(places)), output)

    def draw(drawn: Network, line: str, color: str, label: str) -> None:
        places = np.union1d(
            np.linspace(x.min(), x.max(), 400 if curved else 2), inner_kinks(drawn, x.min(), x.max())
        )
        ax.plot(places, heights(drawn, places), line, color=color, linewidth=1.3, label=label)

    style.scatter(ax, x, style.one_output(result, loss.observed(result.data.targets), output))
    draw(network, "-", style.LINE, "network")
    if result.final_network is not network:
        draw(result.final_network, "--", style.LIMIT, "refitted")
    style.marks(ax, kinks, heights(network, kinks), "kinks")
    style.date_axis(result, ax)
    target = "log of " * result.data.log + style.target_name(result, output)
    return style.label(ax, style.headline(result), name, target)


@style.of_network
def measure(result: Result, ax: Axes | None = None, *, against: str = "kink") -> Axes:
    """Draw each outer weight, in the problem's units, against the position of its neuron.

    `against` is "kink" for the position of the kink, or "angle" for the angle of the node. With "kink", a
    neuron whose kink lies beyond the data is drawn at the edge of the data.
    """
    by_kink = checks.one_of(against, "against", ("kink", "angle")) == "kink"
    name = style.input_name(result)
    ax, weights, x = style.axes(ax), style.value_or_norm(result.solution.outer), result.data.inputs[:, 0]
    a, kinks = result.network.inner[:, 0], kink_positions(result.network.nodes)
    outside = (kinks < x.min() - 1e-9 * np.ptp(x)) | (kinks > x.max() + 1e-9 * np.ptp(x))
    positions = kinks.clip(x.min(), x.max()) if by_kink else _angles(result.solution)
    ax.axhline(0, color=style.DATA, linewidth=0.8)
    ax.vlines(positions, 0, weights, color=style.LINE, linewidth=0.6)
    groups = (
        ("faces right", ">", style.MARK, ~outside & (a > 0)),
        ("faces left", "<", style.LIMIT, ~outside & (a < 0)),
        ("kink beyond the data", "s", style.LINE, outside),
    )
    for orientation, marker, color, which in groups:
        if which.any():
            size = style.marker_size(len(weights)) + 1
            ax.plot(positions[which], weights[which], marker, color=color, markersize=size, label=orientation)
    if by_kink:
        ax.update_datalim([(x.min(), 0), (x.max(), 0)])
        ax.autoscale_view()
        style.date_axis(result, ax)
    else:
        _angle_axis(ax)
    return style.label(
        ax, "The measure", f"kink ({name})" if by_kink else "angle of the node", "outer weight"
    )


def dual(result: FitResult, ax: Axes | None = None) -> Axes:
    """Draw the dual variable p of a fit against the angle of the node, between -alpha and alpha."""
    ax, (inputs, q), alpha = style.axes(ax), style.dual_terms(result), result.alpha
    x, neuron_angles, activation = inputs[:, 0], _angles(result.solution), result.settings.activation
    # p is not smooth at the nodes whose kink is a data point, so the grid includes a sample of those.
    data_angles = np.arctan(-np.unique(x)[:: 1 + len(x) // 2000])
    angles = np.sort(
        np.concatenate(
            [
                np.linspace(-np.pi, np.pi, 1501),
                data_angles,
                data_angles - np.copysign(np.pi, data_angles),
                neuron_angles,
            ]
        )
    )

    def p(angle: Floats) -> Floats:
        # The sum p(a, b) = sum_k q_k sigma(a x_k + b) is itself a network, whose input is b / |a|.
        right, left = (Network(np.ones(len(x)), side * x, q, activation=activation) for side in (1, -1))
        a = np.cos(angle)
        offset = np.sin(angle) / np.abs(a)
        # With free biases the nodes have |a| = 1, and p is drawn as constant for kinks beyond the data.
        if not result.settings.penalize_bias:
            a, offset = np.sign(a), offset.clip(-np.abs(x).max(), np.abs(x).max())
        return np.asarray(
            np.abs(a) ** activation.degree
            * np.where(a > 0, style.value_or_norm(right(offset)), style.value_or_norm(left(offset)))
        )

    ax.plot(angles, p(angles), color=style.LINE, linewidth=1, label="p")
    ax.hlines([-alpha, alpha], -np.pi, np.pi, color=style.LIMIT, linestyles="--", linewidth=1, label="±alpha")
    style.marks(ax, neuron_angles, p(neuron_angles), "neurons")
    _angle_axis(ax)
    return style.label(ax, "The dual variable", "angle of the node", "p")


def _angles(network: Network) -> Floats:
    """Return the angle t of each node (a, b), which is a multiple of (cos t, sin t)."""
    return np.asarray(np.arctan2(network.bias, network.inner[:, 0]))


def _angle_axis(ax: Axes) -> None:
    ax.set_xlim(-np.pi, np.pi)
    ax.set_xticks(np.pi * np.array([-1, -0.5, 0, 0.5, 1]), ["-π", "-π/2", "0", "π/2", "π"])
