"""Alerts, over nights of planted texts."""

import json

import numpy as np
import pyarrow as pa
import pytest

import topicscan
from tests.passes.planted import ORDINARY, RARE, table
from topicscan.passes.alerts import alerts
from topicscan_udfs import alerts as sampling

HISTORY = table(8_000)


@pytest.fixture(scope="module")
def model():
    return topicscan.fit(HISTORY["text"].to_pylist(), ORDINARY)


class Nights:
    """The runs of one incremental output."""

    def __init__(self, model):
        self.model, self.record, self.past = model, {}, None

    def __call__(self, rows):
        weights = self.model.infer(rows["text"].to_pylist())
        topics = [[] if np.isnan(own[0]) else [int(own.argmax())] for own in weights]
        sample = pa.table([range(len(rows)), rows["id"], rows["text"], topics], names=COLUMNS.names)
        self.record, self.past = alerts(
            self.model._model, sample.cast(COLUMNS), len(rows), self.record, self.past
        )
        return [each for each in self.record["new_themes"] if each["is_new"]], self.record["spikes"]


COLUMNS = sampling.SAMPLE_COLUMNS


@pytest.fixture
def night(model):
    (night := Nights(model))(HISTORY)
    return night


def ids_of(rows, theme):
    return {*rows.filter(np.array(rows["theme"]) == theme)["id"].to_pylist()}


def test_quiet_nights_raise_next_to_nothing_and_the_past_is_bounded(night):
    assert sum(any(night(table(1_000, seed=seed))) for seed in range(1, 21)) <= 1
    assert night.past.schema.types == [pa.int32(), *[pa.float32()] * 3]
    assert len(night.past) <= (1 << 17) + (1 << 19) + ORDINARY + 2


@pytest.mark.parametrize("has_history", [True, False])
def test_a_new_subject_is_told_once_with_its_counts_and_rows(model, night, has_history):
    night = night if has_history else Nights(model)
    [theme], spikes = night(rows := table(2_000, {RARE: 25}, seed=1))
    assert (theme["documents"], theme["words"][0][0], spikes) == (25, "u", [])
    assert theme["usual_documents"] < 3
    assert len({*theme["ids"]} & ids_of(rows, RARE)) == 5
    assert night(table(2_000, {RARE: 10}, seed=2)) == ([], [])
    assert night.record["new_themes"][0]["documents"] == 35


def test_a_known_theme_that_spikes_is_no_new_one(model, night):
    themes, [spike] = night(rows := table(2_000, {3: 500}, seed=1))
    assert not themes
    assert spike["documents"] == pytest.approx(len(ids_of(rows, 3)), rel=0.03)
    assert spike["usual_documents"] == pytest.approx(2_500 / ORDINARY, rel=0.1)
    assert {*spike["ids"]} <= ids_of(rows, 3)


def test_a_slow_riser_adds_up_over_the_nights(model):
    def with_words(rows, count):
        texts = rows["text"].to_pylist()
        texts[:count] = [f"{text} parcel" for text in texts[:count]]
        return rows.set_column(1, "text", [texts])

    (night := Nights(model))(with_words(table(20_000, seed=99), 20))
    found = [night(with_words(table(1_000, seed=seed), 5))[0] for seed in range(1, 9)]
    [(first, theme)] = [(at, theme) for at, themes in enumerate(found) for theme in themes]
    assert (first > 0, theme["words"], theme["documents"]) == (True, ["parcel"], 5 * (first + 1))


def test_every_copy_counts_and_no_private_word_is_recorded(night):
    rows = table(2_000, seed=1)
    texts = rows["text"].to_pylist()
    texts[:30] = [
        f"gateway timeout at checkout, card 4111 1111 1111 1111 {t[:5]}" for t in texts[:30]
    ]
    texts[0] += " Zylberstajn"
    [theme], _ = night(rows.set_column(1, "text", [texts]))
    assert (theme["documents"], {*theme["words"]}) == (
        30,
        {"gateway", "timeout", "checkout", "card"},
    )
    assert not any(word in json.dumps(night.record).lower() for word in ("zylber", "4111"))


def test_the_sample_is_bounded_and_the_same_in_any_order(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_SAMPLED", 150)
    rows = HISTORY[:2_000].append_column("topics", [[[0]] * 2_000]).select(["id", "text", "topics"])

    def kept(order, step):
        sample = sampling._Sample(None)
        for batch in rows.take(order).to_batches(step):
            sample.add(*batch.columns)
        return sample.rows()

    found = kept(np.arange(2_000), 5_000)
    assert len(found) == 150
    assert found == kept(np.random.default_rng(0).permutation(2_000), 100)
