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
from topicscan_udfs.text.rules import TextRules, fold
from topicscan_udfs.text.tokeniser import (
    MOST_SENTENCE_WORDS,
    SKIPPED,
    OpenVocabulary,
    Tokeniser,
    places,
    sentence_numbers,
)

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


# The graph that needs no parser: each word of a sentence hangs on the word before it.


NEXT = "next"


def chain_graphs(texts: pa.Array, tokenise: Tokeniser) -> tuple[Graphs, np.ndarray]:
    """The graphs, and how many words each text had before any was dropped."""
    forms, are_tokens = tokenise.forms(texts), holds_tokens(texts.type)
    is_kept = forms.codes != SKIPPED
    kept, documents = (
        np.flatnonzero(is_kept),
        keep_tokens(Documents(forms.codes, forms.offsets), is_kept),
    )
    sentences = sentence_numbers(forms, are_tokens)[kept]
    heads = np.arange(-1, len(kept) - 1, dtype=np.int32)
    heads[np.diff(sentences, prepend=0) != 0] = ROOT
    heads[documents.offsets[:-1][documents.lengths > 0]] = ROOT
    graphs = Graphs(
        documents,
        places(forms, are_tokens).take(kept, axis=0),
        sentences,
        heads,
        np.zeros(len(kept), np.int32),
        np.diff(kept, prepend=0) > 1,
        np.zeros((0, 2), np.int32),
    )
    return graphs, np.diff(forms.offsets)


# Feed a neural parser pieces of a bounded size, and put its trees back in the texts.


MOST_PIECE_CHARACTERS = 4_000
_BATCH_CHARACTERS = 50_000

_PARAGRAPH = re.compile(r"[^\s\0](?:[^\n]+|\n(?![^\S\n]*\n))*+")
_RUN = re.compile(r"[^\s\0]+")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")

PieceParser = Callable[[list[str]], list[list[Sentence]]]


class _Piece(NamedTuple):
    number: int  # of its text
    text: str
    places: np.ndarray  # where each of its characters lies in that text


def _cut(text: str, start: int) -> int:
    """Where a piece ends: after a sentence if possible, and else after a word."""
    end = start + MOST_PIECE_CHARACTERS
    if end >= len(text):
        return len(text)
    half = end - MOST_PIECE_CHARACTERS // 2
    after_sentence = max(text.rfind(stop, half, end) + len(stop) for stop in (". ", "? ", "。"))
    return after_sentence if after_sentence > half else text.rfind(" ", half, end) + 1 or end


def _pieces(number: int, text: str) -> Iterator[_Piece]:
    """Paragraphs, with single spaces for white space, which parsers would take for words."""
    for paragraph in _PARAGRAPH.finditer(text):
        runs = [*_RUN.finditer(text, *paragraph.span())]
        plain = " ".join(run[0] for run in runs)
        starts, ends = np.array([run.span() for run in runs]).T
        widths = ends - starts + 1
        places = np.arange(widths.sum()) + np.repeat(starts - (widths.cumsum() - widths), widths)
        start = 0
        while start < len(plain):
            end = _cut(plain, start)
            start += plain[start] == " "
            if _LETTER_OR_DIGIT.search(plain, start, end):
                yield _Piece(number, plain[start:end].rstrip(), places[start:end])
            start = end


def _batches(texts: Sequence[str | None]) -> Iterator[list[_Piece]]:
    batch: list[_Piece] = []
    size = 0
    for number, text in enumerate(texts):
        for piece in _pieces(number, text or ""):
            batch.append(piece)
            if (size := size + len(piece.text)) >= _BATCH_CHARACTERS:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def parse_in_pieces(parse: PieceParser, texts: Sequence[str | None]) -> list[list[Sentence]]:
    parsed: list[list[Sentence]] = [[] for _ in texts]
    for batch in _batches(texts):
        for piece, sentences in zip(batch, parse([piece.text for piece in batch]), strict=True):
            at = piece.places.tolist()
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
    code = {"no": "nb"}.get(language, language)  # Its Norwegian models are of Bokmål.
    return model or f"{code}_core_{'web' if language in ('en', 'zh') else 'news'}_sm"


def lacking_spacy_model(model: str | None, language: str) -> str | None:
    name = _spacy_name(model, language)
    if Path(name, "config.cfg").is_file() or (name.isidentifier() and find_spec(name)):
        return None
    package = name if name.isidentifier() else _spacy_name(None, language)
    return (
        f"There is no spaCy model {name}. Run `python -m spacy download {package}`, or give "
        "--parser-model the folder that holds a model's config.cfg."
    )


def _sentence(span: Any) -> Sentence:
    first = span.start
    return [
        Token(
            form := token.text,
            token.idx,
            token.idx + len(form),
            ROOT if (head := token.head.i) == token.i else head - first,
            token.dep_,
        )
        for token in span
    ]


class SpacyParser:
    def __init__(self, model: str | None, language: str, gpu: int | None) -> None:
        import spacy

        if gpu is not None:
            spacy.prefer_gpu(gpu)
        self._pipeline = spacy.load(_spacy_name(model, language), exclude=UNUSED_COMPONENTS)

    def __call__(self, pieces: list[str]) -> list[list[Sentence]]:
        is_full = len(self._pipeline.vocab) > _MOST_LEXEMES
        with self._pipeline.memory_zone() if is_full else nullcontext():
            return [[*map(_sentence, each.sents)] for each in self._pipeline.pipe(pieces)]


# Dependency trees from Stanza.


PROCESSORS = "tokenize,pos,lemma,depparse"  # Stanza adds mwt where a language has it.
DEFAULT_FOLDER = "~/stanza_resources"


def model_folder(model: str | None) -> Path:
    return Path(model or DEFAULT_FOLDER).expanduser()


def _has_model(folder: Path, language: str) -> bool:
    # Stanza has its own folders for some codes, such as zh-hans for zh.
    names = f"{ {'no': 'nb'}.get(language, language) }*/depparse/*.pt"
    return (folder / "resources.json").is_file() and any(folder.glob(names))


def _folder_with(model: str | None, language: str) -> Path | None:
    """By default that of download-stanza, or else where `stanza.download` puts models."""
    from stanza.resources.common import DEFAULT_MODEL_DIR

    folders = [model_folder(model), *[Path(DEFAULT_MODEL_DIR)] * (not model)]
    return next((folder for folder in folders if _has_model(folder, language)), None)


def lacking_stanza_model(model: str | None, language: str) -> str | None:
    if _folder_with(model, language):
        return None
    folder = model_folder(model)
    return (
        f"There is no Stanza model for {language!r} in {folder}. Run "
        f"`topicscan download-stanza --language {language} --out {folder}`."
    )


def _span(word: Any) -> tuple[int, int]:
    whole = word.parent if word.start_char is None else word
    return whole.start_char, whole.end_char


def _short_sentences(document: Any) -> Iterator[list[Any]]:
    """Stanza has no limit of its own, and one sentence of 2,000 words takes more than 9 GB."""
    for sentence in document.sentences:
        for first in range(0, len(sentence.words), MOST_SENTENCE_WORDS):
            yield sentence.words[first : first + MOST_SENTENCE_WORDS]


class StanzaParser:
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
        return [
            [
                [
                    Token(word.text, *_span(word), parsed.head - 1, parsed.deprel)
                    for word, parsed in zip(words, next(trees).words, strict=True)
                ]
                for words in sentences
            ]
            for sentences in by_piece
        ]


# Choose a parser, check that it is installed, and run it.


_MODEL_CHECKS = {"spacy": lacking_spacy_model, "stanza": lacking_stanza_model}
_parsing = threading.Lock()  # Threads may share a loaded model, and with it one network.


def lacking_extra(name: str) -> str | None:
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
        return [self.name, self.language, PurePath(self.model or "").name * self.is_neural]

    def lacking(self) -> str | None:
        """What this machine lacks, and the command that cures it."""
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
def _loaded(parser: Parser, gpu: int | None, threads: int) -> PieceParser:
    if fault := parser.lacking():
        raise InputError(fault)
    if parser.name == "spacy":
        return SpacyParser(parser.model, parser.language, gpu)
    return StanzaParser(parser.model, parser.language, gpu, threads)


def _read_conllu(text: str | None) -> list[Sentence]:
    try:
        return read_document(blocks((text or "").split("\n")))[1]
    except ConlluError as error:
        raise InputError(f"In the text that starts {(text or '')[:60]!r}, {error}.") from None


def parse_texts(
    parser: Parser, texts: pa.Array, tokenise: Tokeniser, rules: TextRules, threads: int
) -> tuple[Graphs, Sequence[str], np.ndarray]:
    """The graphs, the relations' names, and how many words each text had before any was dropped."""
    parser.check_takes(holds_tokens(texts.type) and texts.null_count < len(texts))
    if parser.name == "neighbours":
        graphs, form_counts = chain_graphs(texts, tokenise)
        return graphs, [NEXT], form_counts
    if parser.is_neural:
        strings = rules.cleaner.strings(texts) if rules.clean else texts.to_pylist()
        with _parsing:
            trees = parse_in_pieces(_loaded(parser, ASSIGNED_GPU.get(), threads), strings)
    else:
        trees = [*map(_read_conllu, texts.to_pylist())]
    return tree_graphs(trees, tokenise, rules.stop_words)


# The job that turns texts into stored graphs.


@dataclass(frozen=True, eq=False)
class ParseJob(Job):
    parser: Parser
    rules: TextRules

    columns = GRAPH_COLUMNS

    @property
    def network_probe(self) -> Probe | None:
        return self.parser.probe

    def prepare(self) -> OpenVocabulary:
        return OpenVocabulary(self.rules)

    def process(
        self, vocabulary: OpenVocabulary, threads: int, texts: pa.Array, *_: pa.Array
    ) -> Columns:
        return joined([self._parse(vocabulary, threads, texts[run]) for run in runs(texts)])

    def _parse(self, vocabulary: OpenVocabulary, threads: int, texts: pa.Array) -> Columns:
        graphs, relations, form_counts = parse_texts(
            self.parser, texts, vocabulary.tokeniser(), self.rules, threads
        )
        statuses = statuses_of(graphs.documents, form_counts)
        return {STATUS: statuses, **graph_columns(graphs, vocabulary.names(), relations)}
