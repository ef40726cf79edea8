"""`variant: "auto"`: sample the rows, rank the candidates, and record the choice."""

from dataclasses import dataclass

import numpy as np

from gda_service.analysis.folds import Sample
from gda_service.analysis.selection import Candidate, Search
from gda_service.core.statistics import Statistics
from gda_service.core.types import Floats, Note
from gda_service.core.variants import QDA, VARIANTS
from gda_service.operations.drafting import in_class_order, recipe_of
from gda_service.operations.gathering import Gaps
from gda_service.operations.priors import resolve_priors
from gda_service.operations.sizes import fits_limits
from gda_service.schemas.fitting import FitOptions
from gda_service.schemas.summary import Contender, Selection
from gda_service.settings import Limits
from gda_service.tables.payload import Payload
from gda_service.tables.reading import read_labelled

_ROWS_PER_FEATURE_FOR_QDA = 10
# It needs the fewest rows of the variants that do not depend on units.
_WITHOUT_EVIDENCE = "diagonal_lda"


@dataclass(frozen=True)
class Choice:
    options: dict[str, object]
    selection: Selection | None  # None if there were too few rows to cross-validate
    statistics: Statistics  # no more than the chosen variant needs

    def notes(self, doubt: str | None) -> list[Note]:
        """`doubt` is why `auto` ran, if it was not asked for."""
        variant = self.options["variant"]
        if self.selection is None:
            return [
                Note(
                    "auto_variant",
                    f"The rows are too few or too alike to cross-validate: used {variant}.",
                )
            ]
        if doubt is None:
            return []
        advice = 'See "selection", or name a "variant".'
        return [
            Note("auto_variant", f"{doubt}, so auto chose {variant} by cross-validation. {advice}")
        ]


def doubt_about_qda(statistics: Statistics, gaps: Gaps, limits: Limits) -> str | None:
    """Why the default variant will not do, if it will not."""
    n_classes, n_features = statistics.means.shape
    rows = statistics.counts.min() / _weight_of_a_row(statistics, gaps)
    if n_features > 2 and rows < _ROWS_PER_FEATURE_FOR_QDA * n_features:
        return (
            f"A class has under {_ROWS_PER_FEATURE_FOR_QDA} rows per feature, which is thin for qda"
        )
    return None if fits_limits(limits, QDA, n_classes, n_features) else "qda would be too large"


def choose(payload: Payload, options: FitOptions, statistics: Statistics, gaps: Gaps) -> Choice:
    """A pooling or a numeric shrinkage that the caller gave is kept."""
    statistics = in_class_order(statistics, options.classes)
    statistics.check_range()
    priors = resolve_priors(options.priors, statistics.classes)
    given, shape = options.model_fields_set, statistics.means.shape
    search = Search(
        statistics,
        [
            variant
            for variant in VARIANTS.values()
            if variant.detail <= statistics.detail and fits_limits(payload.limits, variant, *shape)
        ],
        recipe_of(options, QDA),
        options.pooling if "pooling" in given else None,
        options.shrinkage if "shrinkage" in given and options.shrinkage != "auto" else None,
        statistics.counts / statistics.total if priors is None else priors,
        _weight_of_a_row(statistics, gaps),
    )
    sample = _sample(payload, options, statistics, search.inclusion())
    ranked = search.ranked(sample) if len(sample.codes) else []
    if not ranked:
        variant = VARIANTS[_WITHOUT_EVIDENCE]
        return Choice({"variant": variant.name}, None, statistics.reduced(variant.detail))
    best_of_each: dict[str, Candidate] = {}
    for candidate in ranked:
        best_of_each.setdefault(candidate.recipe.variant.name, candidate)
    chosen, *others = map(_contender, best_of_each.values())
    return Choice(
        chosen.model_dump(include={"variant", "pooling", "shrinkage"}),
        Selection(n_rows=len(sample.codes), chosen=chosen, runners_up=others),
        statistics.reduced(ranked[0].recipe.variant.detail),
    )


def _weight_of_a_row(statistics: Statistics, gaps: Gaps) -> float:
    """1, unless the weights average less, as they do when they have been scaled to add up to 1."""
    return min(1.0, statistics.total / gaps.n_kept)


def _sample(
    payload: Payload, options: FitOptions, statistics: Statistics, chances: Floats
) -> Sample:
    """Read the rows again, now that the size of each class is known."""
    generator = np.random.default_rng(0)
    tables = read_labelled(payload, options, classes=statistics.classes)
    values, codes, weights = [], [], []
    for batch in Gaps(options.missing).complete(tables):
        positions = batch.codes_in(statistics.classes)
        weight = np.ones(len(positions)) if batch.weights is None else batch.weights
        # A heavy row stands for many, so it is likelier to be drawn, and then weighs as they would.
        odds = chances[positions] * np.maximum(weight, 1)
        drawn = generator.random(len(positions)) < odds
        values.append(batch.values[drawn])
        codes.append(positions[drawn])
        weights.append((weight * chances[positions])[drawn] / np.minimum(odds[drawn], 1))
    return Sample(
        statistics.features,
        statistics.classes,
        np.concatenate(values),
        np.concatenate(codes),
        np.concatenate(weights),
    )


def _contender(candidate: Candidate) -> Contender:
    recipe = candidate.recipe
    return Contender.model_validate(
        {"variant": recipe.variant.name, "pooling": recipe.pooling, "shrinkage": recipe.shrinkage}
        | {name: getattr(candidate, name) for name in ("brier", "accuracy", "log_loss")}
    )
