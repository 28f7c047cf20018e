"""What `scan` and `classify` write: a sheet if --out is named like one, and otherwise its rows."""

from topicscan.cli.opening import apply_model
from topicscan.engine.facts import Summary
from topicscan.engine.progress import log
from topicscan.input.source import Source
from topicscan.models.base import Model
from topicscan.output.sheets.files import is_sheet
from topicscan.output.sheets.saving import save_sheet
from topicscan.settings import Settings
from topicscan_udfs.errors import InputError


def refuse_for_sheet(flag: str, out: str) -> InputError:
    return InputError(
        f"{flag} needs a Parquet output, and {out} would be a sheet. Leave it out, or give --out "
        "a name that does not end in .csv or .xlsx."
    )


def write_rows_of(
    source: Source, model: Model, out: str, settings: Settings, overwrite: bool
) -> Summary:
    if not is_sheet(out):
        return apply_model(source, model, out, settings, overwrite)
    options = settings.for_model(model)
    if settings.output.incremental:
        raise refuse_for_sheet("--incremental", out)
    if getattr(options.own, "token_topics", False):
        raise refuse_for_sheet("--token-topics", out)
    if "top" in options.own.model_fields_set and options.own.top != 2:
        log.warning("A sheet has the two best of each row, so --top is not used.")
    return save_sheet(source, model.sheet(options), source.locate(out), overwrite)
