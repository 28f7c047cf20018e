"""The commands that a verdict or a report proposes, as a shell takes them."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from topicscan.sections import EmbeddingSettings, InputSettings, LearnSettings, TextSettings
from topicscan.topics.base import shown_path
from topicscan.topics.word_topics import WordTopics

_NO_PATHS = ("the list of texts", "the DataFrame")
_DEFAULTS = {"text": TextSettings(), "learn": LearnSettings(), "embedding": EmbeddingSettings()}
_NOT_FOR_GRAPHS = ("learn.learner", "text.clean", "embedding.encoder", "embedding.column")
_MOST_ROWS_OF_A_SHEET = 1_000_000  # for a verdict, which can only estimate the rows
_MOST_WORKBOOK_ROWS = 1_048_575  # below the heading

# The settings that have a flag. Any other is spelt with --set.
FLAG_OF = {
    key: "--" + key.rpartition(".")[2].replace("_", "-")
    for key in (
        *("input.id_column", "input.text_column", "input.lists", "input.where", "input.keep"),
        *("input.format", "input.encoding", "input.separator", "input.escape", "input.sheet"),
        *("input.header_rows", "input.max_rejects"),
        *("text.language", "text.stop_words", "text.stem", "text.clean", "text.phrases"),
        *("learn.topics", "learn.learner", "learn.seed_words", "learn.compress", "learn.sweeps"),
        *("learn.passes", "learn.new_themes", "learn.sample_docs", "embedding.encoder"),
        *("learn.examples", "report.checked"),
        *("report.time_column", "report.time_format", "report.time_step", "report.by"),
        *("report.score_column", "learn.sentences", "report.snippets", "gtrf.coupling", "seed"),
    )
} | {
    "embedding.column": "--embedding-column",
    "parse.model": "--parser-model",
    "report.time_zones": "--time-zone",
}
_ACTIVE = re.compile(r'["$`\\]|!(?![= ])')  # what a shell acts on between double quotes

Given = Mapping[str, object]  # settings by their keys. None stands for a setting's default.


def _arguments(key: str, value: object) -> list[str]:
    if value is None:
        return []
    if not (flag := FLAG_OF.get(key)):
        return ["--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
    if isinstance(value, bool):
        return [flag if value else flag.replace("--", "--no-")]
    if value == "\t":  # A tab would not survive being pasted into a shell.
        return [flag, "tab"]
    values = value if isinstance(value, list) else [value]
    return [word for each in values for word in (flag, str(each))]


def _quoted(word: str) -> str:
    """Quote a word for a shell. SQL's single quotes are far easier to read between double ones."""
    return f'"{word}"' if "'" in word and not _ACTIVE.search(word) else shlex.quote(word)


def spell(words: Iterable[str], settings: Given, out: str) -> str:
    """Return a command as a shell takes it: these words, the settings as flags, and --out."""
    flags = (word for setting in settings.items() for word in _arguments(*setting))
    return " ".join(map(_quoted, ["topicscan", *words, *flags, "--out", out]))


def without_folders(command: str) -> str:
    """Put stand-ins for a command's absolute paths, for a page. Its third word is the input."""
    return " ".join(
        _quoted(word if word.startswith("-") else shown_path(word, "INPUT" if at == 2 else "FILE"))
        for at, word in enumerate(shlex.split(command))
    )


def reading_of(given: InputSettings, embedding: EmbeddingSettings) -> dict[str, object]:
    """Return how INPUT was read, for a provenance, which has a field of its own for `where`."""
    changed = given.model_dump(exclude_defaults=True, exclude={"where", "keep"})
    column = {"embedding.column": embedding.column} if embedding.column else {}
    return {f"input.{key}": value for key, value in changed.items()} | column


def _beside(model_path: str, ending: str) -> str:
    path = model_path.rstrip("/")
    return f"{path}/../model{ending}" if path.rpartition("/")[2] in (".", "..") else path + ending


def _input_of(model: WordTopics) -> tuple[str, dict[str, object]]:
    """Return the input's path, and how it was read. A refined model's is that of the scan."""
    facts = model.provenance
    path = facts.refined_on or facts.input
    reading = {"input.where": facts.where} | facts.reading
    return path if path and path not in _NO_PATHS else "INPUT", reading


def _changed_settings(model: WordTopics) -> dict[str, object]:
    changed = {
        f"{section}.{key}": value
        for section, defaults in _DEFAULTS.items()
        for key, value in model.settings.get(section, {}).items()
        if value != getattr(defaults, key, value)
    }
    if model.provenance.cleaned is not None and changed.get("text.language") == ["en"]:
        del changed["text.language"]  # It was found from the sample, and will be again.
    if model.vocabulary.lexicon.rules.ready_tokens:
        changed.pop("text.clean", None)
    return changed | {"seed": model.seed or None}


def learn_command(model: WordTopics, model_path: str, changes: Given) -> str:
    """Return the command that learns as the model was learnt, but for `changes`."""
    (path, reading), graph = _input_of(model), model.settings.get("gtrf")
    settings = {"learn.topics": None, **reading, **_changed_settings(model)}  # The topics go first.
    settings["learn.topics"] = model.learnt_size
    if graph:
        settings |= {"gtrf.coupling": graph["coupling"]} | dict.fromkeys(_NOT_FOR_GRAPHS)
    elif "learn.sweeps" in changes:
        settings["learn.learner"] = "lda"  # It may have been chosen by that setting alone.
    words = ["gtrf" if graph else "learn", path]
    return spell(words, {**settings, **changes}, _beside(model_path, "-2"))


def edit_command(model_path: str, drops: Sequence[int], merges: Sequence[Sequence[int]]) -> str:
    words = ["edit", "--model", model_path]
    words += [part for topic in drops for part in ("--drop", str(topic))]
    words += [part for group in merges for part in ("--merge", ",".join(map(str, group)))]
    return spell(words, {}, _beside(model_path, "-edited"))


def scan_command(model: WordTopics, model_path: str) -> str:
    """Return the command that labels the model's input, as a sheet if that is small enough."""
    (path, reading), facts = _input_of(model), model.provenance
    is_small = facts.documents_read <= _MOST_ROWS_OF_A_SHEET * facts.coverage
    ending = "-labels.csv" if is_small and not facts.refined_on else "-mixtures"
    reading.pop("embedding.column", None)
    return spell(["scan", path, "--model", model_path], reading, _beside(model_path, ending))


def check_command(model: WordTopics, model_path: str) -> str:
    """Return the command that draws rows of the model's input to check."""
    path, reading = _input_of(model)
    reading = {key: value for key, value in reading.items() if key.startswith("input.")}
    return spell(
        ["check", path, "--model", model_path], reading, _beside(model_path, "-check.xlsx")
    )


def _edited_path(model: str) -> str:
    """Return a path for the edited model: model-edited, then model-edited-2, and so on."""
    if posixpath.basename(model) in (".", ".."):  # An ending would name a place inside it.
        return posixpath.normpath(posixpath.join(model, "..", "model-edited"))
    if earlier := re.fullmatch(r"(.*-edited)(?:-([0-9]{1,3}))?", model):
        return f"{earlier[1]}-{int(earlier[2] or 1) + 1}"
    return f"{model}-edited"


class Invocation(NamedTuple):
    """How a report was asked for. The paths are as the user typed them."""

    model: str | None = None
    input: str | None = None
    scanning: Mapping[str, object] = {}  # how to read and weigh the rows
    reporting: Mapping[str, object] = {}


def next_commands(asked: Invocation, rows: int) -> dict[str, str]:
    """Return the page's commands by name, to be run from the folder where the report was made.

    They overwrite their own results, so they can be run again after more edits.
    """
    model = shown_path(asked.model, "MODEL").rstrip("/")
    edited = _edited_path(model)
    applying = [shown_path(asked.input, "INPUT"), "--model", edited]
    sheet = edited + (".xlsx" if rows <= _MOST_WORKBOOK_ROWS else ".csv")
    reporting = {**asked.scanning, **asked.reporting}
    if checked := reporting.get("report.checked"):
        reporting["report.checked"] = shown_path(str(checked), "CHECK_SHEET")
    snippets = {"report.snippets": asked.reporting.get("report.snippets")}
    learning = ["learn", shown_path(asked.input, "INPUT"), "--from", model]
    reading = {key: value for key, value in asked.scanning.items() if key.startswith("input.")}
    commands = {
        "edit": spell(["edit", "--model", model, "--edits", "edits.json"], {}, edited),
        "learn": spell([*learning, "--edits", "edits.json"], reading, edited),
        "scan": spell(["scan", *applying], {**asked.scanning, **snippets}, sheet),
        "report": spell(["report", *applying], reporting, f"{edited}.html"),
    }
    return {"model": model} | {name: f"{each} --overwrite" for name, each in commands.items()}
