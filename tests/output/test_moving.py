"""Publishing on a store that renames by copying, stopped at every step and then stopped again."""

import json
from dataclasses import dataclass, field
from itertools import count
from threading import Lock

import pyarrow as pa
import pytest
from pyarrow import fs

from topicscan_udfs.runtime.drafts import (
    begin,
    change_of,
    decide_and_move,
    end,
    moves_from,
    replacement,
    work_folder,
)
from topicscan_udfs.runtime.locations import ArrowLocation, Entry, Location


class Killed(BaseException):
    pass


@dataclass
class Store:
    objects: dict
    changes_left: float = float("inf")
    lock: Lock = field(default_factory=Lock)

    def change(self, key, data):
        with self.lock:
            if (left := self.changes_left) <= 0:
                raise Killed
            self.changes_left = left - 1
            self.objects.pop(key) if data is None else self.objects.update({key: data})

    def below(self, path):
        with self.lock:
            keys = sorted(key for key in self.objects if key.startswith(path + "/"))
            return {key.removeprefix(path + "/"): self.objects[key] for key in keys}


@dataclass(frozen=True)
class Key(Location):
    store: Store

    def entry(self):
        is_file = self.path in self.store.objects
        return (
            Entry(self.name, not is_file, 0, 0) if is_file or self.store.below(self.path) else None
        )

    def children(self):
        names = {key.partition("/")[:2] for key in self.store.below(self.path)}
        return (Entry(name, bool(slash), 0, 0) for name, slash in names)

    def read(self, offset=0):
        if self.path not in self.store.objects:
            raise FileNotFoundError(self.path)
        return self.store.objects[self.path][offset:]

    def head(self, size):
        return self.read()[:size]

    def write_chunks(self, chunks):
        self.store.change(self.path, b"".join(chunks))

    def make_folder(self):
        """There are no folders."""

    def rename(self, target):
        target.delete()
        target.write(self.read())
        self.delete()

    def delete(self):
        if self.path in self.store.objects:
            self.store.change(self.path, None)
        for key in self.store.below(self.path):
            self.store.change(f"{self.path}/{key}", None)


def result(age, *names):
    return {name: f"{age} {name}".encode() for name in ("_run.json", "_state/state.json", *names)}


OLD = result("old", "a=1/part-0", "a=1/part-1", "a=2/part-2", "a=3/part-3", "same")
NEW = result("new", "a=1/part-4", "a=1/part-5", "a=4/part-6", "same")


def run(store, name, is_whole):
    target = Key("store://", "/data/out", store)
    work = work_folder(target, name)
    begin(work, target)
    for path, data in NEW.items():
        (work / "new" / path).write(data)
    stale = ["a=1/part-0", "a=1/part-1", "a=2", "a=2/part-2"]
    whole = replacement(work, "new", target)
    decide_and_move(
        [(work, target, whole if is_whole else change_of(moves_from(work, "new"), stale))], False
    )
    end(work, True)


def clear_up(store):
    target = Key("store://", "/data/out", store)
    begin(work := work_folder(target, "b"), target)
    end(work, False)


def is_killed(store, steps, work, *arguments):
    store.changes_left = steps
    try:
        work(store, *arguments)
    except Killed:
        return True
    finally:
        store.changes_left = float("inf")
    return False


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_marked_result_is_always_whole_and_the_next_run_repairs_any_other(is_whole):
    wanted = NEW if is_whole else NEW | {"a=3/part-3": OLD["a=3/part-3"]}
    unmarked = 0
    for first in count():
        store = Store({f"/data/out/{path}": data for path, data in OLD.items()})
        if not is_killed(store, first, run, "a", is_whole):
            break
        is_touched = store.below("/data/out") != OLD
        for second in count():
            again = Store(dict(store.objects))
            was_killed = is_killed(again, second, clear_up)
            found = again.below("/data/out")
            assert "_run.json" not in found or found in (OLD, wanted)
            unmarked += "_run.json" not in found
            clear_up(again)
            assert again.below("/data/out") in ([wanted] if is_touched else [OLD, wanted])
            assert len(again.objects) == len(again.below("/data/out"))
            if not was_killed:
                break
    assert store.below("/data/out") == wanted
    assert first > 20
    assert unmarked > 100


def test_a_draft_that_has_lost_a_file_is_not_marked_whole():
    store = Store({f"/data/out/{path}": data for path, data in OLD.items()})
    assert is_killed(store, len(NEW) + 3, run, "a", True)
    plan = json.loads(store.objects["/data/.out.topicscan-a/plan.json"])
    del store.objects[f"/data/.out.topicscan-a/{plan['moves']['a=4/part-6']}"]
    with pytest.raises(OSError, match="a=4/part-6 is gone"):
        clear_up(store)
    assert "_run.json" not in store.below("/data/out")


def test_a_store_that_cannot_move_files_is_published_to(tmp_path):
    class FlatNamespace(fs.LocalFileSystem):
        def move(self, source, target):
            raise pa.ArrowNotImplementedError("Move() is not implemented for this account")

    target = ArrowLocation("abfs://container", str(tmp_path / "out"), FlatNamespace())
    for run in "01":
        begin(work := work_folder(target, run), target)
        (work / "new").make_folder()
        for name in (f"part-{run}", "_run.json"):
            (work / "new" / name).write(run.encode())
        decide_and_move([(work, target, replacement(work, "new", target))], target.renames_at_once)
        end(work, True)
    files = {file.name: file.read_text() for file in tmp_path.rglob("*") if file.is_file()}
    assert files == {"part-1": "1", "_run.json": "1"}
