"""The life of a run's work folder, which is hidden beside its target.

A run that holds its folder may write a plan in it. From then on the change is decided, and if the
run stops, the next one carries it out. A run writes its plan and then looks for its hold, while a
later run takes that hold and then looks for a plan. So a draft is never half published and deleted.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from topicscan_udfs.engine.locations import Location
from topicscan_udfs.engine.trees import contents
from topicscan_udfs.errors import InputError
from topicscan_udfs.output.moving import Change, carry_out, swap_folders

_HELD, _PLAN = "held", "plan.json"

Decision = tuple[Location, Location, Change]  # the work folder, the target and the change


def work_folder(target: Location, run: str) -> Location:
    return target.parent / f".{target.name}.topicscan-{run}"


def _work_folders(target: Location) -> list[Location]:
    named = re.compile(re.escape(work_folder(target, "").name) + "[0-9a-f-]+")
    names = (each.name for each in target.parent.children()) if target.parent.entry() else ()
    return [target.parent / name for name in sorted(names) if named.fullmatch(name)]


def _plan_in(work: Location) -> Change | None:
    with suppress(ValueError):  # It was being written, so nothing has changed yet.
        return Change(**json.loads(contents([work / _PLAN])[0] or b""))
    return None


def was_stopped(target: Location) -> bool:
    return any(map(_plan_in, _work_folders(target)))


def _remove(work: Location) -> None:
    (work / _PLAN).delete()
    with suppress(OSError):  # A killed run's JVM may still write there. A later run tries again.
        work.delete()


def begin(work: Location, target: Location) -> bool:
    """Take the target over from all other runs. Returns whether one of them was publishing."""
    work.make_folder()
    with suppress(OSError):  # A mounted store has no modes to change.
        work.restrict_to_writers()
    (work / _HELD).write(b"")
    has_finished_one = False
    for other in _work_folders(target):
        if other.name != work.name:
            (other / _HELD).delete()
            if plan := _plan_in(other):
                carry_out(other, target, plan)
                has_finished_one = True
            elif (other / "previous").entry() and not target.entry():
                (other / "previous").rename(target)  # An earlier release stopped in its swap.
            _remove(other)
    return has_finished_one


def _check_held(work: Location, target: Location) -> None:
    if not (work / _HELD).entry():
        (work / _PLAN).delete()
        raise InputError(f"Another run has taken over {target}, so this one gives up.")


def decide_and_move(decisions: Sequence[Decision], may_swap: bool) -> None:
    for work, target, _ in decisions:
        _check_held(work, target)
    for work, target, change in decisions:
        (work / _PLAN).write(json.dumps(change._asdict()).encode())
        _check_held(work, target)
    for work, target, change in decisions:
        if may_swap and change.whole:
            swap_folders(work, target, change.whole)
        else:
            carry_out(work, target, change)


def end(work: Location, is_published: bool) -> None:
    if is_published or not _plan_in(work):
        _remove(work)
