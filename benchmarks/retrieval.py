"""expand and stem, on Cranfield, CISI and MED.

Baselines are tuned on the odd-numbered queries, on which our defaults were chosen too. Each system
has one setting for all three collections.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import ir_measures
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.bench import TRAINING_ROWS, Bench, print_table, terms_of
from benchmarks.classifying import svm_accuracy
from benchmarks.peers.feedback import Collection, Tokens
from topicscan.engine.locations import local_location
from topicscan.input.small_files import SmallFiles
from topicscan.search.queries import read_queries
from topicscan.text.settings import TextSettings
from topicscan.text.stop_words import search_rules, text_rules
from topicscan_udfs.text.rules import TextRules

_NAMES = ("cranfield", "cisi", "med")
_GRID = [*product((5, 10, 20), (10, 20, 50), (0.3, 0.5, 0.7))]  # documents, terms, query weight

Run = dict[str, dict[str, float]]


class TestCollection:
    def __init__(self, folder: Path) -> None:
        self.folder, self.table = folder, pq.read_table(folder / "docs.parquet")
        self.queries = read_queries(local_location(str(folder / "queries.tsv")), "utf-8")
        qrels = ir_measures.read_trec_qrels(str(folder / "qrels.txt"))
        self._evaluator = ir_measures.evaluator([ir_measures.AP], qrels)

    def under(self, rules: TextRules) -> Collection:
        return Collection(
            *(
                terms_of(texts, rules)
                for texts in (self.table["text"].to_pylist(), [*self.queries.values()])
            )
        )

    def run_of(self, scores: np.ndarray) -> Run:
        ids = self.table["id"].to_pylist()
        return {
            query: {ids[at]: float(row[at]) for at in np.argsort(-row)[:1000] if row[at] > 0}
            for query, row in zip(self.queries, scores, strict=True)
        }

    def precisions(self, run: object, parity: int | None = None) -> np.ndarray:
        """The average precision of each judged query, or of the odd or even ones."""
        found = sorted((int(each.query_id), each.value) for each in self._evaluator.iter_calc(run))
        return np.array([value for query, value in found if parity in (None, query % 2)])


def expansion(bench: Bench) -> None:
    tests = [TestCollection(bench.data(name)) for name in _NAMES]
    rules = search_rules(TextSettings(), False, SmallFiles())
    matrices = [test.under(rules) for test in tests]

    def runs_of(system: Callable[..., np.ndarray], setting: tuple[float, ...] = ()) -> list[Run]:
        return [
            test.run_of(system(each, *setting)) for test, each in zip(tests, matrices, strict=True)
        ]

    def tuning_score(system: Callable[..., np.ndarray], setting: tuple[float, ...]) -> float:
        return sum(
            test.precisions(run, 1).mean()
            for test, run in zip(tests, runs_of(system, setting), strict=True)
        )

    def ours(mode: str) -> Iterator[object]:
        for test in tests:
            files = test.folder / "docs.parquet", "--queries", test.folder / "queries.tsv"
            bench.write("expand", *files, "--mode", mode, out=bench.scratch / "expanded")
            yield [*ir_measures.read_trec_run(str(bench.scratch / "expanded/run.trec"))]

    systems: dict[str, list] = {"BM25": runs_of(lambda each: each.bm25(each.queries))}
    systems["RM3 (10, 20, 0.5)"] = runs_of(Collection.rm3, (10, 20, 0.5))
    for name, system in (("RM3", Collection.rm3), ("Rocchio", Collection.rocchio)):
        best = max(_GRID, key=partial(tuning_score, system))
        systems[f"{name}, tuned {best}"] = runs_of(system, best)
    systems |= {f"topicscan, {mode}": [*ours(mode)] for mode in ("online", "batch")}

    for title, parity in (("even-numbered queries", 0), ("all queries", None)):
        scores = {
            name: [test.precisions(run, parity) for test, run in zip(tests, runs, strict=True)]
            for name, runs in systems.items()
        }
        plain, rows = np.concatenate(scores["BM25"]), []
        for name, parts in scores.items():
            means = [part.mean() for part in parts]
            rows.append(
                (
                    name,
                    *(f"{mean:.3f}" for mean in means),
                    f"{np.mean(means):.4f}",
                    (np.concatenate(parts) < plain).sum(),
                )
            )
        print_table(
            f"Feedback: MAP on {title}", ["system", *_NAMES, "mean", f"hurt of {len(plain)}"], rows
        )


def _stem_by_topic(bench: Bench, model: str, location: Path, ids: list[str]) -> Tokens:
    bench.write("stem", location, "--model", model, out=bench.scratch / "stems")
    stems = pq.read_table(bench.scratch / "stems").to_pydict()
    by_id = dict(zip(stems["id"], stems["text"], strict=True))
    return [by_id[key] or [] for key in ids]


def stemming(bench: Bench) -> None:
    model, stop_words = str(bench.scratch / "model"), text_rules(TextSettings(), False).stop_words
    baselines = {
        "none": TextRules(stop_words),
        "Porter": TextRules(stop_words, "porter"),
        "Snowball": TextRules(stop_words, "en"),
    }
    scores: dict[str, list[float]] = {name: [] for name in (*baselines, "by topic")}
    for test in (TestCollection(bench.data(name)) for name in _NAMES):
        documents, queries = test.folder / "docs.parquet", bench.scratch / "queries.parquet"
        pq.write_table(pa.table({"id": [*test.queries], "text": [*test.queries.values()]}), queries)
        bench.learn(documents, model, "--topics", 50)
        by_topic = Collection(
            _stem_by_topic(bench, model, documents, test.table["id"].to_pylist()),
            _stem_by_topic(bench, model, queries, [*test.queries]),
        )
        for name, each in zip(
            scores, [*map(test.under, baselines.values()), by_topic], strict=True
        ):
            scores[name].append(test.precisions(test.run_of(each.bm25(each.queries))).mean())

    news = bench.data("20news.parquet")
    bench.learn(news, model, "--topics", 50, input=TRAINING_ROWS)
    lists = [
        terms_of(bench.table("20news")["text"].to_pylist(), rules) for rules in baselines.values()
    ]
    lists.append(_stem_by_topic(bench, model, news, bench.table("20news")["id"].to_pylist()))
    for name, tokens in zip(scores, lists, strict=True):
        scores[name].append(svm_accuracy(bench.table("20news"), tokens))
    rows = [(name, *(f"{value:.3f}" for value in values)) for name, values in scores.items()]
    print_table("Stemming: BM25's MAP, and an SVM's accuracy", ["stemmer", *_NAMES, "20news"], rows)
