"""The arguments of parse, gtrf and download-stanza."""

from typing import Annotated

import typer

from topicscan.cli import flags, printing
from topicscan.cli.flags import From, Input, ModelOut, Out, Overwrite, Settings, with_settings

app = typer.Typer()


@app.command()
@with_settings(
    *flags.PARSER, *flags.PARSER_MODEL, *flags.INCREMENTAL, *flags.INPUT, *flags.STOP_LISTS
)
def parse(location: Input, out: Out, settings: Settings, overwrite: Overwrite = False) -> None:
    """Turn every document into a graph of its words, for gtrf."""
    settings = settings.for_parser(settings.parse.required_parser())
    from topicscan.commands.graphs import parse_corpus
    from topicscan.commands.workspace import workspace

    with workspace(location, settings, overwrite) as work:
        printing.print_rows(parse_corpus(work, out), out)


@app.command()
@with_settings(*flags.GTRF, *flags.WARM_START, *flags.WHERE, *flags.TEXT)
def gtrf(
    location: Annotated[str, typer.Argument(metavar="GRAPHS", help="A folder that parse wrote.")],
    out: ModelOut,
    settings: Settings,
    start: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn topics in which linked words tend to agree. A run that was stopped goes on."""
    if not start:
        settings.learn.required_topics()
    from topicscan.commands.graphs import learn_gtrf
    from topicscan.commands.workspace import workspace

    with workspace(location, settings, overwrite) as work:
        model = learn_gtrf(work, out, start)
    printing.print_topics(model)
    printing.print_relations(model)


@app.command()
def download_stanza(
    language: Annotated[str, typer.Option(metavar="CODE")] = "en",
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Default: ~/stanza_resources.")
    ] = None,
) -> None:
    """Download the models that --parser stanza needs for a language."""
    from topicscan.gtrf.download import download_stanza_models

    print(f"Stanza's models for {language!r} are in {download_stanza_models(language, out)}")
