"""The report that `audit` returns."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from cvxrelu.auditing.diagnosis import Insertion
from cvxrelu.core import LocalCertificate, Network, Settings, Status, relative_gap, rounded_down


class Verdict(StrEnum):
    """The answer to whether a network is within `tol` of the best network of any width."""

    WITHIN_TOLERANCE = "within tolerance"
    BETTER_POINT_FOUND = "better point found"
    UNDECIDED = "undecided"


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
        """The relative gap, (objective - lower_bound) / objective."""
        return relative_gap(self.objective, self.lower_bound, self.gap_floor)

    @property
    def suboptimality(self) -> tuple[float, float]:
        """The interval in which (objective - optimum) / objective lies."""
        return relative_gap(self.objective, self.best_objective, self.gap_floor), self.gap

    @property
    def verdict(self) -> Verdict:
        """Whether `suboptimality` lies within `settings.tol`, lies above it, or leaves the question open."""
        least, most = self.suboptimality
        if most <= self.settings.tol:
            return Verdict.WITHIN_TOLERANCE
        return Verdict.BETTER_POINT_FOUND if least > self.settings.tol else Verdict.UNDECIDED

    @property
    def summary(self) -> str:
        """A sentence on how far the objective is above the optimum."""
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
        own = "" if self.own_objective is None else f" (by the tool's own count, {self.own_objective:.10g})"
        least, most = self.suboptimality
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
            ("excess", f"between {least:.3g} and {most:.3g} of the objective"),
            ("better", self.better and f"objective {self.best_objective:.10g}, width {self.better.width}"),
            ("insert", self.insertion and _describe_insertion(self.insertion)),
            ("dead", self.neurons_examined and _short_list(self.dead)),
            (
                "duplicate",
                self.neurons_examined
                and _short_list([f"({_short_list(group)})" for group in self.duplicates]),
            ),
            ("local", self.local and ("; ".join(self.local.failures) or "the conditions of Theorem 4 hold")),
            ("verdict", f"{self.verdict} (tol {self.settings.tol:g})"),
        ]
        return "\n".join(f"{name:<10} {text}" for name, text in lines if isinstance(text, str))


def _describe_insertion(insertion: Insertion) -> str:
    node, weight = (
        ", ".join(f"{value:.5g}" for value in part.ravel())
        for part in (insertion.neuron.nodes, insertion.neuron.outer)
    )
    return f"node ({node}) with weight {weight} gains {insertion.gain:.3g}"


def _in_words(excess: float) -> str:
    sizes = {1e-4: "practically optimal", 1e-2: "close to optimal", 0.1: "noticeably above the optimum"}
    return next((words for limit, words in sizes.items() if excess < limit), "far from optimal")


def _percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"


def _short_list(items: tuple[int, ...] | list[str]) -> str:
    more = f" and {len(items) - 8} more" if len(items) > 8 else ""
    return (", ".join(map(str, items[:8])) + more) or "none"
