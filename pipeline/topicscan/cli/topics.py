"""The commands learn, scan and evaluate."""

import json
from typing import Annotated

import typer

from topicscan.cli import flags
from topicscan.cli.flags import (
    From,
    Input,
    Model,
    ModelOut,
    Overwrite,
    Settings,
    with_settings,
)
from topicscan.cli.printing import (
    print_changes,
    print_new_themes,
    print_rows,
    print_topics,
    print_verdict,
)

app = typer.Typer()

RowsOut = Annotated[
    str,
    typer.Option(
        "--out", metavar="OUT", help="A folder for Parquet, a .csv or .xlsx file, or table:NAME."
    ),
]


@app.command()
@with_settings(*flags.LEARN, *flags.NEW_THEMES, *flags.INPUT, *flags.TEXT)
def learn(
    path: Input,
    out: ModelOut,
    settings: Settings,
    earlier: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn topics from a random sample."""
    if not earlier:
        settings.learn.required_topics()
    from topicscan.cli.opening import open_input
    from topicscan.cli.topic_runs import learn_into
    from topicscan.models.folder import model_target, read_model_folder
    from topicscan.models.rounds import Rounds
    from topicscan.output.writing import drafting
    from topicscan.registry import WORD_TOPIC_KINDS

    with open_input(path, settings) as source:
        start = read_model_folder(source.locate(earlier), WORD_TOPIC_KINDS) if earlier else None
        with drafting(source, [model_target(source.locate(out))], overwrite) as [draft]:
            model = learn_into(draft, source, settings, start)
        Rounds(draft.target).clear()
    print_topics(model)
    if earlier:
        print_changes(model)
    print_verdict(model, out)


@app.command()
@with_settings(
    *(*flags.METHOD, *flags.TOP, *flags.NAMES, *flags.TOKENS),
    *(*flags.INCREMENTAL, *flags.RECORD, *flags.PARSER_MODEL, *flags.INPUT),
)
def scan(
    path: Input,
    model: Model,
    out: RowsOut,
    settings: Settings,
    refined_model: Annotated[
        str | None,
        typer.Option(metavar="MODEL2", help="Also write the model that this pass gives."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Give every document its topics, in one pass."""
    from topicscan.cli.opening import open_with_model
    from topicscan.cli.sheets import write_rows_of
    from topicscan.cli.topic_runs import scan_with_refining
    from topicscan.registry import TOPIC_KINDS

    with open_with_model(path, model, TOPIC_KINDS, settings, out) as (source, opened):
        if refined_model:
            summary = scan_with_refining(source, opened, out, refined_model, settings, overwrite)
        else:
            summary = write_rows_of(source, opened, out, settings, overwrite)
    print_rows(summary, out)
    print_new_themes(summary, path, model, settings.output.record or out)


@app.command()
@with_settings(*flags.LABELS, *flags.PARSER_MODEL, *flags.INPUT)
def evaluate(
    path: Input,
    model: Model,
    settings: Settings,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="As for scan, or for classify.")
    ] = None,
) -> None:
    """Print a topic model's perplexity and diagnostics, or a classifier's accuracy, as JSON."""
    from topicscan.cli.opening import open_with_model
    from topicscan.configuration import with_flag
    from topicscan.input.source import with_labels
    from topicscan.models import evaluating
    from topicscan.output.writing import set_rejects_aside
    from topicscan.registry import KINDS

    with open_with_model(path, model, KINDS, settings) as (source, opened):
        settings = with_flag(settings, f"{opened.SECTION}.method", "--method", method)
        if label_column := opened.label_column(settings.relevance.label_column):
            source, corpus = with_labels(source, label_column, settings.relevance.labels)
        else:
            corpus = source.corpus
        set_rejects_aside(source)
        print(json.dumps(evaluating.evaluate(corpus, opened, settings.for_model(opened)), indent=2))
