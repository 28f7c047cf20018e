"""Default names, by their likeness to the names of the true labels, and to their own rows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sentence_transformers import SentenceTransformer

import topicscan
from benchmarks.bench import Bench, print_table
from benchmarks.peers import bertopic_models
from benchmarks.short_texts import SHORT, embedded, parts

# Another encoder than the one that BERTopic groups by.
_JUDGE = "sentence-transformers/all-mpnet-base-v2"
# Three of the corpora number their labels from 1. These are their makers' names for them.
_NUMBERED = {
    "stackoverflow": (
        "wordpress oracle svn apache excel matlab visual-studio cocoa osx bash spring hibernate "
        "scala sharepoint ajax qt drupal linq haskell magento"
    ),
    "snippets": (
        "business computers culture-arts-entertainment education-science engineering health "
        "politics-society sports"
    ),
    "agnews": "world sports business science-technology",
}

_ROW_JUDGE, _JUDGED_ROWS = "sentence-transformers/all-MiniLM-L6-v2", 500

Named = tuple[Sequence[str], np.ndarray]  # the topics' names, and each document's topic or -1


def _label_name(corpus: str, label: str) -> str:
    name = _NUMBERED[corpus].split()[int(label) - 1] if corpus in _NUMBERED else label
    return name.replace("_", " ").replace("-", " ")


def _likeness(judge: SentenceTransformer, named: Named, labels: np.ndarray) -> tuple[float, float]:
    """The cosine with the name of a topic's commonest label, and whether that is the nearest name.

    Both are means over the topics, weighed by their documents.
    """
    (names, topics), kinds = named, sorted(set(labels))
    used, sizes = np.unique(topics[topics >= 0], return_counts=True)
    wanted = [kinds.index(Counter(labels[topics == topic]).most_common(1)[0][0]) for topic in used]
    own, true = (
        judge.encode([text.lower() for text in texts], normalize_embeddings=True)
        for texts in ([names[topic] for topic in used], kinds)
    )
    cosines = own @ true.T
    found = cosines[np.arange(len(used)), wanted], cosines.argmax(axis=1) == wanted
    return np.average(found[0], weights=sizes), np.average(found[1], weights=sizes)


def _systems(bench: Bench, corpus: str, texts: list[str], rows: np.ndarray, size: int) -> dict:
    model = topicscan.fit(texts, size)
    ours = model.label(texts)["top_topic"].fillna(-1).to_numpy(int)
    words = [
        " ".join(model.vocabulary[w] for w in np.argsort(-row)[:3]) for row in model.topic_word
    ]
    peers = bertopic_models.default_names(texts, embedded(bench, corpus)[rows], size, 0)
    return {
        "topicscan": (model.topic_names, ours),
        "our three top words": (words, ours),
        **dict(zip(("BERTopic, HDBSCAN", "BERTopic, k-means"), peers, strict=True)),
    }


def names(bench: Bench) -> None:
    judge, scores = SentenceTransformer(_JUDGE), {}
    for corpus in SHORT:
        train, _ = parts(bench, corpus)
        labels = np.array([_label_name(corpus, label) for label in train.labels])
        for system, named in _systems(
            bench, corpus, train.texts, train.rows, len({*labels})
        ).items():
            scores.setdefault(system, []).append(_likeness(judge, named, labels))
            print(f"{corpus}, {system}: {'; '.join(named[0][:8])}")
    for place, title in enumerate(("cosine with the label's name", "share nearest to that name")):
        rows = [
            (system, *(f"{value:.2f}" for value in (*values, np.mean(values))))
            for system, both in scores.items()
            for values in [[pair[place] for pair in both]]
        ]
        print_table(f"Default names: {title}", ["names", *SHORT, "mean"], rows)


def _exports(bench: Bench) -> dict[str, tuple[Sequence[str], int]]:
    """Return raw texts, and a number of topics for each."""
    app, airline, complaints, bugs = (
        pd.read_csv(bench.data(f"{name}.csv"), keep_default_na=False)
        for name in ("reviews/app", "reviews/airline", "reviews/complaints", "hadoop_bugs")
    )
    short = {"banking": 50, "stackoverflow": 20, "agnews": 20}
    return {
        "app": (app["body"].tolist(), 20),
        "app, 1-2 stars": (app["body"][app["stars"] <= 2].tolist(), 15),
        "airline": (airline["ReviewBody"].tolist(), 15),
        "complaints": (complaints["Consumer complaint narrative"].tolist(), 8),
        "hadoop": ((bugs["Summary"] + "\n\n" + bugs["Description"]).tolist(), 20),
        **{name: (parts(bench, name)[0].texts, size) for name, size in short.items()},
    }


def true_names(bench: Bench) -> None:
    """Print the share of rows whose nearest name, by an encoder, is that of their own topic."""
    judge, rows = SentenceTransformer(_ROW_JUDGE), []
    judge.max_seq_length = 128
    for corpus, (texts, size) in _exports(bench).items():
        model = topicscan.fit(texts, size, learner="themes")
        weights = model.infer(texts)
        judged = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(weights[:, 0])))
        judged = judged[:_JUDGED_ROWS]
        vectors = judge.encode([texts[row] for row in judged])
        words = [", ".join(each) for each in model._model.top_words(3)]
        nearest = (
            (vectors @ judge.encode(each, normalize_embeddings=True).T).argmax(axis=1)
            for each in (model.topic_names, words)
        )
        own = weights[judged].argmax(axis=1)
        rows.append((corpus, *(f"{np.mean(found == own):.1%}" for found in nearest)))
        print(f"{corpus}: {'; '.join(model.topic_names)}")
    print_table("Rows nearest to their own name", ["corpus", "names", "three words"], rows)
