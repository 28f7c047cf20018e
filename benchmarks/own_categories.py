"""A codebook, checked rows, corrected counts and splits, on corpora with unequal classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score

import topicscan
from benchmarks.bench import CORES, Bench, print_table, terms_of, timed
from benchmarks.peers.bertopic_models import zero_shot
from benchmarks.short_texts import MINILM, pooled
from topicscan.api import TopicModel
from topicscan.input.small_files import SmallFiles
from topicscan.input.small_tables import read_codebook
from topicscan.sections import TextSettings
from topicscan.spark.driver import run_here
from topicscan.text.embeddings import encoded, readable, unit_rows
from topicscan.text.rules import first_rules, search_rules
from topicscan.topics.checks import corrected_shares
from topicscan.topics.codebook import NONE, as_words
from topicscan_udfs.runtime.locations import local_location

CORPORA = {"banking": "short/banking", "stackoverflow": "short/stackoverflow", "20news": "20news"}
_MOST_ROWS, _SMALLEST_CLASS, _CHECKED, _DRAWS = 3_000, 0.15, 200, 200


def codebook_file(name: str) -> Path:
    return Path(__file__).with_name("codebooks") / f"{name}.tsv"


def corpus_of(bench: Bench, name: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """The largest class is about seven times the smallest, and a fifth of the rows are in none."""
    codebook = read_codebook(local_location(str(codebook_file(name))), "utf-8")
    rows = bench.table(CORPORA[name]).to_pandas()
    rows["label"] = rows["labels"].str[0].where(lambda label: label.isin([*codebook]), NONE)
    order = np.random.default_rng(0).permutation([*codebook])
    sizes = pd.Series(np.geomspace(1, _SMALLEST_CLASS, len(order)), order)
    sizes[NONE] = sizes.sum() / 4
    sizes *= min(_MOST_ROWS / sizes.sum(), (rows["label"].value_counts() / sizes).min())
    parts = [own.sample(int(sizes[label]), random_state=0) for label, own in rows.groupby("label")]
    rows = pd.concat(parts).sample(frac=1, random_state=0).reset_index(drop=True)
    return rows[["id", "text", "label", "split"]], codebook


def scores(found: pd.Series, rows: pd.DataFrame) -> tuple[float, float]:
    """The accuracy on the test rows, and the points of all the counts that are misplaced."""
    shares = [each.value_counts(normalize=True) for each in (found[rows.index], rows["label"])]
    is_right = found[rows.index] == rows["label"]
    misplaced = shares[0].sub(shares[1], fill_value=0).abs().sum() / 2
    return 100 * is_right[rows["split"] == "test"].mean(), 100 * misplaced


def classes_by(model: TopicModel, rows: pd.DataFrame, codebook: dict[str, str]) -> pd.Series:
    """A row of a free topic, or of none, is outside the codebook."""
    names = model.label(rows["text"])["topic_name"]
    return names.where(names.isin([*codebook]), NONE)


_VECTORS: dict[str, np.ndarray] = {}


def _encoded_once(texts: pa.ChunkedArray, *_: object) -> np.ndarray:
    if new := sorted({*texts.to_pylist()} - _VECTORS.keys()):
        found = encoded(pa.chunked_array([new]), MINILM, partial(run_here, CORES))
        _VECTORS.update(zip(new, found, strict=True))
    return np.stack([_VECTORS[text] for text in texts.to_pylist()])


@contextmanager
def encoding_once() -> Iterator[None]:
    """Let every system and seed share the vectors of a text."""
    with (
        patch("topicscan.text.embeddings.encoded", _encoded_once),
        patch("topicscan.themes.model.encoded", _encoded_once),
    ):
        yield


def _nearest(
    similarities: np.ndarray, rows: pd.DataFrame, names: list[str]
) -> tuple[pd.Series, float]:
    """Each row's nearest class, above the limit that is best for the training rows' labels."""

    def above(limit: float) -> pd.Series:
        best = pd.Series(np.array(names)[similarities.argmax(axis=1)])
        return best.where(similarities.max(axis=1) > limit, NONE)

    is_train = rows["split"] == "train"
    limit = max(
        np.arange(0, 0.8, 0.01), key=lambda at: (above(at) == rows["label"])[is_train].mean()
    )
    return above(limit), limit


def _peers(rows: pd.DataFrame, codebook: dict[str, str]) -> dict[str, pd.Series]:
    lines, names = [as_words(f"{name}: {text}") for name, text in codebook.items()], [*codebook]
    stemming = search_rules(TextSettings(), False, SmallFiles())
    words = TfidfVectorizer(analyzer=list, sublinear_tf=True)
    by_words = words.fit_transform(terms_of([*rows["text"]], stemming))
    by_words = (by_words @ words.transform(terms_of(lines, stemming)).T).toarray()
    cleaned = readable(
        pa.chunked_array([rows["text"]]), first_rules(TextSettings(), False, SmallFiles())
    )
    vectors, meanings = (unit_rows(_encoded_once(t)) for t in (cleaned, pa.chunked_array([lines])))
    by_meaning, limit = _nearest(vectors @ meanings.T, rows, names)
    found = zero_shot([*rows["text"]], vectors, lines, MINILM.name, limit)
    return {
        "a search for the words": _nearest(by_words, rows, names)[0],
        "the nearest description, by MiniLM on every row": by_meaning,
        "BERTopic's zero-shot mode, MiniLM on every row": pd.Series(
            [[*names, NONE][n] for n in found]
        ),
    }


def _by_classifier(bench: Bench, rows: pd.DataFrame, name: str, seed: int) -> pd.Series:
    rows[["id", "text"]].to_parquet(corpus := bench.scratch / "categories.parquet")
    flags = "--class-words", codebook_file(name), "--seed", seed
    bench.write("relevance", corpus, *flags, out=bench.scratch / "categories")
    model = topicscan.load(bench.scratch / "categories")
    found = np.nan_to_num(model.infer(rows["text"]))
    return pd.Series(np.array(model.labels)[found.argmax(axis=1)]).where(found.any(axis=1), NONE)


def _one_round(
    model: TopicModel, rows: pd.DataFrame, codebook: dict[str, str], seed: int
) -> list[float]:
    """The accuracy on the other rows before and after, and then on the checked rows."""
    sheet = model.rows_to_check(rows["text"], _CHECKED, seed=seed)
    sheet["correct_topic"] = [*rows["label"][sheet["id"]]]
    taught = topicscan.fit(rows["text"], earlier=model, examples=sheet, seed=seed)
    before, after = (classes_by(each, rows, codebook) for each in (model, taught))
    rest, kept = rows.drop(sheet["id"]), (after == rows["label"])[sheet["id"]].mean()
    return [scores(before, rest)[0], scores(after, rest)[0], 100 * kept]


def _corrections(found: pd.Series, rows: pd.DataFrame) -> list[float]:
    """Points misplaced by the model, the check and both. Then the mean and the least cover."""
    names, numbers = np.unique([*found, *rows["label"]], return_inverse=True)
    (given, true), random = np.split(numbers, 2), np.random.default_rng(0)

    def shares(classes: np.ndarray) -> np.ndarray:
        return np.bincount(classes, minlength=len(names)) / len(classes)

    draws = [random.choice(len(rows), _CHECKED, replace=False) for _ in range(_DRAWS)]
    both = np.array([corrected_shares(shares(given), given[each], true[each]) for each in draws])
    estimates = [shares(given)], [shares(true[each]) for each in draws], both[:, 0]
    cover = 100 * ((both[:, 1] <= shares(true)) & (shares(true) <= both[:, 2])).mean(axis=0)
    misplaced = [50 * np.abs(each - shares(true)).sum(axis=1).mean() for each in estimates]
    return [*misplaced, cover.mean(), cover.min()]


def own_categories(bench: Bench) -> None:
    found: dict[str, list[str]] = {}
    rounds, corrections = [], []
    for name in CORPORA:
        (rows, codebook), seeds = corpus_of(bench, name), range(bench.runs)
        fit = partial(topicscan.fit, rows["text"], seed_words=codebook)
        with encoding_once():
            systems = {peer: [classes] for peer, classes in _peers(rows, codebook).items()}
            models = [fit(seed=seed) for seed in seeds]
            systems["--seed-words"] = [classes_by(each, rows, codebook) for each in models]
            systems["--class-words"] = [_by_classifier(bench, rows, name, seed) for seed in seeds]
            systems["--seed-words, MiniLM on the sample"] = [
                classes_by(fit(seed=seed, encoder=MINILM.name), rows, codebook) for seed in seeds
            ]
        for system, runs in systems.items():
            means = np.mean([scores(each, rows) for each in runs], axis=0)
            found.setdefault(system, []).append("{:.1f} / {:.1f}".format(*means))
        gains = np.array([_one_round(each, rows, codebook, n) for n, each in enumerate(models)])
        rounds.append([*gains.mean(axis=0), (gains[:, 1] - gains[:, 0]).min()])
        corrections.append(_corrections(systems["--seed-words"][0], rows))

    def table(title: str, header: list[str], values: list[list[float]]) -> None:
        lines = [
            (name, *(f"{v:.1f}" for v in own)) for name, own in zip(CORPORA, values, strict=True)
        ]
        print_table(title, ["corpus", *header], lines)

    title = f"A codebook: accuracy / points of the counts misplaced, mean of {bench.runs} seeds"
    print_table(title, ["system", *CORPORA], [(system, *own) for system, own in found.items()])
    header = ["before", "after", "checked rows that keep their names", "least gain"]
    table(f"{_CHECKED} checked rows as examples: accuracy on the others, %", header, rounds)
    header = ["model alone", "check alone", "corrected", "cover, %", "least cover of a class, %"]
    table(f"Points misplaced in {_DRAWS} checks of {_CHECKED} rows", header, corrections)


def splits(bench: Bench) -> None:
    rows = bench.table("short/banking").to_pandas()
    model = topicscan.fit(rows["text"], 12)
    before, lines = model.label(rows["text"])["top_topic"].fillna(-1), []
    for topic in range(12):
        split = topicscan.fit(rows["text"], earlier=model, split={topic: 8})
        after = split.label(rows["text"])["top_topic"].fillna(-1)
        judged = (before == topic) & (rows["split"] == "test")
        agreement = normalized_mutual_info_score(rows["labels"].str[0][judged], after[judged])
        moved = (after != before)[before != topic].sum()
        lines.append((topic, (before == topic).sum(), moved, f"{agreement:.2f}"))
    header = ["topic", "rows", "other rows that moved", "NMI of the parts"]
    print_table("Each of 12 topics of banking, split into 8", header, lines)


def loop_speed(bench: Bench) -> None:
    rows = pooled(bench)[:20_000].to_pandas()
    model = topicscan.fit(rows["text"])  # It also compiles the kernels.

    def one_round() -> None:
        sheet = model.rows_to_check(rows["text"]).assign(correct_topic="ok")
        sheet.loc[::3, "correct_topic"] = [*np.resize(model.topic_names, len(sheet[::3]))]
        topicscan.fit(rows["text"], earlier=model, examples=sheet)

    runs = [(timed(topicscan.fit, rows["text"]), timed(one_round)) for _ in range(bench.runs)]
    first, again = np.median(runs, axis=0)
    header = ["first fit, s", "drawing rows and learning from them, s", "ratio"]
    print_table(
        "A round on 20,000 rows", header, [(f"{first:.1f}", f"{again:.1f}", f"{again / first:.2f}")]
    )
