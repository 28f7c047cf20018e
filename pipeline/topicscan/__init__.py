"""Topic models for text collections of any size, on Spark.

    >>> model = topicscan.load("out/model")
    >>> model.infer(["some text"])

What this module and `topicscan.ml` export is public. Every other module is internal.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from topicscan.version import __version__ as __version__
from topicscan_udfs.errors import InputError

if TYPE_CHECKING:
    from os import PathLike

    from topicscan.api import ClassModel, TopicModel

__all__ = ["InputError", "load"]


def load(path: str | PathLike[str]) -> TopicModel | ClassModel:
    """Open a stored model from a local path or a `pyarrow.fs` URI. No JVM is needed.

    Raises InputError if the model is missing, damaged or of a newer format.
    """
    # Imported here so that `topicscan --help` does not wait for Numba.
    from topicscan.api import load as load_model

    return load_model(path)
