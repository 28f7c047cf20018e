"""Tell a sample's languages from the stop words that its documents use."""

import numpy as np
import pyarrow as pa
import stopwordsiso
from scipy.sparse import csr_array

from topicscan.text.stop_words import USUAL_LANGUAGE, language_list
from topicscan_udfs.kernels.documents import owners
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import discover_words

_DOCUMENTS, _CHARACTERS = 2_000, 2_000
# A document is in a language if so many of its words, and such a share, are on that list.
_LEAST_WORDS, _LEAST_OF_DOCUMENT = 2, 0.15
# A language needs such a share of the documents, which use so many words of its list.
_LEAST_DOCUMENTS, _LEAST_DISTINCT = 0.04, 8
_NEARLY = 0.7  # Kindred languages share many words, so a list that does this well has the document.


def languages_of(texts: pa.ChunkedArray) -> list[str]:
    """Commonest first. Text with too few stop words to tell counts as English."""
    starts = pa.chunked_array(
        [[(each or "")[:_CHARACTERS] for each in texts[:_DOCUMENTS].to_pylist()]]
    )
    documents, words = discover_words(starts, TextRules(min_length=1, clean=True))
    codes = [USUAL_LANGUAGE, *sorted(stopwordsiso.langs() - {USUAL_LANGUAGE})]
    # Many lists hold the whole Latin alphabet.
    telling = {word: n for n, word in enumerate(words) if len(word) > 1 or not word.isascii()}
    is_listed = np.zeros((len(words), len(codes)), np.int32)
    for column, code in enumerate(codes):
        is_listed[[telling[word] for word in language_list(code) & telling.keys()], column] = 1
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
    return found or [USUAL_LANGUAGE]
