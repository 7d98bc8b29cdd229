"""The interface of every CPU build of src/kernels.pxi."""

from enum import IntEnum
from typing import Any

from linfast._typing import Array, Matrix

class Loss(IntEnum):
    SQUARED = ...
    LOGISTIC = ...
    SOFTMAX = ...
    HUBER = ...
    HINGE = ...

class Link(IntEnum):
    IDENTITY = ...
    SIGMOID = ...
    LOG_SIGMOID = ...
    NORMALISE = ...
    LOG_NORMALISE = ...

class Curvature(IntEnum):
    NO_CURVATURE = ...
    DIAGONAL = ...
    GRAM = ...
    CLASS_PAIRS = ...

class Block:
    def __init__(
        self,
        dense: Array | None,
        sparse: Matrix | None,
        intercept: bool,
        shift: Array | None = None,
        targets: Array | None = None,
        weights: Array | None = None,
        picks: Array | None = None,
        row_shift: Array | None = None,
        expansion: tuple[Array, Array] | None = None,
    ) -> None: ...

def rough_means(block: Block) -> tuple[Array, Array]: ...
def activate(values: Array, link: Link, threads: int) -> Array: ...
def sweep(
    block: Block,
    start: int,
    stop: int,
    threads: int,
    coef: Array,
    loss: Loss,
    n_outputs: int,
    curvature: Curvature = ...,
    single: bool = False,
    only_output: int = -1,
    epsilon: float = 0,
    value_only: bool = False,
) -> tuple[Array, Array, Any]: ...
def predict(block: Block, start: int, stop: int, threads: int, coef: Array, link: Link, out: Array) -> None: ...
def precise_gradient(
    block: Block, start: int, stop: int, threads: int, coef: Array, output: int
) -> tuple[float, Array]: ...
def shuffle_rows(block: Block, seed: int) -> None: ...
def descend(
    block: Block,
    start: int,
    stop: int,
    batch_size: int,
    coef: Array,
    summed: Array | None,
    loss: Loss,
    epsilon: float,
    alpha: float,
    weight_unit: float,
    rate: float,
    power: float,
    time: float,
    scales: Array | None,
    matrix: Array | None,
) -> float: ...
