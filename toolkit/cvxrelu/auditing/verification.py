"""`verify` runs the exact checker, and turns its errors into those of this package."""

import os

from cvxrelu import checker
from cvxrelu.errors import InputError, ProofError


def verify(path: str | os.PathLike[str]) -> checker.Proof:
    """Recheck a saved result in exact rational arithmetic.

    It proves that the claimed objective is not below the network's, and that the claimed lower bound
    holds for all networks. It covers interpolation with one input, and l1 fits whose neurons see one input or two,
    with the squared, Huber, absolute, quantile or hinge loss and any activation but the squared.

    Returns
    -------
    Proof
        It holds the `problem` in words, and the `objective`, `lower_bound` and `gap` that were proved.

    Raises
    ------
    ProofError
        If a claim is not proved, or the checker does not cover the problem.
    InputError
        If the file cannot be read.

    Examples
    --------
    >>> import cvxrelu as cr
    >>> cr.fit([-1, 0, 1], [1, 0, 1], alpha=0.01).save("result.json")
    >>> verify("result.json").gap < 1e-6
    True
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"verify takes the path of a saved result, got {path!r}; use result.save(path) first"
        )
    try:
        return checker.check(checker.read(path))
    except checker.Unreadable as error:
        raise InputError(f"{os.fspath(path)}: {error}") from error
    except checker.NotProved as error:
        raise ProofError(f"{os.fspath(path)} is not proved: {error}") from error
