"""A broken line with given kinks, and linear covariates, as a linear model."""

import numpy as np

from cvxrelu.numerics import Floats, Mask

Flat = tuple[bool, bool]
"""Whether the first and the last segment have slope 0."""


def flat_ends(option: str | None) -> Flat:
    """Return what the option `flat` of `breakpoints` says."""
    return option in ("first", "both"), option in ("last", "both")


def sloping(segments: int, flat: Flat) -> Mask:
    """Mark the segments that have a slope of their own."""
    marks = np.ones(segments, dtype=bool)
    marks[[0] * flat[0] + [-1] * flat[1]] = False
    return marks


def segment_columns(x: Floats, starts: Floats | float, ends: Floats | float) -> Floats:
    """Return a column for each segment: of slope 1 on it, and constant elsewhere. Each entry is rounded once."""
    origins = np.where(np.isfinite(starts), starts, np.where(np.isfinite(ends), ends, 0))
    return np.asarray(np.clip(x[:, None], starts, ends) - origins)


def regressors(inputs: Floats, kinks: Floats, flat: Flat) -> Floats:
    """Return the columns whose coefficients are a constant, the slopes in the first input, and those of the others."""
    segments = segment_columns(inputs[:, 0], np.append(-np.inf, kinks), np.append(kinks, np.inf))
    return np.column_stack([np.ones(len(inputs)), segments[:, sloping(len(kinks) + 1, flat)], inputs[:, 1:]])


def slopes_of(coefficients: Floats, kinks: int, flat: Flat) -> Floats:
    """Return each segment's slope among the coefficients of the `regressors`."""
    slopes, own = np.zeros(kinks + 1), sloping(kinks + 1, flat)
    slopes[own] = coefficients[1 : 1 + own.sum()]
    return slopes
