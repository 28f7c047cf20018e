"""How often warnings and verdicts are right, on planted and real topics. This needs no JVM."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.bench import Bench, print_table
from benchmarks.verdict_cases import HELD_OUT, TUNING, Truth, cases_of, learnt
from topicscan.lda.model import LdaModel
from topicscan.topics.diagnostics import DUPLICATE, JUNK, MIXED, VAGUE, Fault, judge
from topicscan.topics.verdict import TOO_FEW, TOO_MANY, Verdict, verdict_of

_LEARNERS = ("themes", "lda")
_BROKEN = ("shuffled words", "two sweeps")  # Their topics are judged only as a whole.
_FIVE_LABELS = ("too few", "right number", "too many")
_REAL, _PURE = 0.5, 0.8  # the share of a topic's documents that have its commonest label
_SECOND_OF_MIXED = 0.25


class Topic(NamedTuple):
    truth: Truth
    faults: dict[str, Fault]  # by kind
    is_junk_by_npmi: bool

    @property
    def label(self) -> str | None:
        return self.truth.labels[0][0] if self.truth.labels else None

    def has_purity(self, least: float) -> bool:
        return self.truth.is_clean and bool(self.label) and self.truth.labels[0][1] >= least


class Judged(NamedTuple):
    corpus: str
    case: str
    verdict: Verdict
    topics: list[Topic]


def _junk_by_npmi(model: LdaModel) -> np.ndarray:
    """The usual rule, for comparison: low coherence or short words, unless most topics have it."""
    fragments = [
        np.mean(
            [word.isascii() and (len(word) <= 3 or not word.isalpha()) for word in words or "-"]
        )
        for words in model.frequent_words(10)
    ]
    faults = np.array(fragments) >= 0.7, np.array(model.provenance.npmi) < -0.05
    return np.any([fault & (fault.mean() < 0.5) for fault in faults], axis=0)


def judged_models(data: Path, corpora: tuple[str, ...], seeds: range) -> Iterator[Judged]:
    for corpus, learner, seed in product(corpora, _LEARNERS, seeds):
        for case in cases_of(data, corpus, learner, seed):
            model, truths = learnt(case, learner, seed)
            faults = [{fault.kind: fault for fault in own} for own in judge(model).faults]
            topics = [*map(Topic, truths, faults, _junk_by_npmi(model).tolist())]
            yield Judged(corpus, case.name, verdict_of(model, "model"), topics)


def _ratio(hits: list[bool]) -> str:
    return f"{np.mean(hits):.2f} ({sum(hits)}/{len(hits)})" if hits else "none"


def _junk_row(name: str, models: list[Judged], by_npmi: bool = False) -> list[str]:
    topics = [topic for each in models if each.case not in _BROKEN for topic in each.topics]

    def is_flagged(topic: Topic) -> bool:
        return topic.is_junk_by_npmi if by_npmi else JUNK in topic.faults

    flagged = [*filter(is_flagged, topics)]
    known = [each for each in flagged if each.truth.junk or each.has_purity(_REAL)]
    return [
        name,
        _ratio([is_flagged(each) for each in topics if each.truth.junk]),
        _ratio([bool(each.truth.junk) for each in known]),
        _ratio([bool(each.truth.junk) for each in flagged]),
        _ratio([is_flagged(each) for each in topics if each.has_purity(_REAL)]),
    ]


def _print_junk(title: str, models: list[Judged]) -> None:
    corpora = dict.fromkeys(each.corpus for each in models)
    rows = [_junk_row(name, [each for each in models if each.corpus == name]) for name in corpora]
    rows += [_junk_row("all", models), _junk_row("all, by NPMI and short words", models, True)]
    header = [
        "corpus",
        "recall",
        "precision",
        "precision, if all else is real",
        "real, but flagged",
    ]
    print_table(f"Junk, on {title}", header, rows)
    by_kind = defaultdict(list)
    for topic in (topic for each in models for topic in each.topics if topic.truth.junk):
        by_kind[topic.truth.junk].append(JUNK in topic.faults)
    rows = [[kind, _ratio(hits)] for kind, hits in by_kind.items()]
    print_table(f"Junk by kind, on {title}", ["planted", "recall"], rows)


def _warning_rows(models: list[Judged]) -> list[list[str]]:
    """By the corpora's labels, which may be coarser or finer than the subjects in the texts."""
    mixed, twins, vague = [], [], []  # whether it is so, and whether it has the warning
    for topics in (each.topics for each in models):
        pure = Counter(topic.label for topic in topics if topic.has_purity(_PURE))
        for topic in topics:
            shares = [share for _, share in topic.truth.labels]
            is_mixed = len(shares) > 1 and shares[1] >= _SECOND_OF_MIXED
            if is_mixed or topic.has_purity(_PURE):
                mixed.append((is_mixed, MIXED in topic.faults))
            vague.append((not topic.has_purity(_REAL), VAGUE in topic.faults))
            if fault := topic.faults.get(DUPLICATE):
                twins.append((topics[fault.twin or 0].label == topic.label, True))
            elif topic.has_purity(_PURE):
                twins.append((pure[topic.label] > 1, False))
    return [
        [
            kind,
            _ratio([has_warning for is_so, has_warning in pairs if is_so]),
            _ratio([is_so for is_so, has_warning in pairs if has_warning]),
        ]
        for kind, pairs in ((MIXED, mixed), (DUPLICATE, twins), (VAGUE, vague))
    ]


def _print_other_warnings(title: str, models: list[Judged]) -> None:
    rows = [
        [name, *row]
        for name, cases in (("up to five", _FIVE_LABELS), ("all", ("as it is",)))
        for row in _warning_rows([each for each in models if each.case in cases])
    ]
    print_table(f"Other warnings, on {title}", ["labels", "warning", "recall", "precision"], rows)


def _print_verdicts(title: str, models: list[Judged]) -> None:
    grades, rows = ("good", "mixed", "poor", "unknown"), []
    for case in dict.fromkeys(each.case for each in models):
        verdicts = [each.verdict for each in models if each.case == case]
        by_grade = [sum(each.grade == grade for each in verdicts) for grade in grades]
        texts = [" ".join(each.sentences) for each in verdicts]
        findings = TOO_FEW, TOO_MANY
        by_number = [sum(words in text for text in texts) for words in findings]
        rows.append([case, len(verdicts), *by_grade, *by_number])
    header = ["case", "models", *grades, "too few", "too many"]
    print_table(f"Verdicts, on {title}", header, rows)


def print_judged(title: str, models: list[Judged]) -> None:
    for show in (_print_junk, _print_other_warnings, _print_verdicts):
        show(title, models)


def verdicts(bench: Bench) -> None:
    for title, corpora in (("the tuning corpora", TUNING), ("the held-out corpora", HELD_OUT)):
        print_judged(title, [*judged_models(bench.data(""), corpora, range(bench.runs))])
