"""Choose each query's feedback documents, and fetch them from the corpus."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus
from topicscan.engine.sampling import fetch, text_size
from topicscan.engine.versions import from_arrow
from topicscan.relevance.settings import ExpandSettings
from topicscan.search.index import Ranking
from topicscan.search.naming import document_name
from topicscan.search.queries import Feedback
from topicscan_udfs.engine.statuses import MOST_DOCUMENT_BYTES, SOURCE, TEXT
from topicscan_udfs.errors import InputError

NAME = "_name"


def chosen_from(scores: Mapping[str, float], is_ranking: bool, options: ExpandSettings) -> Ranking:
    best_first = sorted(scores.items(), key=lambda hit: (-hit[1], hit[0]))
    if is_ranking:
        return dict(best_first[: options.feedback_docs])
    return dict([hit for hit in best_first if hit[1] > 0][: options.judged_docs])


def only_named(corpus: Corpus, names: Sequence[str]) -> Corpus:
    """The rows of these names, which the column NAME has."""
    wanted = from_arrow(corpus.spark, pa.table({NAME: pa.array(names, pa.string())}))
    named = corpus.frame.withColumn(NAME, document_name(corpus))
    return replace(corpus, frame=named.join(F.broadcast(wanted), NAME))


def feedback_texts(corpus: Corpus, feedback: Feedback, chosen: Sequence[Ranking]) -> pa.Table:
    """The chosen documents, once every document of the feedback has been found in the corpus."""
    used = {name for ranking in chosen for name in ranking}
    listed = sorted({name for scores in feedback.scores.values() for name in scores})
    wanted = pa.table(
        {
            NAME: pa.array(listed, pa.string()),
            "used": pa.array([name in used for name in listed], pa.bool_()),
        }
    )
    named = corpus.frame.select(document_name(corpus).alias(NAME), TEXT, SOURCE)
    text = F.when(F.col("used") & (text_size(corpus) <= MOST_DOCUMENT_BYTES), F.col(TEXT))
    rows = fetch(
        named.join(F.broadcast(from_arrow(corpus.spark, wanted)), NAME).withColumn(TEXT, text)
    )
    counts = Counter(rows[NAME].to_pylist())
    if unknown := [name for name in listed if name not in counts]:
        raise InputError(
            f"{feedback.name} names {len(unknown):,} document(s) that {corpus.name} does not have, "
            f"such as {unknown[0]!r}. Check --id-column and --where."
        )
    if repeated := sorted(name for name in used if counts[name] > 1):
        raise InputError(
            f"{corpus.name} has several rows with the id {repeated[0]!r}. Feedback needs one."
        )
    return rows.filter(rows["used"])
