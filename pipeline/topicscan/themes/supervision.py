"""Turn a plan's codebook and examples, and what an earlier model was taught, into lessons."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan.spark.driver import Sample
from topicscan.spark.progress import log
from topicscan.text.vocabulary import word_stemmer
from topicscan.themes.groups import Topics
from topicscan.themes.lessons import Lessons
from topicscan.topics.base import Taught, top_topics
from topicscan.topics.codebook import (
    AGREED,
    AGREES,
    GIVEN,
    NONE,
    plain_spelling,
    text_keys,
    topics_by_name,
)
from topicscan.topics.plan import TopicPlan, check_room
from topicscan.topics.provenance import Described, Provenance
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import FREE


class Supervised(NamedTuple):
    """A sample with its examples put first, and all that the user has said of its themes."""

    texts: pa.ChunkedArray
    sources: np.ndarray  # each text's row in the sample, or -1
    topics: Topics
    names: dict[int, str]
    lessons: Lessons | None
    taught: Taught | None
    facts: dict[str, object]  # for the provenance


class _Numbers:
    """The numbers of the named themes. The earlier model's come first."""

    def __init__(self, plan: TopicPlan) -> None:
        earlier = plan.earlier
        self.names = dict(enumerate(earlier.learnt_names() if earlier else []))
        self.known = topics_by_name(earlier) if earlier else {}
        self.none_topic = earlier.provenance.none_topic if earlier else None

    def of(self, name: str | None) -> list[int]:
        """Return the themes that a name stands for, and give a new name the next number."""
        if name is None:
            self.none_topic = len(self.names) if self.none_topic is None else self.none_topic
            self.names.setdefault(self.none_topic, NONE)
            return [self.none_topic]
        if name not in self.known:
            self.known[name], self.names[len(self.names)] = [len(self.names)], name
        return self.known[name]


def _codebook(plan: TopicPlan, numbers: _Numbers) -> tuple[dict[str, Described], dict[int, str]]:
    """Return the whole codebook, and the descriptions that are yet to find their documents.

    One that the earlier model has followed would only undo the corrections that were made since.
    """
    facts = plan.earlier.provenance if plan.earlier else Provenance()
    codebook, spellings = dict(facts.codebook), {plain_spelling(n): n for n in numbers.known}
    empty = {topic for topic, count in enumerate(facts.topic_documents) if not count}
    active = {each.topic: each.description for each in codebook.values() if each.topic in empty}
    for name, description in (plan.seed_words or {}).items():
        name = name if name in numbers.known else spellings.get(plain_spelling(name), name)
        if name not in codebook or codebook[name].description != description:
            if not any(numbers.names[topic] for topic in numbers.known.get(name, ())):
                numbers.known.pop(name, None)  # Its topic was dropped, and it is wanted again.
            codebook[name] = Described(topic=numbers.of(name)[0], description=description)
            active[codebook[name].topic] = description
    return codebook, active


def _new_examples(plan: TopicPlan, numbers: _Numbers) -> dict[int, int]:
    """Return the theme of each example by its key. Of two with one text, the later counts."""
    if not (rows := plan.examples):
        return {}
    answers, texts = rows.answers(numbers.known), rows.array(plan.rules.ready_tokens)
    keys, before = text_keys(texts).tolist(), np.full(len(texts), FREE)
    if plan.earlier:
        before = top_topics(replace(plan.earlier, edits=()), pa.chunked_array([texts]))
    elif AGREED in answers.values():
        raise InputError(f"{rows.place} has {AGREES!r}, but no {GIVEN} to say what is right.")
    themes = {}
    for row, name in answers.items():
        if name == AGREED:
            choices = numbers.of(None) if before[row] == FREE else [int(before[row])]
        else:
            choices = numbers.of(name)
        themes[keys[row]] = int(before[row]) if before[row] in choices else choices[0]
    return themes


def _examples_in(
    themes: dict[int, int], sample: Sample, plan: TopicPlan
) -> tuple[pa.ChunkedArray, np.ndarray, np.ndarray]:
    """Return the texts that have these keys, their keys, and their rows in the sample or -1."""
    texts = sample.texts
    if plan.examples:
        listed = plan.examples.array(plan.rules.ready_tokens).cast(texts.type)
        texts = pa.chunked_array([*texts.chunks, listed])
    keys, firsts = np.unique(text_keys(texts), return_index=True)
    first_of = dict(zip(keys.tolist(), firsts.tolist(), strict=True))
    found = [key for key, theme in themes.items() if theme != FREE and key in first_of]
    rows = np.array([first_of[key] for key in found], np.int64)
    return texts.take(rows), np.array(found, np.int64), np.where(rows < len(sample.texts), rows, -1)


def _as_dict(taught: Taught | None) -> dict[int, int]:
    return dict(zip(taught.keys.tolist(), taught.topics.tolist(), strict=True)) if taught else {}


def taught_rows(
    taught: Taught, sample: Sample, plan: TopicPlan
) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Return the texts at hand that taught a model, and their themes."""
    texts, keys, _ = _examples_in(themes := _as_dict(taught), sample, plan)
    return texts, np.array([*map(themes.get, keys.tolist())], np.int64)


def supervise(sample: Sample, plan: TopicPlan) -> Supervised:
    """Number the named themes, and find the examples: the new ones, and those of earlier rounds."""
    numbers, earlier = _Numbers(plan), plan.earlier
    facts, old = earlier.provenance if earlier else Provenance(), len(numbers.names)
    codebook, descriptions = _codebook(plan, numbers)
    described, before = len(numbers.names), _as_dict(earlier.taught if earlier else None)
    given = _new_examples(plan, numbers)
    own = [topic for topic in range(old, len(numbers.names)) if topic != numbers.none_topic]
    if new_names := [repr(numbers.names[topic]) for topic in own if topic >= described]:
        log.info("The examples make %d new topic(s): %s.", len(new_names), ", ".join(new_names))
    check_room(old + len(own), plan.options)

    topics: Topics = None if isinstance(plan.options.topics, str) else plan.options.topics
    if not earlier and topics == len(own):  # No theme is free, and no row may be forced.
        numbers.of(None)
    if topics is not None:  # The user counts the topics that are shown.
        topics = (np.array(topics) + len(numbers.names) - old - len(own)).tolist()
    texts, sources = sample.texts, np.arange(len(sample.texts))
    noted: dict[str, object] = {"splits": facts.splits} if facts.splits else {}
    if not (codebook or given or before or facts.splits):
        return Supervised(texts, sources, topics, numbers.names, None, None, noted)

    # By their keys, new examples are in an order that is as good as random.
    new = {key: given[key] for key in sorted(given) if before.get(key) != given[key]}
    themes = new | {key: theme for key, theme in before.items() if key not in new}
    examples, taught = np.zeros(0, np.int64), None
    if themes:
        first, keys, rows = _examples_in(themes, sample, plan)
        examples, rest = (
            np.array([*map(themes.get, keys.tolist())], np.int64),
            np.setdiff1d(sources, rows),
        )
        texts, sources = (
            pa.chunked_array([*first.chunks, *texts.take(rest).chunks]),
            np.r_[rows, rest],
        )
        taught = Taught(np.array([*themes], np.int64), np.array([*themes.values()], np.int32))
    stem = word_stemmer(plan.text, plan.rules)
    lessons = Lessons(numbers.names, descriptions, examples, len(new), numbers.none_topic, stem)
    lessons = lessons._replace(foreign=np.flatnonzero(sources < 0))
    noted |= {"codebook": codebook, "own_topics": [*facts.own_topics, *own]}
    noted["none_topic"] = numbers.none_topic
    return Supervised(texts, sources, topics, numbers.names, lessons, taught, noted)
