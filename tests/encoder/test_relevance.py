"""Relevance models with a real encoder, which is downloaded from Hugging Face."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.encoder.test_themes import MINILM, TEXTS, TRUTH


@pytest.mark.parametrize("as_tokens", [False, True])
def test_class_names_that_no_document_has(cli, tmp_path, as_tokens):
    names = ["farm_animals", "european capital city", "musical_instruments"]
    texts = [text.split() for text in TEXTS] if as_tokens else TEXTS
    (tmp_path / "names.txt").write_text("\n".join(names))
    pq.write_table(pa.table({"text": texts}), tmp_path / "in.parquet")
    flags = "--class-words", tmp_path / "names.txt", "--encoder", MINILM
    cli("relevance", tmp_path / "in.parquet", *flags, "--out", tmp_path / "model")
    model = topicscan.load(tmp_path / "model")
    found = np.array(model.labels)[model.infer(texts).argmax(axis=1)]
    assert (found == np.array(names)[TRUTH]).mean() > 0.9


def test_a_missing_encoder_is_reported_before_the_work(attempt, tmp_path):
    pq.write_table(pa.table({"text": TEXTS, "label": TRUTH}), tmp_path / "in.parquet")
    (tmp_path / "empty").mkdir()
    flags = "--label-column", "label", "--encoder", tmp_path / "empty", "--out", tmp_path / "model"
    result = attempt("relevance", tmp_path / "in.parquet", *flags)
    assert "Cannot load the encoder" in result.error
    assert "sample" not in result.err
