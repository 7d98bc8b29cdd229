"""Which terms a frame's columns become: the numeric columns in order, then one for each level of the others."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from linfast._frames.columns import Columns, require_columns
from linfast._frames.table import Table, csr_of
from linfast._labels import is_missing
from linfast._typing import Array, Matrix
from linfast._validation import as_features

MANY_LEVELS = 300  # a column with more goes last, where the solvers can eliminate it cheaply
FEW_LEVELS = 20
MISSING_AS_TEXT = re.compile(r"#?n/?a|<na>|nan|null|none|\\n|\?|\.|-+", re.IGNORECASE)
NUMBER_AS_TEXT = re.compile(r"\W{0,3}\d[\d.,'\s]*([eE][-+]?\d+)?\W{0,3}")
OPEN_BAND = re.compile(r"[<>≤≥].*|.*\+")  # such as "3+", beside which "None" is a count of zero


@dataclass(frozen=True)
class Category:
    name: str
    levels: tuple
    order: tuple | None  # as the column's type declared them; otherwise they are sorted
    is_text: bool
    n_dropped: int = 0  # 1 if the first level is the reference, and has no term

    @classmethod
    def of(cls, name: str, levels: Any, order: tuple | None, is_text: bool) -> Category:
        present = set(levels)
        if order is not None:
            return cls(name, tuple(level for level in order if level in present), order, is_text)
        try:
            return cls(name, tuple(sorted(present)), None, is_text)
        except TypeError:
            kinds = sorted({type(level).__name__ for level in present})
            raise ValueError(f"Column {name!r} mixes values of the types {kinds}. Convert it to one type.") from None

    @cached_property
    def positions(self) -> dict[Any, int]:
        """Each level's term within this column's, or -1 for the reference."""
        return {level: position - self.n_dropped for position, level in enumerate(self.levels)}

    @property
    def n_terms(self) -> int:
        return len(self.levels) - self.n_dropped

    def position_of(self, level: Any, handle_unknown: str) -> int:
        if level in self.positions or handle_unknown == "ignore":
            return self.positions.get(level, -1)
        raise ValueError(
            f"Column {self.name!r} has the level {level!r}, which the model was not fitted on. "
            'Set handle_unknown="ignore" to score such levels as zero.'
        )

    def check_plausible(self, n_rows: int | None) -> None:
        """Only all the rows can show an ID, since the first few of any large category differ."""
        count, examples = len(self.levels), ", ".join(map(repr, self.levels[:3]))
        spellings: dict[str, Any] = {}
        for level in self.levels if self.is_text else ():
            twin = spellings.setdefault(unicodedata.normalize("NFC", str(level)).strip(), level)
            if twin != level:
                raise ValueError(
                    f"Column {self.name!r} has the levels {twin!a} and {level!a}, which differ only in surrounding "
                    "spaces or Unicode form. Make them alike or, to keep both, convert it to a categorical type."
                )
        if self.is_text and count > FEW_LEVELS:
            tried = self.levels[:: count // 1000 + 1]
            others = [level for level in tried if not NUMBER_AS_TEXT.fullmatch(str(level))]
            if len(others) <= 0.1 * len(tried):
                raise ValueError(
                    f"Column {self.name!r} is text, but its {count:,} distinct values look like numbers ({examples}"
                    f"{f'; but {others[0]!r} does not' if others else ''}). Convert it to numbers or, if they are "
                    "codes, to a categorical type."
                )
        elif self.is_text:
            texts = [str(level).strip() for level in self.levels]
            others = [text for text in texts if not NUMBER_AS_TEXT.fullmatch(text) or OPEN_BAND.fullmatch(text)]
            if 0 < len(others) < count and all(map(MISSING_AS_TEXT.fullmatch, others)):
                raise ValueError(
                    f"Column {self.name!r} is text, but looks like numbers with {others[0]!r} for a missing value. "
                    "Fill or drop those rows and convert it to numbers or, to keep each value as a level, to a "
                    "categorical type."
                )
        if n_rows is None:
            return
        is_id = count > 1000 and count > (0.5 if self.is_text else 0.9) * n_rows
        if is_id or (self.is_text and count > FEW_LEVELS and count >= 0.9 * n_rows):
            raise ValueError(
                f"Column {self.name!r} looks like an ID: it has {count:,} distinct values in {n_rows:,} rows "
                f"({examples}). Drop it{', or convert it to a categorical type if it is one' * self.is_text}."
            )


@dataclass(frozen=True)
class Schema:
    names: tuple[str, ...]
    categories: tuple[Category, ...] = ()
    targets: tuple[str, ...] = field(default=(), compare=False)  # their names, if there are several
    singles: tuple[str, ...] = field(default=(), compare=False)  # float32 columns, which rank must allow for

    @classmethod
    def of(cls, columns: Columns, declared: bool, targets: tuple[str, ...], singles: tuple[str, ...]) -> Schema:
        """With a term for every level that occurs or, with `declared`, that the column's type lists."""
        categories = (
            Category.of(name, (declared and column.order) or column.levels, column.order, column.is_text)
            for name, column in columns.coded.items()
        )
        return cls(columns.names, tuple(categories), targets, singles)

    @cached_property
    def numeric(self) -> list[str]:
        coded = {category.name for category in self.categories}
        return [name for name in self.names if name not in coded]

    @cached_property
    def single_terms(self) -> Array:
        return np.flatnonzero(np.isin(self.numeric, self.singles)) if self.singles else np.zeros(0, np.intp)

    @cached_property
    def coded_numbers(self) -> list[str]:
        """Categories of numbers, which may come again as plain ones, since files forget their type."""
        return [c.name for c in self.categories if not c.is_text and set(map(type, c.levels)) <= {int, float, bool}]

    @cached_property
    def laid_out(self) -> list[tuple[Category, int]]:
        """Each category, and where its terms start among the levels'."""
        ordered = sorted(self.categories, key=lambda c: len(c.levels) * (len(c.levels) > MANY_LEVELS))
        return list(zip(ordered, np.cumsum([0] + [c.n_terms for c in ordered]).tolist(), strict=False))

    @cached_property
    def terms(self) -> list[str]:
        return self.numeric + [f"{c.name}={level}" for c, _ in self.laid_out for level in c.levels[c.n_dropped :]]

    def __getitem__(self, term: int) -> str:
        return self.terms[term]

    @property
    def n_exclusive(self) -> int:
        """The number of last terms that are one large category's, of which a row has at most one."""
        last = self.laid_out[-1][0].n_terms if self.categories else 0
        return last if last > MANY_LEVELS else 0

    def checked(self, n_rows: int | None, known: Schema | None = None) -> Schema:
        """Refuse levels that are likely to be mistakes, but for the `known` categories."""
        for category in self.categories:
            if known is None or not any(category.levels == other.levels for other in known.categories):
                category.check_plausible(n_rows)
        return self

    def finished(self, keeps_levels: bool, intercept: bool) -> Schema:
        """Unless it `keeps_levels`, each that the others imply becomes a reference."""
        drops = [int(not keeps_levels and (intercept or number > 0)) for number in range(len(self.categories))]
        schema = replace(
            self, categories=tuple(replace(c, n_dropped=n) for c, n in zip(self.categories, drops, strict=True))
        )
        if not (schema.numeric or any(category.n_terms for category in schema.categories)):
            raise ValueError("X has nothing to fit on: each of its columns has a single level.")
        return schema

    def _require_kinds(self, coded: Any) -> None:
        for name in set(coded) ^ {category.name for category in self.categories}:
            before, now = ("numbers", "text or categories")[:: 1 if name in coded else -1]
            raise ValueError(f"Column {name!r} has {now} here, but {before} in the other rows.")

    def refuse_moved_targets(self, others: tuple[str, ...]) -> None:
        if any(own != other and own in others for own, other in zip(self.targets, others, strict=False)):
            raise ValueError(f"The targets are {list(self.targets)} in some rows, but {list(others)} in others.")

    def union(self, other: Schema) -> Schema:
        """With a term for every level of either."""
        if odd := set(self.names) ^ set(other.names):
            raise ValueError(f"The column {min(odd)!r} is in some of the rows but not in others.")
        self.refuse_moved_targets(other.targets)
        others = {category.name: category for category in other.categories}
        self._require_kinds(others)
        pairs = ((category, others[category.name]) for category in self.categories)
        merged = (
            Category.of(a.name, a.levels + b.levels, a.order if a.order == b.order else None, a.is_text)
            for a, b in pairs
        )
        return Schema(self.names, tuple(merged), self.targets, tuple(sorted({*self.singles, *other.singles})))

    def recoding(self, new: Schema, intercept: bool) -> Matrix:
        """The matrix that takes rows of this schema's terms, after any intercept, to rows of the new one's."""
        start, numeric = intercept + len(self.numeric), {name: j for j, name in enumerate(self.numeric, intercept)}
        own = {c.name: (c, start + np.arange(at, at + c.n_terms)) for c, at in self.laid_out}
        ones = np.zeros(1, int) if intercept or not own else own[self.categories[0].name][1]
        sums: list[tuple[Any, Any]] = [([0], [])] * intercept + [([numeric[name]], []) for name in new.numeric]
        for category, _ in new.laid_out:
            old, terms = own[category.name]
            for level in category.levels[category.n_dropped :]:
                position = old.positions.get(level)
                # A reference level is whatever is not one of the others.
                sums.append(
                    ([], []) if position is None else (ones, terms) if position < 0 else ([terms[position]], [])
                )
        rows = np.concatenate([np.r_[plus, minus] for plus, minus in sums]).astype(np.intp)
        signs = np.concatenate([np.r_[np.ones(len(plus)), -np.ones(len(minus))] for plus, minus in sums])
        starts = np.cumsum([0] + [len(plus) + len(minus) for plus, minus in sums])
        return sp.csc_array((signs, rows, starts), shape=(intercept + len(self.terms), len(sums)))

    def encode(self, columns: Columns, handle_unknown: str = "error") -> Array | Table:
        self._require_kinds(columns.coded)
        if not self.categories:
            return Table(columns.numbers, None) if isinstance(columns.numbers, list) else as_features(columns.numbers)
        used = [(category, start) for category, start in self.laid_out if category.n_terms]
        size = columns.n_rows * len(used)
        places = np.empty((columns.n_rows, len(used)), np.int32 if size < 2**31 else np.int64)
        values, number = np.empty(places.shape, np.float32), 0
        for category, start in self.laid_out:
            levels, codes, *_ = columns.coded[category.name]
            positions = np.array([category.position_of(level, handle_unknown) for level in levels], places.dtype)
            if category.n_terms:
                places[:, number], values[:, number] = (start + positions.clip(0))[codes], (positions >= 0)[codes]
                number += 1
        if not used:
            return Table(columns.numbers, None)
        starts = np.arange(0, size + 1, len(used), dtype=places.dtype)
        return Table(columns.numbers, csr_of(values.ravel(), places.ravel(), starts, used[-1][1] + used[-1][0].n_terms))

    def encode_row(self, row: Mapping, handle_unknown: str) -> Array:
        """One row, given by column name, as a dense array."""
        try:
            values = [row[name] for name in self.numeric]
            encoded = np.zeros((1, len(self.terms)))
            if str in map(type, values):  # NumPy would parse it
                _refuse_value(row, self.numeric)
            encoded[0, : len(values)] = values
            for category, start in self.laid_out:
                if type(level := row[category.name]) is not str and is_missing(level):
                    raise ValueError(f"Input X has a missing value at row 0, column {category.name!r}.")
                if (position := category.position_of(level, handle_unknown)) >= 0:
                    encoded[0, len(values) + start + position] = 1
        except KeyError:
            require_columns(row, self.names)
            raise
        except TypeError, ValueError:
            _refuse_value(row, self.numeric)
            raise
        return encoded


def _refuse_value(row: Mapping, names: list[str]) -> None:
    for name in names:
        if row[name] is not None and (
            isinstance(row[name], str) or np.ndim(row[name]) or not hasattr(row[name], "__float__")
        ):
            raise ValueError(f"Column {name!r} needs one number, not {row[name]!r}.") from None
