"""`audit`: rescore a network that another tool trained, and bound how far it is from the best."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import penalties
from cvxrelu.auditing import diagnosis
from cvxrelu.auditing.conventions import Convention
from cvxrelu.auditing.models import recognise
from cvxrelu.auditing.reference import ReferenceFit
from cvxrelu.auditing.report import Audit
from cvxrelu.bounds.objective import reconciled, rounding_margin
from cvxrelu.core import Data, Network
from cvxrelu.errors import InputError
from cvxrelu.numerics import checks
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.penalties import Penalty
from cvxrelu.problem import Options, Spec


@one_blas_thread()
def audit(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    alpha: float | None = None,
    *,
    weight_decay: float | None = None,
    reduction: str | None = None,
    nodes: ArrayLike | None = None,
    penalty: str | Penalty | None = None,
    gamma: float | None = None,
    skip: bool | None = None,
    intercept: bool | None = None,
    penalize_bias: bool | None = None,
    standardize: bool | None = None,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
    proof_budget: float = 1e9,
    seed: int = 0,
) -> Audit:
    """Find how far a network is from the global optimum of the least-squares problem of `fit`.

    Only the model's weights are used. They are rescored, and compared with a solve of our own.

    Parameters
    ----------
    model
        A `Network` or a `Result`; a tuple (inner, bias, outer) or (knots, values), or a dictionary with
        those keys; a path to CSV, .npz, .npy, .mat or a saved result; a scikit-learn `MLPRegressor`; a
        PyTorch module or state dict; a pwlf fit; or a lasso or its coefficients, with `nodes`.
    X, y, sample_weight
        The data that it was trained on.
    alpha : float, optional
        As in `fit`, beside half the mean squared error. Scikit-learn's models bring their own.
    weight_decay : float, optional
        In place of alpha: the tool minimised its loss plus weight_decay |parameters|^2 / 2.
    reduction : str, optional
        That loss of the squared errors: "mean" (by default), "half_mean", "sum" or "half_sum".
    nodes : (M, d + 1) array, optional
        The rows (a, b) whose ReLUs were the features of a lasso.
    penalty, gamma, skip, intercept, penalize_bias, standardize
        As in `fit`. By default they follow the tool, and an affine term that the model has is free.
    tol : float
        The relative excess that the verdict allows.
    time_limit, proof_budget, seed
        For our own solve, as in `fit`.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 21)
    >>> report = audit(Network([1, -1], [0, 0], [0.9, 0.9]), x, np.abs(x), alpha=1e-3)
    >>> print(report.verdict, f"{report.gap:.2f}", report.better.width)
    better point found 0.45 2
    """
    limits = Options.checked(tol, time_limit, Options.max_rounds, proof_budget, seed)
    data = Data.checked(X, y, sample_weight)
    total = (
        len(data.targets)
        if sample_weight is None
        else float(checks.vector(sample_weight, "sample_weight").sum())
    )
    trained = recognise(model, data.inputs, total, nodes)
    if sample_weight is None and trained.weights is not None:
        data = Data.checked(X, y, trained.weights)
    data.checked_network(trained.network, "the model")
    given = {"alpha": alpha, "penalty": penalty, "gamma": gamma, "skip": skip, "intercept": intercept}
    given |= {"penalize_bias": penalize_bias, "standardize": standardize}
    convention = Convention.of(trained, data, total, weight_decay, reduction, given)
    options = convention.options
    if (
        options["penalty"] != "l1"
        and options["gamma"] is None
        and not isinstance(options["penalty"], Penalty)
    ):
        checks.one_of(options["penalty"], "penalty", penalties.NAMES)
        raise InputError(f"the penalty {options['penalty']} needs the gamma that the model was trained with")
    spec = Spec.checked(data.inputs, data.targets, sample_weight=data.weights, **options)
    scaling, oracle = spec.scaling, spec.atoms.oracle(limits)

    network, notes = scaling.to_problem(trained.network), list(trained.notes)
    constant = network.intercept * convention.decays_constant
    unpaid = _without_rounding(spec, network, constant)
    if unpaid.affine[~spec.free.columns].any():
        notes.append("its affine term is not free in this problem, so it is paid for as neurons")
    measure = spec.admit(unpaid)
    residual = spec.residual(measure) - constant
    objective = (
        spec.sample.mean(residual**2) / 2 + spec.cost(measure) + spec.alpha * float(np.sum(constant**2)) / 2
    )
    insertion = diagnosis.best_insertion(spec, oracle, measure, residual, limits.clock.share(1 / 3))
    local = None if spec.penalty.linear else diagnosis.local_conditions(spec, oracle, measure, tol)

    # The interval is no narrower than our own gap, so that is to be well inside tol.
    tighter = max(tol / (100 if oracle.exact else 10), min(tol, 1e-10)) if spec.penalty.linear else tol
    fits = ReferenceFit(
        spec, limits.clock, options | {"tol": tighter, "seed": seed, "proof_budget": proof_budget}
    )
    ours = fits.solve_with_decayed_constant() if convention.decays_constant else fits.solve(trained.network)
    if insertion is not None:
        neuron = replace(scaling, target_shift=0 * scaling.target_shift).to_caller(insertion.neuron)
        insertion = replace(insertion, neuron=neuron)
        if objective - insertion.gain < ours.objective:  # our solve was cut short
            ours = ours._replace(
                network=_joined(trained.network, neuron), objective=objective - insertion.gain
            )
    dead = diagnosis.dead_neurons(spec.sample, network)
    settings = replace(ours.result.settings, tol=limits.tol, solver=None, method=None)
    whole = measure._replace(affine=np.concatenate([measure.affine[:-1], [measure.affine[-1] + constant]]))
    margin = rounding_margin(spec, whole, spec.objective(whole))
    return Audit(
        network=trained.network,
        objective=objective,
        lower_bound=reconciled(ours.lower_bound, objective, margin),
        gap_floor=ours.result.certificate.gap_floor,
        best_objective=min(ours.objective, objective),
        better=ours.network if ours.objective < objective * (1 - 1e-12) else None,
        own_objective=convention.own_objective(data),
        insertion=insertion,
        dead=dead,
        duplicates=diagnosis.duplicate_neurons(network, dead),
        local=local,
        tool=trained.tool,
        problem=settings.describe()
        + ", output bias under weight decay" * convention.decays_constant
        + ", standardised" * settings.standardize,
        notes=tuple(notes),
        settings=settings,
        status=ours.status,
    )


def _joined(network: Network, more: Network) -> Network:
    parts = (
        np.concatenate([getattr(each, name) for each in (network, more)])
        for name in ("inner", "bias", "outer")
    )
    return Network(*parts, slope=network.slope, intercept=network.intercept)


def _without_rounding(spec: Spec, network: Network, constant: Any) -> Network:
    """Take out a constant that is charged apart, and what a change of units left of an affine term of 0."""
    affine = network.affine
    affine[-1] -= constant
    affine[np.abs(affine) <= 1e-13 * spec.sample.target_size / np.abs(spec.sample.points).max()] = 0
    return Network(network.inner, network.bias, network.outer, slope=affine[:-1], intercept=affine[-1])
