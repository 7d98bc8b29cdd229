"""Linear models fitted by batch, mini-batch or stochastic gradient descent."""

from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from linfast._base import LinearRegressor, ProbabilisticClassifier
from linfast._kernels import Loss
from linfast._labels import encode_labels, require_two_classes
from linfast._sgd_online import OnlineDescent
from linfast._training import classification_rows, regression_rows
from linfast._typing import Array


def _only(y: Any) -> Any:
    """The one value in an array or list, else None."""
    if type(y) is np.ndarray:
        return y.item() if y.shape == (1,) else None
    return _only(np.array(y)) if type(y) is list and len(y) == 1 else None


class SGDRegressor(LinearRegressor, OnlineDescent):
    """Minimises the weighted mean loss `+ ½ alpha ‖w‖²` by gradient descent. At its defaults it needs no scaler.

    Parameters
    ----------
    loss : "squared_error" or "huber"
        ½ (y − ŷ)², or that within `epsilon` of the target and linear beyond.
    penalty : "l2" or None
        L1 and elastic net, and any `l1_ratio` but 0, are refused.
    alpha : float
    fit_intercept : bool
    batch_size : int or None
        1 is per-sample descent, k steps on the mean gradient of k rows, and None on that of all rows.
    learning_rate : "auto", "constant", "invscaling", "optimal" or "adaptive"
        "auto" preconditions, finds its own rate and averages the iterates. The others take the textbook step
        `w ← (1 − η alpha) w − η (mean gradient)` on the data as given. At step t, η is `eta0`; `eta0 / t**power_t`;
        `1 / (alpha (t + t0))` with Bottou's t0; or `eta0`, divided by 5 at each stall.
        A rate that diverges raises `DivergenceError`.
    eta0 : float or None
        0.01 if None. Given alone, it selects "invscaling".
    power_t : float
    max_iter : int
        The most epochs. Reaching it warns, unless `tol` is None.
    tol : float or None
        Relative. Descent ends when its estimated gap to the optimum is below this share of the objective, or
        when `n_iter_no_change` epochs in a row each improve by less. None runs every epoch.
    n_iter_no_change : int
    early_stopping : bool
        Watch the loss on a held-out `validation_fraction` of the rows, and keep the best epoch.
    validation_fraction : float
    shuffle : bool
        Before each epoch.
    random_state : int, generator or None
    average : bool or int
        Return the mean of the iterates, from this step on if it is a number. "auto" averages in any case.
    warm_start : bool
        Start from the last fit's coefficients. "auto" does so only if they fit these rows better than none.
    store_path : bool
        Keep the trajectory.
    verbose : int
        Show a progress bar.
    n_jobs : int or None
        The most threads for large batches and for evaluating the objective.
    handle_unknown : "error" or "ignore"
        Whether a level that the fit never saw is an error, or adds nothing to the margin.

    Attributes
    ----------
    coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn, but always float64.
    t_ : float
        The number of the next step.
    loss_curve_ : list of float
        The objective after each epoch of `fit`.
    validation_loss_curve_ : list of float
        The mean held-out loss after each epoch, with `early_stopping`.
    coef_path_, intercept_path_, path_steps_ : arrays
        With `store_path`: the start and the iterates, and their step numbers. Beyond 10,000 points or 4 million
        values they are thinned evenly.
    """

    _losses = {"squared_error": Loss.SQUARED, "huber": Loss.HUBER}  # noqa: RUF012

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = None,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float | None = None,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | None = 1,
        store_path: bool = False,
        n_jobs: int | None = None,
        handle_unknown: str = "error",
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.batch_size = batch_size
        self.store_path = store_path
        self.n_jobs = n_jobs
        self.handle_unknown = handle_unknown

    def fit(
        self, X: Any, y: Any = None, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None
    ) -> Self:
        """Run epochs from the given coefficients, or from scratch."""
        self._check_parameters()
        rows = regression_rows(self, X, y, sample_weight, single_target=True)
        self._fit(rows, 1, self._start(rows, 1, coef_init, intercept_init))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass over these rows, from where the last call ended, or from coefficients assigned since."""
        target = _only(y)
        if sample_weight is None and type(target) in (int, float) and self._continue_row(X, float(target)):
            return self
        self._check_parameters()
        rows = regression_rows(self, X, y, sample_weight, relation=self._relation, is_part=True, single_target=True)
        self._continue(rows.in_memory("partial_fit"), 1)
        return self


def _has_probabilities(model: SGDClassifier) -> bool:
    if model.loss != "log_loss":
        raise AttributeError(f'Probabilities need loss="log_loss", not {model.loss!r}.')
    return True


class SGDClassifier(ProbabilisticClassifier, OnlineDescent):
    """Minimises the weighted mean classification loss `+ ½ alpha ‖w‖²` by gradient descent.

    `loss` is "log_loss", which is softmax for more than two classes, or "hinge", which sets each class against
    the rest. `class_weight` is as in `LogisticRegression`. All else is as in `SGDRegressor`.
    """

    _losses = {"log_loss": Loss.LOGISTIC, "hinge": Loss.HINGE}  # noqa: RUF012

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = None,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        class_weight: Any = None,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float | None = None,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | None = 1,
        store_path: bool = False,
        n_jobs: int | None = None,
        handle_unknown: str = "error",
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.class_weight = class_weight
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.batch_size = batch_size
        self.store_path = store_path
        self.n_jobs = n_jobs
        self.handle_unknown = handle_unknown

    def fit(
        self, X: Any, y: Any = None, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None
    ) -> Self:
        """Run epochs from the given coefficients, or from scratch."""
        self._check_parameters()
        rows, classes, *_ = classification_rows(self, X, y, sample_weight)
        n_outputs = _count_outputs(classes)
        self._fit(rows, n_outputs, self._start(rows, n_outputs, coef_init, intercept_init), classes_=classes)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows, from where the last call ended. The first call needs all the `classes`."""
        if sample_weight is None and (label := _only(y)) is not None and "classes_" in vars(self):
            known = self._all_classes(classes).tolist()
            if label in known and self._continue_row(X, float(known.index(label))):
                return self
        self._check_parameters()
        if isinstance(self.class_weight, str):
            raise ValueError("partial_fit cannot know the classes' shares; give class_weight as a dict.")
        classes = self._all_classes(classes)
        rows = classification_rows(self, X, y, sample_weight, relation=self._relation, among=classes).rows
        self._continue(rows.in_memory("partial_fit"), _count_outputs(classes), classes_=classes)
        return self

    def _all_classes(self, given: Any) -> Array:
        known = vars(self).get("classes_")
        if known is not None and (given is None or np.asarray(given).tolist() == known.tolist()):
            return known
        if given is None:
            raise ValueError("The first call of partial_fit needs classes: every label that y will have.")
        classes = encode_labels(np.asarray(given).ravel())[0]
        require_two_classes(classes, np.ones(len(classes)))
        if known is not None and classes.tolist() != known.tolist():
            raise ValueError(f"classes={classes.tolist()} is not the same as on the first call, {known.tolist()}.")
        return classes

    predict_proba = available_if(_has_probabilities)(ProbabilisticClassifier.predict_proba)
    predict_log_proba = available_if(_has_probabilities)(ProbabilisticClassifier.predict_log_proba)


def _count_outputs(classes: Array) -> int:
    return 1 if len(classes) == 2 else len(classes)
