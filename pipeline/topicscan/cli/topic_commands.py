"""The arguments of learn, scan and evaluate."""

import json
from typing import Annotated

import typer

from topicscan.cli import flags
from topicscan.cli.flags import (
    From,
    Input,
    Model,
    ModelOut,
    Out,
    Overwrite,
    Settings,
    with_settings,
)
from topicscan.cli.printing import print_changes, print_rows, print_topics

app = typer.Typer()


@app.command()
@with_settings(*flags.LEARN, *flags.INPUT, *flags.TEXT)
def learn(
    location: Input,
    out: ModelOut,
    settings: Settings,
    earlier: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn topics from a random sample."""
    if not earlier:
        settings.learn.required_topics()
    from topicscan.commands.topics import learn_model
    from topicscan.commands.workspace import workspace

    with workspace(location, settings, overwrite) as work:
        model = learn_model(work, out, earlier)
    print_topics(model)
    if earlier:
        print_changes(model)


@app.command()
@with_settings(
    *flags.METHOD, *flags.TOP, *flags.TOKENS, *flags.INCREMENTAL, *flags.PARSER_MODEL, *flags.INPUT
)
def scan(
    location: Input,
    model: Model,
    out: Out,
    settings: Settings,
    refined_model: Annotated[
        str | None,
        typer.Option(metavar="MODEL2", help="Also write the model that this pass gives."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Give every document its topics, in one pass."""
    from topicscan.commands.topics import scan_corpus
    from topicscan.commands.workspace import workspace

    with workspace(location, settings, overwrite) as work:
        print_rows(scan_corpus(work, model, out, refined_model), out)


@app.command()
@with_settings(*flags.LABELS, *flags.PARSER_MODEL, *flags.INPUT)
def evaluate(
    location: Input,
    model: Model,
    settings: Settings,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="As for scan, or for classify.")
    ] = None,
) -> None:
    """Print a topic model's perplexity and diagnostics, or a classifier's accuracy, as JSON."""
    from topicscan.commands.evaluate import evaluate_model
    from topicscan.commands.workspace import workspace

    with workspace(location, settings) as work:
        print(json.dumps(evaluate_model(work, model, method), indent=2))
