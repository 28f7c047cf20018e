"""What the gain of edge coupling depends on: the corpus, its size, K, and how it is measured."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.bench import Bench, print_table
from benchmarks.graph_corpora import fit, parse, perplexity, read_split, unfitted, warm_start
from topicscan.sections import GtrfSettings

_CORPORA = {
    "Reuters": "reuters",
    "long Reuters": "reuters",
    "20 Newsgroups": "20news",
    "Cora": "cora",
    "AG News": "short/agnews",
}
_LARGE, _SMALL, _TINY = 4500, 1400, 350
_LONG_WORDS = 250


def _in_two_sentences(text: str) -> str:
    words = text.split()
    return " ".join([*words[: len(words) // 2], "\n\n", *words[len(words) // 2 :]])


def _texts(bench: Bench, title: str) -> pa.Table:
    """Shuffled. Every third is a test row, here and in the whole corpus."""
    texts = pq.read_table(bench.data(f"{_CORPORA[title]}.parquet"))["text"].to_pylist()
    if title == "AG News":  # It has no punctuation, and a single sentence cannot be scored.
        texts = [*map(_in_two_sentences, texts)]
    rows = np.random.default_rng(0).permutation(len(texts))
    if title == "long Reuters":
        rows = rows[[len(texts[row].split()) >= _LONG_WORDS for row in rows]]
    train, test = rows[rows % 3 < 2], rows[rows % 3 == 2]
    rows = np.ravel([*zip(train[::2], train[1::2], test, strict=False)])[:_LARGE]
    return pa.table({"id": np.arange(len(rows)), "text": [texts[row] for row in rows]})


def _in_process(graphs: pa.Table, topics: int) -> str:
    """As `gtrf_quality` measures it: without pulls, and with them."""
    is_test = graphs["id"].to_numpy() % 3 == 2
    split = read_split(graphs.filter(~is_test), graphs.filter(is_test), "neighbours")
    start = warm_start(split, topics)
    plain = unfitted(split, start), fit(split, start, GtrfSettings(coupling="none"))
    baseline = min(perplexity(each, split.test) for each in plain)
    coupled = (fit(split, start, GtrfSettings(), pulls) for pulls in (False, True))
    return ", ".join(f"{perplexity(each, split.test) / baseline - 1:+.1%}" for each in coupled)


def _by_commands(bench: Bench, texts: Path, graphs: Path, topics: int) -> dict[str, str]:
    """As a user measures it."""
    train, test = (("--where", f"id < {_SMALL} AND id % 3 {sign} 2") for sign in "<=")
    model = bench.scratch / "gap-model"

    def evaluated(command: str, source: Path, *flags: str) -> float:
        bench.write(command, source, "--topics", topics, *train, *flags, out=model)
        return json.loads(bench.command("evaluate", source, *test, "--model", model))["perplexity"]

    edge, none = (evaluated("gtrf", graphs, "--coupling", name) for name in ("edge", "none"))
    plain = evaluated("learn", texts, "--set=learn.learner=lda")
    return {
        f"`evaluate`, K={topics}, against `none`": f"{edge / none - 1:+.1%}",
        f"`evaluate`, K={topics}, against a plain model": f"{edge / plain - 1:+.1%}",
    }


def _changes(bench: Bench, title: str) -> dict[str, str]:
    texts, folder = bench.scratch / "gap.parquet", bench.scratch / "gap-graphs"
    pq.write_table(_texts(bench, title), texts)
    parse(bench, texts, "neighbours", folder)
    graphs = pq.read_table(folder).sort_by("id")
    found = {"all documents": f"{len(graphs):,}", "all, K=50": _in_process(graphs, 50)}
    for size, topics in ((_SMALL, 50), (_SMALL, 20), (_TINY, 20)):
        found[f"{size:,} documents, K={topics}"] = _in_process(graphs[:size], topics)
    for topics in (50, 20):
        found |= _by_commands(bench, texts, folder, topics)
    return found


def gtrf_gap(bench: Bench) -> None:
    columns = [_changes(bench, title) for title in _CORPORA]
    print_table(
        "The change in perplexity from edge coupling over `neighbours`",
        ["", *_CORPORA],
        [(row, *(column[row] for column in columns)) for row in columns[0]],
    )
