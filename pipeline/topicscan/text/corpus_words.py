"""Choose a vocabulary from every document of a corpus. Spark sums the counts, not the driver."""

from collections.abc import Iterable
from dataclasses import replace

from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus
from topicscan.engine.facts import Sample
from topicscan.engine.jobs import run_over
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import to_arrow
from topicscan.text.choosing import TermCounts, choose_vocabulary, count_terms
from topicscan.text.settings import TextSettings
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.text.jobs import WordCountJob
from topicscan_udfs.text.rules import TextRules

_TERMS_PER_KEPT = 3  # fetched, since the cut-offs drop some


def corpus_vocabulary(
    corpus: Corpus,
    sample: Sample,
    rules: TextRules,
    settings: TextSettings,
    seed_lines: Iterable[str] = (),
) -> Vocabulary:
    rows = run_over(corpus.copying_nothing(), WordCountJob(rules)).rows.select(F.inline("counts"))
    totals = [F.sum(name).alias(name) for name in ("tokens", "documents")]
    totals += [F.min("least_hash").alias("least_hash"), F.max("most_hash").alias("most_hash")]
    is_shared = F.col("least_hash") < F.col("most_hash")
    order = F.struct(-F.col("tokens"), "word")
    by_word = rows.groupBy("term", "word").agg(*totals)
    by_term = by_word.groupBy("term").agg(
        F.min_by("word", order).alias("commonest"),
        F.min_by("word", F.when(is_shared, order)).alias("shown"),
        *totals,
    )
    # A stem stands for itself if each of its words is one document's.
    shown = F.when(is_shared, F.coalesce("shown", "term"))
    by_term = by_term.select("term", "commonest", shown, "tokens", "documents")
    by_term = by_term.orderBy(F.desc("tokens"), "term").limit(_TERMS_PER_KEPT * settings.max_words)
    with spark_progress(corpus.spark, "Counting words"):
        *names, tokens, documents = to_arrow(by_term).columns
    terms, commonest, words = (each.to_pylist() for each in names)
    # The sample adds the seed words, and the words of its stock texts.
    shareable = dict(count_terms(sample.texts, rules, seed_lines)[0].shareable)
    shareable |= {term: word for term, word in zip(terms, words, strict=True) if word}
    counts = TermCounts(terms, commonest, tokens.to_numpy(), documents.to_numpy(), shareable)
    vocabulary, _ = choose_vocabulary(counts, sample.drawn_from, rules, settings)
    tokenise = vocabulary.lexicon.tokeniser()
    parts = [*map(tokenise, sample.texts.chunks)]
    unknown = sum(part.unknown_counts.sum() for part in parts)
    total = sum(part.lengths.sum() for part in parts)
    return replace(vocabulary, unknown_share=float(unknown / max(total, 1)))
