"""Find formulas whose results a workbook does not hold.

Libraries that write workbooks cannot calculate. They store no result, or a 0 with a request that
the spreadsheet recalculate on opening, and calamine reports only the result.
"""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c(?P<attributes>\s[^<>]*)>\s*"
    rb"<(?:\w+:)?f\b(?:[^<>]*/>|[^<>]*>[^<]*<[^<>]*>)\s*"
    rb"(?:<(?:\w+:)?v\b[^<>/]*>(?P<result>[^<]*))?"
)
_ADDRESS = re.compile(rb"""\sr=["']([A-Z]{1,3})([0-9]{1,10})["']""")
_IS_TEXT = re.compile(rb"""\st=["'](?:str|inlineStr)["']""")


def uncalculated_columns(archive: ZipFile, sheet: str, first_row: int) -> dict[int, str]:
    """The position of each column whose formulas from that row on lack results, and its first."""
    if (workbook := _member(archive, "workbook.xml")) is None:
        return {}
    root = ElementTree.fromstring(workbook)
    asks_to_recalculate = any(
        settings.get("fullCalcOnLoad") in ("1", "true") for settings in root.iterfind("{*}calcPr")
    )
    absent: dict[int, str] = {}
    zero: dict[int, str] = {}
    calculated: set[int] = set()
    for letters, row, result in _formulas(_sheet_xml(archive, root, sheet)):
        if row < first_row:
            continue
        if result is None or (asks_to_recalculate and result in (b"0", b"")):
            found = absent if result is None else zero
            found.setdefault(column_number(letters) - 1, f"{letters.decode()}{row}")
        else:
            calculated.add(column_number(letters) - 1)
    # Among results that a writer was given, a 0 is one too.
    return {column: cell for column, cell in zero.items() if column not in calculated} | absent


def column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))


def _formulas(xml: bytes) -> Iterator[tuple[bytes, int, bytes | None]]:
    """Each one's column, row and stored result."""
    for cell in _FORMULA_CELL.finditer(xml) if b"f>" in xml else ():
        if address := _ADDRESS.search(cell["attributes"]):
            empty = b"" if _IS_TEXT.search(cell["attributes"]) else None
            yield address[1], int(address[2]), cell["result"] or empty


def _sheet_xml(archive: ZipFile, workbook: ElementTree.Element, name: str) -> bytes:
    links = {
        value
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for attribute, value in sheet.items()
        if sheet.get("name") == name and attribute.endswith("}id")
    }
    for link in ElementTree.fromstring(_member(archive, "workbook.xml.rels") or b"<none/>"):
        if link.get("Id") in links:
            return _member(archive, link.get("Target", "").lstrip("./")) or b""
    return b""


def _member(archive: ZipFile, ending: str) -> bytes | None:
    names = (
        name for name in archive.namelist() if f"/{name.lower()}".endswith(f"/{ending.lower()}")
    )
    return next(map(archive.read, names), None)
