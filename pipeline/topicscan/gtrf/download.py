"""Download Stanza's models, for the only command that goes to the network by itself."""

from pathlib import Path

from topicscan_udfs.errors import InputError
from topicscan_udfs.gtrf.parsing.parsers import lacking_extra
from topicscan_udfs.gtrf.parsing.stanza_parser import PROCESSORS, model_folder


def download_stanza_models(language: str, out: str | None) -> Path:
    if fault := lacking_extra("stanza"):
        raise InputError(fault)
    import stanza

    folder = model_folder(out)
    try:
        stanza.download(language, str(folder), processors=PROCESSORS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot download Stanza's models for {language!r}: {error}") from None
    return folder
