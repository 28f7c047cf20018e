"""Choose a parser, check that it is installed, and run it."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.jobs import ASSIGNED_GPU, Probe
from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.gtrf.parsing import spacy_parser, stanza_parser
from topicscan_udfs.gtrf.parsing.neighbours import NEXT, chain_graphs
from topicscan_udfs.gtrf.parsing.pieces import PieceParser, parse_in_pieces
from topicscan_udfs.gtrf.parsing.trees import tree_graphs
from topicscan_udfs.input import conllu
from topicscan_udfs.input.conllu import Sentence
from topicscan_udfs.input.graphs import Graphs
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Tokeniser

_NEURAL = {"spacy": spacy_parser, "stanza": stanza_parser}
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
        return self.name in _NEURAL

    @property
    def identity(self) -> list[str]:
        """What decides its graphs. The same model may lie in another folder."""
        return [self.name, self.language, PurePath(self.model or "").name * self.is_neural]

    def lacking(self) -> str | None:
        """What this machine lacks, and the command that cures it."""
        if not self.is_neural:
            return None
        return lacking_extra(self.name) or _NEURAL[self.name].lacking_model(
            self.model, self.language
        )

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
        return spacy_parser.SpacyParser(parser.model, parser.language, gpu)
    return stanza_parser.StanzaParser(parser.model, parser.language, gpu, threads)


def _read_conllu(text: str | None) -> list[Sentence]:
    try:
        return conllu.read_document(conllu.blocks((text or "").split("\n")))[1]
    except conllu.ConlluError as error:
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
