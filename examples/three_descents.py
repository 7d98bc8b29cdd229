"""Batch, mini-batch and stochastic descent on one loss surface."""

import matplotlib.pyplot as plt
import numpy as np

from linfast import SGDRegressor, plot

rng = np.random.default_rng(0)
X = rng.uniform(0, 2, (100, 1))
y = 4 + 3 * X[:, 0] + rng.normal(size=100)

settings = {"learning_rate": "constant", "alpha": 0, "tol": None, "store_path": True, "random_state": 0}
models = {
    "batch": SGDRegressor(batch_size=None, eta0=0.3, max_iter=80, **settings),
    "mini-batch of 10": SGDRegressor(batch_size=10, eta0=0.15, max_iter=15, **settings),
    "stochastic": SGDRegressor(batch_size=1, eta0=0.05, max_iter=4, **settings),
}
for model in models.values():
    model.fit(X, y, coef_init=[5.5], intercept_init=[-2])

figure = plt.figure(figsize=(11, 4.5), layout="constrained")
plot.loss_surface(models, X, y, ax=figure.add_subplot(121))
plot.loss_surface(models, X, y, kind="surface", ax=figure.add_subplot(122, projection="3d"))

if __name__ == "__main__":
    plt.show()
