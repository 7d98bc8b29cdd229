"""Python values as JSON, with arrays kept apart as raw bytes. Only the types listed here can come out of a file."""

import dataclasses
import datetime
import inspect
import math
import re
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import scipy.sparse as sp
from sklearn import model_selection

from linfast._basis import Basis
from linfast._descent.rates import Scaling
from linfast._descent.steps import Path, Walk
from linfast._descent.stream import Stream
from linfast._extras import import_extra
from linfast._frames.schema import Category, Schema
from linfast._root import Root
from linfast._sgd_base import Progress
from linfast._solvers.report import Convergence
from linfast._validation import as_features, is_labelled

# The names here, and these types' fields, are part of the format. Changing one needs a new version and a migration.
RECORDS: dict[str, Any] = {
    "Basis": Basis,
    "Category": Category,
    "Convergence": Convergence,
    "Path": Path,
    "Progress": Progress,
    "Root": Root,
    "Scaling": Scaling,
    "Schema": Schema,
    "Stream": Stream,
    "Walk": Walk,
}
SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "RepeatedKFold", "RepeatedStratifiedKFold"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit", "TimeSeriesSplit", "PredefinedSplit"),
    *("LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
)
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
AS_TEXT: dict[str, Any] = {
    "float": (float, float),
    "decimal": (Decimal, Decimal),
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
}
PANDAS_PARTS = {
    "Interval": lambda value: [value.left, value.right, value.closed],
    "Period": lambda value: [value.ordinal, value.freqstr],
    "Timedelta": lambda value: [value.to_numpy()],
    "Timestamp": lambda value: [value.isoformat(), value.unit, getattr(value.tz, "key", None)],
}
DTYPE = re.compile(r"[<|]([biuf][1248]|[US][1-9]\d{0,5}|[Mm]8\[\w{1,2}\])")


def _pandas() -> Any:
    return import_extra("pandas", "A model that holds pandas' values")


class Writer:
    def __init__(self) -> None:
        self.data: list[bytes] = []
        self.size = 0

    def encode(self, value: Any) -> Any:
        """Plain JSON values stand for themselves; all else is {tag: content}."""
        if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
            return value
        if type(value) is list:
            return list(map(self.encode, value))
        tag, content = self._tagged(value)
        return {tag: content}

    def _tagged(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if isinstance(value, np.generic):
            return "scalar", self.encode(np.array(value))
        if isinstance(value, np.ndarray):
            return (
                ("objects", self.encode(value.tolist()))
                if value.dtype.kind in "OT" and value.ndim == 1
                else self._array(value)
            )
        if RECORDS.get(kind.__name__) is kind:
            names = getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]
            return kind.__name__, {name: self.encode(getattr(value, name)) for name in names}
        if kind in (tuple, range):
            return "tuple", self.encode(list(value))
        if kind is dict:
            return "dict", self.encode([list(item) for item in value.items()])
        if kind is bytes:
            return "bytes", value.hex()
        if kind.__module__.startswith("pandas") and kind.__name__ in PANDAS_PARTS:
            return kind.__name__.lower(), self.encode(PANDAS_PARTS[kind.__name__](value))
        for tag, (cls, _) in AS_TEXT.items():
            if isinstance(value, cls):
                return tag, str(value)
        if sp.issparse(value):
            matrix = sp.csr_array(value)
            return "csr", self.encode([matrix.data, matrix.indices, matrix.indptr, list(map(int, matrix.shape))])
        if kind is np.random.RandomState:
            return "RandomState", self.encode(value.get_state(legacy=False))
        if kind is np.random.Generator:
            return "Generator", self.encode(value.bit_generator.state)
        if kind.__name__ in SPLITTERS and kind is getattr(model_selection, kind.__name__):
            settings = {**getattr(value, "cvargs", {}), **vars(value)}
            return "splitter", [
                kind.__name__,
                self.encode({n: settings[n] for n in inspect.signature(kind).parameters}),
            ]
        if is_labelled(value):
            return "labelled", self.encode([value.to_numpy(), value.keys().tolist()])
        if hasattr(value, "to_numpy"):
            return self._tagged(value.to_numpy())
        raise TypeError(kind.__name__)

    def _array(self, array: np.ndarray) -> tuple[str, Any]:
        dtype, order = array.dtype.newbyteorder("<"), "F" if array.flags.fnc else "C"
        if not DTYPE.fullmatch(dtype.str):
            raise TypeError(f"{array.dtype} array")
        self.data.append(array.astype(dtype, copy=False).tobytes(order))  # type: ignore[arg-type]
        self.size += array.nbytes
        return "array", {"dtype": dtype.str, "shape": list(array.shape), "order": order}


class Reader:
    """Arrays follow one another in the data, in the order of their descriptions, so none can be read twice."""

    def __init__(self, data: memoryview) -> None:
        self.data = data

    def decode(self, value: Any) -> Any:
        if type(value) is list:
            return list(map(self.decode, value))
        if type(value) is not dict:
            return value
        ((tag, content),) = value.items()
        if tag == "array":
            return self._array(**content)
        if tag in RECORDS:
            return RECORDS[tag](**{name: self.decode(field) for name, field in content.items()})
        if tag in AS_TEXT:
            return AS_TEXT[tag][1](content)
        return getattr(self, f"_as_{tag}")(self.decode(content))

    def _array(self, dtype: str, shape: list[int], order: Any) -> np.ndarray:
        if not (DTYPE.fullmatch(dtype) and all(type(size) is int and 0 <= size <= 2**31 for size in shape)):
            raise ValueError(f"an array of {dtype} has the shape {shape}")
        array = np.frombuffer(self.data, dtype, math.prod(shape)).reshape(shape, order=order)
        self.data = self.data[array.nbytes :]
        if array.dtype.kind == "U" and (array.ravel().view("<u4") > 0x10FFFF).any():
            raise ValueError("an array of text has no such characters")
        return array.astype(array.dtype.newbyteorder("="))

    _as_tuple, _as_dict, _as_bytes = tuple, dict, bytes.fromhex

    def _as_scalar(self, array: np.ndarray) -> Any:
        return array.reshape(())[()]

    def _as_objects(self, items: list) -> np.ndarray:
        return np.fromiter(items, object, len(items))

    def _as_interval(self, parts: list) -> Any:
        *ends, closed = parts
        if type(ends[0]) is np.timedelta64:  # this and the next are how times were saved before version 5
            ends = _pandas().to_timedelta(ends)
        elif type(ends[0]) is datetime.datetime:
            ends = _pandas().to_datetime(ends, utc=ends[0].tzinfo is not None)
        return _pandas().Interval(*ends, closed)

    def _as_period(self, parts: list) -> Any:
        return _pandas().Period(ordinal=parts[0], freq=parts[1])

    def _as_timedelta(self, parts: list) -> Any:
        return _pandas().Timedelta(*parts)

    def _as_timestamp(self, parts: list) -> Any:
        text, unit, zone = parts
        time = _pandas().Timestamp(text).as_unit(unit)
        return time if zone is None else time.tz_convert(ZoneInfo(zone))

    def _as_labelled(self, parts: list) -> Any:
        pandas, (values, labels) = _pandas(), parts
        return pandas.Series(values, labels) if values.ndim == 1 else pandas.DataFrame(values, columns=labels)

    def _as_csr(self, parts: list) -> Any:
        return as_features(sp.csr_array(tuple(parts[:3]), shape=tuple(parts[3])))

    def _bit_generator(self, state: dict) -> Any:
        if state["bit_generator"] not in BIT_GENERATORS:
            raise ValueError(f"there is no generator {state['bit_generator']!r}")
        # NumPy indexes its buffers by these without checking them.
        if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
            raise ValueError("a generator's position is out of range")
        generator = getattr(np.random, state["bit_generator"])(0)
        generator.state = state
        return generator

    def _as_RandomState(self, state: dict) -> np.random.RandomState:
        generator = np.random.RandomState(self._bit_generator(state))
        generator.set_state(state)
        return generator

    def _as_Generator(self, state: dict) -> np.random.Generator:
        return np.random.Generator(self._bit_generator(state))

    def _as_splitter(self, parts: list) -> Any:
        if parts[0] not in SPLITTERS:
            raise ValueError(f"there is no splitter {parts[0]!r}")
        return getattr(model_selection, parts[0])(**parts[1])
