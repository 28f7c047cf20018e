"""Fit the linear classifier on the driver, from the training sample."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.engine.driver import check_fits, driver_threads
from topicscan.engine.progress import log, progress
from topicscan.lda.fitting import learn_topics
from topicscan.lda.settings import LearnSettings
from topicscan.relevance.classes import Classes
from topicscan.relevance.pool import Embed, pool_of, pool_rows
from topicscan.text.choosing import cut_offs
from topicscan.text.settings import TextSettings
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.kernels.documents import Documents, only_words
from topicscan_udfs.relevance.features import FeatureMaker, Features
from topicscan_udfs.relevance.scoring import LinearScorer
from topicscan_udfs.relevance.teaching import Pool
from topicscan_udfs.relevance.training import Trainer
from topicscan_udfs.text.reader import Reader
from topicscan_udfs.text.weighting import idf as idf_of
from topicscan_udfs.text.wording import MOST_FEATURES, Wording, choose_wording

_MOST_TOPICS, _DOCUMENTS_PER_TOPIC, _SWEEPS = 100, 20, 200
_TOPIC_WEIGHT, _LEAST_SHARE, _PASSES = 0.4, 0.002, 3
# In documents with more terms than this, small words and pairs add nothing, and slow a scan down.
_MOST_WORDED_LENGTH = 50
_MOST_WORDED_CELLS = 40_000_000  # features times classes
# With many classes, all but the largest weights are dropped.
_MOST_WEIGHTS = 10_000_000
# The features and a fold's copy; a few sets of weights; held-out margins and their probabilities.
_BYTES_PER_FEATURE, _BYTES_PER_WEIGHT, _BYTES_PER_MARGIN = 32, 20, 20


def _check_fits(tokens: int, words: int, labels: tuple[int, int], settings: LearnSettings) -> None:
    documents, classes = labels
    needed = _BYTES_PER_FEATURE * tokens + classes * (
        _BYTES_PER_WEIGHT * words + _BYTES_PER_MARGIN * documents
    )
    shape = f"{classes:,} classes of {words:,} words from {documents:,} documents"
    check_fits(needed, shape, settings, "text.max_words", "relevance.labelled_docs")


class Training(NamedTuple):
    texts: pa.ChunkedArray  # the labelled ones first
    documents: Documents
    labels: csr_array
    is_trusted: np.ndarray  # per labelled document
    classes: Classes
    embed: Embed | None = None
    most_embedded: int | None = None


class Fitted(NamedTuple):
    scorer: LinearScorer
    held_out: np.ndarray  # the labelled documents' probabilities, from cross-validation
    doubting_odds: float
    embedded_documents: int


def learn_features(
    documents: Documents, vocabulary: Vocabulary, learn: LearnSettings, seed: int
) -> Features:
    """The idf, and LDA on the words that `learn` would keep, from all rows, labelled or not."""
    frequencies = vocabulary.document_counts
    min_docs, max_share = cut_offs(frequencies, documents.size, TextSettings())
    is_kept = (frequencies >= min_docs) & (frequencies <= max_share * documents.size)
    kept = np.flatnonzero(is_kept | ~is_kept.any())

    options = learn.with_defaults(sweeps=_SWEEPS)
    count = options.one_count("For a relevance model") or min(
        max(2, documents.size // _DOCUMENTS_PER_TOPIC), _MOST_TOPICS
    )
    topics = learn_topics(
        only_words(documents, kept, len(frequencies)),
        (len(kept), count),
        options,
        seed,
    )
    cells = topics.counts.tocoo()
    counts = csr_array((cells.data, (kept[cells.row], cells.col)), (len(frequencies), count))
    idf = (np.log((1 + documents.size) / (1 + frequencies)) + 1).astype(np.float32)
    return Features(idf, topics._replace(counts=counts), _TOPIC_WEIGHT, _LEAST_SHARE, _PASSES)


def _pruned(weights: np.ndarray) -> csr_array:
    if weights.size > _MOST_WEIGHTS:
        least = np.partition(np.abs(weights), -_MOST_WEIGHTS, axis=None)[-_MOST_WEIGHTS]
        weights[np.abs(weights) < least] = 0
    return csr_array(weights)


def _sampling_offsets(training: Training) -> np.ndarray:
    """Log odds that give back to a large class what the sample's budget took from it."""
    classes, drawn = training.classes, training.labels.sum(axis=0)
    offsets = np.log(classes.documents / np.maximum(drawn, 1))
    if classes.is_multi_label:
        others = classes.labelled_documents - classes.documents, training.labels.shape[0] - drawn
        offsets -= np.log((others[0] + 1) / (others[1] + 1))
    return offsets


def _wording(training: Training, vocabulary: Vocabulary) -> Wording | None:
    room = min(MOST_FEATURES, _MOST_WORDED_CELLS // training.labels.shape[1])
    # Stems get a third of the room. With very many classes, that would lose words that they need.
    is_cramped = room < min(MOST_FEATURES, 3 * len(vocabulary.words))
    if is_cramped or training.documents.lengths.mean() > _MOST_WORDED_LENGTH:
        return None
    # The stems make up for the rarest words, which a model may not hold.
    wording = choose_wording(training.texts, vocabulary.lexicon, room)
    return wording._replace(stems_unknown_words=True)


def _pool(training: Training, stems: np.ndarray, threads: int) -> Pool | None:
    _, documents, labels, is_trusted, classes, embed, most = training
    is_single = not classes.is_multi_label
    rows = pool_rows(documents, labels, int(is_trusted.sum()), most) if is_single else None
    if rows is None:
        if embed:
            log.warning(
                "The embeddings are not used. They serve to label unlabelled rows, which needs one "
                "label for each document, and an unlabelled row for every two labelled ones."
            )
        return None
    embeddings = embed(rows) if embed else None
    return pool_of(rows, documents, stems, embeddings, labels.shape[1], threads)


def fit_classifier(
    training: Training, vocabulary: Vocabulary, learn: LearnSettings, seed: int
) -> Fitted:
    texts, documents, labels, is_trusted, classes, *_ = training
    threads, wording = driver_threads(learn), _wording(training, vocabulary)
    worded = Reader(vocabulary.lexicon, wording)(texts).features if wording else documents
    words = wording.size if wording else len(vocabulary.words)
    _check_fits(len(worded.words), words, labels.shape, learn)
    pool = _pool(training, wording.stems if wording else np.arange(words), threads)
    features = learn_features(documents, vocabulary, learn, seed)
    if wording:
        features = features._replace(idf=idf_of(worded, words), wording=wording)
    with progress("Training the classifier", "steps") as report:
        rows = FeatureMaker(features)(documents, worded, threads)
        trainer = Trainer(rows, words, labels, is_trusted, classes.is_multi_label, threads)
        weights, calibration, held_out, recipe, doubting_odds = trainer.train(pool, report)
    if recipe.is_taught:
        log.info("Labels are few, so the classifier also learnt from the unlabelled rows.")
    elif pool:
        log.info("Guessing the unlabelled rows' classes did harm, so the guesses were dropped.")
    calibration = calibration._replace(offsets=calibration.offsets + _sampling_offsets(training))
    return Fitted(
        LinearScorer(features, _pruned(weights), calibration),
        calibration.probabilities(held_out),
        doubting_odds,
        len(pool.rows) if pool and training.embed else 0,
    )
