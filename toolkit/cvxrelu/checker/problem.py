"""The problem that a file claims to solve: its task, its rows and its class of networks."""

import math
from collections.abc import Sequence
from fractions import Fraction
from textwrap import shorten

from .exact import dot, integers, need, require
from .peak import Vector
from .reading import Fields, Unreadable

_SOLVE = "task tol seed proof_budget solver method"
_NETWORKS = "skip intercept penalize_bias interactions activation standardize"
_LOSS = "loss delta quantile shape"
# These are all the keys that the checker knows in the parts of a file that state the problem. The entry of a
# task lists its settings. Any other key that is not null or false might change the problem, so a file that
# has one cannot be checked.
KNOWN_KEYS = {
    "fit": f"{_SOLVE} {_NETWORKS} {_LOSS} term_shapes alpha penalty gamma decayed_constant "
    "trial_nodes train_nodes",
    "interpolate": f"{_SOLVE} {_NETWORKS} grid",
    "classify": f"{_SOLVE} {_NETWORKS}",
    "breakpoints": f"{_SOLVE} {_LOSS} n_kinks n_jumps jumps min_points flat noise observations events "
    "outliers omits_outliers",
    "shape": "increasing decreasing convex concave slope value through",
    "activation": "name leak",
    "network": "inner bias outer slope intercept activation",
    "scaling": "input_shift input_scale target_shift target_scale",
    "data": "inputs targets weights input_names target_name dates categories season log trials classes",
}
_TASKS = ("fit", "interpolate", "classify", "breakpoints")
# The targets of these losses are labels or counts, which are never standardised.
LINKED_LOSSES = ("hinge", "logistic", "softmax", "poisson")
_MAX_OUTPUTS = 50


def known(fields: Fields, kind: str) -> Fields:
    """Return the fields, or raise `CannotCheck` if they have a key that `KNOWN_KEYS[kind]` lacks."""
    for key in fields.others(KNOWN_KEYS[kind]):
        need(False, f"this checker does not know {key!a:.60}, which may change the problem")
    return fields


def read_activation(owner: Fields) -> tuple[int, Fraction]:
    """Return the degree and the leak of an activation, which is max(t, leak t)^degree."""
    activation = known(owner.part("activation"), "activation")
    name, leak = activation.take("name", str), activation.numbers("leak")
    leaks = {"relu": 0, "squared": 0, "absolute": -1, "leaky": leak}
    need(name in leaks, f"this checker does not know the activation {name!a:.40}")
    require(-1 <= leak == leaks[name] < 1, "the leak is not that of the activation")
    return 2 if name == "squared" else 1, Fraction(leak)


class ExactProblem:
    """The problem of a file, in the problem's units and in integers.

    Only the rows of positive weight are kept, in sorted order, and `rows` holds their places in the file.
    Their `points`, `targets` and `weights` are numerators over `x_denominator`, `y_denominator` and
    `w_denominator`. `targets` has one list for each output. Each point ends with a coordinate of value 1,
    which multiplies the bias. `free` marks the coordinates whose affine coefficient is not penalised. If
    `decayed_constant` is true, a network may also have a constant b at the cost alpha |b|^2 / 2.

    A neuron computes max(t, `leak` t)^`degree`, and sees the inputs of one of the `groups`.

    A problem of least norm has a constraint at each row. Its `loss_name` is that of a loss which is 0 exactly
    where the constraint holds.
    """

    def __init__(self, file: Fields) -> None:
        settings = self.settings = file.part("settings")
        self.task = settings.take("task", str)
        need(self.task != "model", "the file of a cvxrelu.Problem does not hold its objective or constraints")
        need(self.task in _TASKS, f"this checker does not know the task {self.task!a:.40}")
        known(settings, self.task)
        data, scaling = known(file.part("data"), "data"), known(file.part("scaling"), "scaling")
        need(data.take("targets", list), "it is a model-only file, which holds no data")
        self.inputs = len(scaling.take("input_scale", list))
        require(self.inputs > 0, "the data has no inputs")
        constraints = {"interpolate": "squared", "classify": "hinge"}
        self.is_least_norm = self.task in constraints
        self.loss_name = constraints.get(self.task) or settings.take("loss", str)
        if self.task == "breakpoints":
            # A broken line bends only along its first input, and is linear in any others.
            self.groups, self.degree, self.leak = [[0]], 1, Fraction(0)
            skip, intercept, self.penalize_bias, self.standardize = True, True, True, False
        else:
            self.groups, (self.degree, self.leak) = _groups(settings, self.inputs), read_activation(settings)
            skip, intercept, self.penalize_bias, self.standardize = (
                settings.take(key, bool) for key in ("skip", "intercept", "penalize_bias", "standardize")
            )
        self.free = [skip] * self.inputs + [skip or intercept or not self.penalize_bias]
        self.decayed_constant = settings.has("decayed_constant") and settings.take("decayed_constant", bool)
        require(
            not (self.decayed_constant and self.free[-1]),
            "the settings make the constant both free and subject to weight decay",
        )
        first = data.take("targets", list)[0]
        self.output_shape = (len(first),) if isinstance(first, list) else ()
        self.outputs = len(first) if isinstance(first, list) else 1
        need(0 < self.outputs <= _MAX_OUTPUTS, f"the limit is {_MAX_OUTPUTS} outputs")
        need(self.outputs == 1 or self.task == "fit", "only a fit may have several outputs")
        need(self.outputs > 1 or self.loss_name != "softmax", "the softmax loss needs several outputs")
        self._read_rows(data, scaling)

    def by_output(self, fields: Fields, key: str, *shape: int) -> list[list[float]]:
        """Read an array of at most one axis, with a further axis if there are several outputs.

        Return one list of numbers for each output.
        """
        values = fields.numbers(key, *shape, *self.output_shape)
        rows = values if shape else [values]
        return [[row[j] for row in rows] for j in range(self.outputs)] if self.output_shape else [rows]

    def _read_rows(self, data: Fields, scaling: Fields) -> None:
        """Read the data, check the scaling, and convert the scaled rows to integers."""
        inputs = self.inputs
        count = self.row_count = len(data.take("weights", list))
        weights = data.numbers("weights", count)
        require(
            min(weights, default=0) >= 0 and abs(sum(weights) - 1) < 1e-9,
            "the weights are negative, or do not sum to 1",
        )
        require(all(weights) or not self.is_least_norm, "a row with a constraint has weight 0")
        columns = [
            *map(list, zip(*data.numbers("inputs", count, inputs), strict=True)),
            *self.by_output(data, "targets", count),
        ]
        self.shifts, self.scales = (
            [
                *scaling.numbers(f"input_{name}", inputs),
                *(each for (each,) in self.by_output(scaling, f"target_{name}")),
            ]
            for name in ("shift", "scale")
        )
        for index, (shift, scale) in enumerate(zip(self.shifts, self.scales, strict=True)):
            require(scale > 0, "a scale is not positive")
            # The scaling is done in floating point on purpose, because the rounded values define the problem.
            given = columns[index]
            column = columns[index] = [(value - shift) / scale for value in given]
            need(all(abs(value) < 1e100 for value in column), "the scaled data reaches the limit of 1e100")
            fits = (shift, scale) == (0, 1)
            if self.task == "breakpoints" and index < inputs:
                # A shift and a scale of the inputs leave the best broken line as it is, if they are exact.
                errors = (
                    w and math.fsum([z * scale, shift, -x])
                    for w, z, x in zip(weights, column, given, strict=True)
                )
                need(
                    math.frexp(scale)[0] == 0.5 and not any(errors), "the scaling of the inputs is not exact"
                )
                continue
            if self.standardize and (index < inputs or self.loss_name not in LINKED_LOSSES):
                mean, square = (
                    sum(w * value**n for w, value in zip(weights, column, strict=True)) for n in (1, 2)
                )
                # The shift is a rounded mean. Whatever its size, the column may not be far from standard.
                tolerance = min(1e-9 + 1e-15 * abs(shift) / scale, 1.5)
                has_unit_size = abs(square - 1) <= tolerance and square > 0.25
                fits = abs(mean) <= tolerance and (has_unit_size or (square, scale) == (0, 1))
            require(fits, "the scaling is not the one that the settings and the data imply")
        table = list(zip(*columns, strict=True))
        rows = self.rows = sorted((k for k in range(count) if weights[k]), key=table.__getitem__)
        size = len(rows)
        flat, self.x_denominator = integers([column[k] for column in columns[:inputs] for k in rows])
        self.points: list[Vector] = [(*flat[k::size], self.x_denominator) for k in range(size)]
        flat, self.y_denominator = integers([column[k] for column in columns[inputs:] for k in rows])
        self.targets = [flat[start : start + size] for start in range(0, len(flat), size)]
        self.weights, self.w_denominator = integers([weights[k] for k in rows])

    def is_nearly_collinear(self) -> bool:
        """Whether the first two inputs are collinear to eight digits, but not exactly."""
        columns = [[z[j] for z in self.points] for j in (0, 1)]
        u, v = (
            [len(each) * x - total for x in each]
            for each, total in zip(columns, map(sum, columns), strict=True)
        )
        product = dot(u, u) * dot(v, v)
        return 0 < (product - dot(u, v) ** 2) * 10**16 <= product

    def has_dependent_input(self) -> bool:
        """Whether an input that varies is, to three digits, an affine function of the earlier ones."""
        basis = [[len(self.points) ** -0.5] * len(self.points)]
        for j in range(self.inputs):
            rest = [(z[j] - self.points[0][j]) / self.x_denominator for z in self.points]
            if size := math.hypot(*rest):
                for unit in basis:
                    share = sum(a * b for a, b in zip(rest, unit, strict=True))
                    rest = [a - share * b for a, b in zip(rest, unit, strict=True)]
                if (length := math.hypot(*rest)) <= 1e-3 * size:
                    return True
                basis.append([a / length for a in rest])
        return False

    def phrases(self) -> list[str]:
        """Return the rows and the class of networks in words."""
        is_grouped = self.task != "breakpoints" and max(map(len, self.groups)) < self.inputs
        phrases = {
            f"{len(self.points)} rows with {self.inputs} input(s)": True,
            f"{self.outputs} outputs": self.outputs > 1,
            "unequal weights": len(set(self.weights)) > 1,
            "standardised": self.standardize,
            "a free affine term" if self.free[0] else "a free constant": self.free[-1],
            "an output bias under weight decay": self.decayed_constant,
            "biases not penalised": not self.penalize_bias,
            f"the activation max(t, {float(self.leak)!r} t)": self.leak != 0,
            "the squared ReLU": self.degree == 2,
            f"each neuron on one of the groups {shorten(str(self.groups), 200)}": is_grouped,
        }
        return [phrase for phrase, applies in phrases.items() if applies]


def seen_by(points: Sequence[Vector], group: Sequence[int]) -> list[Vector]:
    """Return the points with only the inputs in `group`, followed by the constant coordinate."""
    return [(*(z[index] for index in group), z[-1]) for z in points]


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
