"""Passes over the whole corpus, which update a model that was learnt from a sample."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import ChunkedArray
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.lda.model import LdaModel
from topicscan.passes.discovery import search
from topicscan.passes.rare_topics import admitted, found_in
from topicscan.spark.cluster import cluster_cores, spark_progress
from topicscan.spark.driver import Sample, check_fits
from topicscan.spark.jobs import Corpus, run_over
from topicscan.spark.progress import ShowProgress, log, progress
from topicscan.spark.resident import Resident
from topicscan.text.vocabulary import with_phrases_of
from topicscan.themes.model import ThemesModel
from topicscan.topics.corpus import corpus_vocabulary
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import Learn, TopicPlan, pins_of
from topicscan.topics.provenance import Pass
from topicscan_udfs.kernels.documents import Documents, take
from topicscan_udfs.passes import (
    FEATURES,
    PARTS,
    WORDS,
    BagJob,
    Bags,
    expect_themes,
    expect_topics,
    in_blocks,
)
from topicscan_udfs.runtime.jobs import OK, STATUS
from topicscan_udfs.text.wording import Reader, weighted_rows
from topicscan_udfs.themes.updates import Tally, counts_behind, finished_head, reweighted, taught_by
from topicscan_udfs.topics.inference import TopicCounts
from topicscan_udfs.topics.mixtures import COUNT_SCALE

# A part's counts fade quickly, so when it comes round again it is judged by the others.
_KEPT, _STEADY_SHARE = 0.4, 0.18
_EXPECTING_BETA, _STORED_BETA = 0.02, 0.01
# A sample's blurred topics make its documents look more mixed than they are.
_ALPHA_SHARE = 0.5
_CALIBRATING_DOCUMENTS = 4_000


def lda_pass(
    bags: Resident[Bags], model: TopicModel, plan: TopicPlan, is_first: bool, report: ShowProgress
) -> TopicModel:
    (running, alpha, _), pins = model.topics, pins_of(model.vocabulary, model)
    part_tokens = model.vocabulary.token_counts.sum() / PARTS
    running = running * min(1, part_tokens / (1 - _KEPT) / running.sum())
    steady, whole = running * _STEADY_SHARE, csr_array(running.shape, dtype=np.int64)
    if is_first and not plan.options.alpha:
        seen = min(1, model.provenance.sample_documents / model.provenance.documents_read)
        alpha = alpha * (seen + (1 - seen) * _ALPHA_SHARE)
    for part in range(PARTS):
        topics = TopicCounts(running + steady, alpha, plan.options.beta or _EXPECTING_BETA)
        counts, _ = bags.only(part).sum_counts(expect_topics, (topics, pins))
        running, whole = _KEPT * running + counts / COUNT_SCALE, whole + counts
        report(part + 1, PARTS)
    summed = (whole / COUNT_SCALE).sorted_indices()
    return replace(model, topics=TopicCounts(summed, alpha, plan.options.beta or _STORED_BETA))


def themes_pass(
    bags: Resident[Bags],
    model: ThemesModel,
    sample: pa.ChunkedArray,
    taught: int,
    report: ShowProgress,
) -> ThemesModel:
    """The counts of the `taught` documents behind the head give way to this pass's, by parts."""
    head, pins = model.head, pins_of(model.vocabulary, model)
    reading = Reader(model.vocabulary.lexicon, head.wording)(sample[:_CALIBRATING_DOCUMENTS])
    mass = weighted_rows(reading.features, head.weights).sum(dtype=float) / reading.features.size
    before, sizes_before = counts_behind(head, taught, mass)
    features, sizes, holders = before * 0, sizes_before * 0, np.zeros(len(head.weights))
    words = csr_array(model.topics.counts.shape, dtype=np.int64)
    for part in range(PARTS):
        left = 1 - part / PARTS
        now, gains = taught_by(head, left * before + features, left * sizes_before + sizes)
        own_share = left * min(1, taught / model.provenance.distinct_documents)
        counts, (more, held) = bags.only(part).sum_counts(
            expect_themes, Tally(now, gains, own_share, pins)
        )
        features, words = features + counts[: len(held)] / COUNT_SCALE, words + counts[len(held) :]
        sizes, holders = sizes + more, holders + held
        report(part + 1, PARTS)
    weights, features = reweighted(head.weights, features, sizes, holders)
    tally = Tally(*taught_by(head._replace(weights=weights), features, sizes), 1, pins)
    alpha = model.topics.alpha.sum() * (sizes + 1) / (sizes + 1).sum()
    topics = model.topics._replace(counts=(words / COUNT_SCALE).sorted_indices(), alpha=alpha)
    return replace(model, topics=topics, head=finished_head(tally, reading))


# From a learner's topics to a finished model, by way of the passes that were asked for.


_KINDS: list[type[TopicModel]] = [LdaModel, ThemesModel]
_SETTLED = 0.005  # With no more of the words moved, another pass would change nothing.
_BYTES_PER_COUNT, _COUNTS_PER_TOKEN = 80, 10  # on the driver, in the few copies of an update
_RANKING_DOCUMENTS = 20_000


@contextmanager
def _bags_of(corpus: Corpus, model: TopicModel) -> Iterator[Resident[Bags]]:
    wording = model.head.wording if isinstance(model, ThemesModel) else None
    rows = run_over(corpus.copying_nothing(), BagJob(model.vocabulary.lexicon, wording)).rows
    draw = F.xxhash64(F.lit(model.seed).cast("long"), WORDS, FEATURES).alias("draw")
    cores, names = cluster_cores(corpus.spark), (WORDS, FEATURES, "draw")
    rows = rows.where(F.col(STATUS) == OK).select(WORDS, FEATURES, draw).repartition(cores, "draw")
    rows = rows.groupBy(*names).count().sortWithinPartitions(F.pmod("draw", F.lit(PARTS)))
    with Resident(rows, in_blocks, cores) as bags:
        yield bags


def _with_all_words(
    model: TopicModel, sample: Sample, corpus: Corpus, plan: TopicPlan
) -> TopicModel:
    rules = model.vocabulary.lexicon.rules
    own = corpus_vocabulary(corpus, sample, rules, plan.text, plan.seed_lines)
    words, tokens = len(own.words), int(own.token_counts.sum())
    log.info("The whole corpus has %s tokens of %s words.", f"{tokens:,}", f"{words:,}")
    counts = min(words * model.learnt_size, _COUNTS_PER_TOKEN * tokens)
    shape = f"{model.learnt_size:,} topics of {words:,} words by passes"
    check_fits(_BYTES_PER_COUNT * counts, shape, plan.options, "learn.topics", "text.max_words")
    return model.in_words(with_phrases_of(model.vocabulary, own)).noting(passes=[])


def _moved_share(before: csr_array, after: csr_array) -> float:
    return round(float(abs(after / after.sum() - before / before.sum()).sum()) / 2, 4)


def _first_documents(model: TopicModel, texts: ChunkedArray) -> Documents:
    documents = model.vocabulary.lexicon.tokeniser().documents(texts[:_RANKING_DOCUMENTS])
    return take(documents, np.flatnonzero(documents.lengths))


def _one_pass(
    bags: Resident[Bags], model: TopicModel, sample: Sample, plan: TopicPlan
) -> TopicModel:
    done, before = model.provenance.passes, model
    taught = model.provenance.distinct_documents if done else model.provenance.sample_documents
    with progress(f"Pass {len(done) + 1} of {plan.options.passes}", "parts") as report:
        if isinstance(model, ThemesModel):
            model = themes_pass(bags, model, sample.texts, taught, report)
        else:
            model = lda_pass(bags, model, plan, not done, report)
        moved = _moved_share(before.topics.counts, model.topics.counts)
        known = [*(plan.earlier.rare.values() if plan.earlier else ()), *found_in(model)]
        model = admitted(
            model, search(bags, model, _first_documents(model, sample.texts), known), plan
        )
    log.info("%.1f%% of the words changed their topic.", 100 * moved)
    found = len(found_in(model)) - len(found_in(before))
    return model.noting(passes=[*done, Pass(moved=moved, rare_themes=found)])


def _is_done(model: TopicModel, most: int) -> bool:
    done = model.provenance.passes
    return len(done) >= most or any(
        each.moved <= _SETTLED and not each.rare_themes for each in done[-1:]
    )


def learn_by_passes(learn: Learn, sample: Sample, corpus: Corpus, plan: TopicPlan) -> TopicModel:
    """A run that was stopped goes on after its last whole pass, and gives the same model."""
    most = plan.options.passes
    rounds = plan.rounds and plan.rounds.depending_on(*plan.decisive(), sample.drawn_from)

    def kept(model: TopicModel) -> TopicModel:
        if rounds:
            rounds.save(model, len(model.provenance.passes))
        return model

    model = rounds.last(_KINDS) if rounds else None
    if model and len(done := model.provenance.passes) <= most:
        log.info("Going on after pass %d of an earlier run.", len(done))
        learnt = model.settings["learn"] | {"passes": most}
        model = replace(model, default_names={}, settings=model.settings | {"learn": learnt})
    else:
        model = kept(_with_all_words(learn(sample, plan), sample, corpus, plan))
    with _bags_of(corpus, model) as bags:
        with spark_progress(corpus.spark, "Numbering the words"):
            sizes = bags.collect(lambda blocks: [sum(len(each.draws) for each in blocks)])
        model = model.noting(distinct_documents=sum(sizes))
        while not _is_done(model, most):
            model = kept(_one_pass(bags, model, sample, plan))
    return model
