"""What a report's columns say of each row: its period, its categories and its score."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from topicscan_udfs.report.times import MISSING, MONTH, UNREADABLE, TimeReader
from topicscan_udfs.runtime.jobs import MOST_LABEL_CHARACTERS, holds_tokens, list_offsets

# A number, any scale, and then a unit, as in "4/5 stars", or a label, as in "1 - Very poor".
_SCORE = (
    r"(?i)^(?P<number>[-+]?[\d.,]*\d(?:e[-+]?\d{1,3})?)"
    r"(?: ?(?:/|out of|of) ?(?P<scale>\d+)(?:\.0+)?)?"
    r"(?: [-–=] \D.*|: \D.*| ?\(\D.*\)|[ -]?(?P<unit>[\pL%★⭐]*?)s?\.?)$"
)
_STARS = "^[★⭐][★⭐☆\ufe0f ]*$"
_WITH_POINT = r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d+)?([eE].*)?$"
_WITH_COMMA = r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d+)?([eE].*)?$"
_MOST_FORMS = 100  # of scores, that a census keeps
SCORE_BITS = 30  # Scores are summed as integers of this size, which add up alike in any order.


def memberships(rows: np.ndarray, groups: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Return rows x groups, with a 1 for each of these pairs."""
    return csr_array((np.ones(len(rows), np.int64), (rows, groups)), shape).sign()


class Calendar(NamedTuple):
    """A length of period, such as a week. Its periods have consecutive numbers."""

    grain: int  # the coarsest value that it can place
    size: int  # in hours, or from MONTH on in months
    shift: int = 0  # how long before a multiple of `size` a period starts

    def numbers(self, hours: np.ndarray) -> np.ndarray:
        if self.grain >= MONTH:
            hours = hours.astype("M8[h]").astype("M8[M]").astype(np.int64) + 12 * 1970
        return (hours + self.shift) // self.size


class Periods(NamedTuple):
    """Gives each row its period, or else one of four further groups that say why it has none."""

    read: TimeReader
    calendar: Calendar
    numbers: range

    def __call__(self, values: pa.Array) -> csr_array:
        (hours, grains, _), size = self.read(values), len(self.numbers)
        periods = self.calendar.numbers(hours) - self.numbers[0]
        is_far, is_vague = (periods < 0) | (periods >= size), grains > self.calendar.grain
        lacks = [grains == MISSING, grains == UNREADABLE, is_far, is_vague]
        groups = np.select(lacks, [size, size + 1, size + 3, size + 2], periods)
        return memberships(np.arange(len(values)), groups, (len(values), size + 4))

    def in_doubt(self, batches: Iterable[pa.Array]) -> tuple[int, list[str]]:
        """Count the rows whose period depends on what their zone's name means, with examples."""
        count, examples = 0, list[str]()
        for values in batches:
            hours, _, latest = self.read(values)
            doubtful = values.filter(self.calendar.numbers(hours) != self.calendar.numbers(latest))
            count, examples = count + len(doubtful), sorted([*examples, *doubtful.to_pylist()])[:1]
        return count, examples


def category_values(values: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Return the values of a column or of its lists, cut short, each with the number of its row."""
    rows = np.arange(len(values))
    if holds_tokens(values.type):
        rows, values = np.repeat(rows, np.diff(list_offsets(values))), values.flatten()
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        values = pc.utf8_slice_codeunits(values, 0, MOST_LABEL_CHARACTERS + 1).cast(pa.string())
        values = pc.if_else(pc.equal(values, ""), None, values)
    return rows[np.asarray(values.is_valid())], values.drop_null()


class Categories(NamedTuple):
    """Gives each row its categories. After the `named` come any others, and then no value."""

    named: pa.Array
    has_others: bool

    def __call__(self, column: pa.Array) -> csr_array:
        (rows, values), size = category_values(column), len(self.named) + self.has_others
        found = pc.index_in(values, self.named.cast(values.type)) if len(values) else values
        groups = found.cast(pa.int64()).fill_null(len(self.named)).to_numpy()
        bare = np.setdiff1d(np.arange(len(column)), rows)
        pairs = np.r_[rows, bare], np.r_[groups, np.full(len(bare), size)]
        return memberships(*pairs, (len(column), size + 1))


class ScoreCensus(NamedTuple):
    """What a column of scores holds."""

    rows: Counter[tuple[str, str]]  # by a kind of form, such as "unit", and the form
    examples: dict[tuple[str, str], str]
    largest: float = 0.0  # in size, by either kind of decimal mark

    def plus(self, other: "ScoreCensus") -> "ScoreCensus":
        rows, both = self.rows + other.rows, (self.examples, other.examples)
        kept = sorted(rows)[:_MOST_FORMS]
        examples = {key: min(each[key] for each in both if key in each) for key in kept}
        largest = max(self.largest, other.largest)
        return ScoreCensus(Counter({key: rows[key] for key in kept}), examples, largest)


def _score_parts(values: pa.Array) -> tuple[pa.Array, Sequence[pa.Array]]:
    """Return a column's texts, with null for blanks, and their numbers, scales and units."""
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    texts = pc.replace_substring_regex(values.cast(pa.string()), r"[\s\p{Z}]+", " ")
    texts = pc.replace_substring(pc.utf8_trim(texts, " "), "−", "-")
    texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(["", "nan"])), None, texts)
    stars = pc.count_substring_regex(texts, "[★⭐]").cast(pa.string())
    plain = pc.if_else(pc.match_substring_regex(texts, _STARS), stars, texts)
    return texts, pc.extract_regex(plain, _SCORE).flatten()


def _score_numbers(written: pa.Array, has_decimal_comma: bool) -> np.ndarray:
    form, between = (_WITH_COMMA, ".") if has_decimal_comma else (_WITH_POINT, ",")
    written = pc.if_else(pc.match_substring_regex(written, form), written, None)
    written = pc.replace_substring(pc.replace_substring(written, between, ""), ",", ".")
    numbers = written.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def score_census(batches: Iterable[pa.Array]) -> ScoreCensus:
    """Count a column's rows by their decimal mark, their scale and their unit."""
    census = ScoreCensus(Counter(), {})
    for values in batches:
        distinct, counts = pc.value_counts(values).flatten()
        texts, (written, scales, units) = _score_parts(distinct)
        point, comma = (_score_numbers(written, each) for each in (False, True))
        fits = [np.isnan(point) & np.isnan(comma), np.isnan(comma), np.isnan(point), point == comma]
        marks = pa.array(np.select(fits, ["unreadable", ".", ",", "none"], "either"))
        rows, examples = Counter[tuple[str, str]](), {}
        for kind, forms in (("mark", marks), ("scale", scales), ("unit", pc.utf8_lower(units))):
            table = pa.table({"form": forms, "rows": counts, "text": texts}).drop_null()
            summed = table.group_by("form").aggregate([("rows", "sum"), ("text", "min")])
            for form, count, text in map(dict.values, summed.to_pylist()):
                if form:
                    rows[kind, form], examples[kind, form] = count, text[:MOST_LABEL_CHARACTERS]
        largest = np.nan_to_num(np.abs([point, comma])).max(initial=0)
        census = census.plus(ScoreCensus(rows, examples, float(largest)))
    return census


class ScoreReader(NamedTuple):
    """Reads a column of scores, as whole multiples of `unit`."""

    has_decimal_comma: bool
    unit: float

    def __call__(self, values: pa.Array) -> np.ndarray:
        """Return four rows to sum: whether there is a score, the score, and its square's halves."""
        distinct = pc.dictionary_encode(values, null_encoding="encode")
        _, (written, *_) = _score_parts(distinct.dictionary)
        scores = _score_numbers(written, self.has_decimal_comma)[distinct.indices.to_numpy()]
        whole = np.rint(np.nan_to_num(scores) / self.unit).astype(np.int64)
        return np.array([~np.isnan(scores), whole, *np.divmod(whole * whole, 1 << SCORE_BITS)])


class Cells(NamedTuple):
    """The groups of rows that a report counts, numbered in this order.

    First comes the whole corpus, then each grouper's groups, and then each `crossed` group once
    for every period. If there are periods, they are the first grouper's.
    """

    groupers: Sequence[Periods | Categories] = ()
    groups: int = 1  # all but the crossed ones
    periods: int = 0
    crossed: Sequence[int] = ()

    @property
    def size(self) -> int:
        return self.groups + len(self.crossed) * self.periods

    def __call__(self, size: int, columns: Sequence[pa.Array]) -> csr_array:
        """Return rows x cells, from a column for each grouper."""
        parts = [group(column) for group, column in zip(self.groupers, columns, strict=True)]
        groups = csr_array(hstack([csr_array(np.ones((size, 1), np.int64)), *parts]))
        if not self.crossed:
            return groups
        period, (rows, crossed) = parts[0].indices, groups[:, [*self.crossed]].nonzero()
        rows, crossed = (each[period[rows] < self.periods] for each in (rows, crossed))
        shape = size, self.size - self.groups
        by_period = memberships(rows, crossed * self.periods + period[rows], shape)
        return csr_array(hstack([groups, by_period]))
