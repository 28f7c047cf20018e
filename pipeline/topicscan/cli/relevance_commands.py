"""The arguments of relevance, keywords, classify, expand and stem."""

import posixpath
from typing import Annotated

import typer

from topicscan.cli import flags, printing
from topicscan.cli.flags import Input, Model, ModelOut, Out, Overwrite, Settings, with_settings

app = typer.Typer()

_KEYWORDS, _STOP_WORDS = 20, 50


@app.command()
@with_settings(*flags.LABELS, *flags.RELEVANCE, *flags.INPUT, *flags.TEXT)
def relevance(
    location: Input, out: ModelOut, settings: Settings, overwrite: Overwrite = False
) -> None:
    """Learn each class's topic and a classifier, from labels or from a few words for each class."""
    settings.relevance.check_one_source_of_labels()
    from topicscan.commands.relevance import DOCUMENTS, learn_relevance
    from topicscan.commands.workspace import workspace
    from topicscan.relevance.wrong_labels import WRONG_LABELS

    with workspace(location, settings, overwrite) as work:
        model, doubted = learn_relevance(work, out)
    printing.print_keywords(model)
    print(f"Each labelled document's shares are in {posixpath.join(out, DOCUMENTS)}")
    print(f"{doubted:,} likely wrong labels are in {posixpath.join(out, WRONG_LABELS)}")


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
) -> None:
    """Print each class's keywords, and the background words."""
    from topicscan.commands.keywords import open_relevance

    if background and as_json:
        raise typer.BadParameter("give --background or --json, not both")
    opened = open_relevance(model, settings)
    if background:
        for word, _ in opened.background_words(top or _STOP_WORDS):
            print(printing.printable(word))
    elif as_json:
        printing.print_keywords_json(opened, top or _KEYWORDS)
    else:
        printing.print_keywords(opened, top or _KEYWORDS)


@app.command()
@with_settings(*flags.CLASSIFY, *flags.INCREMENTAL, *flags.INPUT)
def classify(
    location: Input, model: Model, out: Out, settings: Settings, overwrite: Overwrite = False
) -> None:
    """Give every document its labels, in one pass."""
    from topicscan.commands.relevance import classify_corpus
    from topicscan.commands.workspace import workspace

    with workspace(location, settings, overwrite) as work:
        printing.print_rows(classify_corpus(work, model, out), out)


@app.command()
@with_settings(*flags.EXPAND, *flags.INPUT, *flags.TEXT)
def expand(
    location: Input,
    queries: Annotated[
        str, typer.Option(metavar="FILE", help="An id, a tab and a text on each line.")
    ],
    out: Out,
    settings: Settings,
    feedback: Annotated[
        str | None, typer.Option(metavar="FILE", help="TREC qrels or a TREC run. Default: BM25.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Add words to queries by relevance feedback, and search with them."""
    from topicscan.commands.expand import expand_queries
    from topicscan.commands.workspace import workspace

    with workspace(location, settings, overwrite) as work:
        printing.print_expansions(expand_queries(work, queries, feedback, out), out)


@app.command()
@with_settings(*flags.STEMMER, *flags.INPUT)
def stem(
    location: Input, model: Model, out: Out, settings: Settings, overwrite: Overwrite = False
) -> None:
    """Stem every token by its context, keeping apart the words that a topic model tells apart."""
    from topicscan.commands.stem import CLASSES, stem_corpus
    from topicscan.commands.workspace import workspace

    with workspace(location, settings, overwrite) as work:
        summary = stem_corpus(work, model, out)
    printing.print_rows(summary, out)
    print(
        f"{summary['classes']:,} classes became {summary['subclasses']:,}: "
        f"see {posixpath.join(out, CLASSES)}"
    )
