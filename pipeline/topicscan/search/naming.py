"""What a search calls a document."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus, column
from topicscan.engine.faults import refuse
from topicscan_udfs.engine.statuses import TEXT

_BEFORE_HASH = "\x00"  # It sorts first, so keys are in the order of their names.


def document_name(corpus: Corpus) -> Column:
    """The id as a TREC file can hold it: with its white space percent-encoded."""
    name = column(corpus.copied[0]).cast("string")
    for space in " \t\n\r":
        name = F.replace(name, F.lit(space), F.lit(f"%{ord(space):02X}"))
    return F.when(name != "", name).otherwise(
        refuse(f"{corpus.name} has a row with no id, which a run cannot name.")
    )


def document_key(corpus: Corpus) -> Column:
    """The name and a hash of the text. Rows may share an id, and only one of them be found."""
    return F.concat(document_name(corpus), F.lit(_BEFORE_HASH), F.xxhash64(TEXT).cast("string"))


def name_in(key: str) -> str:
    return key.rpartition(_BEFORE_HASH)[0]
