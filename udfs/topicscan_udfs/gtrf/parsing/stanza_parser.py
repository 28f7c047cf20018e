"""Dependency trees from Stanza."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from topicscan_udfs.input.conllu import Sentence, Token
from topicscan_udfs.text.locating import MOST_SENTENCE_WORDS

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


def lacking_model(model: str | None, language: str) -> str | None:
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
