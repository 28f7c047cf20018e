"""The commands demo, run and report."""

import posixpath
import sys
from typing import Annotated

import typer

from topicscan.cli import flags
from topicscan.cli.flags import Input, Model, Out, Overwrite, Settings, with_settings
from topicscan.cli.invocation import invocation
from topicscan.cli.printing import print_rows, print_topics, print_verdict, printable
from topicscan_udfs.errors import InputError

app = typer.Typer()

_DEMO_TOPICS = 20


def _end_with_report(out: str, failure: str | None) -> None:
    if failure:
        print(f"Error: {printable(failure)}", file=sys.stderr)
        raise typer.Exit(1)
    print(f"The report is {posixpath.join(out, 'report.html')}")


@app.command()
@with_settings(*flags.LEARN)
def demo(settings: Settings, out: Out = "topicscan-demo", overwrite: Overwrite = False) -> None:
    """Find the topics in the docstrings of installed Python packages."""
    from topicscan.cli.docstrings import write_docstrings
    from topicscan.cli.opening import open_input
    from topicscan.cli.topic_runs import learn_and_scan, run_targets
    from topicscan.engine.reach import command_locator
    from topicscan.output.publishing import check_early

    for target in run_targets(folder := command_locator("", settings.spark)(out)):
        check_early(target, overwrite)
    corpus = write_docstrings(folder)  # It stays beside the results, to try other commands on.
    settings = settings.but(
        learn=settings.learn.with_defaults(topics=_DEMO_TOPICS),
        input=settings.input.with_defaults(keep=["package"]),
        report=settings.report.with_defaults(by=["package"]),
    )
    asked = invocation(posixpath.join(out, corpus.name), posixpath.join(out, "model"), settings)
    with open_input(corpus.uri, settings) as source:
        model, summary, failure = learn_and_scan(source, folder.uri, settings, overwrite, asked)
    print_topics(model)
    print_verdict(model, posixpath.join(out, "model"))
    print()
    print_rows(summary, posixpath.join(out, "mixtures"))
    print(f"The corpus is {posixpath.join(out, corpus.name)}")
    _end_with_report(out, failure)


@app.command()
@with_settings(
    *flags.LEARN, *flags.METHOD, *flags.TOP, *flags.NAMES, *flags.INPUT, *flags.TEXT, *flags.REPORT
)
def run(
    path: Input,
    out: Out,
    settings: Settings,
    export: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write the rows as .csv or .xlsx.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn, scan and report, into DIR/model, DIR/mixtures and DIR/report.html."""
    settings.learn.required_topics()
    from topicscan.cli.opening import open_input
    from topicscan.cli.topic_runs import learn_and_scan, learn_scan_and_export
    from topicscan.output.sheets.files import is_sheet

    if export is not None and not is_sheet(export):
        raise InputError(f"--export needs a name that ends in .csv or .xlsx, not {export!r}.")
    asked = invocation(path, posixpath.join(out, "model"), settings)
    with open_input(path, settings) as source:
        if export:
            model, summary, failure = learn_scan_and_export(
                source, out, export, settings, overwrite, asked
            )
        else:
            model, summary, failure = learn_and_scan(source, out, settings, overwrite, asked)
    print_topics(model)
    print_verdict(model, posixpath.join(out, "model"))
    print()
    print_rows(summary, posixpath.join(out, "mixtures"))
    if export:
        print(f"The sheet is {export}")
    _end_with_report(out, failure)


@app.command()
@with_settings(*flags.REPORT, *flags.PARSER_MODEL, *flags.INPUT)
def report(
    model: Model,
    out: Annotated[
        str,
        typer.Option(metavar="FILE", help=".html, or .csv for the table, or .npz for pyLDAvis."),
    ],
    settings: Settings,
    path: Annotated[
        str | None, typer.Argument(metavar="INPUT", help="The corpus, for examples and trends.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model's report: one HTML file that works offline."""
    if path is None:
        _report_on_model(model, out, settings, overwrite)
    else:
        _report_on_input(path, model, out, settings, overwrite)
    print(f"Wrote {out}")


def _report_on_model(model_path: str, out: str, settings: Settings, overwrite: bool) -> None:
    """With local paths, this imports no Spark and starts none."""
    from topicscan.engine.reach import command_locator
    from topicscan.output.publishing import publishing
    from topicscan.registry import read_model
    from topicscan.report.files import format_of, report_target
    from topicscan.report.rendering import check_outside, render
    from topicscan.report.replacing import warn_of_losses

    locate = command_locator(model_path, settings.spark)
    kind, file, folder = format_of(out), locate(out), locate(model_path)
    if settings.report.columns or settings.report.time_step:
        raise InputError(
            "--time-column, --time-step and --by need INPUT, the corpus that has the columns."
        )
    model = read_model(folder)
    check_outside(folder, file)
    with publishing([report_target(file)], [], overwrite) as [draft]:
        asked = invocation(None, model_path, settings)
        draft.folder.write(render(kind, model, None, model.wrong_labels(folder), asked))
        warn_of_losses(file, has_input=False, has_trends=False)


def _report_on_input(
    path: str, model_path: str, out: str, settings: Settings, overwrite: bool
) -> None:
    from topicscan.cli.opening import open_with_model
    from topicscan.output.writing import drafting
    from topicscan.registry import KINDS
    from topicscan.report.files import format_of, report_target
    from topicscan.report.from_input import for_report, report_on
    from topicscan.report.rendering import check_outside
    from topicscan.report.replacing import warn_of_losses

    kind, options = format_of(out), settings.report
    with open_with_model(path, model_path, KINDS, settings) as (source, model):
        check_outside(folder := source.locate(model_path), file := source.locate(out))
        source, wrong = for_report(source, options), model.wrong_labels(folder)
        with drafting(source, [report_target(file)], overwrite) as [draft]:
            scan, asked = settings.for_model(model), invocation(path, model_path, settings)
            draft.folder.write(report_on(source, kind, model, wrong, scan, options, asked))
            warn_of_losses(file, has_input=True, has_trends=bool(options.columns))
