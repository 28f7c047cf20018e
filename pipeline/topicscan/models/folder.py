"""What models of every kind share on disk: a manifest, and files with checksums."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self, TypeVar

from topicscan.models.names_file import NAMES, read_names
from topicscan.output.files import json_bytes, parquet_bytes, parquet_file, stamp
from topicscan.output.publishing import Target
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.engine.trees import contents, write_files
from topicscan_udfs.errors import InputError

MANIFEST = "manifest.json"
FORMAT = "topicscan-model"
FORMAT_VERSION = 4  # Every model is written in it. The earlier ones are still read.

Parts = Mapping[str, Any]  # by file name: an Arrow table for .parquet, plain data for .json


def _decode(name: str, data: bytes) -> Any:
    return json.loads(data) if name.endswith(".json") else parquet_file(data).read()


class Stored(Protocol):
    KIND: ClassVar[str]
    MADE_BY: ClassVar[str]

    @property
    def model_id(self) -> str: ...

    @classmethod
    def from_files(cls, manifest: dict[str, Any], parts: Parts) -> Self: ...


Kind = TypeVar("Kind", bound=Stored)


def write_model_folder(folder: Location, kind: str, facts: Mapping[str, Any], parts: Parts) -> None:
    files = {
        name: json_bytes(part) if name.endswith(".json") else parquet_bytes(part)
        for name, part in parts.items()
    }
    folder.there(write_files, folder, files)
    # The names are the user's to edit.
    checksums = {name: hashlib.sha256(files[name]).hexdigest() for name in files if name != NAMES}
    side_tables = sorted(entry.name for entry in folder.children() if entry.is_folder)
    facts = {**facts, "side_tables": side_tables}
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": kind}
    (folder / MANIFEST).write(json_bytes({**head, **facts, **stamp(), "checksums": checksums}))


def _damaged(folder: Location, reason: str) -> InputError:
    return InputError(f"The model {folder} is damaged: {reason}. Restore it, or learn it again.")


def _not_a_model(folder: Location) -> InputError:
    if not (entry := folder.entry()):
        return InputError(f"The model {folder} does not exist.")
    inner = entry.is_folder and (folder / "model" / MANIFEST).entry()
    hint = f" Did you mean {folder / 'model'}?" if inner else ""
    return InputError(f"{folder} is not a topicscan model: it has no {MANIFEST}.{hint}")


def _read_manifest(folder: Location) -> dict[str, Any]:
    if (data := folder.there(contents, [folder / MANIFEST])[0]) is None:
        raise _not_a_model(folder)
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
        parts[name] = _decode(name, data)
    if "topics" in manifest:
        parts[NAMES] = read_names(folder / NAMES, names, manifest["model_id"], manifest["topics"])
    model = by_name[kind].from_files(manifest, parts)
    if model.model_id != manifest["model_id"]:
        raise _damaged(folder, f"the model_id in {MANIFEST} is not that of its contents")
    return model


def read_model_folder(folder: Location, kinds: Sequence[type[Kind]]) -> Kind:
    """`kinds` are the classes that are welcome."""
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
    """The names that topicscan wrote in `folder`: none, unless its manifest says it is a model."""
    try:
        manifest = json.loads((folder / MANIFEST).read())
        names = {MANIFEST, NAMES, *manifest["checksums"], *manifest.get("side_tables", [])}
        return names if manifest["format"] == FORMAT else set()
    except (OSError, KeyError, TypeError, ValueError):
        return set()


def model_target(location: Location) -> Target:
    return Target(location, "model", _own_files)
