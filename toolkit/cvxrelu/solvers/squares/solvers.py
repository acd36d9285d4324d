"""The whole methods of this family: what each refuses, and which model it refines."""

import math

from cvxrelu.core import Network
from cvxrelu.errors import InputError, Option
from cvxrelu.problem import CircleAtoms, Options, Spec
from cvxrelu.solvers.solution import Solution
from cvxrelu.solvers.solver import Solver, beyond_least_squares
from cvxrelu.solvers.squares.model import SquaresModel
from cvxrelu.solvers.squares.polishers import POLISHERS
from cvxrelu.solvers.stages import Stages

_MOST_SOCP_ROWS = 100_000


class GridSolver(Solver):
    """The default: reweighted l1 steps in CVXPY on a grid, or on whole arcs where that is quicker."""

    def refusal(self, spec: Spec, options: Options) -> InputError | None:
        if spec.plain and type(spec.atoms) in POLISHERS:
            return None
        fault = "these neurons" if spec.plain else beyond_least_squares(spec)
        return InputError(f"solver {options.solver} cannot take {fault}; use a CVXPY solver such as CLARABEL")

    def solve(self, spec: Spec, options: Options, start: Network | None) -> Solution:
        model = self.model_class(spec, options)(spec=spec, oracle=spec.atoms.oracle(options), options=options)
        return Stages(model).solve(start)[0]

    def quick_rows(self, spec: Spec, options: Options) -> float:
        banded = (
            isinstance(spec.atoms, CircleAtoms) and self.name is None
        )  # a round is a few passes over the rows
        return math.inf if banded else 2000

    def model_class(self, spec: Spec, options: Options) -> type[SquaresModel]:
        from cvxrelu.solvers import gateway
        from cvxrelu.solvers.squares.reweighting import Reweighting
        from cvxrelu.solvers.squares.whole_arcs import WholeArcs

        cones = options.method != "grid" and gateway.takes_cones(options.solver)
        return (
            WholeArcs
            if cones and spec.penalty.linear and isinstance(spec.atoms, CircleAtoms)
            else Reweighting
        )


class OneConeProgram(GridSolver):
    """The whole l1 problem of one input at once, with a cone for every arc."""

    name = "socp"

    def refusal(self, spec: Spec, options: Options) -> InputError | None:
        from cvxrelu.solvers import gateway

        needs = {
            "one input, one output and the ReLU": isinstance(spec.atoms, CircleAtoms),
            "the l1 penalty": spec.penalty.linear,
            "the squared loss and no shape": spec.plain,
            "a CVXPY solver for cones, such as CLARABEL": gateway.takes_cones(options.solver),
            f"at most {_MOST_SOCP_ROWS:,} rows": len(spec.sample.rows) <= _MOST_SOCP_ROWS,
        }
        unmet = [need for need, met in needs.items() if not met]
        if unmet:
            return InputError(Option("method", value=self.name), f" needs {unmet[0]}; leave the method out")
        return super().refusal(spec, options)


class InsertionSolver(GridSolver):
    """A variant of Algorithm 1 of Pieper and Petrosyan, which uses no CVXPY."""

    def __init__(self, name: str, model: type[SquaresModel]) -> None:
        self.name, self._model = name, model

    def model_class(self, spec: Spec, options: Options) -> type[SquaresModel]:
        return self._model
