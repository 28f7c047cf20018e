"""Stem a corpus: a token joins the subclass whose topics are nearest to p(z | w, θ) ∝ Φ_kw θ_k."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.columns import Columns, lists_of
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.engine.statuses import STATUS, statuses_of
from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.kernels.documents import Documents, keep_tokens
from topicscan_udfs.lda.inference import Inference, infer_mixtures
from topicscan_udfs.lda.topics import TopicCounts, Topics, from_counts
from topicscan_udfs.stemming.classes import Subclasses
from topicscan_udfs.text.columns import TOKEN_COLUMNS
from topicscan_udfs.text.open_vocabulary import OpenVocabulary
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon

# Named as every command's default text column, so that they read the output as it is.
STEMS = "text"


@kernel
def _assign(
    documents: Documents, subclasses: Subclasses, phi: np.ndarray, mixtures: np.ndarray
) -> np.ndarray:
    """The word that names each token's subclass. Words past the vocabulary stay as they are."""
    names = documents.words.copy()
    for document in range(len(mixtures)):
        for token in range(documents.offsets[document], documents.offsets[document + 1]):
            word = documents.words[token]
            if word >= len(phi):
                continue
            names[token], best = subclasses.heads[word], subclasses.min_overlap
            for choice in range(
                subclasses.choice_offsets[word], subclasses.choice_offsets[word + 1]
            ):
                mass = overlap = 0.0
                for k in range(mixtures.shape[1]):
                    weight = phi[word, k] * mixtures[document, k]
                    mass += weight
                    overlap += np.sqrt(weight) * subclasses.choice_roots[choice, k]
                if overlap / np.sqrt(mass) > best:
                    names[token], best = subclasses.choice_heads[choice], overlap / np.sqrt(mass)
    return names


@dataclass(frozen=True, eq=False)
class StemJob(Job):
    lexicon: Lexicon
    counts: TopicCounts
    inference: Inference
    stemmer: str
    subclasses: Subclasses
    name_of_stem: dict[str, str]  # for words that the model lacks: their class's commonest word

    columns = pa.schema([(STEMS, pa.list_(pa.string())), *TOKEN_COLUMNS])
    summed = TOKEN_COLUMNS.names

    def prepare(self) -> tuple[OpenVocabulary, Topics]:
        rules, terms, common_terms, _ = self.lexicon
        known, stem_of = set(terms), TextRules(stemmer=self.stemmer).term_maker()

        def name_of(word: str) -> str:
            return word if word in known else self.name_of_stem.get(stem := stem_of(word), stem)

        return OpenVocabulary(rules, [*terms, *common_terms], name_of), from_counts(self.counts)

    def process(
        self, prepared: tuple[OpenVocabulary, Topics], threads: int, texts: pa.Array, *_: pa.Array
    ) -> Columns:
        vocabulary, topics = prepared
        documents, form_counts, _unknown = vocabulary.tokeniser()(texts)
        known = keep_tokens(documents, documents.words < len(topics.phi))
        is_unknown = documents.words >= len(self.lexicon.terms) + len(self.lexicon.common_terms)
        mixtures = infer_mixtures(known, topics, self.inference, threads)
        stems = vocabulary.names().take(_assign(documents, self.subclasses, topics.phi, mixtures))
        return {
            STATUS: statuses_of(documents, form_counts),
            STEMS: lists_of(stems, documents.lengths),
            "token_count": pa.array(documents.lengths, pa.int32()),
            "unknown_token_count": pa.array(keep_tokens(documents, is_unknown).lengths, pa.int32()),
        }
