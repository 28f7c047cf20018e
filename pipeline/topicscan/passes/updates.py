"""Passes over the whole corpus, which update a model that was learnt from a sample."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F
from scipy.sparse import csr_array, diags_array

from topicscan.lda.model import LdaModel
from topicscan.passes.discovery import search_corpus
from topicscan.passes.rare_topics import admit_themes, found_in
from topicscan.spark.cluster import cluster_cores, spark_progress
from topicscan.spark.driver import Sample, check_fits
from topicscan.spark.jobs import Corpus, run_over
from topicscan.spark.progress import ShowProgress, log, progress
from topicscan.spark.resident import Resident
from topicscan.text.opinions import Opinions
from topicscan.text.vocabulary import with_phrases_of
from topicscan.themes.head import BETA, LARGEST_COUNTED, pruned
from topicscan.themes.model import ThemesModel
from topicscan.topics.corpus import corpus_vocabulary
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import Learn, TopicPlan, pins_of
from topicscan.topics.provenance import Pass
from topicscan_udfs.kernels.tables import laid_out, scores_of
from topicscan_udfs.passes import (
    FEATURES,
    PARTS,
    WORDS,
    BagJob,
    Bags,
    blocks_by_part,
    expect_themes,
    expect_topics,
)
from topicscan_udfs.runtime.jobs import OK, STATUS
from topicscan_udfs.text.wording import (
    Reader,
    Reading,
    agreement_weights,
    idf_from,
    rows_and_lengths,
    weighted_rows,
)
from topicscan_udfs.themes.head import Head, fits
from topicscan_udfs.themes.updates import Tally, scores_without_own
from topicscan_udfs.topics.inference import TopicCounts
from topicscan_udfs.topics.mixtures import COUNT_SCALE

# A part's counts fade quickly, so when it comes round again it is judged by the others.
_KEPT, _STEADY_SHARE = 0.4, 0.18
_EXPECTING_BETA, _STORED_BETA = 0.02, 0.01
_ALPHA_SHARE = 0.5  # A sample's blurred topics make its documents look more mixed than they are.
_MOST_TEACHERS = 200_000  # More documents are scaled down to so many, or β would vanish beside N.
_CALIBRATING_DOCUMENTS, _RANKING_DOCUMENTS = 4_000, 20_000  # the first of the sample
_SETTLED = 0.005  # With no more of the words moved, another pass would change nothing.
_BYTES_PER_COUNT, _COUNTS_PER_TOKEN = 80, 10  # on the driver, in the few copies of an update


def _lda_pass(
    bags: Resident[Bags], model: TopicModel, plan: TopicPlan, is_first: bool, report: ShowProgress
) -> TopicModel:
    """Update the topics after each part of the corpus, by that part's expected counts."""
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


def _taught_by(head: Head, counts: csr_array, sizes: np.ndarray) -> tuple[Head, np.ndarray]:
    """Return the head that N and each theme's documents give, and its gains."""
    totals = counts.sum(axis=0)
    usual = totals.sum() / max(np.count_nonzero(totals), 1) * min(1, _MOST_TEACHERS / sizes.sum())
    gains = usual / BETA / totals.clip(1e-3)
    table = csr_array((counts @ diags_array(gains)).log1p(), dtype=np.float32).sorted_indices()
    biases = np.log((sizes + 1e-6) / sizes.sum()).astype(np.float32)
    return head._replace(table=table, biases=biases), gains


def _counts_behind(head: Head, documents: float, mass: float) -> tuple[csr_array, np.ndarray]:
    """Return N and each theme's documents, if so many taught the head, each with Σ_f x_f = mass."""
    sizes = documents * np.exp(head.biases, dtype=float)
    cells = head.table.minimum(LARGEST_COUNTED).astype(float).expm1()
    return csr_array(cells @ diags_array(mass * sizes / cells.sum(axis=0).clip(1e-9))), sizes


def _reweighted(
    weights: np.ndarray,
    is_opinion: np.ndarray,
    counts: csr_array,
    sizes: np.ndarray,
    frequencies: np.ndarray,
) -> tuple[np.ndarray, csr_array]:
    """Weigh each feature by how far its documents share a theme. Return the weights, and new N."""
    by_chance = np.square(sizes / sizes.sum()).sum()
    squares = counts.power(2).sum(axis=1) * np.square(frequencies / counts.sum(axis=1).clip(1e-9))
    alike = (squares - frequencies) / np.maximum(frequencies * (frequencies - 1), 1)
    cosines = np.where(is_opinion, 0, (alike - by_chance) / max(1 - by_chance, 1e-9))
    new = agreement_weights(idf_from(frequencies, sizes.sum()), cosines, frequencies)
    return new, csr_array(diags_array(new / weights.clip(1e-9)) @ counts)


def _finished_head(tally: Tally, sample: Reading) -> Head:
    """Prune the head, and find its usual fit. The scale stays: its own labels would flatter it."""
    head, ((known, _, unknown), features) = tally.head, sample
    rows, lengths = rows_and_lengths(features, head.weights)
    scores = scores_of(rows, laid_out(head.table))
    scores_without_own(rows, scores, tally)
    fit = fits(scores, lengths, known.lengths, unknown)
    usual = float(np.median(fit[fit > 0])) if fit.any() else 1.0
    return head._replace(table=pruned(head.table), usual_fit=usual)


def _themes_pass(
    bags: Resident[Bags],
    model: ThemesModel,
    sample: pa.ChunkedArray,
    taught: int,
    report: ShowProgress,
) -> ThemesModel:
    """Replace the counts of the `taught` documents behind the head by the corpus's, by parts."""
    head, size = model.head, len(model.vocabulary.words)
    reading = Reader(model.vocabulary.lexicon, head.wording)(sample[:_CALIBRATING_DOCUMENTS])
    mass = weighted_rows(reading.features, head.weights).sum(dtype=float) / reading.features.size
    before, sizes_before = _counts_behind(head, taught, mass)
    features, sizes, frequencies = before * 0, sizes_before * 0, np.zeros(len(head.weights))
    words = csr_array(model.topics.counts.shape, dtype=np.int64)
    for part in range(PARTS):
        left = 1 - part / PARTS
        now, gains = _taught_by(head, left * before + features, left * sizes_before + sizes)
        own_share = left * min(1, taught / model.provenance.distinct_documents)
        tally = Tally(now, gains, own_share, size)
        counts, (by_theme, by_feature) = bags.only(part).sum_counts(expect_themes, tally)
        features = features + counts[: len(by_feature)] / COUNT_SCALE
        words = words + counts[len(by_feature) :]
        sizes, frequencies = sizes + by_theme, frequencies + by_feature
        report(part + 1, PARTS)
    languages = model.settings["text"]["language"]
    opinions = Opinions.find(reading.tokenised.documents, model.vocabulary.lexicon, languages)
    is_opinion = opinions.among_features(head.wording)
    weights, features = _reweighted(head.weights, is_opinion, features, sizes, frequencies)
    tally = Tally(*_taught_by(head._replace(weights=weights), features, sizes), 1, size)
    alpha = model.topics.alpha.sum() * (sizes + 1) / (sizes + 1).sum()
    topics = model.topics._replace(counts=(words / COUNT_SCALE).sorted_indices(), alpha=alpha)
    return replace(model, topics=topics, head=_finished_head(tally, reading))


@contextmanager
def _bags_of(corpus: Corpus, model: TopicModel) -> Iterator[Resident[Bags]]:
    """Keep the corpus's distinct bags of words on the executors, for all the passes."""
    wording = model.head.wording if isinstance(model, ThemesModel) else None
    rows = run_over(corpus.copying_nothing(), BagJob(model.vocabulary.lexicon, wording)).rows
    draw = F.xxhash64(F.lit(model.seed).cast("long"), WORDS, FEATURES).alias("draw")
    cores, names = cluster_cores(corpus.spark), (WORDS, FEATURES, "draw")
    rows = rows.where(F.col(STATUS) == OK).select(WORDS, FEATURES, draw).repartition(cores, "draw")
    rows = rows.groupBy(*names).count().sortWithinPartitions(F.pmod("draw", F.lit(PARTS)))
    with Resident(rows, blocks_by_part, cores) as bags:
        yield bags


def _with_all_words(
    model: TopicModel, sample: Sample, corpus: Corpus, plan: TopicPlan
) -> TopicModel:
    """Return the model in the vocabulary of the whole corpus."""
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


def _one_pass(
    bags: Resident[Bags], model: TopicModel, sample: Sample, plan: TopicPlan
) -> TopicModel:
    """Update the model by the whole corpus, and then look there for rare themes."""
    done, before = model.provenance.passes, model
    taught = model.provenance.distinct_documents if done else model.provenance.sample_documents
    with progress(f"Pass {len(done) + 1} of {plan.options.passes}", "parts") as report:
        if isinstance(model, ThemesModel):
            model = _themes_pass(bags, model, sample.texts, taught, report)
        else:
            model = _lda_pass(bags, model, plan, not done, report)
        moved = _moved_share(before.topics.counts, model.topics.counts)
        known = [*(plan.earlier.rare.values() if plan.earlier else ()), *found_in(model)]
        themes = search_corpus(bags, model, sample.texts[:_RANKING_DOCUMENTS], known)
        model = admit_themes(model, themes, plan)
    log.info("%.1f%% of the words changed their topic.", 100 * moved)
    found = len(found_in(model)) - len(found_in(before))
    return model.noting(passes=[*done, Pass(moved=moved, rare_themes=found)])


def _is_done(passes: Sequence[Pass], most: int) -> bool:
    is_settled = bool(passes) and passes[-1].moved <= _SETTLED and not passes[-1].rare_themes
    return is_settled or len(passes) >= most


def learn_by_passes(learn: Learn, sample: Sample, corpus: Corpus, plan: TopicPlan) -> TopicModel:
    """Learn from the sample, and then update the model by passes until it settles.

    A run that was stopped goes on after its last whole pass, and gives the same model.
    """
    most = plan.options.passes
    rounds = plan.rounds and plan.rounds.depending_on(*plan.decisive(), sample.drawn_from)

    def saved(model: TopicModel) -> TopicModel:
        if rounds:
            rounds.save(model, len(model.provenance.passes))
        return model

    kinds: list[type[TopicModel]] = [LdaModel, ThemesModel]
    model = rounds.last(kinds) if rounds else None
    if model and len(done := model.provenance.passes) <= most:
        log.info("Going on after pass %d of an earlier run.", len(done))
        learnt = model.settings["learn"] | {"passes": most}
        model = replace(model, default_names={}, settings=model.settings | {"learn": learnt})
    else:
        model = saved(_with_all_words(learn(sample, plan), sample, corpus, plan))
    with _bags_of(corpus, model) as bags:
        with spark_progress(corpus.spark, "Numbering the words"):
            sizes = bags.collect(lambda blocks: [sum(len(each.draws) for each in blocks)])
        model = model.noting(distinct_documents=sum(sizes))
        while not _is_done(model.provenance.passes, most):
            model = saved(_one_pass(bags, model, sample, plan))
    return model
