"""The whole method of this family."""

from cvxrelu.core import Network, Status
from cvxrelu.errors import InputError, Option
from cvxrelu.losses import Poisson
from cvxrelu.problem import GroupAtoms, Options, Spec
from cvxrelu.solvers.solution import Solution
from cvxrelu.solvers.solver import Solver, beyond_least_squares
from cvxrelu.solvers.stages import Stages
from cvxrelu.solvers.terms import is_supported

_FEWEST_ROWS = 1000  # with fewer, CVXPY is about as quick


class ConicSolver(Solver):
    """Any loss, shape and kind of neuron, written out row by row in CVXPY."""

    def refusal(self, spec: Spec, options: Options) -> InputError | None:
        option, outputs = beyond_least_squares(spec), spec.sample.outputs
        if outputs > 1 and (spec.shapes or not spec.loss.joint):
            return InputError(f"{option} needs one output, and y has {outputs} columns; fit them one by one")
        return None

    def solve(self, spec: Spec, options: Options, start: Network | None) -> Solution:
        from cvxrelu.solvers.conic.loss_model import LossModel

        return Stages(LossModel.of(spec, options)).solve(start)[0]


class InteriorSolver(ConicSolver):
    """The default for many rows, groups and the softmax: the same, with our own interior-point method for CVXPY."""

    def refusal(self, spec: Spec, options: Options) -> InputError | None:
        # The cones of a large count cancel to far less than a conic solver resolves.
        # And groups of inputs need large dense grids, on which one is slow.
        better = (
            len(spec.sample.rows) >= _FEWEST_ROWS
            or isinstance(spec.loss, Poisson)
            or isinstance(spec.atoms, GroupAtoms)
        )
        if options.any_route and (spec.loss.joint or (better and is_supported(spec.loss))):
            return super().refusal(spec, options)
        return InputError("the interior-point method needs many rows, and no other ", Option("solver"))

    def solve(self, spec: Spec, options: Options, start: Network | None) -> Solution:
        from cvxrelu.solvers.conic.interior import InteriorModel
        from cvxrelu.solvers.conic.softmax import SoftmaxModel

        first = Stages((SoftmaxModel if spec.loss.joint else InteriorModel).of(spec, options)).solve(start)[0]
        if first.status is not Status.STALLED:
            return first
        second = super().solve(spec, options, first.network)  # Clarabel is slower, but can be more accurate
        return min(second, first, key=lambda each: each.objective - each.certificate.lower_bound)
