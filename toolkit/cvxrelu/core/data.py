"""The data of a problem, and the optional change to standard units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core.header import Category, Header, Season, name_of
from cvxrelu.core.network import Network
from cvxrelu.errors import InputError
from cvxrelu.numerics import (
    MAX_TERMS,
    Floats,
    checks,
    frozen,
    scale_rows,
    sorting_order,
    sum_with_error_bound,
)

# These limits apply to a problem with several inputs or outputs.
SEVERAL_LIMITS = {"rows": 200_000, "inputs": 1000, "outputs": 50}
# Below this size, and above its inverse, squares of products of the data neither overflow nor underflow.
_MAX_SIZE = 1e60


@dataclass(frozen=True, eq=False)
class Data:
    """K rows of data, in the caller's order.

    Attributes
    ----------
    inputs : (K, d) array
    targets : (K,) array, or (K, m) for m > 1 outputs
    weights : (K,) array
        Nonnegative, with sum 1.
    input_names, target_name
        Column names, where the data came from a table.
    dates : tuple of int
        The inputs that are dates, held as days since the start of 1970.
    categories : tuple of Category
        The columns of labels, whose indicators are among the inputs.
    season : Season or None
        The seasonal harmonics of the first input, which are the last of the inputs.
    log : bool
        Whether the targets are the logarithms of the caller's y.
    trials : float or None
        For proportions, which are held as two weighted labels each, the total number of trials.
    classes : tuple of str or None
        The labels of the classes 0, 1, ..., where y was given as text.
    """

    inputs: Floats
    targets: Floats
    weights: Floats
    input_names: tuple[str, ...] | None = None
    target_name: str | None = None
    dates: tuple[int, ...] = ()
    categories: tuple[Category, ...] = ()
    season: Season | None = None
    log: bool = False
    trials: float | None = None
    classes: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        rows = self.inputs.shape[:1]
        if self.inputs.ndim != 2 or self.targets.shape[:1] != rows or self.weights.shape != rows:
            raise InputError("the inputs, targets and weights must have shapes (K, d), (K,) and (K,)")

    @classmethod
    def checked(
        cls, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, coded: bool = False
    ) -> Self:
        """Validate what a caller passed, and scale the weights to sum to 1.

        If `coded` is true, a pandas categorical of numbers counts as a column of labels.
        """
        numbers, header = Header.read(X, coded)
        inputs, targets = checks.matrix(numbers, "X"), checks.columns(y, "y")
        weights = (
            np.ones(len(targets)) if sample_weight is None else checks.vector(sample_weight, "sample_weight")
        )
        for name, values in (("X", inputs), ("sample_weight", weights)):
            if len(values) != len(targets):
                raise InputError(f"{name} has {len(values)} rows but y has {len(targets)}; they must match")
        if not len(targets):
            raise InputError("the data is empty; at least one row is needed")
        if len(targets) > MAX_TERMS:
            raise InputError(f"the data has {len(targets):,} rows; the limit is {MAX_TERMS:,}")
        if weights.min() < 0:
            row = weights.argmin()
            raise InputError(f"sample_weight[{row}] is {weights[row]}; weights must not be negative")
        if not weights.any():
            raise InputError("every sample_weight is 0; at least one must be positive")
        for name, values in (("X", inputs), ("y", targets)):
            parts = [values] if weights.all() else [values, values[weights > 0]]
            for size in np.ravel([np.abs(part).max(axis=0) for part in parts]):
                if size and not 1 / _MAX_SIZE <= size <= _MAX_SIZE:
                    raise InputError(f"{name} reaches size {size:.3g}, outside 1e-60 to 1e60; rescale it")
        weights = weights / weights.max()
        if weights[weights > 0].min() < 1 / _MAX_SIZE:
            raise InputError(
                "the positive sample weights span more than 60 orders of magnitude; set the least to 0"
            )
        weights = weights / sum_with_error_bound(weights)[0]
        return cls(
            frozen(inputs), frozen(targets), frozen(weights), target_name=name_of(y), **header.record()
        )

    @classmethod
    def empty(cls, n_inputs: int) -> Self:
        """Return data without rows."""
        return cls(np.zeros((0, n_inputs)), np.zeros(0), np.zeros(0))

    @cached_property
    def header(self) -> Header:
        """The caller's columns."""
        return Header(self.inputs.shape[1], self.input_names, self.dates, self.categories, self.season)

    @property
    def span(self) -> tuple[float, float]:
        """The range of the first input. For data without rows it is the whole real line."""
        x = self.inputs[self.weights > 0, 0]
        return (float(x.min()), float(x.max())) if len(x) else (-np.inf, np.inf)

    @property
    def unit(self) -> float:
        """The typical size of y: its standard deviation, or the size of its mean if that is 0, or else 1."""
        mean, deviation = (np.linalg.norm(moment) for moment in self.moments(self.targets))
        return float(deviation or mean or 1.0)

    def unlogged(self, values: Floats) -> Floats:
        """Convert values from the scale of the targets to that of the caller's y."""
        with np.errstate(over="ignore"):
            return np.exp(values) if self.log else values

    def error_rate(self, values: Floats) -> float:
        """Return the weighted share of the labels that a classifier's values get wrong."""
        predicted, true = (
            each.argmax(axis=1) if each.ndim > 1 else each > 0 for each in (values, self.targets)
        )
        return float(self.weights @ (predicted != true))

    def without_rows(self) -> Self:
        """Return the data with no rows, keeping the shape of a row and the names."""
        return replace(self, inputs=self.inputs[:0], targets=self.targets[:0], weights=self.weights[:0])

    def require_rows(self, purpose: str) -> None:
        """Raise `InputError` if there are no rows. `purpose` names what needs them, for the message."""
        if not len(self.weights):
            raise InputError(
                f"{purpose} needs data, and a model-only file or the result of a Problem holds none"
            )

    def checked_network(self, network: object, name: str) -> Network:
        """Return a caller's network, or raise `InputError` if it cannot be scored on this data."""
        inputs, outputs = self.inputs.shape[1], self.targets.shape[1:]
        if not (isinstance(network, Network) and network.affine.shape == (inputs + 1, *outputs)):
            raise InputError(
                f"{name} must be a Network with the data's {inputs} input(s) and {self.targets[0].size} output(s), "
                f"got {network!r}"
            )
        if (
            max(np.abs(part).max(initial=0) for part in (network.nodes, network.outer, network.affine))
            > _MAX_SIZE
        ):
            raise InputError(f"{name} has a weight above 1e60 in size; rescale it")
        return network

    def moments(self, columns: Floats) -> tuple[Floats, Floats]:
        """Return the weighted mean and standard deviation (ddof 0), exact for a constant column."""
        first = columns[self.weights.argmax()]
        mean = first + self.weights @ (columns - first)
        return mean, np.sqrt(self.weights @ (columns - mean) ** 2)


def pooled(inputs: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the distinct rows of positive weight, sorted, each with its total weight."""
    rows = np.column_stack([inputs, targets])[weights > 0]
    order = sorting_order(rows)
    rows, weights = rows[order], weights[weights > 0][order]
    first = np.flatnonzero(np.diff(rows, axis=0, prepend=np.nan).any(axis=1))
    inputs, rest = np.hsplit(rows[first], [inputs.shape[1]])
    return inputs, rest.reshape(-1, *targets.shape[1:]), np.add.reduceat(weights, first)


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map (value - shift) / scale from the caller's units to those of the problem solved."""

    input_shift: Floats
    input_scale: Floats
    target_shift: Floats
    target_scale: Floats

    def __post_init__(self) -> None:
        if self.input_shift.shape != self.input_scale.shape or self.input_shift.ndim != 1:
            raise InputError("a scaling needs one shift and one scale for each input")
        checks.positive(np.append(self.input_scale, self.target_scale).min(), "every scale")

    @classmethod
    def of(cls, data: Data, standardize: bool, labels: bool = False) -> Self:
        """Return the map to mean 0 and standard deviation 1, or the identity if `standardize` is false.

        A constant column is shifted but not scaled. Targets that are `labels` are left as they are.
        """
        columns = np.column_stack([data.inputs, data.targets])
        shift, scale = np.zeros(columns.shape[1]), np.ones(columns.shape[1])
        if standardize:
            shift, deviation = data.moments(columns)
            scale = np.where(deviation > 0, deviation, 1.0)
        count, outputs = data.inputs.shape[1], data.targets.shape[1:]
        if labels:
            shift[count:], scale[count:] = 0, 1
        targets = (frozen(part[count:].reshape(outputs)) for part in (shift, scale))
        return cls(frozen(shift[:count]), frozen(scale[:count]), *targets)

    def apply(self, data: Data) -> Data:
        """Return the data in the problem's units. These floats, as rounded, define the problem."""
        inputs = (data.inputs - self.input_shift) / self.input_scale
        return Data(inputs, (data.targets - self.target_shift) / self.target_scale, data.weights)

    def to_caller(self, network: Network) -> Network:
        """Rewrite a network on the problem's units as the same function on the caller's."""
        inner, slope = network.inner / self.input_scale, scale_rows(1 / self.input_scale, network.slope)
        return replace(
            network,
            inner=inner,
            bias=network.bias - inner @ self.input_shift,
            outer=network.outer * self.target_scale,
            slope=slope * self.target_scale,
            intercept=(network.intercept - self.input_shift @ slope) * self.target_scale + self.target_shift,
        )

    def to_problem(self, network: Network) -> Network:
        """Undo `to_caller`."""
        inverse = Scaling(
            -self.input_shift / self.input_scale,
            1 / self.input_scale,
            -self.target_shift / self.target_scale,
            1 / self.target_scale,
        )
        return inverse.to_caller(network)
