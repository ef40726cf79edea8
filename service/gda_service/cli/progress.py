"""Progress on standard error, shown only if that is a terminal and gone once the work is done."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    ProgressColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)


@contextmanager
def upload_bar(file: Path | None) -> Iterator[Callable[[int, int | None], None] | None]:
    if file is None or not sys.stderr.isatty():
        yield None
        return
    with _bar(TaskProgressColumn()) as bar:
        sending = bar.add_task("Sending", total=file.stat().st_size)
        working = bar.add_task("Working", total=None, visible=False)

        def advance(done: int, total: int | None) -> None:
            bar.update(sending, completed=done, visible=done != total)
            bar.update(working, visible=done == total)

        yield advance


@contextmanager
def row_counter() -> Iterator[Callable[[int], None]]:
    # Rows that do not go to a file may reach the screen, as through `head`, and garble a bar.
    if not (sys.stderr.isatty() and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)):
        yield lambda n_rows: None
        return
    with _bar(TextColumn("{task.completed:,.0f} rows")) as bar:
        task = bar.add_task("Classifying", total=None)
        yield lambda n_rows: bar.advance(task, n_rows)


def _bar(amount: ProgressColumn) -> Progress:
    columns = TextColumn("{task.description}"), BarColumn(), amount, TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
