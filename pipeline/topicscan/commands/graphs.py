"""parse and gtrf."""

import hashlib
import json
from dataclasses import replace

from topicscan.commands.outputs import publish_pass
from topicscan.commands.topics import learn_from_sample, seed_words_of
from topicscan.commands.workspace import Summary, Workspace
from topicscan.engine.progress import log
from topicscan.gtrf.learning import first_model, fit_gtrf
from topicscan.gtrf.model import GtrfModel, check_no_phrases
from topicscan.gtrf.parsing import chosen_parser, parse
from topicscan.gtrf.rounds import Rounds
from topicscan.input.graphs import KIND, Parsed
from topicscan.lda.model import LdaModel
from topicscan.output.claims import Draft
from topicscan.output.writing import Pass
from topicscan.registry import read_topic_model
from topicscan.storage.gtrf import write_gtrf
from topicscan.storage.targets import model_target
from topicscan.text.stop_words import require_stemmer
from topicscan_udfs.errors import InputError
from topicscan_udfs.text.rules import TextRules


def parse_corpus(work: Workspace, out: str) -> Summary:
    parser, text = chosen_parser(work.spark, work.settings), work.settings.text
    rules = work.text_rules(text.model_copy(update={"stem": False}))  # That is for gtrf to choose.
    facts = Parsed(parser, rules, work.source.corpus.carried[0]).record()
    decisive = {"parser": parser.identity, "set of text rules": facts["rules"]}
    job = Pass(
        "Parsing",
        KIND,
        lambda corpus: parse(corpus, parser, rules),
        facts | work.settings_record(),
        decisive,
    )
    return publish_pass(work, job, out)


def _warm_start(work: Workspace, parsed: Parsed, draft: Draft) -> LdaModel:
    text = work.settings.text.with_defaults(language=[parsed.parser.language])
    stemmer = require_stemmer(text) if text.stem else None
    return learn_from_sample(
        work, replace(work.more_stop_words(parsed.rules), stemmer=stemmer), draft
    )


def _check_same_words(work: Workspace, rules: TextRules) -> None:
    text = work.settings.text.with_defaults(stem=bool(rules.stemmer))
    if work.more_stop_words(rules) != rules or text.stem != bool(rules.stemmer):
        raise InputError("With --from the words are that model's: leave out --stem and stop words.")


def _key(work: Workspace, start: LdaModel | None) -> str:
    """What decides the rounds. A run may go on with more of them, and on other threads."""
    settings = work.settings.model_dump(
        include={"seed", "input", "text", "learn", "gtrf"},
        exclude={"gtrf": {"rounds", "tolerance"}, "learn": {"threads", "memory_gigabytes"}},
    )
    stop_words = sorted(work.more_stop_words(TextRules()).stop_words)
    shards = [(shard.relative, shard.size, shard.modified) for shard in work.source.shards]
    facts = [settings, stop_words, shards, start.model_id if start else seed_words_of(work)]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def learn_gtrf(work: Workspace, out: str, start_path: str | None) -> GtrfModel:
    corpus, parsed, options = work.source.corpus, work.source.parsed, work.settings.gtrf
    if not parsed:
        raise InputError(
            f"{corpus.name} is not a folder of graphs. Make one with `topicscan parse`."
        )
    start = read_topic_model(work.place(start_path)) if start_path else None
    if start and (topics := len(start.topics.alpha)) != (work.settings.learn.topics or topics):
        raise InputError(f"{start_path} has {topics} topics. With --from, leave out --topics.")
    if start:
        _check_same_words(work, start.vocabulary.lexicon.rules)
        if unused := sorted(work.settings.learn.model_fields_set - {"topics"}):
            log.warning("With --from no LDA is learnt, so learn.%s has no effect.", unused[0])
    else:
        check_no_phrases(work.settings.text.phrases)
    with work.publishing([model_target(work.place(out))]) as [draft]:
        rounds = Rounds(draft.target, _key(work, start))
        model = rounds.last()
        if model and (done := len(model.provenance["perplexities"])) <= options.rounds:
            log.info("Going on after round %d of an earlier run.", done)
        else:
            model = first_model(
                corpus, start or _warm_start(work, parsed, draft), parsed.parser, options
            )
            rounds.save(model)
        model = fit_gtrf(corpus, model, options, rounds.save)
        model = replace(model, settings=model.settings | {"gtrf": options.model_dump()})
        write_gtrf(work.stamped(model), draft.folder)
    rounds.clear()
    return model
