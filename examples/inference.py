"""Coefficients with robust intervals, and residuals, on the diabetes table."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

from linfast import LinearRegression, plot

X, y = load_diabetes(return_X_y=True, as_frame=True)
model = LinearRegression().fit(X, y)
summary = model.summary(X, y, cov_type="HC3")
print(summary)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.coefficients(summary, ax=left)
plot.residuals(model, X, y, ax=right)

if __name__ == "__main__":
    plt.show()
