"""Neurons with several inputs or outputs."""

from cvxrelu.core import NetworkClass
from cvxrelu.core.data import SEVERAL_LIMITS
from cvxrelu.numerics import Clock, Floats
from cvxrelu.numerics.checks import refuse
from cvxrelu.oracles import Oracle
from cvxrelu.oracles.combined import Centred
from cvxrelu.problem.atoms.base import Atoms
from cvxrelu.problem.options import Options

# In each round, the search for nodes begins from this many random starts.
RANDOM_STARTS = 96
# The last proof may run this many seconds past the time limit. With few inputs that gives a useful bound.
_LAST_PROOF_SECONDS = 0.2


class SphereAtoms(Atoms):
    """The atoms whose nodes form the whole sphere.

    This kind suits every problem within its limits on size, and raises an error for the rest.
    """

    @classmethod
    def suits(cls, points: Floats, outputs: int, networks: NetworkClass) -> bool:
        counts = zip(SEVERAL_LIMITS.items(), (len(points), points.shape[1] - 1, outputs), strict=True)
        message = (
            "the data has {:,} {}; with several inputs or outputs, or without the ReLU, the limit is {:,}"
        )
        refuse({message.format(count, name, limit): count > limit for (name, limit), count in counts})
        return True

    def oracle(self, options: Options) -> Oracle:
        return self.on_sphere(self.points, options)

    def on_sphere(self, points: Floats, options: Options, starts: int = RANDOM_STARTS) -> Oracle:
        """Return an oracle for points that have some or all of the inputs, followed by the constant 1."""
        # Numba loads slowly, so this import waits until it is needed and does not count against the time
        # limit.
        with Clock.compiling():
            from cvxrelu.oracles.sphere import Sphere

        def sphere(points: Floats) -> Oracle:
            metric, clock = self.metric[-points.shape[1] :], options.clock.share(1, _LAST_PROOF_SECONDS)
            return Sphere(
                points, metric, options.seed, options.proof_budget, clock, starts, self.activation.leak
            )

        return sphere(points) if self.penalize_bias else Centred(sphere, points)
