"""Class labels of any type, as the small integers that the kernels read."""

from contextlib import suppress
from typing import Any

import numpy as np

from linfast._kernels import kernels
from linfast._typing import Array
from linfast._validation import as_single_column, check_length, refuse_non_finite

FEW_LABELS = 100  # looking these up one by one beats NumPy's overhead
COUNT_SIZE = 1 << 16  # bincount widens its input, so it gets a piece at a time


def as_labels(y: Any, n_rows: int) -> Array:
    labels = np.asarray(y)
    if labels is not y and labels.dtype.kind == "U" and (labels == "nan").any():  # NumPy makes text of a NaN among text
        labels = np.array(y, object)
    check_length(labels, "y", n_rows)
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    return as_single_column(labels)


def encode_labels(labels: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them. Sorting the rows is avoided where it can be."""
    if labels.dtype.kind in "biuf":
        return _encode_numbers(labels)
    if labels.dtype.kind in "OU" and len(labels) > FEW_LABELS and (groups := kernels.group_alike(labels)):
        with suppress(ValueError):  # the error must come from all the labels, to name its row
            classes, codes = _encode_others(labels[groups[0]])
            return classes, codes.take(groups[1])
    return _encode_others(labels)


def _encode_others(labels: Array) -> tuple[Array, Array]:
    if labels.dtype.kind == "O":
        return _encode_objects(labels)
    classes = np.unique(labels)
    return classes, _narrow(np.searchsorted(classes, labels), len(classes))


def codes_among(labels: Array, classes: Array) -> Array:
    """Each label's position among known classes."""
    positions = {label: position for position, label in enumerate(classes.tolist())}
    if len(labels) <= FEW_LABELS and None not in (known := list(map(positions.get, labels.tolist()))):
        return np.array(known, np.int32)
    found, codes = encode_labels(labels)
    if unknown := [label for label in found.tolist() if label not in positions]:
        raise ValueError(f"y has the labels {unknown[:10]}, which are not among the classes {list(positions)[:20]}.")
    return _narrow(np.array([positions[label] for label in found.tolist()]), len(classes))[codes]


def as_groups(groups: Any, n_rows: int) -> Array:
    """Group labels of any type: numbers as they are, anything else as objects."""
    is_plain_sequence = isinstance(groups, list | tuple)  # NumPy would make text of mixed ones, and rows of tuples
    labels = np.fromiter(groups, object, len(groups)) if is_plain_sequence else np.asarray(groups)
    check_length(labels, "groups", n_rows)
    if labels.ndim != 1:
        raise ValueError(f"groups must have one label for each row, but its shape is {labels.shape}.")
    missing = np.fromiter(map(is_missing, labels), bool) if labels.dtype.kind == "O" else labels != labels
    if missing.any():
        raise ValueError(f"groups has a missing label at row {missing.argmax()}.")
    return labels


def encode_groups(labels: Array) -> tuple[Array, Array]:
    """The distinct labels, which need no order, and each row's position among them."""
    if labels.dtype.kind != "O":
        return np.unique(labels, return_inverse=True)
    positions: dict[Any, int] = {}
    codes = np.array([positions.setdefault(label, len(positions)) for label in labels.tolist()])
    return np.fromiter(positions, object, len(positions)), codes


def _narrow(codes: Array, n_classes: int) -> Array:
    return codes.astype(np.uint8 if n_classes <= 256 else np.int32)


def _encode_numbers(labels: Array) -> tuple[Array, Array]:
    low, high = labels.min(), labels.max()
    is_float = labels.dtype.kind == "f"
    if is_float and not (np.isfinite(low) and np.isfinite(high)):
        refuse_non_finite(labels, "y")
    is_high = labels == high
    is_binary = np.count_nonzero(is_high) + np.count_nonzero(labels == low) == len(labels)
    if is_float and (low % 1 or high % 1 if is_binary else (labels != np.rint(labels)).any()):
        raise ValueError("Unknown label type: continuous. A classifier needs classes, but y has fractions.")
    if is_binary:
        return np.array([low, high], labels.dtype), is_high.view(np.uint8)
    if labels.dtype.kind == "b" or int(high) - int(low) >= 256 or abs(int(low)) > 2**20:
        classes, codes = np.unique(labels, return_inverse=True)
        return classes, _narrow(codes, len(classes))
    offsets = np.subtract(labels, low, out=np.empty(len(labels), np.uint8), casting="unsafe")
    present = class_totals(offsets, 256, None) > 0
    classes = (np.flatnonzero(present) + int(low)).astype(labels.dtype)
    return classes, offsets if present[: len(classes)].all() else _narrow(present.cumsum() - 1, 256)[offsets]


def _encode_objects(labels: Array) -> tuple[Array, Array]:
    values = labels.tolist()
    try:
        distinct = sorted(set(values))
    except TypeError:
        distinct = []
    if not distinct or any(value is None or value != value for value in distinct):
        row = next((i for i, value in enumerate(values) if is_missing(value)), None)
        if row is not None:
            raise ValueError(f"Input y contains a missing label ({values[row]}) at row {row}.")
        kinds = sorted({type(value).__name__ for value in values})
        raise ValueError(f"Unknown label type: the labels in y cannot be put in order; it holds {kinds}.")
    if any(isinstance(value, float) for value in distinct):
        _encode_numbers(np.array(distinct, dtype=np.float64))
    positions = {value: position for position, value in enumerate(distinct)}
    codes = np.fromiter(map(positions.__getitem__, values), np.int32, len(values))
    return np.fromiter(distinct, object, len(distinct)), _narrow(codes, len(distinct))


def is_missing(value: object) -> bool:
    return value is None or str(value == value) != "True"  # NaN gives False, and pandas' NA gives NA


def class_totals(codes: Array, n_classes: int, weights: Array | None) -> Array:
    """The weight of each class."""
    if n_classes == 2 and weights is None:
        second = np.count_nonzero(codes)
        return np.array([len(codes) - second, second], dtype=np.float64)
    totals = np.zeros(n_classes)
    for start in range(0, len(codes), COUNT_SIZE):
        piece = slice(start, start + COUNT_SIZE)
        totals += np.bincount(codes[piece], None if weights is None else weights[piece], n_classes)
    return totals


def require_two_classes(classes: Array, totals: Array, subject: str = "") -> None:
    if np.count_nonzero(totals) < 2:
        found = f"only one class: {classes.tolist()[totals.argmax()]!r}" if totals.any() else "none"
        where = subject or ("y has" if len(classes) < 2 else "the rows with a weight above zero have")
        raise ValueError(f"A classifier needs at least 2 classes, but {where} {found}.")


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array | None:
    """What `class_weight` multiplies each class's sample weights by."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.divide(totals.mean(), totals, out=np.zeros_like(totals), where=totals > 0)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class, so extra keys are a fault only while some class goes without a weight.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must hold finite numbers of at least 0, not {class_weight!r}.")
    return factors


def weigh_classes(weights: Array | None, factors: Array | None, codes: Array) -> Array | None:
    if factors is None:
        return weights
    combined = factors[codes]
    return combined if weights is None else np.multiply(combined, weights, out=combined)
