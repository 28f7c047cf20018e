"""Choose a sample's vocabulary and phrases, and put the sample in its word numbers."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan.sections import TextSettings
from topicscan.spark.progress import log
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import (
    Documents,
    document_frequencies,
    only_words,
    renumber,
    take,
)
from topicscan_udfs.runtime.jobs import holds_tokens, runs
from topicscan_udfs.text.privacy import LEAST_DOCUMENTS, NumberFinder, are_copies, screened
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import SKIPPED, Lexicon, Tokeniser, discover_words, neighbours

_LEAST_NPMI = 0.5
_LEAST_DOCUMENTS = (3, 10)  # in a small sample, and in a large one
_MOST_WORDS = 3  # in a phrase
_MOST_PHRASES = 20_000  # of each length


def _count_pairs(texts: pa.ChunkedArray, lexicon: Lexicon) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs, and in two rows their counts of tokens and of documents."""
    tokenise, find_numbers, found, counts = lexicon.tokeniser(), NumberFinder(lexicon.rules), [], []
    for part in (chunk[run] for chunk in texts.chunks for run in runs(chunk)):
        data, _, spans, codes, offsets = forms = tokenise.forms(part)
        codes[find_numbers(forms)] = SKIPPED
        pairs, owners = neighbours(data, spans, codes, offsets)
        distinct, places, tokens = np.unique(pairs, return_inverse=True, return_counts=True)
        once_each = np.unique(places * len(part) + owners) // max(len(part), 1)
        found.append(distinct)
        counts.append(np.array([tokens, np.bincount(once_each, minlength=len(distinct))]))
    distinct, places = np.unique(np.concatenate(found), return_inverse=True)
    return distinct, np.array([np.bincount(places, row) for row in np.hstack(counts)])


def _best_pairs(
    texts: pa.ChunkedArray, lexicon: Lexicon, documents: Documents
) -> list[tuple[int, int]]:
    originals = np.flatnonzero(~are_copies(documents))
    texts, documents = texts.take(originals), take(documents, originals)
    pairs, (tokens, holders) = _count_pairs(texts, lexicon)
    first, second, total = pairs >> 32, pairs & 0xFFFFFFFF, len(documents.words)
    alone, together = np.bincount(documents.words) / total, tokens / total
    npmi = np.log(together / (alone[first] * alone[second])) / -np.log(together)
    # The second part is a plain word, since phrases grow from the left.
    is_plain = second < len(lexicon.terms) - len(lexicon.phrases)
    least_documents = np.clip(documents.size // 100, *_LEAST_DOCUMENTS)
    chosen = np.flatnonzero(
        (npmi >= _LEAST_NPMI) & (holders >= least_documents) & is_plain & (first != second)
    )
    chosen = chosen[np.argsort(-tokens[chosen], kind="stable")]
    return [*zip(first[chosen].tolist(), second[chosen].tolist(), strict=True)]


def with_phrases(
    vocabulary: Vocabulary, texts: pa.ChunkedArray, documents: Documents
) -> tuple[Vocabulary, Documents]:
    """Phrases follow the words, whose counts stay as they are. The documents have them joined."""
    lexicon, words, plain = vocabulary.lexicon, [*vocabulary.words], len(vocabulary.words)
    extendable = 0
    for _ in range(_MOST_WORDS - 1):
        terms, taken = lexicon.terms, {*lexicon.terms, *lexicon.common_terms}
        new = {
            term: (first, second)
            for first, second in _best_pairs(texts, lexicon, documents)
            # A ready token may hold a space.
            if first >= extendable and (term := f"{terms[first]} {terms[second]}") not in taken
        }
        pairs, extendable = [*new.values()][:_MOST_PHRASES], len(terms)
        words += [f"{words[first]} {words[second]}" for first, second in pairs]
        lexicon = lexicon._replace(
            terms=[*terms, *[*new][: len(pairs)]], phrases=[*lexicon.phrases, *pairs]
        )
        documents = lexicon.tokeniser().documents(texts)
    tokens = np.bincount(documents.words, minlength=len(words))
    holders = document_frequencies(documents, len(words))
    return replace(
        vocabulary,
        lexicon=lexicon,
        words=words,
        token_counts=np.append(vocabulary.token_counts, tokens[plain:]),
        document_counts=np.append(vocabulary.document_counts, holders[plain:]),
    ), documents


# Choose a sample's vocabulary, and put the sample in its word numbers.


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
