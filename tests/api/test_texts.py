import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import topicscan
from tests.planted import THEMES, short_table
from topicscan import InputError

TEXTS = [f"{text} was in the news." for text in short_table(60)["text"].to_pylist()]
SHAPES = {
    "tuple": tuple,
    "generator": lambda texts: (text for text in texts),
    "dict": lambda texts: dict(enumerate(texts)),
    "series": pd.Series,
    "categories": lambda texts: pd.Series(texts, dtype="category"),
    "arrow series": lambda texts: pd.Series(texts, dtype=pd.ArrowDtype(pa.string())),
    "arrow views": lambda texts: pa.array(texts, pa.string_view()),
    "numpy": np.array,
    "arrow": pa.array,
    "chunks": lambda texts: pa.chunked_array([texts[:1], texts[1:]]),
    "scalars": lambda texts: [*pa.array(texts)],
    "passages": lambda texts: [[None, text, ""] for text in texts],
    "arrow passages": lambda texts: pa.array([[text] for text in texts]),
    "one column": lambda texts: np.array(texts)[:, None],
}


@pytest.fixture(scope="module")
def model():
    return topicscan.fit(TEXTS, 4)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_shape_of_texts_gives_what_a_list_does(model, shape):
    assert topicscan.fit(shape(TEXTS), 4).model_id == model.model_id
    np.testing.assert_array_equal(model.infer(shape(TEXTS)), model.infer(TEXTS))
    assert model.label(shape(TEXTS)).top_topic.tolist() == model.label(TEXTS).top_topic.tolist()


def test_a_dicts_keys_are_the_ids(model):
    sheet = model.label({"OPS-1": "oven flour", "OPS-2": None})
    assert sheet.index.tolist() == sheet.id.tolist() == ["OPS-1", "OPS-2"]
    assert sheet.scan_status.tolist() == ["ok", "empty"]


def test_a_number_among_texts_is_text_and_a_missing_value_is_none(model):
    sheet = model.label(["oven", 42, np.float32(1.5), float("nan"), np.float32("nan"), pd.NA])
    assert sheet.scan_status.tolist() == ["ok", *["no_known_words"] * 2, *["empty"] * 3]


def test_a_model_of_text_reads_even_short_passages_as_text(model):
    found = model.infer([["oven flour", "garlic"], ["Comet!"]])
    np.testing.assert_array_equal(found, model.infer(["oven flour\n\ngarlic", "Comet!"]))


def test_the_user_may_say_what_lists_hold():
    lists = [["solar eclipse", word] for word in THEMES["sky"]] * 6
    assert "solar eclipse" in topicscan.fit(lists, 2).vocabulary
    as_text = topicscan.fit(lists, 2, settings={"input.lists": "passages"})
    assert {"solar", "eclipse"} < {*as_text.vocabulary}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "Put a single text in a list"),
        (7, "not 7"),
        ({*TEXTS}, "no order"),
        ({"id": [1], "text": ["oven"]}, r"data\['text'\]"),
        ([{"text": "oven"}], "position 0 is {'text': 'oven'}"),
        ([None, 1, 2], "position 1 is 1"),
        (["oven", ["flour"]], r"position 1 is \['flour'\]"),
        (["oven", "flour \ud800"], "position 1"),
        ([THEMES["sky"]] * 50 + [["The oven is too hot."]], "sentences such as 'The oven"),
        ([[*THEMES["sky"], "the oven is far too hot"]], '"input.lists": "passages"'),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_cause(texts, message):
    with pytest.raises(InputError, match=message):
        topicscan.fit(texts, 2)
