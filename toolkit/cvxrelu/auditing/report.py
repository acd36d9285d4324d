"""What an audit found."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from cvxrelu.auditing.diagnosis import Insertion
from cvxrelu.core import LocalCertificate, Network, Settings, Status, relative_gap, rounded_down


class Verdict(StrEnum):
    """The answer to: is this network within `tol` of the best of any width?"""

    WITHIN_TOLERANCE = "within tolerance"
    BETTER_POINT_FOUND = "better point found"
    UNDECIDED = "undecided"


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit:
    """How far a network is from the global optimum. `print` gives the whole report.

    Attributes
    ----------
    network : Network
        The one audited, with its weights as they came.
    objective : float
        Its J, which does not depend on how the weights are balanced.
    lower_bound : float
        No network that the `problem` allows has a smaller J.
    best_objective : float
        The least J known, the audited network's included.
    better : Network or None
        The network that has it, unless that is the audited one.
    own_objective : float or None
        What the tool itself would report: in its scale, and with its weights as they stand.
    insertion : Insertion or None
        The most helpful single neuron that was found, in the caller's units.
    dead, duplicates
        Indices of the neurons that add nothing on the data, and groups of those that share a node.
    neurons_examined : bool
        Whether such neurons were looked for, as they are in the audit of a fit.
    local : LocalCertificate or None
        For a concave penalty. Its `failures` are the conditions of Theorem 4 that do not hold.
    tool, problem, notes, settings
        Where the weights came from, and which problem was audited.
    status : Status
        That of our own solve.
    estimated_gap : float or None
        Where our proof fell short, the excess that our search suggests. It is an estimate, and proves nothing.
    """

    network: Network
    objective: float
    lower_bound: float
    gap_floor: float
    best_objective: float
    better: Network | None
    own_objective: float | None = None
    insertion: Insertion | None = None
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

    @property
    def gap(self) -> float:
        """(objective - lower_bound) / objective."""
        return relative_gap(self.objective, self.lower_bound, self.gap_floor)

    @property
    def suboptimality(self) -> tuple[float, float]:
        """The interval in which (objective - optimum) / objective lies."""
        return relative_gap(self.objective, self.best_objective, self.gap_floor), self.gap

    @property
    def verdict(self) -> Verdict:
        """On which side of `settings.tol` that interval lies, if on one."""
        least, most = self.suboptimality
        if most <= self.settings.tol:
            return Verdict.WITHIN_TOLERANCE
        return Verdict.BETTER_POINT_FOUND if least > self.settings.tol else Verdict.UNDECIDED

    @property
    def summary(self) -> str:
        """The size of the excess, in words."""
        least, most = self.suboptimality
        if most <= self.settings.tol:
            return f"optimal: at most {_percent(most)} of its objective can be saved"
        if most <= 1.02 * least:
            return f"{_in_words(least)}: {_percent(least)} of its objective can be saved"
        found = f"between {_percent(least)} and {_percent(most)} of its objective can be saved"
        if _in_words(least) == _in_words(most):
            return f"{_in_words(least)}: {found}"
        if (estimate := self.estimated_gap) is not None:
            return f"probably {_in_words(estimate)}: {found}, and an estimate without proof is {_percent(estimate)}"
        return f"not settled: {found}"

    def __repr__(self) -> str:
        return f"Audit({self.verdict}, objective={self.objective:.8g}, gap={self.gap:.2g})"

    def __str__(self) -> str:
        lines = [
            ("summary", self.summary),
            ("model", f"{self.tool}, width {self.network.width}"),
            ("problem", self.problem),
        ]
        lines += [("note", note) for note in self.notes]
        own = "" if self.own_objective is None else f" (by the tool's own count, {self.own_objective:.10g})"
        least, most = self.suboptimality
        lines += [
            ("objective", f"{self.objective:.10g}{own}"),
            (
                "bound",
                f"{rounded_down(self.lower_bound)} (no such network is below this; our solve ended as {self.status})",
            ),
            ("excess", f"between {least:.3g} and {most:.3g} of the objective"),
        ]
        if self.better is not None:
            lines.append(("better", f"objective {self.best_objective:.10g}, width {self.better.width}"))
        if self.insertion is not None:
            neuron = self.insertion.neuron
            node, weight = (
                ", ".join(f"{value:.5g}" for value in part.ravel()) for part in (neuron.nodes, neuron.outer)
            )
            lines.append(("insert", f"node ({node}) with weight {weight} gains {self.insertion.gain:.3g}"))
        groups = [f"({_some(group)})" for group in self.duplicates]
        if self.neurons_examined:
            lines += [("dead", _some(self.dead)), ("duplicate", _some(groups))]
        if self.local is not None:
            lines.append(("local", "; ".join(self.local.failures) or "the conditions of Theorem 4 hold"))
        lines.append(("verdict", f"{self.verdict} (tol {self.settings.tol:g})"))
        return "\n".join(f"{name:<10} {text}" for name, text in lines)


def _in_words(excess: float) -> str:
    sizes = {1e-4: "practically optimal", 1e-2: "close to optimal", 0.1: "noticeably above the optimum"}
    return next((words for limit, words in sizes.items() if excess < limit), "far from optimal")


def _percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"


def _some(items: tuple[int, ...] | list[str]) -> str:
    more = f" and {len(items) - 8} more" * (len(items) > 8)
    return (", ".join(map(str, items[:8])) + more) or "none"
