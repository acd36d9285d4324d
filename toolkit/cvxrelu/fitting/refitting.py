"""Remove the shrinkage of a fit: optimise its knots and weights on the loss alone. Nothing here is certified."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from cvxrelu.fitting.parallel import run_all
from cvxrelu.fitting.task import Task
from cvxrelu.network import Network
from cvxrelu.penalties import L1
from cvxrelu.solvers import moves
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.duality import dual_of
from cvxrelu.solvers.geometries import geometry_of
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem

_TOKEN = 1e-7  # of the fit's alpha. So little is no shrinkage, but it keeps the steps well posed
_TRIES = 4
_PRECISION = 1e-5


def refit(
    task: Task, network: Network, alpha: float, width: int | None, clock: Clock, n_jobs: int | None
) -> Network:
    """Return a network of no greater loss. Given a `width`, neurons are also added up to it, and exchanged."""
    if task.loss.name != "squared" or task.settings.shape:
        found = [_general(task, network, alpha, clock)]
    elif width is None:
        found = [_least_squares(task, network, alpha, None, clock.remaining)]
    else:
        starts = [network, task.sample.baseline.network(), *_evenly_spaced(task, width)]
        thin = task.thinned()
        found = run_all(
            _least_squares, [(thin, start, alpha, width, clock.remaining) for start in starts], n_jobs
        )
        found = [_least_squares(task, min(found, key=task.misfit), alpha, None, clock.remaining)]
    most = network.width if width is None else width
    return min([network, *(each for each in found if each.width <= most)], key=task.misfit)


def _evenly_spaced(task: Task, width: int) -> list[Network]:
    x = task.sample.points[:, 0]
    if task.data.inputs.shape[1] > 1 or task.sample.outputs > 1 or not 0 < width < len(x):
        return []
    kinks = np.quantile(x, np.arange(1, width + 1) / (width + 1))
    return [Network(np.ones(width), -kinks, np.full(width, task.sample.spread or 1.0))]


def _least_squares(task: Task, start: Network, alpha: float, width: int | None, seconds: float) -> Network:
    clock, sample = Clock(seconds), task.sample
    token = _TOKEN * min(alpha, sample.spread * sample.reach or alpha)
    problem = Problem(geometry_of(sample, task.settings.seed, 1.0, clock), token, L1(), clock)
    measure = _polished(problem, sample.with_best_free_term(sample.admit(start)))
    tries = _TRIES if problem.geometry.oracle.exact else 1
    for _ in range(0 if width is None else min(3 * width, problem.geometry.proposals(problem, width))):
        ceiling = problem.objective(measure) * (1 - 1e-3) - 1e-16 * sample.spread**2
        trials = _trials(problem, measure, width or 0, tries)
        better = next((trial for trial in trials if problem.objective(trial) < ceiling), None)
        if better is None:
            break
        measure = better
    return problem.geometry.polish(problem, measure, 1e-10).network()


def _trials(problem: Problem, measure: Measure, width: int, tries: int) -> Iterator[Measure]:
    """Yield the network with one neuron more or, once it is full, with one neuron exchanged."""
    if measure.width < width:
        yield from sorted(_grown(problem, measure, tries), key=problem.objective)
        return
    for smaller in _shrunk(problem, measure, tries):
        yield from _grown(problem, smaller, tries)
    for larger in _grown(problem, measure, tries):
        yield from _shrunk(problem, larger, tries) if larger.width > width else [larger]


def _grown(problem: Problem, measure: Measure, tries: int) -> Iterator[Measure]:
    sample = problem.sample
    pricing = problem.geometry.oracle(dual_of(sample, sample.residual(measure)), problem.alpha)
    nodes, values = pricing.nodes, pricing.values
    once = (nodes[:, 0] >= 0) | (not sample.skip or not problem.geometry.oracle.exact)  # opposites are alike
    for node, value in islice(zip(nodes[once], values[once], strict=True), tries):
        if not problem.clock.expired:
            yield _polished(problem, measure.extended(node[None], value[None] / sample.reach**2))


def _shrunk(problem: Problem, measure: Measure, tries: int) -> Iterator[Measure]:
    for smaller in islice(moves.drops(problem, measure, saving=np.ones(measure.width)), tries):
        if not problem.clock.expired:
            yield _polished(problem, smaller)


def _polished(problem: Problem, measure: Measure) -> Measure:
    """Solve for the weights first, with free signs: a descent in the nodes drops a neuron whose sign turns."""
    sample = problem.sample
    loss = problem.geometry.least_squares(measure.nodes, sample.targets)
    matrix = loss.matrix()
    solved = np.linalg.lstsq(matrix, loss.target[: len(matrix)], rcond=1e-9)[0]
    weights, free = np.split(solved, [measure.width])
    exact = sample.measure(measure.nodes, weights, sample.free.T @ free)
    return problem.geometry.polish(problem, min(measure, exact, key=problem.objective), _PRECISION)


def _general(task: Task, network: Network, alpha: float, clock: Clock) -> Network:
    from cvxrelu.solvers.convex.model import Solved
    from cvxrelu.solvers.convex.named import Named
    from cvxrelu.solvers.convex.sliding import slide

    settings = replace(task.settings, alpha=1e3 * _TOKEN * alpha)
    model = Named.of(task.sample, task.scaling, settings, task.loss, L1(), clock)
    measure = model.sites[0].sample.admit(network)
    solved = model.on_grids([measure.nodes], [measure], None)
    if not measure.width or not isinstance(solved, Solved) or solved.point.objective == np.inf:
        return network
    return slide(model, solved.point, most=network.width).measures[0].network()
