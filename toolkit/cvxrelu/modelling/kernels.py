"""Write the integral of a network against a piecewise polynomial as a combination of the network's moments."""

from collections.abc import Sequence
from math import factorial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.interpolate import BPoly, BSpline, PPoly
from scipy.special import comb

from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, Ints
from cvxrelu.problem.observations import INTEGRAL, Observations

MAX_DEGREE = 7


class Kernel(NamedTuple):
    """One entry of a SciPy `spline`, which is a polynomial of this `degree` between its `breaks`, and 0 outside."""

    spline: Any
    entry: int
    breaks: Floats
    degree: int

    @classmethod
    def listed(cls, given: object) -> tuple[list[Self], bool]:
        """Return the kernels in a spline or in a list of splines, and whether that was one scalar spline."""
        kernels, splines = [], given if isinstance(given, list | tuple) and given else [given]
        for spline in splines:
            if isinstance(spline, BSpline):
                degree, entries = spline.k, spline.c.shape[1:]
                breaks = spline.t[degree : len(spline.t) - degree]
            elif isinstance(spline, PPoly | BPoly):
                breaks, degree, entries = spline.x, len(spline.c) - 1, spline.c.shape[2:]
            else:
                raise InputError(
                    f"a kernel must be a PPoly, BPoly or BSpline of scipy.interpolate, or a list of them, "
                    f"got {spline!r}; CubicSpline turns samples of any other function into one"
                )
            if degree > MAX_DEGREE or len(entries) > 1 or np.iscomplexobj(spline.c):
                raise InputError(
                    f"a kernel's values must be real numbers or vectors, and its degree at most {MAX_DEGREE}"
                )
            breaks = np.unique(breaks)
            if not (np.isfinite(spline.c).all() and np.abs(breaks).max() <= 1e30):
                raise InputError(
                    "a kernel's coefficients must be finite, and its breakpoints at most 1e30 in size"
                )
            kernels += [cls(spline, entry, breaks, degree) for entry in range(*entries or [1])]
        return kernels, splines[0] is given and not entries

    def coefficients(self, starts: Floats, ends: Floats) -> Floats:
        """Return the kernel on each of some pieces, in rising powers of u, which goes from 0 to 1 along the piece."""
        powers, middles = np.arange(self.degree + 1), (starts + ends) / 2
        # A spline puts the axis of the points where its `axis` says, which need not be first.
        values = (np.moveaxis(self.spline(middles, nu=power), self.spline.axis, 0) for power in powers)
        derivatives = (each.reshape(len(middles), -1)[:, self.entry] for each in values)
        taylor = np.column_stack(
            [each * (ends - starts) ** k / factorial(k) for k, each in enumerate(derivatives)]
        )
        return np.asarray(taylor @ (comb(powers[:, None], powers) * (-0.5) ** (powers[:, None] - powers)))


class Term(NamedTuple):
    """Some pieces of a kernel: where each lies on the network's input, and its `coefficients` in that direction."""

    starts: Floats
    ends: Floats
    coefficients: Floats


def between(kernel: Kernel, a: float, b: float) -> Term:
    """Return the pieces for the integral of kernel(t) f(t) from a to b."""
    breaks = np.unique(kernel.breaks.clip(min(a, b), max(a, b)))
    if len(breaks) < 2:
        return Term(np.zeros(0), np.zeros(0), np.zeros((0, 1)))
    return Term(breaks[:-1], breaks[1:], np.sign(b - a) * kernel.coefficients(breaks[:-1], breaks[1:]))


def convolved(kernel: Kernel, x: float) -> Term:
    """Return the pieces for the integral of kernel(x - t) f(t) over all t."""
    breaks = kernel.breaks
    return Term(x - breaks[1:], x - breaks[:-1], kernel.coefficients(breaks[1:], breaks[:-1]))


def as_moments(terms: Sequence[Term]) -> tuple[Observations, sparse.csr_array]:
    """Return some distinct moments, and the matrix that turns them into one integral for each term."""
    tables: list[Floats] = []
    rows: list[Ints] = []
    factors: list[Floats] = []
    for row, (starts, ends, coefficients) in enumerate(terms):
        pieces, powers = np.nonzero(coefficients * (starts < ends)[:, None])
        tables.append(Observations.at(starts[pieces, None], INTEGRAL - powers, ends[pieces]).table)
        rows.append(np.full(len(pieces), row))
        factors.append(coefficients[pieces, powers])
    if not sum(map(len, rows)):
        raise InputError("the kernel is 0 wherever it is integrated; it counts as 0 outside its breakpoints")
    moments, columns = Observations(np.vstack(tables)).distinct()
    return moments, sparse.csr_array(
        (np.concatenate(factors), (np.concatenate(rows), columns)), (len(terms), len(moments))
    )
