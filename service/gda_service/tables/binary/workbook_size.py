"""A small workbook can unpack to a huge one, or put one cell so far out that the grid is huge."""

import re
import zipfile
from xml.etree import ElementTree

from gda_service.settings import Limits
from gda_service.tables.binary.xlsx_formulas import column_number

SAVE_AS_CSV = "Save it as CSV, which may be far larger."
# XML spends about this many times JSON's bytes on the same cells.
_XML_BYTES_PER_JSON_BYTE = 4
# Both match only cells with content: one that is merely formatted closes its own tag.
_WIDE_COLUMN = re.compile(rb""" r=["']([A-Z]{2,7})[0-9]+["'][^>/]*>""")
_LATE_ROW = re.compile(rb""" r=["'][A-Z]{1,7}([0-9]{4,10})["'][^>/]*>""")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def check_size(archive: zipfile.ZipFile, limits: Limits) -> None:
    size = sum(member.file_size for member in archive.infolist()) / _XML_BYTES_PER_JSON_BYTE
    limits.check("max_json_bytes", size, "bytes in a quarter of the unpacked workbook", SAVE_AS_CSV)
    for name in archive.namelist():
        cells = (
            _ods_cells(archive, name) if name == "content.xml" else _xlsx_cells(archive.read(name))
        )
        limits.check("max_request_cells", cells, "cells in a sheet", SAVE_AS_CSV)


def _xlsx_cells(xml: bytes) -> int:
    width = max(map(column_number, set(_WIDE_COLUMN.findall(xml))), default=1)
    if width == 1:  # Columns A to Z, all the way down, are within the default limit.
        return 1
    return width * max(map(int, set(_LATE_ROW.findall(xml))), default=1)


def _ods_cells(archive: zipfile.ZipFile, name: str) -> int:
    """In all its sheets. One element can stand for any number of rows or cells."""
    total = height = width = n_rows = 0
    with archive.open(name) as xml:
        for _, element in ElementTree.iterparse(xml):
            if element.tag == f"{_TABLE}table-row":
                n_rows, n_cells = n_rows + _repeats(element, "rows"), 0
                for cell in element:
                    n_cells += _repeats(cell, "columns")
                    if len(cell) or any("value" in attribute for attribute in cell.attrib):
                        height, width = n_rows, max(width, n_cells)
                element.clear()
            elif element.tag == f"{_TABLE}table":
                total, height, width, n_rows = total + height * width, 0, 0, 0
    return total


def _repeats(element: ElementTree.Element, kind: str) -> int:
    return abs(int(element.get(f"{_TABLE}number-{kind}-repeated", 1)))
