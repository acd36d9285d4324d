"""Recheck a saved result in exact rational arithmetic.

This folder uses the standard library alone, and nothing from the rest of cvxrelu. Copy it anywhere
and run `python -m checker result.json`.
Read it in the order reading, claims, problem, network, duality, peak.
"""

from .claims import Proof, check
from .exact import NotProved
from .reading import Unreadable, read

__all__ = ["NotProved", "Proof", "Unreadable", "check", "read"]
