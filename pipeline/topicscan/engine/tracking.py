"""Show how far Spark has come with an action."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from topicscan.engine.progress import progress

_SECONDS_BETWEEN_LOOKS = 0.5


@contextmanager
def spark_progress(spark: SparkSession, activity: str) -> Iterator[None]:
    tracker = spark.sparkContext.statusTracker()
    finished = threading.Event()

    def follow() -> None:
        while not finished.wait(_SECONDS_BETWEEN_LOOKS):
            if stages := [*filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))]:
                done = sum(stage.numCompletedTasks for stage in stages)
                report(done, sum(stage.numTasks for stage in stages))

    with progress(activity, "tasks") as report:
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()
