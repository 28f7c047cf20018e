"""The layout of an export, in CSV or in a sheet: its titles, header rows, records and footer.

A row is skipped only on a sign that it is no record, and each one is counted.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, repeat, zip_longest
from operator import itemgetter
from typing import NamedTuple, TypeVar, cast

from topicscan_udfs.errors import InputError, Setting

Row = Sequence[object]  # A blank row has no cells.
Cells = list[str]  # a row as text, without spaces around its cells
Names = Sequence[str]  # of columns
Skipped = tuple[str, str, int]  # the file, the kind of row, and how many
Item = TypeVar("Item")

_MOST_LISTED = 30  # columns in a message
_MOST_TITLE_ROWS, _COMPARED_ROWS = 50, 20
TOP_ROWS = _MOST_TITLE_ROWS + _COMPARED_ROWS  # from which the header is found
BETWEEN_VALUES = "\x1f"  # in a column that holds a list
NO_HEADER_ADVICE = (
    "If it has no header, give --header-rows 0 and the columns' numbers, as in --text-column 3."
)

_MOST_FOOTER_ROWS, _MOST_FOOTER_CHARACTERS, _MOST_KEY_CHARACTERS = 30, 300, 40
_AROUND = ' \t\ufeff"'  # Joined files have a byte-order mark midway, which hides a cell's quotes.
_DIGITS = re.compile(r"\d+")
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:""")  # Qualtrics' last header row
_NUMBER = re.compile(r"\W{0,2}\d[\d.,: ]*%?")
_FIGURE = re.compile(rf"(?i)(?:grand |sub)?totals?:?(?: ?\(.*\))?|sum|count|{_NUMBER.pattern}")
_NOTICE = re.compile(
    r"""(?: (?:grand\ )? totals? \W* (?: (?:\w+:\ )? \d[\d.,]* (?:\ \w+)? \W* )? $
          | \W* \d[\d.,]* \ (?:records|rows) (?:\ selected)? \W* $
          | (?:copyright\ )? (?:©|\(c\)|copyright) \ ? \d{4}
          | confidential (?:\ information\b | \W*$)
          | (?:report\ )? (?:generated|exported|printed) (?: : | \ (?:by|on|at)\b ) .* \d
          | page\ \d+\ of\ \d+ $ )""",
    re.IGNORECASE | re.VERBOSE,
)


def plain_name(name: str) -> str:
    return name.strip().casefold()


def _indices_of(wanted: str, names: Names) -> list[int]:
    """Return where the exact name is, or else the name in another case or with spaces around."""
    exact = [at for at, name in enumerate(names) if name == wanted]
    return exact or [at for at, name in enumerate(names) if plain_name(name) == plain_name(wanted)]


def _check_single(indices: Sequence[int], name: str, place: str) -> None:
    if len(indices) > 1:
        raise InputError(f"{place} has {len(indices)} columns named {name!r}. Rename all but one.")


def find_column(wanted: str, names: Names, place: str) -> int | None:
    """Return the index of the only column of this name, or None if there is none."""
    indices = _indices_of(wanted, names)
    _check_single(indices, wanted, place)
    return indices[0] if indices else None


def require_column(wanted: str, names: Names, place: str, *advice: str | Setting) -> int:
    """Return the index of the only column of this name, or refuse and list the columns."""
    if (index := find_column(wanted, names, place)) is not None:
        return index
    listed = ", ".join(map(repr, names[:_MOST_LISTED]))
    more = ", ..." if len(names) > _MOST_LISTED else ""
    raise InputError(f"{place} has no column {wanted!r}. It has {listed}{more}.", *advice)


class Request(NamedTuple):
    """What the user has said of a table."""

    texts: Names
    columns: Names = ()  # all that are named, the texts too
    header_rows: int | None = None


class Header(NamedTuple):
    """The rows that name a table's columns."""

    rows: list[Cells]  # first, the one that names the text column
    titles: int  # the number of rows above it
    end: int  # the number of rows above the first record

    def names(self, is_needed: Callable[[str], bool]) -> list[str]:
        """Return each column's name, which is that of another header row if the user chose it."""
        first = {*map(plain_name, self.rows[0])}
        names = []
        for own, *others in zip(*self.rows, strict=True):
            free = [name for name in others if name and plain_name(name) not in first]
            choices = [own, *free] if own else free
            names.append(next(filter(is_needed, choices), choices[0] if choices else ""))
        return names

    def indices(self, name: str, file: str) -> list[int]:
        """Return the index of every column of this name."""
        for row in self.rows:
            if found := _indices_of(name, row):
                return found
        return [require_column(name, self.rows[0], file)]

    def skipped(self, file: str) -> list[Skipped]:
        counts = {"title": self.titles, "extra header": len(self.rows) - 1}
        return [(file, kind, count) for kind, count in counts.items() if count]


def numbered_header(width: int) -> Header:
    """Return the header of a table that has none."""
    return Header([[str(number) for number in range(1, width + 1)]], 0, 0)


def naming_row(top: Sequence[Cells], request: Request) -> tuple[tuple[int, bool], int] | None:
    """Return the fit and position of the row that best names the columns, if any names a text."""
    texts, columns = {*map(plain_name, request.texts)}, {*map(plain_name, request.columns)}
    fits = {}
    for at, row in enumerate(top[:_MOST_TITLE_ROWS]):
        if texts & (names := {*map(plain_name, row)}):
            # A title may be the very name of a column, but it stands alone in its row.
            is_wide = all(sum(map(bool, each)) > 1 for each in top[at : at + 2])
            fits[at] = len(names & (texts | columns)), is_wide
    return max(((fit, at) for at, fit in fits.items()), key=itemgetter(0), default=None)


def _shape(cell: str) -> str:
    return _DIGITS.sub("0", cell)


def _letters(cell: str) -> str:
    return "".join(filter(str.isalnum, cell.casefold()))


def _is_key(cell: str) -> bool:
    return len(cell) <= _MOST_KEY_CHARACTERS and bool(_DIGITS.search(cell))


def _key_columns(rows: Sequence[Cells]) -> dict[int, Sequence[str]]:
    """Return the cells of each column that nearly always holds an id, a date or a number."""
    columns = enumerate(zip_longest(*rows[:_COMPARED_ROWS], fillvalue=""))
    return {at: cells for at, cells in columns if sum(map(_is_key, cells)) >= 0.8 * len(cells)}


def _is_like(cell: str, cells: Sequence[str]) -> bool:
    return bool(_DIGITS.search(cell)) and _shape(cell) in map(_shape, cells)


def _continues(names: Cells, row: Cells, below: Sequence[Cells]) -> bool | None:
    """Tell whether `row` is one more row of the header `names`. None means that it may be."""
    if len(row) != len(names) or len(row) == 1:
        return False
    keys = _key_columns([each for each in below if len(each) == len(row)])
    if any(_is_like(row[at], cells) for at, cells in keys.items()):
        return False

    # A row of units has no id and no text, but signs such as "kg" where records have numbers.
    filled = {at for at, cell in enumerate(row) if cell}
    if filled and 0 in keys.keys() - filled and filled < keys.keys() and not any(map(_is_key, row)):
        return True

    # Qualtrics has labels under the names, such as "Start Date" under "StartDate".
    echoes = [at for at, cell in enumerate(row) if _letters(cell) == _letters(names[at]) != ""]
    respelt = [at for at in echoes if plain_name(row[at]) != plain_name(names[at])]
    coded = [at for at in echoes if at in keys and _DIGITS.search(keys[at][0].partition(" ")[0])]
    if len(respelt) > 1 or coded:
        return True

    # SurveyMonkey has nothing under the id, and a question's choices under gaps in the header.
    pairs = [(_letters(name), _letters(cell)) for name, cell in zip(names, row, strict=True)]
    if any(cell == "openendedresponse" for _, cell in pairs):
        return True
    if keys and not any(row[at] for at in keys):
        gaps = sum(bool(cell) and not name for name, cell in pairs)
        are_choices = all(len(cell.split()) <= 3 for cell in row)  # short in any language
        if gaps > 1 or (gaps == 0 and pairs[0] == ("respondentid", "") and are_choices):
            return True
        return None if gaps else False

    # Any other row of labels has words where the records have their ids and dates.
    ids = [at for at, cells in keys.items() if len({*cells}) == len(cells) > 2]
    labels = {row[at] for at in ids if not _DIGITS.search(row[at])}
    signs = len(labels) + any(cell.endswith("?") for cell in row)
    return None if all(row) and labels and signs > 1 else False


def _shown(row: Cells) -> str:
    return repr(", ".join(row)[:120])


def header_at(top: Sequence[Cells], at: int, request: Request, file: str) -> Header:
    """Return the header around the row `at` of `top`, which is a table's first rows with cells."""
    names, start, end = top[at], at, at + (request.header_rows or 1)
    if request.header_rows is None:
        keys = _key_columns([row for row in top[end:] if len(row) == len(names) > 1])
        if 0 in keys and all(_is_like(names[key], cells) for key, cells in keys.items()):
            raise InputError(
                f"{file} names the text column in a row that looks like a record: {_shown(names)}. "
                f"{NO_HEADER_ADVICE} If that row is the header, give --header-rows 1."
            )
        above = [row for row in top[:at] if len(row) == len(names) and sum(map(bool, row)) > 1]
        keys = keys if top[end:] else _key_columns(above)
        for row in (row for row in above if all(_is_key(row[key]) for key in keys)):
            if any(_is_like(row[key], cells) for key, cells in keys.items()):
                raise InputError(
                    f"{file} has a row above its header that looks like a record: {_shown(row)}. "
                    "Move the header to the top. If that row is a title, give --header-rows 1."
                )
        if at and _continues(top[at - 1], names, top[end:]):
            start -= 1
        for number, row in enumerate(top[end : end + 2], end):
            if 2 * sum(bool(_IMPORT_ID.match(cell)) for cell in row) > sum(map(bool, row)):
                end = number + 1
        while end < len(top):
            if (is_header := _continues(names, top[end], top[end + 1 :])) is False:
                break
            if is_header is None:
                raise InputError(
                    f"{file} has a row under its header that may be labels, or a record: "
                    f"{_shown(top[end])}. Give --header-rows {end - at + 1} to skip it, or "
                    f"--header-rows {end - at} to read it."
                )
            end += 1
    others = [[*row, *repeat("", len(names))][: len(names)] for row in top[start:end]]
    del others[at - start]
    return Header([names, *others], start, min(end, len(top)))


def _filled(row: Row) -> Cells:
    return [text for cell in row if cell != "" and (text := str(cell).strip())]


def _is_totals(cells: Cells) -> bool:
    return cells[0][0].isalpha() and all(map(_FIGURE.fullmatch, cells))


def _is_notice(row: Row) -> bool:
    """Tell whether a row says what only a footer says."""
    cells = _filled(row)
    return bool(_NOTICE.match(cells[0] if _is_totals(cells) else " ".join(cells)))


def _is_remark(row: Row) -> bool:
    """Tell whether a row could be in a footer: it is one short cell, totals or a notice."""
    cells = _filled(row)
    if not cells or sum(map(len, cells)) > _MOST_FOOTER_CHARACTERS:
        return False
    return len(cells) == 1 or _is_totals(cells) or (len(cells) == 2 and _is_notice(row))


def undecided_end(rows: Sequence[Row]) -> int:
    """Return where the last rows start that `Body` must see one by one, to know a footer."""
    at, room = len(rows), _MOST_FOOTER_ROWS
    while at and room and (not rows[at - 1] or _is_remark(rows[at - 1])):
        at, room = at - 1, room - bool(rows[at - 1])
    return max(at - 1, 0)


def _plain_cells(row: Row) -> Cells:
    return [str(cell).strip(_AROUND).casefold() for cell in row]


class Body:
    """The rows under a header, and in `indices` the positions of each wanted column.

    A name may stand over several columns, as JIRA's Comment does. That is allowed for the texts and
    for the columns in `lists`, and `between` has what joins their cells.
    """

    def __init__(
        self, header: Header, request: Request, wanted: Names, lists: Names, file: str
    ) -> None:
        self._header, self._wanted, self._lists, self._file = header, wanted, lists, file
        texts = {*map(plain_name, request.texts)}
        self._are_texts = [plain_name(name) in texts for name in wanted]
        self.between = ["\n\n" if is_text else BETWEEN_VALUES for is_text in self._are_texts]
        self._counts: Counter[str] = Counter()
        self._use(header)

        # In a table of one column, a record can be the same as the header.
        can_repeat = header.end and len(_filled(header.rows[0])) > 1
        self._header_rows = [*map(_plain_cells, header.rows)] if can_repeat else []
        self._header_cells = {cell for row in self._header_rows for cell in row if cell}
        filled = (at for at, cells in enumerate(zip(*header.rows, strict=True)) if all(cells))
        self._probed = next(filled, 0)

    def _use(self, header: Header) -> None:
        self.width = len(header.rows[0])
        self.indices = [header.indices(name, self._file) for name in self._wanted]
        for name, indices, is_text in zip(self._wanted, self.indices, self._are_texts, strict=True):
            if not (is_text or name in self._lists):
                _check_single(indices, name, self._file)

    @property
    def skipped(self) -> list[Skipped]:
        """What was skipped, once all the rows have been read."""
        later = [(self._file, kind, count) for kind, count in self._counts.items() if count]
        return self._header.skipped(self._file) + later

    def may_hold_header(self, rows: Iterable[Sequence[str]]) -> bool:
        """Tell quickly, from one column, whether rows of the header's width may repeat it."""
        cells = map(str.strip, map(itemgetter(self._probed), rows), repeat(_AROUND))
        known = self._header_cells
        return bool(known) and not known.isdisjoint(map(str.casefold, cells))

    def _is_header(self, row: Row) -> bool:
        """Tell whether the header comes again. Its columns may then be in another order."""
        if not self._header_rows or len(row) <= self._probed:
            return False
        if str(row[self._probed]).strip(_AROUND).casefold() not in self._header_cells:
            return False
        cells = _plain_cells(row)
        if cells in self._header_rows:
            self._use(self._header)
        elif {*cells} - {""} == {*self._header_rows[0]} - {""}:
            self._use(Header([[str(cell).strip(_AROUND) for cell in row]], 0, 1))
        else:
            return False
        return True

    def _has_text(self, row: Row) -> bool:
        """Tell whether a text column has more than a count."""
        texts = compress(self.indices, self._are_texts) if len(row) == self.width else ()
        cells = _filled([row[at] for indices in texts for at in indices])
        return not all(map(_NUMBER.fullmatch, cells))

    def _is_misplaced(self, row: Row, last: Row) -> bool:
        """Tell whether a row has words in too few cells, or under the `last` record's id."""
        at, text = next((at, str(cell).strip()) for at, cell in enumerate(row) if str(cell).strip())
        above = str(last[at]) if at < len(last) else ""
        is_under_key = " " not in above and bool(_DIGITS.search(above))
        return " " in text and not text[0].isdigit() and (len(row) < self.width or is_under_key)

    def _footer_start(self, tail: Sequence[Row], last: Row) -> int:
        """Return where the footer starts, among the remarks and blank rows that end a table."""
        for at, row in enumerate(tail):
            if not row:
                continue
            rest = [*filter(None, tail[at:])]
            notices = [*map(_is_notice, rest)]
            is_apart = at > 0 and not tail[at - 1]
            opens = (
                notices[0]
                or (is_apart and any(notices[1:2]))
                or ((is_apart or any(notices)) and self._is_misplaced(row, last))
            )
            # A remark in a text column could be a document, so it takes more to skip one.
            texts = [_filled(each) for each in rest if self._has_text(each)]
            are_alone = all(len(cells) == 1 or _is_totals(cells) for cells in texts)
            if opens and (not texts or (are_alone and sum(notices) >= max(2, len(rest) / 3))):
                return at
        return len(tail)

    def records(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield the rows that are records. An item that is not a list passes as it is."""
        tail: list[list[object]] = []  # held back, since it may be the footer
        last: Row = []
        for item in items:
            if not isinstance(item, list):
                yield from filter(None, tail)
                tail, last = [], []
                yield item
            elif not item:
                if not tail or tail[-1]:  # One blank row stands for many.
                    tail.append(item)
            elif _is_remark(item) and _plain_cells(item) not in self._header_rows:
                tail.append(item)
                while sum(map(bool, tail)) > _MOST_FOOTER_ROWS:
                    if oldest := tail.pop(0):
                        yield cast(Item, oldest)
            else:
                yield from filter(None, tail)
                tail = []
                if self._is_header(item):
                    self._counts["repeated header"] += 1
                else:
                    yield item
                    last = item
        start = self._footer_start(tail, last)
        self._counts["footer"] = sum(map(bool, tail[start:]))
        yield from filter(None, tail[:start])
