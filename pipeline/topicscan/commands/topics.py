"""learn and scan."""

import math
import time
from dataclasses import replace

from topicscan.commands.outputs import publish_pass
from topicscan.commands.workspace import Summary, Workspace
from topicscan.engine.tracking import spark_progress
from topicscan.gtrf.model import GtrfModel
from topicscan.input.word_lists import read_seed_words
from topicscan.lda.learning import learn
from topicscan.lda.model import LdaModel
from topicscan.models.parts import read_lda, write_lda
from topicscan.output.claims import Draft
from topicscan.output.folders import mark_complete, read_side_table
from topicscan.output.writing import Pass, write_pass
from topicscan.registry import read_topic_model
from topicscan.settings import TextSettings
from topicscan.stages.scan import check_applies, refined_model, scan
from topicscan.storage.targets import model_target, output_target
from topicscan_udfs import SAMPLER_VERSION
from topicscan_udfs.errors import InputError
from topicscan_udfs.lda.jobs import COUNTS_TABLE
from topicscan_udfs.lda.refining import COUNT_COLUMNS
from topicscan_udfs.text.rules import TextRules


def seed_words_of(work: Workspace) -> dict[str, str]:
    file = work.settings.learn.seed_words
    return read_seed_words(work.place(file), work.settings.input.encoding) if file else {}


def learn_from_sample(
    work: Workspace, rules: TextRules, draft: Draft, earlier: LdaModel | None = None
) -> LdaModel:
    settings = work.settings
    budget = math.inf if settings.learn.compress else settings.learn.read_gigabytes * 1e9
    part, coverage = work.source.within_budget(budget, settings.seed or 0)
    seed_words = seed_words_of(work)
    work.set_rejects_aside(part, draft)
    model = learn(part.corpus, rules, settings, earlier, seed_words)
    return replace(model, provenance=model.provenance | {"coverage": coverage})


def learn_anew(work: Workspace, draft: Draft) -> LdaModel:
    return learn_from_sample(work, work.text_rules(work.settings.text), draft)


def _learn_again(work: Workspace, earlier: LdaModel, draft: Draft) -> LdaModel:
    """With the earlier model's words, and the stop words that are given now."""
    given, old = work.settings.text, len(earlier.topics.alpha)
    if (work.settings.learn.one_count("With --from") or old) < old:
        raise InputError(
            f"The earlier model's {old} topics keep their numbers, so --topics cannot be fewer."
        )
    before = TextSettings(**earlier.settings["text"] | {"stop_words": []})
    for name in given.model_fields_set & {"stem", "numbers", "min_length"}:
        if getattr(given, name) != getattr(before, name):
            raise InputError(f"With --from, text.{name} must stay {getattr(before, name)}.")
    check_applies(earlier.vocabulary, work.source.corpus)
    rules = work.more_stop_words(earlier.vocabulary.lexicon.rules)
    text = given.with_defaults(**before.model_dump())
    work = replace(work, settings=work.settings.model_copy(update={"text": text}))
    return learn_from_sample(work, rules, draft, earlier)


def learn_model(work: Workspace, out: str, earlier_path: str | None = None) -> LdaModel:
    earlier = read_lda(work.place(earlier_path)) if earlier_path else None
    with work.publishing([model_target(work.place(out))]) as [draft]:
        model = _learn_again(work, earlier, draft) if earlier else learn_anew(work, draft)
        write_lda(work.stamped(model), draft.folder)
    return model


def scan_pass(work: Workspace, model: LdaModel, refine: bool = False) -> Pass:
    options = work.settings.scan
    method, sweeps, seed = model.inference(options, work.settings.seed)
    decisive = {"choice of --top and --token-topics": [options.top, options.token_topics]}
    own: Summary = {"seed": seed, "method": method, "number of passes and sweeps": sweeps}
    if isinstance(model, GtrfModel):
        own = {"parser": model.reader(work.settings.parse.model).parser.identity}
    return Pass(
        "Scanning",
        "mixtures",
        lambda corpus: scan(corpus, model, work.settings, refine),
        {"seed": seed, "sampler_version": SAMPLER_VERSION} | work.settings_record("scan"),
        decisive | own,
        model,
    )


def scan_corpus(work: Workspace, model_path: str, out: str, refined_path: str | None) -> Summary:
    model = read_topic_model(work.place(model_path))
    if isinstance(model, GtrfModel):
        work = work.reading_for(model)
    if not refined_path:
        return publish_pass(work, scan_pass(work, model), out)
    if isinstance(model, GtrfModel) or work.settings.output.incremental:
        raise InputError("--refined-model needs a model from `learn`, and no --incremental.")
    targets = [output_target(work.place(out)), model_target(work.place(refined_path))]
    with work.publishing(targets) as [draft, refined]:
        summary = write_pass(work, scan_pass(work, model, refine=True), draft)
        started = time.monotonic()
        with spark_progress(work.spark, "Summing the refined model"):
            counts = read_side_table(work.spark, draft.scratch, COUNTS_TABLE, COUNT_COLUMNS)
            write_lda(work.stamped(refined_model(model, counts, work.location)), refined.folder)
        summary["timings"]["refine_seconds"] = round(time.monotonic() - started, 3)
        mark_complete(draft.folder, "mixtures", summary)
    return summary
