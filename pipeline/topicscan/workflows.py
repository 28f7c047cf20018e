"""What topicscan does, one function for each command. Start reading here.

    export --read, clean--> corpus --sample--> learn --> model --scan--> rows, counts, report
                                                ^                            |
                codebook, checked rows, splits  +---------- check <----------+

The commands call these. `topicscan.fit` and the Estimators draw their own sample, and call `fit`.
Steps that need Spark are in steps.py, which is imported late, so that the others run without it.
"""

import os
import posixpath
from typing import NamedTuple

from topicscan.input.small_files import command_locator
from topicscan.output.drafts import publishing
from topicscan.output.records import DocumentCounts
from topicscan.passes.rare_topics import admit_themes, with_messages, with_rare_topics
from topicscan.registry import KINDS, TOPIC_KINDS, choose_learner, read_model
from topicscan.report.formats import check_outside, format_of, render, report_target, warn_of_losses
from topicscan.report.trends import Answers
from topicscan.settings import Settings, resolve_settings, with_flag
from topicscan.spark.driver import Sample, Summary
from topicscan.themes.model import with_limits
from topicscan.themes.sentences import by_clause, several_subjects_share, with_mentions
from topicscan.themes.splits import split_topics
from topicscan.topics.checks import Checked, check_row_count
from topicscan.topics.edits import (
    EditRequest,
    check_shows_rows,
    copy_folder,
    edit_model,
    keep_typed_names,
)
from topicscan.topics.llm_names import SEARCHED_ROWS
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import (
    TopicPlan,
    counted_anew,
    finished,
    with_numbers_kept,
    with_text_rules,
)
from topicscan.topics.storage import model_target, read_model_folder
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import local_location


class Run(NamedTuple):
    """What `run` made."""

    model: TopicModel
    summary: Summary  # of the scan
    counts: DocumentCounts | None  # of the rows that it wrote, unless the report failed
    answers: Answers
    report_failure: str | None  # A report that fails loses neither the model nor the rows.


def run(
    path: str,
    out: str,
    settings: Settings,
    overwrite: bool = False,
    export: str | None = None,
    earlier: str | None = None,
) -> Run:
    """Learn, scan and report, into out/model, out/mixtures and out/report.html."""
    from topicscan import steps

    steps.check_sheet_name("--export", export)
    asked = settings.invocation(path, posixpath.join(out, "model"))
    with (
        steps.open_for_run(path, settings) as source,
        steps.run_drafts(source, out, export, settings, overwrite) as drafts,
    ):
        notes = steps.plan_notes(source, settings.report)
        plan = steps.plan_for_input(source, settings, drafts.model, earlier)
        sample = steps.sample_input(source, plan, drafts.model)
        model = steps.write_topics(fit(sample, plan), settings, drafts.model)
        summary = steps.scan_with_notes(source, model, settings, notes, drafts.mixtures)
        drafts.publish_model_and_mixtures()
        reported = steps.publish_report(source, model, settings, notes, asked, drafts)
        steps.publish_export(source, model, settings, reported.answers, drafts)
    return Run(model, summary, *reported)


def learn(
    path: str,
    out: str,
    settings: Settings,
    overwrite: bool = False,
    earlier: str | None = None,
    edits: str | None = None,
) -> TopicModel:
    """Learn a model from a sample of INPUT. An `earlier` model's topics keep their numbers."""
    from topicscan import steps

    with (
        steps.open_input(path, settings) as source,
        steps.model_draft(source, out, overwrite) as draft,
    ):
        plan = steps.plan_for_input(source, settings, draft, earlier, edits)
        sample = steps.sample_input(source, plan, draft)
        return steps.write_topics(fit(sample, plan), settings, draft)


def fit(sample: Sample, plan: TopicPlan) -> TopicModel:
    """Learn a model from a sample that is on the driver, or split an earlier model's topics."""
    model = plan.earlier
    if not (model and plan.options.split) or plan.examples or plan.seed_words:
        model = _learn_topics(sample, plan)
    if plan.options.split:
        units, of_units = by_clause(sample, plan, model.vocabulary.lexicon.rules)
        model = split_topics(model, units, of_units)
    return with_mentions(model, sample, plan) if plan.options.sentences else model


def _learn_topics(sample: Sample, plan: TopicPlan) -> TopicModel:
    drawn = sample.texts
    sample, plan, cleaned = with_text_rules(sample, plan)
    sample, plan = by_clause(sample, plan, plan.rules)
    learner = choose_learner(sample, plan)
    if plan.options.passes:
        corpus = plan.whole_corpus("learn.passes")
        from topicscan.passes.updates import learn_by_passes  # Only this needs Spark.

        model = learn_by_passes(learner, sample, corpus, plan)
    else:
        model = learner(sample, plan)
    model = with_messages(model, sample, plan)
    model = with_rare_topics(admit_themes(model, plan.new_themes, plan), plan)
    if plan.earlier:
        model = with_numbers_kept(model, plan.earlier)
    model = finished(with_limits(model, sample, plan).noting(cleaned=cleaned), sample, plan)
    if plan.options.sentences:
        return model
    model = model.noting(several_subjects=several_subjects_share(model, sample.texts))
    # Copies that were left out of learning still count as documents.
    return model if sample.texts is drawn else counted_anew(model, drawn)


def scan(
    path: str,
    model_path: str,
    out: str,
    settings: Settings,
    overwrite: bool = False,
    refined_out: str | None = None,
) -> Summary:
    """Give every row of INPUT its topics, in one pass, and return the output's record."""
    from topicscan import steps

    with steps.open_with_model(path, model_path, TOPIC_KINDS, settings, out) as (source, model):
        if refined_out:
            return steps.scan_with_refining(source, model, out, refined_out, settings, overwrite)
        return steps.apply_model(source, model, out, settings, overwrite)


def report(
    path: str | None, model_path: str, out: str, settings: Settings, overwrite: bool = False
) -> Answers:
    """Write a model's report. INPUT gives it examples, trends and scores."""
    kind, asked = format_of(out), settings.invocation(path, model_path)
    if path is None:
        _report_on_model(model_path, out, settings, overwrite)
        return Answers()
    from topicscan import steps

    with steps.open_with_model(path, model_path, KINDS, settings) as (source, model):
        folder, file = source.locate(model_path), source.locate(out)
        check_outside(folder, file)
        source, wrong = steps.for_report(source, settings.report), model.wrong_labels(folder)
        with steps.drafting(source, [report_target(file)], overwrite) as [draft]:
            page, answers = steps.report_on(source, kind, model, wrong, settings, asked)
            draft.folder.write(page)
            warn_of_losses(file, has_input=True, has_trends=bool(settings.report.columns))
    return answers


def _report_on_model(model_path: str, out: str, settings: Settings, overwrite: bool) -> None:
    """Write the report of a model alone. With local paths, no Spark is started."""
    if settings.report.columns or settings.report.time_step:
        raise InputError(
            "--time-column, --time-step, --by and --score-column need INPUT, which has the columns."
        )
    if settings.report.checked:
        raise InputError("--checked needs INPUT, the corpus whose counts are to be corrected.")
    locate = command_locator(model_path, settings.spark)
    folder, file = locate(model_path), locate(out)
    model, asked = read_model(folder), settings.invocation(None, model_path)
    check_outside(folder, file)
    with publishing([report_target(file)], [], overwrite) as [draft]:
        draft.folder.write(render(format_of(out), model, None, model.wrong_labels(folder), asked))
        warn_of_losses(file, has_input=False, has_trends=False)


def draw(
    path: str, model_path: str, out: str, settings: Settings, rows: int, overwrite: bool = False
) -> int:
    """Write random rows of INPUT with their topics, for somebody to check. Return how many."""
    from topicscan import steps

    steps.check_sheet_name("--out", out)
    check_row_count(rows)
    with steps.open_with_model(path, model_path, KINDS, settings) as (source, model):
        return steps.draw_rows(source, model, out, rows, settings, overwrite)


def check(
    path: str, model_path: str, out: str | None, settings: Settings, overwrite: bool = False
) -> Checked:
    """Judge a model by the rows that somebody has checked, and correct its counts of INPUT."""
    from topicscan import steps

    steps.check_sheet_name("--out", out)
    with steps.open_with_model(path, model_path, KINDS, settings) as (source, model):
        return steps.judge_by_sheet(source, model, out, settings, overwrite)


def evaluate(path: str, model_path: str, settings: Settings, method: str | None = None) -> Summary:
    """Score a topic model or a classifier on INPUT."""
    from topicscan import steps

    with steps.open_with_model(path, model_path, KINDS, settings) as (source, model):
        settings = with_flag(settings, f"{model.SECTION}.method", "--method", method)
        return steps.score_model(source, model, settings)


def with_rows(
    request: EditRequest, path: str, model_path: str, columns: list[str] | None, remote: str | None
) -> EditRequest:
    """Give a request a sample of INPUT, which is read and filtered as the model's input was."""
    from topicscan import steps

    check_shows_rows(request)
    locate = command_locator(model_path, {"spark.remote": remote} if remote else {})
    made = read_model_folder(locate(model_path), TOPIC_KINDS).provenance
    given = {key: value for key, value in made.reading.items() if key.startswith("input.")}
    given |= {"input.where": made.where, "spark.remote": remote, "learn.sample_docs": SEARCHED_ROWS}
    given |= {"input.text_column": columns} if columns else {}
    flags = {key: (key, value) for key, value in given.items() if value is not None}
    settings = resolve_settings(flags=flags)
    with steps.open_with_model(path, model_path, TOPIC_KINDS, settings) as (source, _):
        return request._replace(texts=steps.draw_sample(source.corpus, settings.learn, 0).texts)


def edit(
    model_path: str,
    out: str,
    request: EditRequest,
    overwrite: bool = False,
    edits_path: str | None = None,
    remote: str | None = None,
) -> tuple[TopicModel, TopicModel]:
    """Write a model with its topics merged, dropped or named. Return the old one and the new."""
    locate = command_locator(model_path, {"spark.remote": remote} if remote else {})
    folder, target = locate(model_path), locate(out)
    old = read_model_folder(folder, TOPIC_KINDS)
    if folder.holds(target) and not target.holds(folder):
        raise InputError(f"{target} would lie inside the model {folder}. Choose another place.")
    if edits_path:  # A browser saved it, so it may be on this machine when the model is not.
        is_local = os.path.isfile(edits_path)
        request = request._replace(file=(local_location if is_local else locate)(edits_path))
    with publishing([model_target(target)], [], overwrite) as [draft]:
        new = edit_model(old, request)
        # A report's command always overwrites, so there the flag is no consent to lose names.
        keep_typed_names(new, target, TOPIC_KINDS, replaces_last_edit=not edits_path)
        for side_table in (child.name for child in folder.children() if child.is_folder):
            copy_folder(folder / side_table, draft.folder / side_table)
        new.write(draft.folder)
    return old, new
