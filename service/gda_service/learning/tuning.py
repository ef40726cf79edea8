"""What a fit finds by cross-validation. It takes rows, so later versions inherit it unchanged."""

from typing import Any, NamedTuple, Self

from pydantic_core import to_jsonable_python

from gda_service.learning.flexible.blending import uncalibrated
from gda_service.schemas.calibration import Calibration, DistanceRanks, Validation
from gda_service.schemas.flexible import Flexible
from gda_service.schemas.merging import StatisticsDocument
from gda_service.schemas.summary import Description, Selection


class Tuning(NamedTuple):
    selection: Selection | None = None
    calibration: Calibration | None = None
    validation: Validation | None = None
    distance_ranks: DistanceRanks | None = None
    flexible: Flexible | None = None
    autocorrelations: dict[str, float] | None = None

    @classmethod
    def of(cls, source: Description | StatisticsDocument) -> Self:
        return cls(*(getattr(source, name) for name in cls._fields))

    def uncalibrated(self) -> Tuning:
        scale = self.calibration.scale if self.calibration else 1
        flexible = self.flexible and uncalibrated(self.flexible, scale)
        return self._replace(calibration=None, validation=None, flexible=flexible)

    def fields(self) -> dict[str, Any]:
        """As plain data, without the parts that it lacks."""
        return {name: to_jsonable_python(part) for name, part in self._asdict().items() if part}


UNTUNED = Tuning()
