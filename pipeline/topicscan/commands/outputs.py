"""Publish a pass's rows: all of them, or with --incremental those of what is new or changed."""

from topicscan.commands.workspace import Summary, Workspace
from topicscan.output.folders import mark_complete
from topicscan.output.incremental.updating import publish_increment
from topicscan.output.writing import Pass, write_pass
from topicscan.storage.targets import output_target


def publish_pass(work: Workspace, job: Pass, out: str) -> Summary:
    if work.settings.output.incremental:
        return publish_increment(work, job, out)
    with work.publishing([output_target(work.place(out))]) as [draft]:
        summary = write_pass(work, job, draft)
        mark_complete(draft.folder, job.kind, summary)
    return summary
