"""The stop list and the other text rules, from the settings."""

import re
from dataclasses import replace
from importlib import resources

import Stemmer
import stopwordsiso

from topicscan.input.small_files import Line, SmallFiles, fields_of, numbered_lines, read_lines
from topicscan.text.settings import TextSettings
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.input.names import plain_name
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.spelling import Spelling, fold

NO_LANGUAGE, USUAL_LANGUAGE = "none", "en"
_TURKISH = "tr"
_LANGUAGE = Setting("text.language")

_HEADERS = {f"stop{gap}word{s}" for gap in ("", " ", "_", "-") for s in ("", "s")}
_TABLE_HEADERS = {"word", "words", "term", "terms", "token", "text"}  # In a list, these are words.
_MOST_TITLES = 5


def _entries(numbered: list[Line]) -> set[str]:
    """Words parted by lines, spaces, commas or semicolons."""
    lines = [line.strip() for _, line in numbered]
    words = {word.strip('"') for line in lines for word in re.split(r"[\s,;]+", line)}
    # A whole line counts too, for ready tokens such as "new york".
    return {*words, *(line for line in lines if line.count(" ") < 4)} - {""}


def _below_header(lines: list[Line], is_table: bool) -> list[Line]:
    """A header names the words' column. Above it there may be titles, of several words each."""
    names = _HEADERS | (_TABLE_HEADERS if is_table else set())
    for row, (_, line) in enumerate(lines):
        separator = max("\t,;", key=line.count)
        header = [*map(plain_name, fields_of(line, separator))]
        if found := [at for at, name in enumerate(header) if name in names]:
            if len(header) == 1 or not is_table:
                return lines[row + 1 :] if len(header) == 1 else lines
            rows = ((number, fields_of(text, separator)) for number, text in lines[row + 1 :])
            return [(number, "".join(fields[found[0] : found[0] + 1])) for number, fields in rows]
        if " " not in line.strip() or row == _MOST_TITLES:
            break
    return lines


def _file_list(location: Location, encoding: str) -> set[str]:
    is_table = bool(re.search(r"\.[ct]sv(\.gz)?$", location.name, re.IGNORECASE))
    return _entries(_below_header(read_lines(location, "stop-word file", encoding), is_table))


def language_list(language: str) -> set[str]:
    if language == "en":
        return _entries(
            numbered_lines(
                (resources.files("topicscan.text") / "stop-words-en.txt").read_text("utf-8")
            )
        )
    if not stopwordsiso.has_lang(language):
        raise InputError(
            "There is no stop list for ",
            _LANGUAGE,
            f" {language!r}. Choose {NO_LANGUAGE}, or from: "
            f"{' '.join(sorted(stopwordsiso.langs()))}.",
        )
    return stopwordsiso.stopwords(language)


def _languages(settings: TextSettings) -> list[str]:
    given = settings.language if settings.language is not None else [USUAL_LANGUAGE]
    return [code.lower() for code in given if code.lower() != NO_LANGUAGE]


def find_stemmer(settings: TextSettings) -> str | None:
    """That of the first language, if it has one."""
    try:
        Stemmer.Stemmer(_languages(settings)[0])
    except LookupError:
        return None
    return _languages(settings)[0]


def require_stemmer(settings: TextSettings) -> str:
    if stemmer := find_stemmer(settings):
        return stemmer
    raise InputError(
        "Stemming goes by the first ",
        _LANGUAGE,
        ", and there is no stemmer for "
        f"{(settings.language or [NO_LANGUAGE])[0]!r}. Try: {', '.join(Stemmer.algorithms())}.",
    )


def text_rules(
    settings: TextSettings,
    ready_tokens: bool,
    files: SmallFiles = SmallFiles(),  # noqa: B008
) -> TextRules:
    lists = [_file_list(files.locate(path), files.encoding) for path in settings.stop_words]
    if settings.language is not None or not ready_tokens:
        lists += map(language_list, _languages(settings))
    return TextRules(
        stop_words=frozenset(fold(word) for words in lists for word in words),
        stemmer=require_stemmer(settings) if settings.stem else None,
        min_length=settings.min_length,
        numbers=settings.numbers,
        ready_tokens=ready_tokens,
        spelling=None
        if ready_tokens
        else Spelling(dotless_i=_languages(settings)[:1] == [_TURKISH]),
    )


def with_more_stop_words(rules: TextRules, text: TextSettings, files: SmallFiles) -> TextRules:
    """Earlier rules, with the stop words that the settings name."""
    more = text_rules(text.with_defaults(language=[]).but(stem=False), False, files)
    return replace(rules, stop_words=rules.stop_words | more.stop_words)


def search_rules(settings: TextSettings, ready_tokens: bool, files: SmallFiles) -> TextRules:
    """Searching stems by default, and a query may be "vitamin c" or "error 404"."""
    stem = not ready_tokens and find_stemmer(settings) is not None
    settings = settings.with_defaults(stem=stem, numbers=True, min_length=1)
    return text_rules(settings, ready_tokens, files)
