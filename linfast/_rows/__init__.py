"""Sources of rows. Solvers see only `Rows`; each other file is one place where rows can live."""

from linfast._rows.array import ArrayRows
from linfast._rows.base import Rows, Sums
from linfast._rows.chunk import Chunk

__all__ = ["ArrayRows", "Chunk", "Rows", "Sums"]
