"""Choose a sample's vocabulary, and put the sample in its word numbers."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan.engine.progress import log
from topicscan.text.phrases import with_phrases
from topicscan.text.settings import TextSettings
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import Documents, document_frequencies, only_words, renumber
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon, discover_words

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
_UNSPACED_RUN = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+"
)

# Sample sizes from which a word must be in 2, 3, 4 and 5 documents.
_MIN_DOCS_STEPS = (100, 1_000, 3_000, 10_000)
# With fewer documents or words than this, a word in half of the documents may well be a topic's.
_LEAST_FOR_UPPER_CUT = 1_000
_DEFAULT_MAX_DOC_SHARE = 0.5


def _warn_of_unspaced_script(texts: pa.ChunkedArray) -> None:
    excerpt = "\n".join(text[:2000] for text in texts[:500].to_pylist())
    runs = _UNSPACED_RUN.findall(excerpt)
    characters = sum(map(len, runs))
    # Short runs mean that the user has put spaces between the words already.
    if characters > 0.1 * len(excerpt) and characters > 4 * len(runs):
        log.warning(
            "Much of the text is in a script without spaces, such as Chinese, Japanese or Thai, so "
            "whole phrases count as words. With text.clean, it would be cut into words."
        )


class TermCounts(NamedTuple):
    terms: list[str]
    words: list[str]  # each term's commonest
    tokens: np.ndarray
    documents: np.ndarray


def _terms_of(
    words: list[str], counts: np.ndarray, rules: TextRules
) -> tuple[np.ndarray, list[str], list[str]]:
    """Each word's term number, the terms in alphabetical order, and each one's commonest word."""
    stems = [*map(rules.term_maker(), words)]
    shown: dict[str, str] = {}
    for stem, _, word in sorted(zip(stems, (-counts).tolist(), words, strict=True)):
        shown.setdefault(stem, word)
    numbers = {stem: number for number, stem in enumerate(shown)}
    return np.array([numbers[stem] for stem in stems], np.int64), [*shown], [*shown.values()]


def all_terms(texts: pa.ChunkedArray, rules: TextRules) -> tuple[Documents, list[str], list[str]]:
    """Documents of term numbers, and the rest of `_terms_of`."""
    documents, words = discover_words(texts, rules)
    numbers, *names = _terms_of(words, np.bincount(documents.words, minlength=len(words)), rules)
    return renumber(documents, numbers), names[0], names[1]


def usual_min_docs(documents: int) -> int:
    return 1 + sum(documents >= step for step in _MIN_DOCS_STEPS)


def cut_offs(
    document_counts: np.ndarray, documents: int, settings: TextSettings
) -> tuple[int, float]:
    """The fewest documents that a word must be in, and the largest share that it may be in."""
    min_docs = settings.min_docs or usual_min_docs(documents)
    is_large = min(documents, (document_counts >= min_docs).sum()) >= _LEAST_FOR_UPPER_CUT
    return min_docs, settings.max_doc_share or (_DEFAULT_MAX_DOC_SHARE if is_large else 1.0)


def choose_vocabulary(
    counts: TermCounts, documents: int, rules: TextRules, settings: TextSettings
) -> tuple[Vocabulary, list[int]]:
    """Also returns the numbers that its terms had."""
    terms, words, token_counts, document_counts = counts
    min_docs, max_share = cut_offs(document_counts, documents, settings)
    is_common = document_counts > max_share * documents
    candidates = np.flatnonzero((document_counts >= min_docs) & ~is_common).tolist()
    kept = sorted(candidates, key=lambda term: (-token_counts[term], terms[term]))[
        : settings.max_words
    ]
    if not kept:
        raise InputError(
            f"No word is left to learn from. The sample's {documents:,} documents have "
            f"{len(terms):,} distinct words besides stop words, and none is within text.min_docs = "
            f"{min_docs} and text.max_doc_share = {max_share:g}."
        )

    # Leave one out: to its own documents, a word that only just made the cut would be unknown.
    safely_known = token_counts[kept][document_counts[kept] > min_docs].sum()
    unknown_share = float(1 - safely_known / token_counts[~is_common].sum())
    common_terms = sorted(terms[term] for term in np.flatnonzero(is_common))
    vocabulary = Vocabulary(
        Lexicon(rules, [terms[term] for term in kept], common_terms),
        [words[term] for term in kept],
        token_counts[kept],
        document_counts[kept],
        unknown_share,
    )
    return vocabulary, kept


def build_vocabulary(
    texts: pa.ChunkedArray, rules: TextRules, settings: TextSettings
) -> tuple[Vocabulary, Documents]:
    if not holds_tokens(texts.type) and not rules.clean:
        _warn_of_unspaced_script(texts)
    documents, terms, words = all_terms(texts, rules)
    tokens = np.bincount(documents.words, minlength=len(terms))
    counts = TermCounts(terms, words, tokens, document_frequencies(documents, len(terms)))
    vocabulary, kept = choose_vocabulary(counts, documents.size, rules, settings)
    documents = only_words(documents, kept, len(terms))
    return (
        with_phrases(vocabulary, texts, documents) if settings.phrases else (vocabulary, documents)
    )
