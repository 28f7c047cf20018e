"""expand and stem, on Cranfield, CISI and MED; and expand with BANKING77's labels as queries.

Baselines are tuned on the odd-numbered queries, on which our defaults were chosen too. Each system
has one setting for all three collections.
"""

from collections.abc import Callable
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
from topicscan.input.small_files import SmallFiles
from topicscan.search.queries import read_queries
from topicscan.sections import TextSettings
from topicscan.text.rules import search_rules, text_rules
from topicscan_udfs.runtime.locations import local_location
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

    def model(self, bench: Bench, learner: str, topics: int) -> Path:
        """Learnt from the documents alone, with the defaults."""
        flags, out = ("--learner", learner, "--topics", topics), bench.scratch / "search-model"
        bench.write("learn", self.folder / "docs.parquet", *flags, out=out)
        return out

    def expanded(self, bench: Bench, *flags: object) -> list[object]:
        files = self.folder / "docs.parquet", "--queries", self.folder / "queries.tsv"
        bench.write("expand", *files, *flags, out=bench.scratch / "expanded")
        return [*ir_measures.read_trec_run(str(bench.scratch / "expanded/run.trec"))]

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

    systems: dict[str, list] = {"BM25": runs_of(lambda each: each.bm25(each.queries))}
    systems["RM3 (10, 20, 0.5)"] = runs_of(Collection.rm3, (10, 20, 0.5))
    for name, system in (("RM3", Collection.rm3), ("Rocchio", Collection.rocchio)):
        best = max(_GRID, key=partial(tuning_score, system))
        systems[f"{name}, tuned {best}"] = runs_of(system, best)
    for mode in ("online", "batch"):
        systems[f"topicscan, {mode}"] = [test.expanded(bench, "--mode", mode) for test in tests]
    for learner in ("lda", "themes"):
        systems[f"topicscan, --model of 50, {learner}"] = [
            test.expanded(bench, "--model", test.model(bench, learner, 50)) for test in tests
        ]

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


def _labels_as_queries(bench: Bench) -> TestCollection:
    """A label's name is a query, and its documents are the relevant ones."""
    table, folder = bench.table("short/banking"), bench.scratch / "banking"
    ids, labels = table["id"].cast(pa.string()), [own[0] for own in table["labels"].to_pylist()]
    numbers = {label: number for number, label in enumerate(sorted({*labels}), 1)}
    queries = (f"{number}\t{label.replace('_', ' ')}\n" for label, number in numbers.items())
    pairs = zip(labels, ids.to_pylist(), strict=True)
    folder.mkdir(exist_ok=True)
    pq.write_table(pa.table({"id": ids, "text": table["text"]}), folder / "docs.parquet")
    (folder / "queries.tsv").write_text("".join(queries))
    (folder / "qrels.txt").write_text("".join(f"{numbers[own]} 0 {key} 1\n" for own, key in pairs))
    return TestCollection(folder)


def label_search(bench: Bench) -> None:
    test = _labels_as_queries(bench)
    matrix = test.under(search_rules(TextSettings(), False, SmallFiles()))
    runs: dict[str, object] = {"BM25": test.run_of(matrix.bm25(matrix.queries))}
    best = max(_GRID, key=lambda each: test.precisions(test.run_of(matrix.rm3(*each)), 1).mean())
    runs[f"RM3, tuned {best}"] = test.run_of(matrix.rm3(*best))
    runs["topicscan, no model"] = test.expanded(bench)
    for learner, topics in (("lda", 77), ("themes", 20), ("themes", 150), ("themes", 77)):
        model = test.model(bench, learner, topics)
        runs[f"--model of {topics}, {learner}"] = test.expanded(bench, "--model", model)
    runs["the last, with expand.topic_weight=0"] = test.expanded(
        bench, "--model", model, "--set=expand.topic_weight=0"
    )

    rows = []
    for name, run in runs.items():
        means = [
            [test.precisions(each, parity).mean() for each in (run, runs["BM25"])]
            for parity in (1, 0, None)
        ]
        hurt = (test.precisions(run) < test.precisions(runs["BM25"])).sum()
        rows.append((name, *(f"{own:.3f} ({own / plain - 1:+.1%})" for own, plain in means), hurt))
    header = ["system", "odd", "even", "all", f"hurt of {len(test.queries)}"]
    print_table("BANKING77's labels as queries: MAP, and its change from BM25's", header, rows)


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
