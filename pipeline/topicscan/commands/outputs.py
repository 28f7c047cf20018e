"""Publish a pass's rows: all of them, or with --incremental those of what is new or changed."""

from topicscan.commands.incremental import publish_increment
from topicscan.commands.passes import Pass, write_pass
from topicscan.commands.workspace import Summary, Workspace
from topicscan.storage.outputs import mark_complete
from topicscan.storage.targets import output_target


def publish_pass(work: Workspace, job: Pass, out: str) -> Summary:
    if work.settings.output.incremental:
        return publish_increment(work, job, out)
    with work.publishing([output_target(work.place(out))]) as [draft]:
        summary = write_pass(work, job, draft)
        mark_complete(draft.folder, job.kind, summary)
    return summary
