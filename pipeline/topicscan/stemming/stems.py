"""Split a stemmer's classes by topic, and give each token its subclass."""

import pyarrow as pa

from topicscan.engine.corpus import Corpus
from topicscan.engine.jobs import Visit, visit
from topicscan.lda.model import LdaModel
from topicscan.settings import Settings
from topicscan.stages.scan import check_applies
from topicscan_udfs.errors import InputError
from topicscan_udfs.stemming.classes import split_classes
from topicscan_udfs.stemming.job import StemJob
from topicscan_udfs.text.columns import TOKEN_COLUMNS
from topicscan_udfs.text.rules import TextRules


def stem(
    corpus: Corpus, model: LdaModel, stemmer: str, settings: Settings
) -> tuple[Visit, pa.Table]:
    """The token lists, and the table of classes."""
    vocabulary, words = model.vocabulary, model.vocabulary.words
    if vocabulary.lexicon.rules.stemmer:
        raise InputError(
            "The model was learnt with --stem, so it cannot tell the words of a class apart. "
            "Learn one without --stem."
        )
    if vocabulary.lexicon.phrases:
        raise InputError("stem works word by word, so it needs a model without --phrases.")
    check_applies(vocabulary, corpus)
    stems = [*map(TextRules(stemmer=stemmer).term_maker(), words)]
    subclasses = split_classes(stems, model.topics.counts, settings.stem.min_overlap)
    names = [words[head] for head in subclasses.heads]
    # Words come commonest first, so read backwards the commonest has the last say.
    name_of_stem = dict(zip(stems[::-1], names[::-1], strict=True))

    inference = model.inference(settings.scan, settings.seed)
    job = StemJob(vocabulary.lexicon, model.topics, inference, stemmer, subclasses, name_of_stem)
    table = pa.table(
        {"stem": stems, "subclass": names, "word": words, "token_count": vocabulary.token_counts}
    )
    return visit(corpus, job, TOKEN_COLUMNS.names), table.sort_by(
        [("stem", "ascending"), ("subclass", "ascending")]
    )
