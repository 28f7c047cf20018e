"""What calamine does not tell of a sheet: formulas without values, and merges in OpenDocument."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse

from xlsxwriter.utility import xl_cell_to_rowcol

Cell = tuple[int, int]  # its row and column, from 0

_HAS_FORMULA = re.compile(rb"[<:]f[ >/]")
_HAS_FORMULA_OR_MERGE = re.compile(rb""":formula=|rows-spanned=["'](?!1["'])""")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_OPEN_DOCUMENT_PART, _EXCEL_PART = "content.xml", "xl/workbook.xml"


class SpecialCells(NamedTuple):
    unsaved: list[Cell]  # formulas that no program has calculated
    merged: list[tuple[Cell, Cell]]  # each range's first and last cell


def _parts(data: bytes) -> list[str]:
    return zipfile.ZipFile(io.BytesIO(data)).namelist() if data.startswith(b"PK") else []


def is_open_document(data: bytes) -> bool:
    return _OPEN_DOCUMENT_PART in _parts(data)


def _excel_rows(xml: bytes) -> Iterator[tuple[int, Element]]:
    number = -1
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            yield (number := int(element.get("r", number + 2)) - 1), element
            element.clear()


def _excel_formulas(archive: zipfile.ZipFile, sheet: str) -> list[Cell]:
    book = fromstring(archive.read(_EXCEL_PART))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
    target = next(targets[value] for key, value in entry.items() if key.endswith("}id"))
    xml = archive.read(posixpath.normpath(posixpath.join("/xl", target)).lstrip("/"))
    if not _HAS_FORMULA.search(xml):
        return []
    unsaved, zeros, calculated = [], defaultdict(list), set()
    for number, row in _excel_rows(xml):
        column = -1
        for cell in row:
            column = xl_cell_to_rowcol(name)[1] if (name := cell.get("r")) else column + 1
            if cell.find("{*}f") is None or cell.get("t") == "inlineStr":
                continue
            value = cell.findtext("{*}v")
            if value is None or (value == "" and cell.get("t") != "str"):
                unsaved.append((number, column))
            elif value == "0" and cell.get("t", "n") == "n":
                zeros[column].append((number, column))
            else:
                calculated.add(column)
    # XlsxWriter, and so pandas, saves 0 for every formula, and asks for a calculation on opening.
    if any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")):
        unsaved += (cell for column in zeros.keys() - calculated for cell in zeros[column])
    return unsaved


def _open_document_cells(xml: bytes, sheet: str) -> SpecialCells:
    found, name, row = SpecialCells([], []), None, 0
    if not _HAS_FORMULA_OR_MERGE.search(xml):
        return found
    for event, element in iterparse(io.BytesIO(xml), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            name, row = element.get(f"{_TABLE}name"), 0
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            column = 0
            for cell in element if name == sheet else ():
                if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    found.merged.append(((row, column), (row + height - 1, column)))
                if cell.get(f"{_TABLE}formula") and not (cell.get(_VALUE_TYPE) or len(cell)):
                    found.unsaved.append((row, column))
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            row += int(element.get(f"{_TABLE}number-rows-repeated", 1))
            element.clear()
    return found


def special_cells(data: bytes, sheet: str) -> SpecialCells:
    """Find them in a workbook's XML. The binary formats have none to give."""
    if is_open_document(data):
        xml = zipfile.ZipFile(io.BytesIO(data)).read(_OPEN_DOCUMENT_PART)
        return _open_document_cells(xml, sheet)
    if _EXCEL_PART in _parts(data):
        return SpecialCells(_excel_formulas(zipfile.ZipFile(io.BytesIO(data)), sheet), [])
    return SpecialCells([], [])
