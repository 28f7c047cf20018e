"""GTRF: the per-edge model beside LDA, its controls, and the paper's own experiments."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from gensim.corpora import Dictionary
from gensim.models import CoherenceModel
from matplotlib.figure import Figure

from benchmarks.bench import CORES, Bench, as_lists, print_table
from benchmarks.ctrf import ctrf_perplexity, fit_ctrf
from benchmarks.graph_corpora import (
    NAMES,
    GraphSplit,
    fit,
    graph_split,
    perplexity,
    unfitted,
    warm_start,
)
from topicscan.sections import GtrfSettings
from topicscan_udfs.gtrf.forests import lay_out
from topicscan_udfs.gtrf.jobs import Parameters, infer, score
from topicscan_udfs.kernels.documents import Documents, owners
from topicscan_udfs.readers.graphs import ROOT, Graphs, keep_words
from topicscan_udfs.topics.inference import from_counts

_TOPICS = {"reuters": 50, "20news": 50, "nips": 25}
_PAPER_GRID = {
    "reuters": (1200, (10, 20, 50, 100)),
    "20news": (900, (10, 20, 50, 100)),
    "nips": (60, (10, 15, 20, 25)),
}
_LAMBDAS, _SEEDS, _GRID_ROUNDS = (1, 0.8, 0.6, 0.4, 0.2), range(5), 5
_DISTANCES = (45, 40, 35, 30, 25, 20, 15, 10, 5, 1)
_PLOT = Path(__file__).parents[1] / "docs" / "topic-similarity.png"


def _sentence_keys(graphs: Graphs) -> np.ndarray:
    return owners(graphs.documents) << 32 | graphs.sentences


def _one_relation(graphs: Graphs) -> Graphs:
    return graphs._replace(relations=0 * graphs.relations, is_indirect=graphs.is_indirect & False)


def _chain(graphs: Graphs) -> Graphs:
    """The parser's own words and sentences, linked as `neighbours` links them."""
    is_first = np.diff(_sentence_keys(graphs), prepend=-1) != 0
    heads = np.where(is_first, ROOT, np.arange(len(is_first)) - 1).astype(np.int32)
    is_apart = graphs.spans[:, 0] - np.roll(graphs.spans[:, 1], 1) > 2
    return _one_relation(graphs)._replace(heads=heads, is_indirect=is_apart, pairs=graphs.pairs[:0])


def _shuffled_chain(graphs: Graphs) -> Graphs:
    words, offsets = graphs.documents
    order = np.lexsort((np.random.default_rng(0).random(len(words)), _sentence_keys(graphs)))
    return _one_relation(_chain(graphs))._replace(documents=Documents(words[order], offsets))


def _updating_perplexity(parameters: Parameters, graphs: Graphs) -> float:
    """Each scored sentence gets θ from the seen half and from the sentences scored before it."""
    homes, model = owners(graphs.documents), (from_counts(parameters.topics), parameters.coupling)
    ranks = np.cumsum(np.diff(_sentence_keys(graphs), prepend=-1) != 0)
    ranks -= ranks[graphs.documents.offsets[homes]]
    total = 0.0
    for rank in range(1, ranks.max() + 1, 2):
        is_seen = np.isin(homes, homes[ranks == rank]) & ((ranks % 2 == 0) | (ranks < rank))
        mixtures = infer(lay_out(keep_words(graphs, is_seen)), *model, CORES).mixtures
        total += score(
            lay_out(keep_words(graphs, ranks == rank)), *model, mixtures
        ).log_likelihoods.sum()
    return float(np.exp(-total / (ranks % 2).sum()))


def _npmi(split: GraphSplit, parameters: Parameters) -> float:
    """gensim's, for each topic's first 10 words, in windows of 10 over all the documents."""
    texts = [[*map(str, words)] for part in split[2:] for words in as_lists(part.documents)]
    firsts = np.argsort(-parameters.topics.counts.toarray(), axis=0)[:10].T
    topics = [[*map(str, words)] for words in firsts]
    return CoherenceModel(
        topics=topics, texts=texts, dictionary=Dictionary(texts), coherence="c_npmi", processes=1
    ).get_coherence()


def _compare(bench: Bench, name: str) -> dict[str, str]:
    split = graph_split(bench, name)
    start = warm_start(split, _TOPICS[name])
    lda, none = unfitted(split, start), fit(split, start, GtrfSettings(coupling="none"))
    edge = fit(split, start, GtrfSettings())

    def against_lda(found: float, test: Graphs = split.test, scorer=perplexity) -> str:
        return f"{found:.0f} ({found / min(scorer(lda, test), scorer(none, test)) - 1:+.1%})"

    def refitted(other: GraphSplit, options: GtrfSettings | None = None, pulls: bool = True) -> str:
        found = perplexity(fit(other, start, options or GtrfSettings(), pulls), other.test)
        return against_lda(found, other.test)

    updating, chains = _updating_perplexity(edge, split.test), split.changed(_chain)
    return {
        "training tokens": f"{len(split.train.heads):,}",
        "LDA, the warm start": f"{perplexity(lda, split.test):.0f}",
        "`none`": f"{perplexity(none, split.test):.0f}",
        "CTRF": against_lda(ctrf_perplexity(fit_ctrf(chains.train, start), chains.test)),
        "`edge`, spaCy's trees": against_lda(perplexity(edge, split.test)),
        "the same without pulls": refitted(split, pulls=False),
        "the same with one ρ": refitted(split.changed(_one_relation), pulls=False),
        "`edge`, a chain of the same words": refitted(chains),
        "the chain without pulls": refitted(chains, pulls=False),
        "`edge`, `neighbours`": refitted(graph_split(bench, name, "neighbours", like=split)),
        "`global`, λ2 = 0.2": refitted(split, GtrfSettings(coupling="global", rounds=_GRID_ROUNDS)),
        "control: both update θ as they score": against_lda(updating, scorer=_updating_perplexity),
        "control: a chain of words shuffled in their sentences": refitted(
            split.changed(_shuffled_chain)
        ),
        "control: `edge`'s topics without edges": against_lda(
            perplexity(unfitted(split, edge.topics), split.test)
        ),
        "NPMI: LDA, `edge`": f"{_npmi(split, lda):.3f}, {_npmi(split, edge):.3f}",
    }


def gtrf_quality(bench: Bench) -> None:
    columns = [_compare(bench, name) for name in NAMES]
    print_table(
        "Perplexity, and its change from the better of LDA and `none`",
        ["model", *(f"{NAMES[name]}, K={topics}" for name, topics in _TOPICS.items())],
        [(model, *(column[model] for column in columns)) for model in columns[0]],
    )


def gtrf_paper(bench: Bench) -> None:
    rows, spreads = [], defaultdict(list)
    for name, (size, grid) in _PAPER_GRID.items():
        split = graph_split(bench, name, size=size)
        for topics in grid:
            starts, means = [warm_start(split, topics, seed) for seed in _SEEDS], []
            for lambda2 in _LAMBDAS:
                options = GtrfSettings(coupling="global", lambda2=lambda2, rounds=_GRID_ROUNDS)
                runs = [perplexity(fit(split, start, options), split.test) for start in starts]
                means.append(np.mean(runs))
                spreads[lambda2].append(np.std(runs, ddof=1) / means[-1])
            changes = (f"{mean / means[0] - 1:+.2%}" for mean in means[1:])
            rows.append((NAMES[name], topics, f"{means[0]:.0f}", *changes))
    rows.append(("σ / mean", "", *(f"{np.mean(each):.4f}" for each in spreads.values())))
    header = ["corpus", "K", *(f"λ2 = {lambda2}" for lambda2 in _LAMBDAS)]
    print_table("The global factor: mean perplexity of five runs", header, rows)


def _similarities(parameters: Parameters, graphs: Graphs) -> list[float]:
    forest, model = lay_out(graphs), (from_counts(parameters.topics), parameters.coupling)
    marginals = score(forest, *model, infer(forest, *model).mixtures, marginals=True).marginals
    units = marginals / np.linalg.norm(marginals, axis=1, keepdims=True)
    tokens, homes, random = (
        np.arange(len(units)),
        owners(graphs.documents),
        np.random.default_rng(0),
    )

    def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (units[first] * units[second]).sum(axis=1)[first != second]

    def apart(distance: int) -> np.ndarray:
        first = np.flatnonzero(homes[distance:] == homes[:-distance])
        return cosines(first, first + distance)

    offsets, by_distance = graphs.documents.offsets, [*map(apart, range(1, max(_DISTANCES) + 1))]
    groups = [
        cosines(tokens, random.permutation(tokens)),
        cosines(tokens, random.integers(offsets[homes], offsets[homes + 1])),
        *(np.concatenate(by_distance[:distance]) for distance in _DISTANCES),
        cosines(*forest.tokens[forest.edges].T),
    ]
    return [float(group.mean()) for group in groups]


def gtrf_similarity(bench: Bench) -> None:
    split = graph_split(bench, "reuters")
    start, labels = warm_start(split, 10), ["corpus", "document", *map(str, _DISTANCES), "edge"]
    figure, rows = Figure((10, 3.2), layout="constrained"), []
    for axes, coupling in zip(
        figure.subplots(1, 3, sharey=True), ("none", "global", "edge"), strict=True
    ):
        values = _similarities(fit(split, start, GtrfSettings(coupling=coupling)), split.test)
        axes.bar(labels, values, color=["#999"] * 2 + ["#4477aa"] * len(_DISTANCES) + ["#ee7733"])
        axes.set(
            title=f"--coupling {coupling}", xlabel="neighbours, by greatest distance", ylim=(0, 1)
        )
        axes.tick_params("x", labelrotation=90)
        rows.append((coupling, *(f"{values[place]:.3f}" for place in (0, 1, 2, -2, -1))))
    figure.axes[0].set_ylabel("mean cosine of topic marginals")
    figure.savefig(_PLOT, dpi=90, metadata={"Software": None})
    header = ["coupling", "corpus", "document", "within 45", "adjacent", "edge"]
    print_table("Topic similarity on Reuters, K=10", header, rows)
