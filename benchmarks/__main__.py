"""Run the benchmarks that are named, or all of them, and print their tables as Markdown."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    agreement,
    classifying,
    coupling,
    keywords,
    learning,
    parsing,
    retrieval,
    scale,
    scanning,
)
from benchmarks.bench import Bench

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        learning.learn_speed,
        scanning.scan_quality,
        scanning.scan_speed,
        learning.refinement,
        learning.topic_quality,
        agreement.topic_agreement,
        keywords.keywords,
        classifying.classification,
        classifying.classify_speed,
        retrieval.expansion,
        retrieval.stemming,
        coupling.gtrf_quality,
        coupling.gtrf_paper,
        coupling.gtrf_similarity,
        parsing.graph_kernels,
        parsing.parse_speed,
        scale.scale,
    )
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--runs", type=int, default=3, help="report the median of this many")
parser.add_argument("--scratch", help="keep files here, so that graphs serve the next run too")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no benchmark is named {unknown.pop()}")

with tempfile.TemporaryDirectory(prefix="topicscan-benchmark-") as scratch:
    bench = Bench(Path(arguments.scratch or scratch).absolute(), arguments.runs)
    bench.scratch.mkdir(exist_ok=True)
    for name in arguments.names or BENCHMARKS:
        BENCHMARKS[name](bench)
