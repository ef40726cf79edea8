"""The commands' arguments. What they run is imported late, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gda_service.cli.flags import with_flags
from gda_service.schemas.evaluation import CompareOptions, EvaluateOptions
from gda_service.schemas.fitting import FitOptions, PatchRequest, WriteOptions
from gda_service.schemas.scoring import PosteriorOptions

app = typer.Typer()

_Name = Annotated[str, typer.Argument(help="The model's name.")]
_Ref = Annotated[str, typer.Argument(help="The model: name, name@3 or name@alias.")]
_File = Annotated[
    Path,
    typer.Argument(
        help="CSV, Parquet, Arrow, NDJSON, JSON, a workbook or npy, perhaps gzipped.",
        exists=True,
        dir_okay=False,
    ),
]
_Url = Annotated[
    str | None,
    typer.Option(
        help="The service. Also GDA_URL. Any key is read from GDA_API_KEY or GDA_READ_API_KEY.",
        show_default="http://127.0.0.1:8000",
    ),
]
_Json = Annotated[bool, typer.Option("--json", help="Print the reply as JSON.")]


@app.command()
@with_flags(FitOptions)
def fit(name: _Name, file: _File, url: _Url = None, as_json: _Json = False, **options: Any) -> None:
    """Fit a model to a file, and store it as the name's newest version."""
    from gda_service.cli import reports, running

    with running.connected(url, options, uploading=file) as client:
        summary = client.fit(name, file, **options)
    running.show(summary, reports.fitted, as_json)


@app.command()
@with_flags(PosteriorOptions)
def predict(
    name: _Ref,
    file: _File,
    url: _Url = None,
    labels_only: Annotated[
        bool, typer.Option("--labels-only", help="Leave the probabilities out.")
    ] = False,
    **options: Any,
) -> None:
    """Classify a file of any size, writing CSV to standard output."""
    from gda_service.cli import predict_file, running

    with running.connected(url, options) as client:
        predict_file.predict_file(client, name, file, options, labels_only)


@app.command()
@with_flags(EvaluateOptions)
def evaluate(
    name: _Ref, file: _File, url: _Url = None, as_json: _Json = False, **options: Any
) -> None:
    """Score a model on a labelled file."""
    from gda_service.cli import reports, running

    with running.connected(url, options, uploading=file) as client:
        evaluation = client.evaluate(name, file, **options)
    running.show(evaluation, reports.evaluated, as_json)


@app.command()
@with_flags(CompareOptions)
def compare(file: _File, url: _Url = None, as_json: _Json = False, **options: Any) -> None:
    """Cross-validate the variants on a labelled file. Nothing is stored."""
    from gda_service.cli import reports, running

    with running.connected(url, options, uploading=file) as client:
        comparison = client.compare(file, **options)
    running.show(comparison, reports.compared, as_json)


@app.command()
@with_flags(PatchRequest)
def patch(name: _Name, url: _Url = None, as_json: _Json = False, **options: Any) -> None:
    """Store a new version with another decision rule, or other fit options. It needs no rows."""
    from gda_service.cli import reports, running
    from gda_service.client.bodies import query_of
    from gda_service.schemas.validation import read_options

    with running.connected(url, options) as client:
        changes = read_options(PatchRequest, {}, query_of(options))
        summary = client.patch(name, **changes.model_dump(exclude_unset=True))
    running.show(summary, reports.fitted, as_json)


@app.command()
def export(
    ref: _Ref,
    file: Annotated[Path, typer.Argument(help="The file to write.", dir_okay=False)],
    url: _Url = None,
) -> None:
    """Write a whole version to a file, for import or for gda_service.load."""
    from gda_service.cli import running

    with running.connected(url, {}) as client:
        client.export(ref, file)


@app.command("import")
@with_flags(WriteOptions)
def import_model(
    name: _Name,
    file: Annotated[Path, typer.Argument(help="An exported model.", exists=True, dir_okay=False)],
    url: _Url = None,
    as_json: _Json = False,
    **options: Any,
) -> None:
    """Store an exported file as the name's newest version."""
    from gda_service.cli import reports, running

    with running.connected(url, options, uploading=file) as client:
        summary = client.import_model(name, file, **options)
    running.show(summary, reports.fitted, as_json)


@app.command()
def models(
    name: Annotated[str | None, typer.Argument(help="List this model's versions.")] = None,
    url: _Url = None,
    as_json: _Json = False,
) -> None:
    """List the stored models, or one model's versions."""
    from gda_service.cli import reports, running
    from gda_service.schemas.summary import SummaryPage

    with running.connected(url, {}) as client:
        items = list(client.models() if name is None else client.versions(name))
    running.show(SummaryPage(items=items, next=None), reports.listed, as_json)
