"""Fit a relevance model and its classifier to a labelled corpus."""

from dataclasses import replace
from functools import partial

import numpy as np
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.engine.corpus import Corpus
from topicscan.engine.jobs import Results, check_no_collision, run_over
from topicscan.engine.progress import log
from topicscan.engine.sampling import draw_of
from topicscan.engine.tracking import spark_progress
from topicscan.input.small_files import SmallFiles
from topicscan.input.word_lists import read_class_words
from topicscan.lda.settings import LearnSettings
from topicscan.relevance.class_topics import fit_class_topics
from topicscan.relevance.classes import Classes, count_classes
from topicscan.relevance.classifier import Training, fit_classifier
from topicscan.relevance.embeddings import Embedder
from topicscan.relevance.misspellings import meant_classes
from topicscan.relevance.model import RelevanceModel
from topicscan.relevance.retrieved_labels import nearest_labels, retrieve_labels
from topicscan.relevance.review import text_hash
from topicscan.relevance.settings import RelevanceSettings
from topicscan.relevance.training_sample import TrainingSample, draw_training_sample
from topicscan.relevance.wrong_labels import TEXT_HASH
from topicscan.text.choosing import build_vocabulary
from topicscan.text.cleaning import SEARCHED_DOCUMENTS, first_rules, settle_rules
from topicscan.text.settings import EmbeddingSettings, TextSettings
from topicscan.text.stop_words import search_rules
from topicscan_udfs.engine.statuses import LABELS
from topicscan_udfs.kernels.documents import Documents, take
from topicscan_udfs.relevance.fitting import Plan, keyword_scores
from topicscan_udfs.relevance.jobs import ReviewJob, review_columns
from topicscan_udfs.relevance.keywords import contrast_scores
from topicscan_udfs.relevance.review import HeldOut, RoleModel, role_shares, verdicts_of
from topicscan_udfs.relevance.roles import RELEVANT, RolePriors, usual_alpha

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
        {
            "input": corpus.name,
            "labelled_documents": classes.labelled_documents,
            "sample_documents": documents.size,
            "embedded_documents": embedded,
            **cleaned,
        },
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
