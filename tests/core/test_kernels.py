"""Each fast form of the distances against the definition, in exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gda_service.core.encoding import Encoding
from gda_service.core.kernels import QuadraticKernel, TriangularKernel
from gda_service.core.model import Model
from gda_service.core.variants import QDA

exactly = np.vectorize(Fraction, otypes=[object])


def model_and_rows(n_features, n_classes, smallest_eigenvalue=0.1, separation=1):
    rng = np.random.default_rng(n_features)
    rotations = np.linalg.qr(rng.normal(size=(n_classes, n_features, n_features)))[0]
    units = 10.0 ** rng.integers(-6, 7, n_features)
    roots = units[:, None] * rotations * np.geomspace(1, smallest_eigenvalue, n_features) ** 0.5
    means = (1000 + separation * rng.normal(size=(n_classes, n_features))) * units
    classes = np.arange(600) % n_classes
    rows = means[classes] + np.matvec(roots[classes], rng.normal(size=(600, n_features)))
    names, priors = tuple(map(str, range(n_features))), np.full(n_classes, 1 / n_classes)
    parameters = tuple(range(n_classes)), priors, means, roots @ roots.mT
    return Model(QDA, Encoding.of_numbers(names), np.arange(n_features), *parameters), rows


def exact_distances(model, rows):
    whitened = (exactly(rows) - exactly(model.means)[:, None]) @ exactly(model.factor.whitening).mT
    return (whitened * whitened).sum(axis=2).astype(float)


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        ((1, 4), QuadraticKernel),
        ((4, 5), QuadraticKernel),
        ((7, 9), QuadraticKernel),
        ((20, 10), QuadraticKernel),
        ((20, 6), TriangularKernel),
        ((20, 2), TriangularKernel),
        ((7, 9, 1e-6), TriangularKernel),
        ((7, 9, 0.1, 1000), TriangularKernel),
    ],
)
def test_the_chosen_kernel_keeps_twelve_digits(shape, kind):
    model, rows = model_and_rows(*shape)
    assert type(model.kernel) is kind
    assert_allclose(model.distances(rows)[:, ::41], exact_distances(model, rows[::41]), rtol=1e-12)
