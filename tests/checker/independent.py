"""A second computation of what a saved file proves. It shares no code with the checker, and is slow and plain.

Rational steps use fractions. Roots, exponentials and logarithms use 70 digits. The peak of the dual variable is
found by evaluating it at every node where it can be attained.
"""

import itertools
import math
from decimal import Context, Decimal
from fractions import Fraction as F

import numpy as np

DIGITS = Context(prec=70, Emin=-(10**9), Emax=10**9)


def through_decimal(name, x):
    return F(getattr(DIGITS, name)(DIGITS.divide(Decimal(x.numerator), Decimal(x.denominator))))


def root(x):
    return through_decimal("sqrt", F(x))


def exp(x):
    return through_decimal("exp", F(x)) if x > -2000 else F(0)


def ln(x):
    return x - 1 - (x - 1) ** 2 / 2 if abs(x - 1) < 1e-30 else through_decimal("ln", F(x))


def xlnx(x):
    return x * ln(x) if x else 0


def exact(values, *shape):
    return np.array([F(value) for value in np.ravel(values).tolist()], dtype=object).reshape(shape)


def whole(values):
    """Return an array of fractions as integers over one denominator, which are much quicker."""
    common = math.lcm(*(F(each).denominator for each in np.ravel(values)))
    return np.frompyfunc(lambda each: int(each * common), 1, 1)(np.array(values, dtype=object)), common


def projected(vector, weights, columns):
    """Project by Gram-Schmidt, moving each entry in proportion to its weight."""
    columns = list(columns)
    while columns:
        column = columns.pop()
        if length := (weights * column) @ column:
            vector = vector - weights * column * (vector @ column / length)
            columns = [other - column * ((weights * other) @ column / length) for other in columns]
    return vector


def eigenvectors(matrix):
    (a, b), (_, d) = matrix * F(1)
    top = (a - d) / 2 + root((a - d) ** 2 / 4 + b * b)
    return [(top, b), (-b, top)]


class Problem:
    """The problem of a file, from its JSON."""

    def __init__(self, content):
        line = {"skip": True, "penalize_bias": True, "activation": {"name": "relu", "leak": 0}}
        s = self.settings = (line if content["settings"]["task"] == "breakpoints" else {}) | content[
            "settings"
        ]
        data, self.scaling, self.task = content["data"], content["scaling"], s["task"]
        self.keep = np.array(data["weights"]) > 0
        X, y = (
            ((np.array(data[key]) - self.scaling[f"{name}_shift"]) / self.scaling[f"{name}_scale"])[self.keep]
            for key, name in (("inputs", "input"), ("targets", "target"))
        )
        self.d, self.m = X.shape[1], y[0].size
        self.Z, self.y = exact(np.column_stack([X, np.ones(len(X))]), -1, self.d + 1), exact(y, -1, self.m)
        self.w = exact(np.array(data["weights"])[self.keep], -1)
        self.loss, self.least_norm = s.get("loss"), self.task in ("interpolate", "classify")
        self.alpha = F(s.get("alpha", self.least_norm))
        self.degree, self.leak = 1 + (s["activation"]["name"] == "squared"), F(s["activation"]["leak"]) or 0
        self.metric = np.array([1] * self.d + [int(s["penalize_bias"])], dtype=object)
        self.free = [s["skip"]] * self.d + [s["skip"] or s.get("intercept") or not s["penalize_bias"]]
        self.shapes = {int(j): shape for j, shape in s.get("term_shapes", [])}
        self.shapes |= {0: s["shape"]} if s.get("shape") else {}

    def sigma(self, t):
        return np.maximum(t, self.leak * t) ** self.degree

    def parts(self, network):
        nodes = np.column_stack([exact(network["inner"], -1, self.d), exact(network["bias"], -1, 1)])
        affine = np.vstack([exact(network["slope"], -1, self.m), exact(network["intercept"], 1, self.m)])
        return nodes, exact(network["outer"], -1, self.m), affine

    def values(self, network, Z):
        nodes, outer, affine = self.parts(network)
        return sum((np.outer(self.sigma(Z @ v), c) for v, c in zip(nodes, outer, strict=True)), Z @ affine)

    def phi(self, t):
        name, g = self.settings.get("penalty", "l1"), F(self.settings.get("gamma") or 1)
        a = F(3.7)
        formulas = {
            "l1": lambda: t,
            "log": lambda: ln(1 + g * t) / g,
            "mixed_log": lambda: (t + ln(1 + 2 * g * t) / (2 * g)) / 2,
            "mcp": lambda: t - g * t * t / 2 if g * t < 1 else 1 / (2 * g),
            "mixed_mcp": lambda: (t + (t - g * t * t if 2 * g * t < 1 else 1 / (4 * g))) / 2,
            "rational": lambda: t / (1 + g * t),
            "scad": lambda: (
                t
                if g * t < 1
                else (2 * a * t - g * t * t - 1 / g) / (2 * a - 2)
                if g * t < a
                else (a + 1) / (2 * g)
            ),
        }
        return formulas[name]()

    def row_loss(self, f, y):
        r, delta, level = y[0] - f[0], *(F(self.settings.get(key) or 0) for key in ("delta", "quantile"))
        formulas = {
            "squared": lambda: (y - f) @ (y - f) / 2,
            "huber": lambda: r * r / 2 if abs(r) < delta else delta * (abs(r) - delta / 2),
            "absolute": lambda: abs(r),
            "quantile": lambda: max(level * r, (level - 1) * r),
            "hinge": lambda: max(0, 1 - y[0] * f[0]),
            "logistic": lambda: max(0, -y[0] * f[0]) + ln(1 + exp(-abs(f[0]))),
            "softmax": lambda: max(f) + ln(sum(exp(each - max(f)) for each in f)) - y @ f,
            "poisson": lambda: exp(f[0]) - y[0] * f[0] - y[0] + xlnx(y[0]),
        }
        return formulas[self.loss]()

    def objective(self, network):
        nodes, outer, affine = self.parts(network)
        sizes = [
            root(c @ c * (v * v @ self.metric) ** self.degree) for v, c in zip(nodes, outer, strict=True)
        ]
        decay = affine[-1] @ affine[-1] / 2 if self.settings.get("decayed_constant") else 0
        rows = [] if self.least_norm else zip(self.w, self.values(network, self.Z), self.y, strict=True)
        return sum(w * self.row_loss(f, y) for w, f, y in rows) + self.alpha * (
            sum(map(self.phi, sizes)) + decay
        )

    def limits(self, j):
        """Return a shape's slopes and values by sign, its points, and its range, in the problem's units."""
        shape, (x0, xs) = self.shapes[j], (self.scaling[f"input_{key}"][j] for key in ("shift", "scale"))
        y0, ys = self.scaling["target_shift"], self.scaling["target_scale"]
        slopes = [(s, F(v * xs / ys)) for s, v in zip((1, -1), shape["slope"], strict=True) if v is not None]
        slopes += [(1, 0)] * shape["increasing"] + [(-1, 0)] * shape["decreasing"]
        values = [
            (s, F((v - y0) / ys)) for s, v in zip((1, -1), shape["value"], strict=True) if v is not None
        ]
        through = [(F((x - x0) / xs), F((y - y0) / ys)) for x, y in shape["through"]]
        places = [*self.Z[:, j], *(x for x, _ in through)]
        return (
            slopes,
            values,
            through,
            min(places),
            max(places),
            [1] * shape["convex"] + [-1] * shape["concave"],
        )

    def on_axis(self, j, x):
        return np.array([x * (i == j) for i in range(self.d)] + [F(1)], dtype=object)

    def violation(self, network):
        found = [0]
        if self.least_norm:
            f, y = self.values(network, self.Z)[:, 0], self.y[:, 0]
            found += list(1 - y * f if self.task == "classify" else abs(y - f))
        for j in self.shapes:
            slopes, values, through, start, end, bends = self.limits(j)
            kinks = {-v[-1] / v[j] for v in self.parts(network)[0] if v[j]}
            xs = sorted(x for x in {start, end, *kinks, *dict(through)} if start <= x <= end)
            f = dict(
                zip(xs, self.values(network, np.array([self.on_axis(j, x) for x in xs]))[:, 0], strict=True)
            )
            found += [abs(f[x] - y) for x, y in through] + [s * (v - f[x]) for s, v in values for x in xs]
            found += [
                s * (v * (b - a) - f[b] + f[a]) for s, v in slopes for a, b in itertools.combinations(xs, 2)
            ]
            for s, (a, b, c) in itertools.product(bends, itertools.combinations(xs, 3)):
                found.append(s * (f[b] - (f[a] * (c - b) + f[c] * (b - a)) / (c - a)))
        return max(found) * F(np.ravel(self.scaling["target_scale"])[0])

    def conditions(self, masses):
        """Yield (multiplier, weight, points, coefficients, limit) for inequalities that the shapes imply."""
        for j in self.shapes:
            slopes, values, through, start, end, bends = self.limits(j)
            rest = [(x, q) for x, q, *own in masses if own in ([], [j]) and start <= x <= end and q]
            while rest:
                (x0, q0), (x1, q1), (x2, q2) = [*rest, (-np.inf, 0), (-np.inf, 0)][:3]
                s, size, used = int(np.sign(q0)), abs(q0), 1
                rises = [-s * v for side, v in slopes if side == -s]
                levels = [s * v for side, v in values if side == s] + [s * y for x, y in through if x == x0]
                points = [self.on_axis(j, F(x)) for x, _ in rest[:3]]
                if (
                    s in bends
                    and x0 < x1 < x2
                    and abs(q0 + q1 + q2) <= 1e-12 * abs(q1)
                    and abs(q2 * (x2 - x1) / (q0 * (x1 - x0)) - 1) <= 1e-12
                ):
                    a, b, c, used = F(x0), F(x1), F(x2), 3
                    yield size / (x2 - x1), 0, points, [s * (c - b), s * (a - c), s * (b - a)], 0
                elif rises and x0 < x1 and q1 == -q0 and not {x0, x1} <= set(dict(through)):
                    used = 2
                    yield size, size / (x1 - x0), points[:2], [s, -s], max(rises) * (F(x1) - F(x0))
                elif levels:
                    yield size, size, points[:1], [s], max(levels)
                rest = rest[used:]

    def dual(self, certificate):
        """Return the points and masses of a functional that is 0 on the free terms, and the shapes' constant."""
        q, columns = exact(np.array(certificate["dual"])[self.keep], -1, self.m), self.Z.T[self.free]
        if self.least_norm and self.d == 1 and certificate.get("eta"):
            eta, x, margins = exact(certificate["eta"], -1), self.Z[:, 0], self.task == "classify"
            rows, q = [k for k in np.argsort(x) if q[k, 0] or not margins], 0 * q
            for a, b in itertools.pairwise(rows):
                q[[a, b], 0] += np.array([1, -1]) * (eta[b] - eta[a]) / (x[b] - x[a])
            q = q * (q * self.y >= 0) if margins else q
        if self.loss == "softmax":
            wrong = list(zip(*np.nonzero(self.y == 0), strict=True))
            margins = np.array([self.y[k] - np.eye(self.m, dtype=int)[c] for k, c in wrong])
            masses, rows = np.array([max(-q[each], F(0)) for each in wrong]), [k for k, _ in wrong]
            masses = projected(masses, masses, [a * b[rows] for a in margins.T for b in columns])
            q = 0 * q
            for k, mass, margin in zip(rows, masses, margins, strict=True):
                q[k] += mass * margin
            return self.Z, q, 0
        if found := list(self.conditions(certificate.get("masses") or [])):
            multipliers, weights, points, coefficients, limits = zip(*found, strict=True)
            on_terms = [
                np.array(c, dtype=object) @ np.array(z) for c, z in zip(coefficients, points, strict=True)
            ]
            vector = projected(
                np.append(q, exact(multipliers, -1)),
                np.append(abs(q), exact(weights, -1)),
                np.vstack([self.Z, on_terms]).T[self.free],
            )
            others = vector[len(q) :] * (min(vector[len(q) :]) >= 0)
            masses = [m * c for m, own in zip(others, coefficients, strict=True) for c in own]
            column = np.append(vector[: len(q)], masses) * (min(vector[len(q) :]) >= 0)
            return np.vstack([self.Z, *points]), column[:, None], others @ np.array(limits, dtype=object)
        is_plain = self.loss == "squared" or self.task == "interpolate"
        return (
            self.Z,
            np.array([projected(own, self.w if is_plain else abs(own), columns) for own in q.T]).T,
            0,
        )

    def peak(self, Z, q):
        best = 0
        for group in self.settings.get("interactions") or [range(self.d)]:
            columns, merged = [*sorted({int(j) for j in group}), -1], {}
            for z, own in zip(Z[:, columns], q, strict=True):
                merged[tuple(z)] = merged.get(tuple(z), 0) + own
            points = np.array(sorted(merged))
            masses, metric = np.array([merged[tuple(z)] for z in points]), self.metric[columns]
            search = self.nodes_on_circle if len(columns) == 2 else self.nodes_on_sphere
            (masses, mass_unit), (scaled, point_unit) = whole(masses), whole(points)
            unit = (mass_unit * point_unit**self.degree) ** 2
            nodes = search(scaled if len(columns) == 2 else points, masses)
            for v in {tuple(sign * whole(v)[0]) for v in nodes for sign in (1, -1)}:
                v = np.array(v, dtype=object)
                if length := v * v @ metric:
                    p = self.sigma(scaled @ v) @ masses
                    best = max(best, F(p @ p) / (length**self.degree * unit))
        return root(best)

    def nodes_on_circle(self, Z, q):
        yield from [(1, 0), (0, 1), *((one, -x) for x, one in Z)]
        for cut, side in itertools.product(range(len(Z) * self.metric[-1]), (0, 1)):
            masses = (
                q
                * np.array([1 if (k >= cut) == side else self.leak for k in range(len(Z))], dtype=object)[
                    :, None
                ]
            )
            gradients = Z.T @ masses
            if self.degree == self.m == 1:
                yield gradients[:, 0]
            else:
                yield from eigenvectors(gradients @ gradients.T if self.degree == 1 else Z.T @ (Z * masses))

    def nodes_on_sphere(self, Z, q):
        yield from (np.cross(a, b) for a, b in itertools.combinations(Z, 2))
        for active in itertools.product((1, self.leak), repeat=len(Z)):
            g = (q[:, 0] * active) @ Z
            yield from [g] * self.metric[-1]
            for z in Z:
                a = g[:2] - g[2] * z[:2]
                yield g - z * (g @ z / (z @ z)) if self.metric[-1] else (*a, -a @ z[:2])

    def threshold(self, objective):
        if self.settings.get("penalty", "l1") == "l1":
            return self.alpha
        low, high = F(0), F(float(objective / self.alpha))
        for _ in range(205):
            if self.alpha * self.phi(high) >= objective:
                break
            low, high = high, 2 * high
        else:
            return 0
        for _ in range(90):
            middle = (low + high) / 2
            low, high = (low, middle) if self.alpha * self.phi(middle) >= objective else (middle, high)
        return objective / high

    def bound(self, certificate, objective):
        """Return the bound that a certificate proves, given the objective of some network."""
        Z, masses, constant = self.dual(certificate)
        q, peak = masses[: len(self.y)], self.peak(Z, masses)
        s, linear = q / self.w[:, None], (q * self.y).sum()
        if self.least_norm:
            return (
                max(linear / peak, 0) if peak and (self.task != "classify" or (q * self.y).min() >= 0) else 0
            )
        delta, level = (F(self.settings.get(key) or 0) for key in ("delta", "quantile"))
        labels = np.minimum(self.y, 0), np.maximum(self.y, 0)
        sides = {"huber": (-delta, delta), "absolute": (-1, 1), "quantile": (level - 1, level)}
        sides |= {
            "hinge": labels,
            "logistic": labels,
            "softmax": (self.y - 1, self.y),
            "poisson": (None, self.y),
        }
        low, high = (np.broadcast_to(side, s.shape).ravel() for side in sides.get(self.loss, (None, None)))
        ends = [(b if each > 0 else a, each) for a, b, each in zip(low, high, s.ravel(), strict=True) if each]
        steps = [end / each for end, each in ends if end is not None]
        steps += [self.threshold(objective) / peak] if peak else []
        decay = (
            np.square(masses.sum(axis=0)).sum() / self.alpha if self.settings.get("decayed_constant") else 0
        )
        if self.loss in ("logistic", "softmax", "poisson"):
            t = min([1, *steps])
            terms = {
                "logistic": lambda s, y: -xlnx(s[0] * y[0]) - xlnx(1 - s[0] * y[0]),
                "softmax": lambda s, y: -sum(map(xlnx, y - s)),
                "poisson": lambda s, y: xlnx(y[0]) - xlnx(y[0] - s[0]) - s[0],
            }
            total = sum(w * terms[self.loss](t * own, y) for w, own, y in zip(self.w, s, self.y, strict=True))
            return max(total + t * constant - t * t * decay / 2, 0)
        square = decay + (q * s).sum() * (self.loss in ("squared", "huber"))
        t = max(min(steps + ([(linear + constant) / square] if square else []), default=0), 0)
        return t * (linear + constant) - t * t * square / 2
