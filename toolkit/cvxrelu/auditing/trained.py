"""A trained network, and the translation of its tool's conventions into the problem of `fit`."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from cvxrelu import losses, penalties
from cvxrelu.core import Network, Result
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, checks

_REDUCTIONS = ("mean", "half_mean", "sum", "half_sum")
_FOR_AN_INTERPOLANT = (
    "An interpolant has no alpha. To audit one, state its problem in Python: with f = cvxrelu.NetworkVariable("
    "n_inputs, skip=True), call audit(model, cvxrelu.Problem(cvxpy.Minimize(f.norm()), [f(X) == y]))"
)


@dataclass(frozen=True)
class Trained:
    """A network with its weights as the tool holds them, and what is known of how it was trained.

    Attributes
    ----------
    network : Network
    tool : str
        The name of the tool, for the report.
    options : dict
        The options of `fit` that the tool implies. An alpha among them is the one in the objective that the
        tool minimises, which need not be the one in the objective that it reports.
    reduction : str
        How the tool combines the losses of the rows. It is one of `_REDUCTIONS`.
    regulariser : str
        The tool's penalty on the weights. It is "decay" for half the sum of their squares, "l1" for the l1
        norm of the outer weights without rescaling the nodes, "norm" for our own penalty, or "none".
    strength : float, optional
        The factor on the regulariser in the objective that the tool reports, if that is known. Otherwise
        it is taken to be `loss_factor` times alpha.
    decays_constant : bool
        Whether weight decay includes the output bias b, so that J has the further term alpha |b|^2 / 2.
    notes : tuple of str
        Remarks for the report.
    weights : array, optional
        The sample weights that training used in effect, if the model reveals them for the audited rows.
    result : Result, optional
        The result that holds the network, if one of our own results is audited.
    loss_factor : float
        The tool's loss divided by ours. `resolved` sets it.
    """

    network: Network
    tool: str
    options: dict[str, Any] = field(default_factory=dict)
    reduction: str = "mean"
    regulariser: Literal["decay", "l1", "norm", "none"] = "norm"
    strength: float | None = None
    decays_constant: bool = False
    notes: tuple[str, ...] = ()
    weights: Floats | None = None
    result: Result | None = None
    loss_factor: float = 1.0

    def noting(self, notes: dict[str, Any]) -> Self:
        """Return a copy with further notes: those keys of `notes` whose values are true."""
        return replace(self, notes=(*self.notes, *(note for note, applies in notes.items() if applies)))

    def resolved(
        self, total_weight: float, weight_decay: float | None, reduction: str | None, **given: Any
    ) -> Self:
        """Return a copy whose `options` state the whole problem of `fit` that is to be audited.

        The options that the caller has `given` override those that the tool implies, which in turn override
        what the weights themselves show. `total_weight` is the sum of the caller's sample weights.
        """
        trained = self
        given = {name: value for name, value in given.items() if value is not None}
        if weight_decay is not None:
            if "alpha" in given:
                raise InputError("alpha and weight_decay both set the penalty's weight; give one of them")
            if trained.regulariser not in ("norm", "decay") or given.get("penalty", "l1") != "l1":
                raise InputError(
                    "weight_decay stands for the l1 penalty on a network's weights; give alpha here"
                )
            decayed = trained.decays_constant or (
                trained.regulariser == "norm" and bool(np.any(trained.network.intercept))
            )
            strength = checks.moderate(weight_decay, "weight_decay")
            trained = replace(trained, regulariser="decay", strength=strength, decays_constant=decayed)
        elif reduction is not None and trained.regulariser == "norm":
            raise InputError(
                "reduction goes with weight_decay; alpha always stands beside half the mean squared error"
            )
        network, implied = trained.network, dict(trained.options)
        if trained.strength is not None and (weight_decay, reduction) != (None, None):
            implied.pop("alpha", None)
        kind = losses.kind_of(given.get("loss", implied.get("loss", "squared")))
        reduction = (
            trained.reduction if reduction is None else checks.one_of(reduction, "reduction", _REDUCTIONS)
        )
        # Our squared loss is half the squared error, where other tools use all of it. The other losses agree.
        factor = (0.5 if "half" in reduction else 1) * (2 if kind is losses.Squared else 1)
        factor *= total_weight if "sum" in reduction else 1 if kind.joint else 1 / np.size(network.intercept)
        if "penalty" in given:
            implied.pop("gamma", None)
        if trained.strength is not None:
            implied.setdefault("alpha", trained.strength / factor)
        if weight_decay is not None and network.activation.degree > 1:
            raise InputError(f"weight decay is no l1 penalty with the {network.activation}; give alpha")
        defaults = {
            "penalty": "l1",
            "gamma": None,
            "penalize_bias": True,
            "standardize": False,
            "activation": network.activation,
            "skip": bool(network.slope.any()),
            "intercept": bool(np.any(network.intercept)) and not trained.decays_constant,
        }
        options = defaults | implied | given
        if not options.get("alpha", 0) and "alpha" not in given:
            raise InputError(
                f"{trained.tool} does not say what weight the penalty has; give alpha, or weight_decay for a network "
                f"that was trained with it, or n_kinks for a broken line. {_FOR_AN_INTERPOLANT}"
            )
        if "alpha" in given and np.array_equal(given["alpha"], 0):
            raise InputError(f"alpha must be positive, got 0. {_FOR_AN_INTERPOLANT}")
        has_free_constant = options["skip"] or options["intercept"] or not options["penalize_bias"]
        decays_constant = trained.decays_constant and not has_free_constant
        if decays_constant and (options["penalty"] != "l1" or options["standardize"] or options.get("shape")):
            raise InputError(
                "an output bias under weight decay goes with no concave penalty, shape or standardize; pass "
                "intercept=True to leave it free"
            )
        if (
            options["penalty"] != "l1"
            and options["gamma"] is None
            and not isinstance(options["penalty"], penalties.Penalty)
        ):
            checks.one_of(options["penalty"], "penalty", penalties.NAMES)
            raise InputError(
                f"the penalty {options['penalty']} needs the gamma that the model was trained with"
            )
        return replace(
            trained,
            options=options,
            loss_factor=factor,
            strength=None if "alpha" in given else trained.strength,
            decays_constant=decays_constant,
        )

    def own_objective(self, misfit: float) -> float | None:
        """Return the objective as the tool would report it, given our loss term `misfit`.

        The weights are not rebalanced. The result is None if the penalty is our own or the problem is
        standardised. Call this on the copy that `resolved` returns.
        """
        network, options = self.network, self.options
        if self.regulariser == "norm" or options["standardize"]:
            return None
        decayed = [
            network.inner,
            network.outer,
            network.bias * options["penalize_bias"],
            network.intercept * self.decays_constant,
        ]
        costs = {
            "decay": sum(np.sum(part**2) for part in decayed) / 2,
            "l1": np.abs(network.outer).sum(),
            "none": 0,
        }
        return float(
            self.loss_factor * misfit
            + (self.strength or self.loss_factor * options["alpha"]) * costs[self.regulariser]
        )
