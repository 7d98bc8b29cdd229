"""The linear least-squares sets of NIST's Statistical Reference Datasets."""

import re
from typing import NamedTuple

import numpy as np

NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


class Certified(NamedTuple):
    x: np.ndarray  # as published
    X: np.ndarray  # with the powers of a polynomial model
    y: np.ndarray
    intercept: bool
    coef: np.ndarray
    stderr: np.ndarray
    residual_sd: float
    r_squared: float


def read(public_data, name):
    text = (public_data / "nist" / f"{name}.dat").read_text()
    first, last = map(int, re.search(r"Data\s+\(lines (\d+) to (\d+)\)", text).groups())
    table = np.loadtxt(text.splitlines()[first - 1 : last])
    terms = np.array(re.findall(r"^\s+B(\d+)\s+(\S+)\s+(\S+)\s*$", text, re.MULTILINE), float)
    x, intercept = table[:, 1:], bool(terms[0, 0] == 0)
    X = x if x.shape[1] > 1 else x ** terms[intercept:, 0]
    figures = [float(re.search(rf"{label} +([\d.]\S*)", text)[1]) for label in ("Standard Deviation", "R-Squared")]
    return Certified(x, X, table[:, 0], intercept, terms[:, 1], terms[:, 2], *figures)


def correct_digits(found, certified):
    """NIST's log relative error, for the worst entry."""
    errors = np.abs(np.subtract(found, certified)) / np.where(certified, np.abs(certified), 1)
    return -np.log10(max(errors.max(), 1e-15))


def all_coefficients(model):
    return np.r_[model.intercept_, model.coef_] if model.fit_intercept else model.coef_
