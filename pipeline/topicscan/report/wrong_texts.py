"""Give each likely wrong label the opening of its own document's text, and of no other's."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus
from topicscan.engine.progress import log
from topicscan.models.content import WrongLabels, clipped
from topicscan.relevance.review import text_hash
from topicscan.relevance.wrong_labels import ORIGIN, Origin, last_name
from topicscan.report.notes import short_id
from topicscan_udfs.engine.statuses import TEXT

_OPENING_CHARACTERS = 240


def _openings(corpus: Corpus, key: Column, wanted: list[str] | list[int]) -> dict[object, str]:
    """By the key. A key that several texts have gets none."""
    text = F.concat_ws(" ", TEXT) if corpus.ready_tokens else F.col(TEXT)
    opening = F.substring(text, 1, _OPENING_CHARACTERS + 1)
    found = (
        corpus.frame.select(key.alias("key"), opening.alias("opening"))
        .where(F.col("key").isin(*wanted))
        .groupBy("key")
        .agg(F.min("opening"), F.max("opening"))
        .collect()
    )
    return {
        each: clipped(least, _OPENING_CHARACTERS) for each, least, most in found if least == most
    }


def _by_hash(corpus: Corpus, wrong: WrongLabels) -> list[str | None]:
    """A text is found even if its row has moved, and so has another derived id."""
    hashes = [row[ORIGIN].text_hash for row in wrong.rows]
    texts = [*map(_openings(corpus, text_hash(), hashes).get, hashes)]
    if lacking := texts.count(None):
        log.warning(
            "%s lacks the texts of %d likely wrong label(s), as they were when the model was "
            "learnt, so the report does not quote them.",
            *(corpus.name, lacking),
        )
    return texts


def _by_id(corpus: Corpus, wrong: WrongLabels, derived_ids: bool) -> list[str | None]:
    """For a model without hashes. An id stands for one text only in the input that gave it."""
    origin: Origin = wrong.rows[0][ORIGIN]
    same_ids = (origin.input_name, origin.id_column) == (last_name(corpus.name), corpus.copied[0])
    if derived_ids or not same_ids:
        log.warning(
            "The model is too old to tell whether an id of %s still stands for the same text, so "
            "the report quotes none beside the wrong labels. Run `topicscan relevance` again.",
            corpus.name,
        )
        return [None] * len(wrong.rows)
    ids = [row["id"] for row in wrong.rows]
    return [*map(_openings(corpus, short_id(corpus), ids).get, ids)]


def with_texts(corpus: Corpus, wrong: WrongLabels, derived_ids: bool) -> WrongLabels:
    """Each row gains `text`, which is None unless the corpus has the text that was labelled."""
    if not wrong.rows:
        return wrong
    has_hashes = wrong.rows[0][ORIGIN].text_hash is not None
    texts = _by_hash(corpus, wrong) if has_hashes else _by_id(corpus, wrong, derived_ids)
    rows = [row | {"text": text} for row, text in zip(wrong.rows, texts, strict=True)]
    return wrong._replace(rows=rows)
