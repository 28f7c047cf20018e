"""Run the benchmarks that are named, or all of them, and print their tables as Markdown."""

import argparse
import json
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.chart import CHART, draw_chart

# By module. Each is imported when it is run, since some peers take long to import.
_MODULES = {
    "theme_quality": (
        "theme_agreement",
        "theme_steadiness",
        "shared_themes",
        "theme_confidence",
        "unsure_rows",
    ),
    "theme_speed": ("theme_scan_speed", "theme_learning_speed"),
    "names": ("names", "true_names"),
    "own_categories": ("own_categories", "splits", "loop_speed"),
    "mentions": ("aspects", "airline_aspects", "mention_speed"),
    "alerts": ("new_subjects",),
    "few_labels": ("few_labels", "long_few_labels"),
    "cleaning": ("cleaning_quality", "cleaning_speed"),
    "verdicts": ("verdicts",),
    "scanning": ("scan_speed",),
    "reading": ("input_forms",),
    "passes": ("passes_perplexity", "passes_themes", "passes_speed"),
    "rare_themes": ("rare_themes",),
    "learning": ("learn_speed", "learn_defaults"),
    "samplers": ("inference_speed", "thread_speed"),
    "processes": ("whole_run", "start_up", "small_run"),
    "quality": ("topic_quality",),
    "first_phases": ("first_phases",),
    "agreement": ("topic_agreement", "grouped_start"),
    "keywords": ("keywords",),
    "classifying": ("classification", "classify_speed"),
    "retrieval": ("expansion", "label_search", "stemming"),
    "coupling": ("gtrf_quality", "gtrf_paper", "gtrf_similarity"),
    "coupling_gap": ("gtrf_gap",),
    "parsing": ("graph_kernels", "parse_speed"),
    "scale": ("scale", "short_scale"),
    "remote": ("connect_scan",),
}
BENCHMARKS = {name: module for module, names in _MODULES.items() for name in names}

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
        getattr(import_module(f"benchmarks.{BENCHMARKS[name]}"), name)(bench)
        kept.write_text(json.dumps(bench.figures))
    if draw_chart(bench.figures):
        print(f"\nThe chart is {CHART}")
