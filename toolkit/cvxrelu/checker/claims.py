"""Check the claims of a saved result or audit.

The checker computes its own objective and its own bound, with every inexact step rounded against the claim.
The proof states those numbers, and the status or the verdict is judged by them. The file's own figures are
only compared with them.
"""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from . import tolerances
from .duality import lower_bound
from .exact import CannotCheck, as_float, need, require, shown
from .losses import ExactLoss
from .network import ExactNetwork
from .penalties import ExactPenalty
from .problem import ExactProblem
from .proof import Proof
from .reading import Fields
from .shapes import read_conditions, read_shapes

_UNFINISHED_STATUSES = ("iteration_limit", "time_limit", "proof_limit", "stalled")
_LOCAL_STATUSES = ("locally_optimal", "stationary")
_MAX_CERTIFICATES = 4


class _Score(NamedTuple):
    """Bounds on a network's objective, and its violation of the constraints in the caller's units."""

    low: Fraction
    high: Fraction
    violation: Fraction


def check(file: Fields) -> Proof:
    """Return what can be proved of a file's claims.

    Raise `NotProved` if a claim fails, and `CannotCheck` if not even the objective can be checked.
    """
    judge = _Judge(file)
    return judge.audit() if judge.is_audit else judge.result()


class _Judge:
    """The problem of one file, with the checks that results and audits share."""

    def __init__(self, file: Fields) -> None:
        problem = self.problem = ExactProblem(file)
        self.file, self.loss, self.penalty = file, ExactLoss(problem), ExactPenalty(problem.settings)
        self.is_audit = file.take("format", str) == "cvxrelu-audit"
        self.claimed_bound = (file if self.is_audit else file.part("certificate")).numbers("lower_bound")
        self.shapes, self.is_broken_line = read_shapes(problem), problem.task == "breakpoints"
        require(problem.settings.numbers("tol") >= 0, "the tolerance is negative")
        # A jump is saved as a steep piece between two kinks.
        self.jumps = problem.settings.numbers("n_jumps") if problem.settings.has("n_jumps") else 0
        self.max_kinks = problem.settings.numbers("n_kinks") + 2 * self.jumps if self.is_broken_line else 0
        self.tol = max(problem.settings.numbers("tol"), tolerances.MIN_TOL)
        self.is_least_squares = problem.task == "fit" and self.loss.name == "squared" and not self.shapes
        self.floor = tolerances.noise_floor(self.loss, self.is_least_squares)
        self.constraints, self.allowed_violation = "", Fraction(0)
        if problem.is_least_norm:
            self.constraints = "the margins" if problem.task == "classify" else "the data"
            share = max(self.tol, tolerances.AUDIT_ACCURACY) if self.is_audit else self.tol
            self.allowed_violation = tolerances.allowed_data_violation(problem, share)
        elif self.shapes:
            self.constraints = "the shape"
            allowed = tolerances.allowed_shape_violation(problem, self.shapes)
            self.allowed_violation = allowed * Fraction(problem.scales[-1])

    def result(self) -> Proof:
        """Check the objective, the bound and the status of a saved result."""
        file, problem, certificate = self.file, self.problem, self.file.part("certificate")
        status, claimed = file.take("status", str), file.numbers("objective")
        statuses = ["optimal", *_UNFINISHED_STATUSES]
        statuses += (
            _LOCAL_STATUSES if self.penalty.is_concave else ["best_found"] if self.is_broken_line else []
        )
        require(status in statuses, f"the status {status!a:.40} cannot be that of this problem")
        score = self._score(file.part("solution"), is_rival=True)
        if problem.is_least_norm:
            epsilon = certificate.numbers("epsilon")
            require(
                score.violation <= epsilon,
                f"the network misses {self.constraints} by {shown(score.violation, False)}, more than the "
                f"claimed {epsilon!r}",
            )
        if self.shapes or status == "optimal":
            self._require_feasible(score)
        is_rounded_up = problem.is_least_norm or (self.is_least_squares and not self.penalty.is_concave)
        self._require_not_understated(score, claimed, "the network's objective", is_rounded_up)
        proof = self._proof(score, score, [certificate], claimed)
        if status == "optimal" or claimed <= certificate.numbers("gap_floor"):
            claim = "the status is optimal" if status == "optimal" else "the gap is shown as 0"
            proof = self._with_closed_gap(proof, claim)
        if status in _LOCAL_STATUSES:
            claim = f"that the status is {status}. It rests on local conditions, tested in floating point"
            proof = replace(proof, unchecked=(*proof.unchecked, claim))
        elif status != "optimal":
            kinks = "these jumps and kinks are" if self.jumps else "these kinks are"
            subject = kinks if self.is_broken_line else "this network is"
            proof = replace(proof, not_claimed=f"that {subject} the best")
        return proof

    def audit(self) -> Proof:
        """Check the two objectives, the bound and the verdict of a saved audit."""
        file, certificates = self.file, self.file.parts("certificates")
        need(len(certificates) <= _MAX_CERTIFICATES, f"the limit is {_MAX_CERTIFICATES} certificates")
        verdict, claimed = file.take("verdict", str), file.numbers("objective")
        audited = self._score(file.part("audited"), is_rival=False)
        rival = self._score(file.part("reference"), is_rival=True)
        # The audited network may miss the constraints, and the proof states by how much. But no verdict may
        # rest on a network that misses them by more than the tolerance.
        if self.shapes or verdict == "better point found":
            self._require_feasible(rival)
        self._require_not_understated(audited, claimed, "the audited network's objective")
        require(
            claimed <= audited.high + tolerances.objective_error(self.loss, audited.high, self.floor, False),
            f"the audited network's objective is {shown(audited.high, True)}, below the claimed {claimed!r}",
        )
        best = min(audited, rival, key=lambda each: each.high)
        self._require_not_understated(best, file.numbers("best_objective"), "the better network's objective")
        both = audited._replace(violation=max(audited.violation, rival.violation))
        proof = self._proof(both, best, certificates, claimed)
        # Only by missing the constraints can a network get below the bound, and that part is no saving.
        reached = max(rival.high, Fraction(proof.lower_bound))
        is_beaten = reached < audited.low and rival.violation <= self.allowed_violation
        saving = 1 - reached / audited.low if is_beaten else Fraction(0)
        proof = replace(proof, best_objective=as_float(best.high, True), least_saving=as_float(saving, False))
        if verdict == "within tolerance":
            self._require_feasible(audited)
            require(
                saving <= self.tol or audited.high <= self.floor,
                f"the verdict is {verdict}, but {shown(saving, False, 3)} of the objective can be saved",
            )
            return self._with_closed_gap(proof, f"the verdict is {verdict}")
        require(verdict in ("better point found", "undecided"), f"{verdict!a:.40} is no verdict")
        require(
            verdict == "undecided" or saving > self.problem.settings.numbers("tol"),
            f"the verdict is {verdict}, but the other network is not better by more than the tolerance",
        )
        return proof

    def _score(self, fields: Fields, is_rival: bool) -> _Score:
        """Score a network. One that `is_rival` stands for the optimum, and so may not have too many kinks."""
        problem, penalty, network = self.problem, self.penalty, ExactNetwork(fields, self.problem)
        values, denominator = network.values()
        if self.is_broken_line and is_rival:
            first, last = (Fraction(problem.points[k][0], problem.x_denominator) for k in (0, -1))
            kinks = sum(first < place < last for place in network.kinks(0))
            require(kinks <= self.max_kinks, f"the line has {kinks} kinks, which is too many")
        violation = max((shape.violation(network) for shape in self.shapes), default=Fraction(0))
        if problem.is_least_norm:
            rows = zip(self.loss.residuals(values, denominator)[0], problem.targets[0], strict=True)
            largest = max(abs(r) if problem.task == "interpolate" or r * y > 0 else 0 for r, y in rows)
            violation, misfits = Fraction(largest, denominator * problem.y_denominator), [Fraction(0)] * 2
        else:
            upper = self.loss.value(values, denominator, True)
            misfits = [self.loss.value(values, denominator, False) if self.loss.is_smooth else upper, upper]
        decay = sum((line[-1] ** 2 / 2 for line in network.affine if problem.decayed_constant), Fraction(0))
        low, high = (
            misfit + penalty.alpha * sum((penalty.phi(size, up) for size in network.sizes(up)), decay)
            for misfit, up in zip(misfits, (False, True), strict=True)
        )
        return _Score(low, high, violation * Fraction(problem.scales[-1]))

    def _require_feasible(self, score: _Score) -> None:
        require(
            score.violation <= self.allowed_violation,
            f"a network misses {self.constraints} by {shown(score.violation, False, 3)}, more than the "
            f"tolerance {shown(self.allowed_violation, True, 3)}",
        )

    def _require_not_understated(
        self, score: _Score, claimed: float, name: str, is_rounded_up: bool = False
    ) -> None:
        require(
            score.low - tolerances.objective_error(self.loss, score.low, self.floor, is_rounded_up)
            <= claimed,
            f"{name} is {shown(score.low, False)}, above the claimed {claimed!r}",
        )

    def _proof(self, score: _Score, best: _Score, certificates: list[Fields], objective: float) -> Proof:
        """Return the proof for a network's `score`, after checking the file's bound.

        `best` is the score of the file's best network, and `objective` is the file's figure for `score`.
        """
        problem, penalty, proved = self.problem, self.penalty, Fraction(0)
        obstacle = ""
        try:
            for certificate in [] if self.is_broken_line else certificates:
                conditions = read_conditions(certificate, self.shapes, problem.inputs)
                found = lower_bound(
                    self.loss, certificate, conditions, penalty.threshold(best.high), penalty.alpha
                )
                # For a concave penalty, that bound covers only the networks that are below the best one.
                proved = max(proved, min(found, best.high) if penalty.is_concave else found)
        except CannotCheck as error:
            obstacle = f"The checker cannot repeat its proof: {error}"
        bound, unchecked = self.claimed_bound, []
        if bound > as_float(proved, False):
            obstacle = obstacle or self._why_the_bound_may_be_stronger(certificates)
            require(
                obstacle,
                f"the certificate proves a bound of {shown(proved, False)}, below the claimed {bound!r}",
            )
            error_allowed = tolerances.objective_error(self.loss, best.high, self.floor, False)
            require(
                bound <= best.high + error_allowed or best.violation,
                f"a network of the file is below the claimed bound of {bound!r}",
            )
            unchecked.append(
                f"that no {'other line' if self.is_broken_line else 'network'} is below {bound!r}. {obstacle}"
            )
        require(bound <= objective, "the lower bound is above the objective")
        settings = problem.settings
        if self.is_broken_line and (settings.has("flat") or settings.numbers("min_points") > 2):
            unchecked.append(
                "that a line has the flat pieces, or the points on each segment, that the settings ask for"
            )
        if self.jumps:
            unchecked.append("that the kinks of a line pair up into jumps")
        return Proof(
            self._describe(),
            as_float(score.high, True),
            as_float(proved, False),
            epsilon=as_float(score.violation, True) if self.constraints else None,
            constraints=self.constraints,
            tolerance=self.tol,
            allowed_epsilon=as_float(self.allowed_violation, True) if self.constraints else None,
            unchecked=tuple(unchecked),
            claimed_bound=bound,
        )

    def _why_the_bound_may_be_stronger(self, certificates: list[Fields]) -> str:
        """Return why an honest file may claim more than its dual vector proves, or "" if it may not."""
        if self.is_broken_line:
            return "That rests on a search over the places of the kinks, of which the file holds no record"
        if self.penalty.is_concave:
            return "That rests on a search, which the checker cannot repeat"
        if self.problem.decayed_constant and not self.is_least_squares:
            return "That rests on the accuracy of a conic solver, and the file's dual vectors prove less"
        has_slopes = self.problem.free[0] and self.problem.inputs > 1
        is_noted = has_slopes and any("collinear" in each.take("basis", str) for each in certificates)
        # The note counts only if the data bears it out. A problem of least norm has no such note.
        if (is_noted and self.problem.has_dependent_input()) or (
            has_slopes and self.problem.is_least_norm and self.problem.is_nearly_collinear()
        ):
            return "The solve gave no free slope to an input that is collinear up to rounding, and the checker does"
        return ""

    def _with_closed_gap(self, proof: Proof, claim: str) -> Proof:
        """Check a `claim` that the gap is within the tolerance, or that the objective is rounding noise."""
        if proof.gap <= self.tol:
            return proof
        if proof.objective <= self.floor:
            return replace(proof, noise_floor=self.floor)
        # The claim is left open only if it would follow from the file's bound, which is itself unchecked.
        bound, slack = self.claimed_bound, (self.tol + 1e-9) * proof.objective
        require(
            bound > proof.lower_bound and proof.objective - bound <= slack,
            f"{claim}, but the gap that can be proved is {shown(proof.gap, True, 3)}, above the tolerance {self.tol!r}",
        )
        return replace(proof, unchecked=(*proof.unchecked, f"that {claim}, which rests on that bound"))

    def _describe(self) -> str:
        """Return the problem in words."""
        problem, penalty, goal = self.problem, self.penalty, f"the {self.loss.description} loss"
        if problem.is_least_norm:
            goal = "the least norm " + (
                "with margins of 1" if problem.task == "classify" else "through every point"
            )
        elif self.is_broken_line:
            goal += f" of a line with at most {self.max_kinks:g} kink(s)"
        else:
            goal += f" and the {penalty.name} penalty at alpha {float(penalty.alpha)!r}"
            goal += f" and gamma {float(penalty.gamma)!r}" if penalty.is_concave else ""
        return ", ".join([goal, *problem.phrases(), *(shape.description for shape in self.shapes)])
