"""Learn themes from a sample's clauses, so that a document may mention several."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa

from topicscan.sections import JobSettings, ScanSettings
from topicscan.spark.driver import CorpusFacts, Sample
from topicscan.spark.progress import log
from topicscan.text.vocabulary import word_stemmer
from topicscan.themes.model import ThemesModel
from topicscan.topics.base import Taught, top_topics
from topicscan.topics.codebook import AGREED, NamedRows, as_words, text_keys, topics_by_name
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import TopicPlan
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.runtime.jobs import first_bytes
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.sentences import Splitter
from topicscan_udfs.text.tokeniser import OpenVocabulary
from topicscan_udfs.text.words import in_runs, row_hashes
from topicscan_udfs.topics.rare import bags_of

# A word of a description is a cue if this share of its clauses are in its class anyway. That keeps
# out "flight", of "The flight left late".
_LEAST_CUE_SHARE = 0.3
_JUDGED_DOCUMENTS, _JUDGED_BYTES = 500, 1 << 19  # to see whether documents have several subjects
_SURE, _MAIN_SHARE = 0.3, 0.5  # a clause's weight; and the share of those that one subject has


def _clause_rows(rows: NamedRows, split: Splitter) -> NamedRows:
    """Give each clause of an example that example's name."""
    clauses = split(rows.array(ready_tokens=False))
    given, corrections = (
        names and [names[row] for row in clauses.rows] for names in (rows.given, rows.corrections)
    )
    return NamedRows(rows.place, clauses.texts.to_pylist(), given, corrections)


def by_clause(sample: Sample, plan: TopicPlan, rules: TextRules) -> tuple[Sample, TopicPlan]:
    """Return a sample of the documents' clauses, and a plan for those, if the plan asks for it."""
    if not plan.options.sentences:
        return sample, plan
    split = Splitter(rules)
    clauses = pa.concat_arrays([split(texts).texts for texts in in_runs(sample.texts)])
    if not len(clauses):
        raise InputError(f"No document of {sample.name} has a sentence with a word to learn from.")
    # Every copy of a clause gets a hash of its own, so that they are spread through the sample.
    hashes = row_hashes(pa.array(np.arange(len(clauses)) + plan.seed % (1 << 31)).cast(pa.string()))
    chosen = clauses.take(np.argsort(hashes)[: plan.options.sample_docs])
    log.info("Its documents have %s sentences and clauses.", f"{len(clauses):,}")
    earlier = plan.earlier
    return sample._replace(texts=pa.chunked_array([chosen]), whole=sample.texts), plan._replace(
        earlier=replace(earlier, cues=None) if isinstance(earlier, ThemesModel) else earlier,
        examples=plan.examples and _clause_rows(plan.examples, split),
        messages=(),
    )


def _described_words(model: ThemesModel, plan: TopicPlan) -> dict[int, tuple[int, bool]]:
    """Return the words that are in one class's description, with that class, and if its name."""
    rules, stem = (
        model.vocabulary.lexicon.rules,
        word_stemmer(plan.text, model.vocabulary.lexicon.rules),
    )
    vocabulary, classes = OpenVocabulary(rules, name_of=rules.term_maker()), defaultdict(set)

    def stems(text: str) -> set[str]:
        words = vocabulary.tokeniser()(pa.array([as_words(text)])).documents.words
        return set(map(stem, vocabulary.names().take(words).to_pylist()))

    names = {}
    for name, described in model.provenance.codebook.items():
        names[described.topic] = stems(name)
        for each in names[described.topic] | stems(described.description):
            classes[each].add(described.topic)
    found = {}
    for word, own in enumerate(map(stem, model.vocabulary.lexicon.terms)):
        if len(classes.get(own, ())) == 1:
            [topic] = classes[own]
            found[word] = topic, names[topic] == {own}
    return found


def _cues(model: ThemesModel, clauses: pa.ChunkedArray, plan: TopicPlan) -> dict[str, int]:
    """Return the learnt theme of each term that is a cue, or FREE if examples speak against it."""
    if not (described := _described_words(model, plan)):
        return {}
    tokenise, terms = model.vocabulary.lexicon.tokeniser(), model.vocabulary.lexicon.terms
    named, topics = topics_by_name(model), top_topics(replace(model, edits=()), clauses)
    by_word = bags_of(tokenise.documents(clauses), len(terms)).tocsc()
    taught: dict[str, set[int]] = defaultdict(set)  # by an example's text
    if rows := plan.examples:
        for row, name in rows.answers(named).items():
            if name != AGREED:
                taught[str(rows.texts[row])].update(named.get(name or "", ()))
    examples = bags_of(tokenise(pa.array([*taught], pa.string())).documents, len(terms)).tocsc()
    answers, cues = [*taught.values()], {}
    for word, (topic, is_name) in described.items():
        family = model.family_of(topic)
        own = np.isin(topics[by_word[:, [word]].indices], family)
        votes = Counter(bool(answers[row] & {*family}) for row in examples[:, [word]].indices)
        is_borne_out = is_name or own.sum() >= _LEAST_CUE_SHARE * max(len(own), 1)
        if votes:
            cues[terms[word]] = topic if votes[True] >= votes[False] else FREE
        elif is_borne_out and terms[word] not in model.provenance.refuted_cues:
            cues[terms[word]] = topic
    return cues


def _with_taught_documents(taught: Taught | None, rows: NamedRows | None) -> Taught | None:
    """Add the documents that the examples' clauses are from, since they cannot judge the model."""
    if not (taught and rows):
        return taught
    keys = np.array(rows.documents) if rows.documents else text_keys(rows.array(False))
    keys = np.setdiff1d(keys[rows.is_read], taught.keys)
    return Taught(
        np.r_[taught.keys, keys], np.r_[taught.topics, np.full(len(keys), FREE, np.int32)]
    )


def with_mentions(model: TopicModel, sample: Sample, plan: TopicPlan) -> TopicModel:
    """Make a model of clauses one that reads documents, and count the sample's by its themes."""
    assert isinstance(model, ThemesModel)
    model = replace(model, cues=None)
    clauses, by_clauses = by_clause(sample, plan, model.vocabulary.lexicon.rules)
    refuted = plan.earlier.provenance.refuted_cues if plan.earlier else []
    judged = _cues(model.noting(refuted_cues=refuted), clauses.texts, by_clauses)
    cues = {term: topic for term, topic in judged.items() if topic != FREE}
    model = replace(model, cues=cues, taught=_with_taught_documents(model.taught, plan.examples))
    job = replace(model, edits=()).job(CorpusFacts(sample.name), JobSettings(ScanSettings(top=1)))
    state, counts, without = job.prepare(), np.zeros(model.learnt_size, np.int64), 0
    for texts in in_runs(sample.texts):
        mentioned = job.weigh(state, 1, texts).counted()
        counts, without = (
            counts + mentioned.sum(axis=0),
            without + (mentioned.sum(axis=1) == 0).sum(),
        )
    return model.noting(
        mention_counts=[*counts.tolist(), int(without), len(sample.texts)],
        refuted_cues=sorted({*refuted, *judged} - {*cues}),
        learnt_from=plan.earlier and plan.earlier.model_id,
    )


def several_subjects_share(model: TopicModel, texts: pa.ChunkedArray) -> float:
    """Return the share of the documents in which no one theme has most of the sure clauses."""
    if not model.HAS_HEAD or model.vocabulary.lexicon.rules.ready_tokens:
        return 0.0
    texts = first_bytes(texts[:_JUDGED_DOCUMENTS], _JUDGED_BYTES).combine_chunks()
    clauses = Splitter(model.vocabulary.lexicon.rules)(texts)
    job = model.job(CorpusFacts("the sample"), JobSettings(ScanSettings(min_confidence=0)))
    weights = np.nan_to_num(job.weigh(job.prepare(), 1, clauses.texts).weights)
    counts = np.zeros((len(texts), model.size))
    np.add.at(counts, clauses.rows, weights >= _SURE)
    sure = counts.sum(axis=1)
    return float(((sure > 1) & (counts.max(axis=1) <= _MAIN_SHARE * sure)).mean())
