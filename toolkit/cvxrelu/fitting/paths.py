"""`path`: certified fits along a sequence of alphas or gammas, each started from the one before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import notices
from cvxrelu.errors import InputError
from cvxrelu.fitting.choosing import largest_alpha
from cvxrelu.fitting.fit import fit
from cvxrelu.fitting.posing import problem_in
from cvxrelu.fitting.result import FitResult
from cvxrelu.io.frames import takes_frames
from cvxrelu.numerics import Floats, Ints, checks
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.problem import Options

# The last of the default alphas is this fraction of the first.
_LAST_ALPHA_RATIO = 1e-4


@dataclass(frozen=True, repr=False)
class Path(Sequence[FitResult]):
    """A sequence of fits that differ in one `parameter`, which is "alpha" or "gamma".

    The `results` are in the order in which the values of the parameter were given.
    """

    parameter: str
    results: tuple[FitResult, ...]

    @overload
    def __getitem__(self, index: int) -> FitResult: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[FitResult]: ...
    def __getitem__(self, index: int | slice) -> FitResult | Sequence[FitResult]:
        return self.results[index]

    def __len__(self) -> int:
        return len(self.results)

    @property
    def values(self) -> Floats:
        """The parameter at each point."""
        return np.array([getattr(result.settings, self.parameter) or 0.0 for result in self])

    @property
    def widths(self) -> Ints:
        """The number of neurons at each point."""
        return np.array([result.solution.width for result in self])

    @property
    def errors(self) -> Floats:
        """The RMSE at each point, or for a classifier the error rate."""
        return np.array([result.error_rate if result.classifies else result.rmse for result in self])

    def __repr__(self) -> str:
        proved = sum(result.status.proved for result in self)
        widths = f"widths {min(self.widths)} to {max(self.widths)}"
        return f"Path({len(self)} values of {self.parameter}, {widths}, {proved} proved)"


@one_blas_thread()
@takes_frames
def path(
    X: ArrayLike,
    y: ArrayLike,
    alpha: ArrayLike | None = None,
    *,
    gamma: ArrayLike | None = None,
    n_alphas: int | None = None,
    **options: Any,
) -> Path:
    """Fit for each of several alphas, or of several gammas.

    Parameters
    ----------
    alpha, gamma : float or sequence of float
        One of them is a sequence. If neither is, alpha falls in `n_alphas` steps, 20 by default, from
        where the l1 fit is empty to a ten-thousandth of that. If only gamma is given, alpha is a thousandth
        of the deviation of y.
        With l1, where the order cannot change an optimum, the points are solved from the least alpha up:
        a network sheds neurons more quickly than it gains them. Otherwise they are solved as given.
    **options
        Any other options of `fit`. A limit applies to each fit separately.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 30)
    >>> fits = path(x, np.abs(x), n_alphas=5, skip=True)
    >>> fits.widths.tolist(), all(result.status == "optimal" for result in fits)
    ([0, 1, 1, 1, 1], True)
    """
    misplaced = "{} chooses one alpha, so it belongs to fit and not to path"
    checks.refuse({misplaced.format(name): name in options for name in ("max_width", "folds")})
    given: dict[str, Any] = {"alpha": alpha, "gamma": gamma}
    swept = [name for name, value in given.items() if np.ndim(value)]
    if len(swept) == 2 or (n_alphas is not None and swept) or (alpha is not None and not swept):
        raise InputError("give a sequence for exactly one of alpha and gamma, or neither and n_alphas")
    parameter, solved = swept[0] if swept else "alpha", {}
    with notices.quietly():
        if swept:
            values = checks.vector(given[parameter], parameter)
            if alpha is None:
                given["alpha"] = problem_in(X, y, options).alpha
        else:
            count = checks.whole(20 if n_alphas is None else n_alphas, "n_alphas", minimum=1)
            seed = checks.whole(options.get("seed", 0), "seed", minimum=0)
            values = largest_alpha(problem_in(X, y, options | given), Options(seed=seed)) * np.geomspace(
                1, _LAST_ALPHA_RATIO, count
            )
        if not len(values):
            raise InputError(f"{parameter} is empty")
        convex = options.get("penalty", "l1") == "l1"
        for index in np.argsort(values, kind="stable").tolist() if convex else range(len(values)):
            given[parameter] = float(values[index])
            solved[index] = fit(X, y, **options, **given)
            options["start"] = solved[index].network
    results = tuple(solved[index] for index in range(len(values)))
    # The whole path gives one warning, which is about the first fit that was not proved, if there is one.
    next((result for result in results if not result.status.proved), results[0]).warn()
    return Path(parameter, results)
