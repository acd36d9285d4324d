"""The mathematical problem of a fit: `LossSpec` without its penalty, and `Spec` with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import losses, penalties
from cvxrelu.core import Data, Network, NetworkClass, Scaling, Shape
from cvxrelu.core.shapes import DescribedShapes, shapes_by_input
from cvxrelu.errors import InputError
from cvxrelu.losses import Loss
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, checks, scale_rows
from cvxrelu.numerics.least_squares import LeastSquares
from cvxrelu.numerics.moments import two_rows_per_group
from cvxrelu.oracles import Dual
from cvxrelu.penalties import Penalty
from cvxrelu.problem.atoms import Atoms, atoms_for
from cvxrelu.problem.free_terms import FreeTerms
from cvxrelu.problem.measure import Measure
from cvxrelu.problem.sample import Sample

_SQUARED = losses.Squared()


@dataclass(frozen=True, eq=False, kw_only=True)
class LossSpec:
    """The loss sum_k w_k loss(f(x_k), y_k) of the `networks` that have some `shapes`, with no penalty.

    `data` and `shapes` are in the caller's units. Everything else, including every network that a method
    takes or returns, is in the problem's units. `scaling` maps the first to the second.

    Attributes
    ----------
    sample : Sample
        The rows of positive weight, sorted.
    atoms : Atoms
        The neurons that a network may use.
    free : FreeTerms
        The terms of a network that are not penalised.
    baseline : Measure
        The least-squares fit of the `guess` by the free terms alone.
    """

    data: Data
    scaling: Scaling
    networks: NetworkClass
    sample: Sample
    atoms: Atoms
    free: FreeTerms
    baseline: Measure
    loss: Loss
    shapes: Mapping[int, Shape] = field(default_factory=dict)

    @classmethod
    def of(
        cls, data: Data, scaling: Scaling, networks: NetworkClass, loss: Loss = _SQUARED, **fields: Any
    ) -> Self:
        """Return the problem on some data.

        The other `fields` are the shapes, and those that a subclass adds.
        """
        parts = _parts_on(data, scaling, networks, loss)
        return cls(scaling=scaling, networks=networks, loss=loss, **parts, **fields)

    def on(self, data: Data) -> Self:
        """Return the same problem, in the same units, on other rows.

        An input that is constant there has no shape.
        """
        shapes = {
            index: shape
            for index, shape in self.shapes.items()
            if shape.through or np.ptp(data.inputs[data.weights > 0, index])
        }
        return replace(self, shapes=shapes, **_parts_on(data, self.scaling, self.networks, self.loss))

    def subset(self, size: int) -> Self:
        """Return the problem on about `size` rows.

        The sorted rows are cut into `size` stretches of equal weight, and one random row is taken from each.
        The rows at the ends of the range of the first input, and of each input with a shape, are added.
        """
        sample, data = self.sample, self.data
        levels = (np.arange(size) + np.random.default_rng(0).random(size)) / size
        places = np.searchsorted(np.cumsum(sample.weights)[:-1], levels)
        shaped = sample.points[:, [index for index in self.shapes if index]]
        ends = np.concatenate([[0, -1], shaped.argmin(axis=0), shaped.argmax(axis=0)])
        rows = sample.rows[np.append(places, ends)]
        weights = np.append(np.full(size, 1 / size), sample.weights[ends])
        return self.on(Data.checked(data.inputs[rows], data.targets[rows], weights))

    def binned(self, count: int = 1000) -> Self:
        """Return nearly the same problem on at most 4 * `count` rows, if it is least squares with one input.

        The rows are put into bins, and two rows stand for each bin. Any other problem is returned unchanged.
        """
        sample, scaling = self.sample, self.scaling
        if len(sample.rows) <= 4 * count or sample.points.shape[1] > 2 or self.loss != _SQUARED:
            return self
        # Bins begin at even steps both in the rows and in x, so that none has many rows or a long range.
        x, levels = sample.points[:, 0], np.arange(count) / count
        firsts = np.union1d((levels * len(x)).astype(int), x.searchsorted(x[0] + levels * (x[-1] - x[0])))
        bins = np.arange(len(firsts)).repeat(np.diff(firsts, append=len(x)))
        x, y, weights = two_rows_per_group(bins, x, sample.targets, sample.weights)
        x, y = x * scaling.input_scale + scaling.input_shift, y * scaling.target_scale + scaling.target_shift
        return self.on(Data.checked(x, y, weights))

    @cached_property
    def with_skip(self) -> Self:
        """The same problem with a free affine term."""
        free, networks = self.free.with_skip, replace(self.networks, skip=True)
        return replace(self, networks=networks, free=free, baseline=Measure.empty(free.fit(self.guess)))

    @property
    def is_least_squares(self) -> bool:
        """Whether this is least squares without a shape."""
        return self.loss == _SQUARED and not self.shapes

    @property
    def shape(self) -> Shape:
        """The shape of the first input. It is an empty `Shape` if that input has none."""
        return self.shapes.get(0, Shape())

    @property
    def scaled_shapes(self) -> dict[int, Shape]:
        """The shapes in the problem's units."""
        return {index: shape.scaled(self.scaling, index) for index, shape in self.shapes.items()}

    @cached_property
    def guess(self) -> Floats:
        """The targets on the scale of f, roughly. For most losses they are the targets themselves."""
        return self.loss.guess(self.sample.targets)

    @cached_property
    def spread(self) -> float:
        """The root mean square of what the free terms leave for the neurons to fit."""
        return self.sample.rms(self.guess - self.sample.points @ self.baseline.affine)

    def as_measure(self, network: Network) -> Measure:
        """Return a network as a measure of this problem; see `Atoms.as_measure`."""
        return self.atoms.as_measure(network, self.free)

    def merged(self, measure: Measure) -> Measure:
        """Return a measure with the same values on the data, no greater cost and no needless neuron."""
        return self.atoms.merged(measure, self.free)

    def least_squares(self, nodes: Floats, targets: Floats | None = None) -> LeastSquares:
        """Return the squared loss as a function of the weights of these nodes and of the free terms.

        The `targets` are the sample's own by default.
        """
        sample = self.sample if targets is None else replace(self.sample, targets=targets)
        return self.atoms.least_squares(sample, nodes, self.free)

    def residual(self, measure: Measure) -> Floats:
        """Return y - f(X), where the `guess` stands in for y."""
        return self.guess - self.atoms.network(measure)(self.sample.points[:, :-1])

    def dual_of(self, residual: Floats) -> Dual:
        """Return q = w * residual, made orthogonal to the free terms as far as floats allow."""
        return Dual(scale_rows(self.sample.weights, self.free.removed(residual)))

    def with_best_free_term(self, measure: Measure) -> Measure:
        """Return the same neurons with the free term that suits them best in least squares."""
        return measure._replace(affine=measure.affine + self.free.fit(self.residual(measure)))

    def misfit(self, network: Network) -> float:
        """Return the loss term of J."""
        return self.sample.mean(self.loss.value(network(self.sample.points[:, :-1]), self.sample.targets))


def _parts_on(data: Data, scaling: Scaling, networks: NetworkClass, loss: Loss) -> dict[str, Any]:
    """Return the fields of a `LossSpec` that depend on the rows."""
    sample = Sample.of(scaling.apply(data))
    atoms = atoms_for(sample.points, sample.weights, sample.outputs, networks)
    # An input was rounded in the caller's units, so its error grows with its offset there. Integers were
    # exact.
    given = data.inputs.compress(data.weights > 0, axis=0)
    offsets = (given != given.round()).any(axis=0) * np.abs(scaling.input_shift / scaling.input_scale)
    free = FreeTerms.of(networks, sample.points, sample.weights, offsets)
    baseline = Measure.empty(free.fit(loss.guess(sample.targets)))
    return {"data": data, "sample": sample, "atoms": atoms, "free": free, "baseline": baseline}


@dataclass(frozen=True, eq=False, kw_only=True)
class Spec(LossSpec):
    """The problem of `fit`: minimise J, which is the loss plus alpha sum_n penalty(|c_n|)."""

    alpha: float
    penalty: Penalty = field(default_factory=penalties.L1)

    @classmethod
    def checked(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        alpha: object = None,
        *,
        penalty: str | Penalty = "l1",
        gamma: float | None = None,
        loss: str | Loss = "squared",
        shape: DescribedShapes = None,
        standardize: bool = False,
        sample_weight: ArrayLike | None = None,
        **networks: Any,
    ) -> Self:
        """Validate the arguments of `fit` that state the problem, and fill in their defaults."""
        kind = losses.kind_of(loss)
        data = Data.checked(X, kind.checked(y), sample_weight, coded=networks.get("interactions") is not None)
        scaling = Scaling.of(data, checks.flag(standardize, "standardize"), kind.linked)
        unit = 1.0 if standardize or kind.linked else data.unit
        spec = cls.of(
            data,
            scaling,
            NetworkClass.checked(data.header, **networks),
            loss if isinstance(loss, Loss) else kind.default(unit),
            penalty=penalties.resolve(penalty, gamma, unit),
            alpha=unit ** (kind.degree - 1) / 1000 if alpha is None else checks.moderate(alpha, "alpha"),
            shapes=shapes_by_input(shape, data.header),
        )
        # Collinear inputs share one free slope. That loses nothing on the data, but it would lose something
        # if a shape bounded the slope of one of them.
        for index, own in spec.shapes.items():
            if np.isfinite(own.slope_range).any() and spec.free.is_redundant(index):
                raise InputError(
                    f"input {data.header.names[index]!r} is a linear function of the others, so the data do not tell "
                    "its slope and it can have no shape; leave one of those inputs out"
                )
        return spec

    def cost(self, measure: Measure) -> float:
        """Return the penalty term of J."""
        return self.alpha * float(self.penalty.value(measure.sizes).sum())

    def marginal_penalties(self, measure: Measure) -> Floats:
        """Return the marginal penalty alpha phi'(|c_n|) of each neuron."""
        return self.alpha * self.penalty.derivative(measure.sizes)

    def objective(self, measure: Measure) -> float:
        """Return J."""
        return self.misfit(self.atoms.network(measure)) + self.cost(measure)

    def rounding_error(self, measure: Measure, objective: float) -> float:
        """Estimate the change in a least-squares J that rounding alone can cause. No bound rests on this."""
        size = self.sample.target_size + measure.sizes.sum()
        return float(
            UNIT_ROUNDOFF * (8 * objective + size * np.sqrt(2 * max(objective - self.cost(measure), 0)))
        )
