"""Learning and validation curves by ROC AUC, on the unscaled Wisconsin breast cancer table."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer

from linfast import LogisticRegression, plot

X, y = load_breast_cancer(return_X_y=True)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
sizes, Cs = np.linspace(0.1, 1, 10), np.logspace(-5, 6, 12)
plot.learning_curve(
    LogisticRegression(), X, y, train_sizes=sizes, scoring="roc_auc", shuffle=True, random_state=0, ax=left
)
plot.validation_curve(LogisticRegression(), X, y, param_name="C", param_range=Cs, scoring="roc_auc", ax=right)

if __name__ == "__main__":
    plt.show()
