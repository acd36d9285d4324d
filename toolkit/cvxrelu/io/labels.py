"""Put labels in order, and turn the labels of a target into the numbers of its classes."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from cvxrelu.numerics import Floats

# Of two classes, one that matches this pattern is the absence of the other.
_NEGATION = re.compile(r"(no|n|false|nein|falsch|non|faux|falso|nee|nej|não|none|not)\b.*", re.IGNORECASE)


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """Return distinct labels sorted by value if all of them are numbers, and otherwise as text."""
    as_text = sorted(set(labels))
    try:
        return sorted(as_text, key=float)
    except ValueError:
        return as_text


class Classes(NamedTuple):
    """The classes of a target. `numbers` holds each row's class as an index into `names`."""

    numbers: Floats
    names: tuple[str, ...]

    @classmethod
    def of(cls, labels: Sequence[str]) -> Self:
        """Number the labels in alphabetical order, except that of two classes a "no" comes first.

        Two classes may be spelt in any case, as Yes, yes and No are. Otherwise case counts, as in AA, Aa and aa.
        """
        spellings = {label.casefold(): label for label in reversed(labels)}
        if len(spellings) == 2:
            labels = [spellings[label.casefold()] for label in labels]
        names = sorted_labels(labels)
        if len(names) == 2:
            names.sort(key=lambda name: (not _NEGATION.fullmatch(name), name.casefold()))
        places = {name: float(place) for place, name in enumerate(names)}
        return cls(np.array([places[label] for label in labels]), tuple(names))

    def target_name(self, column: str) -> str:
        """Return the name of the target. With two classes it names the one that counts as 1, as in failed=Yes."""
        return f"{column}={self.names[1]}" if len(self.names) == 2 else column
