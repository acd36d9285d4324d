"""The losses of `fit`, each with the closed-form dual on which its bound rests."""

from cvxrelu.errors import InputError
from cvxrelu.losses.base import Loss
from cvxrelu.losses.classification import Hinge, Logistic, Softmax
from cvxrelu.losses.counts import Poisson
from cvxrelu.losses.regression import Absolute, Huber, Quantile, Squared
from cvxrelu.numerics import checks

__all__ = ["Loss", "Squared", "Huber", "Absolute", "Quantile", "Logistic", "Hinge", "Poisson", "Softmax"]  # noqa: RUF022 (help's order)

KINDS: dict[str, type[Loss]] = {kind.name: kind for kind in (globals()[name] for name in __all__[1:])}
NAMES = tuple(KINDS)


def kind_of(loss: str | Loss) -> type[Loss]:
    """Return the class of a loss, given as one or by name."""
    if isinstance(loss, str):
        return KINDS[checks.one_of(loss, "loss", KINDS)]
    if type(loss) not in KINDS.values():  # a subclass may have changed the loss, but not its dual
        raise InputError(
            f"loss must be a name or one of the losses in cvxrelu.losses, such as Huber(0.5); got {loss!r}. "
            "Write any other with cvxrelu.Problem"
        )
    return type(loss)
