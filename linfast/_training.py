"""From the arguments of `fit` to rows, wherever they live."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import is_pandas_like_index

from linfast._frames.batch import Batch
from linfast._frames.columns import Coded, Columns
from linfast._labels import class_factors, require_two_classes
from linfast._memory import require_memory
from linfast._reading import Reader
from linfast._rows import ArrayRows, Rows
from linfast._rows.partitioned import PartitionedRows, Recipe
from linfast._sources import Source, as_source
from linfast._sources.streams import Roles
from linfast._sources.survey import Reservoir, Survey, values_in_a_row
from linfast._threads import quiet_blas
from linfast._typing import Array

# What a call's rows are to the model's present fit.
NEW = "new"  # they replace it
SAME = "same"  # they must have its columns and levels
MORE = "more"  # they must have its columns, and may bring further levels


class Labelled(NamedTuple):
    rows: Rows  # whose targets are class numbers
    classes: Array
    totals: Array  # each class's weight

    def with_signs(self) -> Rows:
        """The rows with a target of ±1 for each class, or just for the second of two."""
        require_memory(
            4 * len(self.classes) * max(len(self.classes), self.rows.n_rows / self.rows.n_blocks),
            f"Fitting {len(self.classes):,} classes",
        )
        table = (2 * np.eye(len(self.classes), dtype=np.float32) - 1)[:, int(len(self.classes) == 2) :]
        return self.rows.with_class_targets(table, self.totals @ table / self.totals.sum())


def regression_rows(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any = None,
    *,
    relation: str = NEW,
    is_part: bool = False,
    single_target: bool = False,
) -> Rows:
    """If the rows are a part, for partial_fit, they must be in memory and may have no weight."""
    reader = _reader(model, False, single_target)
    return _read(model, reader, (X, y, sample_weight, groups), relation, is_part)[0]


def classification_rows(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any = None,
    *,
    relation: str = NEW,
    among: Array | None = None,
    scored: bool = False,
) -> Labelled:
    """The weights include `class_weight`. `among` gives the classes of a part, which may lack some of them.

    Rows to be `scored` have the model's classes and no class weights.
    """
    reader = _reader(model, True, True, model.classes_ if scored else among)
    rows, classes, totals = _read(model, reader, (X, y, sample_weight, groups), relation, among is not None)
    assert classes is not None
    totals = rows.class_totals(len(classes)) if totals is None else totals
    if not scored and (factors := class_factors(model.class_weight, classes, totals)) is not None:
        rows, totals = rows.with_class_factors(factors), totals * factors
    if among is None and not scored:
        require_two_classes(classes, totals)
    return Labelled(rows, classes, totals)


def _reader(model: Any, is_classifier: bool, single_target: bool, classes: Array | None = None) -> Reader:
    settings = bool(model.fit_intercept), model.n_jobs, model._squares_columns
    return Reader(type(model).__name__, is_classifier, single_target, *settings, classes=classes)


def _read(model: Any, reader: Reader, arguments: tuple, relation: str, is_part: bool) -> tuple[Rows, Any, Any]:
    """The rows, any classes, and their weights if those are already known."""
    source = None if type(arguments[0]) is np.ndarray else as_source(arguments[0])
    rows: Rows
    if source is None:
        batch = Batch.of(*arguments, many_targets=not reader.single_target)
        (rows, classes), totals = reader.rows(batch, *_features(model, batch, relation, is_part), centre=True), None
    elif is_part:
        raise ValueError("partial_fit takes one batch in memory. To fit a whole source, pass it to fit.")
    elif not source.is_local and model._why_not_distributed:
        raise ValueError(f"{reader.owner} cannot be distributed: {model._why_not_distributed}")
    else:
        y = list(arguments[1]) if type(arguments[1]) is tuple or is_pandas_like_index(arguments[1]) else arguments[1]
        roles = source.bound(y, arguments[2], arguments[3], not reader.single_target)
        rows, classes, totals = _surveyed(model, reader, source, roles, relation)
    if rows.is_weighted and not is_part and not rows.total_weight():
        raise ValueError("Every sample_weight is zero; at least one must be above zero.")
    return rows, classes, totals


def _features(model: Any, batch: Batch, relation: str, is_part: bool) -> tuple[Any, Any]:
    known = None if relation == NEW else model._schema
    if relation == SAME or (relation == MORE and not (known and known.categories and batch.names)):
        X = batch.X if known or batch.names is None else batch.X.select(batch.names)
        return model._read_like_fit(X), known
    # A model that cannot take in new levels later gets all that the column's type declares.
    columns, schema = batch.features(known, declared=is_part and not hasattr(model, "merge"))
    if schema is None:
        return columns, None
    keeps_levels = bool(known) or model._keeps_every_level
    schema = (schema if known else schema.checked(batch.n_rows)).finished(keeps_levels, model.fit_intercept)
    return schema.encode(columns), schema


def _survey_batch(
    reader: Reader, roles: Roles, reservoir: Reservoir | None, wants_moments: bool, number: int, item: Any
) -> Survey:
    batch = roles.batch(item)
    survey = Survey.of(reader, wants_moments, number, batch)
    if reservoir is not None:
        reservoir.offer(number, batch, values_in_a_row(survey))
    return survey


def _surveyed(model: Any, reader: Reader, source: Source, roles: Roles, relation: str) -> tuple[Rows, Any, Array]:
    known = None if relation == NEW else model._schema
    reader = reader._replace(schema=known, n_jobs=source.threads(reader.n_jobs), handle_unknown=model.handle_unknown)
    wants_moments, verbose = model._needs_only_moments, getattr(model, "verbose", 0)
    reservoir = Reservoir() if source.is_local and not wants_moments else None
    merge = partial(Survey.merge, intercept=reader.intercept, is_fixed=known is not None)
    with quiet_blas():
        survey = source.reduce(partial(_survey_batch, reader, roles, reservoir, wants_moments), merge, verbose)
    if survey is None:
        raise ValueError("The source has no rows.")
    schema = survey.schema
    if schema is not None and known is None:
        schema = schema.checked(sum(survey.sizes.values())).finished(model._keeps_every_level, reader.intercept)
        survey = survey.recoded(schema, reader.intercept)
    if relation != NEW and survey.form[0] != (len(known.numeric) if known else model._n_columns):
        raise ValueError(f"X has {survey.form[0]} features, but the model was fitted on {model._n_columns}.")

    X: Any = sp.csr_array((1, survey.form[0])) if survey.is_sparse else np.zeros((1, survey.form[0]))
    if schema is not None and not survey.is_sparse:
        coded = {c.name: Coded([c.levels[0]], np.zeros(1, int)) for c in schema.categories}
        X = schema.encode(Columns(schema.names, list(X.T.copy()), coded, 1))
    targets = np.zeros((1, *survey.form[1]), np.uint8)
    one_row = ArrayRows(X, targets, intercept=reader.intercept, centre=False, schema=schema, n_jobs=reader.n_jobs)
    recipe = Recipe(roles, reader._replace(schema=schema, classes=survey.classes))
    rows = PartitionedRows(source, recipe, survey, one_row, reservoir, verbose)
    rows = rows.with_shift(survey.shift[: one_row.width], survey.shift[one_row.width :])
    rows.known_moments = survey.moments and survey.moments.around(rows.target_shift)
    return rows, survey.classes, survey.totals
