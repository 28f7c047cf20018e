"""The arguments of demo and run."""

import posixpath

import typer

from topicscan.cli import flags
from topicscan.cli.flags import Input, Out, Overwrite, Settings, with_settings
from topicscan.cli.printing import print_rows, print_topics

app = typer.Typer()


@app.command()
@with_settings(*flags.LEARN)
def demo(settings: Settings, out: Out = "topicscan-demo", overwrite: Overwrite = False) -> None:
    """Find the topics in the docstrings of installed Python packages."""
    from topicscan.commands.demo import run_demo

    model, summary, corpus = run_demo(out, settings, overwrite)
    print_topics(model)
    print_rows(summary, posixpath.join(out, "mixtures"))
    print(f"The corpus is {posixpath.join(out, corpus.name)}")


@app.command()
@with_settings(*flags.LEARN, *flags.METHOD, *flags.TOP, *flags.INPUT, *flags.TEXT)
def run(location: Input, out: Out, settings: Settings, overwrite: Overwrite = False) -> None:
    """Learn topics and scan, into DIR/model and DIR/mixtures."""
    settings.learn.required_topics()
    from topicscan.commands.run import learn_and_scan
    from topicscan.commands.workspace import workspace

    with workspace(location, settings, overwrite) as work:
        model, summary = learn_and_scan(work, out)
    print_topics(model)
    print_rows(summary, posixpath.join(out, "mixtures"))
