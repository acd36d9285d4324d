"""Local search for the concave problem: apply the moves for as long as one lowers J."""

from itertools import islice

from cvxrelu.solvers import moves
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem

_MOVES = (moves.refacings, moves.merges, moves.drops, moves.insertions, moves.flips)
_TRIES = 6  # proposals of one move that are polished before the next move has its turn
_WORTHWHILE = 1e-6  # the least relative gain that a move must bring


def search(problem: Problem, measure: Measure, quick: bool = False) -> Measure:
    """Return a network with no greater J, once no move improves it or the proposals are used up."""
    objective, left = problem.objective(measure), problem.geometry.proposals(problem, measure.width)
    left, worthwhile = (left // 4, 1e-3) if quick else (left, _WORTHWHILE)
    tries = min(2 if quick else _TRIES, 1 + left // (2 * len(_MOVES)))
    turn = failures = 0
    while failures < len(_MOVES) and left > 0 and not problem.clock.expired:
        for proposal in islice(_MOVES[turn % len(_MOVES)](problem, measure), tries):
            polished, left = problem.geometry.polish(problem, proposal, worthwhile / 10, objective), left - 1
            value = problem.objective(polished)
            if value < objective * (1 - worthwhile):
                measure, objective, failures = polished, value, 0
                break
        else:
            turn, failures = turn + 1, failures + 1
    return measure
