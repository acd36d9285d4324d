"""An additive fit as a report shows it: factors as single terms, confidence bands, and legible plots."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit

import cvxrelu as cr
from cvxrelu.cli import main
from cvxrelu.core import Data
from cvxrelu.core.terms import Decomposition
from cvxrelu.estimators import SparseReLUClassifier

rng = np.random.default_rng
EFFECTS = {"ash": 3.0, "birch": 0.0, "cedar": 0.5, "elm": -0.5, "fir": 0.2}


def table(rows=200, seed=0):
    X = pd.DataFrame(
        {"age": rng(seed).uniform(0, 10, rows), "tree": rng(seed + 1).choice(list(EFFECTS), rows)}
    )
    return X, np.abs(X.age - 4) + X.tree.map(EFFECTS) + 0.3 * rng(seed + 2).normal(size=rows)


def test_a_factor_is_one_term_whose_share_does_not_depend_on_its_first_label():
    X, y = table()
    variances = np.var(np.abs(X.age - 4)), np.var(X.tree.map(EFFECTS))
    for levels in (list(EFFECTS), list(EFFECTS)[::-1]):
        ordered = X.assign(tree=pd.Categorical(X.tree, levels))
        result = cr.fit(ordered, y, interactions=1)
        assert list(result.contributions(ordered)) == ["constant", "age", "tree"]
        assert result.terms().share["tree"] == pytest.approx(variances[1] / sum(variances), abs=0.02)
        assert result.coefficients()[f"tree={levels[1]}"] == pytest.approx(
            EFFECTS[levels[1]] - EFFECTS[levels[0]], abs=0.2
        )
    with pytest.raises(cr.InputError, match="is a category"):
        result.segments(input="tree")


def test_the_split_of_a_function_with_pairs_does_not_depend_on_the_first_label():
    X = pd.DataFrame({"x": np.linspace(0, 1, 60), "g": np.resize(list("abcc"), 60)})
    shares = []
    # Both networks are max(x - 0.3, 0) for the label b, and 0 for the others.
    for levels, inner, bias in (("abc", [1, 1, 0], -1.3), ("bca", [1, -1, -1], -0.3)):
        data = Data.checked(X.assign(g=pd.Categorical(X.g, list(levels))), X.x)
        terms = Decomposition(cr.Network([inner], [bias], [1.0]), data).terms
        shares.append({term.name: round(term.share, 9) for term in terms})
    assert shares[0] == shares[1]
    assert shares[0]["x & g"] > 0.1


def test_the_intervals_of_a_linear_fit_are_those_of_least_squares():
    X = rng(0).normal(size=(30, 2)) * [1, 100]
    y = X @ [2, 0.03] + rng(1).normal(size=30)
    found = cr.fit(X, y, 10.0, skip=True, standardize=True, interactions=1).coefficient_intervals(0.9)
    design = np.column_stack([X, np.ones(30)])
    slopes, (squares,), *_ = np.linalg.lstsq(design, y)
    reach = stats.t.ppf(0.95, 27) * np.sqrt(squares / 27 * np.diag(np.linalg.inv(design.T @ design)))
    np.testing.assert_allclose(
        found, np.column_stack([slopes, slopes - reach, slopes + reach])[:2], rtol=1e-6
    )


@pytest.mark.parametrize("loss", ["squared", "absolute", "logistic", "poisson"])
def test_bands_cover_their_terms_and_are_not_idly_wide(loss):
    covered, widths = [], []
    for seed in range(0, 12, 3):
        X = table(400, seed)[0]
        terms = {"age": np.sin(X.age / 2), "tree": X.tree.map(EFFECTS) / 3}
        f, draw = sum(terms.values()), rng(seed + 2)
        others = {"logistic": draw.random(400) < expit(f), "poisson": draw.poisson(np.exp(f))}
        y = others.get(loss, f + draw.normal(size=400))
        result = cr.fit(X, y, 5e-3, loss=loss, skip=True, standardize=True, interactions=1, tol=1e-2)
        for name, term in terms.items():
            low, high = result.term_band(name, X[name])
            covered.append(np.mean((low <= term - term.mean()) & (term - term.mean() <= high)))
            widths.append(np.mean(high - low))
    assert np.mean(covered) >= 0.9
    assert np.mean(widths) < (1.1 if loss == "logistic" else 0.6)


def test_a_band_has_the_shape_of_the_prediction_even_without_a_complete_row():
    x = np.linspace(-1, 1, 40)
    result = cr.fit(pd.DataFrame({"x": x}), np.abs(x) + 0.1 * rng(0).normal(size=40), 0.01, skip=True)
    assert np.array_equal(result.band(0.5), np.ravel(result.band([0.5])))
    assert np.shape(result.band([])) == np.shape(result.term_band("x", [])) == (2, 0)
    assert np.array_equal(result.band(pd.DataFrame({"x": [np.nan]})), [[np.nan], [np.nan]], equal_nan=True)


def test_intervals_are_refused_where_there_are_none():
    x = np.linspace(-1, 1, 20)
    with pytest.raises(cr.InputError, match="other than the hinge"):
        cr.fit(x, x > 0, 0.1, loss="hinge").band(x)
    with pytest.raises(cr.InputError, match="between 0 and 1"):
        cr.fit(x, x**2, 0.01).band(x, level=95)


def test_the_command_lists_a_factor_once_and_labels_its_intervals(capsys):
    X, y = table()
    X.assign(y=y).to_csv("table.csv", index=False)
    command = ["fit", "table.csv", "--interactions", "1", "--alpha", "0.003", "--skip"]
    assert main(command) == 0
    assert "95% confidence intervals, which are not proofs" in capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [term["inputs"] for term in printed["terms"]] == [["age"], ["tree"]]
    assert list(printed["terms"][1]["effects"]) == list(EFFECTS)
    assert (
        printed["coefficient_intervals"]["tree=birch"]["low"]
        < -3
        < printed["coefficient_intervals"]["tree=birch"]["high"]
    )


def test_a_plot_names_its_class_fades_in_gaps_and_overprints_no_label():
    long = "a very long name of a column, such as a survey's question"
    age = np.append(rng(0).uniform(0, 3, 150), rng(1).uniform(7, 10, 150))
    X = pd.DataFrame({long: age, long.upper(): np.resize([f"district number {n}" for n in range(30)], 300)})
    y = np.where(rng(2).random(300) < expit(age / 3 - 2), "relapse", "cure")
    model = SparseReLUClassifier(1e-3, interactions=1, tol=1e-2).fit(X, y)
    figure = cr.plot.terms(model.result_, Figure())
    FigureCanvasAgg(figure).draw()
    assert len(figure.axes) == 2
    assert all("log odds of y=relapse" in ax.get_ylabel().replace("\n", " ") for ax in figure.axes)
    factor, curve = sorted(figure.axes, key=lambda ax: len(ax.lines))
    x, heights = curve.lines[2].get_data()
    assert np.isnan(heights[np.abs(x - 5) < 1]).all()
    assert np.isfinite(heights[np.abs(x - 5) > 2]).all()
    texts = [text for ax in figure.axes for text in (ax.title, ax.xaxis.label, ax.yaxis.label)]
    boxes = [text.get_window_extent() for text in [*texts, *factor.get_xticklabels()]]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_the_command_works_out_no_intervals_if_no_term_is_linear(capsys, monkeypatch):
    X = rng(0).uniform(-1, 1, (40, 2))
    np.savetxt("table.csv", np.column_stack([X, np.abs(X).sum(axis=1)]), delimiter=",")
    monkeypatch.delattr(cr.types.FitResult, "uncertainty")
    assert main(["fit", "table.csv", "--interactions", "1", "--alpha", "0.003", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["coefficient_intervals"] == {}
