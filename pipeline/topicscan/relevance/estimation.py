"""Fit a relevance model to a labelled corpus: its topics, its keywords and its review of labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.input.small_files import SmallFiles
from topicscan.input.small_tables import read_codebook
from topicscan.output.drafts import Draft
from topicscan.output.rows import rows_folder, write_rows, write_schema_file
from topicscan.relevance.classifier import Training, classifier_scope, fit_classifier
from topicscan.relevance.labels import (
    OUTSIDE,
    Classes,
    Embedder,
    TrainingSample,
    count_classes,
    described_rows,
    draw_training_sample,
)
from topicscan.relevance.model import MOST_SHOWN, SHOWN, TEXT_HASH, WRONG_LABELS, RelevanceModel
from topicscan.sections import EmbeddingSettings, LearnSettings, RelevanceSettings, TextSettings
from topicscan.spark.cluster import cluster_cores, spark_progress
from topicscan.spark.jobs import (
    Corpus,
    Results,
    check_no_collision,
    column,
    draw_of,
    is_usable,
    run_over,
)
from topicscan.spark.progress import log, progress
from topicscan.spark.resident import Resident
from topicscan.text.embeddings import as_shares, divided, members_of, of_unit_length
from topicscan.text.rules import SEARCHED_DOCUMENTS, first_rules, settle_rules
from topicscan.text.word_counts import build_vocabulary
from topicscan.topics.base import Taught
from topicscan.topics.codebook import is_misspelling, plain_spelling, text_keys
from topicscan.topics.plan import TopicPlan
from topicscan.topics.provenance import Provenance
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import FREE, Documents, count_words
from topicscan_udfs.relevance import roles
from topicscan_udfs.relevance.classifier import (
    NO_CLASS,
    HeldOut,
    LinearScorer,
    RoleModel,
    verdicts_of,
)
from topicscan_udfs.relevance.jobs import ReviewJob, WordsJob, review_columns
from topicscan_udfs.runtime.jobs import LABELS, TEXT
from topicscan_udfs.text.tokeniser import Lexicon

DOCUMENTS = "_documents"  # the side table of every label's review
_LABEL = "label"


# Keywords, by contrast with the corpus, with help from the unlabelled documents.

_ROUNDS = 5
_DAMPING = 0.75  # the power of a profile's weights, so that no one word decides
# Some rows belong to no class, so a class must also beat its mean similarity, times this.
_OUTSIDER_FACTOR = 1.5
_TYPICAL_QUANTILE = 0.9  # A guess counts in full at this quantile of its class's similarities.
_BLOCK_CELLS = 4_000_000  # documents times classes
_DISCOUNT = 0.9  # in documents: the first one that has a word says little
_LONE_WEIGHT = 1e-3  # A word that only one document has links no documents, and is often a typo.
_LEAST_KEYWORDS = 3  # A class with fewer keeps such lone words.


def _profiles(vectors: csr_array, members: csr_array, usual: np.ndarray) -> csr_array:
    """Return classes x words: how far each class's mean vector is above the `usual` one."""
    profiles = divided(members.T @ vectors, members.sum(axis=0))
    profiles.data = np.maximum(profiles.data - usual[profiles.indices], 0) ** _DAMPING
    profiles.eliminate_zeros()
    return of_unit_length(profiles)


def _guesses(
    vectors: csr_array, profiles: csr_array, usual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's nearest class, and its weight: √(1 − rival / own) min(1, own / typical)."""
    size, by_word = vectors.shape[0], csr_array(profiles.T)
    nearest, first, second = np.zeros(size, np.int64), np.zeros(size), np.zeros(size)
    step = max(1, _BLOCK_CELLS // profiles.shape[0])
    for start in range(0, size, step):
        block = slice(start, start + step)
        similarity = (vectors[block] @ by_word).toarray()
        nearest[block], first[block] = similarity.argmax(axis=1), similarity.max(axis=1)
        similarity[np.arange(len(similarity)), nearest[block]] = 0
        second[block] = similarity.max(axis=1)

    rival = np.maximum(second, _OUTSIDER_FACTOR * (profiles @ usual)[nearest])
    weights = np.zeros(size)
    for number in np.unique(nearest[first > 0]):
        rows = np.flatnonzero((nearest == number) & (first > 0))
        own, typical = first[rows], np.quantile(first[rows], _TYPICAL_QUANTILE)
        lead = np.maximum(1 - rival[rows] / own, 0)
        weights[rows] = np.sqrt(lead) * np.minimum(1, own / typical)
    return nearest, weights


def _memberships(vectors: csr_array, labels: csr_array) -> csr_array:
    """Return documents x classes: 1 for a label, and up to 1 for an unlabelled document's guess.

    The guesses only serve to count words, so they may leave a document out. Both arguments have a
    row for every document, and those of `vectors` have length 1 or 0.
    """
    members = given = csr_array(labels, dtype=float)
    rows = np.flatnonzero(given.sum(axis=1) == 0)
    if not len(rows):
        return given
    usual, unlabelled = vectors.sum(axis=0) / vectors.shape[0], vectors[rows]
    # The labels keep half of the say, or a class would drift to a larger theme nearby.
    anchors = _profiles(vectors, given, usual)
    for _ in range(_ROUNDS):
        profiles = of_unit_length(anchors + _profiles(vectors, members, usual))
        classes, weights = _guesses(unlabelled, profiles, usual)
        members = given + csr_array((weights, (rows, classes)), given.shape)
    return members


def _tf_idf(documents: Documents, words: int) -> tuple[csr_array, np.ndarray]:
    """Return the documents' unit vectors, and each word's document frequency."""
    bags, repeats = count_words(documents, words)
    frequencies = np.bincount(bags.words, minlength=words)
    idf = np.log1p(documents.size / np.maximum(frequencies, 1))
    idf[frequencies == 1] *= _LONE_WEIGHT
    weights = (1 + np.log(repeats)) * idf[bags.words]
    return of_unit_length(csr_array((weights, *bags), (documents.size, words))), frequencies


def _without_lone_words(scores: csr_array, frequencies: np.ndarray) -> csr_array:
    cells = scores.tocoo()
    is_shared = frequencies[cells.col] > 1
    shared = np.bincount(cells.row[is_shared], minlength=scores.shape[0])
    kept = is_shared | (shared[cells.row] < _LEAST_KEYWORDS)
    return csr_array((cells.data[kept], (cells.row[kept], cells.col[kept])), scores.shape)


def contrast_scores(documents: Documents, labels: csr_array, words: int) -> csr_array:
    """Return x_tw (d_tw − 0.9) (d_tw / df_w − N_t / N), where positive, summing to 1 for a class.

    Class t has N_t of the N documents, and d_tw of the df_w that have word w. x_tw is the word's
    tf-idf in them. A guessed member counts in part. `labels` is documents x classes, and a row of
    it that is empty means an unlabelled document.
    """
    vectors, frequencies = _tf_idf(documents, words)
    by_class = csr_array(_memberships(vectors, labels).T)
    shares = by_class.sum(axis=1) / documents.size
    shares[shares == 1] = 0  # A label that every document has can be contrasted with nothing.

    evidence = csr_array(by_class @ (vectors > 0))
    expected = np.repeat(shares, np.diff(evidence.indptr))
    excess = np.maximum(evidence.data / frequencies[evidence.indices] - expected, 0)
    evidence.data = np.maximum(evidence.data - _DISCOUNT, 0) * excess
    scores = csr_array(evidence * (by_class @ vectors))
    scores.eliminate_zeros()

    return as_shares(_without_lone_words(scores, frequencies)).sorted_indices()


# The classes' topics are fitted on the executors. Only the background comes back between rounds.


def _deal(sizes: np.ndarray, partitions: int) -> list[int]:
    """Return each class's partition: the least loaded one, largest class first."""
    loads, assigned = np.zeros(partitions), [0] * len(sizes)
    for number in np.argsort(-sizes):
        assigned[number] = int(loads.argmin())
        loads[assigned[number]] += sizes[number]
    return assigned


def _relevant_sets(
    corpus: Corpus, classes: Classes, rates: np.ndarray, lexicon: Lexicon, seed: int
) -> Resident[roles.RelevantSet]:
    """Keep the share `rates` of each class's documents on the executors, a set for each class."""
    copies = corpus.frame.where(is_usable(corpus)).withColumn(LABELS, F.explode(LABELS))
    drawn = copies.where(classes.is_drawn(F.col(LABELS), draw_of(corpus, seed), rates))
    numbered = drawn.withColumn(LABELS, classes.number_of(F.col(LABELS)))
    rows = run_over(replace(corpus, frame=numbered, copied=[LABELS]), WordsJob(lexicon)).rows
    # Sorted by content, a class's documents are in the same order however the corpus is stored.
    by_class = rows.groupBy(LABELS).agg(F.array_sort(F.collect_list("words")))
    partitions = min(len(rates), cluster_cores(corpus.spark))
    assigned = _deal(classes.text_bytes * rates, partitions)
    return Resident.dealt(by_class, partial(roles.unpack_set, seed=seed), assigned)


def _fit_roles(
    sets: Resident[roles.RelevantSet], classes: int, frequencies: np.ndarray, plan: roles.Plan
) -> RoleModel:
    """Fit the classes' topics and their background, given the corpus's word `frequencies`."""
    words = len(frequencies)
    sum_backgrounds = partial(roles.summed_background, words=words)
    with progress(f"Fitting {classes} classes", "rounds") as report:

        def run(round: roles.Round) -> np.ndarray:
            summed = sets.advance(roles.advance, round, sum_backgrounds)
            report(round.number + 1, roles.round_count(plan))
            return summed

        sizes = np.zeros(classes, np.int64)
        for number, size in sets.collect(roles.token_counts):
            sizes[number] = size
        background = roles.run_rounds(plan, frequencies, frequencies.sum(), sizes, run)
        counts = roles.stack_counts(sets.collect(roles.role_counts), (classes, words))
    return RoleModel(counts, background, plan.priors, plan.seed)


# Rare labels that are spelt almost like a common one.

# How many times as common the right spelling is. A label with more than a few documents is likelier
# to be real, as "unable_to_pay" is beside "able_to_pay".
_FEW_DOCUMENTS, _TIMES_FOR_FEW, _TIMES_FOR_MANY = 20, 5, 50


def meant_classes(labels: pa.Array, sizes: np.ndarray) -> np.ndarray:
    """Return for each class the largest of those whose label it may misspell, or NO_CLASS."""
    meant = np.full(len(labels), NO_CLASS)
    if pa.types.is_integer(labels.type):
        return meant
    plain = [*map(plain_spelling, labels.to_pylist())]
    largest_first = np.argsort(-sizes, kind="stable")
    for rare, size in enumerate(sizes):
        times = _TIMES_FOR_FEW if size <= _FEW_DOCUMENTS else _TIMES_FOR_MANY
        larger = largest_first[: np.count_nonzero(sizes >= times * size)]
        alike = (common for common in larger if is_misspelling(plain[rare], plain[common]))
        meant[rare] = next(alike, NO_CLASS)
    return meant


# The review of each label, which is written beside the model.


def text_hash() -> Column:
    """Return the hash of each row's text. Stored models hold these, so it must never change."""
    return F.xxhash64(TEXT)


def _held_out(sample: TrainingSample, probabilities: np.ndarray, meant: np.ndarray) -> HeldOut:
    rows, classes = sample.labels.nonzero()
    keys, firsts = np.unique(sample.hashes[rows] + classes, return_index=True)
    verdicts = verdicts_of(probabilities, sample.labels, rows[firsts], classes[firsts], meant)
    return HeldOut(keys, verdicts)


def _review(corpus: Corpus, classes: Classes, job: ReviewJob) -> Results:
    """Run the job over a row for each (document, label)."""
    pairs = corpus.frame.withColumn(TEXT_HASH, text_hash()).withColumn(_LABEL, F.explode(LABELS))
    copies = replace(corpus, frame=pairs, copied=[*corpus.copied, _LABEL, TEXT_HASH])
    # A class whose every text is empty or too long was never counted.
    number = F.coalesce(classes.number_of(F.col(_LABEL)), F.lit(0))
    given = F.array_compact(F.transform(LABELS, lambda label: classes.number_of(label)))
    return run_over(copies, job, extras=[number, draw_of(corpus, job.roles.seed), given])


def write_review(review: Results, draft: Draft) -> int:
    """Write the review's side tables, and return the number of likely wrong labels."""
    scratch, wrong = draft.work / "reviewed", draft.folder / WRONG_LABELS
    spark = review.inputs.sparkSession
    draft.folder.make_folder()
    with spark_progress(spark, "Reviewing the labels"):
        if not write_rows(review, scratch)["rows_in"]:
            write_schema_file(review, scratch)
        rows = spark.read.parquet(rows_folder(scratch).literal_uri)
        rows.drop(TEXT_HASH).write.parquet((draft.folder / DOCUMENTS).uri)
        doubted, identity = rows.where("likely_wrong").drop("likely_wrong"), column(rows.columns[0])
        doubted.drop(TEXT_HASH).orderBy("label_probability").write.parquet(wrong.uri)
        shown = doubted.select(identity, "label", "suggested_label", "label_probability", TEXT_HASH)
        first = shown.orderBy("label_probability", TEXT_HASH, "label").limit(MOST_SHOWN)
        first.write.parquet((wrong / SHOWN).uri)
        return spark.read.parquet(wrong.literal_uri).count()


# The whole fit.

_NEVER = -1e4  # the log odds of a class that no document has
_LEAST_LIMIT = 1e-4  # of confidence, so that a row of no class is below it
_MOST_UNKNOWN = 0.5  # of the words of new text, without a warning
_FEATURE_SETTINGS = {"topics", "sweeps", "alpha", "beta"}  # those of `learn` that shape the model


def _with_codebook(model: RelevanceModel, names: Sequence[str]) -> RelevanceModel:
    """Give a model the codebook's classes. Its OUTSIDE class stays only as the scorer's last."""
    learnt, labels = model.labels.to_pylist(), sorted(names)
    places = np.array([learnt.index(name) if name in learnt else FREE for name in labels])
    select = members_of(
        np.array([[*labels, OUTSIDE].index(name) for name in learnt]), len(labels) + 1
    )
    features, weights, calibration = model.linear
    offsets = np.where(select.sum(axis=1), select @ calibration.offsets, _NEVER)
    weights = csr_array(weights @ select.T).sorted_indices()
    sizes = np.r_[model.class_sizes, 0][places]
    outside = int(model.class_sizes.sum() - sizes.sum())
    for name in compress(labels, sizes == 0):
        log.warning("No document of the sample matches %r.", name)
    return replace(
        model.noting(labelled_documents=int(sizes.sum()), documents_without_topic=outside),
        labels=pa.array(labels, model.labels.type),
        class_sizes=sizes,
        relevant=csr_array(select[:-1] @ model.relevant).sorted_indices(),
        keyword_scores=csr_array(select[:-1] @ model.keyword_scores).sorted_indices(),
        linear=LinearScorer(features, weights, calibration._replace(offsets=offsets)),
        scope=model.scope and model.scope._replace(limit=max(model.scope.limit, _LEAST_LIMIT)),
    )


def learn_relevance(
    corpus: Corpus,
    options: RelevanceSettings,
    text: TextSettings,
    learn: LearnSettings,
    seed: int,
    files: SmallFiles,
    embedding: EmbeddingSettings,
) -> tuple[RelevanceModel, Results]:
    """Return a model, and its review of each (document, label). Class words stand in for labels."""
    rules = first_rules(text, corpus.ready_tokens, files)
    learn.one_count("For a relevance model")  # before the work, and not after it
    embedder, codebook = Embedder(corpus, embedding, seed), dict[str, str]()
    if options.class_words:
        codebook = read_codebook(file := files.locate(options.class_words), files.encoding)
        if len(codebook) < 2:
            raise InputError(f"{file} names one class only. Give two or more, one on each line.")
        limits = learn.but(topics="auto", sample_docs=options.unlabelled_docs)
        plan = TopicPlan(rules, text, limits, seed, codebook, None, embedding, embedder.encoder)
        corpus = described_rows(corpus, plan)
    with spark_progress(corpus.spark, "Drawing the samples"):
        classes = count_classes(corpus)
        check_no_collision(corpus, [_LABEL, TEXT_HASH, *review_columns(classes.labels.type).names])
        sample = draw_training_sample(corpus, classes, options, learn, seed, embedding.docs)
    # The labelled texts come first, so they are mixed with the others.
    mixed = np.random.default_rng(seed).permutation(len(sample.texts))[:SEARCHED_DOCUMENTS]
    rules, text, cleaned, *_ = settle_rules(rules, text, sample.texts.take(mixed))
    # A small class needs its rare words, and the background is made of the commonest.
    text = text.with_defaults(min_docs=1, max_doc_share=1.0)
    vocabulary, documents = build_vocabulary(sample.texts, rules, text)
    if vocabulary.unknown_share > _MOST_UNKNOWN and not text.private_words:
        log.warning(
            "Few of the sample's words recur, and a model holds no word of only one document. "
            "Add more rows, even unlabelled ones, or set text.private_words to true."
        )

    words = len(vocabulary.words)
    alpha = options.alpha or roles.usual_alpha(documents.lengths.mean())
    priors = roles.RolePriors(alpha, options.beta, words * options.beta)
    frequencies = np.bincount(documents.words, np.repeat(sample.weights, documents.lengths), words)
    rates = classes.rates_each(options.class_docs, options.class_megabytes * 1e6)
    schedule = roles.Plan(options.mode == "batch", options.sweeps, priors, seed)
    with _relevant_sets(corpus, classes, rates, vocabulary.lexicon, seed) as sets:
        role_model = _fit_roles(sets, len(rates), frequencies, schedule)

    training = Training(sample.texts, documents, sample.labels, classes)
    if embedding.given and not codebook:
        embed = partial(embedder.of_rows, sample, rules)
        training = training._replace(embed=embed, most_embedded=embedding.docs)
    fitted, labelled = fit_classifier(training, vocabulary, learn, seed), len(sample.hashes)
    counts = role_model.counts
    if options.keywords == "contrast":
        labels = sample.labels.copy()
        labels.resize((documents.size, len(rates)))
        keywords = contrast_scores(documents, labels, words)
    else:
        keywords = roles.keyword_scores(counts, vocabulary.document_counts, documents.size)

    record = {"seed": seed, "text": text.model_dump(), "relevance": options.model_dump()}
    record["learn"] = learn.model_dump(include=_FEATURE_SETTINGS, exclude_unset=True)
    if embedding.given:
        record["embedding"] = embedding.model_dump(exclude_none=True)
    model = RelevanceModel(
        vocabulary,
        classes.labels,
        classes.documents,
        counts.relevant,
        keywords,
        counts.background,
        options.beta,
        fitted.scorer,
        record,
        Provenance(
            input=corpus.name,
            labelled_documents=classes.labelled_documents,
            sample_documents=documents.size,
            embedded_documents=fitted.embedded_documents,
            cleaned=cleaned,
        ),
        classifier_scope(sample.texts, vocabulary, fitted.topics, labelled),
    )
    meant = meant_classes(classes.labels, classes.documents)
    job = ReviewJob(
        vocabulary.lexicon,
        fitted.scorer,
        classes.shown_labels,
        role_model,
        _held_out(sample, fitted.held_out, meant),
        classes.documents,
        fitted.doubting_odds,
        meant,
        model.labels_were_given,
    )
    if codebook:
        inside = corpus.frame.where(~F.array_contains(LABELS, OUTSIDE))
        return _with_codebook(model, [*codebook]), _review(
            replace(corpus, frame=inside), classes, job
        )
    keys = np.unique(text_keys(sample.texts[:labelled]))
    taught = Taught(keys, np.full(len(keys), FREE, np.int32))
    return replace(model, taught=taught), _review(corpus, classes, job)
