"""Local search for the concave problem: apply the moves for as long as one lowers J."""

from itertools import islice

from cvxrelu.solvers import moves
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem

_MOVES = (moves.refacings, moves.merges, moves.drops, moves.insertions, moves.flips)
_TRIES = 6  # proposals of one move that are polished before the next move has its turn
_WORTHWHILE = 1e-6  # the least relative gain that a move must bring
_MAX_GAINS = 100
_MAX_WIDTH = 1000  # the moves are dense in the number of neurons


def search(problem: Problem, measure: Measure) -> Measure:
    """Return a network with no greater J, which the moves do not improve."""
    objective = problem.objective(measure)
    turn = failures = gains = 0
    while failures < len(_MOVES) and gains < _MAX_GAINS and measure.width <= _MAX_WIDTH:
        for proposal in islice(_MOVES[turn % len(_MOVES)](problem, measure), _TRIES):
            if problem.clock.expired:
                return measure
            polished = problem.geometry.polish(problem, proposal, _WORTHWHILE / 10)
            value = problem.objective(polished)
            if value < objective * (1 - _WORTHWHILE):
                measure, objective, failures, gains = polished, value, 0, gains + 1
                break
        else:
            turn, failures = turn + 1, failures + 1
    return measure
