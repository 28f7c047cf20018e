"""Fit a relevance model to a labelled corpus: its topics, its keywords and its review of labels."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.input.small_files import SmallFiles, read_class_words
from topicscan.output.drafts import Draft
from topicscan.output.rows import give_schema, rows_folder, write_rows
from topicscan.relevance.classifier import Training, fit_classifier
from topicscan.relevance.labels import (
    Classes,
    Embedder,
    TrainingSample,
    count_classes,
    draw_training_sample,
    nearest_labels,
    retrieve_labels,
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
from topicscan.text.rules import SEARCHED_DOCUMENTS, first_rules, search_rules, settle_rules
from topicscan.text.word_counts import build_vocabulary
from topicscan.topics.provenance import Provenance
from topicscan_udfs.kernels.documents import Documents, count_words, take
from topicscan_udfs.kernels.lanes import as_shares, divided, of_unit_length
from topicscan_udfs.relevance.classifier import (
    NO_CLASS,
    HeldOut,
    RoleModel,
    role_shares,
    verdicts_of,
)
from topicscan_udfs.relevance.jobs import ReviewJob, WordsJob, review_columns
from topicscan_udfs.relevance.roles import (
    RELEVANT,
    Plan,
    RelevantSet,
    RoleCounts,
    RolePriors,
    Round,
    advance,
    keyword_scores,
    role_counts,
    round_count,
    run_rounds,
    stack_counts,
    summed_background,
    token_counts,
    unpack_set,
    usual_alpha,
)
from topicscan_udfs.runtime.jobs import LABELS, TEXT
from topicscan_udfs.text.rules import fold
from topicscan_udfs.text.tokeniser import Lexicon

# Extend a few labels to the unlabelled documents that resemble them.
#
# These guesses serve to count words, so they may leave a document out, as a classifier may not.


_ROUNDS = 5
_DAMPING = 0.75  # the power of a profile's weights, so that no one word decides
# Some rows belong to no class, so a class must also beat its mean likeness, times this.
_OUTSIDER_FACTOR = 1.5
_TYPICAL_QUANTILE = 0.9  # A guess counts in full at this quantile of its class's likenesses.
_BLOCK_CELLS = 4_000_000  # documents times classes


def _profiles(vectors: csr_array, members: csr_array, usual: np.ndarray) -> csr_array:
    """Classes x words: how far each class's mean vector is above the `usual` one."""
    profiles = divided(members.T @ vectors, members.sum(axis=0))
    profiles.data = np.maximum(profiles.data - usual[profiles.indices], 0) ** _DAMPING
    profiles.eliminate_zeros()
    return of_unit_length(profiles)


def _two_nearest(
    vectors: csr_array, profiles: csr_array
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest class, its likeness to that class, and its likeness to the next."""
    size, by_word = vectors.shape[0], csr_array(profiles.T)
    nearest, first, second = np.zeros(size, np.int64), np.zeros(size), np.zeros(size)
    step = max(1, _BLOCK_CELLS // profiles.shape[0])
    for start in range(0, size, step):
        block = slice(start, start + step)
        likeness = (vectors[block] @ by_word).toarray()
        nearest[block], first[block] = likeness.argmax(axis=1), likeness.max(axis=1)
        likeness[np.arange(len(likeness)), nearest[block]] = 0
        second[block] = likeness.max(axis=1)
    return nearest, first, second


def _guesses(
    vectors: csr_array, profiles: csr_array, usual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class and weight: √(1 − rival / likeness) · min(1, likeness / typical)."""
    nearest, likeness, second = _two_nearest(vectors, profiles)
    rival = np.maximum(second, _OUTSIDER_FACTOR * (profiles @ usual)[nearest])
    weights = np.zeros(len(nearest))
    for number in np.unique(nearest):
        rows = np.flatnonzero((nearest == number) & (likeness > 0))
        if len(rows):
            own, typical = likeness[rows], np.quantile(likeness[rows], _TYPICAL_QUANTILE)
            lead = np.maximum(1 - rival[rows] / own, 0)
            weights[rows] = np.sqrt(lead) * np.minimum(1, own / typical)
    return nearest, weights


def memberships(vectors: csr_array, labels: csr_array) -> csr_array:
    """Documents x classes: 1 for a label, and up to 1 for an unlabelled document's likeliest class.

    Both arguments have a row for every document, and those of `vectors` have length 1 or 0.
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


# Rank each class's words by contrast with the corpus, with help from unlabelled documents.


_DISCOUNT = 0.9  # in documents: the first one that has a word says little
# A lone word, which only one document has, links no documents and is often a slip of the keys.
_LONE_WEIGHT = 1e-3
_LEAST_KEYWORDS = 3  # A class with fewer keeps its lone words.


def _tf_idf(documents: Documents, words: int) -> tuple[csr_array, np.ndarray]:
    """The documents' unit vectors, and how many documents have each word."""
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
    """x_tw (d_tw − 0.9) (d_tw / df_w − N_t / N), where positive, summing to 1 for each class.

    Class t has N_t of the N documents, and d_tw of the df_w that have word w. x_tw is the word's
    tf-idf in them. A guessed member counts in part. `labels` is documents x classes, and a row of
    it that is empty means an unlabelled document.
    """
    vectors, frequencies = _tf_idf(documents, words)
    by_class = csr_array(memberships(vectors, labels).T)
    shares = by_class.sum(axis=1) / documents.size
    shares[shares == 1] = 0  # A label that every document has can be contrasted with nothing.

    evidence = csr_array(by_class @ (vectors > 0))
    expected = np.repeat(shares, np.diff(evidence.indptr))
    excess = np.maximum(evidence.data / frequencies[evidence.indices] - expected, 0)
    evidence.data = np.maximum(evidence.data - _DISCOUNT, 0) * excess
    scores = csr_array(evidence * (by_class @ vectors))
    scores.eliminate_zeros()

    return as_shares(_without_lone_words(scores, frequencies)).sorted_indices()


# Fit the classes' topics on the executors. Only the background comes back between rounds.


def _deal(sizes: np.ndarray, partitions: int) -> list[int]:
    """Each class's partition: the least loaded one, largest class first."""
    loads, homes = np.zeros(partitions), [0] * len(sizes)
    for number in np.argsort(-sizes):
        homes[number] = int(loads.argmin())
        loads[homes[number]] += sizes[number]
    return homes


def _relevant_sets(
    corpus: Corpus, classes: Classes, rates: np.ndarray, lexicon: Lexicon, seed: int
) -> Resident[RelevantSet]:
    copies = corpus.frame.where(is_usable(corpus)).withColumn(LABELS, F.explode(LABELS))
    drawn = copies.where(classes.is_drawn(F.col(LABELS), draw_of(corpus, seed), rates))
    numbered = replace(
        corpus, frame=drawn.withColumn(LABELS, classes.number_of(F.col(LABELS))), copied=[LABELS]
    )
    # Sorted by content, a class's documents are in the same order however the corpus is stored.
    by_class = (
        run_over(numbered, WordsJob(lexicon))
        .rows.groupBy(LABELS)
        .agg(F.array_sort(F.collect_list("words")))
    )
    partitions = min(len(rates), cluster_cores(corpus.spark))
    homes = _deal(classes.text_bytes * rates, partitions)
    return Resident.dealt(by_class, partial(unpack_set, seed=seed), homes)


def fit_class_topics(
    corpus: Corpus,
    classes: Classes,
    rates: np.ndarray,
    lexicon: Lexicon,
    frequencies: np.ndarray,
    plan: Plan,
) -> tuple[RoleCounts, np.ndarray]:
    """The counts, and the background that the classes shared.

    `rates` gives the share of each class to fit, and `frequencies` the corpus's word counts.
    """
    words = len(frequencies)
    with (
        _relevant_sets(corpus, classes, rates, lexicon, plan.seed) as sets,
        progress(f"Fitting {len(rates)} classes", "rounds") as report,
    ):

        def run(round: Round) -> np.ndarray:
            summed = sets.advance(advance, round, partial(summed_background, words=words))
            report(round.number + 1, round_count(plan))
            return summed

        sizes = np.zeros(len(rates), np.int64)
        for number, size in sets.collect(token_counts):
            sizes[number] = size
        background = run_rounds(plan, frequencies, frequencies.sum(), sizes, run)
        return stack_counts(sets.collect(role_counts), (len(rates), words)), background


# Find the rare labels that are spelt almost like a common one.


# How many times as common the right spelling is. A label with more than a few documents is likelier
# to be real, as "unable_to_pay" is beside "able_to_pay".
_FEW_DOCUMENTS, _TIMES_FOR_FEW, _TIMES_FOR_MANY = 20, 5, 50
# Shorter labels, such as "oil" and "oat" or "UK" and "US", are often a letter apart by design.
_LEAST_FOR_ONE_SLIP, _LEAST_FOR_TWO_SLIPS = 4, 10
_SEPARATORS, _NUMBERS = re.compile(r"[\s_.\-]+"), re.compile(r"\d+")


def _within(first: str, second: str, slips: int) -> bool:
    """A slip adds, drops or changes a letter, or swaps two neighbours."""
    if first == second:
        return True
    if not slips or abs(len(first) - len(second)) > slips:
        return False
    while first[:1] == second[:1]:
        first, second = first[1:], second[1:]
    rests = [(first[1:], second), (first, second[1:]), (first[1:], second[1:])]
    if first[:2] == second[:2][::-1]:
        rests.append((first[2:], second[2:]))
    return any(_within(*rest, slips - 1) for rest in rests)


def _is_misspelling(rare: str, common: str) -> bool:
    slips = (len(common) >= _LEAST_FOR_ONE_SLIP) + (len(common) >= _LEAST_FOR_TWO_SLIPS)
    slips = max(slips, len(common) > 2 and sorted(rare) == sorted(common))  # "dgo" is still a slip.
    # "tier 1" and "tier 2" are two labels.
    return _within(rare, common, slips) and _NUMBERS.findall(rare) == _NUMBERS.findall(common)


def meant_classes(labels: pa.Array, sizes: np.ndarray) -> np.ndarray:
    """For each class, the largest of those whose label it may misspell, or NO_CLASS."""
    meant = np.full(len(labels), NO_CLASS)
    if pa.types.is_integer(labels.type):
        return meant
    plain = [_SEPARATORS.sub("", fold(label)) for label in labels.to_pylist()]
    largest_first = np.argsort(-sizes, kind="stable")
    for rare, size in enumerate(sizes):
        times = _TIMES_FOR_FEW if size <= _FEW_DOCUMENTS else _TIMES_FOR_MANY
        larger = largest_first[: np.count_nonzero(sizes >= times * size)]
        alike = (common for common in larger if _is_misspelling(plain[rare], plain[common]))
        meant[rare] = next(alike, NO_CLASS)
    return meant


# Write the review of each label beside a relevance model.


DOCUMENTS = "_documents"


def text_hash() -> Column:
    """Stored models hold these, so it must never change."""
    return F.xxhash64(TEXT)


def write_review(review: Results, draft: Draft) -> int:
    """Returns the number of likely wrong labels. The rows of `review` have TEXT_HASH."""
    scratch, wrong = draft.work / "reviewed", draft.folder / WRONG_LABELS
    spark = review.inputs.sparkSession
    draft.folder.make_folder()
    with spark_progress(spark, "Reviewing the labels"):
        if not write_rows(review, scratch)["rows_in"]:
            give_schema(review, scratch)
        rows = spark.read.parquet(rows_folder(scratch).literal_uri)
        rows.drop(TEXT_HASH).write.parquet((draft.folder / DOCUMENTS).uri)
        doubted, identity = rows.where("likely_wrong").drop("likely_wrong"), column(rows.columns[0])
        doubted.drop(TEXT_HASH).orderBy("label_probability").write.parquet(wrong.uri)
        shown = doubted.select(identity, "label", "suggested_label", "label_probability", TEXT_HASH)
        first = shown.orderBy("label_probability", TEXT_HASH, "label").limit(MOST_SHOWN)
        first.write.parquet((wrong / SHOWN).uri)
        return spark.read.parquet(wrong.literal_uri).count()


# Fit a relevance model and its classifier to a labelled corpus.


LABEL = "label"
# Of the documents that a search found for a class, the share with the most relevant words stays.
_KEPT_SHARE = 2 / 3
_MOST_UNKNOWN = 0.5  # of the words of new text, without a warning


def _cleaned(sample: TrainingSample, documents: Documents, roles: RoleModel) -> np.ndarray:
    """Which retrieved labels to keep."""
    classes = sample.labels.indices
    shares = np.nan_to_num(
        role_shares(roles, take(documents, np.arange(len(classes))), classes)[:, RELEVANT]
    )
    is_kept = np.zeros(len(classes), bool)
    for members in (classes == number for number in np.unique(classes)):
        is_kept[members] = shares[members] >= np.quantile(shares[members], 1 - _KEPT_SHARE)
    return is_kept


def _trusted_labels(training: Training) -> csr_array:
    """With a row for every document of the sample, which is empty if it has no trusted label."""
    rows, classes = training.labels.nonzero()
    shape = training.documents.size, training.labels.shape[1]
    return csr_array((training.is_trusted[rows], (rows, classes)), shape)


def _held_out(sample: TrainingSample, probabilities: np.ndarray, meant: np.ndarray) -> HeldOut:
    rows, classes = sample.labels.nonzero()
    keys, firsts = np.unique(sample.hashes[rows] + classes, return_index=True)
    verdicts = verdicts_of(probabilities, sample.labels, rows[firsts], classes[firsts], meant)
    return HeldOut(keys, verdicts)


def _review(corpus: Corpus, classes: Classes, job: ReviewJob) -> Results:
    copies = replace(
        corpus,
        frame=corpus.frame.withColumn(TEXT_HASH, text_hash()).withColumn(LABEL, F.explode(LABELS)),
        copied=[*corpus.copied, LABEL, TEXT_HASH],
    )
    number = classes.number_of(F.col(LABEL))
    # A class whose every text is empty or too long was never counted.
    given = F.array_compact(F.transform(LABELS, lambda label: classes.number_of(label)))
    return run_over(
        copies, job, extras=[F.coalesce(number, F.lit(0)), draw_of(corpus, job.roles.seed), given]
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
    """The model, and its review of each (document, label). Class words stand in for LABELS."""
    rules = first_rules(text, corpus.ready_tokens, files)
    learn.one_count("For a relevance model")  # before the work, and not after it
    embedder = Embedder(corpus, embedding, seed)
    if options.class_words:
        class_words = read_class_words(files.locate(options.class_words), files.encoding)
        searching = replace(search_rules(text, corpus.ready_tokens, files), clean=rules.clean)
        if embedder.encoder:
            limits = learn.but(sample_docs=max(options.unlabelled_docs, embedding.docs))
            corpus = nearest_labels(corpus, class_words, searching, embedder, limits, seed)
        else:
            corpus = retrieve_labels(corpus, class_words, searching, seed)
    with spark_progress(corpus.spark, "Drawing the samples"):
        classes = count_classes(corpus)
        check_no_collision(corpus, [LABEL, TEXT_HASH, *review_columns(classes.labels.type).names])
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
    alpha = options.alpha or usual_alpha(documents.lengths.mean())
    priors = RolePriors(alpha, options.beta, words * options.beta)
    frequencies = np.bincount(documents.words, np.repeat(sample.weights, documents.lengths), words)
    rates = classes.rates_each(options.class_docs, options.class_megabytes * 1e6)
    plan = Plan(options.mode == "batch", options.sweeps, priors, seed)
    counts, background = fit_class_topics(
        corpus, classes, rates, vocabulary.lexicon, frequencies, plan
    )
    roles = RoleModel(counts, background, priors, seed)

    is_trusted = (
        _cleaned(sample, documents, roles)
        if options.class_words
        else np.ones(len(sample.hashes), bool)
    )
    training = Training(sample.texts, documents, sample.labels, is_trusted, classes)
    if embedding.given:
        embed = partial(embedder.of_rows, sample, rules)
        training = training._replace(embed=embed, most_embedded=embedding.docs)
    linear, held_out, doubting_odds, embedded = fit_classifier(training, vocabulary, learn, seed)
    keywords = (
        contrast_scores(documents, _trusted_labels(training), words)
        if options.keywords == "contrast"
        else keyword_scores(counts, vocabulary.document_counts, documents.size)
    )
    features = learn.model_dump(include={"topics", "sweeps", "alpha", "beta"}, exclude_unset=True)
    model = RelevanceModel(
        vocabulary,
        classes.labels,
        classes.documents,
        counts.relevant,
        keywords,
        counts.background,
        options.beta,
        linear,
        {
            "seed": seed,
            "text": text.model_dump(),
            "relevance": options.model_dump(),
            "learn": features,
            **({"embedding": embedding.model_dump(exclude_none=True)} if embedding.given else {}),
        },
        Provenance(
            input=corpus.name,
            labelled_documents=classes.labelled_documents,
            sample_documents=documents.size,
            embedded_documents=embedded,
            cleaned=cleaned,
        ),
    )
    meant = meant_classes(classes.labels, classes.documents)
    job = ReviewJob(
        vocabulary.lexicon,
        linear,
        classes.labels,
        roles,
        _held_out(sample, held_out, meant),
        classes.documents,
        doubting_odds,
        meant,
        model.labels_were_given,
    )
    return model, _review(corpus, classes, job)
