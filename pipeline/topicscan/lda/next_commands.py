"""The commands that a verdict proposes, as a shell takes them."""

import json
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from topicscan.input.settings import InputSettings
from topicscan.lda.settings import LearnSettings
from topicscan.lda.topics import WordTopics
from topicscan.models.content import shown_path
from topicscan.text.settings import EmbeddingSettings, TextSettings

READING = "reading"  # in a model's provenance: how its input was read, by the settings' keys

_NO_PATHS = ("the list of texts", "the DataFrame")
_DEFAULTS = {"text": TextSettings(), "learn": LearnSettings(), "embedding": EmbeddingSettings()}
_WITH_FLAGS = {
    *("input.id_column", "input.text_column", "input.lists", "input.where", "input.format"),
    *("input.encoding", "input.separator", "input.escape", "input.sheet", "input.max_rejects"),
    "input.header_rows",
    *("text.language", "text.stop_words", "text.stem", "text.clean", "text.phrases"),
    *("learn.topics", "learn.learner", "learn.seed_words", "learn.compress", "learn.sweeps"),
    *(
        "learn.passes",
        "learn.new_themes",
        "learn.sample_docs",
        "embedding.encoder",
        "embedding.column",
        "gtrf.coupling",
        "seed",
    ),
}
_NOT_FOR_GRAPHS = ("learn.learner", "text.clean", "embedding.encoder", "embedding.column")
_MOST_ROWS_OF_A_SHEET = 1_000_000


def reading_of(given: InputSettings, embedding: EmbeddingSettings) -> dict[str, Any]:
    """What to keep under READING. A model has a key of its own for `where`."""
    changed = given.model_dump(exclude_defaults=True, exclude={"where", "keep"})
    column = {"embedding.column": embedding.column} if embedding.column else {}
    return {f"input.{key}": value for key, value in changed.items()} | column


def _arguments(key: str, value: Any) -> list[str]:
    if key not in _WITH_FLAGS:
        return ["--set", f"{key}={json.dumps(value)}"]
    name = "embedding-column" if key == "embedding.column" else key.rpartition(".")[2]
    name = name.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{name}" if value else f"--no-{name}"]
    values = value if isinstance(value, list) else [value]
    return [part for each in values for part in (f"--{name}", str(each))]


def _command(words: Iterable[str], settings: dict[str, Any], out: str) -> str:
    given = ((key, value) for key, value in settings.items() if value is not None)
    flags = (part for each in given for part in _arguments(*each))
    return shlex.join(["topicscan", *words, *flags, "--out", out])


def _beside(model_path: str, ending: str) -> str:
    path = model_path.rstrip("/")
    return f"{path}/../model{ending}" if path.rpartition("/")[2] in (".", "..") else path + ending


def _input_of(model: WordTopics) -> tuple[str, dict[str, Any]]:
    """Its path, and how it was read. A refined model's is that of the scan."""
    facts = model.provenance
    path = facts.get("refined_on") or facts.get("input")
    reading = {"input.where": facts.get("where")} | (facts.get(READING) or {})
    return path if path and path not in _NO_PATHS else "INPUT", reading


def _changed_settings(model: WordTopics) -> dict[str, Any]:
    changed = {
        f"{section}.{key}": value
        for section, defaults in _DEFAULTS.items()
        for key, value in model.settings.get(section, {}).items()
        if value != getattr(defaults, key, value)
    }
    if "cleaned" in model.provenance and changed.get("text.language") == ["en"]:
        del changed["text.language"]  # It was found from the sample, and will be again.
    if model.vocabulary.lexicon.rules.ready_tokens:
        changed.pop("text.clean", None)
    return changed | {"seed": model.seed or None}


def learn_command(model: WordTopics, model_path: str, changes: dict[str, Any]) -> str:
    """Learn as the model was learnt, but for `changes`. None stands for a setting's default."""
    (path, reading), graph = _input_of(model), model.settings.get("gtrf")
    settings = {"learn.topics": None} | reading | _changed_settings(model)
    settings["learn.topics"] = model.learnt_size
    if graph:
        settings |= {"gtrf.coupling": graph["coupling"]} | dict.fromkeys(_NOT_FOR_GRAPHS)
    elif changes.keys() & {"learn.sweeps"}:
        settings["learn.learner"] = "lda"  # It may have been chosen by that setting alone.
    words = ["gtrf" if graph else "learn", path]
    return _command(words, settings | changes, _beside(model_path, "-2"))


def edit_command(model_path: str, drops: Sequence[int], merges: Sequence[Sequence[int]]) -> str:
    words = ["edit", "--model", model_path]
    words += [part for topic in drops for part in ("--drop", str(topic))]
    words += [part for group in merges for part in ("--merge", ",".join(map(str, group)))]
    return _command(words, {}, _beside(model_path, "-edited"))


def without_folders(command: str) -> str:
    """For a page. The third word is the input, and a word that starts with - is a flag."""
    return shlex.join(
        word if word.startswith("-") else shown_path(word, "INPUT" if at == 2 else "FILE")
        for at, word in enumerate(shlex.split(command))
    )


def scan_command(model: WordTopics, model_path: str) -> str:
    (path, reading), facts = _input_of(model), model.provenance
    is_small = facts.get("documents_read", 0) <= _MOST_ROWS_OF_A_SHEET * facts.get("coverage", 1)
    ending = "-labels.csv" if is_small and "refined_on" not in facts else "-mixtures"
    reading.pop("embedding.column", None)
    return _command(["scan", path, "--model", model_path], reading, _beside(model_path, ending))
