"""Finish an update that an earlier release was stopped in. It kept its new files in `_pending`."""

import json
import posixpath

from topicscan.output.files import json_bytes
from topicscan.output.folders import PENDING, REJECTS, STATE, write_record
from topicscan.output.incremental.state import unit_hash
from topicscan.output.incremental.unit_files import unit_files
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.engine.trees import contents, entries, tree
from topicscan_udfs.output.moving import carry_out, change_of, moves_from

_JOURNAL, _MARKS = "journal.json", "marks"


def _finish(folder: Location, journal: dict) -> None:
    pending, has_keys = folder / PENDING, bool(journal["state"]["keys"])
    (pending / _MARKS / STATE).parent.make_folder()
    (pending / _MARKS / STATE).write(json_bytes(journal["state"]))
    write_record(pending / _MARKS, journal["record"])
    homes = {unit_hash(unit): unit if has_keys else "" for unit in journal["replaced"]}
    homes[REJECTS] = REJECTS
    moves = folder.there(moves_from, pending, _MARKS)
    for path in folder.there(tree, pending):
        staged, _, name = path.partition("/")
        if name and staged in homes:
            moves[posixpath.join(homes[staged], name)] = path
    files = unit_files(folder.there(tree, folder), [*journal["replaced"], *journal["removed"]])
    stale = [path for path in files if journal["run"] not in path and not path.startswith(PENDING)]
    change = change_of(moves, [*stale, *(journal["removed"] if has_keys else [])])
    folder.there(carry_out, pending, folder, change)


def finish_earlier_update(folder: Location) -> None:
    pending = folder / PENDING
    is_pending, has_state = folder.there(entries, [pending, folder / STATE])
    if not is_pending:
        return
    try:
        journal = json.loads(folder.there(contents, [pending / _JOURNAL])[0] or b"")
    except ValueError:  # It was being written, so nothing has changed yet.
        journal = None
    if isinstance(journal, dict) and {"run", "replaced", "state"} <= journal.keys():
        _finish(folder, journal)
        (pending / _JOURNAL).delete()
    elif not has_state:  # The folder is somebody else's.
        return
    pending.delete()
