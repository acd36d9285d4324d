"""A fit whose options have been checked, to be solved for one alpha or for many."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cvxrelu import losses, penalties
from cvxrelu.arrays import Floats, by_row, frozen, group_sums
from cvxrelu.data import Data, Scaling
from cvxrelu.fitting import routes
from cvxrelu.losses import Loss
from cvxrelu.network import Network
from cvxrelu.penalties import Penalty
from cvxrelu.result import Result, Settings
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.duality import dual_of
from cvxrelu.solvers.geometries import geometry_of
from cvxrelu.solvers.loop import Run
from cvxrelu.solvers.sample import Sample

_BINS = 2000


@dataclass(frozen=True)
class Task:
    """Its methods take and return networks in the problem's units."""

    data: Data
    scaling: Scaling
    settings: Settings
    penalty: Penalty

    @classmethod
    def of(cls, result: Result) -> Self:
        """Return the task that a result solved."""
        return cls(result.data, result.scaling, result.settings, result.penalty)

    @cached_property
    def sample(self) -> Sample:
        """The data as the solvers see it."""
        return Sample.of(self.data, self.scaling, self.settings)

    @cached_property
    def loss(self) -> Loss:
        """The loss that the settings name."""
        return losses.rebuilt(self.settings)

    def on(self, data: Data) -> Self:
        """Return the same problem, in the same units, on other rows."""
        return replace(self, data=data)

    def thinned(self) -> Self:
        """Return nearly the same problem on fewer rows, where least squares with one input allows that."""
        data = self.data
        rows = np.flatnonzero(data.weights)
        if len(rows) <= 2 * _BINS or data.inputs.shape[1] > 1 or self.loss.name != "squared":
            return self
        rows = rows[np.argsort(data.inputs[rows, 0], kind="stable")]
        x, weights = data.inputs[rows, 0], data.weights[rows]
        # No bin holds many rows, or a long stretch of x.
        places = np.arange(len(x)) * _BINS // len(x) + np.floor((x - x[0]) / (np.ptp(x) or 1) * _BINS)
        bins = np.unique(places, return_inverse=True)[1]
        mass, x, y = (
            group_sums(bins, by_row(weights, part), bins[-1] + 1)
            for part in (x * 0 + 1, x, data.targets[rows])
        )
        return self.on(Data.checked(x / mass, by_row(1 / mass, y), mass))

    def misfit(self, network: Network) -> float:
        """Return the weighted mean loss."""
        sample = self.sample
        return float((sample.weights @ self.loss.value(network(sample.points[:, :-1]), sample.targets)).sum())

    def largest_alpha(self) -> float:
        """Return about the least alpha at which the l1 fit has no neuron; for least squares, just above it."""
        sample = self.sample
        pull: Floats = sample.residual(sample.baseline)
        if self.loss.name != "squared":
            pull = np.clip(
                pull if self.loss.degree == 2 else np.sign(pull), *self.loss.limits(sample.targets)
            )
        oracle = geometry_of(sample, self.settings.seed, 1.0, Clock()).oracle
        found = oracle(dual_of(sample, pull), np.inf).found
        least = 1e-9 * sample.reach * (sample.target_size or 1.0) ** (self.loss.degree - 1)
        return float(np.clip(max(found * (1 + 1e-6), least), 1e-90, 1e90))

    def solve(self, alpha: float, run: Run, start: Network | None = None, quick: bool = False) -> Result:
        """Solve, without any warning. A `quick` solve skips the work that only serves the proof."""
        data, sample = self.data, self.sample
        settings = replace(self.settings, alpha=alpha, tol=max(self.settings.tol, 1e-4 * quick))
        (iterate, _, certificate, status), estimate = routes.solve(
            sample, self.scaling, settings, self.loss, self.penalty, run, start, quick
        )
        solution = iterate.measure.network()
        if settings.shape:
            x = np.append(data.inputs[sample.rows], [x for x, _ in settings.shape.through])
            miss = settings.shape.miss(self.scaling.to_caller(solution), x.min(), x.max())
            certificate = replace(certificate, epsilon=miss)
        dual = np.zeros(data.targets.shape)
        dual[sample.rows] = certificate.dual
        bound, basis = min(certificate.lower_bound, iterate.objective), certificate.basis + _caveat(sample)
        return Result(
            status=status,
            objective=iterate.objective,
            settings=settings,
            scaling=self.scaling,
            solution=solution,
            certificate=replace(certificate, dual=frozen(dual), lower_bound=bound, basis=basis),
            history=tuple(run.history),
            data=data,
            estimated_gap=estimate,
            source=None if penalties.is_named(self.penalty) else self.penalty,
        )


def _caveat(sample: Sample) -> str:
    """Name the inputs whose free slope is held at 0, because only rounding tells them from the others."""
    redundant = np.flatnonzero(~sample.free_columns & (np.ptp(sample.points, axis=0) > 0) & sample.skip)
    return f"; the free term leaves out the collinear inputs {redundant.tolist()}" if len(redundant) else ""
