import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.relevance import stems as stemming
from topicscan_udfs.relevance.stems import split_classes
from topicscan_udfs.text import tokeniser as open_vocabulary
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.topics.inference import Inference, Sweeps, TopicCounts

# Tokens in the topics of sport, society and cooking.
COUNTS = {
    "race": [100, 100, 0],
    "racing": [90, 0, 0],
    "racial": [0, 80, 0],
    "racism": [0, 60, 0],
    "racy": [0, 0, 3],
    "car": [300, 0, 0],
    "cars": [100, 0, 0],
    "law": [0, 300, 0],
}
WORDS, MATRIX = list(COUNTS), csr_array(np.array([*COUNTS.values()], float))
SUBCLASSES = split_classes([word[:3] for word in WORDS], MATRIX, 0.15)


def test_a_word_of_two_senses_does_not_hold_a_class_together():
    heads = [WORDS[head] for head in SUBCLASSES.heads]
    assert heads == ["race", "race", "racial", "racial", "race", "car", "car", "law"]


def test_a_token_goes_by_its_context(monkeypatch):
    monkeypatch.setattr(open_vocabulary, "MOST_FORMS", 0)
    topics, inference = (
        TopicCounts(MATRIX, np.full(3, 0.1), 0.01),
        Inference("gibbs", Sweeps(5, 0, 4), 0),
    )
    job = stemming.StemJob(
        Lexicon(TextRules(), WORDS, ["laws"]), topics, inference, "en", SUBCLASSES, {"law": "law"}
    )
    state = job.start(job.prepare(), 1)
    for _ in range(2):  # The second time, its memory of unknown words has been cleared.
        columns = job.process(
            state, 1, pa.array(["Cars race, racing cars", "race law laws zebras", "zebras", None])
        )
        assert columns["text"].to_pylist() == [
            ["car", "race", "race", "car"],
            ["racial", "law", "law", "zebra"],
            ["zebra"],
            None,
        ]
        assert columns["unknown_token_count"].to_pylist() == [0, 1, 1, 0]
