"""What a result records of its solve."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from cvxrelu.activations import RELU, Activation
from cvxrelu.core.header import Groups, inputs_in
from cvxrelu.core.shapes import Shape

_LISTED_GROUPS = 6
_TIE = 3.0  # a difference in BIC that stands for odds of less than 5 to 1


class Status(StrEnum):
    """How a solve ended, judged by our own certificates and never by a solver's word."""

    OPTIMAL = "optimal"
    LOCALLY_OPTIMAL = "locally_optimal"
    STATIONARY = "stationary"
    BEST_FOUND = "best_found"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    PROOF_LIMIT = "proof_limit"
    STALLED = "stalled"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"

    @property
    def proved(self) -> bool:
        """Whether the network is certified as a global or a local minimum."""
        return self in (Status.OPTIMAL, Status.LOCALLY_OPTIMAL)


@dataclass(frozen=True)
class Round:
    """The state of a solve after one round.

    Attributes
    ----------
    stage : str
        "l1" for the convex problem, whether it is the goal or a warm start. The other stages,
        "reweight", "search" and "bound", belong to the problem with the concave penalty.
        In interpolation, the stage is the method. `breakpoints` has one round.
    objective, lower_bound, gap : float
        Those of the stage's problem, for the best network and bound so far.
    width : int
    time : float
        Seconds since the solve began.
    """

    stage: str
    objective: float
    lower_bound: float
    gap: float
    width: int
    time: float


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The problem that was solved, with every default filled in, and None for what does not apply.

    `task` is "fit", "breakpoints", "interpolate", "classify", or "model" for a `Problem`. The rest are the options of
    those functions, with `delta` and `quantile` from the loss. `interactions` lists the groups of inputs that a neuron
    may see, and `term_shapes` has (input, shape) for each shape of an additive term. For breakpoints,
    `observations` counts the rows, or the trials.
    """

    task: str = "fit"
    alpha: float | None = None
    penalty: str = "l1"
    gamma: float | None = None
    loss: str | None = None
    delta: float | None = None
    quantile: float | None = None
    shape: Shape | None = None
    skip: bool
    intercept: bool = False
    penalize_bias: bool = True
    standardize: bool
    tol: float
    solver: str | None
    method: str | None = None
    grid: int | None = None
    seed: int = 0
    proof_budget: float | None = None
    n_kinks: int | None = None
    min_points: int | None = None
    flat: str | None = None
    noise: str | None = None
    observations: float | None = None
    interactions: Groups | None = None
    activation: Activation = RELU
    term_shapes: tuple[tuple[int, Shape], ...] = ()

    def restriction(self, names: Sequence[str] = ()) -> str:
        """Return the kind of neuron in words, or nothing for a ReLU that may see every input."""
        parts = [_in_words(self.interactions, names)] if self.interactions else []
        return ", ".join(parts + [str(self.activation)] * (self.activation != RELU))

    @property
    def shapes(self) -> dict[int, Shape]:
        """The shape of each input that has one."""
        return {0: self.shape} if self.shape else dict(self.term_shapes)

    def describe(self, names: Sequence[str] = ()) -> str:
        """Return the problem in words, apart from its units. `names` are those of the inputs."""
        terms = [
            self.loss not in (None, "squared") and f"{self.loss} loss",
            self.delta and f"delta {self.delta:.6g}",
            self.quantile and f"level {self.quantile:.6g}",
            self.shape and str(self.shape),
            *(f"{shape} in {_named([index], names)}" for index, shape in self.term_shapes),
        ]
        if self.task == "breakpoints":
            parts = [
                f"at most {self.n_kinks} kink{'s' * (self.n_kinks != 1)}",
                (self.min_points or 0) > 2 and f"at least {self.min_points} points on a segment",
                self.flat and ("flat ends" if self.flat == "both" else f"a flat {self.flat} piece"),
                *terms,
                len(names) > 1 and f"linear in {', '.join(names[1:])}",
                self.noise == "ar1" and "AR(1) noise",
            ]
        else:
            parts = [
                self.restriction(names),
                f"{self.penalty} penalty, alpha {self.alpha:.6g}"
                if self.alpha
                else "least norm through every point",
                self.gamma and f"gamma {self.gamma:.6g}",
                *terms,
                "free affine term"
                if self.skip
                else (self.intercept or not self.penalize_bias) and "free constant",
                not self.penalize_bias and "biases not penalised",
            ]
        return ", ".join(part for part in parts if part and isinstance(part, str))


def _named(inputs: Sequence[int], names: Sequence[str]) -> str:
    return ", ".join(names[index] if names else f"x{index}" for index in inputs)


def _in_words(groups: Groups, names: Sequence[str]) -> str:
    inputs, size = inputs_in(groups), max(map(len, groups))
    which = "the inputs" if len(inputs) == len(names) else _named(sorted(inputs), names)
    if size == 1:
        return "additive" if len(inputs) == len(names) else f"additive in {which}"
    if sum(len(group) == size for group in groups) == math.comb(len(inputs), size):
        return f"each neuron on at most {size} of {which}"
    listed = [f"({_named(group, names)})" for group in groups[:_LISTED_GROUPS]]
    rest = len(groups) - len(listed)
    return f"each neuron on one of the groups {', '.join(listed)}" + f" and {rest} more" * bool(rest)


@dataclass(frozen=True)
class Comparison:
    """A second method's answer to the same problem.

    Attributes
    ----------
    method, grid, objective
        The second method's.
    difference : float
        Its objective less the result's, relative to the result's.
    consistent : bool
        Whether it is no better than the result, and neither objective is below the other's bound.
    """

    method: str
    grid: int
    objective: float
    difference: float
    consistent: bool


@dataclass(frozen=True)
class Selection:
    """How alpha was chosen.

    Attributes
    ----------
    method : str
        "bic", "cv" or "max_width".
    alphas, widths, scores : tuple
        For each fit that was tried, from the largest alpha down. The score is the BIC, the mean held-out
        loss, or the loss. These fits were quick ones, without a proof.
    errors : tuple or None
        For "cv", the standard error of each score.
    max_width : int or None
    cut_short : bool
        Whether the time limit ended the search.
    """

    method: str
    alphas: tuple[float, ...]
    widths: tuple[int, ...]
    scores: tuple[float, ...]
    errors: tuple[float, ...] | None = None
    max_width: int | None = None
    cut_short: bool = False

    def __str__(self) -> str:
        ways = {
            "bic": "by BIC",
            "cv": "by cross-validation and the one-standard-error rule",
            "max_width": "for the least error",
        }
        limit = "" if self.max_width is None else f" at a width of at most {self.max_width}"
        return (
            f"alpha chosen {ways.get(self.method, self.method)}{limit}, among {len(self.alphas)} values"
            + ", cut short" * self.cut_short
        )


@dataclass(frozen=True)
class KinkChoice:
    """How the number of kinks was chosen.

    Attributes
    ----------
    kinks, objectives, scores, gaps : tuple
        For each size that was tried: its best objective, its BIC less the chosen one's, and its proven gap.
    cut_short : bool
        Whether the time limit ended the search.
    if_correlated : int or None
        The size, up to the chosen one, that noise="ar1" would choose. None if that option was or cannot be given.
    """

    kinks: tuple[int, ...]
    objectives: tuple[float, ...]
    scores: tuple[float, ...]
    gaps: tuple[float, ...]
    cut_short: bool = False
    if_correlated: int | None = None

    @property
    def nearly_tied(self) -> tuple[int, ...]:
        """The other sizes whose BIC is within 3 of the chosen one's."""
        chosen = self.kinks[self.scores.index(0)]
        return tuple(
            k for k, score in zip(self.kinks, self.scores, strict=True) if score <= _TIE and k != chosen
        )

    def __str__(self) -> str:
        notes = [f"by BIC, among {self.kinks[0]} to {self.kinks[-1]} kinks"]
        notes += [f"nearly tied with {' and '.join(map(str, self.nearly_tied))}"] * bool(self.nearly_tied)
        return "; ".join(notes + ["cut short"] * self.cut_short)
