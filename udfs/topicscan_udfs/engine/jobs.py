"""A job: all that an executor needs to turn texts into result columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import pyarrow as pa

from topicscan_udfs.engine.columns import Columns
from topicscan_udfs.engine.statuses import STATUSES

Probe = Callable[[], str | None]  # says what the machine lacks
SideRows = Iterable[tuple[str, pa.RecordBatch]]  # small batches, each with its table's name

# A job that scores a model leaves this side table: a key, and integers to be summed by it.
SUMS_TABLE = "sums"

# The device that Spark gave the running task, if any.
ASSIGNED_GPU: ContextVar[int | None] = ContextVar("assigned_gpu", default=None)


class Job(ABC):
    """It is sent to each worker once, and shared by that worker's tasks, so it never changes."""

    @property
    @abstractmethod
    def columns(self) -> pa.Schema:
        """The columns that follow STATUS."""

    @property
    def statuses(self) -> Sequence[str]:
        return STATUSES

    @property
    def summed(self) -> Sequence[str]:
        """The columns whose totals are wanted. One whose name starts with _ is not written."""
        return ()

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {}

    @property
    def network_probe(self) -> Probe | None:
        """If it runs a neural network: the check that a machine has it. Such jobs are slow."""
        return None

    @abstractmethod
    def prepare(self) -> Any:
        """Build what is worth keeping from one partition to the next."""

    def start(self, prepared: Any, threads: int) -> Any:
        """The state for one partition."""
        return prepared

    @abstractmethod
    def process(self, state: Any, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        """STATUS and the job's columns, one row for each text. `extras` are more input columns."""

    def finish(self, state: Any) -> SideRows:
        """The rows of the side tables, once the partition has been seen."""
        return ()
