"""The warnings that a solve may give."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager

import numpy as np

from cvxrelu.core.records import Status
from cvxrelu.core.result import Result
from cvxrelu.errors import ConvergenceWarning, CorrelationWarning, Option, ScaleWarning
from cvxrelu.numerics.process import is_silenced, silenced

Parts = tuple[str | Option, ...]

_ADVICE: dict[Status, Parts] = {
    Status.TIME_LIMIT: ("raise ", Option("time_limit")),
    Status.ITERATION_LIMIT: ("raise ", Option("max_rounds", "tol")),
    Status.PROOF_LIMIT: ("a closer proof is out of reach; raise ", Option("proof_budget", "tol")),
    Status.STALLED: ("rounding stops further progress; raise ", Option("tol")),
}
FOR_BREAKPOINTS: dict[Status, Parts] = {
    Status.PROOF_LIMIT: (
        "these are the best kinks found within the budget; raise ",
        Option("proof_budget", "tol"),
    ),
}


def quietly() -> AbstractContextManager[None]:
    """Drop the warnings of solves whose statuses are reported in another way."""
    return silenced(ConvergenceWarning, CorrelationWarning, ScaleWarning)


def warn(result: Result, advice: Mapping[Status, Parts] | None = None) -> None:
    """Give the warnings of a result."""
    for warning in () if is_silenced(ConvergenceWarning) else warnings_of(result, advice):
        warnings.warn(warning, stacklevel=3)


def warnings_of(result: Result, advice: Mapping[Status, Parts] | None = None) -> Iterator[Warning]:
    """Yield one for a limit, the scale of the data, or both; and one for correlated noise."""
    remedy = {**_ADVICE, **(advice or {})}.get(result.status)
    if result.status is Status.STALLED and result.certificate.epsilon and result.gap <= result.settings.tol:
        remedy = (f"rounding leaves the network up to {result.certificate.epsilon:.2g} from the data",)
    if remedy and result.status is Status.PROOF_LIMIT and _sees_many_inputs(result):
        remedy += (
            ", or let each neuron see at most two inputs, which can be proved: ",
            Option("interactions", value=2),
        )
    messages = (
        [(f"the solve ended as {result.status} with a gap of {result.gap:.2g}: ", *remedy)] if remedy else []
    )
    if cut := result.cut_short:
        chosen = "the kinks" if result.choice else "alpha"
        messages.append(
            (f"time ran out before the choice of {chosen} was complete: ", *_ADVICE[Status.TIME_LIMIT])
        )
    if result.settings.standardize or result.settings.task == "breakpoints":
        messages += _lost_in_callers_units(result)
    elif remedy or result.settings.task == "fit":
        messages += _far_from_unit_scale(result)
    if messages:
        parts = [part for message in messages for part in (". ", *message)][1:]
        yield (ConvergenceWarning if remedy or cut else ScaleWarning)(*parts)
    fewer, kinks = result.choice.if_correlated if result.choice else None, result.settings.n_kinks or 0
    if fewer is not None and fewer < kinks:
        found = (
            f"allowing for noise that is correlated from row to row would choose {fewer} kink(s), not {kinks}"
        )
        yield CorrelationWarning(found, ": consider ", Option("noise", value="ar1"))


def _sees_many_inputs(result: Result) -> bool:
    settings = result.settings
    sizes = map(len, settings.interactions or [range(result.solution.n_inputs)])
    return settings.task in ("fit", "model") and max(sizes) > 2


def _far_from_unit_scale(result: Result) -> list[Parts]:
    inputs = result.data.inputs[result.data.weights > 0]
    if not len(inputs):
        return []
    spans = np.ptp(inputs, axis=0)
    far = inputs[:, (spans > 0) & ((np.abs(inputs).max(axis=0) > 1e3) | (spans < 1e-3))]
    if not far.size:
        return []
    found = f"X runs from {far.min():.15g} to {far.max():.15g}, far from unit scale"
    return [(found, ", and the penalty depends on its units: consider ", Option("standardize", value=True))]


def _lost_in_callers_units(result: Result) -> list[Parts]:
    data, scaling = result.data, result.scaling
    restored = (result.network(data.inputs) - scaling.target_shift) / scaling.target_scale
    loss = np.sqrt(np.max(data.weights @ (restored - result.solution(scaling.apply(data).inputs)) ** 2))
    loss /= scaling.apply(data).unit
    if loss <= 1e-5:
        return []
    found = f"in the caller's units the network is off by {loss:.1g} deviations of y"
    return [
        (
            found,
            ", because the data's offset is so large beside its spread: subtract the offset before fitting",
        )
    ]
