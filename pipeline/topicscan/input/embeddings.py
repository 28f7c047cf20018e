"""A column of embeddings, however it is stored."""

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, NumericType, StringType, UserDefinedType

from topicscan_udfs.errors import InputError, Setting


def embeddings_in(values: Column, kind: DataType, where: str) -> Column:
    """As lists of floats. A CSV file has them as text, such as "[0.1, -0.2]"."""
    if isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType):
        return values.cast("array<float>")
    if isinstance(kind, StringType):
        return F.from_json(values, "array<float>")
    if isinstance(kind, UserDefinedType) and kind.simpleString() == "vector":
        from pyspark.ml.functions import vector_to_array

        return vector_to_array(values, "float32")
    raise InputError(
        f"{where} holds {kind.simpleString()}. ",
        Setting("embedding.column"),
        " must name a column of lists of numbers, or of vectors.",
    )
