"""What `fit` returns: its result, its settings, and the record of how alpha was chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context
from typing import TYPE_CHECKING

from cvxrelu import penalties
from cvxrelu.core import DualResult, LossSettings, Network, NetworkSettings, Shape
from cvxrelu.core.network_class import named_inputs
from cvxrelu.core.notices import Parts
from cvxrelu.core.terms import Decomposition
from cvxrelu.errors import InputError

if TYPE_CHECKING:
    from cvxrelu.problem import Spec


@dataclass(frozen=True, kw_only=True)
class FitSettings(LossSettings, NetworkSettings):
    """The options of `fit`.

    `interactions` lists the groups of inputs that a neuron may see. `shape` is the shape of a fit with one
    input, and `term_shapes` has a pair (input, shape) for each shape of an additive term.
    """

    task = "fit"

    alpha: float
    penalty: str
    gamma: float | None = None
    term_shapes: tuple[tuple[int, Shape], ...] = ()
    method: str
    trial_nodes: int | None = None
    train_nodes: bool = True

    @property
    def shapes(self) -> dict[int, Shape]:
        return super().shapes | dict(self.term_shapes)

    def _objective_phrases(self, names: Sequence[str]) -> list[object]:
        return [
            f"{self.penalty} penalty, alpha {self.alpha:.6g}",
            self.gamma and f"gamma {self.gamma:.6g}",
            *self._loss_phrases(),
            *(f"{shape} in {named_inputs([index], names)}" for index, shape in self.term_shapes),
        ]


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
        count = f"{len(self.alphas)} values{', cut short' if self.cut_short else ''}"
        return f"alpha chosen {ways.get(self.method, self.method)}{limit}, among {count}"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FitResult(DualResult):
    """The `Result` of `fit`.

    Attributes
    ----------
    settings : FitSettings
    selection : Selection or None
        How alpha was chosen, if it was.
    refitted : Network or None
        With `refit`, the network without shrinkage, in the caller's units. Nothing is proved about it.
    source : Penalty or None
        The penalty, if it is one of your own. A file cannot hold it.
    """

    settings: FitSettings
    selection: Selection | None = None
    refitted: Network | None = None
    source: penalties.Penalty | None = field(default=None, metadata={"saved": False})

    def __post_init__(self) -> None:
        super().__post_init__()
        refitted, solution = self.refitted or self.solution, self.solution
        if (refitted.affine.shape, refitted.activation) != (solution.affine.shape, solution.activation):
            raise InputError(
                "the refitted network and the solution differ in their inputs, outputs or activation"
            )

    @property
    def alpha(self) -> float:
        """The weight of the penalty, as it was given or chosen."""
        return self.settings.alpha

    @property
    def penalty(self) -> penalties.Penalty:
        """The penalty as an object."""
        if self.source is None and self.settings.penalty not in penalties.NAMES:
            raise InputError("a saved file does not hold a penalty of your own; fit with it again")
        return self.source or penalties.resolve(self.settings.penalty, self.settings.gamma, 1.0)

    @property
    def final_network(self) -> Network:
        return self.refitted or self.network

    @property
    def has_loose_bound(self) -> bool:
        """Whether the penalty is concave and the bound is of a kind that can be far below the optimum."""
        tight = self.certificate.method == "dynamic program" or self.status == "optimal"
        return self.settings.penalty != "l1" and not tight

    def distance_to_optimum(self) -> str:
        """Say in words how far the objective can be from the global optimum, and if that bound is loose."""
        # The percentage is rounded up, so that the printed statement is still true.
        share = float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(100 * self.gap))
        claim = f"no such network has an objective more than {share:g}% below this one's"
        return (
            f"{claim}; this bound is loose, so the fit may be much closer" if self.has_loose_bound else claim
        )

    def spec(self) -> "Spec":
        """Return the problem that was solved, in the form that the solvers and the bounds take."""
        # This needs SciPy, which a result that is only loaded to predict should not wait for.
        from cvxrelu.problem import Spec

        settings = self.settings
        return Spec.of(
            self.data,
            self.scaling,
            settings.networks,
            settings.loss_function,
            penalty=self.penalty,
            alpha=settings.alpha,
            shapes=settings.shapes,
        )

    def _unfinished_choice(self) -> str | None:
        return "alpha" if self.selection and self.selection.cut_short else None

    def _scale_messages(self, met_a_limit: bool) -> list[Parts]:
        """Return the messages about scale, even if the solve met no limit.

        They always apply, since the penalty depends on the units of X.
        """
        return super()._scale_messages(met_a_limit=True)

    def _problem_rows(self) -> Sequence[tuple[str, str]]:
        rows = [*super()._problem_rows(), *([("choice", str(self.selection))] if self.selection else [])]
        return rows if self.settings.penalty == "l1" else [*rows, ("global", self.distance_to_optimum())]

    def _listing(self) -> tuple[list[list[str]], str] | None:
        if self.settings.interactions:
            return Decomposition(self.network, self.data).rows(), "in terms()"
        return super()._listing()
