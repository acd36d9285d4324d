"""The one warning that a solve may give."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from cvxrelu.errors import ConvergenceWarning, ScaleWarning
from cvxrelu.result import Result, Status

_ADVICE = {
    Status.TIME_LIMIT: "raise time_limit",
    Status.ITERATION_LIMIT: "raise max_rounds or tol",
    Status.PROOF_LIMIT: "the search finds nothing better, but cannot prove that; raise proof_budget or tol",
    Status.STALLED: "rounding stops further progress; raise tol",
}


@contextmanager
def quietly() -> Iterator[None]:
    """Drop the warnings of solves whose statuses are reported in another way."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", ScaleWarning)
        yield


def warn(result: Result, advice: Mapping[Status, str] | None = None) -> None:
    """Warn of a limit, of the scale of the data, or of both in one message."""
    remedy = {**_ADVICE, **(advice or {})}.get(result.status)
    if result.status is Status.STALLED and result.certificate.epsilon and result.gap <= result.settings.tol:
        remedy = f"rounding leaves the network up to {result.certificate.epsilon:.2g} from the data"
    messages = (
        [f"the solve ended as {result.status} with a gap of {result.gap:.2g}: {remedy}"] if remedy else []
    )
    if cut := result.selection is not None and result.selection.cut_short:
        messages.append("time ran out before the choice of alpha was complete: raise time_limit")
    if result.settings.standardize:
        messages += _lost_in_callers_units(result)
    elif remedy or result.settings.task == "fit":
        messages += _far_from_unit_scale(result)
    if messages:
        warnings.warn(
            ". ".join(messages), ConvergenceWarning if remedy or cut else ScaleWarning, stacklevel=3
        )


def _far_from_unit_scale(result: Result) -> list[str]:
    inputs = result.data.inputs[result.data.weights > 0]
    if not len(inputs):
        return []
    spans = np.ptp(inputs, axis=0)
    far = inputs[:, (spans > 0) & ((np.abs(inputs).max(axis=0) > 1e3) | (spans < 1e-3))]
    if not far.size:
        return []
    return [
        f"X runs from {far.min():.15g} to {far.max():.15g}, far from unit scale, and the penalty depends on its "
        "units: consider standardize=True"
    ]


def _lost_in_callers_units(result: Result) -> list[str]:
    data, scaling = result.data, result.scaling
    restored = (result.network(data.inputs) - scaling.target_shift) / scaling.target_scale
    loss = np.sqrt(np.max(data.weights @ (restored - result.solution(scaling.apply(data).inputs)) ** 2))
    if loss <= 1e-5:
        return []
    return [
        f"in the caller's units the network is off by {loss:.1g} deviations of y, because the data's offset is "
        "so large beside its spread: subtract the offset before fitting"
    ]
