"""Find formulas whose results a workbook does not hold.

Libraries that write workbooks cannot calculate. They store no result, or a 0 with a request that
the spreadsheet recalculate on opening, and calamine reports only the result.
"""

import re
from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c(?P<attributes>\s[^<>]*)>\s*"
    rb"<(?:\w+:)?f\b(?P<formula>[^<>]*)(?:/>|>[^<]*<[^<>]*>)\s*"
    rb"(?:<(?:\w+:)?v\b[^<>/]*>(?P<result>[^<]*))?"
)
_ADDRESS = re.compile(rb"""\sr=["']([A-Z]{1,3})([0-9]{1,10})["']""")
_ARRAY_END = re.compile(rb"""^(?=.*\st=["']array).*\sref=["'][A-Z0-9]+:([A-Z]{1,3})""")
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
    zeros_less_others: Counter[int] = Counter()
    for columns, row, cell, result in _formulas(_sheet_xml(archive, root, sheet)):
        is_zero = asks_to_recalculate and result in (b"0", b"")
        for column in columns if row >= first_row else ():
            zeros_less_others[column] += 1 if is_zero else -1
            if result is None or is_zero:
                (zero if is_zero else absent).setdefault(column, cell)
    # If most of a column's formulas have results, its zeros are taken to be real results too.
    return {column: cell for column, cell in zero.items() if zeros_less_others[column] > 0} | absent


def column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))


def _formulas(xml: bytes) -> Iterator[tuple[range, int, str, bytes | None]]:
    """Each one's columns (several for an array formula), row, address and stored result."""
    n_columns = 0
    for cell in _FORMULA_CELL.finditer(xml) if b"f>" in xml else ():
        if address := _ADDRESS.search(cell["attributes"]):
            first = last = column_number(address[1])
            # Each cell of an array is in the XML, so a forged range cannot outgrow it.
            if (array := _ARRAY_END.search(cell["formula"])) and n_columns < len(xml):
                last = column_number(array[1])
                n_columns += max(last - first, 0)
            empty = b"" if _IS_TEXT.search(cell["attributes"]) else None
            name = (address[1] + address[2]).decode()
            yield range(first - 1, last), int(address[2]), name, cell["result"] or empty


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
