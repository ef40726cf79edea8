"""A finished, immutable classifier. Every route and every program scores rows through it."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gda_service.budget import BYTES_PER_CELL, FEWER_GAPS, Budget
from gda_service.core.basis import Basis
from gda_service.core.blend import Blend
from gda_service.core.encoding import Encoding
from gda_service.core.gaps import Patterns
from gda_service.core.mixed import MixedModel
from gda_service.core.model import Model
from gda_service.core.regularisation import CovarianceSpec
from gda_service.core.relations import UNBROKEN, Relations
from gda_service.core.scores import AbsoluteScores, Scores
from gda_service.core.types import Floats, Ints, Label
from gda_service.core.variants import Variant
from gda_service.features.encoder import Encoder
from gda_service.features.unseen import UnseenLevels
from gda_service.prediction.decisions import decision_rule
from gda_service.prediction.outputs import (
    OF_TYPICALITY,
    RELATIVE_OUTPUTS,
    Predictions,
    cells_per_row,
    collect,
    output_function,
)
from gda_service.prediction.priors import resolve_priors
from gda_service.prediction.typicality import Typicality
from gda_service.schemas.fitting import EstimationOptions
from gda_service.schemas.scoring import NoveltyOption, RuleOptions, ScoringOptions
from gda_service.schemas.summary import Description
from gda_service.settings import Limits
from gda_service.tables.arrays import all_finite
from gda_service.tables.dataset import Dataset, Meter
from gda_service.tables.in_memory import dataset_of, options_of
from gda_service.tables.named_rows import with_names
from gda_service.tables.plain_records import PlainRecords
from gda_service.tables.table import Table

# The exponential and comparisons of one class's score, in floating-point operations.
_OPERATIONS_PER_SCORE = 200
# To encode one feature of a row, and to compare it with a mean without the help of BLAS.
_OPERATIONS_PER_FEATURE, _OPERATIONS_PER_MEAN = 30, 50
# As Python objects.
_BYTES_PER_COLUMN, _BYTES_PER_FEATURE = 1000, 200
_NO_RULE = RuleOptions()


@dataclass(frozen=True, eq=False)
class Predictor:
    """Rows become tables, `scores` turns those into scores, and a decision rule picks classes."""

    description: Description
    model: Model
    sizes: Floats | None = None  # each class's sample size; None if the parameters were given
    distance_law: Floats | None = None  # if the covariance is regularised
    relations: Relations | None = None
    blend: Blend | None = None  # if it is flexible, and has parts besides `model`

    @property
    def features(self) -> tuple[str, ...]:
        """The columns that a row must have."""
        return self.encoding.names

    @property
    def encoding(self) -> Encoding:
        return self.model.encoding

    @property
    def basis(self) -> Basis | None:
        return self.blend.basis if self.blend else None

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.encoding)

    @cached_property
    def plain_records(self) -> PlainRecords:
        return PlainRecords(self.encoding)

    @cached_property
    def has_learned_gaps(self) -> bool:
        return self.encoding.has_indicators and any(c.has_gaps for c in self.encoding.columns)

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

    def typicality_of(self, rows: Any, **options: Any) -> Floats:
        """How ordinary each row is. One below `novelty()` is novel."""
        return np.asarray(
            self._classify_objects(rows, options, ("typicality",)).outputs["typicality"]
        )

    def classify(
        self, dataset: Dataset, options: ScoringOptions, outputs: Sequence[str], budget: Budget
    ) -> Predictions:
        """Each row's class, and the `outputs`: `probabilities`, `novel`, or any of `include`."""
        n_classes, of_scores = len(self.classes), [n for n in outputs if n not in OF_TYPICALITY]
        absolute = not RELATIVE_OUTPUTS.issuperset(of_scores)
        priors = resolve_priors(options.priors, self.classes)
        law = self.typicality(budget) if len(of_scores) < len(outputs) else None
        functions: list[Callable[[Any], Any]] = [self.decision(options, budget.limits)]
        functions += (output_function(name, n_classes) for name in of_scores)
        functions += [Scores.best] if law else []
        is_counting = options.missing == "marginalize" or self.has_learned_gaps
        cells = self.cells_per_label + cells_per_row(outputs, n_classes) + is_counting
        parts, unseen = [], UnseenLevels()
        ids: list[object] = []
        meter = Meter(budget, self.operations_per_row(absolute, with_typicality=bool(law)), cells)
        for table, values in self.read(
            dataset.tables(meter, self.encoding), unseen, options.missing
        ):
            blocks = self.scores(values, table.may_lack_values, priors, budget, absolute=absolute)
            arrays = collect(blocks, functions, len(table))
            if law:
                arrays[-1] = self.typicalities(
                    values, table.may_lack_values, law, budget, arrays[-1]
                )
            if is_counting or self.encoding.has_indicators:
                arrays.append(self.count_missing(table))
            parts.append(arrays)
            ids += table.ids or ()
        whole = parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))
        found = dict(zip([*of_scores, "typicality"], whole[1:], strict=False))
        if "novel" in outputs:
            found["novel"] = found["typicality"] < self.novelty(options)
        named, notes = {name: found[name] for name in outputs}, unseen.notes()
        if is_counting or notes:
            named["n_missing"] = whole[-1]
        if notes := notes + (law.notes() if law else []):
            named["notes"] = notes
        return Predictions(whole[0], named | {"ids": ids} if ids else named)

    def novelty(self, options: NoveltyOption | None = None) -> float:
        """The typicality below which a row is novel: the call's, or else the version's, or 0."""
        if options and options.novelty is not None:
            return options.novelty
        return (self.description.options and self.description.options.novelty) or 0

    def typicalities(
        self,
        values: Floats,
        has_gaps: bool,
        law: Typicality,
        budget: Budget,
        best: Ints | None = None,
    ) -> Floats:
        """Of encoded rows. `best` has their most probable classes, if those are known already."""
        if best is None:
            (best,) = collect(
                self.scores(values, has_gaps, None, budget), [Scores.best], len(values)
            )
        found = np.empty(len(values))
        for at, scores in self.gaussian_scores(values, has_gaps, None, budget, absolute=True):
            assert isinstance(scores, AbsoluteScores)
            found[at] = law(scores, best[at])
            budget.checkpoint()
        if self.relations:
            found[law.broken_rules(values) != UNBROKEN] = 0
        return found

    def read(
        self, tables: Iterable[Table], unseen: UnseenLevels, missing: str
    ) -> Iterator[tuple[Table, Floats]]:
        """The tables, in pieces of bounded size, each with its rows as the model's features."""
        for table in tables:
            table.refuse_gaps(missing)
            unseen.add(table)
            for piece in table.pieces(len(self.model.features)):
                yield piece, self.encoder.encode(piece.values)

    def count_missing(self, table: Table) -> Ints:
        if not table.may_lack_values:
            return np.zeros(len(table), dtype=np.intp)
        return np.asarray(self.encoder.unmeasured(table.values).sum(axis=1))

    def classify_together(self, blocks: Sequence[Floats]) -> tuple[Ints, Scores]:
        """Short blocks of complete rows, under no options: each to the bit as `classify` would."""
        scores = self.model.score_blocks(blocks)
        if blend := self.blend:
            evidence = np.hstack([blend.evidence(block) for block in blocks])
            scores = blend.blended(scores, evidence, self.model.priors)
        return self.stored_decision(scores), scores

    def decision(self, options: RuleOptions, limits: Limits) -> Callable[[Scores], Ints]:
        """What picks each row's class: the call's rule if it has one, and else the version's."""
        if options.states_rule:
            return decision_rule(self.classes, options, limits)
        return self.stored_decision

    @property
    def stored_rule(self) -> RuleOptions:
        return self.description.options or _NO_RULE

    def scores(
        self,
        values: Floats,
        has_gaps: bool,  # false if there is surely no NaN
        priors: Floats | None,
        budget: Budget,
        *,
        absolute: bool = False,
    ) -> Iterator[tuple[slice | Ints, Scores]]:
        """Encoded rows in blocks, each with its positions. Any NaN is marginalised."""
        blocks = self.gaussian_scores(values, has_gaps, priors, budget, absolute=absolute)
        if self.blend and has_gaps:
            values = self.completed(values)
            n_lacking = int(np.isnan(values).any(axis=1).sum())
            budget.spend(n_lacking * self.blend.operations_per_explanation, FEWER_GAPS)
        for at, scores in blocks:
            if self.blend:
                scores = self.blend.applied(
                    scores, values[at], self.model.priors if priors is None else priors
                )
            yield at, scores
            budget.checkpoint()

    def gaussian_scores(
        self,
        values: Floats,
        has_gaps: bool,
        priors: Floats | None,
        budget: Budget,
        *,
        absolute: bool,
    ) -> Iterator[tuple[slice | Ints, Scores]]:
        """Like `scores`, but without a flexible model's further parts."""
        if not has_gaps or isinstance(self.model, MixedModel) or all_finite(values):
            return self.model.score(values, priors, absolute=absolute)
        # Completing the rows spares most patterns of gaps a model of their own.
        patterns = Patterns(self.model, self.completed(values), self.relations)
        budget.spend(patterns.work, FEWER_GAPS)
        return patterns.score(priors, absolute)

    def completed(self, values: Floats) -> Floats:
        """Encoded rows, with each gap filled that an ignored feature's equation gives."""
        relations = self.relations
        return relations.defining(self.model.ignored).filled(values) if relations else values

    def typicality(self, budget: Budget) -> Typicality:
        training = self.sizes, self.spec, self.distance_law, self.relations
        return Typicality(self.model, *training, self.description.distance_ranks, budget)

    @cached_property
    def _has_slow_law(self) -> bool:
        return self.typicality(Budget(Limits.unbounded())).needs_many_tables

    @property
    def has_quick_typicality(self) -> bool:
        """Without ranks it needs SciPy, which is slow to import."""
        if self.description.distance_ranks:
            return True
        return "scipy.special" in sys.modules and not self._has_slow_law

    def labels_at(self, positions: Ints) -> NDArray[Any]:
        return np.asarray(self._labels.take(positions))

    def operations_per_row(self, absolute: bool = False, *, with_typicality: bool = False) -> int:
        """About the arithmetic of scoring a complete row."""
        if with_typicality:
            return self.operations_per_row(absolute) + self.operations_per_row(absolute=True)
        kernel = self.model.kernel
        distances = 2 * self.model.covariance.size * (absolute or not kernel.is_safe)
        per_class = _OPERATIONS_PER_SCORE + 2 * len(self.classes) * bool(self.stored_rule.costs)
        if isinstance(self.model, MixedModel):
            distances += (
                4 * self.model.frequencies.size + _OPERATIONS_PER_MEAN * self.model.means.size
            )
        if self.encoding.has_indicators:
            distances += _OPERATIONS_PER_FEATURE * len(self.model.features)
        distances += self.blend.operations_per_row if self.blend else 0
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
        names = _BYTES_PER_COLUMN * len(self.features) + _BYTES_PER_FEATURE * len(
            self.model.features
        )
        return (
            self.model.nbytes
            + names
            + sum(each.nbytes for each in (self.relations, self.blend) if each)
        )

    @cached_property
    def stored_decision(self) -> Callable[[Scores], Ints]:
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


def ignored_columns(model: Model, blend: Blend | None) -> list[str]:
    """One that only repeats others still has curves and waves of its own."""
    names, owners = model.encoding.names, model.encoding.owners
    blended = {names[j] for j in owners[blend.expander.linear_features]} if blend else ()
    return [name for name in model.ignored_columns if name not in blended]


def n_parameters(model: Model, blend: Blend | None) -> int:
    return model.n_parameters + (blend.n_parameters if blend else 0)


def covariance_spec(options: EstimationOptions, variant: Variant) -> CovarianceSpec:
    return CovarianceSpec(
        variant,
        unbiased=options.estimator == "unbiased",
        pooling=options.pooling,
        shrinkage=options.shrinkage,
        repair=options.singular == "repair",
    )
