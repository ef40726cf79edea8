import io
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from tests.support.api import in_process
from tests.support.data import BASE_LABELS, BASE_ROWS, blobs

PLOT = "/models/m/plot"


@pytest.fixture(scope="module")
def api():
    """One service for all, since its helper takes a while to start."""
    with in_process() as api:
        yield api


def plot(api, body=None, **options):
    return api.ok("POST" if body else "GET", PLOT, body, params={"format": "json"} | options)


def texts(drawn):
    return [element.text for element in ElementTree.fromstring(drawn["svg"]).findall(".//{*}text")]


def rows_at(drawn, positions):
    return drawn["centre"] + (positions - 0.5) @ np.array([a["step"] for a in drawn["axes"]])


def share_shaded_as(api, drawn, positions, classes, **options):
    """How many of the positions have their class's tint in the PNG. Lines cover a few."""
    reply = api.send("GET", PLOT, params=options)
    assert reply.headers["content-type"] == "image/png"
    pixels, (left, top, right, bottom) = imread(io.BytesIO(reply.content)), drawn["box"]
    x = (left + positions[:, 0] * (right - left)) * pixels.shape[1]
    y = (bottom - positions[:, 1] * (bottom - top)) * pixels.shape[0]
    tints = 1 - 0.16 * (1 - np.array([to_rgb(colour) for colour in drawn["colours"]]))
    seen = pixels[y.astype(int), x.astype(int), :3]
    return (np.abs(seen - tints[classes]).max(axis=1) < 0.01).mean()


@pytest.fixture
def positions():
    return np.random.default_rng(0).uniform(0.01, 0.99, (500, 2))


def test_the_shading_is_what_the_model_predicts(api, variant, positions):
    api.fit(*blobs(n_features=4), variant=variant)
    features = ["x3", "x1"]
    drawn = plot(api, features=features)
    rows = [
        {"x3": a, "x1": b, "x2": None, "x4": None} for a, b in rows_at(drawn, positions).tolist()
    ]
    predicted = api.predict(rows, missing="marginalize")
    assert share_shaded_as(api, drawn, positions, predicted, features=features) > 0.9
    assert "x3 and x1, with 2 features marginalised" in drawn["description"]


def test_the_fisher_plane_holds_all_that_lda_decides_between_three_classes(api, positions):
    api.fit(*blobs(n_features=5), variant="lda")
    drawn = plot(api)
    assert share_shaded_as(api, drawn, positions, api.predict(rows_at(drawn, positions))) > 0.9


def test_fishers_axes_are_those_of_project(api, variant, positions):
    api.fit(*blobs(n_features=5, n_classes=4), variant=variant)
    drawn = plot(api)
    assert "Fisher plane of 5 features" in drawn["description"]
    rows, weights = rows_at(drawn, positions), np.array([a["weights"] for a in drawn["axes"]])
    assert 0.5 + (rows - drawn["centre"]) @ weights.T == pytest.approx(positions)
    coordinates = np.array(api.post("project", rows)["coordinates"])
    for axis in (0, 1):
        assert np.corrcoef(coordinates[:, axis], positions[:, axis])[0, 1] == pytest.approx(1)


def test_one_feature_shows_the_thresholds(leaves):
    drawn = plot(leaves, features="WIDTH")
    assert "changes at 9.628 and 29.35" in drawn["description"]
    assert {"width", "Posterior", "Threshold", "oak", "maple"} <= set(texts(drawn))


AWKWARD = {
    "one class": (blobs()[0], [0] * 90),
    "two classes of many features": blobs(n_features=6, n_classes=2),
    "an ignored feature": (np.c_[np.full(9, 7), BASE_ROWS], BASE_LABELS),
    "a class on a line": (np.r_[np.c_[0:4, 0:4], BASE_ROWS[4:]], BASE_LABELS),
    "one row a class": (np.eye(4), [0, 1, 2, 3]),
    "equal classes": (np.tile(blobs()[0], (3, 1)), np.repeat([0, 1, 2], 90)),
    "far from zero": (BASE_ROWS + 1e15, BASE_LABELS),
    "tiny and huge": (BASE_ROWS * [1e-120, 1e120], BASE_LABELS),
}


@pytest.mark.parametrize("variant", ["qda", "diagonal_lda", "isotropic"])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_models_are_drawn(api, variant, case):
    rows, labels = AWKWARD[case]
    last = api.fit(rows, labels, variant=variant)["features"][-1]
    for options in ({}, {"features": last, "layout": "narrow"}):
        drawn = plot(api, {"rows": rows, "labels": labels}, **options)
        assert f"{len(rows)} rows." in drawn["description"]
        assert "Not drawn" not in drawn["description"]
        assert not re.search(r"\b(nan|inf)\b", drawn["svg"])


@pytest.mark.parametrize("n_features", [1, 2, 3])
@pytest.mark.parametrize(
    ("means", "variances"),
    [
        ([-1e145, 0, 1e145], [1e-280] * 3),
        ([1e145] * 3, [1e-280] * 3),
        ([0, 1, 2], [1e-280, 1, 1e280]),
    ],
)
def test_extreme_parameters_are_drawn_or_refused(api, n_features, means, variances):
    given = {"variant": "isotropic", "classes": [0, 1, 2], "priors": [1e-200, 1, 1]}
    given |= {"means": [[mean] * n_features for mean in means], "covariance": variances}
    api.ok("PUT", "/models/m/parameters", given)
    reply = api.send("GET", PLOT)
    assert reply.is_success or reply.json()["code"] == "out_of_range", reply.text


def test_a_thousand_classes_get_a_short_legend(api):
    api.fit(*blobs(5000, 3, 1000), variant="lda")
    assert "and 980 more" in texts(plot(api))


def test_names_stay_text(api):
    labels = ["<script>&", "$\\frac$", "_楓 клён ก", "a\x00\x1b\u202e\uffffb", "w" * 255 + "z"]
    api.fit(blobs(n_features=2)[0], labels * 18, features=["$a$", "</svg>"])
    shown = texts(plot(api))
    assert {*labels[:3], "a\ufffd\ufffd\ufffd\ufffdb", "$a$", "</svg>"} <= set(shown)
    assert any(text.endswith("wz") and "…" in text and len(text) < 20 for text in shown)
    reply = api.send("GET", PLOT, params={"format": "svg"})
    assert reply.headers["content-type"] == "image/svg+xml"
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert api.send("GET", PLOT).content.startswith(b"\x89PNG")


def test_a_character_that_no_font_has_is_drawn_as_its_code():
    from gda_service.analysis.plots.lettering import Lettering

    assert Lettering(reader_has_fonts=False).fit("é\U0010abcd", 20) == "é[10ABCD]"


def test_rows_are_the_same_however_they_are_sent(leaves):
    whole = plot(leaves, {"rows": [[12, 16]], "labels": ["oak"], "features": ["height"]})
    assert whole == plot(leaves, {"rows": [16], "labels": ["oak"]}, features="height")
    record = {"rows": [{"height": 16, "kind": "oak"}], "target": "kind"}
    assert whole == plot(leaves, record, features="height")
    assert whole != plot(leaves, {"rows": [16], "labels": ["maple"]}, features="height")
    csv = {"content": b"kind,height\noak,16\n", "headers": {"Content-Type": "text/csv"}}
    assert whole == leaves.ok("POST", f"{PLOT}?format=json&target=kind&features=height", **csv)


def test_the_caption_counts_the_rows_left_out(leaves):
    drawn = plot(leaves, {"rows": [[30, 40], [1e308, -1e308], [None, 1]], "labels": ["elm"] * 3})
    assert "3 rows. Not drawn: 1 with gaps, 1 far outside." in drawn["description"]
    many = plot(leaves, {"rows": np.random.default_rng(0).normal(10, 2, (50_000, 2))})
    assert "A random 2,000 of 50,000 rows." in many["description"]


def test_what_cannot_be_drawn_is_refused(leaves):
    assert '"width"' in leaves.refused(422, "GET", f"{PLOT}?features=widht")["detail"]
    for query in (
        "features=width&features=Width",
        "features=a&features=b&features=c",
        "format=gif",
    ):
        leaves.refused(422, "GET", f"{PLOT}?{query}")
    leaves.refused(422, "POST", PLOT, {"rows": [[1, 2, 3]]})
    leaves.fit([[1], [1]], [0, 1])
    assert leaves.refused(422, "GET", PLOT)["code"] == "no_features"


def test_the_server_itself_never_loads_matplotlib():
    check = "import sys, gda_service.api.app; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "False"
