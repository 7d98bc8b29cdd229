"""From the arguments of `fit` to rows."""

from typing import Any, NamedTuple

import numpy as np

from linfast._base import feature_names
from linfast._labels import (
    as_labels,
    class_factors,
    class_totals,
    codes_among,
    encode_labels,
    require_two_classes,
    weigh_classes,
)
from linfast._rows import ArrayRows
from linfast._selection.folds import Folds, folds_of, split_indices
from linfast._typing import Array
from linfast._validation import as_features, as_single_column, as_targets, as_weights, require_targets


class Labelled(NamedTuple):
    rows: ArrayRows
    classes: Array
    totals: Array  # each class's weight
    sample_weight: Array | None  # without the class weights

    def with_signs(self) -> ArrayRows:
        """The rows with a target of ±1 for each class, or just for the second of two."""
        assert self.rows.targets is not None
        table = (2 * np.eye(len(self.classes), dtype=np.float32) - 1)[:, int(len(self.classes) == 2) :]
        means = self.totals @ table / self.totals.sum()
        return self.rows.replace(
            targets=table.take(self.rows.targets, axis=0), target_shift=means * self.rows.intercept
        )

    def for_scoring(self, rows: Any) -> ArrayRows:
        """Some of these rows, weighted as a score should be."""
        return rows.replace(weights=self.sample_weight)


def _read(model: Any, X: Any, y: Any, continues: bool) -> tuple[Any, Array | None]:
    require_targets(y, model)
    if continues:
        return model._read_like_fit(X), vars(model).get("feature_names_in_")
    features = as_features(X)
    return features, None if features is X else feature_names(X)


def regression_rows(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    continues: bool = False,
    may_be_weightless: bool = False,
    single_target: bool = False,
    centre: bool = True,
) -> ArrayRows:
    """With `continues`, X must have the columns of the model's present fit."""
    features, names = _read(model, X, y, continues)
    targets = as_targets(y, features.shape[0])
    targets = as_single_column(targets) if single_target else targets
    weights = as_weights(sample_weight, features.shape[0], may_be_zero=may_be_weightless)
    intercept, n_jobs = model.fit_intercept, model.n_jobs
    return ArrayRows(features, targets, weights, intercept=intercept, centre=centre, names=names, n_jobs=n_jobs)


def classification_rows(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    continues: bool = False,
    among: Array | None = None,
) -> Labelled:
    """Rows whose targets are class numbers, and whose weights include `class_weight`.

    `among` gives the classes of a batch, which may then lack some of them, or have no weight.
    """
    features, names = _read(model, X, y, continues)
    labels = as_labels(y, features.shape[0])
    classes, codes = encode_labels(labels) if among is None else (among, codes_among(labels, among))
    weights = as_weights(sample_weight, features.shape[0], may_be_zero=among is not None)
    totals = class_totals(codes, len(classes), weights)
    factors = class_factors(model.class_weight, classes, totals)
    totals = totals if factors is None else totals * factors
    if among is None:
        require_two_classes(classes, totals)
    options = {"intercept": model.fit_intercept, "centre": among is None, "names": names, "n_jobs": model.n_jobs}
    return Labelled(
        ArrayRows(features, codes, weigh_classes(weights, factors, codes), **options), classes, totals, weights
    )


def cross_validation_folds(rows: Any, cv: Any, groups: Any, classes: Array | None = None) -> Folds:
    # Class numbers split as their labels would, and much faster than text.
    return folds_of(rows, split_indices(cv, rows.X, rows.targets, groups, classes is not None))


def target_of(X: Any, y: Any, groups: Any, params: dict | None) -> tuple[Any, Any, Any, dict | None]:
    return X, y, groups, params
