"""Turn counts with an exposure, successes with their trials, and y on a log scale into weighted rows."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import losses
from cvxrelu.core.data import Data
from cvxrelu.core.header import name_of
from cvxrelu.errors import InputError, Option
from cvxrelu.io import frames
from cvxrelu.numerics import Floats, Ints, checks


class Rates(NamedTuple):
    """The caller's y and weights as a loss takes them.

    Attributes
    ----------
    targets, weights
        They are the caller's own objects if nothing had to change.
    rows : array or None
        For proportions, the caller's row that each target belongs to. A proportion becomes two weighted
        labels.
    name : str or None
        The name of y.
    trials : float or None
        For the logistic loss with weights or trials, their sum.
    log : bool
        Whether the targets are logarithms.
    classes : tuple of str or None
        The labels of the classes, if y is text.
    """

    targets: Any
    weights: Any
    rows: Ints | None = None
    name: str | None = None
    trials: float | None = None
    log: bool = False
    classes: tuple[str, ...] | None = None

    @classmethod
    def checked(
        cls,
        y: ArrayLike,
        loss: str | losses.Loss,
        sample_weight: ArrayLike | None,
        exposure: ArrayLike | None,
        trials: ArrayLike | None,
        log: bool,
    ) -> Self:
        """Validate the options of `fit` and `breakpoints` that say what y is."""
        kind, name = losses.kind_of(loss), name_of(y)
        if kind.classifies and (classes := frames.classes_of(y)):
            numbered = cls.checked(classes.numbers, loss, sample_weight, exposure, trials, log)
            return numbered._replace(name=classes.target_name(name or "y"), classes=classes.names)
        weights: Any = sample_weight
        successes = y
        for option, given, needed in (("exposure", exposure, "poisson"), ("trials", trials, "logistic")):
            if given is not None:
                if kind.name != needed:
                    raise InputError(Option(option), " goes with ", Option("loss", value=needed))
                y, weights = _per_unit(y, weights, given, option)
        if checks.flag(log, "log"):
            if kind.linked:
                raise InputError(f"the {kind.name} loss has a scale of its own, so leave out ", Option("log"))
            y = logarithms(y)
        if kind is not losses.Logistic:
            return cls(y, weights, name=name, log=bool(log))
        shares = checks.vector(y, "y, for the logistic loss,")
        sizes = _beside(shares, weights, "sample_weight")
        total = None if weights is None else float(sizes.sum())
        if not ((shares > 0) & (shares < 1)).any():
            return cls(y, weights, None, name, total)
        if shares.min() < 0 or shares.max() > 1:
            raise InputError("y, for the logistic loss, must be labels or proportions from 0 to 1")
        rows, labels, split = kind.rows_for_means(shares, sizes)
        if trials is not None and (counts := checks.vector(successes, "y")).max() > 1:
            # One minus a proportion near 1 has lost digits, so the failures are taken from the counts.
            failures = checks.vector(trials, "trials") - counts
            split[labels < 0] = failures * _beside(counts, sample_weight, "sample_weight")
        return cls(labels, split, rows, name, total)

    def inputs(self, X: Any) -> Any:
        """Return the caller's X with one row for each of the targets."""
        if self.rows is None:
            return X
        table = X.iloc if hasattr(X, "iloc") else np.atleast_1d(X)
        if (count := len(X if hasattr(X, "iloc") else table)) != len(self.rows) // 2:
            raise InputError(f"X has {count} rows but y has {len(self.rows) // 2}; they must match")
        return table[self.rows]

    def recorded(self, data: Data) -> Data:
        """Return the data that was made from these rows, with a record of what y was."""
        trials = None if self.rows is None else self.trials
        return replace(data, target_name=self.name, log=self.log, trials=trials, classes=self.classes)

    def events(self) -> float | None:
        """Return the number of events behind the rates of a Poisson fit, or None if that cannot be told.

        A rate times its weight must be a whole count. The rates may be given per any power of ten, such as
        per 100,000.
        """
        rates = checks.vector(self.targets, "y")
        products = rates * _beside(rates, self.weights, "sample_weight")
        largest = int(np.floor(np.log10(products[products > 0].min(initial=1e60)) + 1e-6))
        for power in range(largest, largest - 10, -1):
            counts = products / 10.0**power
            # Decimals of a rate without weights are no evidence of a count.
            if (power >= 0 or self.weights is not None) and np.abs(counts - counts.round()).max() <= 1e-3:
                return float(counts.round().sum()) or None
        return None


def logarithms(y: ArrayLike) -> Floats:
    """Return the logarithm of y, or raise `InputError` if y is not positive."""
    values = checks.columns(y, "y")
    if (least := values.min(initial=1)) <= 0:
        advice = Option("loss", value="poisson")
        raise InputError(Option("log"), f" needs y above 0, and y has {least:g}; for counts, use ", advice)
    return np.log(values)


def _beside(y: Floats, values: ArrayLike | None, name: str) -> Floats:
    """Return a nonnegative number for each row of y, which by default is 1."""
    column = np.ones(len(y)) if values is None else checks.vector(values, name)
    if len(column) != len(y):
        raise InputError(f"{name} has {len(column)} rows but y has {len(y)}; they must match")
    if column.min(initial=0) < 0:
        raise InputError(f"{name}[{column.argmin()}] is {column.min()}; it must not be negative")
    return column


def _per_unit(y: ArrayLike, weights: ArrayLike | None, sizes: ArrayLike, name: str) -> tuple[Floats, Floats]:
    """Return the rates and the weights of counts whose exposures or trials are `sizes`."""
    counts = checks.vector(y, "y")
    amounts = _beside(counts, sizes, name)
    # With trials, a column that lies within [0, 1] and has a fraction holds proportions already.
    if name == "trials" and counts.max(initial=0) <= 1 and (counts % 1).any():
        counts = counts * amounts
    impossible = (counts < 0) | (counts > amounts if name == "trials" else (counts > 0) & (amounts == 0))
    for row in np.flatnonzero(impossible):
        raise InputError(
            f"y[{row}] is {counts[row]:g}, which cannot be a count for {name} of {amounts[row]:g}"
        )
    return counts / np.where(amounts > 0, amounts, 1), amounts * _beside(counts, weights, "sample_weight")
