"""The audit of a network on the penalised problem of `fit`."""

from dataclasses import replace

import numpy as np

from cvxrelu.auditing import diagnosis
from cvxrelu.auditing.evidence import Evidence, as_member, without_constant_and_rounding
from cvxrelu.auditing.movement import descend
from cvxrelu.auditing.reference import Reference, ReferenceFit
from cvxrelu.auditing.report import Audit
from cvxrelu.auditing.trained import Trained
from cvxrelu.auditing.unpenalised import require_shapes
from cvxrelu.bounds.objective import reconciled, rounding_margin
from cvxrelu.core import Data, Network, relative_gap
from cvxrelu.errors import InputError, Option
from cvxrelu.problem import Options, Spec


def audit_fit(trained: Trained, data: Data, limits: Options) -> Audit:
    """Rescore the network, find what is wrong with it, and solve the same problem to get a lower bound.

    `trained` must come from `Trained.resolved`, so that its options state the whole problem.
    """
    options, tol = trained.options, limits.tol
    spec = Spec.checked(data.inputs, data.targets, sample_weight=data.weights, **options)
    if spec.is_least_squares and data.targets.ndim < trained.network.outer.ndim:
        raise InputError(
            "the model has several outputs and y has one column; for labels, give ",
            Option("loss", value="softmax"),
        )
    spec.data.checked_network(trained.network, "the model")
    scaling, oracle = spec.scaling, spec.atoms.oracle(limits)
    network = scaling.to_problem(trained.network)
    if not spec.networks.holds(network):
        raise InputError(
            "the model has a neuron that sees inputs of several groups, so the bound would not cover it"
        )
    require_shapes(spec.shapes, trained.network, spec.data)

    # An output bias under weight decay costs alpha |b|^2 / 2, so it is kept out of the measure's norm.
    constant = network.intercept * trained.decays_constant
    without_constant = without_constant_and_rounding(spec, network, constant)
    measure = spec.as_measure(without_constant)
    with_constant = measure._replace(
        affine=np.concatenate([measure.affine[:-1], [measure.affine[-1] + constant]])
    )
    objective = spec.objective(with_constant) + spec.alpha * float(np.sum(constant**2)) / 2
    insertion = (
        None
        if spec.shapes
        else diagnosis.best_insertion(spec, oracle, with_constant, limits.clock.share(1 / 3))
    )
    dead = diagnosis.dead_neurons(spec.sample, network)
    movement = None if spec.shapes else descend(spec, network, dead, limits.clock.share(1 / 3))
    local = (
        diagnosis.local_conditions(spec, oracle, measure, tol)
        if spec.is_least_squares and not spec.penalty.linear
        else None
    )

    # The reported interval of suboptimality is at least as wide as the gap of our own solve, so that gap must
    # be well below tol.
    reference_tol = (
        max(tol / (100 if oracle.exact and spec.is_least_squares else 10), min(tol, 1e-10))
        if spec.penalty.linear
        else tol
    )
    fits = ReferenceFit(
        spec,
        limits.clock,
        options | {"tol": reference_tol, "seed": limits.seed, "proof_budget": limits.proof_budget},
    )
    reference = fits.solve_with_decayed_constant() if trained.decays_constant else fits.solve(trained.network)
    if insertion is not None:
        neuron = replace(scaling, target_shift=0 * scaling.target_shift).to_caller(insertion.neuron)
        insertion = replace(insertion, neuron=neuron)
        # If our solve was cut short, the audited network with the new neuron can be the best one known.
        if objective - insertion.gain < reference.objective:
            reference = reference._replace(
                network=_with_neurons_of(trained.network, neuron), objective=objective - insertion.gain
            )
    floor = reference.result.certificate.gap_floor
    if movement is None or relative_gap(objective, objective - movement.gain, floor) <= max(tol, 1e-12):
        movement = None
    else:
        movement = replace(movement, network=scaling.to_caller(movement.network))
        if objective - movement.gain < reference.objective * (1 - tol):
            reference = reference._replace(network=movement.network, objective=objective - movement.gain)
    margin = rounding_margin(spec, with_constant, spec.objective(with_constant))
    rests_on_clarabel = trained.decays_constant and not spec.is_least_squares
    if rests_on_clarabel or spec.shapes:
        # The margin must also cover Clarabel's inaccuracy, or a slight violation of the shape.
        margin += tol * objective
    notes = {
        "its affine term is not free in this problem, so it is paid for as neurons": (
            without_constant.affine[~spec.free.columns].any()
        ),
        "with a decayed output bias the bound is as accurate as Clarabel; intercept=True frees the bias": (
            rests_on_clarabel
        ),
    }
    settings = replace(reference.result.settings, intercept=spec.networks.intercept, tol=tol)
    return Audit(
        network=trained.network,
        objective=objective,
        lower_bound=reconciled(reference.lower_bound, objective, margin),
        gap_floor=floor,
        best_objective=min(reference.objective, objective),
        better=reference.network if reference.objective < objective * (1 - 1e-12) else None,
        own_objective=trained.own_objective(spec.misfit(network)),
        insertion=insertion,
        movement=movement,
        dead=dead,
        duplicates=diagnosis.duplicate_neurons(network, dead),
        neurons_examined=True,
        local=local,
        estimated_gap=None
        if reference.estimate is None
        else relative_gap(objective, min(reference.estimate, reference.objective), floor),
        tool=trained.tool,
        problem=settings.describe(data.header.names)
        + ", output bias under weight decay" * trained.decays_constant
        + ", standardised" * settings.standardize,
        notes=trained.noting(notes).notes,
        settings=settings,
        status=reference.status,
        evidence=_evidence(spec, trained, reference),
    )


def _with_neurons_of(network: Network, more: Network) -> Network:
    inner, bias, outer = (
        np.concatenate([getattr(each, name) for each in (network, more)])
        for name in ("inner", "bias", "outer")
    )
    return replace(network, inner=inner, bias=bias, outer=outer)


def _evidence(spec: Spec, trained: Trained, reference: Reference) -> Evidence:
    """Return what the file of this audit needs. The rows' weights and the scaling are those of our own solve."""
    result, decays = reference.result, trained.decays_constant
    is_own_solution = reference.network is result.network
    further_settings: dict[str, object] = {"decayed_constant": decays}
    # A penalty of the caller's own may have inherited the name of another, whose formula it need not have.
    if result.source is not None:
        further_settings["penalty"] = "custom"
    return Evidence(
        replace(result.data, targets=spec.data.targets),
        result.scaling,
        as_member(spec, trained.network, decays),
        result.solution if is_own_solution else as_member(spec, reference.network, decays),
        reference.certificates,
        further_settings,
    )
