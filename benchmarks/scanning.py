"""scan: its speed beside MLlib's pipeline, and its mixtures beside tomotopy's."""

import time
from functools import partial
from pathlib import Path

from benchmarks.bench import TRAINING_ROWS, Bench, print_table
from benchmarks.peers import mllib, tomotopy_lda
from benchmarks.scorer import halves, score
from topicscan.commands.topics import learn_model, scan_corpus
from topicscan.settings import ScanSettings
from topicscan_udfs.documents import from_lists
from topicscan_udfs.lda.gibbs import Sweeps
from topicscan_udfs.lda.inference import Inference, infer_mixtures
from topicscan_udfs.lda.topics import from_probabilities


def scan_speed(bench: Bench) -> None:
    model, out = str(bench.scratch / "model"), bench.scratch / "out"
    news = bench.data("20news.parquet")
    learn_model(bench.workspace(news, input=TRAINING_ROWS, learn={"topics": 100}), model)
    peer_model, _ = mllib.train(bench.spark, bench.news_split, 100)
    pipeline = mllib.text_pipeline(peer_model, bench.news_split.vocabulary.words)

    def ours(method: str, location: Path) -> None:
        scan_corpus(bench.workspace(location, scan={"method": method}), model, str(out), None)

    def peer(location: Path) -> None:
        mixtures = pipeline.transform(bench.spark.read.parquet(str(location)))
        mixtures.select("id", "topicDistribution").write.parquet(f"{out}-mllib", mode="overwrite")

    systems = {
        "topicscan, gibbs": partial(ours, "gibbs"),
        "topicscan, expected": partial(ours, "expected"),
        "MLlib": peer,
    }
    bench.compare_scans("Scanning at K=100", 4, systems)


def scan_quality(bench: Bench) -> None:
    seen, scored = halves(bench.news_split.test)
    documents, defaults = from_lists(seen), ScanSettings()
    sweeps = Sweeps(*defaults.schedule)
    methods = {
        "topicscan, gibbs": Inference("gibbs", sweeps, 0),
        "topicscan, gibbs from a random start, 10 + 20 sweeps": Inference(
            "gibbs", Sweeps(0, 10, 20), 0
        ),
        "topicscan, expected": Inference("expected", sweeps, 0),
    }
    rows = []
    for topics in (100, 1000):
        peer, fit = tomotopy_lda.train(bench.news_split, topics, 200, 0)
        ours, results = from_probabilities(fit.topic_word, fit.alpha), {}
        for name, inference in methods.items():
            infer_mixtures(from_lists(seen[:1]), ours, inference)  # loads the kernel
            started = time.perf_counter()
            results[name] = (
                infer_mixtures(documents, ours, inference),
                time.perf_counter() - started,
            )
        for peer_sweeps in (20, 100):
            results[f"tomotopy, {peer_sweeps} sweeps"] = tomotopy_lda.infer(peer, seen, peer_sweeps)
        rows += [
            (topics, name, f"{seconds:.2f}", f"{score(fit.topic_word, mixtures, scored):.0f}")
            for name, (mixtures, seconds) in results.items()
        ]
    title = f"Mixtures on tomotopy's topics: {len(documents.words):,} tokens, one thread, one run"
    print_table(title, ["K", "system", "seconds", "perplexity"], rows)
