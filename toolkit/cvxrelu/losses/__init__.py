"""The losses of `fit`, each with the closed-form dual on which its bound rests."""

from cvxrelu.errors import InputError
from cvxrelu.losses.base import Loss
from cvxrelu.losses.classification import Hinge, Logistic, Softmax
from cvxrelu.losses.counts import Poisson
from cvxrelu.losses.regression import Absolute, Huber, Quantile, Squared
from cvxrelu.numerics import checks

# The names are in the order in which the help lists them.
__all__ = ["Loss", "Squared", "Huber", "Absolute", "Quantile", "Logistic", "Hinge", "Poisson", "Softmax"]  # noqa: RUF022

KINDS: dict[str, type[Loss]] = {kind.name: kind for kind in (globals()[name] for name in __all__[1:])}
NAMES = tuple(KINDS)


def kind_of(loss: str | Loss) -> type[Loss]:
    """Return the class of a loss, which may be given as an object or by name."""
    if isinstance(loss, str):
        return KINDS[checks.one_of(loss, "loss", KINDS)]
    # A subclass is refused, because it may have changed the loss without changing its dual.
    if type(loss) not in KINDS.values():
        raise InputError(
            f"loss must be a name or one of the losses in cvxrelu.losses, such as Huber(0.5); got {loss!r}. "
            "Write any other with cvxrelu.Problem"
        )
    return type(loss)
