"""Publish an output: all its rows, or with --incremental those of what is new or changed."""

from topicscan.engine.facts import Summary
from topicscan.engine.locations import Location
from topicscan.input.source import Source
from topicscan.output.folders import mark_complete, output_target
from topicscan.output.incremental.updating import publish_increment
from topicscan.output.outputs import Output
from topicscan.output.settings import OutputSettings
from topicscan.output.writing import drafting, write_output


def save_output(
    source: Source, output: Output, location: Location, settings: OutputSettings, overwrite: bool
) -> Summary:
    if settings.incremental:
        return publish_increment(source, output, location, settings.prune, overwrite)
    with drafting(source, [output_target(location)], overwrite) as [draft]:
        summary = write_output(source, output, draft)
        mark_complete(draft.folder, output.kind, summary)
    return summary
