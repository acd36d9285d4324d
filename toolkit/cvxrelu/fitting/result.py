"""What `fit` returns: its result, its settings, and the record of how alpha was chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import penalties
from cvxrelu.core import DualResult, LossSettings, Network, NetworkSettings, Shape
from cvxrelu.core.header import labels_of
from cvxrelu.core.network_class import named_inputs
from cvxrelu.core.notices import Parts
from cvxrelu.core.terms import Decomposition
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats

if TYPE_CHECKING:
    import pandas as pd

    from cvxrelu.fitting.uncertainty import Uncertainty
    from cvxrelu.problem import Spec

_NOT_THE_BEST_OF_ITS_WIDTH = "the proof is for that alpha, and other networks of this width can fit better"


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
        "gcv", "bic", "cv" or "max_width".
    alphas, widths, scores : tuple
        For each fit that was tried, from the largest alpha down. The score is the criterion, the mean
        held-out loss, or the loss. These fits were quick ones, without a proof.
    errors : tuple or None
        For "cv", the standard error of each score.
    max_width : int or None
    cut_short : bool
        Whether the time limit ended the search.
    at_limit : bool
        Whether a fit that scored better was too wide for the search's own limit, which `max_width` replaces.
    """

    method: str
    alphas: tuple[float, ...]
    widths: tuple[int, ...]
    scores: tuple[float, ...]
    errors: tuple[float, ...] | None = None
    max_width: int | None = None
    cut_short: bool = False
    at_limit: bool = False

    def __str__(self) -> str:
        ways = {
            "gcv": "by generalised cross-validation",
            "bic": "by BIC",
            "cv": "by cross-validation and the one-standard-error rule",
            "max_width": "for the least error",
        }
        limit = "" if self.max_width is None else f" at a width of at most {self.max_width}"
        count = f"{len(self.alphas)} values{', cut short' if self.cut_short else ''}"
        text = f"alpha chosen {ways.get(self.method, self.method)}{limit}, among {count}"
        if self.at_limit:
            return f"{text}; a wider fit would predict better, which max_width can allow"
        return text if self.max_width is None else f"{text}; {_NOT_THE_BEST_OF_ITS_WIDTH}"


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
        return (
            self.settings.penalty != "l1" and self.status != "optimal" and not self.certificate.can_be_tight
        )

    def band(self, X: ArrayLike, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the (low, high) of `predict` at each row, on the scale of y.

        This is a pointwise confidence interval for the fitted function. It is not a proof, and it does not
        say where a new observation will lie.
        """
        uncertainty = self.uncertainty(level)

        def ends(numbers: ArrayLike) -> Floats:
            points, shape = self.final_network.points(numbers)
            return np.column_stack(uncertainty.of_values(points)).reshape(*shape, 2)

        low, high = self.data.unlogged(self.response(self.data.header.evaluate(ends, X))).T
        return low, high

    def term_band(self, input: int | str, x: ArrayLike, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the (low, high) of one input's term at each x, which for a factor is a label.

        This is a pointwise confidence interval, and not a proof. It is on the scale of `contributions`.
        """
        import pandas as pd

        parts = Decomposition(self.final_network, self.data)
        term = parts.single(input)
        if factor := term.factor:
            own = factor.indicators(labels_of(pd.Series(np.ravel(x), name=factor.name)))
        else:
            own = term.network.points(x)[0]
        return self.uncertainty(level).of_term(parts, term, own)

    def coefficient_intervals(self, level: float = 0.95) -> "pd.DataFrame":
        """Return the `estimate`, `low` and `high` of each of the `coefficients`.

        These are confidence intervals, and not proofs.
        """
        import pandas as pd

        uncertainty = self.uncertainty(level, spare_neurons=False)
        low, high = uncertainty.of_slopes(Decomposition(self.final_network, self.data))
        return pd.DataFrame({"estimate": self.coefficients(), "low": low, "high": high})

    @property
    def has_intervals(self) -> bool:
        """Whether the fit has confidence intervals. They need the data, one output and a likelihood."""
        loss, data = self.settings.loss_kind, self.data
        return (
            len(data.weights) > 0 and data.targets.ndim == 1 and (loss.has_curvature or not loss.classifies)
        )

    def uncertainty(self, level: float, spare_neurons: bool = True) -> "Uncertainty":
        """Return the sampling error of the final network, from which the confidence intervals come."""
        from cvxrelu.fitting.uncertainty import Uncertainty

        self.data.require_rows("a confidence interval")
        if not self.has_intervals:
            raise InputError("confidence intervals need one output, and a loss other than the hinge")
        return Uncertainty(self.spec(), self.final_network, level, spare_neurons)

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
            return Decomposition(self.final_network, self.data).rows(), "in terms()"
        return super()._listing()

    def __repr__(self) -> str:
        if self.selection is None or self.selection.max_width is None:
            return super().__repr__()
        return f"{super().__repr__()[:-1]}; alpha={self.alpha:.3g} was chosen; {_NOT_THE_BEST_OF_ITS_WIDTH})"
