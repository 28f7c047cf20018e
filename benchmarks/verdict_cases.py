"""Models whose faults are known, from planting or from the corpora's own labels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import topicscan
from benchmarks.planted_junk import OTHER, USUAL, Junk
from topicscan.lda.model import LdaModel
from topicscan.topics.base import top_topics

# The thresholds were set on the first of these, and never on the second.
TUNING = ("short/banking", "short/agnews", "20news", "reuters", "cora", "cora in other letters")
HELD_OUT = (
    "short/stackoverflow",
    "short/snippets",
    "abstracts",
    "short/stackoverflow in other letters",
)

_ABSTRACTS = ("cisi", "cranfield", "med")  # Each one's name is the label of its texts.

# With these letters no stop list applies, nor any rule that knows a word or a keyboard.
_CIPHER = " in other letters"
_LETTERS = {ord("a") + place: 0x561 + place for place in range(26)}  # Armenian

_SHORT_DOCUMENTS, _LONG_DOCUMENTS = 4_000, 2_000
_MOST_TOPICS, _CLEAR_LABELS = 40, 5
_JUNK_SHARE = 0.05  # of the documents, for each kind
_NO_LABEL = ""


@dataclass
class Case:
    name: str
    texts: list[str]
    labels: list[str]
    topics: int
    settings: dict[str, Any] = field(default_factory=dict)
    planted: dict[str, list[str]] = field(default_factory=dict)  # each kind's texts


class Truth(NamedTuple):
    """Of one topic."""

    junk: str | None  # the planted kind that supplies its top words
    is_clean: bool  # whether next to none of them were planted
    labels: list[tuple[str, float]]  # its documents' two commonest, and their shares


def labelled(data: Path, corpus: str, seed: int) -> tuple[list[str], list[str]]:
    """The distinct texts that have one label, in random order."""
    if corpus == "abstracts":
        tables = {name: pq.read_table(data / name / "docs.parquet") for name in _ABSTRACTS}
        rows = [row | {"labels": [name]} for name in tables for row in tables[name].to_pylist()]
    else:
        rows = pq.read_table(data / f"{corpus}.parquet", columns=["text", "labels"]).to_pylist()
    single = [*{row["text"]: row["labels"][0] for row in rows if len(row["labels"]) == 1}.items()]
    order = np.random.default_rng(seed).permutation(len(single))
    return [single[row][0] for row in order], [single[row][1] for row in order]


def _with_junk(
    name: str, plain: Case, kinds: dict[str, tuple[Junk, bool]], random: np.random.Generator
) -> Case:
    texts, labels, planted = [*plain.texts], [*plain.labels], {}
    size = int(_JUNK_SHARE * len(texts))
    for kind, (make, is_added) in kinds.items():
        planted[kind] = [make(random) for _ in range(size)]
        if is_added:
            rows = random.choice(len(plain.texts), size, replace=False)
            for row, junk in zip(rows, planted[kind], strict=True):
                texts[row] += f"\n{junk}"
        else:
            texts, labels = texts + planted[kind], labels + [_NO_LABEL] * size
    return Case(name, texts, labels, plain.topics + len(kinds), {"text.clean": False}, planted)


def _shuffled(texts: list[str], random: np.random.Generator) -> list[str]:
    """Every text keeps its length, and gets its words from anywhere."""
    split = [text.split() for text in texts]
    words = random.permutation(np.array([word for each in split for word in each], object))
    return [*map(" ".join, np.split(words, np.cumsum([*map(len, split)])[:-1]))]


def _clear(
    texts: list[str], labels: list[str], size: int, random: np.random.Generator
) -> tuple[list[str], list[str]]:
    """Equally many texts of up to five labels, drawn from those that are not rare."""
    counts = Counter(labels).most_common()
    common = [label for label, count in counts if count >= min(150, counts[:5][-1][1])]
    chosen = random.permutation(common)[:_CLEAR_LABELS]
    each = min(size // len(chosen), *(labels.count(label) for label in chosen))
    rows = np.sort(np.concatenate([np.flatnonzero(np.array(labels) == x)[:each] for x in chosen]))
    return [texts[row] for row in rows], [labels[row] for row in rows]


def _plain_cases(data: Path, corpus: str, learner: str, seed: int) -> Iterator[Case]:
    random = np.random.default_rng(seed)
    texts, labels = labelled(data, corpus.removesuffix(_CIPHER), seed)
    size = _SHORT_DOCUMENTS if corpus.startswith("short") else _LONG_DOCUMENTS
    topics = int(np.clip(len(set(labels)), 10, _MOST_TOPICS))
    plain = Case("as it is", texts[:size], labels[:size], topics)
    yield plain
    yield _with_junk("junk", plain, USUAL, random)
    yield _with_junk("other junk", plain, OTHER, random)
    yield Case("shuffled words", _shuffled(plain.texts, random), plain.labels, 20)
    clear = _clear(texts, labels, size, random)
    subjects = len(set(clear[1]))
    yield Case("too few", *clear, 2)
    yield Case("right number", *clear, subjects)
    yield Case("too many", *clear, 6 * subjects)
    two = [row for row, label in enumerate(clear[1]) if label in sorted(set(clear[1]))[:2]]
    yield Case("eight for two labels", *([each[row] for row in two] for each in clear), 8)
    if learner == "lda":
        yield Case("two sweeps", plain.texts, plain.labels, 20, {"learn.sweeps": 2})


def cases_of(data: Path, corpus: str, learner: str, seed: int) -> Iterator[Case]:
    def written(texts: list[str]) -> list[str]:
        return [text.lower().translate(_LETTERS) for text in texts] if _CIPHER in corpus else texts

    for case in _plain_cases(data, corpus, learner, seed):
        planted = {kind: written(texts) for kind, texts in case.planted.items()}
        yield replace(case, texts=written(case.texts), planted=planted)


def learnt(case: Case, learner: str, seed: int) -> tuple[LdaModel, list[Truth]]:
    fitted = topicscan.fit(
        case.texts, case.topics, learner=learner, seed=seed, settings=case.settings
    )
    model = fitted._model
    found = top_topics(model, pa.chunked_array([case.texts], pa.large_string()))
    tokenise, size = model.vocabulary.lexicon.tokeniser(), len(model.vocabulary.words)

    def counts(texts: list[str]) -> np.ndarray:
        return np.bincount(tokenise(pa.array(texts)).documents.words, minlength=size)

    everywhere = counts(case.texts).clip(1)
    planted = {kind: counts(texts) / everywhere for kind, texts in case.planted.items()}
    truths = []
    for topic, words in enumerate(model.top_numbers(10)):
        weights = model.topics.counts[words][:, [topic]].toarray().ravel()
        shares = {kind: each[words] @ weights / weights.sum() for kind, each in planted.items()}
        junk = max(shares, key=shares.__getitem__) if sum(shares.values()) >= 0.6 else None
        own = Counter(np.array(case.labels)[found == topic].tolist())
        commonest = [(label, count / own.total()) for label, count in own.most_common(2)]
        truths.append(Truth(junk, sum(shares.values()) < 0.2, commonest))
    return model, truths
