"""The runs of one to four words that several documents use, as their authors spelt them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.engine.texts import runs
from topicscan_udfs.kernels.documents import (
    Documents,
    concatenate,
    document_frequencies,
    owners,
    run_hashes,
)
from topicscan_udfs.text.privacy import NumberFinder, bag_hashes
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Forms
from topicscan_udfs.text.wording import Coder, plain_words

# What fewer documents have could give their text away.
LEAST_DOCUMENTS = 5
_MOST_WORDS = 4
_PASSAGE_WORDS = 6
_SIGNATURE_WORDS = 4  # in each line or clause of one
_SIGNING_SHARE = 0.8  # of a word's uses

# What may stand between two words of a phrase. Anything else is a break.
_JOINTS = ("", " ", "-", "/", "_")
_BREAK = -1
_JOINT_OF_BYTE = np.full(256, _BREAK, np.int8)
_JOINT_OF_BYTE[[*b" \n\t-/_"]] = 1, 1, 1, 2, 3, 4
# These stop words can end a phrase, as in "top up" and "log in".
_PARTICLES = frozenset({"up", "down", "out", "off", "back"})


class CommonPhrases(NamedTuple):
    uses: csr_array  # documents x phrases, 0 or 1. What repeats an earlier text is no use.
    sizes: np.ndarray  # each phrase's number of words, where its stop words count a half in all
    spelt: Callable[[int], str]
    signing_words: list[str]  # that are seldom used but in signatures


class _Text(NamedTuple):
    spellings: Documents
    joints: np.ndarray  # before each word
    starts_line: np.ndarray
    is_in_number: np.ndarray
    spelling_list: pa.Array


def _joints(forms: Forms, rules: TextRules) -> np.ndarray:
    ends = np.r_[0, forms.spans[:-1, 1]][: len(forms.spans)]
    gaps = forms.spans[:, 0] - ends
    if rules.ready_tokens:
        joints = np.full(len(gaps), _JOINTS.index(" "), np.int8)
    else:
        joints = np.where(gaps == 1, _JOINT_OF_BYTE[forms.data[ends]], np.where(gaps, _BREAK, 0))
    joints[forms.offsets[:-1][np.diff(forms.offsets) > 0]] = _BREAK
    return joints


def _split(texts: pa.ChunkedArray, rules: TextRules) -> _Text:
    numbers: dict[str, int] = {}

    def codes_of(forms: pa.Array) -> np.ndarray:
        return np.array([numbers.setdefault(each, len(numbers)) for each in forms.to_pylist()])

    split = Coder(rules, codes_of).forms
    parts = [split(chunk[run]) for chunk in texts.chunks for run in runs(chunk)]
    spellings = concatenate(Documents(part.codes, part.offsets) for part in parts)
    joints = np.concatenate([_joints(part, rules) for part in parts])
    starts_line = np.concatenate([part.data[part.spans[:, 0] - 1] == ord("\n") for part in parts])
    is_in_number = np.concatenate([*map(NumberFinder(rules), parts)])
    return _Text(spellings, joints, starts_line, is_in_number, pa.array(numbers, pa.large_string()))


def _is_first_of_its_kind(documents: Documents) -> np.ndarray:
    is_first = np.zeros(documents.size, bool)
    is_first[np.unique(bag_hashes(documents), return_index=True)[1]] = True
    return is_first


def _is_repeated(documents: Documents) -> np.ndarray:
    """The words of passages that came before, such as quotations, signatures and subject lines."""
    starts, hashes = run_hashes(documents, _PASSAGE_WORDS)
    again = np.delete(starts, np.unique(hashes, return_index=True)[1])
    is_repeated = np.zeros(len(documents.words), bool)
    for at in range(_PASSAGE_WORDS):
        is_repeated[again + at] = True
    return is_repeated


def _signatures(
    documents: Documents, starts_clause: np.ndarray, is_capital: np.ndarray, is_counted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which tokens are in signatures, and the words that sign.

    A document's closing is its last few short lines or clauses. A word signs if it nearly always
    stands there as a name does: with a capital, in a clause whose last word has one too. The
    signature runs from that clause to the document's end.
    """
    (words, offsets), owner = documents, owners(documents)
    firsts, clause = np.flatnonzero(starts_clause), np.cumsum(starts_clause) - 1
    is_body = np.bincount(clause, is_counted) > _SIGNATURE_WORDS
    is_body |= firsts == offsets[owner[firsts]]
    last_of_body = np.zeros(documents.size, np.int64)
    np.maximum.at(last_of_body, owner[firsts[is_body]], np.flatnonzero(is_body))
    ends_in_capital = is_capital[np.r_[firsts[1:], len(words)] - 1]
    is_name = (clause > last_of_body[owner]) & is_capital & ends_in_capital[clause]
    signs = np.bincount(words, is_name) >= _SIGNING_SHARE * np.bincount(words).clip(1)
    signing, first_signed = is_name & signs[words], np.full(documents.size, len(firsts))
    np.minimum.at(first_signed, owner[signing], clause[signing])
    return clause >= first_signed[owner], np.flatnonzero(signs)


def _common(
    starts: np.ndarray, keys: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places whose key enough documents have, and a small number for each one's key."""
    found = pc.dictionary_encode(pa.array(keys))
    numbers = np.array(found.indices)
    uses = Documents(numbers, np.searchsorted(starts, offsets))
    is_common = document_frequencies(uses, len(found.dictionary))[numbers] >= LEAST_DOCUMENTS
    return starts[is_common], numbers[is_common].astype(np.int64)


def common_phrases(texts: pa.ChunkedArray, rules: TextRules) -> CommonPhrases:
    """Find the phrases that several documents use, outside signatures and long numbers.

    A phrase has no stop word at either end, no word twice, and no punctuation inside.
    """
    (codes, offsets), joints, starts_line, is_in_number, spellings = _split(texts, rules)
    if not len(codes):
        return CommonPhrases(csr_array((len(texts), 0)), np.zeros(0), str, [])
    plain = pa.array(plain_words(spellings, rules), pa.string())
    distinct, shown = pc.dictionary_encode(plain), rules.spellings_of(spellings)
    words = np.array(distinct.indices)[codes]
    owner = owners(Documents(codes, offsets))
    is_word = np.array(pc.not_equal(plain, ""))[codes] & ~is_in_number
    is_word &= ~_is_repeated(Documents(words, offsets))
    is_capital = np.array(pc.match_substring_regex(shown, r"^\p{Lu}"))[codes]
    starts_clause = starts_line | (joints == _BREAK)
    is_signed, signing = _signatures(Documents(words, offsets), starts_clause, is_capital, is_word)
    is_word &= _is_first_of_its_kind(Documents(words, offsets))[owner] & ~is_signed
    is_full = np.array(rules.words_of(spellings).is_valid())[codes]
    can_end = is_full | np.array(pc.is_in(plain, pa.array(_PARTICLES)))[codes]
    goes_on = np.r_[is_word & (joints != _BREAK), False]
    full_before = np.r_[0, np.cumsum(is_full)]

    found, starts = [], np.flatnonzero(is_word & is_full)
    keys = words[starts].astype(np.int64)
    for length in range(1, _MOST_WORDS + 1):
        starts, numbers = _common(starts, keys, offsets)
        ends = can_end[starts + length - 1]
        found.append((starts[ends], numbers[ends] * _MOST_WORDS + length - 1))
        starts, numbers = (part[goes_on[starts + length]] for part in (starts, numbers))
        repeats = [words[starts + length] == words[starts + at] for at in range(length)]
        starts, numbers = (part[~np.any(repeats, axis=0)] for part in (starts, numbers))
        keys = numbers << 32 | words[starts + length]
    starts, keys = map(np.concatenate, zip(*found, strict=True))
    kinds, firsts, phrases = np.unique(keys, return_index=True, return_inverse=True)
    lengths = kinds % _MOST_WORDS + 1
    places = csr_array((starts, (phrases, np.arange(len(starts)))), (len(kinds), len(starts)))

    def spelt(phrase: int) -> str:
        """Its commonest spelling in its first uses."""
        some = places.data[places.indptr[phrase] : places.indptr[phrase + 1]][:200]
        at = some[:, None] + np.arange(lengths[phrase])
        ways, counts = np.unique(np.c_[codes[at], joints[at[:, 1:]]], return_counts=True, axis=0)
        own, between = np.split(ways[counts.argmax()], [lengths[phrase]])
        parts = zip(["", *(_JOINTS[each] for each in between)], shown.take(own), strict=True)
        return "".join(joint + word.as_py() for joint, word in parts)

    uses = csr_array(
        (np.ones(len(starts), bool), (owner[starts], phrases)), (len(texts), len(kinds))
    )
    full = full_before[starts[firsts] + lengths] - full_before[starts[firsts]]
    sizes, signing_words = full + 0.5 * (lengths > full), distinct.dictionary.take(signing)
    return CommonPhrases(uses.astype(np.float32), sizes, spelt, signing_words.to_pylist())
