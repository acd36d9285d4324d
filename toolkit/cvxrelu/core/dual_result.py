"""The base class of the results whose bound weak duality proves."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from cvxrelu.core import notices
from cvxrelu.core.certificate import Certificate
from cvxrelu.core.notices import Advice, Parts
from cvxrelu.core.result import Result
from cvxrelu.core.settings import NetworkSettings
from cvxrelu.core.status import Status
from cvxrelu.errors import InputError, Option


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class DualResult(Result):
    """The result of a task that ranges over networks of any width, whose bound a dual vector proves.

    Attributes
    ----------
    certificate : Certificate
    estimated_gap : float or None
        If an l1 proof fell short, this is the gap that would hold if the search had missed no node. It is
        an estimate, and proves nothing.
    """

    # Advice may name the option `interactions` only for a task that has it.
    _takes_interactions: ClassVar[bool] = True

    settings: NetworkSettings
    certificate: Certificate
    estimated_gap: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.solution.activation != self.settings.activation:
            raise InputError("the network and the settings differ in their activation")
        if self.certificate.dual.shape != self.data.targets.shape:
            raise InputError("the certificate and the data differ in their number of rows")

    def _contradicts_itself(self) -> bool:
        return super()._contradicts_itself() or not self.settings.holds(self.solution)

    def _remedy(self, advice: Advice) -> Parts | None:
        remedy, settings = super()._remedy(advice), self.settings
        most_inputs_seen = max(map(len, settings.interactions or [range(self.solution.n_inputs)]))
        if remedy and self.status is Status.PROOF_LIMIT and most_inputs_seen > 2 and self._takes_interactions:
            alternative = ", or let each neuron see at most two inputs, which can be proved: "
            return (*remedy, alternative, Option("interactions", value=2))
        return remedy

    def _scale_messages(self, met_a_limit: bool) -> list[Parts]:
        if self.settings.standardize:
            return super()._scale_messages(met_a_limit)
        return notices.far_from_unit_scale(self.data) if met_a_limit else []

    def _without_data(self) -> Self:
        certificate = replace(self.certificate, dual=self.certificate.dual[:0], eta=None, masses=None)
        return replace(self, data=self.data.without_rows(), certificate=certificate)

    def __repr__(self) -> str:
        restriction = self.settings.restriction(self.data.header.names)
        return f"{super().__repr__()[:-1]}; {restriction})" if restriction else super().__repr__()
