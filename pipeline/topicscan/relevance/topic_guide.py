"""What a topic model adds to an expansion: its topics' words, and the documents of those topics."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, diags_array

from topicscan.relevance.expansion_files import WeightedTopic
from topicscan.search.index import Index, Query
from topicscan.search.topics import SearchModel
from topicscan_udfs.relevance.feedback import FeedbackSet, addable, best_terms, mixed
from topicscan_udfs.search.jobs import SearchJob, shortness
from topicscan_udfs.search.topic_jobs import TopicSearchJob
from topicscan_udfs.text.rules import TextRules

_TOPIC_WORDS_SHARE = 0.2  # of the weight of the added words
_LEAST_SHARE_LISTED = 0.05


class TopicGuide:
    """A long query says what it wants, so topics count for less in it."""

    def __init__(
        self, model: SearchModel, queries: Sequence[Query], feedback: csr_array, mixtures: csr_array
    ) -> None:
        self._model, self._topics = model, model.query_topics(queries, feedback, mixtures)
        self._shortness = shortness(np.array([*map(len, queries)]))
        self.terms, self._chances = model.term_chances(self._topics)

    def with_topic_words(
        self, added: Sequence[Query], index: Index, rules: TextRules, size: int
    ) -> list[dict[str, float]]:
        """The best `size` of each query's words from its feedback and from its topics."""
        numbers = np.array([index.numbers[term] for term in self.terms], int)
        scores = csr_array(self._chances @ diags_array(index.counts.idf[numbers]))
        scores.sort_indices()
        usable = addable(self.terms, rules) & (index.counts.documents[numbers] > 0)
        from_topics = best_terms(scores, self.terms, usable, size)
        shares = 1 - _TOPIC_WORDS_SHARE * self._shortness
        parts = zip(added, from_topics, shares.tolist(), strict=True)
        return [dict([*mixed(*each).items()][:size]) for each in parts]

    def job(
        self, by_words: SearchJob, sets: Sequence[FeedbackSet], weight: float
    ) -> TopicSearchJob:
        """Topics count for little where the feedback is scattered over them."""
        scales = [
            scorer.scores(each.documents, each.documents.lengths).data.max(initial=0)
            or scorer.weights.sum() / 2  # about what a document with all the words would score
            for scorer, each in zip(by_words.scorer.one_by_one(), sets, strict=True)
        ]
        shares, agreement = self._topics
        weights = weight * self._shortness * agreement**2 * scales
        return TopicSearchJob(by_words, self._model.job, shares.sqrt(), weights)

    def leading_topics(self, query: int) -> list[WeightedTopic]:
        row = self._topics.shares[[query]]
        pairs = zip(row.indices.tolist(), row.data.tolist(), strict=True)
        return [
            WeightedTopic(topic, self._model.names[topic], share)
            for place, (topic, share) in enumerate(sorted(pairs, key=lambda pair: -pair[1]))
            if share >= _LEAST_SHARE_LISTED or not place
        ]
