"""The textbook algorithms in plain NumPy and SciPy: slow, short, and independent of the kernels.

All take dense arrays. Fits return `(coef, intercept)` in the shapes that the estimators use.
"""

from linfast.reference.descent import gradient_descent
from linfast.reference.least_squares import normal_equations, ridge
from linfast.reference.logistic import newton
from linfast.reference.losses import logistic_loss, softmax_loss, squared_loss

__all__ = ["gradient_descent", "logistic_loss", "newton", "normal_equations", "ridge", "softmax_loss", "squared_loss"]
