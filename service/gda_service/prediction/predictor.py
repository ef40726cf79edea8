"""A finished, immutable classifier. Every route and every program scores rows through it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gda_service.budget import BYTES_PER_CELL, FEWER_GAPS, Budget
from gda_service.core.gaps import Patterns
from gda_service.core.model import Model
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.relations import Relations
from gda_service.core.scores import Scores
from gda_service.core.types import Floats, Ints, Label
from gda_service.core.variants import Variant
from gda_service.prediction.decisions import decision_rule
from gda_service.prediction.outputs import (
    RELATIVE_OUTPUTS,
    Predictions,
    cells_per_row,
    collect,
    output_function,
)
from gda_service.prediction.priors import resolve_priors
from gda_service.prediction.typicality import Typicality
from gda_service.schemas.fitting import EstimationOptions
from gda_service.schemas.scoring import RuleOptions, ScoringOptions
from gda_service.schemas.summary import Description
from gda_service.settings import Limits
from gda_service.tables.dataset import Dataset, Meter
from gda_service.tables.in_memory import dataset_of, options_of
from gda_service.tables.named_rows import with_names

# The exponential and comparisons of one class's score, in floating-point operations.
_OPERATIONS_PER_SCORE = 200
_NO_RULE = RuleOptions()


@dataclass(frozen=True, eq=False)
class Predictor:
    """Rows become tables, `scores` turns those into scores, and a decision rule picks classes."""

    description: Description
    model: Model
    sizes: Floats | None = None  # each class's sample size; None if the parameters were given
    distance_law: Floats | None = None  # if the covariance is regularised
    relations: Relations | None = None

    @property
    def features(self) -> tuple[str, ...]:
        return self.model.features

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.model.classes

    def predict(self, rows: Any, **options: Any) -> NDArray[Any]:
        """Each row's label. The options are those of `/predict`.

        `rows` are lists, records, an array, or a pandas, Polars or Arrow table.
        """
        return self.labels_at(self._classify_objects(rows, options, ()).positions)

    def predict_proba(self, rows: Any, **options: Any) -> Floats:
        """Rows x classes: the probability of each class, in the order of `classes`."""
        outputs = self._classify_objects(rows, options, ("probabilities",)).outputs
        return np.ascontiguousarray(outputs["probabilities"])

    def classify(
        self, dataset: Dataset, options: ScoringOptions, outputs: Sequence[str], budget: Budget
    ) -> Predictions:
        """Each row's class, and the `outputs`: `probabilities`, or what `include` may name."""
        n_classes, absolute = len(self.classes), not RELATIVE_OUTPUTS.issuperset(outputs)
        priors = resolve_priors(options.priors, self.classes)
        typicality = self.typicality(budget) if "typicality" in outputs else None
        functions: list[Callable[[Any], Any]] = [self.decision(options, budget.limits)]
        functions += (
            typicality if typicality and name == "typicality" else output_function(name, n_classes)
            for name in outputs
        )
        names = [*outputs, "n_missing"] if options.missing == "marginalize" else outputs
        cells = self.cells_per_label + cells_per_row(names, n_classes)
        parts = []
        ids: list[object] = []
        meter = Meter(budget, self.operations_per_row(absolute), cells)
        for table in dataset.tables(meter, self.features):
            table.refuse_gaps(options.missing)
            blocks = self.scores(table.values, table.has_gaps, priors, budget, absolute=absolute)
            arrays = collect(blocks, functions, len(table))
            if typicality:
                arrays[1 + outputs.index("typicality")][typicality.breaks_rule(table.values)] = 0
            if options.missing == "marginalize":
                arrays.append(np.isnan(table.values).sum(axis=1))
            parts.append(arrays)
            ids += table.ids or ()
        whole = parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))
        named = dict(zip(names, whole[1:], strict=True))
        if typicality and (notes := typicality.notes()):
            named["notes"] = notes
        return Predictions(whole[0], named | {"ids": ids} if ids else named)

    def classify_together(self, blocks: Sequence[Floats]) -> tuple[Ints, Scores]:
        """Short blocks of complete rows, under no options: each to the bit as `classify` would."""
        scores = self.model.score_blocks(blocks)
        return self._stored_decision(scores), scores

    def decision(self, options: RuleOptions, limits: Limits) -> Callable[[Scores], Ints]:
        """What picks each row's class: the call's rule if it has one, and else the version's."""
        if options.states_rule:
            return decision_rule(self.classes, options, limits)
        return self._stored_decision

    @property
    def stored_rule(self) -> RuleOptions:
        return self.description.options or _NO_RULE

    def scores(
        self,
        values: Floats,
        has_gaps: bool,
        priors: Floats | None,
        budget: Budget,
        *,
        absolute: bool = False,
    ) -> Iterator[tuple[slice | Ints, Scores]]:
        """Rows (N, features) in blocks, each with its positions. Gaps are marginalised."""
        blocks: Iterator[tuple[slice | Ints, Scores]]
        if has_gaps:
            if self.relations:
                # This spares most patterns of gaps a model of their own.
                values = self.relations.defining(self.model.ignored).filled(values)
            patterns = Patterns(self.model, values, self.relations)
            budget.spend(patterns.work, FEWER_GAPS)
            blocks = patterns.score(priors, absolute)
        else:
            blocks = self.model.score(values, priors, absolute=absolute)
        for block in blocks:
            yield block
            budget.checkpoint()

    def typicality(self, budget: Budget) -> Typicality:
        training = self.sizes, self.spec, self.distance_law, self.relations
        return Typicality(self.model, *training, self.description.distance_ranks, budget)

    def labels_at(self, positions: Ints) -> NDArray[Any]:
        return np.asarray(self._labels.take(positions))

    def operations_per_row(self, absolute: bool = False) -> int:
        """About the arithmetic of scoring a complete row."""
        kernel = self.model.kernel
        distances = 2 * self.model.covariance.size * (absolute or not kernel.is_safe)
        per_class = _OPERATIONS_PER_SCORE + 2 * len(self.classes) * bool(self.stored_rule.costs)
        return kernel.flops_per_row + distances + per_class * len(self.classes)

    @cached_property
    def cells_per_label(self) -> int:
        """Long labels count as several cells, so that a limit on cells also bounds the bytes."""
        return 1 + max(len(str(label).encode()) for label in self.classes) // BYTES_PER_CELL

    @property
    def spec(self) -> CovarianceSpec | None:
        """How the covariance was estimated; None if it was given."""
        options = self.description.options
        return None if options is None else covariance_spec(options, self.model.variant)

    @property
    def nbytes(self) -> int:
        return self.model.nbytes + (self.relations.nbytes if self.relations else 0)

    @cached_property
    def _stored_decision(self) -> Callable[[Scores], Ints]:
        return decision_rule(self.classes, self.stored_rule, Limits.unbounded())

    @cached_property
    def _labels(self) -> NDArray[Any]:
        return np.array(self.classes, object if isinstance(self.classes[0], str) else None)

    def _classify_objects(
        self, rows: Any, given: dict[str, Any], outputs: Sequence[str]
    ) -> Predictions:
        options, limits = options_of(ScoringOptions, given), Limits.unbounded()
        dataset = dataset_of(with_names(rows, lambda: self.features), options, limits)
        return self.classify(dataset, options, outputs, Budget(limits))


def covariance_spec(options: EstimationOptions, variant: Variant) -> CovarianceSpec:
    return CovarianceSpec(
        variant,
        unbiased=options.estimator == "unbiased",
        pooling=options.pooling,
        shrinkage=options.shrinkage,
        repair=options.singular == "repair",
    )
