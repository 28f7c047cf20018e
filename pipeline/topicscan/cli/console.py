"""What the commands print: topics, verdicts, and what became of the rows."""

from __future__ import annotations

import json
import posixpath
import sys
import textwrap
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:  # These would bring Numba into --help.
    from topicscan.gtrf.model import GtrfModel
    from topicscan.output.records import DocumentCounts
    from topicscan.relevance.model import RelevanceModel
    from topicscan.report.trends import Answers
    from topicscan.search.queries import Expansion
    from topicscan.topics.checks import Checked
    from topicscan.topics.model import TopicModel
    from topicscan.topics.provenance import TriedCount
    from topicscan.workflows import Run

_QUERIES_SHOWN, _TOPICS_SHOWN = 10, 3
_WORDS_SHOWN, _ANSWERS_SHOWN = 10, 5
_WIDEST_NAME = 50
# Themes of whole documents miss most second subjects. In reviews of many aspects they show one in a
# third of the documents, and in news, papers or bug reports in a tenth.
_SEVERAL_SUBJECTS = 0.22
_RELATIONS_SHOWN = 15


def printable(text: str) -> str:
    """Spell out the control characters of users' text, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _print_candidates(candidates: list[TriedCount]) -> None:
    print("topics  perplexity    NPMI")
    for each in candidates:
        mark = "  chosen" if each.chosen else ""
        print(f"{each.topics:6}  {each.perplexity:10.1f}  {each.median_npmi:6.3f}{mark}")
    print()


def _sizes(model: TopicModel, counts: DocumentCounts | None) -> list[str]:
    """Return how a table's lines start: the heading, each topic's, and that of the other rows."""
    if not counts:
        shares = (f"{topic:5}  {share:14.1%}" for topic, share in enumerate(model.shares()))
        return ["topic  share of words", *shares]
    numbers, documents = [*range(model.size), ""], [*counts.by_topic, counts.rest]
    lines = (
        f"{number:5}  {count:9,}  {share:6.{2 if 0 < share < 0.001 else 1}%}"
        for number, count, share in zip(numbers, documents, counts.shares(), strict=True)
    )
    return ["topic  documents   share", *lines]


def _print_table(
    model: TopicModel, scanned: DocumentCounts | None, heading: str, lines: list[str]
) -> None:
    """Print a line for each topic, the largest first, after its documents and their share."""
    from topicscan.output.records import MENTIONS_NOTE, NO_TOPIC_NAME

    counts = scanned or model.sample_counts()
    first, *starts = _sizes(model, counts)
    sizes = counts.by_topic if counts else model.shares()
    print(f"{first}  {heading}")
    for topic in sorted(range(model.size), key=lambda topic: -sizes[topic]):
        print(f"{starts[topic]}  {lines[topic]}")
    if counts:
        print(f"{starts[-1]}  {NO_TOPIC_NAME}")
    if not scanned:
        print(model.counts_note())
    elif model.by_sentence:
        print(MENTIONS_NOTE)


def print_topics(model: TopicModel, scanned: DocumentCounts | None = None) -> None:
    """Print the topics, with a scan's counts or else the sample's."""
    if candidates := model.provenance.candidates:
        _print_candidates(candidates)
    separator = ", " if model.vocabulary.lexicon.phrases else " "
    names = [*map(printable, model.names)]
    width = min(max(map(len, [*names, "name"])), _WIDEST_NAME)
    rows = zip(names, model.top_words(_WORDS_SHOWN), strict=True)
    lines = [f"{name:{width}}  {printable(separator.join(words))}" for name, words in rows]
    _print_table(model, scanned, f"{'name':{width}}  words", lines)


def print_verdict(model: TopicModel, path: str) -> None:
    from topicscan.topics.verdict import verdict_of

    _, sentences, command = verdict_of(model, path)
    print(f"\n{textwrap.fill(printable(' '.join(sentences)), 100, break_on_hyphens=False)}")
    if command:
        print(f"  {printable(command)}")
    if model.provenance.several_subjects > _SEVERAL_SUBJECTS:
        print(
            "Many documents seem to have several subjects. With --sentences, each counts for every "
            "theme that it\nmentions."
        )


def print_changes(model: TopicModel) -> None:
    """Print what became of an earlier model's topics."""
    facts = model.provenance
    changed = [each for each in facts.changes if each.change != "kept"]
    print(
        f"\n{len(facts.changes) - len(changed)} topics were kept. The vocabulary gained "
        f"{facts.new_words:,} words and lost {facts.dropped_words:,}."
    )
    if changed:
        print("topic  change      share of words  similarity  name")
    for each in changed:
        shares = f"{each.earlier_share:6.1%} to {each.share:6.1%}"
        name = printable(model.names[each.topic])
        print(f"{each.topic:5}  {each.change:8}  {shares}  {each.similarity:10.2f}  {name}")


def _print_growth(rows: list[dict[str, Any]]) -> None:
    from topicscan.report.trends import BY_COPIES, BY_MIX, FALLING, RISING

    print(f"\nWhat grew in {printable(rows[0]['after'])}, against {printable(rows[0]['before'])}:")
    shown = [
        row
        for verdict in (RISING, FALLING, BY_MIX, BY_COPIES)
        for row in sorted(
            (each for each in rows if each["verdict"] == verdict), key=lambda r: -abs(r["change"])
        )[:_ANSWERS_SHOWN]
    ]
    print(
        "  before   after  verdict  name" if shown else "No change is larger than chance explains."
    )
    for row in shown:
        verdict, copies = row["verdict"], row["copies_before"] + row["copies_after"]
        cause = {
            BY_MIX: f" (due to the mix of {row['fixed_mix_of']})",
            BY_COPIES: f" (due to {copies:,} near copies)",
        }.get(verdict, "")
        shares = f"{row['share_before']:8.1%}{row['share_after']:8.1%}"
        print(
            f"{shares}  {'neither' if cause else verdict:7}  {printable(row['topic_name'] + cause)}"
        )


def _print_effects(column: str, mean: float, rows: list[dict[str, Any]]) -> None:
    print(f"\nThe mean of {printable(column)} is {mean:,.2f}. These topics move it most:")
    print(f"documents  {'mean':>8}  {'95% interval':>20}  {'without it':>10}  name")
    known = [row for row in rows if row["shift_without"] is not None]
    raising = [row for row in known if row["shift_without"] > 0][:_ANSWERS_SHOWN]
    lowering = [row for row in known if row["shift_without"] < 0][-_ANSWERS_SHOWN:]
    for row in [*raising, *lowering]:
        low, high = row["score_low"], row["score_high"]
        interval = "too few scores" if low is None else f"{low:,.2f} to {high:,.2f}"
        figures = f"{row['mean_score']:8,.2f}  {interval:>20}  {row['shift_without']:+10,.3f}"
        print(f"{row['scored_documents']:9,}  {figures}  {printable(row['topic_name'])}")
    print("This is an association. It does not show that a topic causes its score.")


def print_answers(answers: Answers) -> None:
    """Print the topics that grew or fell most, and those that move the score most."""
    tables = {title: table.to_pylist() for title, table in answers.tables().items()}
    if answers.growth:
        _print_growth(tables["trends"])
    if answers.effects:
        _print_effects(answers.effects.column, answers.effects.mean, tables["scores"])


def print_run(run: Run, out: str, also: str | None) -> None:
    """Print a run's topics and where its results are. Exit 1 if its report failed."""
    print_topics(run.model, run.counts)
    print_verdict(run.model, posixpath.join(out, "model"))
    print_answers(run.answers)
    print()
    print_rows(run.summary, posixpath.join(out, "mixtures"))
    if also:
        print(also)
    if run.report_failure:
        print(f"Error: {printable(run.report_failure)}", file=sys.stderr)
        raise typer.Exit(1)
    print(f"The report is {posixpath.join(out, 'report.html')}")


def print_edit(old: TopicModel, new: TopicModel) -> None:
    """Print an edited model's topics, each with the old ones that it comes from."""
    from topicscan.topics.edits import sources

    origins = sources(old, new)
    was = [",".join(map(str, topics)) or "dropped" for topics in origins]
    width = min(max(map(len, [*was, "was"])), 24)
    rows = zip(was, new.names, strict=True)
    lines = [f"{before:{width}}  {printable(name)}" for before, name in rows]
    _print_table(new, None, f"{'was':{width}}  name", lines)
    for topic in sorted({*range(old.size)}.difference(*origins)):
        print(f"Dropped: {topic} {printable(old.names[topic])}")


def print_drawn(rows: int, out: str) -> None:
    print(f"Wrote {rows:,} random rows to {out}")
    print("Read them from the top. In correct_topic, write ok, the right topic's name, or none.")
    print("Then give the sheet to `check --checked` for the counts, or to `learn --examples`.")


def print_checked(checked: Checked, out: str | None) -> None:
    """Print a check's accuracy, its corrected counts with the largest first, and its confusions."""
    (accuracy, low, high), total = checked.accuracy, checked.documents
    print(
        f"The model is right in {accuracy:.0%} of {checked.rows:,} checked rows "
        f"(95% interval: {low:.0%} to {high:.0%}).\n"
    )
    print(f"{'model':>9}  corrected   share  {'95% interval':>20}  precision  recall  name")
    *topics, rest = checked.table.to_pylist()
    for row in [*sorted(topics, key=lambda row: -row["corrected_share"]), rest]:
        share, interval = (
            row["corrected_share"],
            f"{row['low'] * total:,.0f} to {row['high'] * total:,.0f}",
        )
        precision, recall = (
            "-" if row[key] is None else f"{row[key]:.0%}" for key in ("precision", "recall")
        )
        counts = f"{row['documents']:9,}  {share * total:9,.0f}  {share:6.1%}  {interval:>20}"
        print(f"{counts}  {precision:>9}  {recall:>6}  {printable(row['topic_name'])}")
    if checked.confusions:
        print("\nThe commonest confusions:")
    for given, true, count in checked.confusions:
        print(f"{count:9,}  {printable(given)}, which should be {printable(true)}")
    if out:
        print(f"Wrote {out}")


def print_relations(model: GtrfModel) -> None:
    if weights := model.relation_weights()[:_RELATIONS_SHOWN]:
        print("\n rho      links  relation")
    for relation, is_indirect, rho, links in weights:
        print(f"{rho:.2f}  {links:9,}  {printable(relation)}{', indirect' if is_indirect else ''}")


def print_keywords(
    model: RelevanceModel, count: int = _WORDS_SHOWN, as_paper: bool = False
) -> None:
    labels = [printable(str(label)) for label in model.labels.to_pylist()]
    rows = zip(
        [*labels, "(background)"],
        [*model.keywords(count, as_paper), model.background_words(count)],
        strict=True,
    )
    width = max(map(len, [*labels, "(background)"]))
    for label, words in rows:
        print(f"{label:{width}}  {printable(' '.join(word for word, _ in words))}")


def print_keywords_json(model: RelevanceModel, count: int, as_paper: bool = False) -> None:
    def listed(words: list[tuple[str, float]]) -> list[dict[str, Any]]:
        return [{"word": word, "weight": weight} for word, weight in words]

    keywords = model.keywords(count, as_paper)
    by_class = zip(model.labels.to_pylist(), map(listed, keywords), strict=True)
    print(
        json.dumps(
            {"keywords": dict(by_class), "background": listed(model.background_words(count))},
            indent=2,
        )
    )


def print_rows(summary: dict[str, Any], out: str) -> None:
    statuses = ", ".join(
        f"{count:,} {status}" for status, count in summary["rows_by_status"].items() if count
    )
    print(f"Wrote {summary['rows_out']:,} rows to {out}" + (f": {statuses}" if statuses else ""))
    if summary["rows_rejected"]:
        place = summary.get("rejects_file", f"{out.rstrip('/')}/_rejects")
        print(f"{summary['rows_rejected']:,} broken rows are in {place}")
    if shards := summary.get("incremental"):
        changes = ("read", "skipped", "vanished", "pruned")
        if "files_read" in shards:  # An input that is a table has none.
            print("Files: " + ", ".join(f"{shards[f'files_{each}']:,} {each}" for each in changes))
        if drift := summary.get("drift"):
            _print_drift(drift)


def _with_examples(alert: dict[str, Any]) -> str:
    return f"  such as the rows {printable(', '.join(map(str, alert['ids'])))}"


def print_alerts(summary: dict[str, Any], source: str, model: str, record: str) -> None:
    """Print the themes that spike in an incremental scan, and the new ones that have rows in it."""
    for spike in summary.get("spikes", ()):
        counts = (
            f"{spike['documents']:,} documents, where {spike['usual_documents']:,.0f} are usual"
        )
        print(f"A spike: {counts}, in topic {spike['topic']}, {printable(spike['topic_name'])}")
        print(_with_examples(spike))
    themes = [each for each in summary.get("new_themes", ()) if each["documents_in_this_run"]]
    for theme in themes:
        words = printable(", ".join(theme["words"][:_WORDS_SHOWN]))
        count, now = theme["documents"], theme["documents_in_this_run"]
        part = f" ({now:,} in this run)" if now < count else ""
        part += f", where {theme['usual_documents']:,.0f} are usual" if theme["is_new"] else ""
        kind = "A new theme" if theme["is_new"] else "A theme of an earlier run"
        print(f"{kind}: {count:,} documents{part}, with the words {words}")
        print(_with_examples(theme))
    if themes and not record.startswith("table:"):
        from topicscan.topics.commands import spell

        start, out = ["learn", source, "--from", model], f"{model.rstrip('/')}-2"
        print("To give each a topic, run this with your flags for reading the input:")
        print(f"  {printable(spell(start, {'learn.new_themes': record}, out))}")


def _print_drift(drift: dict[str, Any]) -> None:
    share, expected = drift["unknown_word_share"], drift["expected_unknown_word_share"]
    line = f"Drift: {share:.1%} of the words are unknown ({expected:.1%} expected)"
    if drift["perplexity"] and drift["expected_perplexity"]:
        line += "; perplexity {perplexity:.1f} ({expected_perplexity:.1f} expected)".format(**drift)
    print(line)


def print_review(model: RelevanceModel, doubted: int, out: str) -> None:
    """Print where a relevance model's review of its labels is."""
    from topicscan.relevance.estimation import DOCUMENTS
    from topicscan.relevance.model import WRONG_LABELS

    print(f"Each labelled document's shares are in {posixpath.join(out, DOCUMENTS)}")
    if model.labels_were_given:
        print(f"{doubted:,} likely wrong labels are in {posixpath.join(out, WRONG_LABELS)}")


def print_stems(summary: dict[str, Any], out: str) -> None:
    """Print how many of a stemmer's classes were split."""
    from topicscan.stemming import CLASSES

    print_rows(summary, out)
    print(
        f"{summary['classes']:,} classes became {summary['subclasses']:,}: "
        f"see {posixpath.join(out, CLASSES)}"
    )


def print_expansions(expansions: list[Expansion], depth: int, out: str) -> None:
    """Print the words that the first queries gained, and where the results are."""
    from topicscan.output.sheets import is_sheet
    from topicscan.search.queries import RESULTS

    for each in expansions[:_QUERIES_SHOWN]:
        print(printable(f"{each.id}: {' '.join(word.word for word in each.words[:_WORDS_SHOWN])}"))
        if each.topics:
            named = (f"{topic.name} ({topic.weight:.0%})" for topic in each.topics[:_TOPICS_SHOWN])
            print(printable(f"  topics: {'; '.join(named)}"))
    if full := sum(len(each.ranking) == depth for each in expansions):
        print(f"{full:,} query(s) stopped at {depth:,} documents. Raise --depth to list more.")
    if is_sheet(out):
        found = sum(len(each.ranking) for each in expansions)
        print(f"Wrote {found:,} results of {len(expansions):,} queries to {out}")
    else:
        print(f"Wrote {len(expansions):,} queries to {out}: queries.jsonl, run.trec and {RESULTS}")
