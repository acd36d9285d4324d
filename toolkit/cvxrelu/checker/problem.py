"""The problem that a saved result claims to solve: its rows, its loss and its class of networks."""

from collections.abc import Sequence
from fractions import Fraction

from .exact import dot, integers, require
from .peak import Vector
from .reading import Fields, Unreadable

# A pair of inputs may have this many distinct points. The work grows as the square of their number.
MAX_POINTS = 1000
# This limits the sum, over all pairs of inputs, of the squared number of points.
_MAX_TOTAL_WORK = 30 * MAX_POINTS**2
# This limits the number of points of a pair times the bits in the longest coordinate. It is more than 1000
# ordinary points need.
_MAX_BITS_PER_PAIR = 200_000
_MAX_INPUTS = 50
_LOSSES = {
    "squared": "least-squares",
    "huber": "Huber",
    "absolute": "absolute-loss",
    "quantile": "quantile",
    "hinge": "hinge-loss",
}


class ExactProblem:
    """The problem of a saved result, in the problem's units and in integers.

    Only the rows of positive weight are kept, in sorted order. Their `points`, `targets` and `weights` are
    numerators over `x_denominator`, `y_denominator` and `w_denominator`. Each point ends with a coordinate of
    value 1, which multiplies the bias. `free` marks the coordinates whose affine coefficient is not
    penalised.

    A neuron computes max(t, `leak` t), and sees the inputs of one of the `groups`.

    The loss of a residual r is the maximum over s of s r - s^2 / 2 if `is_quadratic`, and of s r otherwise.
    The slope s ranges over the row's `slope_limits`, which are numerators over `s_denominator`. Least squares
    has no such limits.
    """

    def __init__(self, file: Fields) -> None:
        settings, inputs = file.part("settings"), len(file.part("scaling").take("input_scale", list))
        self.task = settings.take("task", str)
        require(
            self.task != "breakpoints",
            "cannot check that no other kinks do better: that bound rests on a search, of which the file holds no "
            "record. cvxrelu.audit with n_kinks repeats the search",
        )
        # Only a fit must name a loss. An interpolation's dual vector is treated like that of least squares.
        self.loss_name = (
            settings.take("loss", str) if self.task == "fit" or settings.has("loss") else "squared"
        )
        self.activation = settings.part("activation").take("name", str)
        self.groups = _groups(settings, inputs)
        self._require_covered(file, inputs)
        self.leak = Fraction(settings.part("activation").numbers("leak"))
        named = {"relu": 0, "absolute": -1}.get(self.activation, self.leak)
        require(-1 <= self.leak == named < 1, "the leak is not that of the activation")
        skip, intercept, self.penalize_bias, self.standardize = (
            settings.take(key, bool) for key in ("skip", "intercept", "penalize_bias", "standardize")
        )
        self.free = [skip] * inputs + [skip or intercept or not self.penalize_bias]
        self._read_rows(file, inputs)
        self._read_slope_limits(settings)
        pairs = [set(self.seen_by(group)) for group in self.groups if len(group) == 2]
        require(
            all(len(each) <= MAX_POINTS for each in pairs),
            f"cannot check more than {MAX_POINTS} points with two inputs",
        )
        require(
            sum(len(each) ** 2 for each in pairs) <= _MAX_TOTAL_WORK,
            "cannot check so many pairs with so many points",
        )
        bits = max(abs(entry).bit_length() for z in self.points for entry in z)
        require(
            all(len(each) * bits <= _MAX_BITS_PER_PAIR for each in pairs),
            "cannot check so many inputs of such different sizes",
        )

    def seen_by(self, group: Sequence[int]) -> list[Vector]:
        """Return the points with only the inputs in `group`, followed by the constant coordinate."""
        return [(*(z[index] for index in group), self.x_denominator) for z in self.points]

    def loss(self, residuals: Sequence[int], denominator: int) -> Fraction:
        """Return the weighted sum of the losses of the residuals, which are numerators over `denominator`."""
        slopes = residuals = [r * self.s_denominator for r in residuals]
        if self.slope_limits:
            slopes = [
                min(max(r, low * denominator), high * denominator)
                if self.is_quadratic
                else (high if r > 0 else low) * denominator
                for r, (low, high) in zip(residuals, self.slope_limits, strict=True)
            ]
        doubled = [s * (2 * r - self.is_quadratic * s) for s, r in zip(slopes, residuals, strict=True)]
        return Fraction(
            dot(self.weights, doubled), 2 * self.w_denominator * (denominator * self.s_denominator) ** 2
        )

    def describe(self, alpha: Fraction | None) -> str:
        """Return the problem in words. `alpha` is None for an interpolation."""
        phrases = {
            f"{len(self.points)} rows with {len(self.free) - 1} input(s)": True,
            "standardised": self.standardize,
            "a free affine term" if self.free[0] else "a free constant": self.free[-1],
            "biases not penalised": not self.penalize_bias,
            f"the {self.activation} activation with leak {float(self.leak)!r}": self.leak != 0,
            f"each neuron on one of the groups {str(self.groups)[:200]}": len(self.groups[0])
            < len(self.free) - 1,
        }
        parts = [phrase for phrase, applies in phrases.items() if applies]
        if alpha is None:
            return f"the least-norm interpolation of {', '.join(parts)}"
        return f"the l1 {_LOSSES[self.loss_name]} fit at alpha {float(alpha)!r} of {', '.join(parts)}"

    def _require_covered(self, file: Fields, inputs: int) -> None:
        """Raise `NotProved` if the problem is of a kind that the checker does not support."""
        settings, targets = file.part("settings"), file.part("data").take("targets", list)
        penalty = settings.take("penalty", str) if self.task == "fit" else "l1"
        largest = max(map(len, self.groups))
        unsupported = {
            f"the task {self.task!r:.40}": self.task not in ("fit", "interpolate"),
            "a model-only file, which holds no data": not targets,
            f"the penalty {penalty!r:.40}": penalty != "l1",
            f"the loss {self.loss_name!r:.40}": self.loss_name
            not in (_LOSSES if self.task == "fit" else ["squared"]),
            f"the activation {self.activation!r:.40}": self.activation not in ("relu", "leaky", "absolute"),
            "a shape": settings.has("shape") or settings.has("term_shapes"),
            "several outputs": bool(targets) and isinstance(targets[0], list),
            f"{largest} inputs to a neuron": largest not in (1, 2),
            f"{inputs} inputs": inputs > (_MAX_INPUTS if self.task == "fit" else 1),
        }
        for what, applies in unsupported.items():
            require(
                not applies, f"cannot check {what}; see the exact checker's table in docs/certificates.md"
            )

    def _read_slope_limits(self, settings: Fields) -> None:
        """Set the least and the greatest slope of the loss at each row."""
        self.is_quadratic, self.s_denominator = self.loss_name in ("squared", "huber"), 1
        self.slope_limits: list[tuple[int, int]] = []
        if self.loss_name == "hinge":
            require(all(abs(y) == self.y_denominator for y in self.targets), "a label is not -1 or 1")
            self.slope_limits = [(0, 1) if y > 0 else (-1, 0) for y in self.targets]
        elif self.loss_name != "squared":
            key = {"huber": "delta", "quantile": "quantile"}.get(self.loss_name)
            high, self.s_denominator = settings.numbers(key).as_integer_ratio() if key else (1, 1)
            low = high - self.s_denominator if key == "quantile" else -high
            require(low < 0 < high, f"the {key} is out of its range")
            self.slope_limits = [(low, high)] * len(self.targets)

    def _read_rows(self, file: Fields, inputs: int) -> None:
        """Read the data and the dual vector, check the scaling, and convert the scaled rows to integers."""
        data, scaling, certificate = file.part("data"), file.part("scaling"), file.part("certificate")
        count, self.has_eta = len(data.take("weights", list)), certificate.has("eta")
        weights = data.numbers("weights", count)
        dual = certificate.numbers("eta" if self.has_eta else "dual", count)
        require(
            min(weights, default=0) >= 0 and abs(sum(weights) - 1) < 1e-9,
            "the weights are negative, or do not sum to 1",
        )
        columns = [*zip(*data.numbers("inputs", count, inputs), strict=True), data.numbers("targets", count)]
        shifts = [*scaling.numbers("input_shift", inputs), scaling.numbers("target_shift")]
        scales = [*scaling.numbers("input_scale", inputs), scaling.numbers("target_scale")]
        for index, (shift, scale) in enumerate(zip(shifts, scales, strict=True)):
            require(scale > 0, "a scale is not positive")
            # The scaling is done in floating point on purpose, because the rounded values define the problem.
            column = columns[index] = [(value - shift) / scale for value in columns[index]]
            if not all(abs(value) < 1e100 for value in column):
                raise Unreadable("the scaled data reaches 1e100")
            mean, square = (
                sum(w * value**n for w, value in zip(weights, column, strict=True)) for n in (1, 2)
            )
            tolerance = 1e-9 + 1e-15 * abs(shift) / scale
            standard = abs(mean) <= tolerance and (abs(square - 1) <= tolerance or (square, scale) == (0, 1))
            labels = index == inputs and self.loss_name == "hinge"
            fits = standard if self.standardize and not labels else (shift, scale) == (0, 1)
            require(fits, "the scaling is not the one that the settings and the data imply")
        rows = sorted(row for row in zip(*columns, weights, dual, strict=True) if row[-2])
        *coordinates, targets, weights, dual = zip(*rows, strict=True)
        flat, self.x_denominator = integers([value for column in coordinates for value in column])
        self.points: list[Vector] = [(*flat[k :: len(rows)], self.x_denominator) for k in range(len(rows))]
        (self.targets, self.y_denominator), (self.weights, self.w_denominator) = (
            integers(targets),
            integers(weights),
        )
        # Every positive multiple of q proves the same bound, so its denominator is dropped.
        self.dual, self.target_scale = integers(dual)[0], scales[-1]


def _groups(settings: Fields, inputs: int) -> list[list[int]]:
    """Return the groups of inputs that a neuron may see. Without interactions, one group has all inputs."""
    if not settings.has("interactions"):
        return [list(range(inputs))]
    groups = settings.take("interactions", list)
    if not all(
        type(each) is list and each and all(index in range(inputs) for index in each) for each in groups
    ):
        raise Unreadable("settings.interactions must list groups of inputs")
    return [sorted({int(index) for index in group}) for group in groups]
