"""The figures and tables of both papers, computed afresh and set beside the published numbers."""

from collections.abc import Callable, Sequence

from cvxrelu.numerics import checks
from cvxrelu.reproduction import biases, nonconvex
from cvxrelu.reproduction.exhibit import Exhibit

_PAPERS = {"nonconvex": nonconvex.EXHIBITS, "biases": biases.EXHIBITS}
EXHIBITS = {f"{paper}-{name}": make for paper, own in _PAPERS.items() for name, make in own.items()}


def chosen(names: Sequence[str]) -> dict[str, Callable[[], Exhibit]]:
    """Return the functions that compute the named exhibits.

    The name of a paper selects all of its exhibits, and an empty list selects those of both papers.
    """
    for name in names:
        checks.one_of(name, "NAME", [*_PAPERS, *EXHIBITS])
    return {
        name: make for name, make in EXHIBITS.items() if not names or {name, name.split("-")[0]} & set(names)
    }
