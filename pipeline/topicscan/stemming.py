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

CLASSES = "_classes"  # the side table of stems and their subclasses


def _check_has_plain_words(model: TopicModel) -> None:
    if model.vocabulary.lexicon.rules.stemmer:
        raise InputError(
            "The model was learnt with --stem, so it cannot tell the words of a class apart. "
            "Learn one without --stem."
        )
    if model.vocabulary.lexicon.phrases:
        raise InputError("stem works word by word, so it needs a model without --phrases.")


def stems_output(
    model: TopicModel,
    corpus: CorpusFacts,
    text: TextSettings,
    options: StemSettings,
    scan: JobSettings,
) -> tuple[Output, pa.Table]:
    """Return the output of every document's stems, and the table of their classes."""
    stemmer = require_stemmer(text.with_defaults(language=model.settings["text"]["language"]))
    _check_has_plain_words(model)
    vocabulary, words = model.vocabulary, model.vocabulary.words
    stems = [*map(TextRules(stemmer=stemmer).term_maker(), words)]
    subclasses = split_classes(stems, model.topics.counts, options.min_overlap)
    names = [words[head] for head in subclasses.heads]
    # Words come commonest first, so read backwards the commonest has the last say.
    name_of_stem = dict(zip(stems[::-1], names[::-1], strict=True))

    inference = model.inference(scan)
    job = StemJob(vocabulary.lexicon, model.topics, inference, stemmer, subclasses, name_of_stem)
    vocabulary.check_applies(corpus)
    classes = pa.table(
        {"stem": stems, "subclass": names, "word": words, "token_count": vocabulary.token_counts}
    ).sort_by([("stem", "ascending"), ("subclass", "ascending")])
    counts = {"classes": len(set(stems)), "subclasses": len(set(names))}
    return model.output_of("stems", "Stemming", lambda _: job, {}).recording(counts), classes
