"""The base class of every task's result."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import dates
from cvxrelu.core import notices, views
from cvxrelu.core.certificate import Bound, percent, relative_gap, rounded_down
from cvxrelu.core.data import Data, Scaling
from cvxrelu.core.network import Network
from cvxrelu.core.notices import DEFAULT_ADVICE, Advice, Parts
from cvxrelu.core.settings import Settings
from cvxrelu.core.status import Round, Status
from cvxrelu.core.terms import Decomposition
from cvxrelu.errors import ConvergenceWarning, InputError, InternalError, ScaleWarning, warn_caller
from cvxrelu.numerics import Floats, checks
from cvxrelu.numerics.process import is_silenced

if TYPE_CHECKING:
    import pandas as pd

_MAX_SHOWN_ROWS = 12


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Result:
    """A network, and what is proved about it.

    Each task returns a subclass, which adds what only that task has.

    With `standardize`, the objective, the bound, alpha and gamma belong to the standardised
    problem, while `network` and `data` are in the caller's units.

    Attributes
    ----------
    status : Status
    objective : float
        It is recomputed from the network, and for least squares and interpolation it is rounded up.
    solution : Network
        The network in the problem's units, with nodes of norm 1.
    certificate : Bound
    settings : Settings
    route : str or None
        The name of the method that found the network. It is None only in a file that did not record it.
    scaling : Scaling
        The map from the caller's units to the problem's.
    history : tuple of Round
    data : Data
    """

    status: Status
    objective: float
    settings: Settings
    route: str | None
    scaling: Scaling
    solution: Network
    certificate: Bound
    history: tuple[Round, ...]
    data: Data

    def __post_init__(self) -> None:
        if not self.data.inputs.shape[1] == self.solution.n_inputs == len(self.scaling.input_scale):
            raise InputError("the network, the scaling and the data differ in their number of inputs")

    def checked(self) -> Self:
        """Return this result after checking that its claims are consistent. Every solve ends with this."""
        if self._contradicts_itself():
            raise InternalError(
                f"{self!r} contradicts itself. This is a bug in cvxrelu; please report it with the data"
            )
        return self

    def _contradicts_itself(self) -> bool:
        falsely_optimal = self.status is Status.OPTIMAL and self.gap > self.settings.tol + 1e-15
        return falsely_optimal or self.lower_bound > self.objective

    @cached_property
    def network(self) -> Network:
        """The network, taking and returning the caller's units."""
        return self.scaling.to_caller(self.solution)

    @property
    def final_network(self) -> Network:
        """The network that predicts, and that reports show. It differs from `network` only after a refit."""
        return self.network

    @cached_property
    def trend(self) -> Network:
        """The network as a function of its first input.

        The other inputs are held at their means, or at 0 for a result from a model-only file.
        """
        return self.network.along([0], self.data.weights @ self.data.inputs)

    @property
    def lower_bound(self) -> float:
        """No network that the `settings` allow has a smaller objective, whatever its width.

        The settings may fix the activation, the `interactions` and the shape, or for `breakpoints` the number
        of kinks.
        """
        return self.certificate.lower_bound

    @property
    def gap(self) -> float:
        """The relative gap (objective - lower_bound) / |objective|.

        It is 0 if both numbers are within `certificate.gap_floor` of 0.
        """
        return relative_gap(self.objective, self.lower_bound, self.certificate.gap_floor)

    @property
    def has_loose_bound(self) -> bool:
        """Whether the penalty is concave and the bound is of a kind that can be far below the optimum."""
        return False

    def distance_to_optimum(self) -> str:
        """Say in words how far the objective can be from the global optimum, and if that bound is loose."""
        if self.gap == 0 and self.lower_bound < self.objective:
            return "the objective and its bound are both 0 up to rounding"
        remark = "; this bound is loose, so the fit may be much closer" if self.has_loose_bound else ""
        return self._largest_gain() + remark

    def _largest_gain(self) -> str:
        """Say how much another network can gain. The figure is rounded up, so that the statement stays true."""
        return (
            f"no such network has an objective more than {percent(self.gap, ROUND_CEILING)} below this one's"
        )

    @property
    def cut_short(self) -> bool:
        """Whether the time limit ended a choice of alpha, or of the number of kinks."""
        return self._unfinished_choice() is not None

    def _unfinished_choice(self) -> str | None:
        """Name what was being chosen when the time ran out, if anything."""
        return None

    def response(self, values: Floats) -> Floats:
        """Convert a network's values to the scale of y.

        They become means for a Poisson fit, and probabilities for a logistic or a softmax fit. Otherwise they
        are unchanged.
        """
        return self.settings.loss_kind.response(values)

    @property
    def rmse(self) -> float:
        """The weighted root mean squared error over the data and the outputs, in the caller's units."""
        return self.rmse_of(self.network)

    def rmse_of(self, network: Network) -> float:
        """Return the `rmse` of another network, such as the refitted one."""
        self.data.require_rows("the RMSE")
        observed = self.settings.loss_kind.observed(self.data.targets)
        errors = self.response(network(self.data.inputs)) - observed
        return float(np.sqrt(np.mean(self.data.weights @ errors**2)))

    @property
    def classifies(self) -> bool:
        """Whether the targets are labels, which the sign of the network predicts, or its largest output."""
        return self.settings.loss_kind.classifies

    @property
    def error_rate(self) -> float:
        """The weighted share of the labels that a classifier gets wrong.

        A value of 0 predicts the label -1.
        """
        self.data.require_rows("the error rate")
        if not self.classifies:
            raise InputError("only a classifier has an error rate; see rmse")
        return self.data.error_rate(self.network(self.data.inputs))

    def predict(self, X: ArrayLike, refitted: bool | None = None) -> Floats:
        """Return the prediction at new rows, on the scale of y.

        That is the `response`, or after a fit with `log` its exponential. For the hinge loss it is a score
        whose sign is the label.

        Like `segments`, `terms`, `coefficients` and `contributions`, this uses the refitted network if there
        is one. With `refitted=False` they use `network`, which the proof is about.

        A DataFrame's columns are found by name, and its labels are remembered. A row of it that lacks a
        value gets NaN.
        """
        return self.data.header.evaluate(partial(self.predict_at_inputs, refitted=refitted), X)

    def predict_at_inputs(self, inputs: ArrayLike, refitted: bool | None = None) -> Floats:
        """Return `predict` at rows of the network's own inputs, such as indicators and harmonics."""
        network, scaling = self._network_to_show(refitted), self.scaling
        if network is not self.network:
            return self.data.unlogged(self.response(network(inputs)))
        # If x lies far from 0, as a timestamp does, centring it first keeps digits that `network` would lose.
        points, shape = network.points(inputs)
        values = self.solution((points - scaling.input_shift) / scaling.input_scale)
        values = values * scaling.target_scale + scaling.target_shift
        return self.data.unlogged(self.response(values.reshape(shape + values.shape[1:])[()]))

    def segments(self, refitted: bool | None = None, *, input: int | str | None = None) -> "pd.DataFrame":
        """Return the lines of a network of one input, or of one `input`'s term, over the range of the data.

        The columns are `from`, `to`, `slope` and `intercept`, in the caller's units. With dates the first two
        are dates, the slope is per day, and the intercept is the line's value at the start of 1970. The
        squared activation adds `quadratic`, the coefficient of x^2.
        """
        import pandas as pd

        network, index, span = self._along_x(self._network_to_show(refitted)), 0, self.data.span
        if input is not None:
            parts = Decomposition(self._network_to_show(refitted), self.data)
            if not (term := parts.single(input)).is_curve:
                raise InputError(f"column {input!r} is a category; see coefficients()")
            (index,), network = term.inputs, term.network
            span = parts.span(index)
        columns: dict[str, Any] = views.segments(network, *span)
        if index in self.data.dates:
            columns |= {name: dates.as_dates(columns[name]) for name in ("from", "to")}
        return pd.DataFrame(columns)

    def terms(self, refitted: bool | None = None) -> "pd.DataFrame":
        """Return a row for each term, largest first.

        A row has the term's `inputs`, its `neurons` and its `share` of the variance.

        The term of one input is how the network changes along that input, with the others at their medians.
        The term of a pair or a triple is what the smaller terms leave unexplained. The shares are fractions
        of the sum of the terms' variances. A column of labels is one input here.
        """
        import pandas as pd

        terms = Decomposition(self._network_to_show(refitted), self.data).terms
        rows = [(each.names, each.neurons, each.share) for each in terms]
        return pd.DataFrame(
            rows, pd.Index([each.name for each in terms], name="term"), ["inputs", "neurons", "share"]
        )

    def coefficients(self, refitted: bool | None = None) -> "pd.Series[float] | pd.DataFrame":
        """Return the slopes of the terms that are straight lines, in the caller's units.

        With several outputs there is a column for each. The slope of an indicator is the difference between
        its label and the first label.
        """
        import pandas as pd

        slopes = Decomposition(self._network_to_show(refitted), self.data).coefficients()
        several = self.solution.outer.ndim > 1
        return pd.DataFrame(slopes).T if several else pd.Series(slopes, name="coefficient", dtype=float)

    def contributions(self, X: ArrayLike, refitted: bool | None = None, *, output: int = 0) -> "pd.DataFrame":
        """Return a column for the constant and for each term at new rows.

        They sum to the network's values, so for labels or counts they are on the scale of log odds or log means.
        """
        import pandas as pd

        network = self._network_to_show(refitted)
        parts, points = Decomposition(network, self.data), network.points(self.data.header.numbers(X))[0]
        if checks.whole(output, "output", minimum=0) >= (count := np.size(parts.constant)):
            raise InputError(f"output must be below {count}, got {output}")
        values = [np.ones(len(points))[:, None] * parts.constant, *(term(points) for term in parts.terms)]
        table = np.column_stack([each.reshape(len(points), count)[:, output] for each in values])
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(table, index, ["constant", *(term.name for term in parts.terms)])

    def _network_to_show(self, refitted: bool | None) -> Network:
        """Return the refitted network if there is one, unless `refitted` is false."""
        if refitted and self.final_network is self.network:
            raise InputError("this result was not refitted; fit with refit=True")
        return self.final_network if refitted or refitted is None else self.network

    def _along_x(self, network: Network) -> Network:
        """Return the function whose segments are listed when the caller names no input."""
        return network

    def describe(self) -> str:
        """Return the problem in words, with the names of the inputs."""
        return self.settings.describe(self.data.header.names) + ", on a log scale" * self.data.log

    def warn(self, advice: Advice | None = None) -> None:
        """Give this result's `warnings`. Every public solve calls this last."""
        for warning in () if is_silenced(ConvergenceWarning) else self.warnings(advice):
            warn_caller(warning)

    def warnings(self, advice: Advice | None = None) -> list[Warning]:
        """Return at most one warning about limits and the scale of the data.

        `advice` replaces the default advice.
        """
        messages: list[Parts] = []
        if remedy := self._remedy({**DEFAULT_ADVICE, **(advice or {})}):
            messages.append((f"the solve ended as {self.status} with a gap of {self.gap:.2g}: ", *remedy))
        if choice := self._unfinished_choice():
            complaint = f"time ran out before the choice of {choice} was complete: "
            messages.append((complaint, *DEFAULT_ADVICE[Status.TIME_LIMIT]))
        kind = ConvergenceWarning if messages else ScaleWarning
        parts = [
            part for message in messages + self._scale_messages(bool(remedy)) for part in (". ", *message)
        ]
        return [kind(*parts[1:])] if parts else []

    def _remedy(self, advice: Advice) -> Parts | None:
        """Return what the caller can do about the status, if it is a limit."""
        epsilon = self.certificate.epsilon
        if self.status is Status.STALLED and epsilon and self.gap <= self.settings.tol:
            return (f"rounding leaves the network up to {epsilon:.2g} from the data",)
        return advice.get(self.status)

    def _scale_messages(self, met_a_limit: bool) -> list[Parts]:
        """Return what the caller should know about the units of the data."""
        return notices.lost_in_callers_units(self.data, self.scaling, self.solution)

    def _repr_html_(self) -> str:
        proof = [
            ("status", self.status),
            ("width", str(self.solution.width)),
            ("objective", f"{self.objective:.8g}"),
            ("lower bound", rounded_down(self.lower_bound)),
            ("gap", f"{self.gap:.2g}"),
        ]
        html = views.html_table([*self._problem_rows(), *proof])
        if len(self.data.weights) and (listing := self._listing()):
            rows, where = listing
            html += views.html_table(views.shortened(rows, _MAX_SHOWN_ROWS, where)[1:], rows[0])
        return html

    def _problem_rows(self) -> Sequence[tuple[str, str]]:
        """Return the rows of the HTML table that say what was solved."""
        data = self.data
        inputs = ", ".join(data.header.column_names) if data.input_names else "x"
        return [("data", f"{data.target_name or 'y'} against {inputs}"), ("problem", self.describe())]

    def _listing(self) -> tuple[list[list[str]], str] | None:
        """Return a table of the network with its header, and where to find all of it.

        Return None if the network has no readable table.
        """
        network = self._along_x(self.final_network)
        if network.affine.shape != (2,):
            return None
        return views.segment_rows(network, *self.data.span, 0 in self.data.dates), "in segments()"

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> None:
        """Write one versioned JSON file, which `cvxrelu.load` reads and `cvxrelu.verify` rechecks.

        With `data=False` the file is model-only. It leaves out the data and the dual vector, from which
        the data could be recovered, and so cannot be verified.
        """
        from cvxrelu.core.document import write_document

        write_document(path, self if checks.flag(data, "data") else self._without_data())

    def _without_data(self) -> Self:
        return replace(self, data=self.data.without_rows())

    def __repr__(self) -> str:
        objective, bound = self.objective, self.lower_bound
        # Rounding the bound down to 8 digits can show a gap that is not there, as between 16 and 15.999999.
        is_tiny = objective - bound < 1e-8 * abs(objective)
        digits = 15 if is_tiny and rounded_down(bound, 8) != f"{objective:.8g}" else 8
        return (
            f"Result(status={self.status}, width={self.solution.width}, objective={objective:.{digits}g}, "
            f"lower_bound={rounded_down(bound, digits)}, gap={self.gap:.2g})"
        )
