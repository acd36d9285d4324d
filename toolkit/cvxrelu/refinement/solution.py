"""What a solver returns, and how that becomes the fields of a result."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvxrelu.core import Certificate, Data, Network, Round, Status
from cvxrelu.numerics import Ints, frozen


class Solution(NamedTuple):
    """A network with its certificate, in the problem's units.

    The dual vector has an entry for each row that the solver saw, in the solver's order.
    """

    network: Network
    objective: float
    certificate: Certificate
    status: Status
    history: tuple[Round, ...]
    estimated_gap: float | None = None
    route: str | None = None

    def result_fields(self, data: Data, rows: Ints) -> dict[str, Any]:
        """Return the fields that every `DualResult` takes from its solve.

        `rows` are the rows of `data` that the solver saw. The dual vector is put back into the caller's
        order, with 0 for every other row.
        """
        dual = np.zeros(data.targets.shape)
        dual[rows] = self.certificate.dual
        fields = self._replace(certificate=replace(self.certificate, dual=frozen(dual)))._asdict()
        return {"solution": fields.pop("network"), "data": data, **fields}
