"""Fast linear models that are right at their defaults."""

from linfast import plot, reference
from linfast._activations import log_sigmoid, log_softmax, sigmoid, softmax
from linfast._config import show_config
from linfast._descent.problem import DivergenceError
from linfast._inference import Summary
from linfast._least_squares import LinearRegression, Ridge, RidgeClassifier
from linfast._logistic import LogisticRegression, SeparationWarning
from linfast._polynomial import PolynomialRegression
from linfast._saving import load, save
from linfast._selection.bias_variance import bias_variance
from linfast._selection.curves import learning_curve, validation_curve
from linfast._selection.grid import GridEdgeWarning
from linfast._selection.logistic_cv import LogisticRegressionCV
from linfast._selection.ridge_cv import RidgeCV
from linfast._sgd import SGDClassifier, SGDRegressor
from linfast._sources import Batches

__all__ = [
    "Batches",
    "DivergenceError",
    "GridEdgeWarning",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PolynomialRegression",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "SGDClassifier",
    "SGDRegressor",
    "SeparationWarning",
    "Summary",
    "bias_variance",
    "learning_curve",
    "load",
    "log_sigmoid",
    "log_softmax",
    "plot",
    "reference",
    "save",
    "show_config",
    "sigmoid",
    "softmax",
    "validation_curve",
]
