"""Which uses of a word may bring it into a model, since models and reports are passed around.

A model stores a word, a pair or a phrase only if two documents use it in *public*: outside any
account, card or phone number, and not in a mere copy of another document. Numbers are found
here, and copies on the driver, by `topicscan.text.word_counts`.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.kernels.documents import Documents, concatenate, keep_tokens
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Forms, Tokeniser
from topicscan_udfs.text.words import FormCache, in_runs

LEAST_DOCUMENTS = 2

# A local phone number has seven digits. With letters, so many may still be a code: KB5034441.
_LEAST_DIGITS, _LEAST_DIGITS_AMONG_LETTERS = 7, 8
_WIDEST_GAP = 3  # bytes between two groups of a number, as in "(020) 7946 - 0958"
# Public advisories are known by their prefix, since ACCT-2021-7654321 has the same form.
_ADVISORY = "cve|cnvd|euvd|jvndb|osv|gsd|go|pysec|rustsec|rh[sbe]a|elsa|alas|vmsa"
_LONG_CODE = rf"(?i)^(({_ADVISORY})-(19|20)\d\d-\d{{1,7}}|0x[0-9a-f]{{1,8}})$"  # or 0x80070005
_GROUP = r"^[A-Za-z0-9]{4}$"  # as in "GB29 NWBK 6016"
_NO_PART, _SHORT_WORD = -1, -2  # A word of four letters is a group only as in "gb29 nwbk 6016".


def _digits_of(spellings: pa.Array) -> np.ndarray:
    """Return the digits that each spelling adds to a number, or less than 0 if it may end one."""
    digits = np.asarray(pc.count_substring_regex(spellings, r"\p{Nd}"))
    has_letter, is_code, is_group, is_word = (
        np.asarray(pc.match_substring_regex(spellings, pattern))
        for pattern in (r"\pL", _LONG_CODE, _GROUP, "^[A-Za-z][a-z]{3}$")
    )
    is_number = ~has_letter | ((digits >= _LEAST_DIGITS_AMONG_LETTERS) & ~is_code)
    return np.select([is_number, is_word, is_group], [digits, _SHORT_WORD, 0], _NO_PART)


def may_be_in_number(words: list[str]) -> np.ndarray:
    """Tell which words could be a long number, or a part of one, where their texts are gone."""
    return _digits_of(pa.array(words, pa.large_string())) > 0


def without_bank_codes(texts: pa.Array) -> pa.Array:
    """Blank the start of each IBAN, for a text that is about to lose the digits which show it."""
    start = r"(?i)\b[a-z]{2}\d\d [a-z\d]{4}( \d{4} \d)"
    return pc.replace_substring_regex(texts, start, " " * len("GB29 NWBK") + r"\1")


class NumberFinder:
    """Marks the tokens of account, card and phone numbers, written in groups or in one word."""

    def __init__(self, rules: TextRules) -> None:
        self._digits = FormCache(lambda forms: _digits_of(rules.spellings_of(forms)))

    def __call__(self, forms: Forms) -> np.ndarray:
        digits = self._digits.codes(forms.data, forms.spans)
        is_between = (np.roll(digits, 1) == 0) & (np.roll(digits, -1) > 0)
        digits = np.where(is_between & (digits == _SHORT_WORD), 0, digits)
        parts = np.flatnonzero(digits >= 0)
        before, after = parts[:-1], parts[1:]
        starts_number = np.ones(len(parts), bool)
        starts_number[1:] = (
            (after - before > 1)
            | (forms.spans[after, 0] - forms.spans[before, 1] > _WIDEST_GAP)
            | np.isin(after, forms.offsets)
        )
        numbers = np.cumsum(starts_number)
        is_in_number = np.zeros(len(digits), bool)
        is_in_number[parts] = np.bincount(numbers, digits[parts])[numbers] >= _LEAST_DIGITS
        return is_in_number


def bag_hashes(documents: Documents, word_hashes: np.ndarray | None = None) -> np.ndarray:
    """Hash each document's words, whatever their order. `word_hashes` are random by default."""
    if word_hashes is None:
        size = documents.words.max(initial=0) + 1
        word_hashes = np.random.default_rng(0).integers(1 << 63, size=size, dtype=np.uint64)
    running = np.zeros(len(documents.words) + 1, np.uint64)
    np.cumsum(word_hashes[documents.words], out=running[1:])
    return np.diff(running[documents.offsets])


class Screened(NamedTuple):
    documents: Documents
    is_public: np.ndarray  # for each token

    @property
    def public(self) -> Documents:
        return keep_tokens(self.documents, self.is_public)


def outside_numbers(texts: pa.ChunkedArray, tokenise: Tokeniser, find: NumberFinder) -> Screened:
    """Tokenise, and mark the known words that are not in a number."""
    documents, is_outside = [], [np.zeros(0, bool)]
    for forms in map(tokenise.forms, in_runs(texts)):
        is_known = forms.codes >= 0
        documents.append(keep_tokens(Documents(forms.codes, forms.offsets), is_known))
        is_outside.append(~find(forms)[is_known])
    return Screened(concatenate(documents), np.concatenate(is_outside))
