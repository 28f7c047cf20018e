"""The arguments of demo, run and report."""

import posixpath
from typing import Annotated

import typer

from topicscan.cli import flags
from topicscan.cli.flags import Input, Model, Out, Overwrite, Settings, with_settings
from topicscan.cli.printing import print_rows, print_topics

app = typer.Typer()


@app.command()
@with_settings(*flags.LEARN)
def demo(settings: Settings, out: Out = "topicscan-demo", overwrite: Overwrite = False) -> None:
    """Find the topics in the docstrings of installed Python packages."""
    from topicscan.cli.docstrings import run_demo

    model, summary, corpus = run_demo(out, settings, overwrite)
    print_topics(model)
    print_rows(summary, posixpath.join(out, "mixtures"))
    print(f"The corpus is {posixpath.join(out, corpus.name)}")
    print(f"The report is {posixpath.join(out, 'report.html')}")


@app.command()
@with_settings(*flags.LEARN, *flags.METHOD, *flags.TOP, *flags.INPUT, *flags.TEXT, *flags.REPORT)
def run(location: Input, out: Out, settings: Settings, overwrite: Overwrite = False) -> None:
    """Learn, scan and report, into DIR/model, DIR/mixtures and DIR/report.html."""
    settings.learn.required_topics()
    from topicscan.commands.run import learn_and_scan
    from topicscan.commands.workspace import workspace

    with workspace(location, settings, overwrite) as work:
        model, summary = learn_and_scan(work, out)
    print_topics(model)
    print_rows(summary, posixpath.join(out, "mixtures"))
    print(f"The report is {posixpath.join(out, 'report.html')}")


@app.command()
@with_settings(*flags.REPORT, *flags.PARSER_MODEL, *flags.INPUT)
def report(
    model: Model,
    out: Annotated[
        str,
        typer.Option(metavar="FILE", help=".html, or .csv for the table, or .npz for pyLDAvis."),
    ],
    settings: Settings,
    location: Annotated[
        str | None, typer.Argument(metavar="INPUT", help="The corpus, for examples and trends.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model's report: one HTML file that works offline."""
    from topicscan.commands.report import report_corpus, report_model

    if location is None:
        report_model(model, out, settings, overwrite)
    else:
        report_corpus(location, model, out, settings, overwrite)
    print(f"Wrote {out}")
