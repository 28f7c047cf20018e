"""The command stem."""

import posixpath

import typer

from topicscan.cli import flags, printing
from topicscan.cli.flags import Input, Model, Out, Overwrite, Settings, with_settings

app = typer.Typer()


@app.command()
@with_settings(*flags.STEMMER, *flags.INPUT)
def stem(
    path: Input, model: Model, out: Out, settings: Settings, overwrite: Overwrite = False
) -> None:
    """Stem every token by its context, keeping apart the words that a topic model tells apart."""
    from topicscan.cli.opening import open_with_model, record_of, warn_if_incremental
    from topicscan.output.folders import mark_complete, output_target, write_small_table
    from topicscan.output.writing import drafting, write_output
    from topicscan.registry import WORD_TOPIC_KINDS
    from topicscan.stemming.stems import CLASSES, stems_output

    warn_if_incremental("stem", settings)
    with open_with_model(path, model, WORD_TOPIC_KINDS, settings) as (source, opened):
        own = settings.text, settings.stem, settings.for_model(opened)
        output, classes = stems_output(opened, source.corpus.facts, *own)
        output = output.recording(record_of(source, settings, "stem", model=opened))
        with drafting(source, [output_target(source.locate(out))], overwrite) as [draft]:
            summary = write_output(source, output, draft)
            write_small_table(classes, draft.folder / CLASSES)
            mark_complete(draft.folder, output.kind, summary)
    printing.print_rows(summary, out)
    print(
        f"{summary['classes']:,} classes became {summary['subclasses']:,}: "
        f"see {posixpath.join(out, CLASSES)}"
    )
