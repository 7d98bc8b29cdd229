"""What `score` makes of predictions in memory. scikit-learn's metrics would take longer than predicting."""

import datetime
import warnings

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from linfast._frames.batch import Batch, labels_of, values_of
from linfast._labels import as_labels, encode_labels
from linfast._rows import ArrayRows
from linfast._selection.scores import explained
from linfast._typing import Array
from linfast._validation import as_targets, as_weights, check_length, refuse_non_finite, require_targets

TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def _weights(batch: Batch, n_rows: int) -> Array | None:
    require_targets(batch.y, "score")
    weights = as_weights(values_of(batch.weights), n_rows)
    if weights is not None and not weights.any():
        raise ValueError("Every sample_weight is zero; at least one must be above zero.")
    return weights


def r_squared(predicted: Array, batch: Batch) -> float:
    n_rows = len(predicted)
    weights, predicted = _weights(batch, n_rows), predicted.reshape(n_rows, -1)
    targets = as_targets(values_of(batch.y), n_rows).reshape(n_rows, -1)
    if targets.shape != predicted.shape:
        raise ValueError(f"y has {targets.shape[1]} targets, but the model predicts {predicted.shape[1]}.")
    refuse_non_finite(targets, "y")
    residuals = predicted - targets
    errors = np.einsum("nk,nk->k", residuals, residuals if weights is None else weights[:, None] * residuals)
    spread = ArrayRows(predicted, targets, weights, intercept=False).target_spread()
    if spread.n_rows < 2:
        warnings.warn("R^2 score is not well-defined with less than two samples.", UndefinedMetricWarning, stacklevel=3)
    return explained(errors[None], spread).item()


def accuracy(predicted: Array, batch: Batch) -> float:
    n_rows = len(predicted)
    weights, (labels, positions) = _weights(batch, n_rows), labels_of(batch.y)
    if positions is None:
        labels = as_labels(np.asarray(labels)[:, 0] if np.shape(labels)[1:] == (1,) else labels, n_rows)
        encode_labels(labels)  # refuses missing and continuous ones
    else:
        check_length(positions, "y", n_rows)
        labels = labels[positions]
    if any(isinstance(labels[0], kind) != isinstance(predicted[0], kind) for kind in (str, bytes, TIMES)):
        raise ValueError(f"y has labels such as {labels[:1]}, but the model's are such as {predicted[:1]}.")
    # NumPy's times do not equal the objects that pandas has for them.
    times = next((side.dtype for side in (labels, predicted) if side.dtype.kind in "Mm"), None)
    is_right = predicted == labels if times is None else predicted.astype(times) == labels.astype(times)
    return np.count_nonzero(is_right) / n_rows if weights is None else float(np.average(is_right, weights=weights))
