"""Split a stemmer's classes by topic, and give each token its subclass."""

import pyarrow as pa

from topicscan.output.records import Output
from topicscan.sections import JobSettings, StemSettings, TextSettings
from topicscan.spark.driver import CorpusFacts
from topicscan.text.rules import require_stemmer
from topicscan.topics.model import TopicModel
from topicscan_udfs.errors import InputError
from topicscan_udfs.relevance.stems import StemJob, split_classes
from topicscan_udfs.text.rules import TextRules

CLASSES = "_classes"


def _stem_job(
    model: TopicModel, stemmer: str, options: StemSettings, scan: JobSettings
) -> tuple[StemJob, pa.Table]:
    """Also returns the table of classes."""
    vocabulary, words = model.vocabulary, model.vocabulary.words
    if vocabulary.lexicon.rules.stemmer:
        raise InputError(
            "The model was learnt with --stem, so it cannot tell the words of a class apart. "
            "Learn one without --stem."
        )
    if vocabulary.lexicon.phrases:
        raise InputError("stem works word by word, so it needs a model without --phrases.")
    stems = [*map(TextRules(stemmer=stemmer).term_maker(), words)]
    subclasses = split_classes(stems, model.topics.counts, options.min_overlap)
    names = [words[head] for head in subclasses.heads]
    # Words come commonest first, so read backwards the commonest has the last say.
    name_of_stem = dict(zip(stems[::-1], names[::-1], strict=True))

    inference = model.inference(scan)
    job = StemJob(vocabulary.lexicon, model.topics, inference, stemmer, subclasses, name_of_stem)
    table = pa.table(
        {"stem": stems, "subclass": names, "word": words, "token_count": vocabulary.token_counts}
    )
    return job, table.sort_by([("stem", "ascending"), ("subclass", "ascending")])


def stems_output(
    model: TopicModel,
    corpus: CorpusFacts,
    text: TextSettings,
    options: StemSettings,
    scan: JobSettings,
) -> tuple[Output, pa.Table]:
    """Every document's stems, and the table of the classes that they come from."""
    stemmer = require_stemmer(text.with_defaults(language=model.settings["text"]["language"]))
    job, classes = _stem_job(model, stemmer, options, scan)
    model.vocabulary.check_applies(corpus)
    counts = {
        "classes": len(classes["stem"].unique()),
        "subclasses": len(classes["subclass"].unique()),
    }
    return model.output_of("stems", "Stemming", lambda _: job, {}).recording(counts), classes
