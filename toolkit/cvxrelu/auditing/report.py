"""The report that `audit` returns."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR
from enum import StrEnum

import numpy as np

from cvxrelu.auditing.diagnosis import Insertion
from cvxrelu.auditing.evidence import Evidence
from cvxrelu.auditing.movement import Movement
from cvxrelu.core import LocalCertificate, Network, Settings, Status, percent, relative_gap, rounded_down
from cvxrelu.core.document import encode_audit
from cvxrelu.core.views import short_list
from cvxrelu.io.files import write_bytes

# The file of an audit holds these attributes. The exact checker checks the first four.
_SAVED = ("verdict", "objective", "best_objective", "lower_bound", "tool", "problem", "notes")
_MAX_SHOWN_MOVES = 3
_MAX_SHOWN_NEURONS = 8
_MAX_SHOWN_COORDINATES = 4
# An excess over the optimum of this share or more is called noticeable.
_NOTICEABLE = 1e-2


class Verdict(StrEnum):
    """The answer to whether a network is within `tol` of the best network of any width."""

    WITHIN_TOLERANCE = "within tolerance"
    BETTER_POINT_FOUND = "better point found"
    UNDECIDED = "undecided"
    INFEASIBLE = "breaks a constraint"


def verdict_on(least: float, most: float, tol: float) -> Verdict:
    """Judge a feasible network whose relative distance from the optimum lies between `least` and `most`."""
    if most <= tol:
        return Verdict.WITHIN_TOLERANCE
    return Verdict.BETTER_POINT_FOUND if least > tol else Verdict.UNDECIDED


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit:
    """A report on how far a network is from the global optimum. `print` shows all of it.

    Attributes
    ----------
    network : Network
        The audited network, with its weights unchanged.
    objective : float
        The network's objective J, which does not depend on how the weights are balanced.
    lower_bound : float
        No network that the `problem` allows has a smaller J.
    best_objective : float
        The least J known, the audited network's included.
    better : Network or None
        The network that achieves `best_objective`, or None if the audited network does.
    own_objective : float or None
        The objective that the tool itself would report, on its own scale and without rebalancing.
    insertion : Insertion or None
        The most helpful single neuron that was found, in the caller's units.
    movement : Movement or None
        Where the nodes should move, if a local descent gains more than `tol`. It is in the caller's units.
    dead, duplicates
        Indices of the neurons that add nothing on the data, and groups of those that share a node.
    neurons_examined : bool
        Whether dead and duplicate neurons were looked for. Only the audit of a fit does so.
    local : LocalCertificate or None
        It is present for a concave penalty. Its `failures` are the conditions of Theorem 4 that fail.
    tool, problem, notes, settings
        Where the weights came from, and which problem was audited.
    status : Status
        The status of our own solve.
    estimated_gap : float or None
        Where our proof fell short, the excess that our search suggests. It is an estimate, and proves nothing.
    evidence : Evidence
        What `save` writes beside the figures.
    """

    network: Network
    objective: float
    lower_bound: float
    gap_floor: float
    best_objective: float
    better: Network | None
    own_objective: float | None = None
    insertion: Insertion | None = None
    movement: Movement | None = None
    dead: tuple[int, ...] = ()
    duplicates: tuple[tuple[int, ...], ...] = ()
    neurons_examined: bool = False
    local: LocalCertificate | None = None
    estimated_gap: float | None = None
    tool: str
    problem: str
    notes: tuple[str, ...]
    settings: Settings
    status: Status
    evidence: Evidence = field(compare=False)

    @property
    def gap(self) -> float:
        """The relative gap, (objective - lower_bound) / objective."""
        return relative_gap(self.objective, self.lower_bound, self.gap_floor)

    @property
    def suboptimality(self) -> tuple[float, float]:
        """The interval in which (objective - optimum) / objective lies."""
        return relative_gap(self.objective, self.best_objective, self.gap_floor), self.gap

    @property
    def verdict(self) -> Verdict:
        """Whether `suboptimality` lies within `settings.tol`, lies above it, or leaves the question open."""
        return verdict_on(*self.suboptimality, self.settings.tol)

    @property
    def summary(self) -> str:
        """A sentence on how far the objective is above the optimum."""
        least, most = self.suboptimality
        at_most, at_least = percent(most, ROUND_CEILING), percent(least, ROUND_FLOOR)
        if self.verdict is Verdict.WITHIN_TOLERANCE:
            words = "optimal" if most < 1e-4 else "within the tolerance"
            return f"{words}: at most {at_most} of its objective can be saved"
        if percent(least) == percent(most) or most <= 1.02 * least:
            return f"{self._in_words(least)}: {percent(least)} of its objective can be saved"
        found = f"between {at_least} and {at_most} of its objective can be saved"
        if self._in_words(least) == self._in_words(most):
            return f"{self._in_words(least)}: {found}"
        if (estimate := self.estimated_gap) is not None:
            guess = f"an estimate without proof is {percent(estimate)}"
            if self.verdict is Verdict.UNDECIDED:
                words = f"probably {self._in_words(estimate)}"
            else:
                words = f"{self._in_words(least)}, or worse" if least >= _NOTICEABLE else "not optimal"
            return f"{words}: {found}, and {guess}"
        # The upper end comes from a loose bound alone, so it must not read like a saving that was found.
        words = "not optimal" if self.verdict is Verdict.BETTER_POINT_FOUND else "not settled"
        saved = f"saves {percent(least)} of its objective" if self.better else "found nothing better"
        return f"{words}: our search {saved}, but the bound does not rule out a saving of {at_most}"

    def _in_words(self, excess: float) -> str:
        """Return the size of an excess in words. A beaten network is never called practically optimal."""
        is_beaten = self.verdict is Verdict.BETTER_POINT_FOUND
        sizes = {
            1e-4: "very slightly above the optimum" if is_beaten else "practically optimal",
            _NOTICEABLE: "close to optimal",
            0.1: "noticeably above the optimum",
        }
        return next((words for limit, words in sizes.items() if excess < limit), "far from optimal")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the audit as one JSON file, which holds both networks and the data.

        `cvxrelu.verify` then proves in exact arithmetic how much of the audited network's objective can be
        saved. So does a copy of the checker, which needs only Python.
        """
        fields = {name: getattr(self, name) for name in _SAVED} | self.evidence.fields()
        write_bytes(path, encode_audit(self.settings, self.evidence.further_settings, fields))

    def __repr__(self) -> str:
        return f"Audit({self.verdict}, objective={self.objective:.8g}, gap={self.gap:.2g})"

    def __str__(self) -> str:
        own = "" if self.own_objective is None else f" (by the tool's own count, {self.own_objective:.10g})"
        # Gains within the tolerance are left out, since they would seem to contradict the verdict.
        can_gain = self.verdict is not Verdict.WITHIN_TOLERANCE
        holds = "the conditions of Theorem 4 hold"
        holds += ", but they keep the nodes fixed, and these should move" if self.movement else ""
        # A line whose text is None or False does not apply to this audit, and is left out.
        lines = [
            ("summary", self.summary),
            ("model", f"{self.tool}, width {self.network.width}"),
            ("problem", self.problem),
            *(("note", note) for note in self.notes),
            ("objective", f"{self.objective:.10g}{own}"),
            (
                "bound",
                f"{rounded_down(self.lower_bound)} (no such network is below this; our solve ended as {self.status})",
            ),
            (
                "better",
                can_gain
                and self.better
                and f"objective {self.best_objective:.10g}, width {self.better.width}",
            ),
            ("insert", can_gain and self.insertion and _describe_insertion(self.insertion)),
            ("move", can_gain and self.movement and _describe_movement(self.network, self.movement)),
            ("dead", self.neurons_examined and _short_list(self.dead)),
            (
                "duplicate",
                self.neurons_examined
                and _short_list([f"({_short_list(group)})" for group in self.duplicates]),
            ),
            ("local", self.local and ("; ".join(self.local.failures) or holds)),
            ("verdict", f"{self.verdict} (tol {self.settings.tol:g})"),
        ]
        return "\n".join(f"{name:<10} {text}" for name, text in lines if isinstance(text, str))


def _describe_insertion(insertion: Insertion) -> str:
    node, weight = (
        short_list([f"{value:.5g}" for value in part.ravel()], _MAX_SHOWN_COORDINATES)
        for part in (insertion.neuron.nodes, insertion.neuron.outer)
    )
    return f"node ({node}) with weight {weight} gains {insertion.gain:.3g}"


def _describe_movement(network: Network, movement: Movement) -> str:
    """Say where the neurons that matter most should go: their kinks for one input, and else their nodes."""
    moves = []
    for n in movement.neurons:
        old, new = network.nodes[n], movement.network.nodes[n]
        if len(old) == 2 and old[0] * new[0] > 0:
            kink = -old[1] / old[0] + 0.0
            moves.append(f"the kink of neuron {n} from {kink:.5g} by {-new[1] / new[0] - kink:+.2g}")
        elif len(old) > _MAX_SHOWN_COORDINATES:
            moves.append(f"node {n} by a distance of {np.linalg.norm(new - old):.2g}")
        else:
            moves.append(f"node {n} by ({', '.join(f'{each:+.2g}' for each in new - old)})")
    listing = short_list(moves, _MAX_SHOWN_MOVES)
    return f"{listing}; with the outer weights following, that gains {movement.gain:.3g}"


def _short_list(items: Sequence[object]) -> str:
    return short_list(items, _MAX_SHOWN_NEURONS) or "none"
