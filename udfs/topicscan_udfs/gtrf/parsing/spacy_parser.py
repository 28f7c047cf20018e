"""Dependency trees from spaCy."""

from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from topicscan_udfs.input.conllu import Sentence, Token
from topicscan_udfs.input.graphs import ROOT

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


def _name(model: str | None, language: str) -> str:
    code = {"no": "nb"}.get(language, language)  # Its Norwegian models are of Bokmål.
    return model or f"{code}_core_{'web' if language in ('en', 'zh') else 'news'}_sm"


def lacking_model(model: str | None, language: str) -> str | None:
    name = _name(model, language)
    if Path(name, "config.cfg").is_file() or (name.isidentifier() and find_spec(name)):
        return None
    package = name if name.isidentifier() else _name(None, language)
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
        self._pipeline = spacy.load(_name(model, language), exclude=UNUSED_COMPONENTS)

    def __call__(self, pieces: list[str]) -> list[list[Sentence]]:
        is_full = len(self._pipeline.vocab) > _MOST_LEXEMES
        with self._pipeline.memory_zone() if is_full else nullcontext():
            return [[*map(_sentence, each.sents)] for each in self._pipeline.pipe(pieces)]
