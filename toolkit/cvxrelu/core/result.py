"""The one type that every solve returns."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxrelu import dates, penalties
from cvxrelu.core import views
from cvxrelu.core.certificate import Certificate, relative_gap, rounded_down
from cvxrelu.core.data import Data, Scaling
from cvxrelu.core.network import Network
from cvxrelu.core.records import Comparison, KinkChoice, Round, Selection, Settings, Status
from cvxrelu.errors import InputError
from cvxrelu.losses import kind_of
from cvxrelu.numerics import Floats, checks

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_SEGMENTS = 12


@dataclass(frozen=True, eq=False)
class Result:
    """A network, and what is proved about it.

    With `standardize`, the objective, the bound, alpha and gamma belong to the standardised
    problem, while `network` and `data` are in the caller's units.

    Attributes
    ----------
    status : Status
    objective : float
        Recomputed from the network, and for least squares and interpolation rounded up.
    solution : Network
        The network in the problem's units, with nodes of norm 1.
    certificate : Certificate
    settings : Settings
    scaling : Scaling
        From the caller's units to the problem's.
    history : tuple of Round
    data : Data
    check : Comparison or None
        Present if a check was asked for.
    estimated_gap : float or None
        Where an l1 proof fell short, the gap that would hold if the search had missed no node. It
        is an estimate, and proves nothing.
    others : tuple of Network
        The networks of a `Problem` after the first, in the order in which they were declared.
    selection : Selection or None
        Present if alpha was chosen.
    refitted : Network or None
        With `refit`, the network without shrinkage, in the caller's units. Nothing is proved about it.
    source : object
        What `grid_problem` needs and no file can hold: the `Problem`, or a penalty of your own.
    choice : KinkChoice or None
        Present if `breakpoints` chose the number of kinks.
    probes : tuple of arrays
        For the plots of a `Problem`, and not saved. For each network, rows (x, order, q) of its dual variable.
    """

    status: Status
    objective: float
    settings: Settings
    scaling: Scaling
    solution: Network
    certificate: Certificate
    history: tuple[Round, ...]
    data: Data
    check: Comparison | None = None
    estimated_gap: float | None = None
    others: tuple[Network, ...] = ()
    selection: Selection | None = None
    refitted: Network | None = None
    source: object = field(default=None, metadata={"saved": False})
    choice: KinkChoice | None = None
    probes: tuple[Floats, ...] = field(default=(), metadata={"saved": False})

    def __post_init__(self) -> None:
        if not self.data.inputs.shape[1] == self.solution.n_inputs == len(self.scaling.input_scale):
            raise InputError("the network, the scaling and the data differ in their number of inputs")
        if self.refitted is not None and self.refitted.affine.shape != self.solution.affine.shape:
            raise InputError("the refitted network and the solution differ in their inputs or outputs")
        if self.certificate.dual.shape != self.data.targets.shape:
            raise InputError("the certificate and the data differ in their number of rows")

    @cached_property
    def network(self) -> Network:
        """The network, taking and returning the caller's units."""
        return self.scaling.to_caller(self.solution)

    @property
    def alpha(self) -> float | None:
        """The weight of the penalty in a fit, as it was given or chosen."""
        return self.settings.alpha

    @property
    def lower_bound(self) -> float:
        """No network has a smaller objective: of any width, or for `breakpoints` with at most `settings.n_kinks`."""
        return self.certificate.lower_bound

    @property
    def gap(self) -> float:
        """(objective - lower_bound) / |objective|, or 0 if both are within `certificate.gap_floor` of 0."""
        return relative_gap(self.objective, self.lower_bound, self.certificate.gap_floor)

    @property
    def cut_short(self) -> bool:
        """Whether the time limit ended a choice of alpha, or of the number of kinks."""
        return any(choice.cut_short for choice in (self.selection, self.choice) if choice)

    def response(self, values: Floats) -> Floats:
        """Return a network's values as they are, or as a Poisson fit's means or a softmax fit's probabilities."""
        return kind_of(self.settings.loss or "squared").response(values)

    @property
    def rmse(self) -> float:
        """The weighted root mean squared error over the data and the outputs, in the caller's units."""
        self.data.require_rows("the RMSE")
        errors = self.response(self.network(self.data.inputs)) - self.data.targets
        return float(np.sqrt(np.mean(self.data.weights @ errors**2)))

    @property
    def classifies(self) -> bool:
        """Whether the targets are labels, which the sign of the network predicts, or its largest output."""
        return self.settings.task == "classify" or kind_of(self.settings.loss or "squared").classifies

    @property
    def error_rate(self) -> float:
        """The weighted share of the labels that a classifier gets wrong. At 0 it predicts -1."""
        self.data.require_rows("the error rate")
        if not self.classifies:
            raise InputError("only a classifier has an error rate; see rmse")
        return self.data.error_rate(self.network(self.data.inputs))

    @property
    def penalty(self) -> penalties.Penalty:
        """The penalty that the settings name."""
        if isinstance(self.source, penalties.Penalty):
            return self.source
        if self.settings.penalty not in penalties.NAMES:
            raise InputError("a saved file does not hold a penalty of your own; fit with it again")
        return penalties.resolve(self.settings.penalty, self.settings.gamma, 1.0)

    def segments(self, refitted: bool = False) -> "pd.DataFrame":
        """Return the lines of a network of one input over the range of the data, in the caller's units.

        The columns are `from`, `to`, `slope` and `intercept`. With dates the first two are dates, the slope
        is per day, and the intercept is the line's value at the start of 1970.
        """
        import pandas as pd

        if refitted and self.refitted is None:
            raise InputError("this result was not refitted; fit with refit=True")
        columns: dict[str, Any] = views.segments(
            self.refitted if refitted and self.refitted else self.network, *self.data.span
        )
        if self.data.dates:
            columns |= {name: dates.as_dates(columns[name]) for name in ("from", "to")}
        return pd.DataFrame(columns)

    def _repr_html_(self) -> str:
        names = f"{self.data.target_name or 'y'} against {', '.join(self.data.input_names or ['x'])}"
        rows = (
            [] if self.settings.task == "model" else [("data", names), ("problem", self.settings.describe())]
        )
        rows += [("choice", str(choice)) for choice in (self.selection, self.choice) if choice]
        rows += [
            ("status", self.status),
            ("width", str(self.solution.width)),
            ("objective", f"{self.objective:.8g}"),
        ]
        rows += [("lower bound", rounded_down(self.lower_bound)), ("gap", f"{self.gap:.2g}")]
        if self.solution.affine.shape != (2,) or not len(self.data.weights):
            return views.html_table(rows)
        lines = views.segment_rows(self.network, *self.data.span, bool(self.data.dates))
        if (rest := len(lines) - 1 - _SHOWN_SEGMENTS) > 0:
            lines[-rest:] = [[f"and {rest} more", "in segments()", "", ""]]
        return views.html_table(rows) + views.html_table(lines[1:], lines[0])

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> None:
        """Write one versioned JSON file, which `cvxrelu.load` reads and `cvxrelu.verify` rechecks.

        With `data=False` the file is model-only. It leaves out the data and the dual vector, from which
        the data could be told, and so cannot be verified.
        """
        from cvxrelu.core.document import write_document

        content = self
        if not checks.flag(data, "data"):
            certificate = replace(self.certificate, dual=self.certificate.dual[:0], eta=None, masses=None)
            content = replace(self, data=self.data.without_rows(), certificate=certificate)
        write_document(path, content)

    def __repr__(self) -> str:
        return (
            f"Result(status={self.status}, width={self.solution.width}, objective={self.objective:.8g}, "
            f"lower_bound={rounded_down(self.lower_bound, 8)}, gap={self.gap:.2g})"
        )


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `Result.save` wrote. Its claims are read as they stand, not checked again."""
    from cvxrelu.core.document import read_document

    return read_document(path, Result)
