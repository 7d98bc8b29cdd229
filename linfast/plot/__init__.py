"""Pictures for choosing and understanding a model. They need matplotlib.

Every function takes the `ax` to draw on, or makes one, and returns it.
"""

from linfast.plot._descent import loss_curves, loss_surface
from linfast.plot._fit import coefficients, decision_boundary, fitted_curve, residuals
from linfast.plot._selection import bias_variance, coefficient_path, learning_curve, validation_curve

__all__ = [
    "bias_variance",
    "coefficient_path",
    "coefficients",
    "decision_boundary",
    "fitted_curve",
    "learning_curve",
    "loss_curves",
    "loss_surface",
    "residuals",
    "validation_curve",
]
