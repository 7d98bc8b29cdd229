"""Learning and validation curves, with scikit-learn's signatures and results."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from linfast._labels import encode_labels, require_two_classes
from linfast._logistic import LogisticRegression
from linfast._moments import Moments
from linfast._objective import Objective
from linfast._progress import progress_bar
from linfast._rows import ArrayRows, Rows
from linfast._selection import scores
from linfast._selection.folds import folds_of, split_indices
from linfast._selection.logistic_path import logistic_path
from linfast._selection.parts import Parts, for_subsets, take_apart, target_of
from linfast._selection.ridge_path import ridge_path
from linfast._solvers.logistic import solve_logistic
from linfast._threads import quiet_blas
from linfast._typing import Array

Splits = list[tuple[Array, Array]]
LARGEST_GRAM = 2000
TRAIN_SIZES = tuple(np.linspace(0.1, 1.0, 5).tolist())


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    train_sizes: Any = TRAIN_SIZES,
    cv: Any = None,
    scoring: Any = None,
    exploit_incremental_learning: bool = False,
    n_jobs: int | None = None,
    pre_dispatch: Any = "all",
    verbose: int = 0,
    shuffle: bool = False,
    random_state: Any = None,
    error_score: Any = np.nan,
    return_times: bool = False,
    params: dict | None = None,
) -> tuple[Array, ...]:
    """Training and test scores by the number of training rows: `(sizes, train_scores, test_scores)`.

    As scikit-learn's function, with two differences. If rows are so sorted that a training set would lack the
    classes needed for a score, each class is dealt evenly through the training order. `verbose` shows a bar.
    """
    estimator, (X, y, groups, params) = for_subsets(estimator), target_of(X, y, groups, params)
    splits = split_indices(cv, X, y, groups, is_classifier(estimator))
    sizes = _absolute_sizes(train_sizes, len(splits[0][0]))
    if shuffle:
        generator = check_random_state(random_state)
        splits = [(generator.permutation(train), test) for train, test in splits]
    has_every_class = True
    if is_classifier(estimator) and np.ndim(y) == 1:
        splits, has_every_class = _with_enough_classes(splits, np.asarray(y), sizes[0], scoring)
    may_share = has_every_class and not (exploit_incremental_learning or return_times)
    parts = _shareable(estimator, X, y, scoring, params, n_jobs) if may_share else None
    if parts is None or not all(_has_reference_levels(parts.scored, train[: sizes[0]]) for train, _ in splits):
        options: dict[str, Any] = {
            "exploit_incremental_learning": exploit_incremental_learning,
            "return_times": return_times,
        }
        options |= {"n_jobs": n_jobs, "pre_dispatch": pre_dispatch, "error_score": error_score, "params": params}

        def refit(cv: Splits) -> tuple[Array, ...]:
            usable = np.minimum(sizes, len(cv[0][0]))
            curve = model_selection.learning_curve(
                estimator, X, y, train_sizes=usable, cv=cv, scoring=scoring, **options
            )
            return curve[1:]

        return sizes, *_refit_all(refit, splits, verbose)
    with quiet_blas():
        found = [
            list(_by_size(estimator, parts, split, sizes, scoring)) for split in progress_bar(splits, "fold", verbose)
        ]
    return sizes, *np.transpose(found)


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    param_name: str,
    param_range: Any,
    groups: Any = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: Any = "all",
    verbose: int = 0,
    error_score: Any = np.nan,
    params: dict | None = None,
) -> tuple[Array, ...]:
    """Training and test scores by a parameter's value: `(train_scores, test_scores)`.

    As scikit-learn's function, except that `verbose` shows a bar.
    """
    estimator, (X, y, groups, params) = for_subsets(estimator), target_of(X, y, groups, params)
    splits = split_indices(cv, X, y, groups, is_classifier(estimator))
    names = ("alpha", "C") if vars(estimator).get("alpha") is None else ("alpha",)  # an alpha overrides C
    values = np.asarray(param_range) if param_name in names and param_name in vars(estimator) else None
    parts = None
    if values is not None and values.ndim == 1 and values.size and values.dtype.kind in "if" and (values > 0).all():
        # Which levels have a term depends on whether there is a penalty.
        penalised = clone(estimator).set_params(**{param_name: values.min().item()})
        parts = _shareable(penalised, X, y, scoring, params, n_jobs)
    if (
        values is None
        or parts is None
        or not (parts.strength and _has_every_class(parts, splits))
        or (np.isinf(values).any() and parts.rows.schema is not None)
    ):
        options = {"n_jobs": n_jobs, "pre_dispatch": pre_dispatch, "error_score": error_score, "params": params}
        options |= {"param_name": param_name, "param_range": param_range, "scoring": scoring}
        return _refit_all(
            lambda cv: model_selection.validation_curve(estimator, X, y, cv=cv, **options), splits, verbose
        )
    found = np.empty((2, len(values), len(splits)))
    with quiet_blas():
        path = _by_penalty(estimator, parts, splits, param_name, values.astype(float), scoring)
        for fold, positions, both in progress_bar(path, "fit", verbose, found[0].size, lambda item: len(item[1])):
            found[:, positions, fold] = both
    return tuple(found)


def _absolute_sizes(train_sizes: Any, most: int) -> Array:
    given = np.asarray(train_sizes)
    are_shares = given.dtype.kind == "f"
    if not (given.size and given.min() > 0 and given.max() <= (1 if are_shares else most)):
        raise ValueError(f"train_sizes must be shares in (0, 1], or whole numbers from 1 to {most}, not {train_sizes}.")
    return np.unique((given * most).astype(int).clip(1, most) if are_shares else given)


def _with_enough_classes(splits: Splits, y: Array, least_size: int, scoring: Any) -> tuple[Splits, bool]:
    """The splits, reordered if need be, and whether every training set then has every class."""
    classes, codes = encode_labels(y)

    def fewest_classes() -> int:
        return min(int(np.count_nonzero(np.bincount(codes[train[:least_size]]))) for train, _ in splits)

    def dealt(train: Array) -> Array:
        counts, order = np.bincount(codes[train]), np.argsort(codes[train], kind="stable")
        ranks = np.arange(len(train)) - np.repeat(counts.cumsum() - counts, counts)
        return train[order][np.argsort(ranks / np.repeat(counts, counts), kind="stable")]

    if fewest_classes() < (2 if scoring is None or scoring == "accuracy" else len(classes)):
        splits = [(dealt(train), test) for train, test in splits]
    return splits, fewest_classes() == len(classes)


def _has_every_class(parts: Parts, splits: Splits) -> bool:
    n_classes = 0 if parts.classes is None else len(parts.classes)
    return not n_classes or all(parts.scored.subset(train).class_totals(n_classes).all() for train, _ in splits)


def _has_reference_levels(rows: ArrayRows, picks: Array) -> bool:
    """Without one, a fit to these rows alone would choose another, and score unseen levels as that."""
    if rows.schema is None or rows.sparse is None or not any(c.n_dropped for c in rows.schema.categories):
        return True
    counts = np.ones(len(picks)) @ rows.sparse[picks]
    return all(counts[at : at + c.n_terms].sum() < len(picks) for c, at in rows.schema.laid_out if c.n_dropped)


def _shareable(estimator: Any, X: Any, y: Any, scoring: Any, params: dict | None, n_jobs: int | None) -> Parts | None:
    if set(params or ()) - {"sample_weight"}:
        return None
    parts = take_apart(estimator, X, y, (params or {}).get("sample_weight"))
    if parts is None or not scores.is_fast(scoring, 0 if parts.classes is None else len(parts.classes)):
        return None
    if not isinstance(estimator, LogisticRegression):
        is_affordable = parts.rows.width <= min(LARGEST_GRAM, max(200, parts.rows.n_rows))
        if not is_affordable or scoring == "neg_log_loss":
            return None
    parts.rows.n_jobs = parts.scored.n_jobs = estimator.n_jobs or n_jobs
    return parts


def _refit_all(refit: Callable[[Splits], tuple[Array, ...]], splits: Splits, verbose: int) -> tuple[Array, ...]:
    if not verbose:
        return refit(splits)
    by_fold = [refit([split]) for split in progress_bar(splits, "fold", verbose)]
    return tuple(np.hstack(results) for results in zip(*by_fold, strict=True))


def _scores(parts: Parts, scoring: Any, rows: Rows, moments: Moments | None, coefs: Array) -> Array:
    """`moments` are of the fitted rows, which serve only if those have no weights."""
    if parts.classes is not None:
        return scores.classification_scores(scoring, rows, coefs)
    errors = scores.squared_errors(rows, None if parts.rows.is_weighted else moments, coefs)
    return scores.regression_scores(scoring, errors, rows)


def _warn_unless(converged: bool) -> None:
    if not converged:
        warnings.warn("Some fits did not converge, or their classes are separated.", ConvergenceWarning, stacklevel=4)


def _by_size(estimator: Any, parts: Parts, split: tuple[Array, Array], sizes: Array, scoring: Any) -> Iterator[Any]:
    """Each size's training and test score. A training set is the last one and some more rows."""
    (train, test), rows = split, parts.rows
    moments, start, coefs, train_scores = None, None, [], []
    for done, size in zip([0, *sizes], sizes, strict=False):
        fitted = rows.subset(train[:size])
        if isinstance(estimator, LogisticRegression) and parts.classes is not None:
            objective = Objective(fitted, len(parts.classes), parts.unit.scaled(parts.strength))
            require_two_classes(parts.classes, totals := fitted.class_totals(len(parts.classes)), "a training set has")
            coef, report, _ = solve_logistic(objective, totals, start, estimator._settings())
            _warn_unless(report.converged)
            start = coef if report.converged else None
            coefs.append(rows.shifted(coef))
        else:
            if done < len(train):
                added = Moments.of(rows.subset(train[done:size]))
                moments = added if moments is None else moments.plus(added)
            assert moments is not None
            coefs.append(ridge_path(fitted, moments, parts.unit, np.array([parts.strength]), parts.metric)[0])
        scored = fitted if parts.classes is None and not rows.is_weighted else parts.scored.subset(train[:size])
        train_scores.append(_scores(parts, scoring, scored, moments, coefs[-1][None])[0])
    return zip(train_scores, _scores(parts, scoring, parts.scored.subset(test), None, np.array(coefs)), strict=True)


def _by_penalty(estimator: Any, parts: Parts, splits: Splits, name: str, values: Array, scoring: Any) -> Iterator[Any]:
    """A fold's number, some positions among the values, and the training and test scores at those."""
    folds = folds_of(parts.rows, splits)
    scored = [[parts.scored.subset(side) for side in split] for split in splits]
    if isinstance(estimator, LogisticRegression) and parts.classes is not None:
        Cs = values if name == "C" else 1 / values
        for solved in logistic_path(folds, parts.classes, parts.unit, Cs, estimator._settings()):
            _warn_unless(solved.converged)
            both = [_scores(parts, scoring, rows, None, solved.coefs) for rows in scored[solved.fold]]
            yield solved.fold, solved.positions, both
        return
    total = folds.summed(Moments.of)
    for number, (train, test) in enumerate(folds.folds):
        moments = total(train), total(test)
        coefs = ridge_path(train.rows, moments[0], parts.unit, values, parts.metric)
        both = [_scores(parts, scoring, *side, coefs) for side in zip(scored[number], moments, strict=True)]
        yield number, np.arange(len(values)), both
