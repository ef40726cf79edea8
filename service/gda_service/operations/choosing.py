"""`variant: "auto"`: rank the candidates on a sample of the rows, and record the choice."""

from gda_service.analysis.losses import compared_with_base_rates
from gda_service.analysis.selection import Candidate, Search
from gda_service.core.statistics import Statistics
from gda_service.core.types import Note
from gda_service.core.variants import QDA, VARIANTS
from gda_service.operations.drafting import recipe_of
from gda_service.operations.priors import resolve_priors
from gda_service.operations.reservoir import Reservoir
from gda_service.operations.sizes import fits_limits
from gda_service.schemas.fitting import FitOptions
from gda_service.schemas.summary import Contender, Selection
from gda_service.settings import Limits

_FEWEST_ROWS_TO_CHOOSE = 30
# It needs the fewest rows of the variants that do not depend on units.
WITHOUT_EVIDENCE = "diagonal_lda"


def is_too_small_to_choose(statistics: Statistics, limits: Limits) -> bool:
    """Cross-validation can tell nothing from so few rows, and `qda` needs few for two features."""
    n_classes, n_features = statistics.means.shape
    is_small = statistics.size < _FEWEST_ROWS_TO_CHOOSE and n_features <= 2
    return is_small and fits_limits(limits, QDA, n_classes, n_features)


def choose(
    statistics: Statistics, reservoir: Reservoir, options: FitOptions, limits: Limits
) -> tuple[Selection | None, list[Note]]:
    """None if nothing could be cross-validated. A given pooling or numeric shrinkage is kept."""
    statistics.check_range()
    priors = resolve_priors(options.priors, statistics.classes)
    priors = statistics.counts / statistics.total if priors is None else priors
    given, shape = options.model_fields_set, statistics.means.shape
    search = Search(
        statistics,
        [
            variant
            for variant in VARIANTS.values()
            if variant.detail <= statistics.detail and fits_limits(limits, variant, *shape)
        ],
        recipe_of(options, QDA),
        options.pooling if "pooling" in given else None,
        options.shrinkage if "shrinkage" in given and options.shrinkage != "auto" else None,
        priors,
    )
    sample = search.can_hold_out(reservoir.sample(statistics, search.affordable_rows()))
    ranked = search.ranked(sample)
    if not ranked:
        cause = "The rows are too few or too alike to cross-validate"
        return None, [Note("auto_variant", f"{cause}: used {WITHOUT_EVIDENCE}.")]
    best_of_each: dict[str, Candidate] = {}
    for candidate in ranked:
        best_of_each.setdefault(candidate.recipe.variant.name, candidate)
    chosen, *others = map(_contender, best_of_each.values())
    baseline = sample.log_loss_of(priors)
    notes = compared_with_base_rates(chosen.log_loss, baseline, "In cross-validation")
    return Selection(n_rows=len(sample.codes), chosen=chosen, runners_up=others), notes


def _contender(candidate: Candidate) -> Contender:
    recipe = candidate.recipe
    return Contender.model_validate(
        {"variant": recipe.variant.name, "pooling": recipe.pooling, "shrinkage": recipe.shrinkage}
        | {name: getattr(candidate.losses, name) for name in ("brier", "accuracy", "log_loss")}
    )
