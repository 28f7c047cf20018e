"""From a parser's trees to graphs: add the subject-object edges, and drop the stop words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np
import pyarrow as pa

from topicscan_udfs.input.conllu import Sentence
from topicscan_udfs.input.graphs import ROOT, Graphs, keep_words
from topicscan_udfs.kernels.documents import Documents, offsets_of
from topicscan_udfs.text.locating import places
from topicscan_udfs.text.rules import fold
from topicscan_udfs.text.tokeniser import SKIPPED, Tokeniser

# One token may hold several of our words, as "oil-rich" does. Each hangs on the next.
PART = "part"

# Universal Dependencies' names, and spaCy's for English and German.
_SUBJECTS = {"nsubj", "csubj", "nsubjpass", "csubjpass", "sb"}
_OBJECTS = {"obj", "iobj", "dobj", "dative", "oa", "da"}


def _subject_object_pairs(sentence: Sentence) -> Iterator[tuple[int, int]]:
    subjects, objects = defaultdict(list), defaultdict(list)
    for place, token in enumerate(sentence):
        if (relation := token.relation.partition(":")[0]) in _SUBJECTS:
            subjects[token.head].append(place)
        elif relation in _OBJECTS:
            objects[token.head].append(place)
    for verb, its_subjects in subjects.items():
        yield from product(its_subjects, objects[verb])


def _forms(sentence: Sentence, stop_words: frozenset[str]) -> list[str]:
    """Parsers cut "won't" into "wo" and "n't". Where the whole is a stop word, so are its parts."""
    forms = [token.form for token in sentence]
    for place, (first, second) in enumerate(pairwise(sentence)):
        if first.end == second.start and fold(first.form + second.form) in stop_words:
            forms[place] = forms[place + 1] = ""
    return forms


def _token_graphs(texts: Sequence[list[Sentence]]) -> tuple[Graphs, list[str]]:
    """With a node for each of the parser's tokens, and no word numbers yet."""
    sentences = [sentence for text in texts for sentence in text]
    tokens = [token for sentence in sentences for token in sentence]
    lengths = np.array([*map(len, sentences)], np.int64)
    firsts = offsets_of(lengths)
    numbers = {PART: 0}
    relations = [numbers.setdefault(token.relation, len(numbers)) for token in tokens]
    heads = np.array([token.head for token in tokens], np.int32)
    pairs = [
        (first + subject, first + direct_object)
        for first, sentence in zip(firsts.tolist(), sentences, strict=False)
        for subject, direct_object in _subject_object_pairs(sentence)
    ]
    graphs = Graphs(
        Documents(np.zeros(len(tokens), np.int32), firsts[offsets_of([*map(len, texts)])]),
        np.array([token[1:3] for token in tokens], np.int32).reshape(-1, 2),
        np.repeat(np.array([n for text in texts for n in range(len(text))], np.int32), lengths),
        np.where(heads == ROOT, ROOT, heads + np.repeat(firsts[:-1], lengths)),
        np.array(relations, np.int32),
        np.zeros(len(tokens), bool),
        np.array(pairs, np.int32).reshape(-1, 2),
    )
    return graphs, [*numbers]


def tree_graphs(
    texts: Sequence[list[Sentence]], tokenise: Tokeniser, stop_words: frozenset[str]
) -> tuple[Graphs, list[str], np.ndarray]:
    """The graphs, the relations' names, and how many words each text had before any was dropped."""
    tokens, relations = _token_graphs(texts)
    strings = [form for text in texts for each in text for form in _forms(each, stop_words)]
    forms = tokenise.forms(pa.array(strings, pa.large_string()), are_cleaned=True)

    # A token becomes a node for each of its words, or else one that is dropped.
    word_counts = np.diff(forms.offsets)
    node_counts = np.maximum(word_counts, 1)
    token_of, firsts = np.repeat(np.arange(len(strings)), node_counts), offsets_of(node_counts)
    lasts, is_word = firsts[1:] - 1, word_counts[token_of] > 0
    node_of = np.append(lasts, ROOT).astype(np.int32)

    codes = np.full(len(token_of), SKIPPED, np.int32)
    codes[is_word] = forms.codes
    heads, numbers = np.arange(1, len(codes) + 1, dtype=np.int32), np.zeros(len(codes), np.int32)
    heads[lasts], numbers[lasts] = node_of[tokens.heads], tokens.relations
    # A form that is not spelt out in the text, like "de" in French "du", keeps the whole span.
    spans = tokens.spans[token_of]
    is_spelt = (np.diff(tokens.spans)[:, 0] == [*map(len, strings)])[token_of]
    inner = places(forms, are_tokens=False)[is_spelt[is_word]]
    spans[is_word & is_spelt] = spans[is_word & is_spelt, :1] + inner

    nodes = Graphs(
        Documents(codes, firsts[tokens.documents.offsets]),
        spans,
        tokens.sentences[token_of],
        heads,
        numbers,
        np.zeros(len(codes), bool),
        node_of[tokens.pairs],
    )
    # Blanked stop words are words too.
    spelt = offsets_of((word_counts > 0) | np.array([not form for form in strings], bool))
    return keep_words(nodes, codes != SKIPPED), relations, np.diff(spelt[tokens.documents.offsets])
