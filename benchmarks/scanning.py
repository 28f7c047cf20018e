"""scan beside MLlib's pipeline and Spark's floor, and where its time goes."""

from functools import partial
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.bench import CORES, SPEED_CORPORA, Bench, print_table, timed
from benchmarks.peers import floor, mllib
from topicscan.lda.model import LdaModel
from topicscan.lda.settings import ScanSettings
from topicscan.models.settings import JobSettings
from topicscan_udfs.lda.inference import infer_mixtures
from topicscan_udfs.lda.topics import from_counts

_COPIES = 4


def _print_parts(bench: Bench, name: str, model: LdaModel, scan: partial) -> None:
    """Kernels are timed on one copy, and scaled to a core's share of them all."""
    texts, share = bench.table(name)["text"], _COPIES / CORES
    tokenise, topics = model.vocabulary.lexicon.tokeniser(), from_counts(model.topics)
    cold, warm = (timed(tokenise.documents, texts) for _ in range(2))
    documents = tokenise.documents(texts)
    parts = {
        "a scan of ten documents": min(timed(scan, bench.copies(name, 1, 10)) for _ in range(3)),
        "new spellings": cold - warm,
        "tokenising": warm * share,
    }
    for method in ("gibbs", "expected"):
        inference = model.inference(JobSettings(ScanSettings(method=method)))
        parts[method] = share * min(
            timed(infer_mixtures, documents, topics, inference) for _ in range(2)
        )
    print_table("Its parts", ["part", "seconds"], [(k, f"{v:.2f}") for k, v in parts.items()])


def _compare(bench: Bench, name: str) -> None:
    split, training, out = bench.split(name), bench.scratch / "train.parquet", bench.scratch / "out"
    pq.write_table(bench.table(name).filter(pc.field("split") == "train"), training)
    models = {
        kind: bench.learn(
            training, bench.scratch / kind, "--topics", 100, text={"phrases": kind == "phrases"}
        )
        for kind in ("words", "phrases")
    }
    pipeline = mllib.text_pipeline(mllib.train(bench.spark, split, 100)[0], split.vocabulary.words)

    def ours(kind: str, method: str, location: Path) -> None:
        bench.scan(location, bench.scratch / kind, out, "--method", method)

    def peer(location: Path) -> None:
        mixtures = pipeline.transform(bench.spark.read.parquet(str(location)))
        mixtures.select("id", "topicDistribution").write.parquet(f"{out}-mllib", mode="overwrite")

    systems = {
        "MLlib": peer,
        "gibbs": partial(ours, "words", "gibbs"),
        "gibbs, with phrases": partial(ours, "phrases", "gibbs"),
        "expected": partial(ours, "words", "expected"),
        "Spark's floor": lambda location: floor.write_floats(
            bench.spark, str(location), f"{out}-floor"
        ),
    }
    bench.compare_scans(f"Scanning {SPEED_CORPORA[name]} at K=100", name, _COPIES, systems)
    _print_parts(bench, name, models["words"], systems["expected"])


def scan_speed(bench: Bench) -> None:
    for name in SPEED_CORPORA:
        _compare(bench, name)
