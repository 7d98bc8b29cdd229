"""The headline races and their targets."""

from functools import partial

from benchmarks.fits import least_squares, logistic
from benchmarks.workloads import fashion_mnist, flights, imdb, synthetic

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
]

RACES = {race.name: race for race in HEADLINE}
