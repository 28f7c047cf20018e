"""What cleaning gains on raw text, and what it costs in quality and in time."""

import html
import statistics
from collections import defaultdict
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import normalized_mutual_info_score

import topicscan
from benchmarks.bench import CORES, Bench, print_table, timed
from benchmarks.short_texts import CORPORA, SHORT, parts, short_table

_COPIES = {"short": 20, "20news": 8}
_FORMS = (
    "{text}",
    '<div class="post"><p style="font-family:Arial">{escaped}&nbsp;</p><br/></div>',
    "<html><head><style>p {{color: red}}</style></head><body><p>{escaped}</p></body></html>",
    "h2. Summary\n{{quote}}{text}{{quote}}\n!screen-{number}.png|thumbnail!",
    "@user{number} {text} https://t.co/{key}",
    "### Description\n{text}\n\n[details](https://example.org/{number}?ref={key})",
)
_GREETINGS = ("", "", "Hello support team,\n\n", "Dear Sir or Madam,\n")
_FOOTERS = (
    "",
    "",
    "\n\nSent from my phone",
    "\n\nKind regards,\nname{number}@example.com",
    "\n-- \nThis mail is private and meant for its addressee alone. If it has reached you by "
    "mistake, tell the sender, keep no copy of it, and do not act on what it says.",
    "\nMozilla/5.0 (X11; Linux x86_64; rv:{number}.0) Gecko/20100101 Firefox/{number}.0",
)


def _wrapped(texts: list[str], seed: int) -> list[str]:
    """Each text gets a greeting, a kind of markup and a footer, all at random."""
    random = np.random.default_rng(seed)

    def wrap(text: str) -> str:
        form = "".join(each[random.integers(len(each))] for each in (_GREETINGS, _FORMS, _FOOTERS))
        own = {"number": random.integers(1000), "key": random.bytes(5).hex()}
        return form.format(text=text, escaped=html.escape(text), **own)

    return [*map(wrap, texts)]


def _nmi(bench: Bench, name: str, is_wrapped: bool, clean: bool, seed: int) -> float:
    train, test = parts(bench, name)
    learnt, labelled = (
        _wrapped(part.texts, n) if is_wrapped else part.texts
        for n, part in enumerate((train, test))
    )
    own = {"learner": "themes", "seed": seed, "settings": {"text.clean": clean}}
    model = topicscan.fit(learnt, len(set(test.labels)), **own)
    found = model.label(labelled, min_confidence=0)["top_topic"]
    return 100 * normalized_mutual_info_score(test.labels, found.fillna(-1).to_numpy(int))


def cleaning_quality(bench: Bench) -> None:
    def row(is_wrapped: bool, clean: bool) -> list[str]:
        means = [
            np.mean([_nmi(bench, name, is_wrapped, clean, seed) for seed in range(bench.runs)])
            for name in CORPORA
        ]
        case = "wrapped" if is_wrapped else "as they are", "on" if clean else "off"
        return [*case, *(f"{each:.1f}" for each in (*means, np.mean(means)))]

    cases = product((False, True), (False, True))
    header = ["texts", "cleaning", *CORPORA, "mean"]
    print_table("NMI x 100 of themes, with no encoder", header, (row(*case) for case in cases))


def cleaning_speed(bench: Bench) -> None:
    short = [text for name in SHORT for text in short_table(bench, name)["text"].to_pylist()]
    news = bench.table("20news")["text"].to_pylist()
    cases = {
        "short texts": (short, _COPIES["short"]),
        "20 Newsgroups": (news, _COPIES["20news"]),
        "short texts, all HTML": (
            [_FORMS[1 + n % 2].format(escaped=html.escape(text)) for n, text in enumerate(short)],
            _COPIES["short"],
        ),
    }
    rows = []
    for number, (name, (texts, copies)) in enumerate(cases.items()):
        (corpus := bench.scratch / f"cleaning-{number}").mkdir(exist_ok=True)
        table = pa.table({"id": np.arange(len(texts)), "text": texts})
        for copy in range(copies - copies % CORES):
            pq.write_table(table, corpus / f"{copy}.parquet")
        seconds, models = defaultdict(list), [bench.scratch / f"clean-{on}" for on in (0, 1)]
        for clean, model in enumerate(models):
            settings = {"text.clean": bool(clean), "learn.sample_docs": 5_000}
            topicscan.fit(texts, 20, settings=settings).save(model, overwrite=True)
        for _, model in product(range(bench.runs + 1), models):  # The first turn warms up.
            seconds[model].append(timed(bench.scan, corpus, model, bench.scratch / "out"))
        off, on = (statistics.median(seconds[model][1:]) for model in models)
        rows.append(
            (name, f"{copies * len(texts):,}", f"{off:.2f}", f"{on:.2f}", f"{on / off:.2f}")
        )
    header = ["corpus", "documents", "seconds with --no-clean", "seconds", "ratio"]
    print_table("Scanning at K=20, Parquet to Parquet", header, rows)
