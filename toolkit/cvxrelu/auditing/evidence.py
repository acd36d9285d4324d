"""What the file of an audit holds beside its figures, so that the exact checker can prove them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cvxrelu.core import Certificate, Data, Network, Scaling
from cvxrelu.numerics import scale_rows
from cvxrelu.problem import LossSpec


@dataclass(frozen=True, eq=False)
class Evidence:
    """The data of an audit, its two networks in the problem's units, and the certificates of its bound.

    `reference` is the best network of our own solve, even if the audited one is better. `further_settings`
    state what the `Settings` of the task cannot.
    """

    data: Data
    scaling: Scaling
    audited: Network
    reference: Network
    certificates: tuple[Certificate, ...] = ()
    further_settings: dict[str, Any] = field(default_factory=dict)

    def fields(self) -> dict[str, Any]:
        """Return the evidence under the keys of the file."""
        certificates = [
            {name: getattr(each, name) for name in ("basis", "dual", "eta", "masses")}
            for each in self.certificates
        ]
        return {name: getattr(self, name) for name in ("scaling", "audited", "reference", "data")} | {
            "certificates": certificates
        }


def without_constant_and_rounding(spec: LossSpec, network: Network, constant: Any) -> Network:
    """Subtract `constant` from the intercept, and zero the affine coefficients that are rounding errors.

    A change of units leaves such errors in an affine term that was 0.
    """
    affine = network.affine
    affine[-1] -= constant
    affine[np.abs(affine) <= 1e-13 * spec.sample.target_size / np.abs(spec.sample.points).max()] = 0
    return replace(network, slope=affine[:-1], intercept=affine[-1])


def as_member(spec: LossSpec, network: Network, decays_constant: bool = False) -> Network:
    """Return a caller's network as a member of the problem's class, in the problem's units.

    Its weights stay as they are, unless it has an affine term that is not free. That term then becomes neurons.
    """
    network = spec.scaling.to_problem(network)
    constant = network.intercept * decays_constant
    cleaned = without_constant_and_rounding(spec, network, constant)
    if cleaned.affine[~spec.free.columns].any():
        network = spec.atoms.network(spec.as_measure(cleaned))
    affine = scale_rows(spec.free.columns, network.affine)
    return replace(network, slope=affine[:-1], intercept=affine[-1] + constant)
