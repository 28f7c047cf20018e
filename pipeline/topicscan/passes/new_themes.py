"""Find new themes among the texts that an incremental scan explained worst."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from topicscan.engine.facts import Summary
from topicscan.engine.versions import to_arrow
from topicscan.lda.finishing import USUAL_FITS
from topicscan.lda.model import LdaModel
from topicscan.lda.plan import NEW_THEMES
from topicscan.models.settings import JobSettings
from topicscan.output.outputs import Output, Review
from topicscan.passes.rare_topics import are_alike
from topicscan.passes.searching import rare_test, themes_in
from topicscan.text.choosing import count_terms
from topicscan.text.widening import widened
from topicscan_udfs.kernels.documents import take
from topicscan_udfs.lda.fit_ranks import RANKS
from topicscan_udfs.lda.jobs import Asked
from topicscan_udfs.lda.rare import RareTheme, bags_of
from topicscan_udfs.lda.worst import BETWEEN_TOKENS, MOST_WORST, WORST_COLUMNS, WORST_TABLE
from topicscan_udfs.passes.growing import is_tight, suspect_words

_LEAST_HOLDERS = 3  # A rarer word is of no use.
_MOST_SEEDS, _MOST_LISTED = 1_500, 50
_RANK_OF_OTHERS = 0.6 * RANKS
_RAREST = 0.1  # a quantile, since the words of rare topics can have any count


def _worst_texts(rows: DataFrame) -> pa.Table:
    summed = rows.groupBy("rank", "draw", "text").agg(F.sum("copies").alias("copies"))
    return to_arrow(summed.sort("rank", "draw").limit(MOST_WORST)).sort_by("draw")


def _knowing_words_of(texts: pa.ChunkedArray, model: LdaModel) -> LdaModel:
    counts, _ = count_terms(texts, model.vocabulary.lexicon.rules)
    common = (counts.terms[each] for each in np.flatnonzero(counts.documents >= _LEAST_HOLDERS))
    more = [(term, counts.shareable[term], 0, 0) for term in common if term in counts.shareable]
    return model.in_words(widened(model.vocabulary, more))


def _is_new(theme: RareTheme, excess: Mapping[str, float], length: float) -> bool:
    """An ordinary topic's worst documents form a group too, but a loose one of expected words."""
    is_unexpected = np.log([excess[term] for term in theme.terms]) @ theme.rates > 0
    return bool(is_unexpected) or is_tight(length * np.array(theme.rates))


def _counted(
    model: LdaModel, worst: pa.Table, scanned: int, tokens: int, listed: list[RareTheme]
) -> list[tuple[RareTheme, int]]:
    """The listed themes and then new ones, each with its documents in this run.

    `worst` are among `scanned` documents, which have so many `tokens`.
    """
    texts, rarest = worst["text"], np.quantile(model.topics.counts.sum(axis=1), _RAREST)
    if model.vocabulary.lexicon.rules.ready_tokens:
        texts = pc.split_pattern(texts, BETWEEN_TOKENS)
    model = _knowing_words_of(texts, model)
    documents = model.vocabulary.lexicon.tokeniser().documents(texts)
    rows, totals = np.flatnonzero(documents.lengths), model.topics.counts.sum(axis=1)
    documents, worst = take(documents, rows), worst.take(rows)
    ranks, copies = (worst[name].to_numpy() for name in ("rank", "copies"))
    bags = bags_of(documents, len(totals))
    # The documents that were not kept are taken to have each word as often as the model expects.
    usual = (totals + 1) / totals.sum() * tokens / scanned
    kept, size = bags.sum(axis=0), max(scanned, model.provenance.get("documents_read", 0))
    others = (usual * scanned - bags.T @ copies).clip(0) * len(rows) / max(copies.sum(), 1)
    seeds = suspect_words(kept + others, bags.T @ ranks + others * _RANK_OF_OTHERS, kept > others)
    holders = np.minimum(bags.T @ copies + usual * size, size)
    facts = ranks, copies, np.ones(len(rows))
    known = [*model.rare.values(), *listed]
    found = themes_in(documents, facts, seeds[:_MOST_SEEDS], model, holders, size, known)
    # A word that the model lacks may have been nearly as common in its sample as the rarest it has.
    allowed = usual * (np.maximum(totals, rarest) + 1) / (totals + 1) * scanned
    excess = dict(zip(model.vocabulary.lexicon.terms, bags.T @ copies / allowed, strict=True))
    found = [
        theme
        for theme in found
        if _is_new(theme, excess, tokens / scanned)
        and not any(are_alike(theme, each) for each in listed)
    ]
    more = copies @ (rare_test(model, listed).chances(documents) > 0.5)
    return [
        *(
            (_grown(theme, int(count)), int(count))
            for theme, count in zip(listed, more, strict=True)
        ),
        *((theme, theme.documents) for theme in found),
    ]


def _grown(theme: RareTheme, more: int) -> RareTheme:
    count = theme.documents + more
    return theme._replace(documents=count, share=theme.share * count / theme.documents)


def _review(model: LdaModel, rows: DataFrame | None, summary: Summary, before: Summary) -> Summary:
    """Themes of earlier runs stay listed, since `learn --from` has yet to take them up."""
    listed = [*map(RareTheme.of, before.get(NEW_THEMES, []))]
    counted = [(theme, 0) for theme in listed]
    if rows is not None and summary.get("tokens") and len(worst := _worst_texts(rows)):
        counted = _counted(model, worst, summary["rows_out"], summary["tokens"], listed)
    largest = sorted(counted, key=lambda pair: -pair[0].documents)[:_MOST_LISTED]
    return {NEW_THEMES: [theme._asdict() | {"documents_in_this_run": n} for theme, n in largest]}


def watching(output: Output, model: LdaModel, settings: JobSettings) -> Output:
    """A model of graphs, or one from a release that kept no fits, cannot tell what is new."""
    if model.READS_GRAPHS or not (usual := model.provenance.get(USUAL_FITS)):
        return output
    job = partial(model.job, settings=settings, asked=Asked(worst_by=usual))
    return output._replace(
        job=job, review=Review(WORST_TABLE, WORST_COLUMNS, partial(_review, model))
    )
