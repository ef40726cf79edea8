"""How far what a fit found by cross-validation still holds, for a version with other rows."""

from gda_service.core.statistics import Statistics
from gda_service.core.types import Note
from gda_service.learning.flexible.blending import outgrown_note
from gda_service.learning.tuning import Tuning
from gda_service.learning.validation.losses import compared_with_base_rates
from gda_service.learning.validation.selection import MOST_ROWS
from gda_service.tables.labels import label_text

# With this many times the rows, a model deserves more confidence than its calibration allows.
_OUTGROWN = 5
# A scale this small all but answers with the priors, whatever later rows and classes show.
_FLAT = 0.01


def still_valid(tuning: Tuning, statistics: Statistics) -> tuple[Tuning, list[Note]]:
    calibration, found = tuning.calibration, tuning.validation
    notes = outgrown_note(tuning.flexible, statistics) if tuning.flexible else []
    if found is None:
        return tuning, notes
    notes += compared_with_base_rates(
        found.log_loss, found.baseline_log_loss, "In cross-validation"
    )
    if calibration is None or calibration.scale == 1 or statistics.basis:
        return tuning, notes
    is_outgrown = found.n_rows < MOST_ROWS and statistics.size >= _OUTGROWN * found.n_rows
    has_new_class = not calibration.offsets.keys() >= set(map(label_text, statistics.classes))
    if calibration.scale < _FLAT and (is_outgrown or has_new_class):
        message = (
            "The calibration of the first rows would have flattened what the later ones show, so "
            "this version has none. For one, fit again on all the rows."
        )
        return tuning.uncalibrated(), [Note("calibration_dropped", message)]
    if is_outgrown and not tuning.flexible:
        message = (
            f"The probabilities were calibrated on {found.n_rows:,.0f} rows, and the model now has "
            f'{statistics.size:,.0f}. Fit it again, or PATCH it with "calibrate": false.'
        )
        notes.append(Note("outgrown_calibration", message))
    return tuning, notes
