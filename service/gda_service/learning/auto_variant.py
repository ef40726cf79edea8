"""`variant: "auto"`: rank the candidates on a sample of the rows, and record the choice."""

from dataclasses import replace

from gda_service.budget import Budget
from gda_service.core.statistics import Statistics
from gda_service.core.types import Note
from gda_service.core.variants import QDA, VARIANTS
from gda_service.learning.calibrate import priors_of, tuned
from gda_service.learning.flexible.weigh_parts import weigh_parts
from gda_service.learning.reservoir import Reservoir
from gda_service.learning.sizes import fits_limits
from gda_service.learning.tuning import UNTUNED, Tuning
from gda_service.learning.validation.folds import Sample
from gda_service.learning.validation.selection import Search
from gda_service.learning.validation.winner import Candidate
from gda_service.prediction.predictor import covariance_spec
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
    is_small &= not statistics.encoding.has_indicators
    return is_small and fits_limits(limits, QDA, n_classes, n_features)


def choose(
    statistics: Statistics, reservoir: Reservoir, options: FitOptions, budget: Budget
) -> tuple[Tuning, list[Note]]:
    """Empty if nothing could be cross-validated. A given pooling or numeric shrinkage is kept."""
    statistics.check_range()
    priors = priors_of(statistics, options)
    shape = statistics.means.shape
    given = options.model_dump(include=options.model_fields_set & {"pooling", "shrinkage"})
    fixed = {name: value for name, value in given.items() if value != "auto"}
    is_flexible = options.variant == "flexible"
    search = Search(
        statistics,
        [
            variant
            for variant in VARIANTS.values()
            if variant.level <= statistics.level and fits_limits(budget.limits, variant, *shape)
            # The isotropic variants would make it depend on the units.
            if variant.structure.ndim or not is_flexible
        ],
        covariance_spec(options, QDA),
        fixed.get("pooling"),
        fixed.get("shrinkage"),
        is_flexible or options.calibrate,
        priors,
        budget,
    )
    search, sample = _by_whole_rows(search, reservoir.sample(statistics, search.affordable_rows()))
    sample = search.can_hold_out(sample)
    if not (found := search.findings(sample)):
        cause = "The rows are too few or too alike to cross-validate"
        return UNTUNED, [Note("auto_variant", f"{cause}: used {WITHOUT_EVIDENCE}.")]
    best_of_each: dict[str, Candidate] = {}
    for candidate in (found.winner, *found.others):
        best_of_each.setdefault(candidate.spec.variant.name, candidate)
    chosen, *others = map(_contender, best_of_each.values())
    selection = {"n_rows": len(sample.codes), "chosen": chosen, "runners_up": others}
    tuning = weigh_parts(search.statistics, sample, found, priors, budget) if is_flexible else None
    tuning = tuning or tuned(found.scored, found.rivals, statistics)
    selection["fixed"] = list(fixed)
    return tuning._replace(selection=Selection.model_validate(selection)), []


def _by_whole_rows(search: Search, sample: Sample) -> tuple[Search, Sample]:
    """Scale the weights down to 1 at most, so that leaving out one copy leaves out the whole row.

    A row that is judged by its own copies favours the least regularised model. Only a small
    frequency table, which has too few rows to do without one, is left as it is.
    """
    statistics = search.statistics
    is_frequency_table = (
        2 * len(statistics.features) <= statistics.n_rows.sum() < _FEWEST_ROWS_TO_CHOOSE
    )
    if sample.weights is None or is_frequency_table or (heaviest := sample.weights.max()) <= 1:
        return search, sample
    return (
        replace(search, statistics=statistics.scaled(1 / heaviest)),
        replace(sample, weights=sample.weights / heaviest),
    )


def _contender(candidate: Candidate) -> Contender:
    spec = candidate.spec
    return Contender.model_validate(
        {"variant": spec.variant.name, "pooling": spec.pooling, "shrinkage": spec.shrinkage}
        | {name: getattr(candidate.losses, name) for name in ("brier", "accuracy", "log_loss")}
    )
