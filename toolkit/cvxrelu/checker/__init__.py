"""Recheck a saved result in exact rational arithmetic.

This folder uses the standard library alone, and nothing from the rest of cvxrelu. Copy it anywhere
and run `python -m checker result.json`. Read it in the order reading, claims, peak.
"""

from .claims import NotProved, Proof, check
from .reading import Unreadable, read

__all__ = ["NotProved", "Proof", "Unreadable", "check", "read"]
