"""Read a text file a block of whole lines at a time."""

import io
from collections.abc import Iterator

from gda_service.errors import UnreadableError
from gda_service.settings import MIB
from gda_service.tables.files import File

BLOCK_CHARACTERS = 4 * MIB
LONGEST_LINE = 16 * MIB


def text_blocks(file: File, size: int | None = None) -> Iterator[str]:
    """Blocks of about `size` characters. Every line ends in a line feed, whatever it ended in."""
    with io.TextIOWrapper(file.open(), file.charset or "utf-8") as text:
        try:
            block = text.read(size or BLOCK_CHARACTERS).removeprefix("\ufeff")
            while block:
                if not block.endswith("\n"):
                    rest = text.readline(LONGEST_LINE)
                    if len(rest) == LONGEST_LINE:
                        raise UnreadableError(
                            "line_too_long",
                            f"A line is over {LONGEST_LINE:,} characters. Put one row on each.",
                        )
                    block += rest if rest.endswith("\n") else rest + "\n"
                # No text has these, but UTF-16 read as UTF-8 does.
                if "\0" in block:
                    raise file.undecodable()
                yield block
                block = text.read(size or BLOCK_CHARACTERS)
        except UnicodeError:
            raise file.undecodable() from None
