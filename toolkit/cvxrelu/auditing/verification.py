"""`verify` runs the exact checker, and turns its errors into those of this package."""

import os

from cvxrelu import checker
from cvxrelu.errors import CannotCheckError, InputError, ProofError


def verify(path: str | os.PathLike[str]) -> checker.Proof:
    """Recheck a saved result or audit in exact rational arithmetic.

    The checker computes the network's objective and the bound of the file's dual vector anew, and judges the
    status by those. For an audit it proves how much of the audited network's objective can be saved. It
    returns only if every claim of the file is proved.

    Returns
    -------
    Proof
        It holds the `problem` in words, and the `objective`, `lower_bound` and `gap` that were proved.

    Raises
    ------
    ProofError
        If a claim is false, or the file's own certificate does not support it.
    CannotCheckError
        If a claim is beyond the checker, as is one that rests on a search. This is a kind of `ProofError`, and
        its `proof` holds the part that was proved.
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
            f"verify takes the path of a saved result or audit, got {path!r}; use its save(path) first"
        )
    name = os.fspath(path)
    try:
        proof = checker.check(checker.read(path))
    except checker.Unreadable as error:
        raise InputError(f"{name}: {error}") from error
    except checker.NotProved as error:
        raise ProofError(f"{name} is rejected: {error}") from error
    except checker.CannotCheck as error:
        raise CannotCheckError(f"{name} cannot be checked: {error}") from error
    if proof.unchecked:
        partial = CannotCheckError(f"{name} is only {proof}")
        partial.proof = proof
        raise partial
    return proof
