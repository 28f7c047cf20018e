"""What the tests of the release's fixtures share. tests/fixtures/README.md describes those."""

import json
from pathlib import Path

import pytest
from pyspark.ml.linalg import Vector, Vectors

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = FIXTURES / "rows-v1"
TEXTS_FILE = ROWS / "texts.jsonl"
TEXTS = [json.loads(line) for line in TEXTS_FILE.read_bytes().splitlines()]
VECTOR_SIZE = 32
# The last bits of a float32 sum depend on the processor's vector instructions.
ROUNDING = 1e-4


def recorded(name):
    return json.loads((ROWS / f"{name}.json").read_bytes())


def roughly(value):
    """Equal to the same nested lists and dicts, with their floats within rounding."""
    if isinstance(value, dict):
        return {key: roughly(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(roughly, value)]
    return pytest.approx(value, abs=ROUNDING) if isinstance(value, float) else value


def _comparable(row, columns):
    """Without what rounding may decide: the order of equal scores, and a word's tied topics."""
    row = {name: row[name] for name in columns}
    if row.get("label_scores"):
        scores = {each["label"]: each["score"] for each in row["label_scores"]}
        row["label_scores"] = [scores, [*scores.values()]]
        row["predicted_label"] = scores[row["predicted_label"]]
        row["predicted_labels"] = sorted(row["predicted_labels"])
    if row.get("token_topics"):
        row["token_topics"] = [
            word if (word["weight"] or 0) > 0.51 else word | {"topic": None}
            for word in row["token_topics"]
        ]
    return row


def assert_same_rows(found, expected):
    """In any order. A later release may add columns."""
    assert sorted(row["id"] for row in found) == sorted(row["id"] for row in expected)
    by_id = {row["id"]: row for row in found}
    for row in expected:
        assert _comparable(by_id[row["id"]], row) == roughly(_comparable(row, row))


def ml_frame(spark):
    """The fixed texts, with their `indices` as vectors of counts."""

    def counts(indices):
        return Vectors.dense([indices.count(str(index)) for index in range(VECTOR_SIZE)])

    rows = [(row["id"], row["text"], counts(row["indices"] or [])) for row in TEXTS]
    return spark.createDataFrame(rows, ["id", "text", "features"]).coalesce(1)


def ml_rows(model, frame):
    def plain(value):
        return value.toArray().tolist() if isinstance(value, Vector) else value

    rows = model.transform(frame).drop("text", "features").collect()
    return [{name: plain(value) for name, value in row.asDict(True).items()} for row in rows]
