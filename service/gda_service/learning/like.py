"""Fit rows under what another model chose, so that the two merge."""

from typing import NamedTuple

from gda_service.budget import Budget
from gda_service.core.basis import Basis
from gda_service.core.statistics import ScatterLevel
from gda_service.errors import InvalidError, listing
from gda_service.learning.accumulate import Totals
from gda_service.learning.tuning import Tuning
from gda_service.learning.update import read_addition
from gda_service.schemas.fitting import ClassOptions, FitOptions, ModelOptions, TrainingOptions
from gda_service.schemas.summary import Description
from gda_service.tables.dataset import Dataset

_CHOSEN = ("variant", "estimator", "pooling", "shrinkage", "singular")


class Template(NamedTuple):
    """The model that `like` names. It has been fitted, and so has options."""

    description: Description
    basis: Basis | None

    def options(self, given: FitOptions) -> ModelOptions:
        """Priors, class order and decision rule are the new model's own."""
        about = self.description
        assert about.options is not None
        theirs = about.options.model_dump(include=set(_CHOSEN))
        allowed = theirs | {"variant": about.variant, "calibrate": about.calibration is not None}
        allowed["cross_validate"] = about.validation is not None
        stated = given.model_fields_set & allowed.keys()
        if given.variant == "auto" and not about.flexible and about.selection:
            stated.discard("variant")
        if differing := sorted(name for name in stated if getattr(given, name) != allowed[name]):
            raise InvalidError(
                "conflicts_with_like",
                f'"like" decides {listing(differing)}. Leave that out, or leave out "like".',
            )
        own = given.model_dump(include=set(ClassOptions.model_fields))
        missing = given.missing or about.options.missing
        return ModelOptions.model_validate(theirs | own | {"missing": missing})

    @property
    def tuning(self) -> Tuning:
        return Tuning.of(self.description)

    def read(self, dataset: Dataset, given: FitOptions, budget: Budget) -> Totals:
        self.options(given)  # A conflict is refused before any row is read.
        return self.sum_rows(dataset, given, budget)

    def sum_rows(self, dataset: Dataset, options: TrainingOptions, budget: Budget) -> Totals:
        """So that they can be added to its statistics, which are not at hand."""
        about = self.description
        level = ScatterLevel.PER_CLASS if about.selection else ScatterLevel.VARIANCES
        return read_addition(dataset, options, about, level, self.basis, budget)
