"""A model on disk: a manifest, and files with checksums. docs/formats.md describes them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.output.drafts import Target
from topicscan.output.records import json_bytes, parquet_bytes, parquet_file, stamp
from topicscan.spark.driver import Summary
from topicscan.text.vocabulary import Vocabulary, check_libraries, library_versions
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import Location, contents, write_files
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import Wording
from topicscan_udfs.topics.inference import TopicCounts
from topicscan_udfs.topics.rare import Scope

MANIFEST = "manifest.json"
NAMES = "names.json"  # It is the user's to edit, so it has no checksum.
_OWNER = "model_id"  # its one key that is no topic
FORMAT = "topicscan-model"
FORMAT_VERSION = 4  # Every model is written in it. The earlier ones are still read.

Parts = Mapping[str, Any]  # by file name: an Arrow table for .parquet, plain data for .json


class Stored(Protocol):
    """What storage needs of a kind of model."""

    KIND: ClassVar[str]
    MADE_BY: ClassVar[str]

    @property
    def model_id(self) -> str: ...

    @classmethod
    def from_files(cls, manifest: dict[str, Any], parts: Parts) -> Self: ...


Kind = TypeVar("Kind", bound=Stored)


def names_record(names: Sequence[str], model_id: str) -> dict[int | str, str]:
    """Return the contents of names.json."""
    return {**dict(enumerate(names)), _OWNER: model_id}


def names_in(record: object, topics: int) -> dict[int, str]:
    """Return the names in a JSON object by topic, or raise ValueError. A null is an empty name."""
    if not isinstance(record, dict):
        raise ValueError("the names are not in an object")
    for topic, name in record.items():
        if not (str(topic).strip().isdecimal() and int(topic) < topics):
            raise ValueError(f"there is no topic {topic}")
        if not isinstance(name, str | None):
            raise ValueError(f"the name of topic {topic} is not text in quotes")
        (name or "").encode()  # JSON can spell half of a character, which no file can hold.
    return {int(topic): (name or "").strip() for topic, name in record.items()}


def _read_names(file: Location, data: bytes | None, model_id: str, topics: int) -> dict[int, str]:
    """Parse names.json, which may be gone, or be written by hand with a few names and no id."""
    if data is None:
        return {}
    try:
        record = json.loads(data)
        owner = record.pop(_OWNER, model_id) if isinstance(record, dict) else model_id
        if owner == model_id:
            return names_in(record, topics)
    except ValueError as error:
        raise InputError(
            f'{file} must be JSON like {{"0": "A name", "1": "Another"}}: {error}'
        ) from None
    raise InputError(
        f"{file} has the names of another model, {owner}, and this one is {model_id}. Their "
        "topics have other numbers. Put this model's own file back, or delete this one."
    )


def write_model_folder(folder: Location, kind: str, facts: Summary, parts: Parts) -> None:
    """Write a model's files, and last its manifest."""
    files = {
        name: json_bytes(part) if name.endswith(".json") else parquet_bytes(part)
        for name, part in parts.items()
    }
    folder.there(write_files, folder, files)
    checksums = {name: hashlib.sha256(files[name]).hexdigest() for name in files if name != NAMES}
    side_tables = sorted(entry.name for entry in folder.children() if entry.is_folder)
    facts = {**facts, "side_tables": side_tables}
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": kind}
    (folder / MANIFEST).write(json_bytes({**head, **facts, **stamp(), "checksums": checksums}))


def _damaged(folder: Location, reason: str) -> InputError:
    return InputError(f"The model {folder} is damaged: {reason}. Restore it, or learn it again.")


def _read_manifest(folder: Location) -> dict[str, Any]:
    [data] = folder.there(contents, [folder / MANIFEST])
    if data is None:
        if not (entry := folder.entry()):
            raise InputError(f"The model {folder} does not exist.")
        has_inner = entry.is_folder and (folder / "model" / MANIFEST).entry()
        guess = f" Did you mean {folder / 'model'}?" if has_inner else ""
        raise InputError(f"{folder} is not a topicscan model: it has no {MANIFEST}.{guess}")
    manifest = json.loads(data)
    if manifest.get("format") != FORMAT:
        raise InputError(f"{folder} is not a topicscan model: its {MANIFEST} is another program's.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The model {folder} has format version {manifest['format_version']}, and this "
            f"topicscan reads up to version {FORMAT_VERSION}. Upgrade topicscan."
        )
    return manifest


def _read_verified(folder: Location, kinds: Sequence[type[Kind]]) -> Kind:
    manifest, parts = _read_manifest(folder), {}
    by_name = {each.KIND: each for each in kinds}
    if (kind := manifest["kind"]) not in by_name:
        wanted = " or ".join(f"{each.KIND!r} (from `topicscan {each.MADE_BY}`)" for each in kinds)
        raise InputError(f"{folder} is a model of kind {kind!r}. This needs one of kind {wanted}.")
    checksums = manifest["checksums"]
    *files, names = folder.there(contents, [folder / name for name in (*checksums, NAMES)])
    for (name, checksum), data in zip(checksums.items(), files, strict=True):
        if data is None:
            raise _damaged(folder, f"{name} is missing")
        if hashlib.sha256(data).hexdigest() != checksum:
            raise _damaged(folder, f"{name} does not match its checksum")
        parts[name] = json.loads(data) if name.endswith(".json") else parquet_file(data).read()
    if "topics" in manifest:
        parts[NAMES] = _read_names(folder / NAMES, names, manifest["model_id"], manifest["topics"])
    model = by_name[kind].from_files(manifest, parts)
    if model.model_id != manifest["model_id"]:
        raise _damaged(folder, f"the model_id in {MANIFEST} is not that of its contents")
    return model


def read_model_folder(folder: Location, kinds: Sequence[type[Kind]]) -> Kind:
    """Read and verify a model, which must be of one of these classes."""
    try:
        return _read_verified(folder, kinds)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {folder}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        # Checksums vouch for the other files, so whatever does not fit is the manifest's fault.
        raise _damaged(folder, f"{MANIFEST} is not as it was written ({error!r})") from None


def _own_files(folder: Location) -> set[str]:
    """Return the names that topicscan wrote in `folder`: none, unless it is a model."""
    try:
        manifest = json.loads((folder / MANIFEST).read())
        names = {MANIFEST, NAMES, *manifest["checksums"], *manifest.get("side_tables", [])}
        return names if manifest["format"] == FORMAT else set()
    except (OSError, KeyError, TypeError, ValueError):
        return set()


def model_target(location: Location) -> Target:
    return Target(location, "model", _own_files)


# The files that several kinds of model have.


def vocabulary_parts(vocabulary: Vocabulary) -> dict[str, object]:
    table = {
        "word": vocabulary.words,
        "term": vocabulary.lexicon.terms,
        "token_count": vocabulary.token_counts,
        "document_count": vocabulary.document_counts,
    }
    facts = {
        "unknown_word_share": vocabulary.unknown_share,
        "libraries": library_versions(vocabulary),
    }
    return {"vocabulary.parquet": pa.table(table), "text.json": vocabulary.text_settings() | facts}


def vocabulary_from(parts: Parts) -> Vocabulary:
    table, text = parts["vocabulary.parquet"], dict(parts["text.json"])
    common_terms, unknown_share = text.pop("common_terms"), text.pop("unknown_word_share")
    phrases = [(first, second) for first, second in text.pop("phrases", [])]
    libraries = text.pop("libraries", {})
    vocabulary = Vocabulary(
        Lexicon(TextRules.of(text), table["term"].to_pylist(), common_terms, phrases),
        table["word"].to_pylist(),
        table["token_count"].to_numpy(),
        table["document_count"].to_numpy(),
        unknown_share,
    )
    check_libraries(vocabulary, libraries)
    return vocabulary


def matrix_table(matrix: csr_array, *names: str) -> pa.Table:
    """Return a table of the stored cells: row, column and value, under these three names."""
    cells = matrix.tocoo()
    return pa.table([cells.row.astype(np.int32), cells.col.astype(np.int32), cells.data], names)


def matrix_from(table: pa.Table, shape: tuple[int, int]) -> csr_array:
    rows, columns, values = (part.to_numpy() for part in table.columns)
    return csr_array((values, (rows, columns)), shape)


def topics_parts(topics: TopicCounts) -> dict[str, object]:
    return {
        "counts.parquet": matrix_table(topics.counts, "word", "topic", "count"),
        "priors.json": {"alpha": topics.alpha.tolist(), "beta": topics.beta},
    }


def topics_from(parts: Parts, words: int) -> TopicCounts:
    alpha, beta = np.array(parts["priors.json"]["alpha"]), parts["priors.json"]["beta"]
    return TopicCounts(matrix_from(parts["counts.parquet"], (words, len(alpha))), alpha, beta)


def scope_parts(scope: Scope | None) -> dict[str, object]:
    if not scope:
        return {}
    table, *numbers = scope
    return {
        "scope.parquet": matrix_table(table, "word", "group", "weight"),
        "scope.json": dict(
            zip(("shape", *Scope._fields[1:]), (table.shape, *numbers), strict=True)
        ),
    }


def scope_from(parts: Parts) -> Scope | None:
    if not (numbers := parts.get("scope.json")):
        return None
    table = matrix_from(parts["scope.parquet"], tuple(numbers["shape"]))
    return Scope(table, *(numbers[name] for name in Scope._fields[1:]))


def wording_parts(wording: Wording, weights: np.ndarray) -> dict[str, object]:
    """Return a wording's files. `weights` are of the stems, then the words, then the pairs."""
    return {
        "stems.parquet": pa.table({"stem": wording.stems}),
        "plain_words.parquet": pa.table({"word": pa.array(wording.words, pa.string())}),
        "pairs.parquet": pa.table({"first": wording.pairs[:, 0], "second": wording.pairs[:, 1]}),
        "features.parquet": pa.table({"weight": weights}),
    }


def wording_from(parts: Parts) -> tuple[Wording, np.ndarray]:
    wording = Wording(
        np.array(parts["stems.parquet"]["stem"]),
        parts["plain_words.parquet"]["word"].to_pylist(),
        np.column_stack([np.array(part) for part in parts["pairs.parquet"].columns]),
    )
    return wording, np.array(parts["features.parquet"]["weight"])
