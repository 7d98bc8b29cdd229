"""Fast linear models that are right at their defaults."""

from linfast import reference
from linfast._activations import log_sigmoid, log_softmax, sigmoid, softmax
from linfast._config import show_config
from linfast._descent.problem import DivergenceError
from linfast._least_squares import LinearRegression, Ridge, RidgeClassifier
from linfast._logistic import LogisticRegression, SeparationWarning
from linfast._polynomial import PolynomialRegression
from linfast._sgd import SGDClassifier, SGDRegressor

__all__ = [
    "DivergenceError",
    "LinearRegression",
    "LogisticRegression",
    "PolynomialRegression",
    "Ridge",
    "RidgeClassifier",
    "SGDClassifier",
    "SGDRegressor",
    "SeparationWarning",
    "log_sigmoid",
    "log_softmax",
    "reference",
    "show_config",
    "sigmoid",
    "softmax",
]
