"""From a tool's conventions to the problem that is audited."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cvxrelu import losses, penalties
from cvxrelu.auditing.trained import Trained
from cvxrelu.errors import InputError
from cvxrelu.numerics import checks
from cvxrelu.penalties import Penalty

REDUCTIONS = ("mean", "half_mean", "sum", "half_sum")


@dataclass(frozen=True)
class Convention:
    """The options of `fit` that describe the problem, and how the tool's own objective relates to ours.

    Attributes
    ----------
    factor : float
        The tool's loss over ours.
    strength : float, optional
        The factor on the penalty in what the tool reports, if that is not `factor` times alpha.
    decays_constant : bool
        Whether J also has alpha |b|^2 / 2 for an output bias b.
    """

    trained: Trained
    options: dict[str, Any]
    factor: float
    strength: float | None
    decays_constant: bool

    @classmethod
    def of(
        cls,
        trained: Trained,
        total_weight: float,
        weight_decay: float | None,
        reduction: str | None,
        given: dict[str, Any],
    ) -> Self:
        """Let the options `given` overrule the tool's, and those what the weights themselves show."""
        given = {name: value for name, value in given.items() if value is not None}
        if weight_decay is not None:
            if "alpha" in given:
                raise InputError("alpha and weight_decay both set the penalty's weight; give one of them")
            if trained.charge not in ("norm", "decay") or given.get("penalty", "l1") != "l1":
                raise InputError(
                    "weight_decay stands for the l1 penalty on a network's weights; give alpha here"
                )
            decayed = trained.decays_constant or (
                trained.charge == "norm" and bool(np.any(trained.network.intercept))
            )
            strength = checks.moderate(weight_decay, "weight_decay")
            trained = replace(trained, charge="decay", strength=strength, decays_constant=decayed)
        elif reduction is not None and trained.charge == "norm":
            raise InputError(
                "reduction goes with weight_decay; alpha always stands beside half the mean squared error"
            )
        network, implied = trained.network, dict(trained.options)
        if trained.strength is not None and (weight_decay, reduction) != (None, None):
            implied.pop("alpha", None)
        kind = losses.kind_of(given.get("loss", implied.get("loss", "squared")))
        reduction = (
            trained.reduction if reduction is None else checks.one_of(reduction, "reduction", REDUCTIONS)
        )
        # Our squared loss is half of other tools'. The other losses are the same.
        factor = (0.5 if "half" in reduction else 1) * (2 if kind is losses.Squared else 1)
        factor *= total_weight if "sum" in reduction else 1 if kind.joint else 1 / np.size(network.intercept)
        if "penalty" in given:
            implied.pop("gamma", None)
        if trained.strength is not None:
            implied.setdefault("alpha", trained.strength / factor)
        if weight_decay is not None and network.activation.degree > 1:
            raise InputError(f"weight decay is no l1 penalty with the {network.activation}; give alpha")
        shown = {
            "skip": bool(network.slope.any()),
            "intercept": bool(np.any(network.intercept)) and not trained.decays_constant,
        }
        options = (
            {
                "penalty": "l1",
                "gamma": None,
                "penalize_bias": True,
                "standardize": False,
                "activation": network.activation,
            }
            | shown
            | implied
            | given
        )
        if not options.get("alpha", 0) and "alpha" not in given:
            raise InputError(
                f"{trained.tool} does not say what weight the penalty has; give alpha, or weight_decay for a network "
                "that was trained with it, or n_kinks for a broken line"
            )
        free = options["skip"] or options["intercept"] or not options["penalize_bias"]
        decays_constant = trained.decays_constant and not free
        if decays_constant and (options["penalty"] != "l1" or options["standardize"] or options.get("shape")):
            raise InputError(
                "an output bias under weight decay goes with no concave penalty, shape or standardize; pass "
                "intercept=True to leave it free"
            )
        if (
            options["penalty"] != "l1"
            and options["gamma"] is None
            and not isinstance(options["penalty"], Penalty)
        ):
            checks.one_of(options["penalty"], "penalty", penalties.NAMES)
            raise InputError(
                f"the penalty {options['penalty']} needs the gamma that the model was trained with"
            )
        return cls(trained, options, factor, None if "alpha" in given else trained.strength, decays_constant)

    def own_objective(self, misfit: float) -> float | None:
        """Return the objective in the tool's own scale, with the weights as they stand, given our loss term."""
        network, options, charge = self.trained.network, self.options, self.trained.charge
        if charge == "norm" or options["standardize"]:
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
            "nothing": 0,
        }
        return float(self.factor * misfit + (self.strength or self.factor * options["alpha"]) * costs[charge])
