"""The headline races and their targets."""

from functools import partial

from benchmarks.descent import fixed_epochs, mini_batches, streaming, untuned
from benchmarks.extras import activation, polynomial, summary
from benchmarks.fits import least_squares, logistic
from benchmarks.pipelines import categorical_flights, prediction
from benchmarks.selection import curve, logistic_cv, ridge_cv
from benchmarks.workloads import fashion_mnist, flights, imdb, synthetic, telecom_churn

HEADLINE = [
    least_squares("OLS, 4M x 10", partial(synthetic, 4_000_000, 10), target=3),
    least_squares("OLS, 500k x 100", partial(synthetic, 500_000, 100)),
    least_squares("OLS, flights", flights, target=2.5),
    least_squares("OLS, 1,000 x 10", partial(synthetic, 1000, 10), target=5),
    least_squares("ridge, 50k x 1,000", partial(synthetic, 50_000, 1000), alpha=1),
    least_squares("ridge, IMDB", imdb, alpha=1, target=2.5),
    logistic("logistic, 500k x 100, uncorrelated", partial(synthetic, 500_000, 100, 2, rho=0), target=3),
    logistic("logistic, 500k x 100", partial(synthetic, 500_000, 100, 2), target=10),
    logistic("logistic, flights", partial(flights, classify=True), target=10),
    logistic("logistic, 1,000 x 10", partial(synthetic, 1000, 10, 2), target=4),
    logistic("logistic, IMDB", imdb),
    logistic("softmax, 200k x 50, 5 classes", partial(synthetic, 200_000, 50, 5), target=5),
    logistic("softmax, Fashion-MNIST", fashion_mnist, C=0.1, target=5),
    fixed_epochs("SGD, 1M x 50, 5 epochs", partial(synthetic, 1_000_000, 50, 2), rate=1e-3, target=5),
    fixed_epochs("SGD, IMDB, 5 epochs", imdb, rate=0.1),
    mini_batches("SGD, batches of 32, 1M x 50", partial(synthetic, 1_000_000, 50, 2), 32),
    mini_batches("SGD, batches of 256, 1M x 50", partial(synthetic, 1_000_000, 50, 2), 256),
    untuned("SGD untuned, squared error, flights", flights, is_classifier=False),
    untuned("SGD untuned, log loss, flights", partial(flights, classify=True), is_classifier=True),
    untuned("SGD untuned, log loss, telecom churn", telecom_churn, is_classifier=True),
    streaming("SGD partial_fit, one row of 20", partial(synthetic, 2000, 20, 2), 2000, target=10),
    ridge_cv("RidgeCV, 100k x 100, 20 alphas, 5 folds", partial(synthetic, 100_000, 100), 5, target=100),
    ridge_cv("RidgeCV, 100k x 100, 20 alphas, leave-one-out", partial(synthetic, 100_000, 100), None, target=10),
    logistic_cv("LogisticRegressionCV, 50k x 50, 10 Cs, 5 folds", partial(synthetic, 50_000, 50, 2), target=10),
    curve("learning curve of Ridge, 100k x 100", partial(synthetic, 100_000, 100), "learning_curve", target=20),
    curve("validation curve of Ridge, 100k x 100", partial(synthetic, 100_000, 100), "validation_curve", target=20),
    polynomial("polynomial, 500k x 8, degree 3", partial(synthetic, 500_000, 8), 3, target=3),
    summary("OLS and its summary, 500k x 100", partial(synthetic, 500_000, 100), target=10),
    categorical_flights("ridge, flights with categories", is_classifier=False),
    categorical_flights("logistic, flights with categories", is_classifier=True),
    prediction("predict, one row of 20", partial(synthetic, 100, 20), "Ridge", "predict", 2000, 30),
    prediction(
        "predict a class, one row of 20", partial(synthetic, 100, 20, 2), "LogisticRegression", "predict", 2000, 30
    ),
    prediction(
        "predict_proba, one row of 20", partial(synthetic, 100, 20, 2), "LogisticRegression", "predict_proba", 2000, 30
    ),
    prediction("predict, 500k x 100", partial(synthetic, 500_000, 100), "Ridge", "predict"),
    prediction("predict_proba, 500k x 100", partial(synthetic, 500_000, 100, 2), "LogisticRegression", "predict_proba"),
    activation("sigmoid", (10_000_000,)),
    activation("log_sigmoid", (10_000_000,)),
    activation("softmax", (1_000_000, 10)),
    activation("log_softmax", (10_000, 1000)),
]
