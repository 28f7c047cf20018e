import json
import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyspark.errors import PythonException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.clustering import LDA
from pyspark.ml.evaluation import (
    MulticlassClassificationEvaluator,
)
from pyspark.ml.feature import CountVectorizer, RegexTokenizer, StringIndexer, VectorAssembler
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

import topicscan
from tests.ml.estimators import matrix, validated, written
from tests.planted import THEMES, planted_table
from topicscan import InputError
from topicscan.ml import (
    GTRFModel,
    OneScanLDA,
    OneScanLDAModel,
    PerplexityEvaluator,
    RelevanceClassifier,
)
from topicscan_udfs.readers import vectors as spelling

# The themes' words stand at every third index, and no document has the others.
WORDS = [f"{word}{mark}" for theme in THEMES.values() for word in theme for mark in ("", "2", "3")]


def counts_of(text):
    counts = Counter(text.lower().strip(".").split())
    return [counts[word] for word in WORDS]


def vector_frame(spark, *vectors):
    schema = StructType().add("features", VectorUDT())
    return spark.createDataFrame([(each,) for each in vectors], schema).coalesce(1)


def sparse(counts):
    return Vectors.sparse(len(counts), {at: count for at, count in enumerate(counts) if count})


@pytest.fixture(scope="module")
def counts():
    return [*map(counts_of, planted_table(200)["text"].to_pylist())]


@pytest.fixture(scope="module")
def vectors(spark, counts):
    return vector_frame(spark, *map(sparse, counts)).localCheckpoint()


@pytest.fixture(scope="module")
def vector_model(vectors):
    return OneScanLDA(k=4, maxIter=60, seed=-7).fit(vectors)


@pytest.fixture(scope="module")
def text_model(spark, model_folder):
    return OneScanLDAModel.load(str(model_folder))


def test_topics_are_in_the_vectors_own_indices(vector_model):
    topics, by_word = vector_model.describeTopics(8), vector_model.topicsMatrix().toArray()
    assert topics.columns == ["topic", "termIndices", "termWeights"]
    assert by_word.shape == (vector_model.vocabSize(), 4) == (len(WORDS), 4)
    np.testing.assert_allclose(by_word.sum(axis=0), 1)
    found = set()
    for topic, indices, weights in topics.collect():
        found.add(frozenset(WORDS[index] for index in indices))
        np.testing.assert_allclose(weights, np.sort(by_word[:, topic])[::-1][:8])
        np.testing.assert_allclose(weights, by_word[indices, topic])
    assert found == set(map(frozenset, THEMES.values()))


def test_dense_vectors_are_as_sparse_ones_and_rows_without_words_get_zeros(
    spark, vector_model, counts
):
    nothing, unseen = Vectors.sparse(len(WORDS), {}), Vectors.sparse(len(WORDS), {1: 2})
    rows = vector_frame(spark, sparse(counts[0]), None, Vectors.dense(counts[0]), nothing, unseen)
    found = vector_model.transform(rows, {vector_model.statusCol: "status"})
    found = VectorAssembler(inputCols=["topicDistribution"], outputCol="next").transform(found)
    mixtures = matrix(found, "next")
    assert vector_model.topicsMatrix()[0, int(mixtures[0].argmax())] > 0.05  # "rocket"
    np.testing.assert_array_equal(mixtures[0], mixtures[2])
    np.testing.assert_allclose(mixtures.sum(axis=1), [1, 0, 1, 0, 0], atol=1e-6)
    statuses = [row.status for row in found.collect()]
    assert statuses == ["ok", "empty", "ok", "empty", "no_known_words"]


def test_a_vector_model_opens_in_the_cli_with_its_words(
    cli, vector_model, vectors, counts, tmp_path
):
    expected, folder = matrix(vector_model.transform(vectors)), str(tmp_path / "model")
    vector_model.save(folder)
    indices = [np.repeat(range(len(WORDS)), each).astype(str).tolist() for each in counts]
    np.testing.assert_array_equal(topicscan.load(folder).infer(indices), expected)
    with pytest.raises(InputError, match=r"write\(\).overwrite\(\)"):
        vector_model.save(folder)

    OneScanLDAModel.load(folder).setVocabulary(WORDS).write().overwrite().save(f"file://{folder}")
    tokens = [np.repeat(WORDS, each).tolist() for each in counts]
    pq.write_table(pa.table({"id": range(200), "text": tokens}), tmp_path / "tokens.parquet")
    cli("scan", tmp_path / "tokens.parquet", "--model", folder, "--out", tmp_path / "out")
    np.testing.assert_array_equal(written(tmp_path / "out"), expected)
    assert {name.split(", ")[0] for name in topicscan.load(folder).topic_names} < set(WORDS)

    loaded = OneScanLDAModel.load(folder)
    assert (loaded.uid, loaded.getSeed()) == (vector_model.uid, -7)
    np.testing.assert_array_equal(matrix(loaded.transform(vectors)), expected)
    for row in loaded.describeTopics().collect():
        assert row.terms == [WORDS[index] for index in row.termIndices]


@pytest.mark.slow
def test_on_text_it_is_the_clis_model_with_the_clis_results(
    cli, texts, text_model, corpus_file, model_folder, tmp_path
):
    fitted = OneScanLDA(k=4, maxIter=60, featuresCol="text").fit(texts.select("text"))
    fitted.save(tmp_path / "model")
    reference = topicscan.load(model_folder)
    assert topicscan.load(tmp_path / "model").model_id == reference.model_id
    expected = reference.infer(pq.read_table(corpus_file)["text"].to_pylist())
    np.testing.assert_array_equal(matrix(text_model.transform(texts).orderBy("id")), expected)
    scores = json.loads(cli("evaluate", corpus_file, "--model", model_folder).out)
    assert text_model.logPerplexity(texts) == pytest.approx(math.log(scores["perplexity"]))
    assert text_model.logLikelihood(texts) == pytest.approx(
        -600 * 30 * math.log(scores["perplexity"])
    )


def test_every_other_column_stays_as_it_is(spark, text_model):
    rows = spark.range(3, numPartitions=4).selectExpr(
        "named_struct('body', 'rocket orbit', 'body2', null) as doc",
        "map('a', array(id)) as `a.b`",
        "timestamp'1500-01-01 01:02:03.000004' as `back``tick`",
        "interval 2 months as _text",
        "cast(x'ff' as string) as scan_status",
        "cast(id as decimal(30, 4)) as topics",
        "id",
    )
    rows = VectorAssembler(inputCols=["id"], outputCol="features").transform(rows)
    found = text_model.transform(rows, {text_model.featuresCol: "doc.body"})
    assert found.schema[:-1] == rows.schema  # with the metadata
    shown = [F.col("_text").cast("string").alias("months"), F.hex("scan_status").alias("bytes")]
    assert_df_equality(
        found.where(found.topicDistribution.isNotNull())
        .select("*", *shown)
        .drop("topicDistribution", "_text", "scan_status"),
        rows.select("*", *shown).drop("_text", "scan_status"),
    )
    twice = found.select(rows["id"], rows["id"], F.lit("oven").alias("text"))
    assert [row[:2] for row in text_model.transform(twice).collect()] == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("value", "message"),
    [(0.5, "0.5, which is no count"), (-1, "-1, which"), (math.nan, "nan"), (1e300, "may have up")],
)
def test_vectors_must_hold_counts(value, message):
    batch = pa.record_batch(
        {"size": [2], "indices": [[1]], "values": pa.array([[value]], pa.list_(pa.float64()))}
    )
    with pytest.raises(InputError, match=message):
        [*spelling.CountVectors("features", 2, None)([batch])]


@pytest.mark.parametrize("mix", [False, True])
def test_vectors_are_spelt_out_alike_in_runs_of_any_size(monkeypatch, counts, mix):
    fields = {
        "size": pa.nulls(200, pa.int32()),
        "indices": pa.nulls(200, pa.list_(pa.int32())),
        "values": pa.array(counts, pa.list_(pa.float64())),
    }
    spell, batch = (
        spelling.CountVectors("v", len(WORDS), pa.array(WORDS), mix),
        pa.record_batch(fields),
    )
    [whole] = spell([batch])
    monkeypatch.setattr(spelling, "_RUN_TOKENS", 100)
    runs = [*spell([batch[:7], batch[7:]])]
    tokens = whole[0].to_pylist()
    assert len(runs) > 50
    assert pa.Table.from_batches(runs)[0].to_pylist() == tokens
    assert [counts_of(" ".join(row)) for row in tokens] == counts
    assert (tokens[0] == sorted(tokens[0], key=WORDS.index)) != mix


def test_faults_of_vectors_reach_the_user(spark, vector_model):
    with pytest.raises(InputError, match=r"holds 0\.25, .* before any IDF"):
        OneScanLDA().fit(vector_frame(spark, Vectors.dense([1, 0.25])))
    with pytest.raises(PythonException, match="size 2, where 96 is expected"):
        vector_model.transform(vector_frame(spark, Vectors.dense([1, 2]))).collect()


def test_refusals_name_the_cause(texts, vectors, text_model, vector_model, model_folder):
    def lda(**params):
        return OneScanLDA(**{"featuresCol": "text"} | params)

    attempts = {
        "no param 'topics'.* k, ": lambda: lda(topics=3),
        "featuresCol is 'features'.* id, text, theme": lambda: OneScanLDA().fit(texts),
        "'text' of the DataFrame holds int. featuresCol": lambda: lda().fit(
            texts.withColumn("text", F.lit(1))
        ),
        "no text to learn from. Check featuresCol.$": lambda: lda().fit(texts.limit(0)),
        r"0 for learn.topics \(from k\)": lambda: lda(k=0).fit(texts),
        "Unknown setting text.stemm": lambda: lda(settings={"text.stemm": True}).fit(texts),
        "scan.top is for the command": lambda: lda(settings={"scan.top": 2}).fit(texts),
        "same for all topics": lambda: lda(k=2, docConcentration=[1, 2]).fit(texts),
        "has 1 words.* size is 96": lambda: OneScanLDA(vocabulary=["a"]).fit(vectors),
        "Give vocabulary": lambda: OneScanLDA(settings={"text.language": "en"}).fit(vectors),
        "'THEME' exists": lambda: (
            text_model.copy().setTopicDistributionCol("THEME").transform(texts)
        ),
        "fitted on text": lambda: text_model.copy().setFeaturesCol("features").transform(vectors),
        "setVocabulary": lambda: vector_model.copy().setFeaturesCol("text").transform(texts),
        "completionCol='completion'": lambda: PerplexityEvaluator().evaluate(texts),
        "labelCol is 'label'": lambda: RelevanceClassifier().fit(texts),
        "of kind 'lda'": lambda: GTRFModel.load(str(model_folder)),
    }
    for message, attempt in attempts.items():
        with pytest.raises(InputError, match=message):
            attempt()


def test_it_has_every_param_of_mllibs_lda(vectors):
    for name in (each.name for each in LDA().params):
        capital = name[0].upper() + name[1:]
        assert {name, f"get{capital}", f"set{capital}"} <= set(dir(OneScanLDA))
    # Spark's Tokenizer makes empty words, and MLlib's EM takes each prior plus 1.
    lda = OneScanLDA(optimizer="em", docConcentration=[1.25], vocabulary=["", *WORDS[1:]])
    with pytest.warns(UserWarning, match="optimizer|maxIter") as caught:
        model = lda.setK(3).setMaxIter(10).fit(vectors)
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert model.estimatedDocConcentration() == Vectors.dense([0.25] * 3)
    assert sorted(model.describeTopics(99).first().termIndices) == [*range(0, len(WORDS), 3)]
    assert not model.isDistributed()


@pytest.mark.slow
def test_perplexity_finds_the_planted_k(vectors, tmp_path):
    lda = OneScanLDA(maxIter=60, completionCol="completion")
    best, scores = validated(lda, lda.k, [2, 4], PerplexityEvaluator(), vectors, tmp_path)
    assert best.getK() == 4
    assert 8 < scores[1] < scores[0] < 32  # between one theme's words and all of them


@pytest.mark.slow
def test_vectors_with_their_words_can_be_seeded_and_choose_their_k(vectors, tmp_path):
    (tmp_path / "seeds.txt").write_text("Kitchen: oven, flour\n")
    settings = {"learn.seed_words": tmp_path / "seeds.txt"}
    model = OneScanLDA(k=[2, 4], maxIter=60, vocabulary=WORDS, settings=settings).fit(vectors)
    assert model.getK() == 4
    assert set(model.describeTopics(8).first().terms) == set(THEMES["food"])


@pytest.mark.slow
def test_it_stands_in_for_mllibs_lda_in_a_saved_pipeline(texts, tmp_path):
    stages = [
        RegexTokenizer(inputCol="text", outputCol="words", pattern=r"\W+"),
        CountVectorizer(inputCol="words", outputCol="features"),
        OneScanLDA(k=4, maxIter=60),
        StringIndexer(inputCol="theme", outputCol="label"),
        LogisticRegression(featuresCol="topicDistribution", maxIter=3),
    ]
    rows = texts.withColumn("text", F.when(F.col("id") == "00007", "").otherwise(F.col("text")))
    Pipeline(stages=stages).fit(rows).save(str(tmp_path / "pipeline"))
    found = PipelineModel.load(str(tmp_path / "pipeline")).transform(rows)
    assert MulticlassClassificationEvaluator(metricName="accuracy").evaluate(found) > 0.99
    [stage] = tmp_path.glob("pipeline/stages/2_*")
    [metadata] = stage.glob("metadata/part-*")
    assert json.loads(metadata.read_text())["class"] == "topicscan.ml.OneScanLDAModel"
    assert topicscan.load(stage).topic_word.shape == (4, 34)


def test_mllibs_other_methods_and_defaults(vectors):
    from pyspark.ml.functions import vector_to_array

    ours, theirs = OneScanLDA(k=4, maxIter=60), LDA()
    for name in {each.name for each in theirs.params if theirs.hasDefault(each)}:
        found = getattr(ours, f"get{name[0].upper()}{name[1:]}")()
        assert found is not None
        assert name in ("k", "maxIter", "seed") or found == theirs.getOrDefault(name)
    lists = vectors.select(vector_to_array("features").alias("features"))
    model, same = ours.fit(lists), ours.fit(vectors)
    assert model.toLocal().topicsMatrix() == same.topicsMatrix()
    mixtures = (each.select("topicDistribution") for each in map(model.transform, (lists, vectors)))
    assert_df_equality(*mixtures)
    assert model.getCheckpointFiles() == []
    for name in ("trainingLogLikelihood", "logPrior"):
        with pytest.raises(InputError, match=f"{name} belongs to MLlib's EM"):
            getattr(model, name)()


def test_the_users_own_cast_is_not_blamed_on_a_flag(texts):
    with pytest.raises(InputError, match=r"^A column of the DataFrame cannot be worked out"):
        OneScanLDA(featuresCol="text").fit(texts.where(F.col("theme").cast("int") > 0))
