"""Choose a sample's vocabulary, and put the sample in its word numbers."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan.engine.progress import log
from topicscan.text.phrases import with_phrases
from topicscan.text.settings import TextSettings
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import Documents, document_frequencies, only_words, renumber
from topicscan_udfs.text.privacy import LEAST_DOCUMENTS, screened
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser, discover_words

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
    shareable: Mapping[str, str]  # the terms that a model may hold, and the word to show for each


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


def _seed_terms(seed_lines: Iterable[str], rules: TextRules) -> dict[str, str]:
    """Return the terms of the user's seed words, each with its word."""
    seeds = [seed.strip(' \t"') for line in seed_lines for seed in re.split("[,;]", line)]
    if not seeds:
        return {}
    texts = [[seed, *seed.split()] for seed in seeds] if rules.ready_tokens else seeds
    _, terms, words = all_terms(pa.chunked_array([texts]), rules)
    return dict(zip(terms, words, strict=True))


def count_terms(
    texts: pa.ChunkedArray, rules: TextRules, seed_lines: Iterable[str] = ()
) -> tuple[TermCounts, Documents]:
    """Count the texts' terms, find those that a model may hold, and number the texts by term."""
    seen: dict[str, int] = {}
    found = screened(texts, Tokeniser(rules, lambda word: seen.setdefault(word, len(seen))))
    documents, public, words = found.documents, found.public, [*seen]
    uses = np.bincount(documents.words, minlength=len(words))
    numbers, terms, commonest = _terms_of(words, uses, rules)
    documents = renumber(documents, numbers)

    # A stem stands for itself if each of its words is one document's.
    is_shared = document_frequencies(renumber(public, numbers), len(terms)) >= LEAST_DOCUMENTS
    shareable = {terms[term]: terms[term] for term in np.flatnonzero(is_shared)}
    shareable |= _seed_terms(seed_lines, rules)
    shared = np.flatnonzero(document_frequencies(public, len(words)) >= LEAST_DOCUMENTS)
    _, stems, shown = _terms_of([words[word] for word in shared], uses[shared], rules)
    shareable.update(zip(stems, shown, strict=True))

    tokens = np.bincount(documents.words, minlength=len(terms))
    frequencies = document_frequencies(documents, len(terms))
    return TermCounts(terms, commonest, tokens, frequencies, shareable), documents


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
    terms, words, token_counts, document_counts, shareable = counts
    if settings.private_words:
        shareable = dict(zip(terms, words, strict=True))
    is_shareable = np.array([term in shareable for term in terms], bool)
    min_docs, max_share = cut_offs(document_counts, documents, settings)
    is_common = document_counts > max_share * documents
    is_within = (document_counts >= min_docs) & ~is_common
    is_common &= is_shareable
    candidates = np.flatnonzero(is_within & is_shareable).tolist()
    kept = sorted(candidates, key=lambda term: (-token_counts[term], terms[term]))[
        : settings.max_words
    ]
    if not kept and is_within.any():
        raise InputError(
            f"No word is left to learn from. Each word of the sample's {documents:,} documents "
            "is in only one of them, copies aside, or is in a long number. A model holds no such "
            "word, since it could point to a person. Give more documents, or set ",
            Setting("text.private_words"),
            " to true.",
        )
    if not kept:
        raise InputError(
            f"No word is left to learn from. The sample's {documents:,} documents have "
            f"{len(terms):,} distinct words besides stop words, and none is within text.min_docs = "
            f"{min_docs} and text.max_doc_share = {max_share:g}."
        )

    # Leave one out: to its own documents, a word that only just made the cut would be unknown.
    least = min_docs if settings.private_words else max(min_docs, LEAST_DOCUMENTS)
    safely_known = token_counts[kept][document_counts[kept] > least].sum()
    unknown_share = float(1 - safely_known / token_counts[~is_common].sum())
    common_terms = sorted(terms[term] for term in np.flatnonzero(is_common))
    vocabulary = Vocabulary(
        Lexicon(rules, [terms[term] for term in kept], common_terms),
        [shareable[terms[term]] for term in kept],
        token_counts[kept],
        document_counts[kept],
        unknown_share,
    )
    return vocabulary, kept


def build_vocabulary(
    texts: pa.ChunkedArray,
    rules: TextRules,
    settings: TextSettings,
    seed_lines: Iterable[str] = (),
) -> tuple[Vocabulary, Documents]:
    """Choose the texts' vocabulary, and put them in its word numbers."""
    if not holds_tokens(texts.type) and not rules.clean:
        _warn_of_unspaced_script(texts)
    counts, documents = count_terms(texts, rules, seed_lines)
    vocabulary, kept = choose_vocabulary(counts, documents.size, rules, settings)
    documents = only_words(documents, kept, len(counts.terms))
    return (
        with_phrases(vocabulary, texts, documents) if settings.phrases else (vocabulary, documents)
    )
