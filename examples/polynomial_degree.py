"""Underfitting and overfitting by the degree of a polynomial."""

import matplotlib.pyplot as plt
import numpy as np

from linfast import PolynomialRegression, bias_variance, plot


def truth(X):
    return np.sin(2 * X[:, 0])


rng = np.random.default_rng(1)
X = np.linspace(-2, 2, 30)[:, None]
y = truth(X) + rng.normal(0, 0.3, 30)

_, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
for ax, degree in zip(axes.flat, [1, 5, 16], strict=False):
    plot.fitted_curve(PolynomialRegression(degree).fit(X, y), X, y, ax=ax).set(title=f"degree {degree}", ylim=(-3, 3))

between = np.linspace(-2, 2, 200)[:, None]
terms = bias_variance(
    PolynomialRegression(), X, truth=truth, noise_std=0.3, X_test=between, param_name="degree", param_range=range(1, 17)
)
plot.bias_variance(terms, ax=axes[1, 1])

if __name__ == "__main__":
    plt.show()
