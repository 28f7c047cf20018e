"""The user's own categories: names with descriptions, and rows that somebody has given a name."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan.input.lists import BETWEEN_PASSAGES
from topicscan.input.small_files import SmallFiles
from topicscan.input.small_tables import Columns, read_columns
from topicscan.output.records import NO_TOPIC_NAME
from topicscan.spark.driver import spark_hashes
from topicscan.topics.base import MOST_NAME_CHARACTERS
from topicscan.topics.word_topics import Layer, WordTopics
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.jobs import holds_tokens
from topicscan_udfs.text.rules import fold

TEXT, GIVEN, CORRECT = "text", "topic_name", "correct_topic"  # the columns of a check sheet
DOCUMENT = "document"  # in a sheet of clauses: the key of the text that each is from
AGREES, NONE = "ok", "none"  # what a reader may write in the last, besides a name
AGREED = "\0ok"  # the answer of a reader who agreed, where the table does not say with what
MOST_ROWS = 20_000

# A text's key ignores what a spreadsheet changes: spaces, the quote before a formula, and the end
# of a long text. It is short, so that it tells nothing of a text to someone who lacks it.
KEY_IGNORES, KEY_CHARACTERS, KEY_MASK = r"[\x00-\x20'\x7f]", 8_000, 0xFFFFFFFF

# Readers write these for "ok" or for "wrong". As new classes they would be silently misread.
_MARKS = {"y", "yes", "n", "no", "x", "true", "false", "right", "correct", "wrong", "okay", "okk"}
_MARKS |= {"k", "ko", "0k", "ok!", "oke", "noen", "nome"}
_MARKS |= {"non", "n/a", "na", "null", "?", "", "✓", "✔", "✗", "✘"}
# Shorter names, such as "oil" and "oat" or "UK" and "US", are often a letter apart by design.
_LEAST_FOR_ONE_SLIP, _LEAST_FOR_TWO_SLIPS = 4, 10
_TIMES_AS_COMMON = 5  # as a new name, for another new name to be its right spelling
_SEPARATORS, _NUMBERS = re.compile(r"[\s_.,'\-]+"), re.compile(r"\d+")
_IN_NUMBERS = re.compile(r"(?<=\d)[\s_.,\-]+(?=\d)|^-(?=\d)")  # -1 is not 1, nor is 1.1 11.
_NAME_BREAKS = re.compile(r"_|(?<=\w)\.(?=\w)")  # as in card_arrival and sci.space


_DOCUMENT_MARK = re.compile("doc-([0-9a-f]{8})")


def document_marks(keys: np.ndarray) -> list[str]:
    """Return the cells of DOCUMENT, which no spreadsheet takes for numbers."""
    return [f"doc-{key:08x}" for key in keys.tolist()]


def as_words(name: str) -> str:
    """Return a name or a description with spaces between all its words."""
    return _NAME_BREAKS.sub(" ", name)


def plain_spelling(name: str) -> str:
    """Return what two spellings of one name share, whatever their case and their separators."""
    return _SEPARATORS.sub("", _IN_NUMBERS.sub("/", fold(name)))


def _within(first: str, second: str, slips: int) -> bool:
    """Tell whether the two are within so many slips: a letter added, lost, changed or swapped."""
    if first == second:
        return True
    if not slips or abs(len(first) - len(second)) > slips:
        return False
    while first[:1] == second[:1]:
        first, second = first[1:], second[1:]
    rests = [(first[1:], second), (first, second[1:]), (first[1:], second[1:])]
    if first[:2] == second[:2][::-1]:
        rests.append((first[2:], second[2:]))
    return any(_within(*rest, slips - 1) for rest in rests)


def is_misspelling(typed: str, meant: str) -> bool:
    """Tell whether one plain spelling looks like a slip for another."""
    slips = (len(meant) >= _LEAST_FOR_ONE_SLIP) + (len(meant) >= _LEAST_FOR_TWO_SLIPS)
    if len(meant) > 2 and sorted(typed) == sorted(meant):  # "dgo" is still a slip.
        slips = max(slips, 1)
    # "tier 1" and "tier 2" are two names.
    return _within(typed, meant, slips) and _NUMBERS.findall(typed) == _NUMBERS.findall(meant)


def text_keys(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return the keys by which a model knows the rows that taught it, as `key_column` does."""
    if holds_tokens(texts.type):
        joined = ["".join(filter(None, tokens or ())) for tokens in texts.to_pylist()]
        texts = pa.array(joined, pa.large_string())
    kept = pc.utf8_slice_codeunits(texts.fill_null(""), 0, 2 * KEY_CHARACTERS)
    kept = pc.replace_substring_regex(kept, KEY_IGNORES, "")
    kept = pc.utf8_slice_codeunits(kept, 0, KEY_CHARACTERS)
    return spark_hashes(zip(kept.to_pylist())) & KEY_MASK


BLANK_KEY = int(text_keys(pa.array([""]))[0])  # No cell of a sheet can show such a text.


def topics_by_name(model: WordTopics) -> dict[str, list[int]]:
    """Return the learnt topics that each name stands for, or stood for before an edit or a split.

    So a sheet that was drawn from an earlier state of the model is still understood.
    """
    found: dict[str, list[int]] = {}

    def with_later_parts(topics: Sequence[int], learnt_then: int) -> list[int]:
        family = [*topics]
        for split in model.provenance.splits:
            if split.sources[0] in family:
                family += [part for part in split.parts if part >= learnt_then]
        return family

    for name, described in model.provenance.codebook.items():
        found[name] = with_later_parts([described.topic], 0)
    for edit, before in zip(
        model.edits, [Layer(()), *(e.layer for e in model.edits)], strict=False
    ):
        size = len(edit.layer.numbers)
        for topic, name in (edit.names_before.default | edit.names_before.given).items():
            found[name] = with_later_parts(before.covering(size).parts[topic], size)
    found |= {name: model.layer.parts[topic] for topic, name in model.default_names.items()}
    for split in model.provenance.splits:
        found[split.name] = with_later_parts(split.sources, split.parts[0])
    found |= {name: [] for name in model.names}
    for name, parts in zip(model.names, model.layer.parts, strict=True):
        found[name] += parts
    return found


def _cell(value: object) -> str:
    is_whole = isinstance(value, float) and value.is_integer()
    text = "" if value is None else f"{value:.0f}" if is_whole else str(value)
    return " ".join(text.removeprefix("'").split())


def _refuse_unclear(name: str, place: str, spellings: Mapping[str, str], are_typed: bool) -> None:
    """Refuse a new name that was probably not meant as one. `spellings` are the other names."""
    plain = plain_spelling(name)
    if len(name) > MOST_NAME_CHARACTERS:
        raise InputError(f"{place} has a name of over {MOST_NAME_CHARACTERS} characters.")
    if meant := next((full for own, full in spellings.items() if is_misspelling(plain, own)), None):
        raise InputError(
            f"{place} has the name {name!r}. Did you mean {meant!r}? A new class needs a name "
            "that differs more."
        )
    is_number = plain.isdecimal() and not any(map(str.isdecimal, spellings))
    if are_typed and (plain in _MARKS or is_number):
        raise InputError(
            f"{place} has {name!r} in {CORRECT}. Write {AGREES!r} where the topic is right. "
            f"Elsewhere write the right topic's name, or {NONE!r} for no topic."
        )


class NamedRows(NamedTuple):
    """A check sheet, or any table of texts and names. An empty string is an empty cell."""

    place: str  # for messages
    texts: list[str | list[str]]
    given: list[str] | None  # the names that the table came with
    corrections: list[str] | None
    documents: list[int] | None = None  # their keys, if the rows are clauses

    @classmethod
    def of(cls, columns: Columns, place: str) -> "NamedRows":
        """Take the rows that have a text."""
        if GIVEN not in columns and CORRECT not in columns:
            raise InputError(f"{place} needs the column {CORRECT!r} or {GIVEN!r} beside the text.")
        rows = [row for row, text in enumerate(columns[TEXT]) if text is not None and len(text)]
        given, corrections = (
            [_cell(columns[name][row]) for row in rows] if name in columns else None
            for name in (GIVEN, CORRECT)
        )
        found = cls(place, [columns[TEXT][row] for row in rows], given, corrections)
        marks = [
            _DOCUMENT_MARK.fullmatch(str(columns[DOCUMENT][r])) for r in rows if DOCUMENT in columns
        ]
        if marks and all(marks):
            found = found._replace(documents=[int(mark[1], 16) for mark in marks if mark])
        if not (count := sum(found.is_read)):
            column = GIVEN if corrections is None else CORRECT
            raise InputError(f"{place} has no row with both a text and a {column}. Fill it in.")
        if count > MOST_ROWS:
            raise InputError(
                f"{place} names {count:,} rows, and the limit is {MOST_ROWS:,}. To learn from "
                "so many labels, use `topicscan relevance`."
            )
        return found

    @property
    def is_read(self) -> list[bool]:
        return [*map(bool, self.corrections or self.given or ())]

    def followed_by(self, moved: "NamedRows") -> "NamedRows":
        """Add rows that have only the names that they were given."""
        names = moved.given or []
        given = None if self.given is None else self.given + names
        corrections = self.corrections and self.corrections + names
        return NamedRows(self.place, [*self.texts, *moved.texts], given, corrections)

    def array(self, ready_tokens: bool) -> pa.Array:
        """Return the texts as a model reads them. In a cell, spaces part the tokens."""
        if ready_tokens:
            lists = [text.split() if isinstance(text, str) else text for text in self.texts]
            return pa.array(lists, pa.large_list(pa.large_string()))
        joined = (t if isinstance(t, str) else BETWEEN_PASSAGES.join(t) for t in self.texts)
        return pa.array(joined, pa.large_string())

    def answers(self, known: Iterable[str]) -> dict[int, str | None]:
        """Return each read row's name, as `known` spells it, or None for no topic.

        It is AGREED where the table does not say what the reader agreed with.
        """
        known = [*known]
        spellings = {plain_spelling(name): name for name in known}
        nones = {NONE, plain_spelling(NO_TOPIC_NAME), "notopic"} - spellings.keys()
        typed: dict[int, str] = {}
        for row, name in enumerate(self.corrections or self.given or ()):
            if self.corrections and plain_spelling(name) == AGREES:
                typed[row] = AGREED if self.given is None else self.given[row]
            elif name:
                typed[row] = name
        exact, drawn = {*known, AGREED}, {*(self.given or ())} if self.corrections else set()
        uses = Counter(map(plain_spelling, typed.values()))
        new: dict[str, str] = {}
        for name in sorted(dict.fromkeys(typed.values()), key=lambda n: -uses[plain_spelling(n)]):
            plain = plain_spelling(name)
            if not name or name in exact or plain in spellings or plain in new or plain in nones:
                continue
            if name not in drawn:  # A name that a model wrote is no slip.
                least = _TIMES_AS_COMMON * uses[plain]
                commoner = {own: full for own, full in new.items() if uses[own] >= least}
                _refuse_unclear(name, self.place, spellings | commoner, bool(self.corrections))
            new[plain] = name
        spellings |= new
        return {
            row: name if name in exact else spellings.get(plain_spelling(name))
            for row, name in typed.items()
        }


def read_named_rows(
    path: str, what: str, files: SmallFiles, text_columns: Sequence[str] = ()
) -> NamedRows:
    """Read a check sheet, or a table of names whose texts are in `text` or in INPUT's columns."""
    file, own = files.locate(path), [name for name in text_columns if name != TEXT]
    columns = read_columns(file, what, files.encoding, [TEXT, *own], [GIVEN, CORRECT, DOCUMENT])
    names = text_columns if own and {*text_columns} <= columns.keys() else [TEXT]
    if names[0] not in columns:
        raise InputError(f"The {what} {file} needs the column 'text', or all of {text_columns}.")
    columns[TEXT] = [
        parts[0]
        if isinstance(parts[0], list)
        else BETWEEN_PASSAGES.join(str(part) for part in parts if part not in (None, ""))
        for parts in zip(*map(columns.__getitem__, names), strict=True)
    ]
    return NamedRows.of(columns, str(file))
