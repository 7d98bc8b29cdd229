"""What the first pass over a source learns: its size, levels and classes, and for least squares its moments."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linfast._frames.batch import Batch
from linfast._frames.schema import Schema
from linfast._labels import encode_labels
from linfast._moments import Moments
from linfast._reading import Reader
from linfast._typing import Array

MOST_MOMENT_COLUMNS = 5000
SAMPLE_VALUES, FEWEST_SAMPLED, MOST_SAMPLED = 8e6, 5000, 250_000
LARGE_BATCH = 20_000  # rows; enough to tell that a column is an ID without reading on


@dataclass
class Survey:
    schema: Schema | None  # with a term for every level
    form: tuple[int, tuple[int, ...]]  # the number of columns that are not coded, and the shape of one target
    is_sparse: bool
    is_weighted: bool
    precision: float
    n_stored: float
    sizes: dict[int, int]  # by batch number
    class_counts: dict[int, dict[Any, int]]  # by batch number, each in order of first appearance
    classes: Array | None
    totals: Array  # the weight of each class, or of all rows
    shift: Array  # of the columns, then the targets
    moments: Moments | None

    @classmethod
    def of(cls, reader: Reader, wants_moments: bool, number: int, batch: Batch) -> Survey:
        rows, classes = reader.exploring(batch)
        for category in (
            rows.schema.categories if rows.schema and rows.n_rows >= LARGE_BATCH and not reader.schema else ()
        ):
            if len(category.levels) > 0.99 * rows.n_rows:
                category.check_plausible(rows.n_rows)
        assert rows.targets is not None
        counts, totals = {}, np.array([rows.total_weight()])
        if classes is not None:
            found, firsts, numbers = np.unique(rows.targets, return_index=True, return_counts=True)
            counts = dict(
                zip(classes[found[firsts.argsort()]].tolist(), numbers[firsts.argsort()].tolist(), strict=True)
            )
            totals = rows.class_totals(len(classes))
        moments = Moments.of(rows) if wants_moments and rows.width <= MOST_MOMENT_COLUMNS else None
        if moments is None:
            rows.refuse_non_finite()  # or a NaN would pass into the shift, and be blamed on every batch
        form = (len(rows.schema.numeric) if rows.schema else rows.X.shape[1], rows.targets.shape[1:])
        facts = (rows.sparse is rows.X, rows.is_weighted, rows.precision, rows.n_stored * rows.n_rows)
        shift = np.concatenate([rows.shift, rows.target_shift])
        return cls(rows.schema, form, *facts, {number: rows.n_rows}, {number: counts}, classes, totals, shift, moments)

    def recoded(self, schema: Schema | None, intercept: bool) -> Survey:
        if self.schema is None or schema is None or schema == self.schema:
            return self
        recoding = self.schema.recoding(schema, intercept)
        width, fits = recoding.shape[0], self.moments is not None and recoding.shape[1] <= MOST_MOMENT_COLUMNS
        moments = self.moments.recoded(recoding) if self.moments and fits else None
        return replace(
            self, schema=schema, shift=np.r_[self.shift[:width] @ recoding, self.shift[width:]], moments=moments
        )

    def merge(self, other: Survey, intercept: bool, is_fixed: bool) -> Survey:
        """Unless the schema `is_fixed`, it grows to hold both sides' levels."""
        schema = self.schema if is_fixed or not (self.schema and other.schema) else self.schema.union(other.schema)
        if (self.schema is None) != (other.schema is None) or self.form != other.form:
            raise ValueError(f"Batch {min(other.sizes)} has other columns or targets than the batches before it.")
        first, second = self.recoded(schema, intercept), other.recoded(schema, intercept)
        share = second.totals.sum() / ((first.totals.sum() + second.totals.sum()) or 1)
        is_sparse = first.is_sparse or second.is_sparse
        shift = first.shift + share * (second.shift - first.shift)
        shift[: (intercept + self.form[0]) * is_sparse] = 0
        moments = None
        if first.moments and second.moments:
            moments = first.moments.moved(shift - first.shift).plus(second.moments.moved(shift - second.shift))
        classes, totals = None, first.totals.sum(keepdims=True) + second.totals.sum()
        if first.classes is not None and second.classes is not None:
            are_alike = (first.classes.dtype.kind in "OUS") == (second.classes.dtype.kind in "OUS")
            classes, codes = encode_labels(
                np.concatenate([first.classes, second.classes], dtype=None if are_alike else object)
            )
            totals = np.bincount(codes, np.r_[first.totals, second.totals])
        first.sizes.update(second.sizes)
        first.class_counts.update(second.class_counts)
        facts = (
            first.is_weighted or second.is_weighted,
            max(first.precision, second.precision),
            first.n_stored + second.n_stored,
        )
        return Survey(
            schema, self.form, is_sparse, *facts, first.sizes, first.class_counts, classes, totals, shift, moments
        )


class Reservoir:
    """An even sample of the rows that have gone by, in bounded memory."""

    def __init__(self) -> None:
        self.pieces: list[tuple[Batch, Array]] = []  # with each row's lottery number
        self.chance, self.n_kept = 1.0, 0

    def offer(self, number: int, batch: Batch, row_values: float) -> None:
        room = np.clip(SAMPLE_VALUES / row_values, FEWEST_SAMPLED, MOST_SAMPLED)
        tickets = np.random.default_rng(number).random(batch.n_rows)
        self.pieces.append((batch, tickets))
        n_old, self.n_kept = len(self.pieces) - 1, self.n_kept + int(np.count_nonzero(tickets < self.chance))
        if self.n_kept > room:
            self.chance, n_old = self.chance * 0.6 * room / self.n_kept, 0
        drawn = ((piece, tickets, np.flatnonzero(tickets < self.chance)) for piece, tickets in self.pieces[n_old:])
        self.pieces[n_old:] = [(piece.taking(picks), tickets[picks]) for piece, tickets, picks in drawn if len(picks)]
        self.n_kept = self.n_kept if n_old else sum(len(tickets) for _, tickets in self.pieces)


def values_in_a_row(survey: Survey) -> float:
    n_rows = sum(survey.sizes.values())
    return 2 + 2 * survey.n_stored / n_rows + (0 if survey.is_sparse else survey.form[0])
