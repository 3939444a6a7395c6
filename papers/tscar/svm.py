"""CL-SVM: a support vector machine with a Gaussian kernel on the measurements."""

from itertools import product

from sklearn.svm import SVC

from papers.tscar.methods import Step

SETTINGS = [{"C": cost, "gamma": gamma} for cost, gamma in product((10, 1), (2, 0.5, 5))]


def fit(data, setting):
    machine = SVC(**setting).fit(data.rows, data.labels)
    vectors, measurements = machine.support_vectors_.shape
    # An inner product, a scaling and a weight for each support vector; exponentials go uncounted.
    return Step(lambda sensed: machine.predict(sensed.rows), vectors * (measurements + 2))
