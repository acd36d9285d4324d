"""The reference problems, and an objective that shares no code with the library."""

from pathlib import Path

import numpy as np

DATA = Path(__file__).parents[1] / "data"


def ripple():
    x = np.linspace(-1, 1, 1000)
    return x, np.exp(-(x**2) / 2) * np.abs(np.sin(7 * np.sqrt(1 + x**2)))


def cusp(size=5000):
    x = np.linspace(-1, 1, size)
    return x, np.cos(10 * (0.001 + x**2) ** 0.125) + 0.05 * np.random.default_rng(0).standard_normal(size)


def five_points():
    return np.array([-1.5, -1, 0, 0.25, 2]), np.array([0.7, -0.3, -0.3, 0.4, 0.2])
