"""The measure that represents a smooth function exactly (Pieper and Petrosyan, Theorem 7).

With u = a / |a| and s = -b / |a|, the density on the sphere is f''(s u) / (2 |a|^3) for one input, d^3/ds^3
H[Rf](u, s) / (4 pi |a|^4) for two, and -d^4/ds^4 Rf(u, s) / (8 pi^2 |a|^5) for three. R is the Radon and H
the Hilbert transform. The paper prints the first two with the wrong sign, and differentiates in b. In the
coordinates (u, s) the powers of |a| reduce to one, which only normalises the nodes.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.functions.domain import Function
from cvxrelu.numerics import Floats, checks

# The Hilbert transform decays slowly, so it is computed out to this many radii beyond the ball.
_TAIL_RADII = 32
_MAX_RESOLUTIONS = {1: 1_000_000, 2: 512, 3: 256}
# With three inputs, the kinks are this many times closer than the planes on which the function is sampled.
_KINKS_PER_PLANE = 4


def integral_representation(
    function: Function, n_inputs: int, radius: float, *, resolution: int = 128
) -> Network:
    """Return Theorem 7's even measure, discretised: a wide network close to `function`.

    Its nodes have norm 1, so the sum of its |outer| approximates the norm (12) on the whole space.
    This is numerical integration, and proves no bound.

    Parameters
    ----------
    function : callable
        It must be smooth, and negligible outside the ball of `radius` about 0.
    n_inputs : int
        The number of inputs, which is 1, 2 or 3.
    radius : float
    resolution : int
        The number of steps across the ball, and for two inputs also the number of directions. For three
        inputs, the function is sampled in steps four times as long, in (resolution / 8)^2 directions.

    Examples
    --------
    >>> network = integral_representation(lambda x: np.exp(-(x**2)), 1, radius=6, resolution=1200)
    >>> network([0, 1]).round(4)
    array([1.    , 0.3679])
    """
    if checks.whole(n_inputs, "n_inputs", minimum=1) not in _MAX_RESOLUTIONS:
        raise InputError(f"the representation is available for 1, 2 or 3 inputs, got {n_inputs}")
    if checks.whole(resolution, "resolution", minimum=4) > (limit := _MAX_RESOLUTIONS[n_inputs]):
        raise InputError(f"resolution must be at most {limit:,} for {n_inputs} input(s), got {resolution}")
    # The number of steps is made even, so that 0 is one of the samples.
    resolution += resolution % 2
    s, step = np.linspace(-checks.positive(radius, "radius"), radius, resolution + 1, retstep=True)

    def sampled(points: Floats) -> Floats:
        values = checks.vector(function(points.copy()), "the function's values")
        if len(values) != len(points):
            raise InputError(f"the function returned {len(values)} values for {len(points)} points")
        return values

    if n_inputs == 1:
        directions, slope_changes = np.ones((1, 1)), np.diff(np.pad(sampled(s), 1), 2)[None] / step / 2
    elif n_inputs == 2:
        directions, s, slope_changes = _in_two_inputs(sampled, radius, resolution)
    else:
        directions, s, slope_changes = _in_three_inputs(
            sampled, radius, max(resolution // _KINKS_PER_PLANE, 4)
        )
    nodes = np.column_stack([directions.repeat(len(s), axis=0), -np.tile(s, len(directions))])
    both = np.vstack([nodes, -nodes])
    return Network(both[:, :-1], both[:, -1], np.tile(slope_changes.ravel(), 2)).normalized()


def _in_two_inputs(
    function: Callable[[Floats], Floats], radius: float, resolution: int
) -> tuple[Floats, Floats, Floats]:
    """Return directions on a half circle, the kinks along each, and the slope change at each kink."""
    s, step = np.linspace(-radius, radius, resolution + 1, retstep=True)
    directions = _unit_vectors(2 * resolution)[:resolution]
    along, across = (axis.reshape(-1, 1) for axis in np.meshgrid(s, s, indexing="ij"))
    radon = np.array(
        [
            function(along * u + across * u[::-1] * (-1, 1)).reshape(len(s), -1).sum(axis=1) * step
            for u in directions
        ]
    )
    # The Hilbert transform H multiplies the spectrum by -i sign(k). The second difference that follows
    # makes the neurons' sum pass exactly through H[Rf]' / (4 pi) at the kinks, where R is the Radon
    # transform. This is filtered back-projection.
    padded = np.pad(radon, ((0, 0), (_TAIL_RADII * resolution // 2,) * 2))
    frequencies = 2 * np.pi * np.fft.rfftfreq(8 * padded.shape[1], step)
    filtered = np.fft.irfft(np.fft.rfft(padded, 8 * padded.shape[1]) * frequencies)[:, : padded.shape[1]]
    s = step * (np.arange(padded.shape[1]) - padded.shape[1] // 2)
    # Outside the ball the transform varies slowly, so geometrically growing steps are enough.
    far_offsets = np.unique(np.geomspace(resolution // 2, len(s) // 2, resolution // 2).round().astype(int))
    kept = (
        np.unique(np.r_[np.arange(-far_offsets[0], far_offsets[0]), far_offsets, -far_offsets]) + len(s) // 2
    )
    s, slopes = s[kept], np.diff(filtered[:, kept]) / np.diff(s[kept])
    return directions, s, np.diff(np.pad(slopes, ((0, 0), (1, 1)))) / (4 * resolution)


def _in_three_inputs(
    function: Callable[[Floats], Floats], radius: float, count: int
) -> tuple[Floats, Floats, Floats]:
    """Return directions on a hemisphere, the kinks along each, and the slope change at each kink.

    The function is the integral over all unit vectors u of -Rf''(u, u . x) / (8 pi^2). The directions are
    those of a Gauss rule in the height and even steps in the angle. Each also stands for its opposite. The
    function is sampled in `count` steps across the ball.
    """
    s, step = np.linspace(-radius, radius, count + 1, retstep=True)
    heights, shares = (part[count // 4 :] for part in np.polynomial.legendre.leggauss(2 * (count // 4)))
    grid = np.stack(np.meshgrid(s, s, s, indexing="ij"), axis=-1).reshape(-1, 3)
    directions, radon = [], []
    for height in heights:
        width = np.sqrt(1 - height**2)
        for cos, sin in _unit_vectors(count):
            frame = np.array(
                [[width * cos, width * sin, height], [height * cos, height * sin, -width], [-sin, cos, 0]]
            )
            directions.append(frame[0])
            radon.append(function(grid @ frame).reshape(len(s), -1).sum(axis=1) * step**2)
    # The transform vanishes at both ends, so its Fourier series both differentiates and interpolates it.
    spectrum = np.fft.rfft(np.array(radon)[:, :-1]) * (2 * np.pi * np.fft.rfftfreq(count, step)) ** 2
    profiles = np.fft.irfft(spectrum, _KINKS_PER_PLANE * count) * _KINKS_PER_PLANE / (8 * np.pi**2)
    profiles *= shares.repeat(count)[:, None] * 2 * np.pi / count
    kinks, spacing = np.linspace(s[0], s[-1], _KINKS_PER_PLANE * count + 1, retstep=True)
    # Each profile is made 0 at both ends, so that its neurons add up to 0 beyond them.
    values = np.pad(profiles[:, 1:], ((0, 0), (2, 2)))
    return np.array(directions), kinks, np.diff(values, 2) / spacing


def cone_measure(apex: ArrayLike, width: int = 360) -> Network:
    """Return the exact measure of the cone |x - apex| in two inputs, discretised as `width` neurons.

    The measure lies on a great circle of the sphere of nodes, and the neurons' directions are evenly spaced.

    The cone is half the integral of relu(u . (x - apex)) over unit vectors u, so its norm is half the
    integral of sqrt(1 + (u . apex)^2).

    Examples
    --------
    >>> float(cone_measure([1, 1])([4, 5]).round(3))
    5.0
    """
    centre = checks.vector(apex, "apex")
    if len(centre) != 2:
        raise InputError(f"apex must have 2 coordinates, got {len(centre)}")
    directions = _unit_vectors(checks.whole(width, "width", minimum=2))
    return Network(directions, -directions @ centre, np.full(width, np.pi / width)).normalized()


def _unit_vectors(count: int) -> Floats:
    """Return `count` evenly spaced points on the unit circle."""
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angles), np.sin(angles)])
