"""A version's numbers, as JSON."""

from collections.abc import Collection

from gda_service.api.http.json_encoding import Rendered, render
from gda_service.core.model import Model
from gda_service.core.statistics import Statistics
from gda_service.learning.documents import parameters_document, statistics_document
from gda_service.schemas.summary import Description


def render_parameters(model: Model, include: Collection[str]) -> Rendered:
    return render(parameters_document(model, include))


def render_statistics(statistics: Statistics, description: Description) -> Rendered:
    assert description.options is not None
    return render(statistics_document(statistics, description.options, description.selection))
