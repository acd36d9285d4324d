"""Jumps from one local minimum of the concave problem toward another.

Each move only proposes networks, the most promising first. The search polishes them and keeps one
only if J falls, so nothing here can make a result worse or a bound false.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cvxrelu.arrays import Floats
from cvxrelu.solvers import facings
from cvxrelu.solvers.duality import dual_of
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem


def drops(problem: Problem, measure: Measure, saving: Floats | None = None) -> Iterator[Measure]:
    """Remove one neuron, in the order of the loss it would cost over the penalty it would save."""
    if not measure.width:
        return
    gram = problem.geometry.least_squares(measure.nodes, problem.sample.targets).gram
    inverse = np.linalg.pinv(gram + 1e-13 * np.diag(np.diag(gram)), rcond=0, hermitian=True)
    own = np.abs(np.diag(inverse)[: measure.width])
    sizes = measure.sizes
    if saving is None:
        saving = problem.alpha * problem.penalty.value(sizes) - problem.prices(measure) * sizes
    for n in np.argsort(-saving * own / sizes**2):
        yield measure.take(np.arange(measure.width) != n)


def merges(problem: Problem, measure: Measure) -> Iterator[Measure]:
    """Replace two neurons of one sign by their sum, closest first, whichever way they face."""
    nodes, sizes = measure.nodes, measure.sizes
    unit = nodes / np.linalg.norm(nodes, axis=1, keepdims=True)
    directions = measure.weights.reshape(-1, problem.sample.outputs) / sizes[:, None]
    cosines, alike = unit @ unit.T, directions @ directions.T
    first, second = np.nonzero(np.triu(alike > 0, k=1))
    for pair in np.argsort(-np.abs(cosines * alike)[first, second]):
        both = np.array([first[pair], second[pair]])
        total = measure.weights[both].sum(axis=0, keepdims=True)
        vector = np.copysign(sizes[both], cosines[both[sizes[both].argmax()], both]) @ nodes[both]
        merged = problem.sample.measure(vector[None] / sizes[both].sum(), total, measure.affine)
        yield measure.take(~np.isin(np.arange(measure.width), both)).extended(merged.nodes, merged.weights)


def insertions(problem: Problem, measure: Measure) -> Iterator[Measure]:
    """Add a neuron where |p| peaks. Even below alpha that can pay, as a large weight costs less per unit."""
    sample = problem.sample
    pricing = problem.geometry.oracle(dual_of(sample, sample.residual(measure)), 0.0)
    size = np.median(measure.sizes) if measure.width else sample.spread
    for node, value in zip(pricing.nodes, pricing.values, strict=True):
        if np.abs(measure.nodes - node).sum(axis=1).min(initial=np.inf) > 1e-3:
            yield measure.extended(node[None], size * value[None] / np.linalg.norm(value))


def refacings(problem: Problem, measure: Measure) -> Iterator[Measure]:
    """Choose afresh which way each neuron faces.

    With a free affine term, facings do not matter and no kink is shared between two neurons. So
    polish that easier problem, then look for facings whose affine parts add up to its free term.
    """
    if problem.sample.skip or problem.sample.outputs > 1:
        return
    relaxed = replace(problem, geometry=problem.geometry.with_skip())
    yield from facings.cheapest(problem, relaxed.geometry.polish(relaxed, measure, 1e-7))


def flips(problem: Problem, measure: Measure) -> Iterator[Measure]:
    """Turn one neuron round, smallest first, and leave the affine difference to the polish."""
    if not problem.sample.skip:
        for n in np.argsort(measure.sizes):
            yield measure.flipped(np.arange(measure.width) == n)._replace(affine=measure.affine)
