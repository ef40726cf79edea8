import numpy as np
import pytest
from matplotlib.path import Path
from scipy.stats import chi2, norm

from tests.support.data import LEAVES, posterior, textbook

LABELS = [0] * 4 + [1] * 3


def leaves_sketch(api, columns, variant):
    """The leaves' own means and spreads, typed in."""
    priors, means, covariances = textbook(np.array(LEAVES["rows"])[:, columns], LABELS, "qda")
    deviations = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    body = {"variant": variant, "prior": priors[1], "means": means, "deviations": deviations}
    if len(columns) == 2:
        body["correlations"] = covariances[:, 0, 1] / deviations.prod(axis=1)
    return api.ok("POST", "/playground", body | {"reach": 30})


def test_a_sketch_is_what_the_variant_would_learn(api, variant):
    sketch = leaves_sketch(api, [0, 1], variant)
    priors, means, covariances = textbook(LEAVES["rows"], LABELS, variant)
    shapes = {"qda": "hyperbola", "gnb": "ellipse", "isotropic": "circle"}
    assert sketch["boundary"]["shape"] == shapes.get(variant, "line")
    points = np.random.default_rng(0).uniform(-30, 30, (2000, 2))
    winners = posterior(points, priors, means, covariances).argmax(axis=1)
    for k, item in enumerate(sketch["items"]):
        assert item["covariance"] == pytest.approx(covariances[k])
        inside = sum(Path(ring).contains_points(points) for ring in item["region"]) % 2
        assert (inside == (winners == k)).mean() > 0.998
        outline = item["ellipses"][1] - means[k]
        distances = (outline @ np.linalg.inv(covariances[k]) * outline).sum(axis=1)
        assert distances == pytest.approx(chi2.ppf(0.95, 2))
    assert api.get("/models")["items"] == []


def test_one_dimension_has_curves_and_thresholds(api):
    sketch = leaves_sketch(api, [0], "qda")
    oak, maple = sketch["items"]
    thresholds = [9.62833970, 29.35125213]
    assert sketch["boundary"]["thresholds"] == pytest.approx(thresholds)
    assert [x for x, _ in maple["region"][0][:2]] == pytest.approx(thresholds)
    x, density = np.array(oak["density"]).T
    assert density == pytest.approx(4 / 7 * norm.pdf(x, 7.75, 3.6875**0.5))
    assert np.interp(10, *np.array(maple["posterior"]).T) == pytest.approx(0.59226, abs=1e-3)


def test_equal_classes_tie_everywhere(api):
    sketch = api.ok("POST", "/playground", {"means": [[0, 0]] * 2, "deviations": [[1, 1]] * 2})
    assert sketch["boundary"]["shape"] == "everywhere"
    assert [len(item["region"]) for item in sketch["items"]] == [0, 1]


@pytest.mark.parametrize("n_axes", [1, 2])
@pytest.mark.parametrize("reach", [1e-6, 1e6])
def test_the_ends_of_every_range_can_be_drawn(api, variant, n_axes, reach):
    body = {"variant": variant, "prior": 1e-9, "correlations": [0.999, -0.999], "reach": reach}
    body |= {"means": [[1e6] * n_axes, [-1e6] * n_axes]}
    body |= {"deviations": [[1e-6, 1e6][:n_axes], [1e6, 1e-6][:n_axes]]}
    assert any(item["region"] for item in api.ok("POST", "/playground", body)["items"])


def test_mixed_dimensions_are_refused(api):
    body = {"means": [[0, 0], [1, 1]], "deviations": [[1], [1]]}
    assert api.refused(422, "POST", "/playground", body)["errors"][0]["loc"] == ["deviations"]
