"""Split a problem into training and test rows, and score a fit on the test rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cvxrelu.core import Data, Network, pooled
from cvxrelu.errors import InputError
from cvxrelu.numerics import Clock, Ints, checks
from cvxrelu.problem import Spec


class Fold(NamedTuple):
    """The problem on some training rows, and on the rows that were held out."""

    train: Spec
    test: Spec

    def held_out_loss(self, network: Network) -> float:
        """Return the mean loss on the test rows.

        A log mean that is extrapolated to a far row can overflow, and that row would then decide the choice.
        So a mean counts as at most e times the largest target.
        """
        loss, sample = self.test.loss, self.test.sample
        values = network(sample.points[:, :-1])
        if loss.log_link:
            values = values.clip(max=1 + np.log(max(each.sample.targets.max() for each in self) or 1))
        return sample.mean(loss.value(values, sample.targets))


def split(spec: Spec, folds: Any, observations: Ints, seed: int, clock: Clock) -> list[Fold]:
    """Return the folds that a number or some pairs of rows describe, or as many as there is time for."""
    data, made = spec.data, []
    if not isinstance(folds, Iterable):
        folds = _shuffled(spec.sample.rows, observations, checks.whole(folds, "folds", minimum=2), seed)
    elif data.trials is not None:
        # The caller's row k has become the rows k and k + K, one for each label.
        halves = np.arange(len(data.weights)).reshape(2, -1)
        folds = ([halves[:, part].ravel() for part in pair] for pair in folds)
    try:
        for pair in folds:
            train, test = (
                Data.checked(*pooled(data.inputs[part], data.targets[part], data.weights[part]))
                for part in pair
            )
            made.append(Fold(spec.on(train).binned(), spec.on(test)))
            if clock.expired:
                break
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"folds must be a number, or pairs (train, test) of row numbers: {error}") from error
    if not made:
        raise InputError("folds is empty; give a number, or pairs (train, test) of row numbers")
    return made


def _shuffled(rows: Ints, observations: Ints, count: int, seed: int) -> Iterable[tuple[Ints, Ints]]:
    """Deal the observations into folds. They are numbered in sorted order, so the rows' order is no matter."""
    if (total := int(observations.max()) + 1) < count:
        raise InputError(f"{count} folds need at least as many rows, and there are {total}")
    parts = np.array_split(np.random.default_rng(seed).permutation(total), count)
    return ((rows[~held], rows[held]) for held in (np.isin(observations, part) for part in parts))
