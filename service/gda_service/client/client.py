"""One method for each route. Keyword options are the route's own, under the same names."""

import copy
import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import httpx
import numpy as np
from numpy.typing import NDArray

from gda_service import __version__
from gda_service.client.bodies import (
    Labels,
    Options,
    Rows,
    file_body,
    is_distributed,
    json_body,
    query_of,
    rows_body,
)
from gda_service.client.parsing import Posterior, read
from gda_service.client.signatures import on_labelled_rows, on_rows, without_model
from gda_service.client.transport import Body, Progress, Transport
from gda_service.errors import InvalidError, SetupError, quote
from gda_service.schemas.analysis import (
    Boundary,
    BoundaryPage,
    Distribution,
    ExplainOptions,
    Explanation,
    Projection,
    Sample,
)
from gda_service.schemas.base import REF_PATTERN
from gda_service.schemas.drift import Drift, DriftOptions
from gda_service.schemas.evaluation import CompareOptions, Comparison, EvaluateOptions, Evaluation
from gda_service.schemas.fitting import FitOptions, UpdateOptions
from gda_service.schemas.merging import StatisticsDocument
from gda_service.schemas.parameters import AnyParameters, Parameters
from gda_service.schemas.report import Report
from gda_service.schemas.rows import ColumnOptions, Columns
from gda_service.schemas.scoring import PosteriorOptions, Prediction, ScoringOptions
from gda_service.schemas.service import Health, VariantInfo, VariantList
from gda_service.schemas.summary import Summary, SummaryPage
from gda_service.tables.files import Format

if TYPE_CHECKING:
    from gda_service.learning.like import Template

DEFAULT_URL = "http://127.0.0.1:8000"


class Client:
    """A connection to a service, which threads may share.

    A `ref` is `name`, `name@3` or `name@alias`. Rows are lists, records, a NumPy array, a pandas,
    Polars or Arrow table, or a file's path.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float | None = 600,
        retries: int = 4,
        progress: Progress | None = None,
        **http_options: Any,
    ) -> None:
        """The defaults are GDA_URL, and GDA_API_KEY or else GDA_READ_API_KEY.

        `progress` is told the bytes sent so far, and their total if it is known. `http_options`,
        such as `verify` or `proxy`, go to `httpx.Client`.
        """
        url = url or os.environ.get("GDA_URL") or DEFAULT_URL
        key = key or os.environ.get("GDA_API_KEY") or os.environ.get("GDA_READ_API_KEY")
        headers = {b"User-Agent": f"gda-service/{__version__}".encode()}
        if key:
            headers[b"Authorization"] = f"Bearer {key.strip()}".encode()
        http_options.setdefault("timeout", httpx.Timeout(timeout, connect=10))
        http = httpx.Client(base_url=_base_url(url), **http_options)
        http.headers.update(headers)
        self._transport = Transport(http, retries, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.http.close()

    def expecting(self, version: int | None) -> Self:
        """A view whose writes are made only if their target is at `version`; None is absent."""
        view = copy.copy(self)
        conditions = {"If-None-Match": "*"} if version is None else {"If-Match": f'"{version}"'}
        view._transport = replace(self._transport, conditions=conditions)
        return view

    @on_labelled_rows(FitOptions)
    def fit(self, ref: str, rows: Rows, labels: Labels = None, **options: Any) -> Summary:
        """Fit and store a new version. A Dask frame's rows stay on its cluster."""
        if is_distributed(rows):
            from gda_service.client.distributed import fit_request

            like = self._template(options["like"]) if options.get("like") else None
            return self.merge(ref, **fit_request(rows, labels, options, like))
        return self._write("PUT", _path(ref), *rows_body(rows, labels, options))

    @on_labelled_rows(UpdateOptions)
    def update(self, ref: str, rows: Rows, labels: Labels = None, **options: Any) -> Summary:
        """Store the model of all the rows so far and these. Takes a Dask frame too."""
        base = _base(ref, options)
        if is_distributed(rows):
            from gda_service.client.distributed import update_request

            request = update_request(rows, labels, options, base, self._template(base))
            return self.merge(ref, **request)
        return self._write("POST", _path(ref, "update"), *self._rows(base, rows, labels, options))

    def remove(
        self, ref: str, rows: Rows | None = None, labels: Labels = None, **options: Any
    ) -> Summary:
        """Store the model without these rows, or without those that the listed `versions` added."""
        if rows is None:
            return self._write("POST", _path(ref, "remove"), json_body(options))
        return self._write(
            "POST", _path(ref, "remove"), *self._rows(_base(ref, options), rows, labels, options)
        )

    def merge(
        self,
        name: str,
        sources: list[str | StatisticsDocument | Mapping[str, Any]],
        **options: Any,
    ) -> Summary:
        """Store the model of all the sources together: refs, or what `statistics` gave."""
        return self._write("POST", _path(name, "merge"), json_body({"sources": sources} | options))

    def patch(self, name: str, **options: Any) -> Summary:
        """Store a version with other fit options, or another `threshold` or `costs`."""
        return self._write("PATCH", _path(name), json_body(options))

    def put_parameters(
        self,
        name: str,
        parameters: AnyParameters | Mapping[str, Any],
        keep_versions: int | None = None,
        retain_versions: int | None = None,
    ) -> Summary:
        """Store a model given by its priors, means and covariance."""
        options = {"keep_versions": keep_versions, "retain_versions": retain_versions}
        return self._write("PUT", _path(name, "parameters"), json_body(parameters), options)

    def import_estimator(
        self,
        name: str,
        estimator: object,
        features: list[str] | None = None,
        keep_versions: int | None = None,
        retain_versions: int | None = None,
    ) -> Summary:
        """Store a fitted scikit-learn LDA, QDA or GaussianNB, to give the same posteriors."""
        from gda_service.client.sklearn_import import parameters_of

        parameters = parameters_of(estimator, features)
        return self.put_parameters(name, parameters, keep_versions, retain_versions)

    def export(self, ref: str, path: str | os.PathLike[str]) -> None:
        """Write a whole version to a file, for `import_model` or `gda_service.load`."""
        Path(path).write_bytes(self._get(_path(ref, "export")).content)

    def import_model(
        self,
        name: str,
        path: str | os.PathLike[str],
        keep_versions: int | None = None,
        retain_versions: int | None = None,
    ) -> Summary:
        """Store an exported file as the name's newest version."""
        body = file_body(Path(path), Format.MODEL)
        options = {"keep_versions": keep_versions, "retain_versions": retain_versions}
        return self._write("PUT", _path(name, "import"), body, options)

    def set_alias(self, name: str, alias: str, version: int) -> Summary:
        return self._write("PUT", _path(name, "aliases", alias), json_body({"version": version}))

    def remove_alias(self, name: str, alias: str) -> None:
        self._send("DELETE", _path(name, "aliases", alias), writes=True)

    def delete(self, ref: str, *, force: bool = False) -> None:
        """Delete a model, or one version. `force` removes any aliases that point there."""
        self._send("DELETE", _path(ref), None, {"force": force}, writes=True)

    @on_rows(ScoringOptions)
    def predict(self, ref: str, rows: Rows, **options: Any) -> Prediction:
        return read(Prediction, self._post(ref, "predict", rows, options))

    @on_rows(PosteriorOptions)
    def posterior(self, ref: str, rows: Rows, **options: Any) -> Posterior:
        """Labels, probabilities and whatever `include` names."""
        return read(Posterior, self._post(ref, "posterior", rows, options))

    @on_rows(ScoringOptions)
    def probabilities(self, ref: str, rows: Rows, **options: Any) -> NDArray[np.float64]:
        """Rows x classes, and nothing else: the fastest way to score many rows."""
        encoded = self._rows(ref, rows, None, options)
        reply = self._send("POST", _path(ref, "posterior"), *encoded, accept=Format.NPY.value)
        matrix: NDArray[np.float64] = np.load(io.BytesIO(reply.content), allow_pickle=False)
        return matrix

    @on_rows(ExplainOptions)
    def explain(self, ref: str, rows: Rows, **options: Any) -> Explanation:
        """Each feature's share of each decision, or of each row's distance from its class."""
        return read(Explanation, self._post(ref, "explain", rows, options))

    @on_rows(ColumnOptions)
    def project(self, ref: str, rows: Rows, **options: Any) -> Projection:
        """Fisher's discriminant coordinates."""
        return read(Projection, self._post(ref, "project", rows, options))

    @on_labelled_rows(EvaluateOptions)
    def evaluate(self, ref: str, rows: Rows, labels: Labels = None, **options: Any) -> Evaluation:
        return read(Evaluation, self._post(ref, "evaluate", rows, options, labels))

    @on_rows(DriftOptions)
    def drift(self, ref: str, rows: Rows, **options: Any) -> Drift:
        """Whether these rows differ from the training rows, and in which columns."""
        return read(Drift, self._post(ref, "drift", rows, options))

    @without_model(CompareOptions)
    def compare(self, rows: Rows, labels: Labels = None, **options: Any) -> Comparison:
        """Cross-validate the variants. Nothing is stored."""
        return read(Comparison, self._send("POST", "/compare", *rows_body(rows, labels, options)))

    def columns(self, rows: Rows, **options: Any) -> Columns:
        """What each column holds, as a fit would read it."""
        return read(Columns, self._send("POST", "/columns", *rows_body(rows, None, options)))

    def sample(self, ref: str, n: int, label: object = None, seed: int | None = None) -> Sample:
        body = json_body({"n": n, "label": label, "seed": seed})
        return read(Sample, self._send("POST", _path(ref, "sample"), body))

    def plot(
        self, ref: str, rows: Rows | None = None, labels: Labels = None, **options: Any
    ) -> bytes:
        """A PNG, or with `format="svg"` an SVG, of the model and any rows."""
        if rows is None:
            return self._get(_path(ref, "plot"), **options).content
        return self._post(ref, "plot", rows, options, labels).content

    def describe(self, ref: str) -> Summary:
        return read(Summary, self._get(_path(ref)))

    def models(self) -> Iterator[Summary]:
        """The newest version of each, by name. Pages are fetched as they are needed."""
        return (item for page in self._pages(SummaryPage, "/models") for item in page.items)

    def versions(self, name: str) -> Iterator[Summary]:
        """Oldest first."""
        pages = self._pages(SummaryPage, _path(name, "versions"))
        return (item for page in pages for item in page.items)

    def parameters(self, ref: str, include: list[str] | None = None) -> AnyParameters:
        return read(Parameters, self._get(_path(ref, "parameters"), include=include)).root

    def statistics(self, ref: str) -> StatisticsDocument:
        return read(StatisticsDocument, self._get(_path(ref, "statistics")))

    def report(self, ref: str) -> Report:
        """The classical tests and coefficients."""
        return read(Report, self._get(_path(ref, "report")))

    def boundaries(self, ref: str, classes: list[Any] | None = None) -> Iterator[Boundary]:
        """One for each pair of classes, or for the given pair; all of one version."""
        summary = self.describe(ref)
        path = _path(f"{summary.name}@{summary.version}", "boundary")
        pages = self._pages(BoundaryPage, path, classes=classes)
        return (item for page in pages for item in page.items)

    def distribution(self, ref: str, feature: str | None = None, **options: float) -> Distribution:
        """One feature in each class. The options are `above`, `below` and `coverage`."""
        return read(Distribution, self._get(_path(ref, "distribution"), feature=feature, **options))

    def variants(self) -> list[VariantInfo]:
        return read(VariantList, self._get("/variants")).items

    def health(self) -> Health:
        return read(Health, self._get("/health/ready"))

    def metrics(self) -> str:
        """In Prometheus's text format."""
        return self._get("/metrics").text

    def _template(self, ref: str) -> Template:
        from gda_service.client.distributed import template_of

        summary = self.describe(ref)
        return template_of(summary, lambda: self.statistics(f"{summary.name}@{summary.version}"))

    def _pages[P: (SummaryPage, BoundaryPage)](
        self, schema: type[P], path: str, **options: Any
    ) -> Iterator[P]:
        yield (page := read(schema, self._get(path, **options)))
        while page.next is not None:
            yield (page := read(schema, self._get(path, after=page.next, **options)))

    def _rows(self, ref: str, rows: Rows, labels: Labels, options: Options) -> tuple[Body, Options]:
        return rows_body(rows, labels, options, lambda: self.describe(ref).features)

    def _get(self, path: str, **options: Any) -> httpx.Response:
        return self._send("GET", path, None, options)

    def _post(
        self, ref: str, action: str, rows: Rows, options: Options, labels: Labels = None
    ) -> httpx.Response:
        return self._send("POST", _path(ref, action), *self._rows(ref, rows, labels, options))

    def _write(self, method: str, path: str, body: Body, options: Options | None = None) -> Summary:
        return read(Summary, self._send(method, path, body, options, writes=True))

    def _send(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        options: Options | None = None,
        *,
        writes: bool = False,
        accept: str | None = None,
    ) -> httpx.Response:
        query = query_of(options or {})
        return self._transport.send(method, path, body, query, writes=writes, accept=accept)


def _path(*parts: str) -> str:
    """Unchecked, a name such as `..` or `a/b` would lead to another route."""
    for part in parts:
        if not re.fullmatch(REF_PATTERN, part):
            raise InvalidError(
                "invalid_name",
                f"{quote(part)} is not a name. Use 1 to 64 of A-Z a-z 0-9 _ . -, starting with a "
                "letter or digit, and for one version add @ and its number or alias.",
            )
    return "/".join(("/models", *parts))


def _base(name: str, options: Options) -> str:
    return f"{name}@{options['base']}" if options.get("base") else name


def _base_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise SetupError("invalid_url", f"The URL is not valid. Write it like {DEFAULT_URL}.")
    return url
