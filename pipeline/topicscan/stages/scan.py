"""Give every document its topics, in one pass."""

from dataclasses import replace

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.engine.corpus import Corpus
from topicscan.engine.jobs import Visit, visit
from topicscan.engine.versions import to_arrow
from topicscan.gtrf.model import GtrfModel
from topicscan.gtrf.parsing import model_path, ready_to_parse
from topicscan.lda.diagnostics import COHERENCE
from topicscan.lda.model import LdaModel
from topicscan.settings import Settings
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.errors import InputError
from topicscan_udfs.gtrf.jobs import GraphReader, GraphScanJob
from topicscan_udfs.lda.jobs import FIT_COLUMNS, ScanJob
from topicscan_udfs.lda.mixtures import MixtureLayout
from topicscan_udfs.lda.refining import COUNT_SCALE
from topicscan_udfs.text.columns import TOKEN_COLUMNS
from topicscan_udfs.text.tokeniser import check_splittable

# The fit is measured on about this many bytes, but on at least one document in so many.
_FIT_BYTES, _MOST_FIT_STEP = 2 << 20, 64


def check_applies(vocabulary: Vocabulary, corpus: Corpus) -> None:
    if not corpus.ready_tokens:
        check_splittable(vocabulary.lexicon.rules)


def graphs_for(corpus: Corpus, model: GtrfModel, settings: Settings) -> tuple[Corpus, GraphReader]:
    """Stored graphs must be like the model's. Texts are parsed as the model's were."""
    check_applies(model.vocabulary, corpus)
    reader = model.reader(model_path(corpus.frame.sparkSession, settings.parse.model))
    if not corpus.parser:
        return ready_to_parse(corpus, reader.parser), reader
    names = {corpus.parser.name, model.parser.name}
    # CoNLL-U may hold any parser's trees.
    if len(names) > 1 and ("conllu" not in names or "neighbours" in names):
        raise InputError(
            f"{corpus.name} was parsed by {corpus.parser.name}, and the model's graphs by "
            f"{model.parser.name}. Give it the texts, or graphs of the same parser."
        )
    return corpus, reader


def scan_job(
    corpus: Corpus, model: LdaModel, settings: Settings, layout: MixtureLayout, refine: bool = False
) -> ScanJob:
    vocabulary, inference = model.vocabulary, model.inference(settings.scan, settings.seed)
    step = (
        min(corpus.size // _FIT_BYTES + 1, _MOST_FIT_STEP) if corpus.size else _MOST_FIT_STEP // 4
    )
    return ScanJob(
        vocabulary.lexicon, model.topics, inference, layout, refine, step, vocabulary.is_common
    )


def scan(corpus: Corpus, model: LdaModel, settings: Settings, refine: bool = False) -> Visit:
    """The mixtures; with `refine`, also the side table that `refined_model` takes."""
    layout = MixtureLayout(settings.scan.top, settings.scan.token_topics)
    if isinstance(model, GtrfModel):
        corpus, reader = graphs_for(corpus, model, settings)
        by_graph = GraphScanJob(reader, model.topics, model.coupling, layout)
        return visit(corpus, by_graph, TOKEN_COLUMNS.names, corpus.stored_graphs)
    check_applies(model.vocabulary, corpus)
    job = scan_job(corpus, model, settings, layout, refine)
    rows = visit(corpus, job, [*TOKEN_COLUMNS.names, *FIT_COLUMNS.names], corpus.stored_graphs)
    return replace(rows, unwritten=FIT_COLUMNS.names)


def refined_model(model: LdaModel, task_counts: DataFrame, corpus_name: str) -> LdaModel:
    """The model with a scan's counts in place of its own. Spark sums them, not the driver."""
    summed = to_arrow(task_counts.groupBy("cell").agg(F.sum("count").alias("count")))
    if not len(summed):
        raise InputError(f"{corpus_name} has no word that the model knows, so it cannot refine it.")
    shape = model.topics.counts.shape
    cells = np.divmod(summed["cell"].to_numpy(), shape[1])
    counts = csr_array((summed["count"].to_numpy() / COUNT_SCALE, cells), shape).sorted_indices()
    provenance = model.provenance | {"refined_from": model.model_id, "refined_on": corpus_name}
    provenance[COHERENCE] = None  # It was that of other top words.
    return replace(model, topics=model.topics._replace(counts=counts), provenance=provenance)
