"""Write the review of each label beside a relevance model."""

from pyspark.sql import functions as F

from topicscan.engine.jobs import Results
from topicscan.engine.tracking import spark_progress
from topicscan.output.claims import Draft
from topicscan.output.rows import move_rows, write_rows
from topicscan.relevance.wrong_labels import WRONG_LABELS

DOCUMENTS = "_documents"


def write_review(review: Results, draft: Draft) -> int:
    """Returns the number of likely wrong labels."""
    documents, wrong = draft.folder / DOCUMENTS, draft.folder / WRONG_LABELS
    spark = review.inputs.sparkSession
    draft.folder.make_folder()
    with spark_progress(spark, "Reviewing the labels"):
        write_rows(review, draft.scratch)
        move_rows(review, draft.scratch, documents)
        doubted = spark.read.parquet(documents.literal_uri).where("likely_wrong")
        doubted.drop("likely_wrong").orderBy(F.col("label_probability")).write.parquet(wrong.uri)
        return spark.read.parquet(wrong.literal_uri).count()
