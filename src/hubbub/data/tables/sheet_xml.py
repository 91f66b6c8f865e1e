"""Finds in a sheet's XML what fastexcel does not tell: failed formulas and merged cells."""

import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from string import ascii_uppercase
from xml.etree.ElementTree import Element, ParseError, XMLPullParser, fromstring

PIECE_BYTES = 2**16
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))


class SheetXml:
    """Rows and columns count from 0."""

    def __init__(self, archive: zipfile.ZipFile, sheet: str, label: str) -> None:
        # By column and row, what stands in cells such as #DIV/0!, which fastexcel reads as empty.
        self.errors: dict[int, dict[int, str]] = defaultdict(dict)
        # By column, the first and the last row of each merged cell.
        self.merged: dict[int, list[tuple[int, int]]] = defaultdict(list)
        try:
            self._read(_elements(archive, sheet))
        except ParseError as error:
            warnings.warn(
                f"{label} has faulty XML ({error}), so merged cells and errors such as #DIV/0! "
                "may be read as empty. Open it in a spreadsheet and save it again.",
                stacklevel=2,
            )

    def _read(self, elements: Iterator[Element]) -> None:
        row = -1
        for element in elements:
            if (tag := _tag(element)) == "row":
                # A row or a cell that does not give its place follows the one before it.
                row, column = int(element.get("r", row + 2)) - 1, -1
                for cell in element:
                    row, column = _place(cell.attrib["r"]) if cell.get("r") else (row, column + 1)
                    if error := _error_in(cell):
                        self.errors[column][row] = error
                element.clear()
            elif tag == "mergeCell":
                corners = element.get("ref", "").split(":")
                (top, column), (bottom, _) = _place(corners[0]), _place(corners[-1])
                self.merged[column].append((top, bottom))


def _elements(archive: zipfile.ZipFile, sheet: str) -> Iterator[Element]:
    """Those of a sheet, each as it ends."""
    book = fromstring(archive.read("xl/workbook.xml"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    entry = {each.get("name"): each for each in book.iterfind(".//{*}sheet")}[sheet]
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
    parser: XMLPullParser[Element] = XMLPullParser()
    with archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as xml:
        while piece := xml.read(PIECE_BYTES):
            parser.feed(_legal(_without_plain_rows(piece)))
            yield from (it for *_, it in parser.read_events() if isinstance(it, Element))


def _legal(piece: bytes) -> bytes:
    """XML forbids some characters that programs do write in a cell's text, and fastexcel reads."""
    escaped = piece.replace(b"&#", b"&amp;#").replace("\uffff".encode(), b"")
    return escaped.translate(None, _CONTROLS)


def _without_plain_rows(piece: bytes) -> bytes:
    """Spares the parser a piece's whole rows, if it is plain to see that nothing in them failed.

    This only saves time. XML that is written in any but the two usual ways is parsed in full.
    """
    # The row after those must give its number, as it cannot be counted.
    start = b'<row r="' if b'<row r="' in piece else b'<x:row r="'
    first, last = piece.find(start), piece.rfind(start)
    rows = piece[first:last].replace(b"x:", b"")
    is_plain = (
        b"<!" not in piece
        and not any(sign in rows for sign in (b'"e"', b"'e'", b"<v></v>", b"/></c>"))
        and rows.count(b"<f") == rows.count(b"</f><v>") + rows.count(b"/><v>")  # each has a result
    )
    return piece[:first] + piece[last:] if is_plain else piece


def _error_in(cell: Element) -> str | None:
    """The error that a cell shows, or one for a formula that was saved without its result."""
    texts = {_tag(each): each.text for each in cell}
    if value := texts.get("v"):
        return value if cell.get("t") == "e" else None
    is_text = cell.get("t") == "str" or "is" in texts  # a result that may well be empty
    lacks_result = "f" in texts or ("v" in texts and cell.get("t") == "e")
    return "#UNCALCULATED!" if lacks_result and not is_text else None


def _tag(element: Element) -> str:
    """Without its namespace, of which xlsx has two versions."""
    return element.tag.rpartition("}")[2]


def _place(reference: str) -> tuple[int, int]:
    """The row and the column of a cell such as B7."""
    letters, column = reference.rstrip("0123456789"), 0
    for letter in letters.upper().replace("$", ""):
        column = 26 * column + ascii_uppercase.find(letter) + 1
    return int(reference[len(letters) :] or 0) - 1, column - 1
