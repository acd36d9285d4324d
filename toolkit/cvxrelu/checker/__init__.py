"""Recheck a saved result or audit in exact rational arithmetic.

This folder uses the standard library alone, and nothing from the rest of cvxrelu. Copy it anywhere
and run `python -m checker result.json`.

Read `claims` first, which says what is proved. `reading` and `problem` state the problem. `network`,
`losses`, `penalties` and `shapes` score a network. `duality`, `projection`, `peak` and `curved_peak` bound the
optimum. `tolerances` holds every allowance for rounding, and `proof` puts the outcome into words.
"""

from .claims import check
from .exact import CannotCheck, NotProved
from .proof import Proof
from .reading import Unreadable, read

__all__ = ["CannotCheck", "NotProved", "Proof", "Unreadable", "check", "read"]
