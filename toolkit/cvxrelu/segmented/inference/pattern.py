"""Tell residuals that hold a signal from residuals that merely drift.

A signal with many kinks is as correlated from row to row as drifting noise is, and the BIC prefers the one
parameter of that noise to the many of the line. But noise that drifts, with or without independent noise on
top, has two properties that such a signal lacks. It is not negatively correlated at any distance, and one
change is not followed by another in the same direction more often than by chance.
"""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from cvxrelu.numerics import Floats, group_sums
from cvxrelu.segmented.inference.kinds import MAX_CORRELATION

# A correlation counts if it is at least this large, and at least so many standard errors from 0.
_MIN_CORRELATION, _MIN_STANDARD_ERRORS = 0.4, 4.0
_MIN_SITES = 40
# A wave counts as a season only if the data hold this many of its cycles.
_MIN_CYCLES = 3.5
# The periodogram has this many frequencies for each that the data resolve.
_OVERSAMPLING = 8


def has_pattern(x: Floats, residuals: Floats) -> bool:
    """Return whether the residuals, which are sorted by x, oscillate or run in long straight stretches."""
    _, sites, counts = np.unique(x, return_inverse=True, return_counts=True)
    series = group_sums(sites, residuals, len(counts)) / counts
    if len(series) < _MIN_SITES or not (size := np.ptp(series)):
        return False
    series = (series - series.mean()) / size
    return _oscillates(series) or _runs_straight(series)


def likeliest_period(x: Floats, residuals: Floats) -> float:
    """Return the period of the strongest wave in the residuals, among those that repeat several times.

    This is the peak of the periodogram, after the residuals are interpolated at even steps of x.
    """
    even, step = np.linspace(x[0], x[-1], len(x), retstep=True)
    size = next_fast_len(_OVERSAMPLING * len(x))
    power, frequencies = np.abs(rfft(np.interp(even, x, residuals), size)), rfftfreq(size, step)
    return float(1 / frequencies[np.argmax(power * (frequencies * np.ptp(x) >= _MIN_CYCLES))])


def _oscillates(series: Floats) -> bool:
    count = len(series)
    size = next_fast_len(2 * count)
    correlations = irfft(np.abs(rfft(series, size)) ** 2, size)[1 : 1 + count // 4] / (series @ series)
    # This is Bartlett's standard error for the autocorrelations of AR(1) noise.
    squared = min(correlations[0], MAX_CORRELATION) ** 2
    return _is_clear(-correlations.min(), np.sqrt((1 + squared) / (1 - squared) / count))


def _runs_straight(series: Floats) -> bool:
    for lag in 2 ** np.arange(int(np.log2(len(series) / 8))):
        changes = series[lag:] - series[:-lag]
        correlation = float(changes[lag:] @ changes[:-lag]) / (float(changes @ changes) or 1.0)
        if _is_clear(correlation, np.sqrt(lag / len(series))):
            return True
    return False


def _is_clear(correlation: float, standard_error: float) -> bool:
    return bool(correlation > max(_MIN_CORRELATION, _MIN_STANDARD_ERRORS * standard_error))
