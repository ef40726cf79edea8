"""The comparison in `interfaces`, on shapes that are drawn at random and so cannot be tuned to."""

import math
import random
import statistics
from collections.abc import Iterator
from itertools import islice

from benchmarks.harness import report
from benchmarks.harness.report import Figure
from benchmarks.peers.estimators import PEERS
from benchmarks.suites.interfaces import Case, both_servers, ratio_of

_FORMS = {"lists": 4, "npy": 3, "records": 2, "csv": 2, "parquet": 1, "arrow": 1, "ndjson": 1}
_MOST_CELLS = 1_500_000
_WORST_SHOWN = 5


def run(quick: bool) -> Iterator[Figure]:
    with both_servers() as servers:
        for action, scoring in (("Score", True), ("Fit", False)):
            report.progress(f"{action} random shapes")
            cases = islice(_cases(scoring), 10 if quick else 60)
            results = sorted(ratio_of(*servers, case, scoring, rounds=3) for case in cases)
            ratios = [ratio for ratio, _ in results]
            mean, slower = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
            yield Figure(f"{action}: geometric mean", mean, "x")
            yield Figure(f"{action}: slower", slower, f"of {len(ratios)}")
            for ratio, name in results[:_WORST_SHOWN]:
                yield Figure(f"  {name}", ratio, "x")


def _cases(scoring: bool) -> Iterator[Case]:
    """Each size is even on a log scale. Every class has the rows that scikit-learn needs."""
    generator = random.Random(20 + scoring)

    def size(least: int, most: int) -> int:
        return round(math.exp(generator.uniform(math.log(least), math.log(most))))

    while True:
        variant = generator.choice(list(PEERS))
        (form,) = generator.choices(list(_FORMS), list(_FORMS.values()))
        n_rows, n_features = size(1, 1_000_000), size(1, 2000)
        n_classes = size(2, generator.choice((12, 12, 1000)))
        matrices = {"qda": n_classes, "lda": 1}.get(variant, 0)
        numbers = n_features * (n_classes + matrices * n_features)
        enough = scoring or n_rows >= 5 * n_classes + 3 * matrices * n_features
        cells = n_rows * max(n_features, n_classes * scoring)
        if enough and max(cells, 5 * numbers) <= _MOST_CELLS:
            text_labels = form != "npy" and generator.random() < 0.5
            yield Case(variant, n_rows, n_features, n_classes, form, text_labels)
