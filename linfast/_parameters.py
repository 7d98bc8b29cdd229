"""Checks of estimator parameters. Each error names the parameter, what it accepts and what it got."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

INTEGERS = (int, np.integer)
GENERATORS = (np.random.RandomState, np.random.Generator)


def _refuse(name: str, expected: str, value: object) -> ValueError:
    return ValueError(f"{name} must be {expected}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if value is not True and value is not False and not isinstance(value, np.bool_):
        raise _refuse(name, "True or False", value)


def check_number(name: str, value: Any, *, positive: bool = False, infinite: bool = False) -> None:
    """Accept a real number that is at least 0, or above 0 if `positive`."""
    is_real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not (is_real and (value > 0 if positive else value >= 0) and (infinite or value < math.inf)):
        kind = "a number" if infinite else "a finite number"
        raise _refuse(name, f"{kind} {'above' if positive else 'of at least'} 0", value)


def check_share(name: str, value: Any) -> None:
    if not ((type(value) is float or isinstance(value, Real)) and 0 < float(value) < 1):
        raise _refuse(name, "a number between 0 and 1", value)


def check_count(name: str, value: Any, least: int = 1, *, optional: bool = False) -> None:
    if value is None and optional:
        return
    if not (isinstance(value, INTEGERS) and int(value) >= least):
        raise _refuse(name, f"an integer of at least {least}{', or None' if optional else ''}", value)


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not ((value is None or isinstance(value, str)) and value in choices):
        raise _refuse(name, f"one of {', '.join(map(repr, choices))}", value)


def check_n_jobs(value: Any) -> None:
    if value is not None and (not isinstance(value, INTEGERS) or value == 0):
        raise _refuse("n_jobs", "a non-zero integer or None", value)


def check_seed(value: Any) -> None:
    if not (value is None or (isinstance(value, INTEGERS) and value >= 0) or isinstance(value, GENERATORS)):
        raise _refuse("random_state", "None, an integer of at least 0 or a NumPy random generator", value)


def seed_from(random_state: Any) -> int:
    """A seed from a checked `random_state`; None draws on NumPy's global generator."""
    if random_state is None:
        return int.from_bytes(np.random.bytes(8))
    if isinstance(random_state, GENERATORS):
        return int.from_bytes(random_state.bytes(8))
    return int(random_state)


def refuse_l1(penalty: Any, l1_ratio: Any) -> None:
    if penalty in ("l1", "elasticnet") or l1_ratio not in (None, 0):
        asked = f"penalty={penalty!r}" if penalty in ("l1", "elasticnet") else f"l1_ratio={l1_ratio!r}"
        raise ValueError(f"linfast has no L1 or elastic-net penalty, so {asked} is not supported; use L2.")
    check_choice("penalty", penalty, ("l2", None))
