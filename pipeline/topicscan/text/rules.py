"""The text rules for a sample: its languages, its stop words, its spelling, masks and boilerplate.

`first_rules` takes what the settings give, and `settle_rules` learns the rest from the sample.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import resources
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer
import stopwordsiso
from scipy.sparse import csr_array

from topicscan.input.small_files import Line, SmallFiles, fields_of, numbered_lines, read_lines
from topicscan.sections import TextSettings
from topicscan.spark.progress import log
from topicscan.text.boilerplate import form_headings, judge_passages, masks_in, words_of
from topicscan.text.word_counts import discover_words, numbering_tokeniser, usual_min_docs
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import (
    Documents,
    concatenate,
    document_frequencies,
    keep_tokens,
    owners,
)
from topicscan_udfs.readers.layout import plain_name
from topicscan_udfs.report.job import Quotations
from topicscan_udfs.runtime.jobs import first_bytes, holds_tokens
from topicscan_udfs.runtime.locations import Location
from topicscan_udfs.text.boilerplate import NO_PASSAGE, Passage, PassageTable, passages_of
from topicscan_udfs.text.cleaner import Cleaner
from topicscan_udfs.text.noise import KINDS
from topicscan_udfs.text.rules import HANGUL, KOREAN_ADVICE, Spelling, TextRules, fold, fold_dotless

_NO_LANGUAGE, _ENGLISH, _KOREAN, _TURKISH = "none", "en", "ko", "tr"
_LANGUAGE = Setting("text.language")
# Hindi is often typed in Latin letters. These of its small words are no English ones.
_LATIN_HINDI = (
    "hai hain tha thi hota hoti hote hoga hua ho hu hun ka ki ke ko se mein mai pe aur bhi toh ye "
    "yah yeh wo vo jo koi kuch kya kyu kyon kaise jab tak ek mera meri mere mujhe apna apne aap "
    "hum iska isme isse ise kar karo kare karna karne karta karte kiya raha rahi rahe rha gaya "
    "diya liye lekin agar abhi sab nahi nhi"
)

# Stop-word files, as people export them.
_HEADERS = {f"stop{gap}word{s}" for gap in ("", " ", "_", "-") for s in ("", "s")}
_TABLE_HEADERS = {"word", "words", "term", "terms", "token", "text"}  # In a list, these are words.
_MOST_TITLES = 5


def _entries(numbered: list[Line]) -> set[str]:
    """Return the words that lines, spaces, commas or semicolons part."""
    lines = [line.strip() for _, line in numbered]
    words = {word.strip('"') for line in lines for word in re.split(r"[\s,;]+", line)}
    # A whole line counts too, for ready tokens such as "new york".
    return {*words, *(line for line in lines if line.count(" ") < 4)} - {""}


def _below_header(lines: list[Line], is_table: bool) -> list[Line]:
    """Return the column that a header names. Above it may be titles, of several words each."""
    names = _HEADERS | (_TABLE_HEADERS if is_table else set())
    for row, (_, line) in enumerate(lines):
        separator = max("\t,;", key=line.count)
        header = [*map(plain_name, fields_of(line, separator))]
        if found := [at for at, name in enumerate(header) if name in names]:
            if len(header) == 1:
                return lines[row + 1 :]
            if not is_table:
                return lines
            rows = ((number, fields_of(text, separator)) for number, text in lines[row + 1 :])
            return [(number, "".join(fields[found[0] : found[0] + 1])) for number, fields in rows]
        if " " not in line.strip() or row == _MOST_TITLES:
            break
    return lines


def _file_list(location: Location, encoding: str) -> set[str]:
    is_table = bool(re.search(r"\.[ct]sv(\.gz)?$", location.name, re.IGNORECASE))
    return _entries(_below_header(read_lines(location, "stop-word file", encoding), is_table))


def _language_list(language: str) -> set[str]:
    if language == _ENGLISH:
        file = resources.files("topicscan.text") / "stop-words-en.txt"
        return _entries(numbered_lines(file.read_text("utf-8")))
    if not stopwordsiso.has_lang(language):
        known = " ".join(sorted(stopwordsiso.langs()))
        advice = f" {language!r}. Choose {_NO_LANGUAGE}, or from: {known}."
        raise InputError("There is no stop list for ", _LANGUAGE, advice)
    return stopwordsiso.stopwords(language) | {*(_LATIN_HINDI.split() if language == "hi" else ())}


def _languages(settings: TextSettings) -> list[str]:
    given = settings.language if settings.language is not None else [_ENGLISH]
    return [code.lower() for code in given if code.lower() != _NO_LANGUAGE]


def _find_stemmer(settings: TextSettings) -> str | None:
    """Return the first language, if it has a stemmer."""
    try:
        Stemmer.Stemmer(_languages(settings)[0])
    except LookupError:
        return None
    return _languages(settings)[0]


def require_stemmer(settings: TextSettings) -> str:
    if stemmer := _find_stemmer(settings):
        return stemmer
    first, known = (settings.language or [_NO_LANGUAGE])[0], ", ".join(Stemmer.algorithms())
    advice = f", and there is no stemmer for {first!r}. Try: {known}."
    raise InputError("Stemming goes by the first ", _LANGUAGE, advice)


def text_rules(
    settings: TextSettings,
    ready_tokens: bool,
    files: SmallFiles = SmallFiles(),  # noqa: B008
) -> TextRules:
    """Return the rules that the settings give, without cleaning."""
    lists = [_file_list(files.locate(path), files.encoding) for path in settings.stop_words]
    if settings.language is not None or not ready_tokens:
        lists += map(_language_list, _languages(settings))
    is_turkish = _languages(settings)[:1] == [_TURKISH]
    return TextRules(
        stop_words=frozenset(fold(word) for words in lists for word in words),
        stemmer=require_stemmer(settings) if settings.stem else None,
        min_length=settings.min_length,
        numbers=settings.numbers,
        ready_tokens=ready_tokens,
        spelling=None if ready_tokens else Spelling(dotless_i=is_turkish),
    )


def with_listed_stop_words(rules: TextRules, words: Iterable[str]) -> TextRules:
    """Add stop words that a program gave. Each is read as a line of a file of them would be."""
    is_list = isinstance(words, Iterable) and not isinstance(words, str | bytes)
    lines = [*words] if is_list else []
    if not (is_list and all(isinstance(line, str) for line in lines)):
        raise InputError('stop_words takes a list of words, such as ["acme"].')
    return replace(rules, stop_words=rules.stop_words | {*map(fold, _entries([*enumerate(lines)]))})


def with_more_stop_words(rules: TextRules, text: TextSettings, files: SmallFiles) -> TextRules:
    """Add the stop words that the settings name to earlier rules."""
    more = text_rules(text.with_defaults(language=[]).but(stem=False), False, files)
    return replace(rules, stop_words=rules.stop_words | more.stop_words)


def search_rules(settings: TextSettings, ready_tokens: bool, files: SmallFiles) -> TextRules:
    """Return rules that stem by default, and keep queries such as "vitamin c" or "error 404"."""
    stem = not ready_tokens and _find_stemmer(settings) is not None
    settings = settings.with_defaults(stem=stem, numbers=True, min_length=1)
    return text_rules(settings, ready_tokens, files)


# Tell a sample's languages from the stop words that it uses, and its rules of spelling.

_DOCUMENTS, _CHARACTERS = 2_000, 2_000  # So many are read, and so much of each.
# A document is in a language if so many of its words, and such a share, are on that list.
_LEAST_WORDS, _LEAST_OF_DOCUMENT = 2, 0.15
# A language needs such a share of the documents, which use so many words of its list. That many
# would make a theme of its small words.
_LEAST_DOCUMENTS, _LEAST_DISTINCT = 0.015, 8
_NEARLY = 0.7  # Kindred languages share many words, so a list that does this well has the document.
# Of all the letters i. In Turkish and Azerbaijani, over a quarter are ı or İ.
_LEAST_TURKIC = 0.15
_UNFOLDED_I = "ɪ"  # It stands in for I, since folding leaves it alone.


def _letters(texts: pa.ChunkedArray, letters: str) -> int:
    return sum(pc.sum(pc.count_substring(texts, each), min_count=0).as_py() for each in letters)


def _is_turkic(texts: pa.ChunkedArray) -> bool:
    return _letters(texts, "ıİ") > _LEAST_TURKIC * _letters(texts, "ıİiI")


def _korean_share(texts: pa.ChunkedArray) -> float:
    return pc.mean(pc.fill_null(pc.match_substring_regex(texts, HANGUL + "{2}"), False)).as_py()


def languages_of(texts: pa.ChunkedArray) -> list[str]:
    """Return the texts' languages, commonest first. With too few stop words, it is English."""
    excerpts = [(text or "")[:_CHARACTERS] for text in texts[:_DOCUMENTS].to_pylist()]
    starts = pa.chunked_array([excerpts])
    spelling = Spelling(_is_turkic(starts))
    rules = TextRules(min_length=1, clean=True, spelling=spelling)
    documents, words = discover_words(starts, rules)
    codes = [_ENGLISH, *sorted(stopwordsiso.langs() - {_ENGLISH})]
    # Many lists hold the whole Latin alphabet.
    is_telling = np.array([len(word) > 1 or not word.isascii() for word in words], bool)
    keys = pa.array(map(spelling.stop_key, words), pa.string())
    is_listed = np.zeros((len(words), len(codes)), np.int32)
    for column, code in enumerate(codes):
        listed = pa.array({spelling.stop_key(fold(word)) for word in _language_list(code)})
        is_listed[:, column] = is_telling & np.asarray(pc.is_in(keys, listed))
    cells = np.ones(len(documents.words), np.int32), (owners(documents), documents.words)
    uses = csr_array(cells, (documents.size, len(words)))
    hits = uses @ is_listed
    best = hits.max(axis=1, keepdims=True)
    is_told = best >= np.maximum(_LEAST_WORDS, _LEAST_OF_DOCUMENT * documents.lengths[:, None])
    fits, found = is_told & (hits >= _NEARLY * best), []
    while (scores := (hits * fits).sum(axis=0)).any():
        column = scores.argmax()
        rows = np.flatnonzero(fits[:, column])
        distinct = is_listed[np.unique(uses[rows].indices), column].sum()
        if len(rows) >= _LEAST_DOCUMENTS * documents.size and distinct >= _LEAST_DISTINCT:
            found.append(codes[column])
            fits[rows] = False
        fits[:, column] = False
    # Korean's commonest words are particles, which do not stand alone. Its script tells instead.
    if _KOREAN not in found and (share := _korean_share(starts)) >= _LEAST_DOCUMENTS:
        found = [_KOREAN, *found] if share > 0.5 else [*(found or [_ENGLISH]), _KOREAN]
    return found or [_ENGLISH]


def _exceptions(texts: pa.ChunkedArray, dotless_i: bool) -> frozenset[str]:
    """Return the words in which the sample shows that I is not the usual letter's capital.

    Such are "instagram" in Turkish text, and "kırık" in text that is mostly English.
    """
    if not _letters(texts, "ı"):
        return frozenset()
    marked = pc.replace_substring(texts, "I", _UNFOLDED_I)
    documents, words = discover_words(marked, TextRules(clean=True))
    counts = dict(zip(words, document_frequencies(documents, len(words)).tolist(), strict=True))
    found = set()
    for form in (word.replace(_UNFOLDED_I, "I") for word in words if _UNFOLDED_I in word):
        usual, other = fold(form), fold_dotless(form)
        if dotless_i:
            usual, other = other, usual
        # A model holds no word that only one document has.
        if other.isalpha() and counts.get(other, 0) > max(counts.get(usual, 0), 1):
            found.add(other)
    return frozenset(found)


def _cuts_korean(languages: list[str]) -> bool:
    """Tell whether Korean words are to lose their particles, which needs kiwipiepy."""
    if _KOREAN not in languages:
        return False
    if find_spec("kiwipiepy"):
        return True
    cause = f"without the package kiwipiepy each particle makes another word. {KOREAN_ADVICE}"
    if languages[0] == _KOREAN:
        way_out = " none keeps the words as they are written."
        raise InputError(f"The text is Korean, and {cause} ", _LANGUAGE, way_out)
    log.warning("Some of the text is Korean, and %s", cause)
    return False


def _spelling_of(texts: pa.ChunkedArray, languages: list[str], given: Spelling) -> Spelling:
    """Complete the rules of spelling from a sample. Azerbaijani is known only by its letters."""
    dotless_i = given.dotless_i or _is_turkic(texts)
    korean = _cuts_korean([code.lower() for code in languages])
    return Spelling(dotless_i, _exceptions(texts, dotless_i), korean)


# Complete the rules from a sample.

SEARCHED_DOCUMENTS, SEARCHED_BYTES = 20_000, 12_000_000
_MOST_PASSAGES = 2_000  # Each `learn --from` may add some.
_COPY_SHARE = 0.8  # of a document's words


class Settled(NamedTuple):
    rules: TextRules
    text: TextSettings  # with the languages that were found
    cleaned: dict[str, float] | None = None  # the share of the words removed, by kind of noise
    copied: tuple[Passage, ...] = ()
    messages: tuple[Passage, ...] = ()


def first_rules(text: TextSettings, ready_tokens: bool, files: SmallFiles) -> TextRules:
    """Return the rules as far as the settings give them. `settle_rules` completes them."""
    if ready_tokens or not text.clean:
        return text_rules(text, ready_tokens, files)
    known = text if text.language is not None else text.but(language=[], stem=False)
    return replace(text_rules(known, False, files), clean=True)


def _with_languages(rules: TextRules, text: TextSettings, found: list[str]) -> TextRules:
    log.info("The stop words are those of: %s. text.language chooses others.", ", ".join(found))
    stop_words = text_rules(TextSettings(language=found), False).stop_words
    stemmer = (_find_stemmer(text.but(language=found)) or _ENGLISH) if text.stem else None
    return replace(
        rules, stop_words=rules.stop_words | stop_words, stemmer=rules.stemmer or stemmer
    )


def _removed_shares(texts: pa.ChunkedArray, rules: TextRules) -> dict[str, float]:
    counts = sum(np.r_[each.removed, len(each.spans)] for each in rules.cleaner.in_runs(texts))
    shares = np.round(counts / max(np.sum(counts), 1), 4)
    return {kind: float(share) for kind, share in zip(KINDS, shares, strict=False) if share}


def passages_in(texts: pa.ChunkedArray, passages: Sequence[Passage]) -> Documents:
    """Return for each text a passage's number for each of its words that is in one."""
    table = PassageTable.of(tuple(passages))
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
        return Settled(rules, text)
    texts = first_bytes(texts[:SEARCHED_DOCUMENTS], SEARCHED_BYTES)
    if text.language is None:
        found = languages_of(texts)
        rules, text = _with_languages(rules, text, found), text.but(language=found)
    if rules.spelling and not is_continued:
        rules = replace(rules, spelling=_spelling_of(texts, text.language or [], rules.spelling))
    if masks := masks_in(texts):
        log.info(
            "These look like masks for hidden data, and are skipped: %s.", ", ".join(sorted(masks))
        )
        rules = replace(rules, masks=rules.masks | masks)
    numbering, _ = numbering_tokeniser(rules)
    words = words_of(rules.cleaner.in_runs(texts), numbering.codes)
    boilerplate, copied, messages = judge_passages(words, is_continued)
    passages = [*rules.boilerplate, *boilerplate]
    passages += form_headings(texts.fill_null("").to_pylist(), passages)
    rules = replace(rules, boilerplate=tuple(passages[:_MOST_PASSAGES]))
    shares = _removed_shares(texts, rules)
    said = [f"{kind} {share:.1%}" for kind, share in shares.items() if share >= 0.0005]
    if said:
        log.info("Cleaning removes these shares of the words: %s.", ", ".join(said))
    else:
        log.info("Cleaning finds next to nothing to remove.")
    _show_passages(texts, rules.boilerplate)
    return Settled(rules, text, shares, copied, messages)


def without_copies(texts: pa.ChunkedArray, settled: Settled) -> pa.ChunkedArray:
    """Empty the copies of a long document, but for as many as keep its words in the vocabulary."""
    if not settled.copied:
        return texts
    table, originals = PassageTable.of(settled.copied), []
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
