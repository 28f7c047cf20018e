"""Find a sample's phrases: words that stand side by side far more often than by chance."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.engine.texts import runs
from topicscan_udfs.kernels.documents import Documents, document_frequencies, take
from topicscan_udfs.text.phrases import neighbours
from topicscan_udfs.text.privacy import NumberFinder, are_copies
from topicscan_udfs.text.tokeniser import SKIPPED, Lexicon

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
