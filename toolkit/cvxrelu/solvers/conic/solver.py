"""The whole method of this family."""

from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.problem import Options, Spec
from cvxrelu.solvers.solution import Solution
from cvxrelu.solvers.solver import Solver, beyond_least_squares
from cvxrelu.solvers.stages import Stages


class ConicSolver(Solver):
    """Any loss, shape and kind of neuron, written out row by row in CVXPY."""

    def refusal(self, spec: Spec, options: Options) -> InputError | None:
        option, inputs, outputs = beyond_least_squares(spec), spec.data.inputs.shape[1], spec.sample.outputs
        if outputs > 1:
            return InputError(f"{option} needs one output, and y has {outputs} columns; fit them one by one")
        if spec.shape and inputs > 1:
            return InputError(
                f"shape needs one input, and X has {inputs}; cvxrelu.Problem takes constraints at given points"
            )
        return None

    def solve(self, spec: Spec, options: Options, start: Network | None) -> Solution:
        from cvxrelu.solvers.conic.loss_model import LossModel

        return Stages(LossModel.of(spec, options)).solve(start)[0]
