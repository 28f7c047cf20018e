"""Turn texts into graphs, by spaCy, by Stanza or by each word's neighbour."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import pairwise, product
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import Documents, keep_tokens, offsets_of
from topicscan_udfs.readers.graphs import (
    GRAPH_COLUMNS,
    ROOT,
    ConlluError,
    Graphs,
    Sentence,
    Token,
    blocks,
    graph_columns,
    keep_words,
    read_document,
)
from topicscan_udfs.runtime.jobs import (
    ASSIGNED_GPU,
    STATUS,
    Columns,
    Job,
    Probe,
    holds_tokens,
    joined,
    runs,
    statuses_of,
)
from topicscan_udfs.text.privacy import without_bank_codes
from topicscan_udfs.text.rules import TextRules, fold
from topicscan_udfs.text.tokeniser import (
    MOST_SENTENCE_WORDS,
    SKIPPED,
    OpenVocabulary,
    Tokeniser,
    original_spans,
    sentence_numbers,
)

_PART = "part"  # A token may hold several of our words, as "oil-rich" does. Each hangs on the next.
_NEXT = "next"  # the one relation of a graph that needs no parser

# Universal Dependencies' names, and spaCy's for English and German.
_SUBJECTS = {"nsubj", "csubj", "nsubjpass", "csubjpass", "sb"}
_OBJECTS = {"obj", "iobj", "dobj", "dative", "oa", "da"}
_MODEL_CODES = {"no": "nb"}  # Both parsers' Norwegian models are of Bokmål.

_Parsed = tuple[Graphs, list[str], np.ndarray]  # See `parse_texts`.


def _subject_object_pairs(sentence: Sentence) -> Iterator[tuple[int, int]]:
    subjects, objects = defaultdict(list), defaultdict(list)
    for index, token in enumerate(sentence):
        if (relation := token.relation.partition(":")[0]) in _SUBJECTS:
            subjects[token.head].append(index)
        elif relation in _OBJECTS:
            objects[token.head].append(index)
    for verb, its_subjects in subjects.items():
        yield from product(its_subjects, objects[verb])


def _forms(sentence: Sentence, stop_words: frozenset[str]) -> list[str]:
    """Return the tokens' forms, blanking both parts of a cut stop word, as "wo" and "n't"."""
    forms = [token.form for token in sentence]
    for index, (first, second) in enumerate(pairwise(sentence)):
        if first.end == second.start and fold(first.form + second.form) in stop_words:
            forms[index] = forms[index + 1] = ""
    return forms


def _token_graphs(texts: Sequence[list[Sentence]]) -> tuple[Graphs, list[str]]:
    """Return graphs with a node for each of the parser's tokens, and the relations' names."""
    sentences = [sentence for text in texts for sentence in text]
    tokens = [token for sentence in sentences for token in sentence]
    lengths = np.array([*map(len, sentences)], np.int64)
    firsts = offsets_of(lengths)
    numbers = {_PART: 0}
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


def _tree_graphs(
    texts: Sequence[list[Sentence]], tokenise: Tokeniser, stop_words: frozenset[str]
) -> _Parsed:
    """Turn a parser's trees into graphs of our words."""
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
    inner = original_spans(forms, are_tokens=False)[is_spelt[is_word]]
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


def _chain_graphs(texts: pa.Array, tokenise: Tokeniser) -> _Parsed:
    """Hang each word of a sentence on the word before it."""
    forms, are_tokens = tokenise.forms(texts), holds_tokens(texts.type)
    is_kept = forms.codes != SKIPPED
    kept = np.flatnonzero(is_kept)
    documents = keep_tokens(Documents(forms.codes, forms.offsets), is_kept)
    sentences = sentence_numbers(forms, are_tokens)[kept]
    heads = np.arange(-1, len(kept) - 1, dtype=np.int32)
    heads[np.diff(sentences, prepend=0) != 0] = ROOT
    heads[documents.offsets[:-1][documents.lengths > 0]] = ROOT
    graphs = Graphs(
        documents,
        original_spans(forms, are_tokens).take(kept, axis=0),
        sentences,
        heads,
        np.zeros(len(kept), np.int32),
        np.diff(kept, prepend=0) > 1,
        np.zeros((0, 2), np.int32),
    )
    return graphs, [_NEXT], np.diff(forms.offsets)


# A neural parser's memory grows with its input, so it is fed pieces of a bounded size.

MOST_PIECE_CHARACTERS = 4_000
_BATCH_CHARACTERS = 50_000

_PARAGRAPH = re.compile(r"[^\s\0](?:[^\n]+|\n(?![^\S\n]*\n))*+")
_RUN = re.compile(r"[^\s\0]+")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")

_PieceParser = Callable[[list[str]], list[list[Sentence]]]


class _Piece(NamedTuple):
    number: int  # of its text
    text: str
    positions: np.ndarray  # where each of its characters lies in that text


def _cut(text: str, start: int) -> int:
    """Return where a piece ends: after a sentence if possible, and else after a word."""
    end = start + MOST_PIECE_CHARACTERS
    if end >= len(text):
        return len(text)
    half = end - MOST_PIECE_CHARACTERS // 2
    after_sentence = max(text.rfind(stop, half, end) + len(stop) for stop in (". ", "? ", "。"))
    return after_sentence if after_sentence > half else text.rfind(" ", half, end) + 1 or end


def _pieces(number: int, text: str) -> Iterator[_Piece]:
    """Cut a text into pieces. White space is collapsed, or parsers would take it for words."""
    for paragraph in _PARAGRAPH.finditer(text):
        words = [*_RUN.finditer(text, *paragraph.span())]
        plain = " ".join(word[0] for word in words)
        starts, ends = np.array([word.span() for word in words]).T
        widths = ends - starts + 1
        positions = np.arange(widths.sum()) + np.repeat(starts - (widths.cumsum() - widths), widths)
        start = 0
        while start < len(plain):
            end = _cut(plain, start)
            start += plain[start] == " "
            if _LETTER_OR_DIGIT.search(plain, start, end):
                yield _Piece(number, plain[start:end].rstrip(), positions[start:end])
            start = end


def _batches(texts: Sequence[str | None]) -> Iterator[list[_Piece]]:
    batch: list[_Piece] = []
    size = 0
    for number, text in enumerate(texts):
        for piece in _pieces(number, text or ""):
            batch.append(piece)
            size += len(piece.text)
            if size >= _BATCH_CHARACTERS:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def parse_in_pieces(parse: _PieceParser, texts: Sequence[str | None]) -> list[list[Sentence]]:
    """Return each text's sentences, with spans that point into the whole text."""
    parsed: list[list[Sentence]] = [[] for _ in texts]
    for batch in _batches(texts):
        for piece, sentences in zip(batch, parse([piece.text for piece in batch]), strict=True):
            at = piece.positions.tolist()
            parsed[piece.number] += (
                [Token(form, at[i], at[j - 1] + 1, head, name) for form, i, j, head, name in each]
                for each in sentences
            )
    return parsed


# Dependency trees from spaCy.

# The parser reads the shared encoder's vectors, and nothing that these components write.
UNUSED_COMPONENTS = (
    "attribute_ruler",
    "lemmatizer",
    "morphologizer",
    "ner",
    "senter",
    "tagger",
    "trainable_lemmatizer",
)
# spaCy keeps every word that it meets, except in a memory zone, which is a tenth slower.
_MOST_LEXEMES = 100_000


def _spacy_name(model: str | None, language: str) -> str:
    code = _MODEL_CODES.get(language, language)
    return model or f"{code}_core_{'web' if language in ('en', 'zh') else 'news'}_sm"


def _lacking_spacy_model(model: str | None, language: str) -> str | None:
    name = _spacy_name(model, language)
    if Path(name, "config.cfg").is_file() or (name.isidentifier() and find_spec(name)):
        return None
    package = name if name.isidentifier() else _spacy_name(None, language)
    return (
        f"There is no spaCy model {name}. Run `python -m spacy download {package}`, or give "
        "--parser-model the folder that holds a model's config.cfg."
    )


def _spacy_sentence(span: Any) -> Sentence:
    first, tokens = span.start, []
    for token in span:
        form, head = token.text, token.head.i
        head = ROOT if head == token.i else head - first
        tokens.append(Token(form, token.idx, token.idx + len(form), head, token.dep_))
    return tokens


class _SpacyParser:
    def __init__(self, model: str | None, language: str, gpu: int | None) -> None:
        import spacy

        if gpu is not None:
            spacy.prefer_gpu(gpu)
        self._pipeline = spacy.load(_spacy_name(model, language), exclude=UNUSED_COMPONENTS)

    def __call__(self, pieces: list[str]) -> list[list[Sentence]]:
        is_full = len(self._pipeline.vocab) > _MOST_LEXEMES
        with self._pipeline.memory_zone() if is_full else nullcontext():
            return [[*map(_spacy_sentence, each.sents)] for each in self._pipeline.pipe(pieces)]


# Dependency trees from Stanza.

PROCESSORS = "tokenize,pos,lemma,depparse"  # Stanza adds mwt where a language has it.


def model_folder(model: str | None) -> Path:
    return Path(model or "~/stanza_resources").expanduser()


def _has_model(folder: Path, language: str) -> bool:
    # Stanza has its own folders for some codes, such as zh-hans for zh.
    names = f"{_MODEL_CODES.get(language, language)}*/depparse/*.pt"
    return (folder / "resources.json").is_file() and any(folder.glob(names))


def _folder_with(model: str | None, language: str) -> Path | None:
    """Find the language's model: by default in our folder, or else in Stanza's own."""
    from stanza.resources.common import DEFAULT_MODEL_DIR

    folders = [model_folder(model)] if model else [model_folder(None), Path(DEFAULT_MODEL_DIR)]
    return next((folder for folder in folders if _has_model(folder, language)), None)


def _lacking_stanza_model(model: str | None, language: str) -> str | None:
    if _folder_with(model, language):
        return None
    folder = model_folder(model)
    return (
        f"There is no Stanza model for {language!r} in {folder}. Run "
        f"`topicscan download-stanza --language {language} --out {folder}`."
    )


def _stanza_sentence(words: list[Any], tree: Any) -> Sentence:
    tokens = []
    for word, node in zip(words, tree.words, strict=True):
        span = word.parent if word.start_char is None else word
        tokens.append(Token(word.text, span.start_char, span.end_char, node.head - 1, node.deprel))
    return tokens


def _short_sentences(document: Any) -> Iterator[list[Any]]:
    """Yield each sentence's words in short runs. In Stanza, 2,000 at once take more than 9 GB."""
    for sentence in document.sentences:
        for first in range(0, len(sentence.words), MOST_SENTENCE_WORDS):
            yield sentence.words[first : first + MOST_SENTENCE_WORDS]


class _StanzaParser:
    def __init__(self, model: str | None, language: str, gpu: int | None, threads: int) -> None:
        import stanza
        import torch

        torch.set_num_threads(threads)
        self._document = stanza.Document
        self._pipeline = stanza.Pipeline(
            language,
            dir=str(_folder_with(model, language)),
            processors=PROCESSORS,
            download_method=None,  # Otherwise every start goes to the network.
            device="cpu" if gpu is None else f"cuda:{gpu}",
            verbose=False,
        )

    def __call__(self, pieces: list[str]) -> list[list[Sentence]]:
        split = self._pipeline.bulk_process(pieces, processors="tokenize")
        by_piece = [[*_short_sentences(document)] for document in split]
        unparsed = [
            [{"id": number, "text": word.text} for number, word in enumerate(words, 1)]
            for sentences in by_piece
            for words in sentences
        ]
        if not unparsed:
            return [[] for _ in pieces]
        trees = iter(self._pipeline(self._document(unparsed), "pos,lemma,depparse").sentences)
        return [[_stanza_sentence(words, next(trees)) for words in piece] for piece in by_piece]


# Choose a parser, check that it is installed, and run it.

_MODEL_CHECKS = {"spacy": _lacking_spacy_model, "stanza": _lacking_stanza_model}
_parsing = threading.Lock()  # Threads may share a loaded model, and with it one network.


def lacking_extra(name: str) -> str | None:
    """Return how to install an optional package, or None if it is there."""
    if find_spec(name):
        return None
    return f"{name} is not installed. In topicscan's checkout, run `pip install '.[{name}]'`."


class Parser(NamedTuple):
    name: str
    model: str | None = None  # a folder, or a spaCy package
    language: str = "en"

    @property
    def is_neural(self) -> bool:
        return self.name in _MODEL_CHECKS

    @property
    def identity(self) -> list[str]:
        """What decides its graphs. The same model may lie in another folder."""
        return [self.name, self.language, PurePath(self.model or "").name if self.is_neural else ""]

    def lacking(self) -> str | None:
        """Return what this machine lacks, and the command that cures it."""
        if not self.is_neural:
            return None
        return lacking_extra(self.name) or _MODEL_CHECKS[self.name](self.model, self.language)

    @property
    def probe(self) -> Probe | None:
        return self.lacking if self.is_neural else None

    def check_takes(self, are_tokens: bool) -> None:
        if are_tokens and self.name != "neighbours":
            raise InputError(
                Setting("parse.parser"),
                f" {self.name} needs a column of strings. Only neighbours takes tokens.",
            )


@lru_cache(maxsize=1)
def _loaded(parser: Parser, gpu: int | None, threads: int) -> _PieceParser:
    if fault := parser.lacking():
        raise InputError(fault)
    if parser.name == "spacy":
        return _SpacyParser(parser.model, parser.language, gpu)
    return _StanzaParser(parser.model, parser.language, gpu, threads)


def _read_conllu(text: str | None) -> list[Sentence]:
    try:
        return read_document(blocks((text or "").split("\n")))[1]
    except ConlluError as error:
        raise InputError(f"In the text that starts {(text or '')[:60]!r}, {error}.") from None


def parse_texts(
    parser: Parser, texts: pa.Array, tokenise: Tokeniser, rules: TextRules, threads: int
) -> _Parsed:
    """Return the graphs, the relations' names, and each text's count of words, dropped or not."""
    parser.check_takes(holds_tokens(texts.type) and texts.null_count < len(texts))
    if parser.name == "neighbours":
        return _chain_graphs(texts, tokenise)
    if parser.is_neural:
        strings = rules.cleaner.strings(texts) if rules.clean else texts.to_pylist()
        with _parsing:
            trees = parse_in_pieces(_loaded(parser, ASSIGNED_GPU.get(), threads), strings)
    else:
        trees = [*map(_read_conllu, texts.to_pylist())]
    return _tree_graphs(trees, tokenise, rules.stop_words)


@dataclass(frozen=True, eq=False)
class ParseJob(Job):
    """Turns texts into stored graphs."""

    parser: Parser
    rules: TextRules

    columns = GRAPH_COLUMNS

    @property
    def network_probe(self) -> Probe | None:
        return self.parser.probe

    def prepare(self) -> OpenVocabulary:
        return OpenVocabulary(self.rules)

    def process(self, state: OpenVocabulary, threads: int, texts: pa.Array, *_: object) -> Columns:
        parts = []
        if self.parser.name != "conllu" and not holds_tokens(texts.type):
            texts = without_bank_codes(texts)
        for run in runs(texts):
            graphs, relations, form_counts = parse_texts(
                self.parser, texts[run], state.tokeniser(), self.rules, threads
            )
            statuses = statuses_of(graphs.documents, form_counts)
            parts.append({STATUS: statuses, **graph_columns(graphs, state.names(), relations)})
        return joined(parts)
