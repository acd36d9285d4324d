"""The stages of a convex model's solve: l1, and for a concave penalty reweighting, search and the bound."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cvxrelu.certificate import Certificate, relative_gap
from cvxrelu.penalties import chord_slope
from cvxrelu.solvers.convex.model import Convex, D, Step
from cvxrelu.solvers.convex.sliding import slide
from cvxrelu.solvers.loop import Outcome, Run, refine
from cvxrelu.solvers.measure import Measure


def solve(
    model: Convex[D], run: Run, seed: int, starts: Sequence[Measure] | None = None, quick: bool = False
) -> Outcome[Step[D]]:
    """Solve the model, from `starts` if there are any. A `quick` solve looks for no costly proof."""
    # A degenerate model can keep its objective for many rounds, while only its dual improves.
    run = replace(run, patience=8, least_gain=1e-10)
    about = starts or [site.sample.baseline for site in model.sites]
    grids = [
        site.grown(site.first_grid(seed), start, start.nodes)
        for site, start in zip(model.sites, about, strict=True)
    ]
    record = partial(run.record, "l1")
    if model.convex or quick:
        model = replace(model, tol=max(model.tol, 1e-3 * quick))
        return refine(model, model.oracle, model.start(grids, about), run, record, prove=not quick)
    if starts:
        return _concave(model, run, model.start(grids, about))
    l1 = replace(model.linearised(lambda *_: 1.0), tol=max(model.tol, 1e-3))
    warm = refine(l1, model.oracle, l1.start(grids, about), run, record, prove=False)
    # The penalty changes neither feasibility nor a fall without end, so those are settled with l1.
    if not math.isfinite(warm.iterate.objective):
        warm = refine(l1, model.oracle, warm.iterate, run, record)
    if not math.isfinite(warm.iterate.objective):
        known = warm.certificate.lower_bound == math.inf
        return warm._replace(
            certificate=replace(warm.certificate, lower_bound=math.inf if known else -math.inf)
        )
    point = replace(model, tol=l1.tol).score(*warm.iterate.point[:2])
    return _concave(model, run, Step.of(point, warm.iterate.duals, grids))


def _concave(model: Convex[D], run: Run, step: Step[D]) -> Outcome[Step[D]]:
    oracle = model.oracle
    below = _minorant(model, step.objective)
    bound = below.certify(step, oracle(step.dual, step.threshold))

    def descend(stage: str, tol: float, start: Step[D], prove: bool) -> Outcome[Step[D]]:
        loose = replace(model, tol=max(model.tol, tol))
        return refine(loose, oracle, start, run, lambda now, _: run.record(stage, now, bound), prove)

    step = descend("reweight", 1e-3, step, prove=False).iterate
    step = Step.of(slide(model, step.point), step.duals, step.grids)
    final, pricing, _, status = descend("search", 0.0, step, prove=True)

    def tighten(_: Step[D], certificate: Certificate) -> None:
        nonlocal bound
        bound = max(bound, certificate, key=lambda each: each.lower_bound)
        run.record("bound", final, bound)

    below = _minorant(model, final.objective)
    slope = min(penalty.first_slope for site in below.sites for penalty in site.penalties)
    if slope > 1e-3 and not model.clock.expired and not pricing.exhausted:
        # The bound is loose by about 1 - slope in any case, so this solve need not be tight.
        below = replace(below, tol=max(model.tol / 4, (1 - slope) * (1e-2 if oracle.exact else 0.1)))
        first = Step.of(below.score(*final.point[:2]), final.duals, final.grids)
        refine(below, oracle, below.solve(first, pricing), run, tighten)
    gap = relative_gap(final.objective, bound.lower_bound, bound.gap_floor)
    return Outcome(final, pricing, bound, model.verdict(final, pricing, gap) or status)


def _minorant(model: Convex[D], objective: float) -> Convex[D]:
    """Return a convex model that is nowhere above this one, among the points that beat the objective."""
    return model.linearised(lambda site, term, phi: chord_slope(phi, model.level(site, term, objective)))
