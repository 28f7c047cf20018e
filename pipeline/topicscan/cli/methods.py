"""The commands of the other methods: classifiers, search, stemming and graph models."""

import os
from typing import Annotated, Any

import typer

from topicscan.cli import console, flags
from topicscan.cli.flags import (
    From,
    Input,
    Model,
    ModelOut,
    Out,
    Overwrite,
    RowsOut,
    Settings,
    with_settings,
)

app = typer.Typer()

_KEYWORDS, _STOP_WORDS = 20, 50
_DEPTH = flags.Flag(
    "--depth", "expand.depth", int, "N", "The most documents for each query. Default: 1000."
)


@app.command()
@with_settings(*flags.LABELS, *flags.RELEVANCE, *flags.EMBEDDING, *flags.INPUT, *flags.TEXT)
def relevance(path: Input, out: ModelOut, settings: Settings, overwrite: Overwrite = False) -> None:
    """Learn each class's topic and a classifier, from labels or from a few words for each class."""
    settings.relevance.check_one_source_of_labels()
    from topicscan import method_workflows

    model, doubted = method_workflows.relevance(path, out, settings, overwrite)
    console.print_keywords(model)
    console.print_review(model, doubted, out)


def _locate_model(path: str, settings: Settings) -> Any:
    """This starts Spark only if the model is out of Python's own reach."""
    from topicscan.input.small_files import command_locator, through_spark

    if os.path.isdir(path) or path.startswith("file:"):
        return command_locator(path, settings.spark)(path)
    return through_spark(path, settings.spark)


@app.command()
@with_settings()
def keywords(
    model: Model,
    settings: Settings,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Default: 20, or 50 with --background.")
    ] = None,
    background: Annotated[
        bool,
        typer.Option(
            "--background", help="Print only the background words, as a file for --stop-words."
        ),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the weights.")] = False,
    as_paper: Annotated[
        bool, typer.Option("--paper", help="Rank keywords by p(word | class), as the paper does.")
    ] = False,
) -> None:
    """Print each class's keywords, and the background words."""
    from topicscan.relevance.model import RelevanceModel

    if background and as_json:
        raise typer.BadParameter("give --background or --json, not both")
    opened = RelevanceModel.read(_locate_model(model, settings))
    if background:
        for word, _ in opened.background_words(top or _STOP_WORDS):
            print(console.printable(word))
    elif as_json:
        console.print_keywords_json(opened, top or _KEYWORDS, as_paper)
    else:
        console.print_keywords(opened, top or _KEYWORDS, as_paper)


@app.command()
@with_settings(*flags.CLASSIFY, *flags.SNIPPETS, *flags.INCREMENTAL, *flags.RECORD, *flags.INPUT)
def classify(
    path: Input, model: Model, out: RowsOut, settings: Settings, overwrite: Overwrite = False
) -> None:
    """Give every document its labels, in one pass."""
    from topicscan import method_workflows

    console.print_rows(method_workflows.classify(path, model, out, settings, overwrite), out)


@app.command()
@with_settings(*flags.EXPAND, _DEPTH, *flags.PARSER_MODEL, *flags.INPUT, *flags.TEXT)
def expand(
    path: Input,
    queries: Annotated[
        str, typer.Option(metavar="FILE", help="An id, a tab and a text on each line.")
    ],
    out: Annotated[
        str,
        typer.Option(metavar="DIR", help="The folder to write, or a sheet: FILE.csv or FILE.xlsx."),
    ],
    settings: Settings,
    feedback: Annotated[
        str | None, typer.Option(metavar="FILE", help="TREC qrels or a TREC run. Default: BM25.")
    ] = None,
    # Not called `model`, which would mean that the command has no text rules of its own.
    topic_model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="Also search by this model's topics."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Add words to queries by relevance feedback, and search with them."""
    from topicscan import method_workflows

    found = method_workflows.expand(path, queries, feedback, topic_model, out, settings, overwrite)
    console.print_expansions(*found, out)


@app.command()
@with_settings(*flags.STEMMER, *flags.INPUT)
def stem(
    path: Input, model: Model, out: Out, settings: Settings, overwrite: Overwrite = False
) -> None:
    """Stem every token by its context, keeping apart the words that a topic model tells apart."""
    from topicscan import method_workflows

    console.print_stems(method_workflows.stem(path, model, out, settings, overwrite), out)


@app.command()
@with_settings(
    *flags.PARSER,
    *flags.PARSER_MODEL,
    *flags.INCREMENTAL,
    *flags.INPUT,
    *flags.STOP_LISTS,
    *flags.CLEAN,
)
def parse(path: Input, out: Out, settings: Settings, overwrite: Overwrite = False) -> None:
    """Turn every document into a graph of its words, for gtrf."""
    settings.parse.required_parser()
    from topicscan import method_workflows

    console.print_rows(method_workflows.parse(path, out, settings, overwrite), out)


@app.command()
@with_settings(*flags.GTRF, *flags.WARM_START, *flags.WHERE, *flags.TEXT)
def gtrf(
    path: Annotated[str, typer.Argument(metavar="GRAPHS", help="A folder that parse wrote.")],
    out: ModelOut,
    settings: Settings,
    start: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn topics in which linked words tend to agree. A run that was stopped goes on."""
    from topicscan import method_workflows

    model = method_workflows.gtrf(path, out, settings, overwrite, start)
    console.print_topics(model)
    console.print_relations(model)
    console.print_verdict(model, out)


@app.command()
def download_stanza(
    language: Annotated[str, typer.Option(metavar="CODE")] = "en",
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Default: ~/stanza_resources.")
    ] = None,
) -> None:
    """Download the models that --parser stanza needs for a language."""
    from topicscan.gtrf.fit import download_stanza_models

    print(f"Stanza's models for {language!r} are in {download_stanza_models(language, out)}")
