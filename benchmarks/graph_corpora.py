"""Parsed subsets of the corpora, and GTRF's own EM and scorer on them, in this process."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.bench import CORES, Bench
from topicscan.sections import GtrfSettings, LearnSettings, TextSettings
from topicscan.text.rules import text_rules
from topicscan.text.vocabulary import Vocabulary
from topicscan.text.word_counts import build_vocabulary
from topicscan_udfs.gtrf import jobs as em
from topicscan_udfs.gtrf.forests import first_coupling, lay_out
from topicscan_udfs.gtrf.jobs import GraphReader, infer, score
from topicscan_udfs.gtrf.parsers import Parser
from topicscan_udfs.lda.sampler import Schedule
from topicscan_udfs.lda.schedule import fit_topics
from topicscan_udfs.readers.graphs import Graphs, sentence_halves
from topicscan_udfs.topics.inference import TopicCounts, from_counts

SIZES = {"reuters": 6000, "20news": 4500, "nips": 330}
NAMES = {"reuters": "Reuters", "20news": "20 Newsgroups", "nips": "NIPS"}


class GraphSplit(NamedTuple):
    vocabulary: Vocabulary
    relations: list[str]
    train: Graphs
    test: Graphs

    def changed(self, change: Callable[[Graphs], Graphs]) -> "GraphSplit":
        return self._replace(train=change(self.train), test=change(self.test))


def spacy_model() -> str:
    return os.environ.get("TOPICSCAN_SPACY_MODEL", "en_core_web_sm")


def subset(bench: Bench, name: str) -> Path:
    """Every third row of a corpus is a test row. Rows 3n to 3n + 2 come or stay out together."""
    if not (path := bench.scratch / f"{name}-subset.parquet").exists():
        texts = pq.read_table(bench.data(f"{name}.parquet"))["text"]
        triples = np.random.default_rng(0).permutation(len(texts) // 3)[: SIZES[name] // 3]
        rows = (3 * triples[:, None] + np.arange(3)).ravel()
        pq.write_table(pa.table({"id": np.arange(len(rows)), "text": texts.take(rows)}), path)
    return path


def parse(bench: Bench, texts: Path, parser: str, out: Path) -> None:
    options = {"parser": parser, "model": spacy_model()}
    bench.write("parse", texts, out=out, parse={key: each for key, each in options.items() if each})


def graph_split(
    bench: Bench,
    name: str,
    parser: str = "spacy",
    size: int | None = None,
    like: GraphSplit | None = None,
) -> GraphSplit:
    """In the training rows' vocabulary, or in that of `like`."""
    if not (folder := bench.scratch / f"{name}-{parser}").exists():
        parse(bench, subset(bench, name), parser, folder)
    table = pq.read_table(folder).sort_by("id")[:size]
    is_test = table["id"].to_numpy() % 3 == 2
    return read_split(table.filter(~is_test), table.filter(is_test), parser, like)


def read_split(
    train: pa.Table, test: pa.Table, parser: str, like: GraphSplit | None = None
) -> GraphSplit:
    """From rows of stored graphs."""
    rules = text_rules(TextSettings(), False)
    vocabulary = (
        like.vocabulary if like else build_vocabulary(train["words"], rules, TextSettings())[0]
    )
    relations = sorted(
        train["edges"].combine_chunks().flatten().field("relation").unique().to_pylist()
    )
    reader = GraphReader(vocabulary.lexicon, Parser(parser), relations)

    def graphs(rows: pa.Table) -> Graphs:
        stored = rows.to_struct_array().combine_chunks()
        return reader.read(vocabulary.lexicon.tokeniser(), 1, stored.field("words"), stored)[0]

    return GraphSplit(vocabulary, relations, graphs(train), graphs(test))


def warm_start(split: GraphSplit, topics: int, seed: int = 0) -> TopicCounts:
    shape, schedule = (len(split.vocabulary.words), topics), Schedule(LearnSettings().sweeps)
    return fit_topics(split.train.documents, shape, schedule, seed, CORES)


def unfitted(
    split: GraphSplit, topics: TopicCounts, coupling: str = "none", lambda2: float = 1
) -> em.Parameters:
    return em.Parameters(topics, first_coupling(coupling, split.relations, lambda2))


def fit(
    split: GraphSplit, start: TopicCounts, options: GtrfSettings, pulls: bool = True
) -> em.Parameters:
    parameters = unfitted(split, start, options.coupling, options.lambda2)
    forest, history = lay_out(split.train), []
    while len(history) < options.rounds and not em.has_converged(history, options.tolerance):
        counts, sums = em.expect([forest], parameters, CORES)
        parameters = em.maximise(
            parameters, counts, sums if pulls else sums._replace(by_head=sums.by_head[:, :0])
        )
        history.append(sums.perplexity)
    return parameters


def perplexity(parameters: em.Parameters, graphs: Graphs) -> float:
    """What `topicscan evaluate` reports."""
    seen, scored = map(lay_out, sentence_halves(graphs))
    model = from_counts(parameters.topics), parameters.coupling
    logs = score(scored, *model, infer(seen, *model, CORES).mixtures).log_likelihoods
    return float(np.exp(-logs.sum() / len(scored.tokens)))
