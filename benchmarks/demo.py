"""Fit the unscaled flights table with linfast and with scikit-learn, each at its defaults."""

import time
import warnings
from typing import Any

import numpy as np
from sklearn import linear_model, metrics

import linfast
from benchmarks.workloads import flights


def timed_fit(model: Any, X: np.ndarray, y: np.ndarray) -> tuple[float, str]:
    """The best of three times in milliseconds, and the name of any warning."""
    time.sleep(0.3)  # lets the other library's threads fall asleep
    seconds = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            start = time.perf_counter()
            model.fit(X, y)
            seconds.append(time.perf_counter() - start)
    return 1000 * min(seconds), caught[0].category.__name__ if caught else ""


def main() -> None:
    linfast.show_config()
    X, delay = flights()
    late = delay > 15
    print(f"\nFlights from New York in 2013: {X.shape[0]:,} rows, {X.shape[1]} unscaled columns")

    print("\nLeast squares: the arrival delay")
    for name, model in [("linfast", linfast.LinearRegression()), ("scikit-learn", linear_model.LinearRegression())]:
        milliseconds, warning = timed_fit(model, X, delay)
        print(f"  {name:30}{milliseconds:9.1f} ms   R² {model.score(X, delay):.6f}  {warning}")

    print("\nLogistic regression: more than 15 minutes late")
    for name, model in [
        ("linfast", linfast.LogisticRegression()),
        ("scikit-learn", linear_model.LogisticRegression()),
        ("scikit-learn, newton-cholesky", linear_model.LogisticRegression(solver="newton-cholesky")),
    ]:
        milliseconds, warning = timed_fit(model, X, late)
        loss, accuracy = metrics.log_loss(late, model.predict_proba(X)), model.score(X, late)
        print(f"  {name:30}{milliseconds:9.1f} ms   log loss {loss:.6f}   accuracy {accuracy:.4f}  {warning}")


if __name__ == "__main__":
    main()
