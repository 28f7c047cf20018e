"""Tell a sample's languages from the stop words that it uses, and its rules of spelling."""

from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso
from scipy.sparse import csr_array

from topicscan.engine.progress import log
from topicscan.text.stop_words import USUAL_LANGUAGE, language_list
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import document_frequencies, owners
from topicscan_udfs.text.rules import HANGUL, TextRules
from topicscan_udfs.text.spelling import KOREAN_ADVICE, Spelling, fold, fold_dotless
from topicscan_udfs.text.tokeniser import discover_words

_DOCUMENTS, _CHARACTERS = 2_000, 2_000
# A document is in a language if so many of its words, and such a share, are on that list.
_LEAST_WORDS, _LEAST_OF_DOCUMENT = 2, 0.15
# A language needs such a share of the documents, which use so many words of its list.
_LEAST_DOCUMENTS, _LEAST_DISTINCT = 0.04, 8
_NEARLY = 0.7  # Kindred languages share many words, so a list that does this well has the document.

KOREAN = "ko"
# Of all the letters i. In Turkish and Azerbaijani, over a quarter are ı or İ.
_LEAST_TURKIC = 0.15


def _korean_share(texts: pa.ChunkedArray) -> float:
    return pc.mean(pc.fill_null(pc.match_substring_regex(texts, HANGUL + "{2}"), False)).as_py()


def languages_of(texts: pa.ChunkedArray) -> list[str]:
    """Commonest first. Text with too few stop words to tell counts as English."""
    starts = pa.chunked_array(
        [[(each or "")[:_CHARACTERS] for each in texts[:_DOCUMENTS].to_pylist()]]
    )
    spelling = Spelling(_is_turkic(starts))
    documents, words = discover_words(
        starts, TextRules(min_length=1, clean=True, spelling=spelling)
    )
    codes = [USUAL_LANGUAGE, *sorted(stopwordsiso.langs() - {USUAL_LANGUAGE})]
    # Many lists hold the whole Latin alphabet.
    is_telling = np.array([len(word) > 1 or not word.isascii() for word in words], bool)
    keys = pa.array(map(spelling.stop_key, words), pa.string())
    is_listed = np.zeros((len(words), len(codes)), np.int32)
    for column, code in enumerate(codes):
        listed = pa.array({spelling.stop_key(fold(word)) for word in language_list(code)})
        is_listed[:, column] = is_telling & np.asarray(pc.is_in(keys, listed))
    cells = np.ones(len(documents.words), np.int32), (owners(documents), documents.words)
    uses = csr_array(cells, (documents.size, len(words)))
    hits = uses @ is_listed
    best = hits.max(axis=1, keepdims=True)
    is_told = best >= np.maximum(_LEAST_WORDS, _LEAST_OF_DOCUMENT * documents.lengths[:, None])
    fits, found = is_told & (hits >= _NEARLY * best), []
    while (scores := (hits * fits).sum(axis=0)).any():
        rows = np.flatnonzero(fits[:, column := scores.argmax()])
        distinct = is_listed[np.unique(uses[rows].indices), column].sum()
        if len(rows) >= _LEAST_DOCUMENTS * documents.size and distinct >= _LEAST_DISTINCT:
            found.append(codes[column])
            fits[rows] = False
        fits[:, column] = False
    # Korean's commonest words are particles, which do not stand alone. Its script tells instead.
    if KOREAN not in found and (share := _korean_share(starts)) >= _LEAST_DOCUMENTS:
        found = [KOREAN, *found] if share > 0.5 else [*(found or [USUAL_LANGUAGE]), KOREAN]
    return found or [USUAL_LANGUAGE]


def _letters(texts: pa.ChunkedArray, letters: str) -> int:
    return sum(pc.sum(pc.count_substring(texts, each), min_count=0).as_py() for each in letters)


def _is_turkic(texts: pa.ChunkedArray) -> bool:
    return _letters(texts, "ıİ") > _LEAST_TURKIC * _letters(texts, "ıİiI")


def _exceptions(texts: pa.ChunkedArray, dotless_i: bool) -> frozenset[str]:
    """Return the words in which the sample shows that I is not the usual letter's capital.

    Such are "instagram" in Turkish text, and "kırık" in text that is mostly English.
    """
    if not _letters(texts, "ı"):
        return frozenset()
    # Each I becomes a letter that folding leaves alone.
    marked = pc.replace_substring(texts, "I", mark := "ɪ")
    documents, words = discover_words(marked, TextRules(clean=True))
    counts = dict(zip(words, document_frequencies(documents, len(words)).tolist(), strict=True))
    found = set()
    for form in (word.replace(mark, "I") for word in words if mark in word):
        usual, other = fold(form), fold_dotless(form)
        if dotless_i:
            usual, other = other, usual
        # A model holds no word that only one document has.
        if other.isalpha() and counts.get(other, 0) > max(counts.get(usual, 0), 1):
            found.add(other)
    return frozenset(found)


def _cuts_korean(languages: list[str]) -> bool:
    if KOREAN not in languages:
        return False
    if find_spec("kiwipiepy"):
        return True
    cause = f"without the package kiwipiepy each particle makes another word. {KOREAN_ADVICE}"
    if languages[0] == KOREAN:
        way_out = " none keeps the words as they are written."
        raise InputError(f"The text is Korean, and {cause} ", Setting("text.language"), way_out)
    log.warning("Some of the text is Korean, and %s", cause)
    return False


def spelling_of(texts: pa.ChunkedArray, languages: list[str], given: Spelling) -> Spelling:
    """Complete the rules of spelling from a sample. Azerbaijani is known only by its letters."""
    dotless_i = given.dotless_i or _is_turkic(texts)
    korean = _cuts_korean([code.lower() for code in languages])
    return Spelling(dotless_i, _exceptions(texts, dotless_i), korean)
