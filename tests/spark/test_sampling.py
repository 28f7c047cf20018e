from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topicscan.input.shards import Shard
from topicscan.input.source import Source, choose_shards
from topicscan.sections import InputSettings, LearnSettings
from topicscan.spark.jobs import corpus_of, draw_sample
from topicscan_udfs.runtime.locations import local_location


def sample_of(frame, seed=0, **settings):
    return draw_sample(corpus_of(frame), LearnSettings(**settings), seed).texts.to_pylist()


def test_a_sorted_corpus_of_copies_gives_a_fair_sample(spark):
    frame = spark.range(40_000, numPartitions=4).selectExpr(
        "id", "concat('theme', id div 10000) as text"
    )
    themes = Counter(sample_of(frame, sample_docs=2000))
    assert themes.total() == 2000
    assert [themes[f"theme{n}"] for n in range(4)] == pytest.approx([500] * 4, abs=70)


def test_the_sample_depends_on_the_seed_and_not_on_the_layout(spark):
    frame = spark.range(3000, numPartitions=1).selectExpr("id", "concat('text', id) as text")
    sample = sample_of(frame, sample_docs=100)
    assert sample_of(frame.orderBy("text").repartition(5), sample_docs=100) == sample
    assert len(set(sample_of(frame, seed=1, sample_docs=100)) & set(sample)) < 15


def test_the_sample_is_bounded_in_bytes(spark):
    frame = spark.range(1000).selectExpr("id", "rpad(string(id), 1000, 'x') as text")
    assert len(sample_of(frame, sample_megabytes=0.1)) == 100


def test_each_folder_gives_its_share_of_the_shards():
    names = [f"day={day}/{n}" for day, files in enumerate([600, 300, 100]) for n in range(files)]
    shards = [Shard(local_location(name), name, 1000) for name in names]
    choices = [choose_shards(shards, 50_000, seed) for seed in (0, 0, 1)]
    assert Counter(shard.partition["day"] for shard in choices[0]) == {"0": 30, "1": 15, "2": 5}
    assert choices[0] == choices[1] != choices[2]


@pytest.mark.parametrize("as_table", [False, True])
def test_above_the_budget_only_some_matching_shards_are_read(spark, tmp_path, as_table):
    for day in range(3):
        (tmp_path / f"day={day}").mkdir()
        for number in range(4):
            pq.write_table(
                pa.table({"id": [number], "text": ["a"]}), tmp_path / f"day={day}/{number}.parquet"
            )
    shard_bytes, location = (tmp_path / "day=0/0.parquet").stat().st_size, str(tmp_path)
    if as_table:
        spark.catalog.createTable("by_day", location, "parquet")
        spark.catalog.recoverPartitions("by_day")
        location = "table:by_day"
    source = Source.open(spark, location, InputSettings(keep=["day"], where="day > 0"))
    part, coverage = source.within_budget(4 * shard_bytes, seed=0)
    assert Counter(row.day for row in part.corpus.frame.collect()) == {1: 2, 2: 2}
    assert coverage == 0.5
