"""A whole method, as the registry sees it."""

from abc import ABC, abstractmethod

from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.problem import Options, Spec
from cvxrelu.solvers.solution import Solution


class Solver(ABC):
    """`name` is the `solver=` or `method=` that asks for it. Those without one serve every CVXPY solver.

    CVXPY loads slowly, so a solver imports it only in its methods.
    """

    name: str | None = None

    @abstractmethod
    def refusal(self, spec: Spec, options: Options) -> InputError | None:
        """Return why it cannot take this problem, if it cannot."""

    @abstractmethod
    def solve(self, spec: Spec, options: Options, start: Network | None) -> Solution:
        """Solve, from `start` if there is one. The certificate must come from `cvxrelu.bounds`."""

    def quick_rows(self, spec: Spec, options: Options) -> float:
        """Return the number of rows on which a round surely takes a small part of a second; see `pacing.py`."""
        return 2000 if spec.data.inputs.shape[1] == 1 else 400


def beyond_least_squares(spec: Spec) -> str:
    """Name the option that makes a problem more than plain least squares."""
    return "shape" if spec.shapes else f"loss {spec.loss.name}"
