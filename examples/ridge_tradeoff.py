"""Ridge accepts some bias to shed variance."""

import matplotlib.pyplot as plt
import numpy as np

from linfast import Ridge, bias_variance, plot

rng = np.random.default_rng(0)
X, X_test = rng.normal(size=(30, 15)), rng.normal(size=(500, 15))
coef = rng.normal(0, 0.5, 15)
y = X @ coef + rng.normal(0, 2, 30)
alphas = np.logspace(-1, 3, 25)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
terms = bias_variance(
    Ridge(), X, truth=lambda X: X @ coef, noise_std=2, X_test=X_test, param_name="alpha", param_range=alphas
)
plot.bias_variance(terms, ax=left)
plot.coefficient_path(Ridge(), X, y, alphas, ax=right)

if __name__ == "__main__":
    plt.show()
