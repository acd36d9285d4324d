"""scikit-learn estimators. They need `pip install cvxrelu[sklearn]`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from cvxrelu.activations import Activation
from cvxrelu.core import Header, Interactions, Status, notices
from cvxrelu.core.shapes import DescribedShapes, shapes_by_input
from cvxrelu.errors import InputError
from cvxrelu.fitting.fit import fit
from cvxrelu.fitting.observations import without_copies
from cvxrelu.io import frames
from cvxrelu.losses import Hinge, Loss, Softmax, kind_of
from cvxrelu.numerics import Floats, checks
from cvxrelu.penalties import Penalty

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.model_selection import check_cv
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data
except ImportError as error:
    raise ImportError("cvxrelu.estimators needs scikit-learn: pip install 'cvxrelu[sklearn]'") from error

__all__ = ["SparseReLUClassifier", "SparseReLURegressor", "SparseReLURegressorCV"]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The base class of the estimators.

    Their parameters are those of `cvxrelu.fit`, except that its `seed` is called `random_state`.
    """

    _skip_with_given_alpha = True

    def _solve(self, X: Floats, y: Floats, weights: Floats, **overrides: Any) -> None:
        """Call `cvxrelu.fit` with the parameters and `overrides`, and set the fitted attributes."""
        options = self.get_params(deep=False) | overrides
        options.pop("cv", None)
        if not isinstance(options["alpha"], str | None):
            # With `max_width`, alpha is chosen to give that width, so a number for it is ignored.
            if self.max_width is not None:
                options["alpha"] = None
            elif self.skip is None:
                options["skip"] = self._skip_with_given_alpha
        state = options.pop("random_state")
        seed = int(state.randint(2**31)) if isinstance(state, np.random.RandomState) else state or 0
        options |= {
            "interactions": self._header.groups(self.interactions),
            "shape": shapes_by_input(self.shape, self._header),
        }
        with notices.quietly():
            result = fit(X, y, sample_weight=weights, seed=seed, intercept=True, **options)
        self.result_ = replace(result, data=replace(result.data, **self._header.record()))
        # With many inputs a proof is usually out of reach, so a missing proof alone gives no warning.
        if self.result_.status is not Status.PROOF_LIMIT:
            self.result_.warn()
        self.network_ = self.result_.final_network
        self.alpha_, self.n_iter_ = self.result_.settings.alpha, len(self.result_.history)

    def _validated(self, X: Any, y: Any, **options: Any) -> tuple[Floats, Any]:
        """Return the training data as arrays, and remember the columns of X.

        X is converted here first, because scikit-learn would refuse columns of labels, and would read dates
        as integers in whatever unit they are stored.
        """
        validate_data(self, X, y, skip_check_array=True)
        numbers, header = Header.read(X, coded=self.interactions is not None)
        inputs, y = check_X_y(numbers, y, estimator=self, **options)
        self._header = replace(header, count=inputs.shape[1])
        self.n_features_in_ = len(self._header.columns)
        return inputs, y

    def _values(self, X: Any) -> Floats:
        """Return the network's values at new rows, after checking those against the columns of the fit."""
        check_is_fitted(self)
        X = frames.as_pandas(X)

        def at_complete_rows(numbers: Any) -> Floats:
            inputs = check_array(numbers, dtype=np.float64, estimator=self, input_name="X")
            validate_data(self, X if frames.is_frame(X) else inputs, reset=False, skip_check_array=True)
            return self.network_(inputs)

        return self._header.evaluate(at_complete_rows, X)


def _checked_weights(sample_weight: Any, rows: int) -> Floats:
    weights = np.ones(rows) if sample_weight is None else checks.finite_array(sample_weight, "sample_weight")
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {rows} rows")
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must not be negative, and must not be all zero weights")
    return weights + np.zeros(rows)


class _Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """The base class of the two regressors."""

    def _regression_data(
        self, X: Any, y: Any, sample_weight: Any, **options: Any
    ) -> tuple[Floats, Floats, Floats]:
        """Return the validated inputs, targets and weights, and refuse a loss that is meant for labels."""
        X, y = self._validated(X, y, y_numeric=True, dtype=np.float64, **options)
        if kind_of(self.loss).classifies:
            raise InputError(f"the loss {self.loss!r} is for labels; use SparseReLUClassifier")
        return X, y, _checked_weights(sample_weight, len(y))

    def predict(self, X: Any) -> Floats:
        """Return the network's values, or for the Poisson loss the mean counts."""
        return kind_of(self.loss).response(self._values(X))


class SparseReLURegressor(_Regressor):
    """A sparse ReLU network for one target. By default it is the fit that `cvxrelu.fit` chooses.

    The parameters are those of `cvxrelu.fit`, except that `standardize` and `skip` stay on with a number for
    alpha. With `max_width`, such a number is ignored. A weight of 2 gives what a repeated row does.

    Attributes
    ----------
    result_ : Result
        The full result, with the status and the bound. The status `proof_limit` gives no warning here.
    network_ : Network
        The network that makes the predictions. It is `result_.refitted` if there is one.
    alpha_ : float
        The alpha that was given or chosen.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 41)[:, None]
    >>> model = SparseReLURegressor(refit=True).fit(X, np.abs(X[:, 0] - 0.3))
    >>> print(model.result_.status, model.network_.kinks.round(6), model.predict([[2.3]]).round(6))
    optimal [0.3] [2.]
    """

    def __init__(
        self,
        alpha: float | str | None = None,
        *,
        penalty: str | Penalty = "l1",
        gamma: float | None = None,
        loss: str | Loss = "squared",
        shape: DescribedShapes = None,
        interactions: Interactions = None,
        activation: str | Activation = "relu",
        skip: bool | None = None,
        penalize_bias: bool = True,
        standardize: bool = True,
        max_width: int | None = None,
        refit: bool = False,
        tol: float = 1e-6,
        time_limit: float | None = None,
        proof_budget: float = 1e7,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        _store_parameters(self, locals())

    @frames.takes_frames
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the network."""
        self._solve(*without_copies(*self._regression_data(X, y, sample_weight)))
        return self


class SparseReLURegressorCV(_Regressor):
    """`SparseReLURegressor` with alpha chosen by cross-validation and the one-standard-error rule.

    `cv` is a number of shuffled folds, or any of scikit-learn's splitters. `result_.selection` holds
    the alphas that were tried, and their held-out losses.
    """

    def __init__(
        self,
        *,
        cv: Any = 5,
        penalty: str | Penalty = "l1",
        gamma: float | None = None,
        loss: str | Loss = "squared",
        shape: DescribedShapes = None,
        interactions: Interactions = None,
        activation: str | Activation = "relu",
        skip: bool | None = None,
        penalize_bias: bool = True,
        standardize: bool = True,
        max_width: int | None = None,
        refit: bool = False,
        tol: float = 1e-6,
        time_limit: float | None = None,
        proof_budget: float = 1e7,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        _store_parameters(self, locals())

    @frames.takes_frames
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose alpha and fit the network. `groups` goes to the splitter."""
        X, y, weights = self._regression_data(X, y, sample_weight, ensure_min_samples=2)
        folds = self.cv
        if not isinstance(folds, int | np.integer):
            splits = check_cv(folds).split(X, y, groups)
            folds = [pair for pair in splits if all(weights[part].any() for part in pair)]
        self._solve(X, y, weights, alpha="cv", folds=folds)
        return self


class SparseReLUClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A sparse ReLU classifier, with the "logistic" or "softmax" loss, or for two classes the "hinge" loss.

    The parameters and attributes are those of `SparseReLURegressor`. With two classes, the network is
    positive where it predicts `classes_[1]`. With more classes, or with `loss="softmax"`, the network has one
    output for each class and is fitted with the softmax loss.
    """

    # Nothing checks a given alpha's fit for separable labels, on which free slopes would grow without limit.
    _skip_with_given_alpha = False

    def __init__(
        self,
        alpha: float | str | None = None,
        *,
        penalty: str | Penalty = "l1",
        gamma: float | None = None,
        loss: str | Loss = "logistic",
        shape: DescribedShapes = None,
        interactions: Interactions = None,
        activation: str | Activation = "relu",
        skip: bool | None = None,
        penalize_bias: bool = True,
        standardize: bool = True,
        max_width: int | None = None,
        refit: bool = False,
        tol: float = 1e-6,
        time_limit: float | None = None,
        proof_budget: float = 1e7,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        _store_parameters(self, locals())

    @frames.takes_frames
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the network."""
        X, y = self._validated(X, y, dtype=np.float64)
        check_classification_targets(y)
        kind = kind_of(self.loss)
        if not kind.classifies:
            raise InputError(f"the loss must be logistic, softmax or hinge, got {self.loss!r}")
        self.classes_, indices = np.unique(y, return_inverse=True)
        count = len(self.classes_)
        if count > 2 and kind is Hinge:
            raise InputError(
                "Only binary classification is supported by the hinge loss; use the logistic loss"
            )
        X, labels, weights = without_copies(
            X, indices.astype(np.float64), _checked_weights(sample_weight, len(y))
        )
        if len(set(labels)) < 2:
            raise InputError("the data has one class only, and two are needed")
        joint = kind.joint or count > 2
        targets, loss = (np.eye(count)[labels.astype(int)], "softmax") if joint else (labels, self.loss)
        self._solve(X, targets, weights, loss=loss)
        named = replace(self.result_.data, classes=tuple(map(str, self.classes_)))
        self.result_ = replace(self.result_, data=named)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return a score for each class, or with two classes one score that is positive for the second."""
        values = self._values(X)
        return np.diff(values)[:, 0] if values.shape[1:] == (2,) else values

    def predict(self, X: Any) -> Any:
        """Return the classes."""
        # The scores come first, so that an unfitted estimator raises NotFittedError.
        scores = self._scores(X)
        if np.isnan(scores).any():
            raise InputError("X has rows that lack a value, which have no class; remove or fill them")
        return self.classes_[scores.argmax(axis=1)]

    @available_if(lambda self: kind_of(self.loss) is not Hinge)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class."""
        return Softmax.response(self._scores(X))

    def _scores(self, X: Any) -> Floats:
        """Return one score for each class. If the network has one output, the first class scores 0."""
        values = self._values(X)
        return values if values.ndim > 1 else np.outer(values, [0, 1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss != "hinge" and not isinstance(self.loss, Hinge)
        return tags


def _store_parameters(estimator: object, arguments: dict[str, Any]) -> None:
    """Store a constructor's arguments unchanged as attributes, as scikit-learn requires."""
    vars(estimator).update({name: value for name, value in arguments.items() if name != "self"})
