"""What a caller sent, as options and a `Dataset`. The library sees only those."""

import codecs
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import BaseModel

from gda_service.core.types import Floats
from gda_service.errors import Cause
from gda_service.schemas.rows import ColumnOptions, FileOptions, LabelOptions
from gda_service.schemas.validation import Query, invalid, read_options
from gda_service.tables.dataset import Dataset
from gda_service.tables.files import File, Format
from gda_service.tables.json.document import parse_object, parse_plainly
from gda_service.tables.labels import is_exact


@dataclass(slots=True)
class Payload(File):
    """A body and its query. Each is parsed once, when it is first needed."""

    query: Query
    _fields: dict[str, Any] | None = field(default=None, init=False)
    _options: Any = field(default=None, init=False)

    def fields(self) -> dict[str, Any]:
        """Those of a JSON body. `rows` may have been read into an array already."""
        if self._fields is None:
            is_json = self.format is Format.JSON
            self._fields = parse_object(self._utf8(), self.limits) if is_json else {}
        return self._fields

    def options[S: BaseModel](self, schema: type[S]) -> S:
        """Validate the query, and the body's fields besides those that hold rows and labels."""
        if type(self._options) is not schema:
            data = ["rows"] * issubclass(schema, FileOptions)
            data += ["labels"] * issubclass(schema, LabelOptions)
            body = {name: value for name, value in self.fields().items() if name not in data}
            if data and "rows" not in self.fields():
                _refuse_misnamed_rows(schema, body)
            self._options = read_options(schema, body, self.query)
        options: S = self._options
        return options

    def option(self, schema: type[BaseModel], name: str) -> Any:
        """One option. A body that cannot hold it, even in escapes, is not parsed to look for it."""
        if self.format is Format.JSON and self._fields is None:
            text = self._utf8()
            if f'"{name}"'.encode() not in text and b"\\" not in text:
                return getattr(read_options(schema, {}, self.query), name)
        return getattr(self.options(schema), name)

    def dataset(self, options: ColumnOptions) -> Dataset:
        if self.format is not Format.JSON:
            return Dataset(self, options, self.limits)
        rows = self.fields().get("rows")
        if isinstance(rows, np.ndarray) and _needs_exact_integers(rows, options):
            rows = parse_plainly(self._utf8())["rows"]
        return Dataset(rows, options, self.limits, self.fields().get("labels"))

    def bare_rows(self) -> Any:
        """The rows as they were parsed, if they are all that was sent."""
        fields = self.fields()
        return fields.get("rows") if len(fields) == 1 and not self.query else None

    def _utf8(self) -> bytes:
        text = self.read()
        if self.charset is not None:
            try:
                text = text.decode(self.charset).encode()
            except UnicodeError:
                raise self.undecodable() from None
        return text.removeprefix(codecs.BOM_UTF8)


def _refuse_misnamed_rows(schema: type[BaseModel], body: dict[str, Any]) -> None:
    """Other model servers call them "instances", "inputs" or "data"."""
    for name, value in body.items():
        if name not in schema.model_fields and isinstance(value, list | dict):
            raise invalid([Cause((name[:60],), 'unknown field. Send the rows in "rows"')])


def _needs_exact_integers(rows: Floats, options: ColumnOptions) -> bool:
    """An array of doubles would turn the identifier 7 into 7.0, and round very long labels."""
    if options.id is not None or getattr(options, "groups", None) is not None:
        return True
    return getattr(options, "target", None) is not None and not is_exact(rows)
