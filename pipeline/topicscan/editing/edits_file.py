"""The file of edits that a report saves."""

import json

from topicscan.editing.changes import Changes, checked
from topicscan.lda.model import LdaModel
from topicscan.models.names_file import names_in
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.errors import InputError

FORMAT, FORMAT_VERSION = "topicscan-edits", 1

_KEYS = ("format", "format_version", "model_id", "merge", "drop", "names")
_MOST_BYTES = 32 << 20
_NEWER_FILE = "If you have saved newer edits, look for a file such as 'edits (1).json'."


def _record(file: Location) -> dict:
    if not (entry := file.entry()) or entry.is_folder:
        raise InputError("there is no such file.")
    record = json.loads(file.read()) if entry.size <= _MOST_BYTES else None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError("it is not a file of edits that a report saved.")
    if record.get("format_version") != FORMAT_VERSION:
        raise InputError(f"its format version is not {FORMAT_VERSION}. Upgrade topicscan.")
    if unknown := sorted(record.keys() - {*_KEYS}):
        raise InputError(f"it has the key {unknown[0]!r}. The valid ones are {', '.join(_KEYS)}.")
    return record


def _check_owner(owner: object, model: LdaModel) -> None:
    if owner == model.model_id:
        return
    if owner in [edit.edited_from for edit in model.edits]:
        raise InputError(
            "it is for this model as it was before an edit changed the topics' numbers. Give "
            f"the model that the report was made from. {_NEWER_FILE}"
        )
    raise InputError(
        f"it is for the model {owner}, and this one is {model.model_id}. Their topics have "
        "other numbers. Give the model that the report was made from."
    )


def _check_not_applied(changes: Changes, model: LdaModel) -> None:
    """Refuse an earlier round's file that only gave names, since those leave the id as it was."""
    are_given = changes.names and changes.names.items() <= model.given_names.items()
    if model.edits and are_given and not (changes.merge or changes.drop):
        raise InputError(f"the model already has all of its edits. {_NEWER_FILE}")


def read_edits(file: Location, model: LdaModel) -> Changes:
    try:
        record = _record(file)
        _check_owner(record.get("model_id"), model)
        names = names_in(record.get("names", {}), model.size)
        changes = Changes(record.get("merge", []), record.get("drop", []), names)
        _check_not_applied(changes := checked(changes, model.size), model)
        return changes
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        reason = f"it is not valid JSON ({error})."
    except InputError as error:
        reason = error.spelt(lambda flag: repr(flag.removeprefix("--")))
    except (OSError, ValueError) as error:
        reason = f"{error}."
    raise InputError(f"Cannot apply {file}: {reason}")
