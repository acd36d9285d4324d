"""The solvers' own linear algebra, against exact arithmetic and against SciPy."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import nnls

from cvxrelu.numerics import distinct_rows
from cvxrelu.solvers.interior_point.forms import CoordinateForms, DenseForms, PiecewiseForms, StackedForms
from cvxrelu.solvers.interior_point.gram import Gram
from cvxrelu.solvers.squares import bounded_qp


def exact_solution(rows, diagonal, right):
    """Solve (rows.T @ rows + diag(diagonal)) u = right by Gauss-Jordan elimination in fractions."""
    rows, diagonal, right = (np.vectorize(Fraction)(each) for each in (rows, diagonal, right))
    table = np.column_stack([rows.T @ rows + np.diag(diagonal), right])
    for pivot in range(len(table)):
        row = table[pivot] / table[pivot, pivot]
        table = table - np.outer(table[:, pivot], row)
        table[pivot] = row
    return table[:, -1].astype(float)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("count", "min_pivot"), [(30, 0.0), (30, 1.0), (4, 0.0)], ids=["Cholesky", "QR", "QR by rows"]
)
def test_a_newton_system_is_solved_although_its_diagonal_spans_many_magnitudes(count, min_pivot, seed):
    rng = np.random.default_rng(seed)
    rows, right = rng.normal(size=(count, 12)), rng.normal(size=12)
    diagonal = rng.permutation(np.append(np.full(3, 1e-14), 10 ** rng.uniform(0, 12, 9)))
    solution = Gram(rows, diagonal).solver(min_pivot)(right)
    np.testing.assert_allclose(solution, exact_solution(rows, diagonal, right), rtol=1e-6)


def test_all_kinds_of_forms_act_as_their_matrix_does():
    rng = np.random.default_rng(0)
    x, lines, dense = np.sort(rng.normal(size=20)), rng.normal(size=(4, 2)), rng.normal(size=(5, 4))
    starts, stops = np.array([0, 3, 0, 19]), np.array([20, 20, 11, 20])
    active = (np.arange(20)[:, None] >= starts) & (np.arange(20)[:, None] < stops)
    matrix = np.vstack([(x[:, None] * lines[:, 0] + lines[:, 1]) * active, 2.5 * np.eye(4)[1:], dense])
    forms = StackedForms(
        [
            (PiecewiseForms(x, lines, starts, stops), slice(0, 20)),
            (CoordinateForms(1, 2.5), slice(20, 23)),
            (DenseForms(dense), slice(23, 28)),
        ]
    )
    unknowns, weights = rng.normal(size=4), rng.uniform(size=28)
    gram, expected = forms.gram(weights), matrix.T @ (weights[:, None] * matrix)
    np.testing.assert_allclose(forms(unknowns), matrix @ unknowns)
    np.testing.assert_allclose(forms.transposed(weights), weights @ matrix)
    np.testing.assert_allclose(gram.rows.T @ gram.rows + np.diag(gram.diagonal), expected)
    np.testing.assert_allclose(gram.whole_diagonal(), expected.diagonal())


@pytest.mark.parametrize("seed", range(20))
def test_the_active_set_method_finds_the_solution_of_nnls(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 40)
    matrix, target = rng.normal(size=(50, size)) + 1, rng.normal(size=50) + 5
    free = rng.random(size) < seed / 19
    lower = -rng.uniform(size=size) * free
    ours = bounded_qp.solve(matrix.T @ matrix, target @ matrix, lower, free, 1e-11)
    above = nnls(matrix, target - matrix @ lower)[0]
    np.testing.assert_allclose(ours - lower, above, atol=1e-9)
    np.testing.assert_array_equal(ours == lower, above == 0)


@pytest.mark.parametrize("count", [0, 1, 200])
def test_distinct_rows_are_those_of_numpy(count):
    rng = np.random.default_rng(0)
    rows = rng.integers(-1, 2, (count, 3)) * rng.choice([-1.0, 1.0], (count, 3))
    np.testing.assert_array_equal(distinct_rows(rows), np.unique(rows + 0.0, axis=0))
