"""Us beside the peers, on the same problems and under the same score."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import cvxrelu as cr
from benchmarks import solvers
from benchmarks.measuring import Measured, Table, at_its_best, measure
from benchmarks.scoring import score
from cvxrelu.core.notices import quietly
from cvxrelu.experiments import problems
from cvxrelu.numerics.arrays import Floats


class Peer(NamedTuple):
    """A solver, the name of its effort, and efforts from a warm-up to the one in the table.

    `free` holds the options of `fit` for the problem that it is scored on.
    """

    solve: Callable[..., cr.Network]
    setting: str
    efforts: tuple[int, ...]
    free: dict[str, Any] = {}  # noqa: RUF012


PROBLEMS = {"ripple": (1e-5, 1e-8), "cusp": (1e-4, 1e-8), "cone": (1e-5, 1e-6)}  # alpha, and our tol
PEERS = {
    "CVXPY by hand": Peer(solvers.by_hand, "{:,} nodes", (20, 125, 500, solvers.NODES)),
    "skglm": Peer(solvers.skglm_lasso, "20 x {:,} epochs", (10, 100, 1000, 10_000)),
    "celer": Peer(solvers.celer_lasso, "20 x {:,} epochs", (10, 100, 1000, 10_000)),
    "Lasso": Peer(solvers.sklearn_lasso, "{:,} epochs", (10, 200, 2000, 20_000)),
    "MLPRegressor": Peer(solvers.mlp, "{:,} L-BFGS steps", (10, 50, 500, 5000), {"penalize_bias": False}),
}
FREE_KNOTS = {
    "pwlf fit": Peer(solvers.pwlf_fit, "{} segments", (2, 8), {"skip": True}),
    "pwlf fitfast": Peer(partial(solvers.pwlf_fit, fast=True), "{} segments", (2, 16), {"skip": True}),
}


def data(problem: str) -> tuple[Floats, Floats, float]:
    X, y = getattr(problems, problem)()
    return X.reshape(len(y), -1), y, PROBLEMS[problem][0]


def warm_up(X: Floats, y: Floats) -> None:
    """Load and compile what a fit of such data needs."""
    routes: list[dict[str, Any]] = [{}, {"penalty": "log"}, {"solver": "newton"}]
    for options in routes:
        cr.fit(X[:: len(y) // 40], y[:: len(y) // 40], 1e-2, proof_budget=1e7, **options)


@cache
def ours(problem: str, **options: Any) -> Measured:
    X, y, alpha = data(problem)
    job = partial(cr.fit, X, y, alpha, tol=PROBLEMS[problem][1], **options)
    return measure(job, partial(warm_up, X, y))


@cache
def theirs(problem: str, name: str, effort: int | None = None) -> Measured:
    peer = (PEERS | FREE_KNOTS)[name]
    solve = partial(peer.solve, *data(problem))
    return at_its_best(partial(solve, effort or peer.efforts[-1]), partial(solve, peer.efforts[0]))


@cache
def _bound(problem: str, **free: Any) -> float:
    """Return a proven bound that is much tighter than the fits which it judges."""
    X, y, alpha = data(problem)
    method, tol = ("socp", 1e-10) if X.shape[1] == 1 else ("auto", 1e-7)
    with quietly():
        return cr.fit(X, y, alpha, tol=tol, method=method, **free).lower_bound


def _suboptimality(problem: str, network: cr.Network, **free: Any) -> float:
    objective = score(network, *data(problem), free.get("penalize_bias", True)).objective
    return 1 - _bound(problem, **free) / objective


def table() -> Table:
    yield "problem", "solver", "setting", "seconds", "MB", "width", "RMSE", "suboptimality", "proven gap"

    def cells(problem: str, run: Measured, network: cr.Network, **free: Any) -> tuple[object, ...]:
        _, rmse, width = score(network, *data(problem))
        above = _suboptimality(problem, network, **free)
        return f"{run.seconds:.2f}", f"{run.peak_bytes / 1e6:.0f}", width, f"{rmse:.3e}", f"{above:.1e}"

    for problem in PROBLEMS:
        routes: list[dict[str, Any]] = [{}, {"solver": "newton"}]
        if problem != "cone":
            routes = [{}, {"method": "grid"}, {"method": "socp"}]
        for options in routes:
            run = ours(problem, **options)
            setting = ", ".join(options.values()) or "default"
            yield problem, "cvxrelu", setting, *cells(problem, run, run.value.network), f"{run.value.gap:.1e}"
        for name, peer in (PEERS | FREE_KNOTS if problem == "ripple" else PEERS).items():
            run = theirs(problem, name)
            yield (
                problem,
                name,
                peer.setting.format(peer.efforts[-1]),
                *cells(problem, run, run.value, **peer.free),
                "",
            )
    figure = Figure((10, 4.4), layout="constrained")
    for problem, ax in zip(("ripple", "cone"), figure.subplots(1, 2, sharey=True), strict=True):
        _draw(problem, ax)
    figure.axes[0].set_ylabel("relative gap")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    Path("build").mkdir(exist_ok=True)
    figure.savefig("build/gap-against-time.png", dpi=100)


def _draw(problem: str, ax: Axes) -> None:
    history = ours(problem).value.history
    times, gaps = [entry.time for entry in history], [entry.gap for entry in history]
    ax.loglog(times, gaps, "k.-", drawstyle="steps-post", label="cvxrelu: proven, by round")
    for (name, peer), marker in zip(PEERS.items(), "os^vD", strict=True):
        runs = [*(theirs(problem, name, effort) for effort in peer.efforts[1:-1]), theirs(problem, name)]
        above = [_suboptimality(problem, run.value, **peer.free) for run in runs]
        ax.loglog([run.seconds for run in runs], above, ":", marker=marker, label=f"{name}: true, not proved")
    ax.set(title=problem, xlabel="seconds", ylim=(1e-9, 2))
