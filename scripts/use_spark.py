"""A small job that loads the Spark classes which the tests need, for the JVM to archive."""

from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession

spark = SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate()
with TemporaryDirectory() as folder:
    spark.range(10).selectExpr("id", "string(id) AS text").write.parquet(f"{folder}/in")
    rows = spark.read.parquet(f"{folder}/in").where("id > 1")
    counts = rows.mapInArrow(lambda batches: batches, rows.schema).groupBy("text").count()
    counts.write.partitionBy("text").parquet(f"{folder}/out")
