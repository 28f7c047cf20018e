"""Spark's Python daemon for local mode, where the workers can use the driver's own pyspark.

Spark puts a zip of pyspark's source first on their path, which takes seconds to compile each time.
"""

import runpy
import sys

if __name__ == "__main__":
    sys.path.sort(key=lambda entry: entry.endswith((".zip", ".jar")))
    runpy.run_module("pyspark.daemon", run_name="__main__")
