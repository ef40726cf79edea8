import pytest

from tests.support.data import LEAVES

NPY, JSON = "application/x-npy", "application/json"


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        (f"{NPY};q=0", JSON),
        (f"{NPY}; Q=0.000, */*", JSON),
        (f"{NPY};q=0.5, */*", JSON),
        (f"{NPY}, {JSON}", JSON),
        (f"{NPY}-other", JSON),
        (f"{NPY}, */*", NPY),
        (f"{JSON};q=0.9, {NPY.upper()}", NPY),
        (f"{JSON};q=0, {NPY};q=0.1", NPY),
    ],
)
def test_accept_is_ranked_by_quality(leaves, accept, expected):
    reply = leaves.send(
        "POST", "/models/m/posterior", {"rows": [7, 12]}, headers={"Accept": accept}
    )
    assert reply.headers["content-type"] == expected


@pytest.mark.parametrize("path", ["/models/m", "/models/m/parameters", "/models/m/statistics"])
def test_a_get_may_be_conditional(leaves, path):
    tag = leaves.send("GET", path).headers["etag"]
    for held in (tag, f'"9", W/{tag}', "*"):
        reply = leaves.send("GET", path, headers={"If-None-Match": held})
        assert (reply.status_code, reply.content, reply.headers["etag"]) == (304, b"", tag)
    leaves.fit(**LEAVES)
    assert leaves.send("GET", path, headers={"If-None-Match": tag}).status_code == 200
    leaves.refused(412, "GET", path, headers={"If-Match": tag})
