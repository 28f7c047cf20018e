"""From an Arrow column of texts, or of token lists, to documents of word numbers."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.texts import holds_tokens, list_offsets, runs
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.compiling import kernel, unsigned
from topicscan_udfs.kernels.documents import Documents, concatenate
from topicscan_udfs.text.cleaning.cleaner import split_cleaned
from topicscan_udfs.text.interning import MOST_FORMS, FormCache, bytes_and_edges
from topicscan_udfs.text.phrases import join_phrases, phrase_table
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.splitting import character_classes, split_words

SKIPPED, UNKNOWN = -1, -2


class Tokenised(NamedTuple):
    documents: Documents  # the known words alone
    form_counts: np.ndarray  # per document: all words, skipped ones too
    unknown_counts: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        """The words that were not skipped, known or not."""
        return self.documents.lengths + self.unknown_counts


class Forms(NamedTuple):
    """Every word of some texts, skipped and unknown ones too."""

    data: np.ndarray  # the texts' bytes, cleaned if the rules say so
    edges: np.ndarray  # string s is data[edges[s] : edges[s + 1]]
    spans: np.ndarray  # each word's start and end in `data`
    codes: np.ndarray  # its number, or SKIPPED, or UNKNOWN
    offsets: np.ndarray  # the number of words before each text


@kernel
def _keep_known(codes: np.ndarray, offsets: np.ndarray) -> tuple[Documents, np.ndarray]:
    kept_offsets = np.zeros(len(offsets), np.int64)
    unknown_counts = np.zeros(len(offsets) - 1, np.int64)
    kept = 0
    for document in range(len(offsets) - 1):
        unknown = 0
        for token in range(offsets[document], offsets[document + 1]):
            code = codes[unsigned(token)]
            codes[unsigned(kept)] = code
            kept += code >= 0
            unknown += code == UNKNOWN
        kept_offsets[document + 1], unknown_counts[document] = kept, unknown
    return Documents(codes[:kept].copy(), kept_offsets), unknown_counts


class Tokeniser:
    """Applies `rules`, then asks `number_of` for each word's number, or UNKNOWN, or SKIPPED."""

    def __init__(
        self,
        rules: TextRules,
        number_of: Callable[[str], int],
        most_forms: int = MOST_FORMS,
        phrases: np.ndarray | None = None,
    ) -> None:
        def codes_of(forms: pa.Array) -> np.ndarray:
            words, codes = rules.words_of(forms), np.full(len(forms), SKIPPED, np.int32)
            codes[np.asarray(words.is_valid())] = [*map(number_of, words.drop_null().to_pylist())]
            return codes

        self.rules, self._phrases = rules, phrases
        self._cache = FormCache(codes_of, most_forms)

    def __call__(self, texts: pa.Array) -> Tokenised:
        parts = (self._run(texts[run]) for run in runs(texts))
        documents, form_counts, unknown_counts = zip(*parts, strict=True)
        return Tokenised(
            concatenate(documents), np.concatenate(form_counts), np.concatenate(unknown_counts)
        )

    def documents(self, texts: pa.ChunkedArray) -> Documents:
        return concatenate(self(chunk).documents for chunk in texts.chunks)

    def _run(self, texts: pa.Array) -> Tokenised:
        *_, codes, offsets = self.forms(texts)
        documents, unknown_counts = _keep_known(codes, offsets)
        return Tokenised(documents, np.diff(offsets), unknown_counts)

    def codes(self, data: np.ndarray, spans: np.ndarray) -> np.ndarray:
        return self._cache.codes(data, spans)

    def forms(self, texts: pa.Array, are_cleaned: bool = False) -> Forms:
        if holds_tokens(texts.type):
            data, edges = bytes_and_edges(texts.flatten())
            spans = np.column_stack([edges[:-1], edges[1:]]).astype(np.int32)
            offsets = list_offsets(texts)
        elif not self.rules.clean:
            check_splittable(self.rules)
            data, edges = bytes_and_edges(texts)
            spans, offsets = split_words(data, edges, character_classes())
        elif are_cleaned:
            data, edges = bytes_and_edges(texts)
            spans, offsets = split_cleaned(data, edges)
        else:
            data, edges, spans, offsets, _ = self.rules.cleaner(texts)
        codes = self.codes(data, spans)
        if self._phrases is not None:
            join_phrases(data, spans, codes, offsets, self._phrases, SKIPPED)
        return Forms(data, edges, spans, codes, offsets)


def check_splittable(rules: TextRules) -> None:
    if rules.ready_tokens:
        raise InputError(
            "This model was learnt from lists of tokens, so it cannot split plain text. "
            "Give it lists of tokens, made the same way."
        )


class Lexicon(NamedTuple):
    """A fixed vocabulary and the rules that lead to it."""

    rules: TextRules
    terms: Sequence[str]  # word number -> term
    common_terms: Sequence[str] = ()  # cut for being everywhere: skipped, but not unknown
    phrases: Sequence[
        tuple[int, int]
    ] = ()  # the numbers of the two parts of each of the last terms

    def tokeniser(self) -> Tokeniser:
        numbers: Mapping[str, int] = dict.fromkeys(self.common_terms, SKIPPED) | {
            term: number for number, term in enumerate(self.terms)
        }
        term_of = self.rules.term_maker()
        numbered = enumerate(self.phrases, len(self.terms) - len(self.phrases))
        table = phrase_table([(*parts, own) for own, parts in numbered]) if self.phrases else None
        return Tokeniser(
            self.rules, lambda word: numbers.get(term_of(word), UNKNOWN), phrases=table
        )


def discover_words(texts: pa.ChunkedArray, rules: TextRules) -> tuple[Documents, list[str]]:
    """Tokenise with no vocabulary, numbering the words as they first appear. Nothing is stemmed."""
    numbers: dict[str, int] = {}
    tokenise = Tokeniser(rules, lambda word: numbers.setdefault(word, len(numbers)))
    return tokenise.documents(texts), list(numbers)
