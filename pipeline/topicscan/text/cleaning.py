"""The text rules that are learnt from a sample: its languages, and its boilerplate."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan.engine.progress import log
from topicscan.input.small_files import SmallFiles
from topicscan.text.choosing import usual_min_docs
from topicscan.text.language import languages_of, spelling_of
from topicscan.text.settings import TextSettings
from topicscan.text.stop_words import USUAL_LANGUAGE, find_stemmer, text_rules
from topicscan_udfs.engine.texts import first_bytes, holds_tokens
from topicscan_udfs.kernels.documents import (
    Documents,
    concatenate,
    document_frequencies,
    keep_tokens,
    owners,
)
from topicscan_udfs.report.boilerplate import Quotations
from topicscan_udfs.text.cleaning.blanks import KINDS
from topicscan_udfs.text.cleaning.boilerplate import NO_PASSAGE, Passage, Table, passages_of
from topicscan_udfs.text.cleaning.cleaner import Cleaner
from topicscan_udfs.text.cleaning.judging import judge_passages
from topicscan_udfs.text.cleaning.recurring import words_of
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Tokeniser

SEARCHED_DOCUMENTS, SEARCHED_BYTES = 20_000, 12_000_000
_MOST_PASSAGES = 2_000  # Each `learn --from` may add some.
_COPY_SHARE = 0.8  # of a document's words


class Settled(NamedTuple):
    rules: TextRules
    text: TextSettings  # with the languages that were found
    facts: dict[str, Any]  # for a model's provenance
    copied: tuple[Passage, ...] = ()
    messages: tuple[Passage, ...] = ()


def first_rules(text: TextSettings, ready_tokens: bool, files: SmallFiles) -> TextRules:
    """The rules as far as the settings give them. `settle_rules` completes them."""
    if ready_tokens or not text.clean:
        return text_rules(text, ready_tokens, files)
    known = text if text.language is not None else text.but(language=[], stem=False)
    return replace(text_rules(known, False, files), clean=True)


def _with_languages(rules: TextRules, text: TextSettings, found: list[str]) -> TextRules:
    log.info("The stop words are those of: %s. text.language chooses others.", ", ".join(found))
    stop_words = text_rules(TextSettings(language=found), False).stop_words
    stemmer = find_stemmer(text.but(language=found)) or USUAL_LANGUAGE if text.stem else None
    return replace(
        rules, stop_words=rules.stop_words | stop_words, stemmer=rules.stemmer or stemmer
    )


def _removed_shares(texts: pa.ChunkedArray, rules: TextRules) -> dict[str, float]:
    counts = sum(np.r_[each.removed, len(each.spans)] for each in rules.cleaner.in_runs(texts))
    shares = np.round(counts / max(np.sum(counts), 1), 4)
    return {kind: float(share) for kind, share in zip(KINDS, shares, strict=False) if share}


def passages_in(texts: pa.ChunkedArray, passages: Sequence[Passage]) -> Documents:
    """Return for each text a passage's number for each of its words that is in one."""
    table = Table.of(tuple(passages))
    found = concatenate(
        Documents(passages_of(data, spans, offsets, table), offsets)
        for data, _, spans, offsets, _ in Cleaner().in_runs(texts)
    )
    return keep_tokens(found, found.words != NO_PASSAGE)


def _show_passages(texts: pa.ChunkedArray, boilerplate: tuple[Passage, ...]) -> None:
    """Log each passage that the texts have, with its count. A model holds only their hashes."""
    if not (boilerplate and log.isEnabledFor(logging.INFO)):
        return
    counts = document_frequencies(passages_in(texts, boilerplate), len(boilerplate))
    quotations = Quotations(boilerplate, len(boilerplate))
    quotations.add(texts.combine_chunks(), np.arange(len(texts)))
    lines = [
        f"{counts[number]:>8,}  {' '.join(quotations.found[number][1].split())!r}"
        for number in sorted(quotations.found, key=lambda number: -counts[number])
    ]
    if lines:
        log.info(
            "These passages are skipped as boilerplate. Of %s documents, so many have each:\n%s",
            f"{len(texts):,}",
            "\n".join(lines),
        )


def settle_rules(
    rules: TextRules, text: TextSettings, texts: pa.ChunkedArray, is_continued: bool = False
) -> Settled:
    """Complete the rules from a sample, whose `texts` are in random order.

    With `is_continued`, they are those of an earlier model that cleaned. Its boilerplate is kept.
    """
    if not rules.clean or holds_tokens(texts.type) or not len(texts):
        return Settled(rules, text, {})
    texts = first_bytes(texts[:SEARCHED_DOCUMENTS], SEARCHED_BYTES)
    if text.language is None:
        found = languages_of(texts)
        rules, text = _with_languages(rules, text, found), text.but(language=found)
    if rules.spelling and not is_continued:
        rules = replace(rules, spelling=spelling_of(texts, text.language or [], rules.spelling))
    numbers: dict[str, int] = {}
    numbering = Tokeniser(rules, lambda word: numbers.setdefault(word, len(numbers)))
    words = words_of(rules.cleaner.in_runs(texts), numbering.codes)
    boilerplate, copied, messages = judge_passages(words, is_continued)
    rules = replace(rules, boilerplate=(*rules.boilerplate, *boilerplate)[:_MOST_PASSAGES])
    shares = _removed_shares(texts, rules)
    said = [f"{kind} {share:.1%}" for kind, share in shares.items() if share >= 0.0005]
    if said:
        log.info("Cleaning removes these shares of the words: %s.", ", ".join(said))
    else:
        log.info("Cleaning finds next to nothing to remove.")
    _show_passages(texts, rules.boilerplate)
    return Settled(rules, text, {"cleaned": shares}, copied, messages)


def without_copies(texts: pa.ChunkedArray, settled: Settled) -> pa.ChunkedArray:
    """Empty the copies of a long document, but for as many as keep its words in the vocabulary."""
    if not settled.copied:
        return texts
    table, originals = Table.of(settled.copied), []
    for data, _, spans, offsets, _ in settled.rules.cleaner.in_runs(texts):
        passages = Documents(passages_of(data, spans, offsets, table), offsets)
        rows, first = owners(passages), np.full(passages.size, NO_PASSAGE)
        np.maximum.at(first, rows, passages.words)
        covered = np.bincount(rows, passages.words != NO_PASSAGE, passages.size)
        originals.append(np.where(covered >= _COPY_SHARE * passages.lengths, first, NO_PASSAGE))
    original = np.concatenate(originals)
    order = np.argsort(original, kind="stable")
    earlier = np.arange(len(order)) - np.searchsorted(original[order], original[order])
    is_spare = np.zeros(len(order), bool)
    is_spare[order] = earlier >= (settled.text.min_docs or usual_min_docs(len(texts)))
    is_spare &= original != NO_PASSAGE
    if is_spare.any():
        log.info("%s copies of long documents are left out of learning.", f"{is_spare.sum():,}")
    return pc.if_else(is_spare, pa.scalar("", texts.type), texts)
