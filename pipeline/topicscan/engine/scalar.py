"""A job as a function of columns, for a DataFrame whose other columns stay as they are."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd  # type: ignore[import-untyped]
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from topicscan.engine.jobs import partition_runner
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.engine.scalar import ScalarJob
from topicscan_udfs.engine.stalls import OnBatches
from topicscan_udfs.engine.statuses import STATUS


def _scalar_function(scalar: ScalarJob, results: pa.Schema) -> Any:
    """Spark tells the kind of function by its annotations."""

    def on_arrow(structs: Iterator[pa.Array]) -> Iterator[pa.Array]:
        return scalar.on_arrow(structs)

    def on_pandas(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        return scalar.on_pandas(frames)

    functions: Any = F
    if hasattr(functions, "arrow_udf"):  # from Spark 4.1 on
        return functions.arrow_udf(on_arrow, from_arrow_schema(results))
    return functions.pandas_udf(on_pandas, from_arrow_schema(results))


def job_column(
    inputs: DataFrame,
    values: Sequence[Column],
    job: Job,
    wanted: Sequence[str],
    source: str,
    to_texts: OnBatches | None = None,
) -> Column:
    """A struct of STATUS and the `wanted` columns. `values` is TEXT, or what `to_texts` takes.

    Being a scalar function, it leaves the other columns in the JVM, so they keep their types and
    metadata, and Spark still prunes and filters them early.
    """
    results = pa.schema([(STATUS, pa.string()), *map(job.columns.field, wanted)])
    schema = to_arrow_schema(inputs.select(*values).schema)
    run = partition_runner(inputs.sparkSession, job)
    scalar = ScalarJob(schema, to_texts, run, results.names, source)
    return _scalar_function(scalar, results)(F.struct(*values))
