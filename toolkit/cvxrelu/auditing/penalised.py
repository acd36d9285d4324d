"""The audit of a network on the penalised problem of `fit`."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvxrelu.auditing import diagnosis
from cvxrelu.auditing.conventions import Convention
from cvxrelu.auditing.reference import ReferenceFit
from cvxrelu.auditing.report import Audit
from cvxrelu.auditing.unpenalised import require_shapes
from cvxrelu.bounds.objective import reconciled, rounding_margin
from cvxrelu.core import Data, Network, relative_gap
from cvxrelu.errors import InputError, Option
from cvxrelu.problem import Options, Spec


def audit_fit(convention: Convention, data: Data, limits: Options) -> Audit:
    """Rescore the network, say what is wrong with it, and solve the problem for a bound."""
    trained, options, tol = convention.trained, convention.options, limits.tol
    spec = Spec.checked(data.inputs, data.targets, sample_weight=data.weights, **options)
    if spec.is_least_squares and data.targets.ndim < trained.network.outer.ndim:
        raise InputError(
            "the model has several outputs and y has one column; for labels, give ",
            Option("loss", value="softmax"),
        )
    spec.data.checked_network(trained.network, "the model")
    scaling, oracle = spec.scaling, spec.atoms.oracle(limits)
    network, notes = scaling.to_problem(trained.network), list(trained.notes)
    if not spec.networks.holds(network):
        raise InputError(
            "the model has a neuron that sees inputs of several groups, so the bound would not cover it"
        )
    require_shapes(spec.shapes, trained.network, spec.data)

    constant = network.intercept * convention.decays_constant
    unpaid = _without_rounding(spec, network, constant)
    if unpaid.affine[~spec.free.columns].any():
        notes.append("its affine term is not free in this problem, so it is paid for as neurons")
    measure = spec.admit(unpaid)
    whole = measure._replace(affine=np.concatenate([measure.affine[:-1], [measure.affine[-1] + constant]]))
    objective = spec.objective(whole) + spec.alpha * float(np.sum(constant**2)) / 2
    insertion = (
        None if spec.shapes else diagnosis.best_insertion(spec, oracle, whole, limits.clock.share(1 / 3))
    )
    local = (
        diagnosis.local_conditions(spec, oracle, measure, tol)
        if spec.is_least_squares and not spec.penalty.linear
        else None
    )

    # The interval is no narrower than our own gap, so that is to be well inside tol.
    tighter = (
        max(tol / (100 if oracle.exact and spec.is_least_squares else 10), min(tol, 1e-10))
        if spec.penalty.linear
        else tol
    )
    fits = ReferenceFit(
        spec,
        limits.clock,
        options | {"tol": tighter, "seed": limits.seed, "proof_budget": limits.proof_budget},
    )
    ours = fits.solve_with_decayed_constant() if convention.decays_constant else fits.solve(trained.network)
    if insertion is not None:
        neuron = replace(scaling, target_shift=0 * scaling.target_shift).to_caller(insertion.neuron)
        insertion = replace(insertion, neuron=neuron)
        if objective - insertion.gain < ours.objective:  # our solve was cut short
            ours = ours._replace(
                network=_joined(trained.network, neuron), objective=objective - insertion.gain
            )
    margin = rounding_margin(spec, whole, spec.objective(whole))
    if convention.decays_constant and not spec.is_least_squares:
        notes.append(
            "with a decayed output bias the bound is as accurate as Clarabel; intercept=True frees the bias"
        )
    if (convention.decays_constant and not spec.is_least_squares) or spec.shapes:
        margin += tol * objective  # for that accuracy, or for a slight miss of the shape
    dead, floor = diagnosis.dead_neurons(spec.sample, network), ours.result.certificate.gap_floor
    settings = replace(ours.result.settings, intercept=spec.networks.intercept, tol=tol)
    return Audit(
        network=trained.network,
        objective=objective,
        lower_bound=reconciled(ours.lower_bound, objective, margin),
        gap_floor=floor,
        best_objective=min(ours.objective, objective),
        better=ours.network if ours.objective < objective * (1 - 1e-12) else None,
        own_objective=convention.own_objective(spec.misfit(network)),
        insertion=insertion,
        dead=dead,
        duplicates=diagnosis.duplicate_neurons(network, dead),
        neurons_examined=True,
        local=local,
        estimated_gap=None
        if ours.estimate is None
        else relative_gap(objective, min(ours.estimate, ours.objective), floor),
        tool=trained.tool,
        problem=settings.describe(data.header.names)
        + ", output bias under weight decay" * convention.decays_constant
        + ", standardised" * settings.standardize,
        notes=tuple(notes),
        settings=settings,
        status=ours.status,
    )


def _joined(network: Network, more: Network) -> Network:
    inner, bias, outer = (
        np.concatenate([getattr(each, name) for each in (network, more)])
        for name in ("inner", "bias", "outer")
    )
    return replace(network, inner=inner, bias=bias, outer=outer)


def _without_rounding(spec: Spec, network: Network, constant: Any) -> Network:
    """Take out a constant that is charged apart, and what a change of units left of an affine term of 0."""
    affine = network.affine
    affine[-1] -= constant
    affine[np.abs(affine) <= 1e-13 * spec.sample.target_size / np.abs(spec.sample.points).max()] = 0
    return replace(network, slope=affine[:-1], intercept=affine[-1])
