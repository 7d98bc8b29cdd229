"""A polynomial decision boundary at three values of C."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from linfast import LogisticRegression, plot

X, y = make_circles(150, noise=0.22, factor=0.5, random_state=3)

_, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
for ax, C in zip(axes, [0.01, 1, 1e4], strict=True):
    model = make_pipeline(PolynomialFeatures(7, include_bias=False), LogisticRegression(C=C)).fit(X, y)
    plot.decision_boundary(model, X, y, ax=ax).set_title(f"C = {C:g}, training accuracy {model.score(X, y):.2f}")

if __name__ == "__main__":
    plt.show()
