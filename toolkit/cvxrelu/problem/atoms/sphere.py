"""Neurons with several inputs or outputs."""

from cvxrelu.core import NetworkClass
from cvxrelu.core.data import SEVERAL_LIMITS
from cvxrelu.numerics import Clock, Floats
from cvxrelu.numerics.checks import refuse
from cvxrelu.oracles import Oracle
from cvxrelu.oracles.combined import Centred
from cvxrelu.problem.atoms.base import Atoms
from cvxrelu.problem.options import Options

RANDOM_STARTS = 96  # of the search for nodes, in each round
_LAST_PROOF = 0.2  # seconds past the time limit. With few inputs they are enough for a useful bound


class SphereAtoms(Atoms):
    """Every node of the sphere. This kind suits all that is within its limits, and refuses the rest."""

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
        """Return the oracle for the points, or for some of their coordinates and the last."""
        with Clock.compiling():
            from cvxrelu.oracles.sphere import Sphere  # Numba loads slowly

        def sphere(points: Floats) -> Oracle:
            metric, clock = self.metric[-points.shape[1] :], options.clock.share(1, _LAST_PROOF)
            return Sphere(
                points, metric, options.seed, options.proof_budget, clock, starts, self.activation.leak
            )

        return sphere(points) if self.penalize_bias else Centred(sphere, points)
