"""A model's words: how they are extended, and the libraries that decide them."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer
from scipy.sparse import csr_array, sparray

from topicscan.sections import TextSettings
from topicscan.spark.driver import CorpusFacts
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError
from topicscan_udfs.text.rules import KOREAN_ADVICE, STEMMER, TextRules, installed_version
from topicscan_udfs.text.tokeniser import Lexicon, check_splittable
from topicscan_udfs.topics.inference import ranked_columns
from topicscan_udfs.topics.scores import COMMON_DOCUMENTS

_CUT_BY_ICU = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_TELLING_LETTERS = 7  # With fewer, "transfer" would be alike to "transaction".

Entry = tuple[str, str, int, int]  # a term, its word, its tokens and its documents


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A sample's words, commonest first, and then its phrases."""

    lexicon: Lexicon
    words: list[str]  # as shown: for a stem, its commonest word
    token_counts: np.ndarray
    document_counts: np.ndarray
    unknown_share: float  # of the words, to be expected in new text like the sample

    @property
    def is_common(self) -> np.ndarray:
        return self.document_counts >= COMMON_DOCUMENTS

    def check_applies(self, corpus: CorpusFacts) -> None:
        if not corpus.ready_tokens:
            check_splittable(self.lexicon.rules)

    def text_settings(self) -> dict[str, object]:
        rules, _, common_terms, phrases = self.lexicon
        joined = {"phrases": [*map(list, phrases)]} if phrases else {}
        return rules.record() | {"common_terms": [*common_terms]} | joined


def fingerprint(
    vocabulary: Vocabulary, facts: Sequence[object], arrays: Iterable[np.ndarray | csr_array]
) -> str:
    """Return a model's id: a hash of its words, its facts and its arrays."""
    text = [vocabulary.text_settings(), [*vocabulary.lexicon.terms]]
    digest = hashlib.sha256(json.dumps([*text, *facts], sort_keys=True).encode())
    for array in arrays:
        parts = [array]
        if not isinstance(array, np.ndarray):
            parts = [array.indptr, array.indices, array.data]
        for part in parts:
            digest.update(part.astype("<f8" if part.dtype.kind == "f" else "<i8").tobytes())
    return digest.hexdigest()[:32]


def word_stemmer(settings: TextSettings, rules: TextRules) -> Callable[[str], str]:
    """Return the function that makes related terms alike, such as "withdraws" and "withdrawal"."""
    if rules.ready_tokens:
        return str
    stem = str
    with suppress(KeyError):  # The language has no stemmer.
        stem = stem if rules.stemmer else Stemmer.Stemmer((settings.language or ["en"])[0]).stemWord
    return lambda term: stem(term)[:_TELLING_LETTERS] if term.isalpha() else term


def smoothed_rows(counts: sparray, beta: float) -> np.ndarray:
    """Return each row of counts as probabilities, with `beta` added to every count."""
    smoothed = counts.toarray(order="C") + beta
    return np.divide(smoothed, smoothed.sum(axis=1, keepdims=True), out=smoothed)


def ranked_words(
    vocabulary: Vocabulary, counts: csr_array, most: int
) -> list[list[tuple[str, float]]]:
    """Return, for each row of counts by word, its `most` commonest words with their counts."""
    ranked = []
    for row, words in enumerate(ranked_columns(counts, most)):
        values = np.sort(counts.data[counts.indptr[row] : counts.indptr[row + 1]])[::-1].tolist()
        ranked.append([*zip((vocabulary.words[word] for word in words), values, strict=False)])
    return ranked


def _entries_of(vocabulary: Vocabulary) -> list[Entry]:
    counts = vocabulary.token_counts.tolist(), vocabulary.document_counts.tolist()
    return [*zip(vocabulary.lexicon.terms, vocabulary.words, *counts, strict=True)]


def _with_entries(like: Vocabulary, plain: Sequence[Entry], phrased: Vocabulary) -> Vocabulary:
    """Return `like` with these entries, the first for each term, then the phrases of `phrased`."""
    theirs, pairs = _entries_of(phrased), phrased.lexicon.phrases
    first_phrase = len(theirs) - len(pairs)
    parts = [theirs[part] for pair in pairs for part in pair if part < first_phrase]
    phrases, entries = {each[0]: each for each in theirs[first_phrase:]}, dict[str, Entry]()
    for entry in (*plain, *parts):
        if entry[0] not in phrases:
            entries.setdefault(entry[0], entry)
    numbers = {term: number for number, term in enumerate(entries | phrases)}
    terms, words, tokens, documents = zip(*(entries | phrases).values(), strict=True)
    lexicon = like.lexicon._replace(
        terms=[*terms],
        common_terms=[term for term in like.lexicon.common_terms if term not in numbers],
        phrases=[(numbers[theirs[left][0]], numbers[theirs[right][0]]) for left, right in pairs],
    )
    return Vocabulary(lexicon, [*words], np.array(tokens), np.array(documents), like.unknown_share)


def widened(vocabulary: Vocabulary, more: Sequence[Entry]) -> Vocabulary:
    """Return the vocabulary with more terms, but for those that it cut as too common."""
    common = set(vocabulary.lexicon.common_terms)
    wanted = [entry for entry in more if entry[0] not in common]
    return _with_entries(vocabulary, [*_entries_of(vocabulary), *wanted], vocabulary)


def with_phrases_of(other: Vocabulary, vocabulary: Vocabulary) -> Vocabulary:
    return _with_entries(vocabulary, _entries_of(vocabulary), other)


def library_versions(vocabulary: Vocabulary) -> dict[str, str]:
    """Return the installed version of each package that cuts or stems these words."""
    rules, words = vocabulary.lexicon.rules, pa.array(vocabulary.words, pa.string())
    is_used = {
        STEMMER: rules.stemmer,
        "icu4py": rules.clean and pc.any(pc.match_substring_regex(words, _CUT_BY_ICU)).as_py(),
        "kiwipiepy": rules.spelling and rules.spelling.korean,
    }
    try:
        return {package: installed_version(package) for package in is_used if is_used[package]}
    except PackageNotFoundError as error:
        raise InputError(f"This model needs the package {error.name}. {KOREAN_ADVICE}") from None


def _check_stems(vocabulary: Vocabulary, learnt_with: str | None) -> None:
    rules, terms, _, phrases = vocabulary.lexicon
    term_of, plain = rules.term_maker(), terms[: len(terms) - len(phrases)]
    pairs = zip(vocabulary.words, plain, strict=False)
    changed = [word for word, term in pairs if term not in (word, term_of(word))]
    if changed:
        remedy = "Install the version that it was learnt with"
        if learnt_with:
            remedy = f"Run `pip install {STEMMER}=={learnt_with}`"
        raise InputError(
            f"{STEMMER} {installed_version(STEMMER)} gives {len(changed):,} of this model's words "
            f"another stem, such as {changed[0]!r}, so the model would not know them. {remedy}, "
            "or learn it again."
        )


def check_libraries(vocabulary: Vocabulary, learnt_with: Mapping[str, str]) -> None:
    """Refuse a stored model whose stems have changed, and warn of any other change of version.

    A model before format version 4 has no versions, but its words still show a change of stems.
    """
    for package, installed in library_versions(vocabulary).items():
        if (stored := learnt_with.get(package)) == installed:
            continue
        if package == STEMMER:
            _check_stems(vocabulary, stored)
        if stored:
            log.warning(
                "This model was made with %s %s, and %s is installed, which may read a few words "
                "differently. For the same results, run `pip install %s==%s`.",
                *(package, stored, installed, package, stored),
            )
