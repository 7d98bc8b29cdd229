"""A learning rate that is too small, one that is right and one that is too large."""

import matplotlib.pyplot as plt
import numpy as np

from linfast import DivergenceError, SGDRegressor, plot

rng = np.random.default_rng(0)
X = rng.uniform(0, 2, (100, 1))
y = 4 + 3 * X[:, 0] + rng.normal(size=100)

runs = {}
for verdict, rate in [("too small", 0.01), ("right", 0.5), ("too large", 0.92)]:
    model = SGDRegressor(batch_size=None, learning_rate="constant", eta0=rate, max_iter=30, tol=None)
    try:
        runs[f"{verdict}: {rate}"] = model.fit(X, y)
    except DivergenceError as error:  # a diverged fit is never returned, but its losses are kept
        runs[f"{verdict}: {rate}"] = error
        print(error)

plot.loss_curves(runs)

if __name__ == "__main__":
    plt.show()
