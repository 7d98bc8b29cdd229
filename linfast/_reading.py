"""From one batch of a user's data to rows in memory."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from linfast._frames.batch import Batch, labels_of, values_of
from linfast._frames.schema import Schema
from linfast._kernels import kernels
from linfast._labels import as_groups, as_labels, codes_among, encode_labels
from linfast._rows import ArrayRows
from linfast._threads import threads_for
from linfast._typing import Array, Matrix
from linfast._validation import as_single_column, as_targets, as_weights, check_length, require_targets


def _without_repeats(X: Matrix, n_jobs: int | None) -> Matrix:
    """A word may be stored once for each time that it occurs, which would upset the columns' sums of squares."""
    if kernels.may_repeat_columns(X, threads_for(X.indptr[-1], n_jobs)):
        X = sp.csr_array((X.data, X.indices, X.indptr), X.shape, copy=True)
        X.sum_duplicates()
    return X


class Reader(NamedTuple):
    """How a model reads its rows. A schema or classes of None are learnt from the batch."""

    owner: str
    is_classifier: bool
    single_target: bool
    intercept: bool
    n_jobs: int | None
    squares_columns: bool
    schema: Schema | None = None
    classes: Array | None = None
    handle_unknown: str = "error"

    def rows(self, batch: Batch, features: Any, schema: Schema | None, centre: bool) -> tuple[ArrayRows, Array | None]:
        """The rows, whose targets are class numbers for a classifier, and the classes."""
        require_targets(batch.y, self.owner)
        n_rows, classes, batch = features.shape[0], self.classes, batch.ordered_like(schema)
        if self.is_classifier:
            labels, positions = labels_of(batch.y)
            labels = as_labels(labels, n_rows) if positions is None else labels
            classes, targets = encode_labels(labels) if classes is None else (classes, codes_among(labels, classes))
            if positions is not None:
                check_length(positions, "y", n_rows)
                targets = targets[positions]
        else:
            targets = as_targets(values_of(batch.y), n_rows)
            targets = as_single_column(targets) if self.single_target else targets
        weights = as_weights(values_of(batch.weights), n_rows)
        features = (
            _without_repeats(features, self.n_jobs) if self.squares_columns and sp.issparse(features) else features
        )
        rows = ArrayRows(
            features, targets, weights, intercept=self.intercept, centre=centre, schema=schema, n_jobs=self.n_jobs
        )
        if batch.groups is not None:
            groups = batch.groups if isinstance(batch.groups, list | tuple) else np.asarray(batch.groups)
            rows.groups = as_groups(groups, n_rows)
        return rows, classes

    def exploring(self, batch: Batch, centre: bool = True) -> tuple[ArrayRows, Array | None]:
        """Read a batch of a source, in this reader's schema or else in its own."""
        if self.schema is not None and batch.names is None:
            raise ValueError("The batch must be a table with the model's columns.")
        columns, schema = batch.features(self.schema)
        schema = self.schema or schema
        return self.rows(
            batch, columns if schema is None else schema.encode(columns, self.handle_unknown), schema, centre
        )
