"""Every command and every Estimator. As a script: tour.py CORPORA OUT, with SPARK_REMOTE set."""

import sys
from contextlib import redirect_stdout
from io import StringIO


def commands(corpora, out):
    parquet, csv, model = f"{corpora}/parquet", f"{corpora}/csv/*.{{csv,gz}}", f"{out}/run/model"
    labels = ["--label-column", "theme", "--set", "relevance.sweeps=20"]
    lda, short = f"{out}/lda", ["--topics", 4, "--sweeps", 20]
    return [
        ["run", csv, "--topics", 4, "--learner", "themes", "--out", f"{out}/run"],
        ["learn", parquet, "--topics", "3,4", "--sweeps", 20, "--out", lda],
        ["learn", parquet, *short, "--sample-docs", 80, "--passes", 1, "--out", f"{out}/passed"],
        ["scan", parquet, "--model", lda, "--out", f"{lda}-rows", "--refined-model", f"{lda}-2"],
        ["scan", parquet, "--model", model, "--out", f"{out}/growing", "--incremental"],
        ["scan", parquet, "--model", model, "--out", f"{out}/rows.csv"],
        ["check", parquet, "--model", model, "--rows", 20, "--out", f"{out}/check.csv"],
        ["evaluate", parquet, "--model", model],
        ["edit", "--model", model, "--merge", "0,1", "--out", f"{out}/edited"],
        ["report", "--model", f"{out}/edited", "--out", f"{out}/topics.csv"],
        ["report", parquet, "--model", model, "--by", "theme", "--out", f"{out}/by.csv"],
        ["relevance", parquet, *labels, "--out", f"{out}/relevance"],
        ["keywords", "--model", f"{out}/relevance", "--json"],
        ["classify", parquet, "--model", f"{out}/relevance", "--out", f"{out}/classes"],
        ["expand", parquet, "--queries", f"{corpora}/queries.tsv", "--out", f"{out}/expanded"],
        ["stem", parquet, "--model", model, "--out", f"{out}/stems"],
        ["parse", parquet, "--parser", "neighbours", "--out", f"{out}/graphs"],
        ["gtrf", f"{out}/graphs", *short, "--rounds", 2, "--out", f"{out}/gtrf"],
    ]  # fmt: skip


def use_estimators(corpora, out):
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.sql import SparkSession

    from topicscan.ml import GTRF, OneScanLDA, PerplexityEvaluator, RelevanceClassifier, Themes

    rows = SparkSession.active().read.schema("id string, text string, theme string")
    rows = rows.parquet(f"{corpora}/parquet")
    stages = [
        OneScanLDA(k=4, featuresCol="text", topicDistributionCol="lda", completionCol="completion"),
        Themes(k=4, topicDistributionCol="themes"),
        GTRF(k=4, maxIter=1, topicDistributionCol="gtrf", settings={"learn.sweeps": 20}),
        RelevanceClassifier(labelCol="theme", settings={"relevance.mode": "online"}),
    ]
    fitted = PipelineModel([stage.fit(rows) for stage in stages])
    Pipeline(stages=stages).save(f"{out}/pipeline")
    print([stage.getK() for stage in Pipeline.load(f"{out}/pipeline").getStages()[:3]])
    fitted.save(f"{out}/fitted")
    for stage in PipelineModel.load(f"{out}/fitted").stages:
        print([row.asDict() for row in stage.transform(rows).sort("id").drop("text").take(20)])
    print(PerplexityEvaluator().evaluate(fitted.stages[0].transform(rows)))
    print(fitted.stages[0].describeTopics(3).collect())


def tour(corpora, out):
    """Returns what was printed."""
    from topicscan.cli.app import main

    with redirect_stdout(StringIO()) as printed:
        for command in commands(corpora, out):
            try:
                main([*map(str, command)])
            except SystemExit as stop:
                if stop.code:
                    raise
        use_estimators(corpora, out)
    return printed.getvalue().replace(str(out), "OUT")


if __name__ == "__main__":
    sys.modules["py4j"] = None  # pyspark-client comes without it.
    print(tour(*sys.argv[1:]), end="")
