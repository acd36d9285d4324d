"""What a solver returns, and the one builder that makes a `Result` of it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvxrelu import penalties
from cvxrelu.core import Certificate, Data, Network, Result, Round, Scaling, Settings, Status
from cvxrelu.core.shapes import largest_miss
from cvxrelu.errors import InternalError
from cvxrelu.numerics import Ints, frozen
from cvxrelu.problem import NetworkClass, Spec


class Solution(NamedTuple):
    """A network and its proof, in the problem's units. The dual has an entry for each row that the solver saw."""

    network: Network
    objective: float
    certificate: Certificate
    status: Status
    history: tuple[Round, ...]
    estimated_gap: float | None = None


def build_result(
    solution: Solution,
    data: Data,
    scaling: Scaling,
    rows: Ints,
    networks: NetworkClass,
    penalty: penalties.Penalty,
    **record: Any,
) -> Result:
    """Return the result, after a last check of its claims.

    `rows` are those that the solver saw, and `record` has the remaining fields of `Settings`.
    """
    dual = np.zeros(data.targets.shape)
    dual[rows] = solution.certificate.dual
    gamma = float(penalty.gamma) if isinstance(penalty, penalties.Curved) else None
    result = Result(
        status=solution.status,
        objective=solution.objective,
        settings=Settings(**vars(networks), penalty=penalty.name, gamma=gamma, **record),
        scaling=scaling,
        solution=solution.network,
        certificate=replace(solution.certificate, dual=frozen(dual)),
        history=solution.history,
        data=data,
        estimated_gap=solution.estimated_gap,
        source=None if penalties.is_named(penalty) else penalty,
    )
    unearned = result.status is Status.OPTIMAL and result.gap > result.settings.tol + 1e-15
    if unearned or not networks.holds(solution.network) or result.lower_bound > result.objective:
        raise InternalError(
            f"{result!r} contradicts itself. This is a bug in cvxrelu; please report it with the data"
        )
    return result


def fit_result(spec: Spec, solution: Solution, **record: Any) -> Result:
    """Return the result for a spec, with a shape's miss in the caller's units, and any inputs left out."""
    certificate, rows = solution.certificate, spec.sample.rows
    if spec.shapes:
        miss = largest_miss(spec.shapes, spec.scaling.to_caller(solution.network), spec.data.inputs[rows])
        certificate = replace(certificate, epsilon=miss)
        one_input = solution.network.n_inputs == 1
        record |= {"shape": spec.shape} if one_input else {"term_shapes": tuple(spec.shapes.items())}
    if collinear := spec.free.collinear:
        basis = f"{certificate.basis}; the free term leaves out the collinear inputs {collinear}"
        certificate = replace(certificate, basis=basis)
    record |= {"loss": spec.loss.name, **vars(spec.loss)}
    solution = solution._replace(certificate=certificate)
    return build_result(solution, spec.data, spec.scaling, rows, spec.networks, spec.penalty, **record)
