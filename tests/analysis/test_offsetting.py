import numpy as np

from tests.support.api import notes


def test_a_pair_that_nearly_repeats_is_named_with_its_sum(api):
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 2
    minutes = rng.normal(180 + 30 * labels, 50).round(1)
    rows = np.column_stack([minutes, rng.normal(labels), (0.17 * minutes).round(2)])
    api.fit(rows, labels, variant="lda", features=["minutes", "calls", "charge"])
    reply = api.post("explain", rows[:1])
    first, _, second = reply["items"][0]["contributions"]
    message = notes(reply)["offsetting_features"]
    assert abs(first) > 10
    assert '"minutes" and "charge"' in message and f"{first + second:.3g}" in message
    api.fit(rows[:, :2], labels, variant="lda")
    assert "notes" not in api.post("explain", rows[:, :2])
