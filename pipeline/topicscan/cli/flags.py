"""Arguments that the commands share, and the flags that stand for settings."""

import inspect
from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperGroup

from topicscan.spark.progress import log

_INPUT, _TEXT, _RUN = "Input", "Text", "Run"

Input = Annotated[str, typer.Argument(metavar="INPUT", help="A file, folder, glob or table:NAME.")]
Model = Annotated[str, typer.Option("--model", metavar="MODEL", help="A model's folder.")]
Out = Annotated[str, typer.Option("--out", metavar="DIR", help="The folder to write.")]
RowsOut = Annotated[
    str,
    typer.Option(
        "--out", metavar="OUT", help="A folder for Parquet, a .csv or .xlsx file, or table:NAME."
    ),
]
ModelOut = Annotated[
    str, typer.Option("--out", metavar="MODEL", help="The model's folder, to write.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what an earlier run wrote.")]
From = Annotated[
    str | None, typer.Option("--from", metavar="MODEL", help="Start from this model's topics.")
]
Settings = Any  # The class itself would bring pydantic into --help.


class Flag(NamedTuple):
    """A flag that stands for a setting."""

    name: str
    key: str | None  # the setting
    kind: Any
    metavar: str | None
    help: str
    panel: str | None = None

    @property
    def parameter(self) -> inspect.Parameter:
        option = typer.Option(
            self.name,
            metavar=self.metavar,
            help=self.help,
            rich_help_panel=self.panel,
            show_default=False,
        )
        return inspect.Parameter(
            self.name.partition("/")[0].lstrip("-").replace("-", "_"),
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[self.kind | None, option],
        )


REMOTE_HELP = "A Spark Connect server, as sc://HOST:PORT. Default: SPARK_REMOTE."
RUN = (
    Flag("--config", None, str, "FILE", "A TOML file of settings.", _RUN),
    Flag(
        "--set",
        None,
        list[str],
        "KEY=VALUE",
        "Any setting, as section.key=value. Repeatable.",
        _RUN,
    ),
    Flag("--master", "spark.master", str, "URL", "Spark's master. Default: all local cores.", _RUN),
    Flag("--remote", "spark.remote", str, "URL", REMOTE_HELP, _RUN),
    Flag("--seed", "seed", int, "N", "Default: 0 to learn, and the model's own to apply it.", _RUN),
    Flag(
        "--run-id", "run_id", str, "TEXT", "Recorded in the result, for a scheduler to check.", _RUN
    ),
)
WHERE = (
    Flag(
        "--where",
        "input.where",
        list[str],
        "SQL",
        "Use only the rows that match. Repeatable.",
        _INPUT,
    ),
)
INPUT = (
    Flag(
        "--id-column", "input.id_column", str, "NAME", "Default: id, or else derived ids.", _INPUT
    ),
    Flag(
        "--text-column",
        "input.text_column",
        list[str],
        "NAME",
        "Repeat it to join several. A nested field is a.b.c. Default: text.",
        _INPUT,
    ),
    Flag(
        "--lists",
        "input.lists",
        str,
        "KIND",
        "What lists of strings hold: passages or tokens. Default: found from the first rows.",
        _INPUT,
    ),
    *WHERE,
    Flag(
        "--keep",
        "input.keep",
        list[str],
        "COLUMN",
        "Copy a column to the output. Repeatable.",
        _INPUT,
    ),
    Flag(
        "--format",
        "input.format",
        str,
        "NAME",
        "parquet, jsonl, csv, tsv, xlsx, txt or conllu. Default: by file name.",
        _INPUT,
    ),
    Flag("--encoding", "input.encoding", str, "NAME", "Of text files. Default: utf-8.", _INPUT),
    Flag(
        "--separator",
        "input.separator",
        str,
        "CHAR",
        "Of CSV files. Default: the header's.",
        _INPUT,
    ),
    Flag(
        "--escape",
        "input.escape",
        str,
        "NAME",
        'backslash, for CSV that has \\" for a quote.',
        _INPUT,
    ),
    Flag(
        "--header-rows",
        "input.header_rows",
        int,
        "N",
        "Of CSV files and sheets. With 0, the columns are 1, 2, 3 and so on. Default: found.",
        _INPUT,
    ),
    Flag(
        "--sheet",
        "input.sheet",
        list[str],
        "NAME",
        "Of a workbook. Repeatable, or '*' for all. Default: the one with the text column.",
        _INPUT,
    ),
    Flag("--max-rejects", "input.max_rejects", int, "N", "Set up to N broken rows aside.", _INPUT),
)
INCREMENTAL = (
    Flag("--incremental", "output.incremental", bool, None, "Read only what is new or changed."),
    Flag("--prune", "output.prune", bool, None, "Also remove the rows whose input is gone."),
)
RECORD = (
    Flag("--record", "output.record", str, "DIR", "With --out table:NAME, a folder for _run.json."),
)
STOP_LISTS = (
    Flag(
        "--language",
        "text.language",
        list[str],
        "CODE",
        "A stop list, or none. Repeatable. Default: found from the sample.",
        _TEXT,
    ),
    Flag(
        "--stop-words", "text.stop_words", list[str], "FILE", "More stop words. Repeatable.", _TEXT
    ),
)
CLEAN = (
    Flag(
        "--clean/--no-clean",
        "text.clean",
        bool,
        None,
        "Skip markup, links, stack traces and boilerplate. Default: yes.",
        _TEXT,
    ),
)
TEXT = (
    *STOP_LISTS,
    *CLEAN,
    Flag(
        "--stem/--no-stem",
        "text.stem",
        bool,
        None,
        "Merge the forms of a word. Default: only to search.",
        _TEXT,
    ),
)
WARM_START = (
    Flag("--topics", "learn.topics", str, "K", "A number, a list to try, or auto (the default)."),
    Flag(
        "--seed-words", "learn.seed_words", str, "FILE", "A codebook: lines of `name: description`."
    ),
    Flag("--compress", "learn.compress", bool, None, "Summarise all documents, and not sample."),
    Flag(
        "--sample-docs",
        "learn.sample_docs",
        int,
        "N",
        "The most documents to learn from. Default: 200000.",
    ),
    Flag("--sweeps", "learn.sweeps", int, "N", "LDA's sweeps over the sample. Default: 300."),
)
EMBEDDING = (
    Flag(
        "--encoder",
        "embedding.encoder",
        str,
        "NAME",
        "A sentence-transformers model or its folder, to run on the sample.",
    ),
    Flag("--embedding-column", "embedding.column", str, "NAME", "Embeddings that you have."),
)
LEARN = (
    *WARM_START,
    Flag("--learner", "learn.learner", str, "NAME", "themes, lda or auto (the default)."),
    Flag("--passes", "learn.passes", int, "N", "Then learn from all of INPUT, up to N times."),
    Flag("--sentences", "learn.sentences", bool, None, "Let a document mention several themes."),
    *EMBEDDING,
    Flag("--phrases", "text.phrases", bool, None, 'Join words like "interest rate".', _TEXT),
)
TEACH = (
    Flag("--examples", "learn.examples", str, "FILE", "A check sheet, or any texts with names."),
    Flag(
        "--split",
        "learn.split",
        list[str],
        "N[=K]",
        "With --from, open a topic into parts. Repeatable.",
    ),
)
NEW_THEMES = (
    Flag("--new-themes", "learn.new_themes", str, "OUT", "Add those that a scan's output lists."),
)
_UNSURE = "Rows below it are unsure; 0 answers all. Default: the model's."
METHOD = (
    Flag(
        "--method", "scan.method", str, "NAME", "direct, expected or gibbs. Default: the model's."
    ),
    Flag("--min-confidence", "scan.min_confidence", float, "P", _UNSURE),
)
TOP = (Flag("--top", "scan.top", int, "N", "Write each document's N largest topics only."),)
NAMES = (Flag("--names", "scan.names", bool, None, "Also write topic_name and top_weight."),)
TOKENS = (
    Flag(
        "--token-topics", "scan.token_topics", bool, None, "Also write each word's topic and place."
    ),
)

PARSER = (Flag("--parser", "parse.parser", str, "NAME", "stanza, spacy, neighbours or conllu."),)
PARSER_MODEL = (
    Flag("--parser-model", "parse.model", str, "DIR", "The parser's model, on each executor."),
)
GTRF = (
    Flag("--coupling", "gtrf.coupling", str, "NAME", "edge (the default), global or none."),
    Flag("--lambda2", "gtrf.lambda2", float, "X", "For global: lower couples more. Default: 0.2."),
    Flag("--rounds", "gtrf.rounds", int, "N", "The most rounds of EM. Default: 30."),
)

LABELS = (
    Flag(
        "--label-column",
        "relevance.label_column",
        str,
        "NAME",
        "A string, an integer or a list. Null is unlabelled.",
    ),
    Flag(
        "--labels",
        "relevance.labels",
        str,
        "FILE",
        "Take that column from this file, joined by id.",
    ),
)
RELEVANCE = (
    Flag(
        "--class-words",
        "relevance.class_words",
        str,
        "FILE",
        "With no labels: a codebook, as for --seed-words.",
    ),
    Flag("--mode", "relevance.mode", str, "NAME", "batch (the default) or online."),
)
CLASSIFY = (
    Flag("--method", "classify.method", str, "NAME", "linear (the default) or bayes."),
    Flag("--min-confidence", "classify.min_confidence", float, "P", _UNSURE),
    Flag("--top", "classify.top", int, "N", "How many scores to write. Default: 5."),
)
EXPAND = (Flag("--mode", "expand.mode", str, "NAME", "online (the default) or batch."),)
STEMMER = (
    Flag("--language", "text.language", list[str], "CODE", "The stemmer's. Default: the model's."),
)

SNIPPETS = (
    Flag(
        "--snippets/--no-snippets",
        "report.snippets",
        bool,
        None,
        "Show documents' text, in a report or a sheet. Default: yes.",
    ),
)
CHECKED = (Flag("--checked", "report.checked", str, "FILE", "A check sheet that is filled in."),)
REPORT = (
    Flag("--time-column", "report.time_column", str, "NAME", "Show topics over time.", "Report"),
    Flag(
        "--time-format",
        "report.time_format",
        str,
        "PATTERN",
        "Such as %d/%m/%Y. Default: found from the column.",
        "Report",
    ),
    Flag(
        "--time-zone",
        "report.time_zones",
        list[str],
        "NAME=HOURS",
        "What a zone's name in the times means, such as CST=-6. Repeatable.",
        "Report",
    ),
    Flag(
        "--time-step",
        "report.time_step",
        str,
        "STEP",
        "day, week, month, quarter or year. Default: by the times.",
        "Report",
    ),
    Flag(
        "--by",
        "report.by",
        list[str],
        "NAME",
        "Show topics by this column's values. Repeatable.",
        "Report",
    ),
    Flag(
        "--score-column",
        "report.score_column",
        str,
        "NAME",
        "Stars, NPS or hours: show what goes with each topic.",
        "Report",
    ),
    *CHECKED,
    *SNIPPETS,
)

Command = Callable[..., None]

_FLAG_OF: dict[str, str] = {}  # by the setting's key


def flag_of(key: str) -> str:
    """Return a setting's flag. An item of a list, such as key[1], has the list's flag."""
    return _FLAG_OF.get(key.partition("[")[0], key)


def _warn_of_text_rules(command: str, settings: Settings, flags: tuple[Flag, ...]) -> None:
    """Warn of text settings that go unused. One file of settings may serve several commands."""
    given = {f"text.{name}" for name in settings.text.model_fields_set}
    if ignored := sorted(given - {flag.key for flag in flags}):
        log.warning(
            "%s ignores %s: a model keeps the text rules that it was learnt with.",
            *(command, ", ".join(ignored)),
        )


def _all_of(conditions: list[str]) -> str:
    return " AND ".join(f"({each})" for each in conditions) if conditions[1:] else conditions[0]


def with_settings(*flags: Flag) -> Callable[[Command], Command]:
    """Give a command these flags and RUN's. It receives them, resolved, as `settings`."""
    flags = (*flags, *RUN)
    _FLAG_OF.update({flag.key: flag.name.partition("/")[0] for flag in flags if flag.key})

    def decorate(command: Command) -> Command:
        @wraps(command)
        def call(**arguments: Any) -> None:
            from topicscan.settings import resolve_settings  # not needed for --help

            values = {flag: arguments.pop(flag.parameter.name) for flag in flags}
            given = {
                flag.key: (flag.name, value)
                for flag, value in values.items()
                if flag.key and value not in (None, [])
            }
            if "input.where" in given:
                given["input.where"] = "--where", _all_of(given["input.where"][1])
            file, assignments = (values[flag] for flag in RUN[:2])
            warn_of_repeated_keys(assignments or [])
            settings = resolve_settings(file, assignments or [], flags=given)
            if "model" in arguments:
                _warn_of_text_rules(command.__name__, settings, flags)
            command(settings=settings, **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        parameters = [*own, *(flag.parameter for flag in flags)]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call

    return decorate


class WarningOfRepeats(TyperGroup):
    """Warns of a flag that is given twice and keeps only its last value."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, arguments = super().resolve_command(ctx, args)
        if command:
            # Resilient, since the real parse comes next and reports any mistake.
            trial = command.context_class(command, resilient_parsing=True)
            *_, given = command.make_parser(trial).parse_args([*arguments])
            for option, count in Counter(given).items():
                if count > 1 and not option.multiple:
                    flag = "/".join([*option.opts, *option.secondary_opts])
                    log.warning("%s is given %d times, and only the last counts.", flag, count)
        return name, command, arguments


def warn_of_repeated_keys(assignments: list[str]) -> None:
    for key, count in Counter(each.partition("=")[0].strip() for each in assignments).items():
        if count > 1:
            log.warning("--set %s is given %d times, and only the last counts.", key, count)
