"""Parse a corpus into graphs, and fit a graph model to them by EM, on the executors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.gtrf.model import GtrfModel, check_no_phrases
from topicscan.input.small_files import SmallFiles
from topicscan.input.source import GRAPHS, Source, graph_column
from topicscan.lda.model import learn_lda
from topicscan.output.drafts import Draft
from topicscan.output.increments import State
from topicscan.output.records import Output
from topicscan.sections import (
    TOPICS,
    DriverSettings,
    GtrfSettings,
    JobSettings,
    LearnSettings,
    ParseSettings,
    ScanSettings,
    TextSettings,
)
from topicscan.spark.cluster import kept_on_disk, spark_progress
from topicscan.spark.driver import CorpusFacts
from topicscan.spark.jobs import Corpus, corpus_of, draw_sample, run_over
from topicscan.spark.progress import log, progress
from topicscan.spark.resident import Resident
from topicscan.text.rules import (
    SEARCHED_BYTES,
    SEARCHED_DOCUMENTS,
    Settled,
    first_rules,
    require_stemmer,
    settle_rules,
    with_more_stop_words,
)
from topicscan.topics.base import Rounds
from topicscan.topics.corpus import sample_input
from topicscan.topics.evidence import OWN_SAMPLE, measured_anew
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import TopicPlan, seed_words_in
from topicscan_udfs.errors import InputError
from topicscan_udfs.gtrf.forests import first_coupling
from topicscan_udfs.gtrf.jobs import (
    FOREST,
    ForestJob,
    Parameters,
    Sums,
    expect_packed,
    has_converged,
    maximise,
)
from topicscan_udfs.gtrf.parsers import PROCESSORS, ParseJob, Parser, lacking_extra, model_folder
from topicscan_udfs.readers.graphs import SUBJECT_OBJECT, WORDS
from topicscan_udfs.runtime.jobs import GRAPH
from topicscan_udfs.text.rules import TextRules

_MOST_RELATIONS = 500  # Any rarer relation shares one ρ with those that the model never saw.
# The provenance of the starting model that would be untrue of the graph model.
_OF_THE_START = {"changes", "new_words", "dropped_words", "refined_from", "refined_on", "passes"}


def _relations(corpus: Corpus) -> list[str]:
    edges = corpus.frame.select(F.inline(f"{GRAPH}.edges")).where(F.col("kind") != SUBJECT_OBJECT)
    common = edges.groupBy("relation").count().orderBy(F.desc("count"), "relation")
    return sorted(row[0] for row in common.limit(_MOST_RELATIONS).collect())


def first_model(
    corpus: Corpus, start: TopicModel, parser: Parser, options: GtrfSettings
) -> GtrfModel:
    """Return the model that EM starts from: the topics of `start`, and its coupling if it suits."""
    coupling = first_coupling(options.coupling, _relations(corpus), options.lambda2)
    earlier = start.coupling if isinstance(start, GtrfModel) else None
    if earlier and (earlier.name, earlier.relations) == (coupling.name, coupling.relations):
        coupling = coupling._replace(rho=earlier.rho, pulls=earlier.pulls)
    provenance = start.provenance.without(*_OF_THE_START).noting(
        input=corpus.name, perplexities=[], expected_perplexity=None, npmi=None, evidence=None
    )
    settings = start.settings | {"gtrf": options.model_dump()}
    fields = replace(start, settings=settings, provenance=provenance).topic_fields()
    no_links = [0] * len(coupling.rho)
    return GtrfModel(**fields, coupling=coupling, link_counts=no_links, parser=parser)


def _forests(corpus: Corpus, model: GtrfModel) -> Resident[bytes]:
    """Keep the graphs on the executors, in one task for each core: each sends its own counts."""
    rows = run_over(corpus.copying_nothing(), ForestJob(model.reader(corpus.facts))).rows
    return Resident.spread(rows.select(FOREST).dropna(), itemgetter(0))


def _expect(forests: Resident[bytes], parameters: Parameters) -> tuple[csr_array, Sums]:
    counts, sums = forests.sum_counts(expect_packed, parameters)
    return counts, Sums(*sums)


def _counted(model: GtrfModel, graphs: Corpus) -> GtrfModel:
    """Note how many of the graphs each learnt topic has. EM has learnt from all of them."""
    scan = replace(model, edits=()).job(graphs.facts, JobSettings(ScanSettings(top=1)))
    rows = run_over(graphs.copying_nothing(), scan).rows
    with spark_progress(graphs.spark, "Counting each topic's documents"):
        found = dict(map(tuple, rows.groupBy("top_topic").count().collect()))
    by_topic = [found.get(topic, 0) for topic in range(model.learnt_size)]
    return model.noting(topic_documents=by_topic, documents_without_topic=found.get(None, 0))


def fit_gtrf(
    corpus: Corpus,
    model: GtrfModel,
    options: GtrfSettings,
    keep: Callable[[GtrfModel], None] = lambda _: None,
) -> GtrfModel:
    """Run EM on from `model`'s last round, and give each round's model to `keep`."""
    history = [*model.provenance.perplexities]
    activity = f"Fitting the {options.coupling} coupling"
    with _forests(corpus, model) as forests, progress(activity, "rounds") as report:
        while len(history) < options.rounds and not has_converged(history, options.tolerance):
            parameters = Parameters(model.topics, model.coupling)
            counts, sums = _expect(forests, parameters)
            if not sums.tokens:
                raise InputError(f"{corpus.name} has no word that the model knows.")
            history.append(sums.perplexity)
            topics, coupling = maximise(parameters, counts, sums)
            provenance = model.provenance.noting(
                perplexities=[*history],
                converged=has_converged(history, options.tolerance),
                documents=sums.documents,
                tokens=sums.tokens,
            )
            links = sums.links.tolist()
            model = replace(
                model, topics=topics, coupling=coupling, link_counts=links, provenance=provenance
            )
            keep(model)
            log.info("Round %d: training perplexity %.1f", len(history), history[-1])
            report(len(history), options.rounds)
    if not model.provenance.converged:
        log.info("EM stopped at gtrf.rounds = %d, before it converged.", options.rounds)
    with spark_progress(corpus.spark, "Measuring the topics"):
        texts = draw_sample(corpus, OWN_SAMPLE, model.seed).texts
    model = _counted(measured_anew(model, texts), corpus)
    return replace(model, settings=model.settings | {"gtrf": options.model_dump()})


# Learn from a folder of graphs.


def _parser_of(source: Source) -> Parser:
    if not source.graphs:
        raise InputError(
            f"{source.path} is not a folder of graphs. Make one with `topicscan parse`."
        )
    return Parser(**source.graphs["parser"])


def _check_fits_start(
    start: TopicModel, text: TextSettings, options: LearnSettings, files: SmallFiles
) -> None:
    if options.topics and options.topics != start.size:
        raise InputError(f"The model has {start.size} topics. With --from, leave out ", TOPICS, ".")
    rules = start.vocabulary.lexicon.rules
    stems = text.with_defaults(stem=bool(rules.stemmer)).stem
    if with_more_stop_words(rules, text, files) != rules or stems != bool(rules.stemmer):
        raise InputError("With --from the words are that model's: leave out --stem and stop words.")
    if unused := sorted(options.model_fields_set - {"topics"}):
        log.warning("With --from no LDA is learnt, so learn.%s has no effect.", unused[0])


def _cleaning_like(start: TopicModel, parsed_by: TextRules) -> TopicModel:
    """Make `start` clean the texts that it scans as the graphs' texts were cleaned."""
    lexicon = start.vocabulary.lexicon
    if lexicon.rules.ready_tokens:
        return start
    rules = replace(lexicon.rules, clean=parsed_by.clean, boilerplate=parsed_by.boilerplate)
    rules = replace(rules, masks=parsed_by.masks)
    vocabulary = replace(start.vocabulary, lexicon=lexicon._replace(rules=rules))
    return replace(start, vocabulary=vocabulary)


def plan_start(
    source: Source,
    text: TextSettings,
    options: LearnSettings,
    seed: int | None,
    start: TopicModel | None,
) -> TopicPlan:
    """Plan the LDA that EM starts from. A given `start` becomes the plan's `earlier`."""
    parser, files = _parser_of(source), source.small_files
    if options.passes:
        log.warning("gtrf makes passes of its own, so learn.passes has no effect.")
        options = options.but(passes=0)
    parsed_by = TextRules.of((source.graphs or {})["rules"])
    if text.with_defaults(clean=parsed_by.clean).clean != parsed_by.clean:
        log.warning("Texts are cleaned by `parse`, so text.clean has no effect here.")
    text = text.but(clean=parsed_by.clean)
    if start:
        _check_fits_start(start, text, options, files)
        start = _cleaning_like(start, parsed_by)
        return TopicPlan(start.vocabulary.lexicon.rules, text, options, seed or 0, None, start)
    check_no_phrases(text.phrases)
    stemmer = require_stemmer(text.with_defaults(language=[parser.language])) if text.stem else None
    rules = with_more_stop_words(parsed_by, text, files)
    seed_words = seed_words_in(options, files)
    return TopicPlan(replace(rules, stemmer=stemmer), text, options, seed or 0, seed_words)


def learn_gtrf(source: Source, plan: TopicPlan, options: GtrfSettings, draft: Draft) -> GtrfModel:
    """Fit a graph model, going on after the last round of a run that was stopped."""
    # A run may go on with more rounds.
    own = options.model_dump(exclude={"rounds", "tolerance"})
    rounds = Rounds(draft.target).reading(source).depending_on(*plan.decisive(), own)

    def keep(model: GtrfModel) -> None:
        rounds.save(model, len(model.provenance.perplexities))

    model = rounds.last([GtrfModel])
    if model and (done := len(model.provenance.perplexities)) <= options.rounds:
        log.info("Going on after round %d of an earlier run.", done)
    else:
        plan = plan._replace(corpus=source.corpus)
        start = plan.earlier or learn_lda(sample_input(source, plan, draft), plan)
        model = first_model(source.corpus, start, _parser_of(source), options)
        keep(model)
    return fit_gtrf(source.corpus, model, options, keep)


# Turn every document into a graph.

_RULES = "set of text rules"  # Its key among what decides an output, as a refusal names it.
_READ_BYTES = 1e9  # of files, to find the boilerplate


def chosen_parser(corpus: CorpusFacts, options: ParseSettings, text: TextSettings) -> Parser:
    """Return the parser that the settings ask for, once it is known to suit the corpus."""
    language = next((code.lower() for code in text.language or [] if code != "none"), "en")
    parser = Parser(options.required_parser(), corpus.model_path(options.model), language)
    parser.check_takes(corpus.ready_tokens)
    return parser


def for_parser(text: TextSettings, parser: Parser) -> TextSettings:
    """Adapt the settings: CoNLL-U is not cleaned, and a neural parser gives the language."""
    if parser.name == "conllu":
        return text.but(clean=False)
    return text.with_defaults(language=[parser.language]) if parser.is_neural else text


def settled_on(corpus: Corpus, rules: TextRules, text: TextSettings, seed: int) -> Settled:
    """Settle the rules on a sample of their own, since texts are cleaned before parsing."""
    if not rules.clean:
        return Settled(rules, text)
    limits = DriverSettings(sample_docs=SEARCHED_DOCUMENTS, sample_megabytes=SEARCHED_BYTES / 1e6)
    with spark_progress(corpus.spark, "Looking for boilerplate"):
        return settle_rules(rules, text, draw_sample(corpus, limits, seed).texts)


def _rules_for(source: Source, text: TextSettings, seed: int, kept: TextRules | None) -> TextRules:
    """Return the rules to parse by. What the `kept` rules of an earlier run learnt stays."""
    if kept:
        text = text.with_defaults(clean=kept.clean)
    rules = first_rules(text, source.corpus.ready_tokens, source.small_files)
    if kept and kept.clean == rules.clean:
        rules = replace(rules, spelling=kept.spelling)
    if not rules.clean:
        return rules
    if kept and kept.clean:
        found = kept.stop_words if text.language is None else frozenset()
        rules = replace(rules, boilerplate=kept.boilerplate, masks=kept.masks)
        return replace(rules, stop_words=rules.stop_words | found)
    part, _ = source.within_budget(_READ_BYTES, seed)
    return settled_on(part.corpus, rules, text, seed).rules


def kept_rules(state: State | None) -> TextRules | None:
    """Return the text rules of an incremental output of graphs, if there is one."""
    record = state and state.decisive.get(_RULES)
    return TextRules.of(record) if record else None


def graphs_output(
    source: Source, options: ParseSettings, text: TextSettings, seed: int, kept: TextRules | None
) -> Output:
    """Return the output of `topicscan parse`: every document's graph."""
    corpus = source.corpus
    parser = chosen_parser(corpus.facts, options, text)
    text = for_parser(text, parser).but(stem=False)  # gtrf chooses that.
    rules = _rules_for(source, text, seed, kept)
    record = {"parser": parser._asdict(), "rules": rules.record(), "id_column": corpus.copied[0]}
    decisive = {"parser": parser.identity, _RULES: record["rules"]}
    return Output(GRAPHS, "Parsing", lambda _: ParseJob(parser, rules), record, decisive)


@contextmanager
def graphs_of(texts: Corpus, parser: Parser, rules: TextRules) -> Iterator[Corpus]:
    """Yield the texts as a corpus of graphs. Only a neural parser's are worth keeping on disk."""
    rows = run_over(texts, ParseJob(parser, replace(rules, stemmer=None))).rows
    with kept_on_disk(rows) if parser.is_neural else nullcontext():
        graphs = corpus_of(rows, WORDS, texts.copied, texts.name, {GRAPH: graph_column()})
        yield replace(graphs, parser=parser.name)


def download_stanza_models(language: str, out: str | None) -> Path:
    """Download Stanza's models for a language, and return their folder."""
    if fault := lacking_extra("stanza"):
        raise InputError(fault)
    import stanza

    folder = model_folder(out)
    try:
        stanza.download(language, str(folder), processors=PROCESSORS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot download Stanza's models for {language!r}: {error}") from None
    return folder
