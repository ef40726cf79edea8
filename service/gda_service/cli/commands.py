"""The commands' arguments. What they run is imported late, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gda_service.cli.flags import with_flags
from gda_service.schemas.drift import DriftOptions
from gda_service.schemas.evaluation import CompareOptions, EvaluateOptions
from gda_service.schemas.fitting import (
    FitOptions,
    PatchRequest,
    RemoveOptions,
    UpdateOptions,
    WriteOptions,
)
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
@with_flags(UpdateOptions)
def update(
    name: _Name, file: _File, url: _Url = None, as_json: _Json = False, **options: Any
) -> None:
    """Add a file's rows to a model, as a new version."""
    from gda_service.cli import reports, running

    with running.connected(url, options, uploading=file) as client:
        summary = client.update(name, file, **options)
    running.show(summary, reports.fitted, as_json)


@app.command()
@with_flags(RemoveOptions)
def remove(
    name: _Name,
    file: Annotated[
        Path | None,
        typer.Argument(help="The labelled rows. Or give --versions.", exists=True, dir_okay=False),
    ] = None,
    url: _Url = None,
    as_json: _Json = False,
    **options: Any,
) -> None:
    """Take a file's rows out of a model, or those that some versions added, as a new version."""
    from gda_service.cli import reports, running

    with running.connected(url, options, uploading=file) as client:
        given = options if file else running.typed(RemoveOptions, options)
        summary = client.remove(name, file, **given)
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
@with_flags(DriftOptions)
def drift(
    name: _Ref, file: _File, url: _Url = None, as_json: _Json = False, **options: Any
) -> None:
    """Say whether a file's rows differ from the training rows, and in which columns."""
    from gda_service.cli import reports, running

    with running.connected(url, options, uploading=file) as client:
        found = client.drift(name, file, **options)
    running.show(found, reports.drifted, as_json)


@app.command()
def report(name: _Ref, url: _Url = None, as_json: _Json = False) -> None:
    """Print Wilks' lambda, Box's M, Fisher's coefficients and each column's F tests."""
    from gda_service.cli import reports, running

    with running.connected(url, {}) as client:
        found = client.report(name)
    running.show(found, reports.analysed, as_json)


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

    with running.connected(url, options) as client:
        summary = client.patch(name, **running.typed(PatchRequest, options))
    running.show(summary, reports.fitted, as_json)


@app.command()
def alias(
    name: _Name,
    alias: Annotated[str, typer.Argument(help="Such as production.")],
    version: Annotated[int | None, typer.Argument(help="The version's number.")] = None,
    drop: Annotated[bool, typer.Option("--remove", help="Remove the alias instead.")] = False,
    url: _Url = None,
) -> None:
    """Point an alias at a version, to release it or to roll back."""
    from gda_service.cli import running

    if drop == (version is not None):
        raise typer.BadParameter("give either a version or --remove.")
    with running.connected(url, {}) as client:
        if version is None:
            client.remove_alias(name, alias)
        else:
            client.set_alias(name, alias, version)
    typer.echo(f"Removed {name}@{alias}." if drop else f"{name}@{alias} is now version {version}.")


@app.command()
def delete(
    ref: Annotated[str, typer.Argument(help="name for every version, or name@3 for one.")],
    force: Annotated[
        bool, typer.Option("--force", help="Remove any aliases that point there too.")
    ] = False,
    url: _Url = None,
) -> None:
    """Delete a model, or one version, for good."""
    from gda_service.cli import running

    with running.connected(url, {}) as client:
        client.delete(ref, force=force)
    typer.echo(f"Deleted {ref}.")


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
