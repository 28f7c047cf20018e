"""Themes with real encoders, which are downloaded from Hugging Face."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sentence_transformers
from sklearn.metrics import adjusted_rand_score

import topicscan
from tests.processes.running import succeed
from topicscan.spark.driver import run_here
from topicscan.text.embeddings import encoded
from topicscan_udfs.runtime.jobs import ASSIGNED_GPU
from topicscan_udfs.text.encoder import Encoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
E5 = "intfloat/e5-small-v2"

# Only their meaning can join the words of a theme.
WORDS = {
    "animals": "horse dog cat sheep goat cow pig rabbit",
    "cities": "paris berlin madrid rome vienna lisbon prague warsaw",
    "instruments": "violin piano cello flute trumpet guitar oboe clarinet",
}
TRUTH = np.repeat([0, 1, 2], 16)


def in_two_texts(phrases):
    """A model keeps no word of a single document. The words that are added tell no theme."""
    return [f"{phrase} {added}" for phrase in phrases for added in ("photo", "video")]


TEXTS = in_two_texts(" ".join(WORDS.values()).split())


def test_the_encoder_finds_what_words_cannot_and_the_model_does_without_it(cli, tmp_path):
    pq.write_table(pa.table({"text": TEXTS}), tmp_path / "in.parquet")
    flags = "--topics", 3, "--encoder", MINILM, "--out", tmp_path / "model"
    result = cli("learn", tmp_path / "in.parquet", *flags)
    assert "48 of the sample's 48 documents get an embedding" in result.err
    script = (
        "import sys; sys.modules['torch'] = sys.modules['sentence_transformers'] = None; "
        f"import topicscan; print(topicscan.load(sys.argv[1]).infer({TEXTS}).argmax(1).tolist())"
    )
    found = json.loads(succeed(sys.executable, "-c", script, tmp_path / "model").out)
    assert adjusted_rand_score(TRUTH, found) == 1
    assert adjusted_rand_score(TRUTH, topicscan.fit(TEXTS, 3).infer(TEXTS).argmax(axis=1)) < 0.5

    again = cli(
        "learn", tmp_path / "in.parquet", "--from", tmp_path / "model", "--out", tmp_path / "b"
    )
    assert "get an embedding" in again.err


def test_a_multilingual_encoder_joins_translations():
    translations = [
        "I lost my card|Ich habe meine Karte verloren|He perdido mi tarjeta|J'ai perdu ma carte|"
        "我的银行卡丢了|カードをなくしました|Ho perso la mia carta|Ik ben mijn bankpas kwijt",
        "The parcel has not arrived|Das Paket ist nicht angekommen|El paquete no ha llegado|"
        "Le colis n'est pas arrivé|包裹还没有送到|荷物がまだ届きません|Il pacco non è arrivato|"
        "Het pakket is niet bezorgd",
        "I forgot my password|Ich habe mein Passwort vergessen|Olvidé mi contraseña|"
        "J'ai oublié mon mot de passe|我忘记了密码|パスワードを忘れました|"
        "Ho dimenticato la password|Ik ben mijn wachtwoord vergeten",
    ]
    texts = in_two_texts("|".join(translations).split("|"))
    model = topicscan.fit(texts, 3, encoder=MULTILINGUAL)
    assert adjusted_rand_score(TRUTH, model.infer(texts).argmax(axis=1)) == 1


def test_vectors_are_the_librarys_in_the_texts_order(tmp_path):
    library = sentence_transformers.SentenceTransformer(MINILM, device="cpu")
    library.save(str(tmp_path))
    texts = ["short", "a somewhat longer text", "short", "long " * 100]
    found = encoded(
        pa.chunked_array([texts]), Encoder(str(tmp_path), 128), lambda *task: run_here(1, *task)
    )
    np.testing.assert_allclose(found, library.encode(texts), atol=1e-5)


@pytest.mark.parametrize("name", [MINILM, "sentence-transformers/all-mpnet-base-v2"])
def test_the_token_limit_can_be_raised_as_far_as_the_network_has_positions(name):
    def reads(word, limit):
        """Whether the word at this place changes the vector. Both are preset to under 400."""
        texts = ["the " * word + end + " the" * 200 for end in ("violin", "horse")]
        return not np.allclose(*Encoder(name, limit).encode(texts, 1), atol=1e-6)

    assert not reads(100, 16)
    assert reads(450, 500)
    assert reads(509, 8192)


def test_a_model_gets_the_prefix_that_it_needs(tmp_path):
    library = sentence_transformers.SentenceTransformer(E5, device="cpu")
    found = Encoder(E5, 128).encode(["lost card"], 1)
    np.testing.assert_allclose(found, library.encode(["query: lost card"]), atol=1e-5)

    library.prompts = {"query": "find: ", "Clustering": "group: "}
    library.save(str(tmp_path))
    found = Encoder(str(tmp_path), 128).encode(["lost card"], 1)
    np.testing.assert_allclose(found, library.encode(["group: lost card"]), atol=1e-5)


def test_the_budget_limits_the_texts_that_are_encoded(monkeypatch):
    seen, encode = [], Encoder.encode
    monkeypatch.setattr(
        Encoder,
        "encode",
        lambda self, texts, threads: seen.extend(texts) or encode(self, texts, threads),
    )
    topicscan.fit(TEXTS, 3, encoder=MINILM, settings={"embedding.docs": 20})
    assert len(seen) == 20


def test_the_encoder_takes_the_tasks_gpu(monkeypatch):
    devices, load = [], sentence_transformers.SentenceTransformer

    def on_the_processor(name, device):
        devices.append(device)
        return load(name, device="cpu")

    monkeypatch.setattr(sentence_transformers, "SentenceTransformer", on_the_processor)
    before = ASSIGNED_GPU.set(1)
    try:
        Encoder(MINILM, 16).encode(["text"], 1)
    finally:
        ASSIGNED_GPU.reset(before)
    assert devices == ["cuda:1"]


@pytest.mark.parametrize("name", ["missing", "empty"])
def test_a_missing_model_gives_one_message_before_the_long_work(
    attempt, corpus_file, tmp_path, name
):
    (tmp_path / "empty").mkdir()
    flags = "--topics", 3, "--encoder", tmp_path / name, "--out", tmp_path / "model"
    result = attempt("learn", corpus_file, *flags)
    assert f"Cannot load the encoder '{tmp_path / name}'" in result.error
    assert "Drawing" not in result.err
