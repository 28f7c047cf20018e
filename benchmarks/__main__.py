"""Run the benchmarks that are named, or all of them, and print their tables as Markdown."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks import (
    agreement,
    classifying,
    coupling,
    first_phases,
    keywords,
    learning,
    parsing,
    processes,
    quality,
    retrieval,
    samplers,
    scale,
    scanning,
)
from benchmarks.bench import Bench
from benchmarks.chart import CHART, draw_chart

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        scanning.scan_speed,
        learning.learn_speed,
        learning.learn_defaults,
        samplers.inference_speed,
        samplers.thread_speed,
        processes.whole_run,
        processes.start_up,
        quality.topic_quality,
        first_phases.first_phases,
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
parser.add_argument("--peer-runs", type=int, help="fewer runs of the peers that take minutes")
parser.add_argument("--scratch", help="keep graphs and figures here, for later runs")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no benchmark is named {unknown.pop()}")

with tempfile.TemporaryDirectory(prefix="topicscan-benchmark-") as scratch:
    runs = arguments.runs, arguments.peer_runs or arguments.runs
    bench = Bench(Path(arguments.scratch or scratch).absolute(), *runs)
    bench.scratch.mkdir(exist_ok=True)
    if (kept := bench.scratch / "figures.json").exists():
        bench.figures = json.loads(kept.read_text())
    for name in arguments.names or BENCHMARKS:
        BENCHMARKS[name](bench)
        kept.write_text(json.dumps(bench.figures))
    if draw_chart(bench.figures):
        print(f"\nThe chart is {CHART}")
