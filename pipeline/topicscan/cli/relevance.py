"""The commands relevance, keywords, classify and expand."""

import os
import posixpath
from dataclasses import replace
from typing import Annotated, Any

import typer

from topicscan.cli import flags, printing
from topicscan.cli.flags import Input, Model, ModelOut, Overwrite, Settings, with_settings
from topicscan.cli.topics import RowsOut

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
    from topicscan.cli.opening import open_input, write_model
    from topicscan.input.source import with_labels
    from topicscan.models.folder import model_target
    from topicscan.output.writing import drafting, set_rejects_aside
    from topicscan.relevance.learning import learn_relevance
    from topicscan.relevance.review import DOCUMENTS, write_review
    from topicscan.relevance.wrong_labels import WRONG_LABELS

    options = settings.relevance
    with open_input(path, settings) as source:
        if settings.embedding.column:
            source = replace(source, embedding_column=settings.embedding.column)
        if options.label_column:
            source, corpus = with_labels(source, options.label_column, options.labels)
        else:
            corpus = source.corpus
        with drafting(source, [model_target(source.locate(out))], overwrite) as [draft]:
            set_rejects_aside(source, draft)
            own = options, settings.text, settings.learn, settings.seed or 0
            model, review = learn_relevance(corpus, *own, source.small_files, settings.embedding)
            draft.rescue = model.write
            doubted = write_review(review, draft)
            write_model(model, settings, draft)
    printing.print_keywords(model)
    print(f"Each labelled document's shares are in {posixpath.join(out, DOCUMENTS)}")
    if model.labels_were_given:
        print(f"{doubted:,} likely wrong labels are in {posixpath.join(out, WRONG_LABELS)}")


def _locate_model(path: str, settings: Settings) -> Any:
    """This starts Spark only if the model is out of Python's own reach."""
    from topicscan.engine.reach import command_locator, through_spark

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
            print(printing.printable(word))
    elif as_json:
        printing.print_keywords_json(opened, top or _KEYWORDS, as_paper)
    else:
        printing.print_keywords(opened, top or _KEYWORDS, as_paper)


@app.command()
@with_settings(*flags.CLASSIFY, *flags.INCREMENTAL, *flags.RECORD, *flags.INPUT)
def classify(
    path: Input, model: Model, out: RowsOut, settings: Settings, overwrite: Overwrite = False
) -> None:
    """Give every document its labels, in one pass."""
    from topicscan.cli.opening import open_with_model
    from topicscan.cli.sheets import write_rows_of
    from topicscan.relevance.model import RelevanceModel

    with open_with_model(path, model, [RelevanceModel], settings, out) as (source, opened):
        printing.print_rows(write_rows_of(source, opened, out, settings, overwrite), out)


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
    from topicscan.cli.expanding import expand_and_write

    expand_and_write(path, queries, feedback, topic_model, out, settings, overwrite)
