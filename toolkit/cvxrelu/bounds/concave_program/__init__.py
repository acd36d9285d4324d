"""A dynamic program that bounds the global optimum of least squares with one input and a concave penalty.

With a free affine term, a network is a continuous broken line. A kink at tau that changes the slope by m
costs alpha phi(|m| r(tau)), where r(tau) is the norm of the node (1, -tau), or 1 if biases are free. This
page states the mathematics in exact arithmetic. Each module then derives its own rounding margins.

**1. The relaxation.** Let x_0 < ... < x_{n-1} be the distinct inputs. `rows` replaces r by a smaller rho that
is linear between them. On the data, a kink in a gap acts as two *shares* of its slope change at the ends of
the gap. Its *weight* |m| rho(tau) is the sum of |share| rho_j over both. `chords` replaces alpha phi by a
smaller psi, the least of the lines a_k + b_k t. A kink's *type* is its chord k and its sign sigma, and beta
is sigma b_k.

**2. A normal form.** Both phi and psi are concave, nondecreasing and 0 at 0. So none of these steps raises
the cost or changes the values on the data:

- Drop the kinks beyond the data and the shares at x_0 and x_{n-1}, since the affine term is free.
- Where two kinks have shares of opposite signs at one point, cancel the smaller share against the larger.
- Where they have shares of the same sign, give both to one kink. The cost is concave in the amount that is
  moved, so one of the two choices does not raise it.

Then each inner point belongs to at most one kink, which lies either *on* that point or *in a gap* next to it.
The shares are now determined by the values on the data, so the relaxed problem has a minimiser. A kink of the
first chord, which has a_0 = 0, costs as much as its two shares, so such kinks may be taken to lie on points.
Fix one such minimiser, and call it *the optimum*. Suppose that it costs less than a given `ceiling`. If not,
that is the bound.

**3. Conditions that the optimum meets.** With e_k = f(x_k) - y_k, let

    G_j = sum_{k <= j} w_k e_k,        P_j = -sum_{k <= j} w_k e_k (x_j - x_k).

Add a share mu at x_j, and keep f fixed to the right of it. To first order the loss changes by -mu P_j.
Therefore:

(a) |P_j| <= b_0 rho_j at every point, or else a small new kink would help.
(b) P_j = beta rho_j at each point where a kink of type beta has a share.
(c) If a kink lies on a point, sigma P <= b_k rho at both neighbours, or else moving it into a gap would help.
(d) P = G = 0 at the last point, since the affine term is free.
(e) A kink's weight lies in the range where its chord is the least.
(f) No row's loss exceeds the ceiling. Nor does the cost up to some row, plus a lower bound for the rest.
(g) No network has the same line at x_j as the optimum at a lower cost for the rows and kinks so far.

**4. The sweep.** `sweep` goes along x. It keeps *pieces*, each of which stands for the partial fits that
share their sites and types: a polygon of last lines, and a quadratic cost on it (`pieces`, `polygons`). At
each row, `proposals` clips the polygons by (a) and (f), and finds the lines at which (b) and (c) allow a
kink. `dominance` removes those that fail (g), and `children` turns the rest into new pieces by (e). Nothing
is discarded unless it provably fails a condition, so some piece always holds the optimum. The least cost that
meets (d) is the bound.

**5. Refinement.** `levels` repeats the sweep with ever closer chords, and takes the lower bounds of (f)
from a first sweep in the opposite direction. Only that module is imported from
outside. It loads Numba when the first sweep starts, and not before.
"""
