"""The one type that every solve returns."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import dates, penalties
from cvxrelu.core import views
from cvxrelu.core.certificate import Certificate, relative_gap, rounded_down
from cvxrelu.core.data import Data, Scaling
from cvxrelu.core.network import Network
from cvxrelu.core.records import Comparison, KinkChoice, Round, Selection, Settings, Status
from cvxrelu.core.terms import Decomposition
from cvxrelu.errors import InputError
from cvxrelu.losses import kind_of
from cvxrelu.numerics import Floats, checks

if TYPE_CHECKING:
    import pandas as pd

    from cvxrelu.inference.no_kink import KinkTest

_SHOWN_ROWS = 12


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
        if any(
            each.activation != self.settings.activation
            for each in filter(None, (self.solution, self.refitted))
        ):
            raise InputError("the network and the settings differ in their activation")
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
        """No network that the `settings` allow has a smaller objective, whatever its width.

        They may fix the activation, the `interactions` and the shape, or for `breakpoints` the number of kinks.
        """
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

    def predict(self, X: ArrayLike, refitted: bool = False) -> Floats:
        """Return the `response` at new rows. A DataFrame's columns are found by name, and its labels are remembered."""
        return self.response(self._chosen(refitted)(self.data.header.numbers(X)))

    def segments(self, refitted: bool = False, *, input: int | str | None = None) -> "pd.DataFrame":
        """Return the lines of a network of one input, or of one `input`'s term, over the range of the data.

        The columns are `from`, `to`, `slope` and `intercept`, in the caller's units. With dates the first two are
        dates, the slope is per day, and the intercept is the line's value at the start of 1970. The squared
        activation adds `quadratic`, the coefficient of x^2.
        """
        import pandas as pd

        network, index, span = self._chosen(refitted), 0, self.data.span
        if input is None and self.settings.task == "breakpoints":
            network = self.trend
        if input is not None:
            parts = Decomposition(network, self.data)
            _, (index,), network, *_ = parts.single(input)
            span = parts.span(index)
        columns: dict[str, Any] = views.segments(network, *span)
        if index in self.data.dates:
            columns |= {name: dates.as_dates(columns[name]) for name in ("from", "to")}
        return pd.DataFrame(columns)

    def terms(self, refitted: bool = False) -> "pd.DataFrame":
        """Return a row for each term, largest first: its `inputs`, its `neurons`, and its `share` of their variances.

        The term of one input is how the network changes along it, with the others at their medians. That of a pair
        or a triple is what the smaller terms leave.
        """
        import pandas as pd

        terms, names = Decomposition(self._chosen(refitted), self.data).terms, self.data.header.names
        rows = [(tuple(names[index] for index in each.inputs), each.neurons, each.share) for each in terms]
        return pd.DataFrame(
            rows, pd.Index([each.name for each in terms], name="term"), ["inputs", "neurons", "share"]
        )

    def coefficients(self, refitted: bool = False) -> "pd.Series[float] | pd.DataFrame":
        """Return the slopes of the terms that are straight, in the caller's units, with a column for each of several
        outputs. That of an indicator is its label's difference from the first label."""
        import pandas as pd

        slopes = Decomposition(self._chosen(refitted), self.data).coefficients()
        several = self.solution.outer.ndim > 1
        return pd.DataFrame(slopes).T if several else pd.Series(slopes, name="coefficient", dtype=float)

    def contributions(self, X: ArrayLike, refitted: bool = False, *, output: int = 0) -> "pd.DataFrame":
        """Return a column for the constant and for each term at new rows. They sum to the network's values."""
        import pandas as pd

        network = self._chosen(refitted)
        parts, points = Decomposition(network, self.data), network.points(self.data.header.numbers(X))[0]
        if checks.whole(output, "output", least=0) >= (count := np.size(parts.constant)):
            raise InputError(f"output must be below {count}, got {output}")
        values = [np.ones(len(points))[:, None] * parts.constant, *(term(points) for term in parts.terms)]
        table = np.column_stack([each.reshape(len(points), count)[:, output] for each in values])
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(table, index, ["constant", *(term.name for term in parts.terms)])

    @cached_property
    def trend(self) -> Network:
        """The network as a function of its first input, with others at their means, or in a model-only file at 0."""
        return self.network.along([0], self.data.weights @ self.data.inputs)

    def intervals(self, level: float = 0.95, *, seed: int = 0, n_jobs: int | None = None) -> "pd.DataFrame":
        """For breakpoints, return the `estimate`, `low` and `high` of "kink 1", ..., "slope 1", ... and covariates.

        They come from the profile likelihood, so they may be lopsided. They are statistical statements, given the
        number of kinks and the model of the noise, and no proofs. The Poisson loss adds "percent 1", ...: each
        segment's change for a unit of x, or with dates for a year.
        """
        import pandas as pd

        from cvxrelu.inference.intervals import Intervals

        table = Intervals(self, level, seed, n_jobs).table()
        rows = [
            list(pd.to_datetime(dates.as_dates(each.numbers)) if each.dated else each.numbers)
            for each in table
        ]
        return pd.DataFrame(rows, [each.name for each in table], ["estimate", "low", "high"])

    def band(
        self, x: ArrayLike, level: float = 0.95, *, seed: int = 0, n_jobs: int | None = None
    ) -> tuple[Floats, Floats]:
        """For breakpoints, return the (low, high) of the network's value at each x. It is pointwise, and no proof.

        With covariates, a flat `x` gives the band of the `trend`, and a table that of its rows.
        """
        from cvxrelu.inference.intervals import Intervals

        return Intervals(self, level, seed, n_jobs).band(x)

    def test_no_kink(self, *, draws: int = 1999, seed: int = 0, n_jobs: int | None = None) -> "KinkTest":
        """For breakpoints, test a straight line against one kink anywhere. The `p_value` is simulated."""
        from cvxrelu.inference.no_kink import no_kink

        return no_kink(self, draws, seed, n_jobs)

    def _chosen(self, refitted: bool) -> Network:
        if refitted and self.refitted is None:
            raise InputError("this result was not refitted; fit with refit=True")
        return self.refitted if refitted and self.refitted else self.network

    def describe(self) -> str:
        """Return the problem in words, with the names of the inputs."""
        return self.settings.describe(self.data.header.names)

    def _repr_html_(self) -> str:
        data, settings = self.data, self.settings
        names = f"{data.target_name or 'y'} against {', '.join(data.header.column_names) if data.input_names else 'x'}"
        rows = [] if settings.task == "model" else [("data", names), ("problem", self.describe())]
        rows += [("choice", str(choice)) for choice in (self.selection, self.choice) if choice]
        rows += [
            ("status", self.status),
            ("width", str(self.solution.width)),
            ("objective", f"{self.objective:.8g}"),
        ]
        rows += [("lower bound", rounded_down(self.lower_bound)), ("gap", f"{self.gap:.2g}")]
        if len(data.weights) and settings.interactions and settings.task == "fit":
            lines, where = Decomposition(self.network, data).rows(), "in terms()"
        elif len(data.weights) and (self.solution.affine.shape == (2,) or settings.task == "breakpoints"):
            lines, where = views.segment_rows(self.trend, *data.span, 0 in data.dates), "in segments()"
        else:
            return views.html_table(rows)
        return views.html_table(rows) + views.html_table(
            views.shortened(lines, _SHOWN_ROWS, where)[1:], lines[0]
        )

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
        restriction = self.settings.restriction(self.data.header.names)
        return (
            f"Result(status={self.status}, width={self.solution.width}, objective={self.objective:.8g}, "
            f"lower_bound={rounded_down(self.lower_bound, 8)}, gap={self.gap:.2g}{restriction and '; '}{restriction})"
        )


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `Result.save` wrote. Its claims are read as they stand, not checked again."""
    from cvxrelu.core.document import read_document

    return read_document(path, Result)
