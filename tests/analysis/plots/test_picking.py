"""The row for a point of a plot is classified as the picture shades that point."""

import io

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_digits, make_moons

from tests.support.business import customers, records

CLIENTS = customers()
MOONS = make_moons(300, noise=0.15, random_state=0)
CASES = {
    "cancer": (*load_breast_cancer(return_X_y=True), {"variant": "qda"}, None),
    "digits qda": (*load_digits(return_X_y=True), {"variant": "qda"}, None),
    "digits lda": (*load_digits(return_X_y=True), {"variant": "lda"}, None),
    "two of many": (*load_breast_cancer(return_X_y=True), {"variant": "qda"}, ["x1", "x2"]),
    "categories": (records(CLIENTS), None, {"target": "y", "variant": "qda"}, None),
    "gaps": (records(CLIENTS), None, {"target": "y", "variant": "gnb"}, ["age", "spend"]),
    "threshold": (records(CLIENTS), None, {"target": "y", "threshold": {"b": 0.05}}, None),
    "costs": (
        *load_breast_cancer(return_X_y=True),
        {"variant": "lda", "costs": {"0": {"1": 5000}}},
        None,
    ),
    "flexible": (
        np.c_[MOONS[0], np.sin(np.arange(300))],
        MOONS[1],
        {"variant": "flexible"},
        ["x1", "x2"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_points_row_has_the_colour_of_its_pixel(api, case):
    rows, labels, options, features = CASES[case]
    classes = api.fit(rows, labels, **options)["classes"]
    query = {"features": features} if features else {}
    drawn = api.get("/models/m/plot", format="json", **query)
    image = Image.open(io.BytesIO(api.send("GET", "/models/m/plot", params=query).content))
    pixels, (left, top, right, bottom) = (
        np.array(image)[..., :3],
        drawn["box"] * np.tile(image.size, 2),
    )
    opacity = 0.16 if len(drawn["axes"]) == 2 else 0.12
    tints = 255 * (1 - opacity + opacity * np.array(list(map(to_rgb, drawn["colours"]))))
    assert len(set(drawn["colours"])) == len(classes)
    verdicts = []
    for point in np.random.default_rng(0).uniform(0.05, 0.95, (50, 2)):
        pixel = pixels[
            int(bottom - point[1] * (bottom - top)), int(left + point[0] * (right - left))
        ]
        # A pixel on a line has no region's tint.
        if (errors := np.abs(tints - pixel).max(axis=1)).min() < 1.5:
            at = [
                a["low"] + p * (a["high"] - a["low"])
                for a, p in zip(drawn["axes"], point, strict=False)
            ]
            row = api.get("/models/m/plot/row", at=at, **query)["row"]
            verdicts.append(api.predict([row], missing="marginalize") == [classes[errors.argmin()]])
    assert len(verdicts) > 30 and all(verdicts)


def test_the_row_lands_on_its_point(api):
    api.fit(*load_breast_cancer(return_X_y=True), variant="qda")
    row = api.get("/models/m/plot/row", at=1.5)["row"]
    assert api.post("project", [row])["coordinates"] == [[pytest.approx(1.5, abs=0.02)]]
    assert (
        "one number for each" in api.refused(422, "GET", "/models/m/plot/row?at=1&at=2")["detail"]
    )


def test_a_lone_accept_chooses_the_format(leaves):
    for accept, given in (("image/svg+xml",) * 2, ("image/svg+xml,image/*", "image/png")):
        reply = leaves.send("GET", "/models/m/plot", headers={"Accept": accept})
        assert reply.headers["content-type"] == given
