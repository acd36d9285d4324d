"""Say which rows of a sample are independent observations, for the rules that estimate a held-out loss."""

import numpy as np

from cvxrelu.numerics import Floats, Ints, sorting_order
from cvxrelu.problem import Spec


def observation_numbers(inputs: Floats, targets: Floats, join_all: bool = False) -> Ints:
    """Number the rows from 0, in sorted order, so that copies of one observation share a number.

    Rows with the same inputs count as copies if they all have the same target too. A resample has such rows,
    and holding out one copy while fitting another would reward overfitting. If the targets differ, the rows
    are true replicates and each counts, unless `join_all` is true.
    """
    order = sorting_order(np.column_stack([inputs, targets]))
    new_inputs, new_target = (
        np.diff(each[order].reshape(len(order), -1), axis=0, prepend=np.nan).any(axis=1)
        for each in (inputs, targets)
    )
    places = np.cumsum(new_inputs) - 1
    replicated = np.bincount(places, new_target & ~new_inputs)[places] > 0
    numbers = np.empty_like(order)
    numbers[order] = np.cumsum(new_inputs | (replicated & (not join_all))) - 1
    return numbers


def observations_of(spec: Spec) -> Ints:
    """Return the observation of each row of the sample. The two labels of a proportion are one."""
    sample = spec.sample
    return observation_numbers(sample.points, sample.targets, join_all=spec.data.trials is not None)


def without_copies(inputs: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return one row for each observation of positive weight, sorted, with the total weight of its copies."""
    inputs, targets, weights = (each[weights > 0] for each in (inputs, targets, weights))
    numbers = observation_numbers(inputs, targets)
    first = np.unique(numbers, return_index=True)[1]
    return inputs[first], targets[first], np.bincount(numbers, weights).astype(np.float64)
