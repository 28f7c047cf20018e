"""Count a sample's words, and choose its vocabulary, its phrases and its wording."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan.sections import TextSettings
from topicscan.spark.progress import log
from topicscan.text.vocabulary import Vocabulary, word_stemmer
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.compiler import kernel
from topicscan_udfs.kernels.documents import (
    Documents,
    document_frequencies,
    only_words,
    owners,
    renumber,
    take,
)
from topicscan_udfs.runtime.jobs import holds_tokens
from topicscan_udfs.text.privacy import (
    LEAST_DOCUMENTS,
    NumberFinder,
    Screened,
    bag_hashes,
    outside_numbers,
)
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import SKIPPED, Lexicon, Tokeniser, is_plain_gap
from topicscan_udfs.text.wording import ABSENT, MOST_FEATURES, Coder, Wording, plain_words, stems_of
from topicscan_udfs.text.words import in_runs

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
_UNSPACED_RUN = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+"
)

# Sample sizes from which a word must be in 2, 3, 4 and 5 documents.
_MIN_DOCS_STEPS = (100, 1_000, 3_000, 10_000)
# With fewer documents or words than this, a word in half of the documents may well be a topic's.
_LEAST_FOR_UPPER_CUT = 1_000
_DEFAULT_MAX_DOC_SHARE = 0.5

# A text that so many rows have is an alert or a choice on a form, and not one person's own.
# Fewer are enough in a corpus that is made of such texts.
_STOCK_COPIES, _STOCK_COPIES_IF_USUAL = 50, 3

_LEAST_NPMI = 0.5  # of a phrase's two parts
_LEAST_PHRASE_DOCUMENTS = (3, 10)  # in a small sample, and in a large one
_MOST_WORDS = 3  # in a phrase
_MOST_PHRASES = 20_000  # of each length
# At each of these sample sizes a pair must be in one document more. Rarer ones only slow a scan.
_PAIR_STEPS = (1_000, 3_000, 5_000, 20_000, 40_000, 60_000, 80_000, 100_000)


class TermCounts(NamedTuple):
    terms: list[str]
    words: list[str]  # each term's commonest
    tokens: np.ndarray
    documents: np.ndarray
    shareable: Mapping[str, str]  # the terms that a model may hold, and the word to show for each
    seeds: Collection[str] = ()  # the terms of the user's seed words, which no cut-off removes


def _are_copies(documents: Documents) -> np.ndarray:
    """Tell which documents only repeat the words of an earlier one, and are no stock text."""
    _, firsts, kinds, copies = np.unique(
        bag_hashes(documents), return_index=True, return_inverse=True, return_counts=True
    )
    are_usual = 2 * np.count_nonzero(copies >= _STOCK_COPIES_IF_USUAL) > len(copies)
    is_copy = copies[kinds] < (_STOCK_COPIES_IF_USUAL if are_usual else _STOCK_COPIES)
    is_copy[firsts] = False
    return is_copy


def _screened(texts: pa.ChunkedArray, tokenise: Tokeniser) -> Screened:
    """Tokenise, and mark the known words that are used in public."""
    found = outside_numbers(texts, tokenise, NumberFinder(tokenise.rules))
    is_copy = np.repeat(_are_copies(found.public), found.documents.lengths)
    return Screened(found.documents, found.is_public & ~is_copy)


def numbering_tokeniser(rules: TextRules) -> tuple[Tokeniser, dict[str, int]]:
    """Return a tokeniser that numbers words as they first appear, and the numbers that it gives."""
    numbers: dict[str, int] = {}
    return Tokeniser(rules, lambda word: numbers.setdefault(word, len(numbers))), numbers


def discover_words(texts: pa.ChunkedArray, rules: TextRules) -> tuple[Documents, list[str]]:
    """Tokenise with no vocabulary and no stemming. Return the documents, and their words."""
    tokenise, numbers = numbering_tokeniser(rules)
    return tokenise.documents(texts), list(numbers)


def _terms_of(
    words: list[str], counts: np.ndarray, rules: TextRules
) -> tuple[np.ndarray, list[str], list[str]]:
    """Return each word's term number, the sorted terms, and each term's commonest word."""
    stems = [*map(rules.term_maker(), words)]
    shown: dict[str, str] = {}
    for stem, _, word in sorted(zip(stems, (-counts).tolist(), words, strict=True)):
        shown.setdefault(stem, word)
    numbers = {stem: number for number, stem in enumerate(shown)}
    return np.array([numbers[stem] for stem in stems], np.int64), [*shown], [*shown.values()]


def all_terms(texts: pa.ChunkedArray, rules: TextRules) -> tuple[Documents, list[str], list[str]]:
    """Return documents of term numbers, the sorted terms, and each term's commonest word."""
    documents, words = discover_words(texts, rules)
    counts = np.bincount(documents.words, minlength=len(words))
    numbers, terms, commonest = _terms_of(words, counts, rules)
    return renumber(documents, numbers), terms, commonest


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
    tokenise, seen = numbering_tokeniser(rules)
    found = _screened(texts, tokenise)
    documents, public, words = found.documents, found.public, [*seen]
    uses = np.bincount(documents.words, minlength=len(words))
    numbers, terms, commonest = _terms_of(words, uses, rules)
    documents = renumber(documents, numbers)

    # A stem stands for itself if each of its words is one document's.
    is_shared = document_frequencies(renumber(public, numbers), len(terms)) >= LEAST_DOCUMENTS
    shareable = {terms[term]: terms[term] for term in np.flatnonzero(is_shared)}
    shareable |= (seeds := _seed_terms(seed_lines, rules))
    shared = np.flatnonzero(document_frequencies(public, len(words)) >= LEAST_DOCUMENTS)
    _, stems, shown = _terms_of([words[word] for word in shared], uses[shared], rules)
    shareable.update(zip(stems, shown, strict=True))

    tokens = np.bincount(documents.words, minlength=len(terms))
    frequencies = document_frequencies(documents, len(terms))
    return TermCounts(terms, commonest, tokens, frequencies, shareable, seeds), documents


def usual_min_docs(documents: int) -> int:
    return 1 + sum(documents >= step for step in _MIN_DOCS_STEPS)


def cut_offs(
    document_counts: np.ndarray, documents: int, settings: TextSettings
) -> tuple[int, float]:
    """Return the fewest documents that a word must be in, and the largest share it may be in."""
    min_docs = settings.min_docs or usual_min_docs(documents)
    is_large = min(documents, (document_counts >= min_docs).sum()) >= _LEAST_FOR_UPPER_CUT
    return min_docs, settings.max_doc_share or (_DEFAULT_MAX_DOC_SHARE if is_large else 1.0)


def choose_vocabulary(
    counts: TermCounts, documents: int, rules: TextRules, settings: TextSettings
) -> tuple[Vocabulary, list[int]]:
    """Return the vocabulary that the settings allow, and its terms' numbers in `counts`."""
    terms, words, token_counts, document_counts, shareable, seeds = counts
    if settings.private_words:
        shareable = dict(zip(terms, words, strict=True))
    is_shareable = np.array([term in shareable for term in terms], bool)
    min_docs, max_share = cut_offs(document_counts, documents, settings)
    is_seed = np.zeros(len(terms), bool)
    if seeds:
        stem = word_stemmer(settings, rules)
        stems = {*map(stem, seeds)}
        is_seed[:] = [stem(term) in stems for term in terms]
    is_common = (document_counts > max_share * documents) & ~is_seed
    is_within = ((document_counts >= min_docs) | is_seed) & ~is_common
    is_common &= is_shareable
    candidates = np.flatnonzero(is_within & is_shareable).tolist()
    candidates.sort(key=lambda term: (-token_counts[term], terms[term]))
    kept = [term for at, term in enumerate(candidates) if at < settings.max_words or is_seed[term]]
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


@kernel
def _adjacent_pairs(
    data: np.ndarray, spans: np.ndarray, codes: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return every pair that could be joined, as first << 32 | second, and its text."""
    pairs, texts, found = np.empty(len(codes), np.int64), np.empty(len(codes), np.int32), 0
    for text in range(len(offsets) - 1):
        for word in range(offsets[text] + 1, offsets[text + 1]):
            first, second = np.int64(codes[word - 1]), codes[word]
            if min(first, second) >= 0 and is_plain_gap(data, spans[word - 1, 1], spans[word, 0]):
                pairs[found], texts[found] = first << 32 | second, text
                found += 1
    return pairs[:found].copy(), texts[:found].copy()


def _count_pairs(texts: pa.ChunkedArray, lexicon: Lexicon) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct pairs, and in two rows their counts of tokens and of documents."""
    tokenise, find_numbers, found, counts = lexicon.tokeniser(), NumberFinder(lexicon.rules), [], []
    for part in in_runs(texts):
        data, _, spans, codes, offsets = forms = tokenise.forms(part)
        codes[find_numbers(forms)] = SKIPPED
        pairs, rows = _adjacent_pairs(data, spans, codes, offsets)
        distinct, indices, tokens = np.unique(pairs, return_inverse=True, return_counts=True)
        once_each = np.unique(indices * len(part) + rows) // max(len(part), 1)
        found.append(distinct)
        counts.append(np.array([tokens, np.bincount(once_each, minlength=len(distinct))]))
    distinct, indices = np.unique(np.concatenate(found), return_inverse=True)
    return distinct, np.array([np.bincount(indices, row) for row in np.hstack(counts)])


def _best_pairs(
    texts: pa.ChunkedArray, lexicon: Lexicon, documents: Documents
) -> list[tuple[int, int]]:
    """Return the pairs with a high NPMI = log(p(ab) / p(a)p(b)) / −log p(ab), commonest first."""
    originals = np.flatnonzero(~_are_copies(documents))
    texts, documents = texts.take(originals), take(documents, originals)
    pairs, (tokens, frequencies) = _count_pairs(texts, lexicon)
    first, second, total = pairs >> 32, pairs & 0xFFFFFFFF, len(documents.words)
    alone, together = np.bincount(documents.words) / total, tokens / total
    npmi = np.log(together / (alone[first] * alone[second])) / -np.log(together)
    # The second part is a plain word, since phrases grow from the left.
    is_plain = second < len(lexicon.terms) - len(lexicon.phrases)
    least_documents = np.clip(documents.size // 100, *_LEAST_PHRASE_DOCUMENTS)
    chosen = np.flatnonzero(
        (npmi >= _LEAST_NPMI) & (frequencies >= least_documents) & is_plain & (first != second)
    )
    chosen = chosen[np.argsort(-tokens[chosen], kind="stable")]
    return [*zip(first[chosen].tolist(), second[chosen].tolist(), strict=True)]


def with_phrases(
    vocabulary: Vocabulary, texts: pa.ChunkedArray, documents: Documents
) -> tuple[Vocabulary, Documents]:
    """Add phrases after the words, whose counts stay as they are, and join them in the texts."""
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
    frequencies = document_frequencies(documents, len(words))
    tokens = np.append(vocabulary.token_counts, tokens[plain:])
    frequencies = np.append(vocabulary.document_counts, frequencies[plain:])
    return Vocabulary(lexicon, words, tokens, frequencies, vocabulary.unknown_share), documents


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


def build_vocabulary(
    texts: pa.ChunkedArray, rules: TextRules, settings: TextSettings, seed_lines: Iterable[str] = ()
) -> tuple[Vocabulary, Documents]:
    """Choose the texts' vocabulary, and put them in its word numbers."""
    if not holds_tokens(texts.type) and not rules.clean:
        _warn_of_unspaced_script(texts)
    counts, documents = count_terms(texts, rules, seed_lines)
    vocabulary, kept = choose_vocabulary(counts, documents.size, rules, settings)
    documents = only_words(documents, kept, len(counts.terms))
    if settings.phrases:
        return with_phrases(vocabulary, texts, documents)
    return vocabulary, documents


def _all_words(texts: pa.ChunkedArray, lexicon: Lexicon) -> tuple[Documents, list[str]]:
    """Number all words as they first appear. The number 0 is for no word, or a private one."""
    numbers = {"": 0}

    def codes_of(forms: pa.Array) -> np.ndarray:
        words = plain_words(forms, lexicon.rules)
        return np.array([numbers.setdefault(word, len(numbers)) for word in words], np.int32)

    (words, offsets), is_public = _screened(texts, Coder(lexicon.rules, codes_of))
    words[~is_public] = 0
    return Documents(words, offsets), [*numbers]


def _commonest(frequencies: np.ndarray, least: int, most: int) -> np.ndarray:
    order = np.argsort(-frequencies, kind="stable")[:most]
    return order[frequencies[order] >= least]


def choose_wording(
    texts: pa.ChunkedArray, lexicon: Lexicon, most_features: int = MOST_FEATURES
) -> Wording:
    """Choose the commonest stems, words and pairs: a third of the room each, or what is left."""
    stems = stems_of(lexicon, most_features // 3)
    room = most_features - int(stems.max(initial=ABSENT)) - 1
    documents, words = _all_words(texts, lexicon)
    frequencies = document_frequencies(documents, len(words))
    frequencies[0] = 0
    kept = _commonest(frequencies, LEAST_DOCUMENTS, room // 2)
    numbers = np.full(len(words), ABSENT, np.int64)
    numbers[kept] = np.arange(len(kept))

    codes, owner = numbers[documents.words], owners(documents)
    starts = np.flatnonzero((owner[1:] == owner[:-1]) & (codes[1:] >= 0) & (codes[:-1] >= 0))
    found = pc.dictionary_encode(pa.array(codes[starts] << 32 | codes[starts + 1]))
    uses = Documents(np.array(found.indices), np.searchsorted(starts, documents.offsets))
    keys = np.asarray(found.dictionary)
    least = LEAST_DOCUMENTS + sum(len(texts) >= step for step in _PAIR_STEPS)
    keys = keys[_commonest(document_frequencies(uses, len(keys)), least, room - len(kept))]
    pairs = np.column_stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32)
    return Wording(stems, [words[word] for word in kept], pairs)
