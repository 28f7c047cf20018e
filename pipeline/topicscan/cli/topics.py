"""The commands for topic models. Each parses its flags, calls a workflow and shows the result."""

import json
import re
from typing import Annotated

import typer

from topicscan.cli import console, flags
from topicscan.cli.flags import (
    REMOTE_HELP,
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
from topicscan_udfs.errors import InputError

app = typer.Typer()


@app.command()
@with_settings(*flags.LEARN)
def demo(settings: Settings, out: Out = "topicscan-demo", overwrite: Overwrite = False) -> None:
    """Find the topics in the docstrings of installed Python packages."""
    from topicscan import workflows
    from topicscan.cli.demo import prepare_demo

    corpus, settings = prepare_demo(out, settings, overwrite)
    run = workflows.run(corpus, out, settings, overwrite)
    console.print_run(run, out, f"The corpus is {corpus}")


@app.command()
@with_settings(
    *(*flags.LEARN, *flags.TEACH, *flags.METHOD, *flags.TOP, *flags.NAMES),
    *(*flags.INPUT, *flags.TEXT, *flags.REPORT),
)
def run(
    path: Input,
    out: Out,
    settings: Settings,
    export: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write the rows as .csv or .xlsx.")
    ] = None,
    earlier: From = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn, scan and report, into DIR/model, DIR/mixtures and DIR/report.html."""
    from topicscan import workflows

    done = workflows.run(path, out, settings, overwrite, export, earlier)
    console.print_run(done, out, export and f"The sheet is {export}")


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
    from topicscan import workflows

    console.print_answers(workflows.report(path, model, out, settings, overwrite))
    print(f"Wrote {out}")


@app.command()
@with_settings(*flags.LEARN, *flags.TEACH, *flags.NEW_THEMES, *flags.INPUT, *flags.TEXT)
def learn(
    path: Input,
    out: ModelOut,
    settings: Settings,
    earlier: From = None,
    edits: Annotated[
        str | None, typer.Option(metavar="FILE", help="With --from, apply what a report saved.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn topics from a random sample."""
    from topicscan import workflows

    model = workflows.learn(path, out, settings, overwrite, earlier, edits)
    console.print_topics(model)
    if model.provenance.changes:
        console.print_changes(model)
    console.print_verdict(model, out)


@app.command()
@with_settings(
    *(*flags.METHOD, *flags.TOP, *flags.NAMES, *flags.TOKENS, *flags.SNIPPETS),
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
    from topicscan import workflows

    summary = workflows.scan(path, model, out, settings, overwrite, refined_model)
    console.print_rows(summary, out)
    console.print_alerts(summary, path, model, settings.output.record or out)


@app.command()
@with_settings(*flags.CHECKED, *flags.PARSER_MODEL, *flags.INPUT)
def check(
    path: Input,
    model: Model,
    settings: Settings,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help=".xlsx or .csv: the rows, or with --checked, the counts."
        ),
    ] = None,
    rows: Annotated[int, typer.Option(metavar="N", help="How many rows to draw.")] = 200,
    overwrite: Overwrite = False,
) -> None:
    """Draw rows to read. Given those back, print the accuracy and corrected counts."""
    from topicscan import workflows

    if settings.report.checked:
        console.print_checked(workflows.check(path, model, out, settings, overwrite), out)
    elif out:
        console.print_drawn(workflows.draw(path, model, out, settings, rows, overwrite), out)
    else:
        raise InputError(
            "Give --out to draw rows into a sheet, or --checked with one that is filled in."
        )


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
    from topicscan import workflows

    print(json.dumps(workflows.evaluate(path, model, settings, method), indent=2))


Repeated = list[str] | None
_NUMBER = r"\s*[0-9]{1,9}\s*"


def _numbers(flag: str, text: str) -> list[int]:
    if not re.fullmatch(rf"{_NUMBER}(,{_NUMBER})*", text):
        raise InputError(f"{flag} takes topics' numbers, such as 1,4,7, not {text!r}.")
    return [*map(int, text.split(","))]


def _names(assignments: list[str]) -> dict[int, str]:
    names: dict[int, str] = {}
    for assignment in assignments:
        number, equals, name = assignment.partition("=")
        if not (equals and re.fullmatch(_NUMBER, number)):
            raise InputError(
                f"--name takes a number and a name, as in 1=Delays, not {assignment!r}."
            )
        if names.setdefault(int(number), name) != name:
            raise InputError(f"--name gives topic {int(number)} two names.")
    return names


@app.command()
def edit(
    model: Model,
    out: ModelOut,
    merge: Annotated[
        Repeated, typer.Option(metavar="1,4,7", help="Make these topics one. Repeatable.")
    ] = None,
    drop: Annotated[
        Repeated, typer.Option(metavar="N", help="Leave this topic out. Repeatable.")
    ] = None,
    name: Annotated[
        Repeated, typer.Option(metavar="N=NAME", help="Name a topic. Repeatable.")
    ] = None,
    reduce: Annotated[
        int | None, typer.Option(metavar="K", help="Merge the nearest topics until K are left.")
    ] = None,
    edits: Annotated[
        str | None, typer.Option(metavar="FILE", help="Apply the edits that a report saved.")
    ] = None,
    name_with: Annotated[
        str | None,
        typer.Option(
            metavar="LLM", help="Send each topic's words to this model at OPENAI_BASE_URL, to name."
        ),
    ] = None,
    show_rows: Annotated[
        str | None,
        typer.Option(metavar="INPUT", help="Also send the LLM a few of each topic's rows."),
    ] = None,
    text_column: Annotated[
        Repeated, typer.Option(metavar="NAME", help="Of --show-rows. Default: as in learning.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.1, max=3600, help="For each LLM's answer.")
    ] = 60,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the model's last edit.")] = False,
    overwrite: Overwrite = False,
    remote: Annotated[str | None, typer.Option(metavar="URL", help=REMOTE_HELP)] = None,
) -> None:
    """Merge, drop and name topics. The numbers are those of the model that you give."""
    from topicscan import workflows
    from topicscan.topics.edits import Changes, EditRequest

    merges = [_numbers("--merge", each) for each in merge or ()]
    drops = [topic for each in drop or () for topic in _numbers("--drop", each)]
    changes = Changes(merges, drops, _names(name or []), reduce)
    request = EditRequest(changes, llm=name_with, undo=undo, timeout=timeout)
    if show_rows:
        request = workflows.with_rows(request, show_rows, model, text_column, remote)
    console.print_edit(*workflows.edit(model, out, request, overwrite, edits, remote))
    print(f"Wrote {out}")
