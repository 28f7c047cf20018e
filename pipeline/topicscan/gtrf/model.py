"""A graph model: topics, their coupling, and how its texts are parsed."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from topicscan.sections import JobSettings
from topicscan.spark.driver import CorpusFacts, Summary
from topicscan.text.vocabulary import fingerprint
from topicscan.topics.base import WrongLabels, clipped
from topicscan.topics.model import TopicModel, curve
from topicscan.topics.storage import Parts
from topicscan_udfs.errors import InputError
from topicscan_udfs.gtrf.forests import Coupling
from topicscan_udfs.gtrf.jobs import GraphCompletionJob, GraphReader, GraphScanJob
from topicscan_udfs.gtrf.parsers import Parser
from topicscan_udfs.runtime.jobs import Job
from topicscan_udfs.text.jobs import ModelJob

_MOST_RELATIONS_SHOWN = 40
_PULLS = "pulls.parquet"


def check_no_phrases(has_phrases: bool) -> None:
    if has_phrases:
        raise InputError("A graph links single words, so its model cannot have phrases.")


@dataclass(frozen=True, eq=False)
class GtrfModel(TopicModel):
    KIND: ClassVar[str] = "gtrf"
    MADE_BY: ClassVar[str] = "gtrf"
    READS_GRAPHS: ClassVar[bool] = True
    HALVED_BY: ClassVar[str] = "sentence"

    coupling: Coupling
    link_counts: list[int]  # in the training graphs, for each ρ
    parser: Parser

    def __post_init__(self) -> None:
        check_no_phrases(bool(self.vocabulary.lexicon.phrases))

    @cached_property
    def learnt_id(self) -> str:
        """The fingerprint of what was learnt. Where the parser's files lie is no part of it."""
        counts, alpha, beta = self.topics
        name, relations, rho, lambda2, pulls = self.coupling
        facts = [beta, name, relations, lambda2, self.parser.name, self.parser.language]
        return fingerprint(self.vocabulary, facts, [counts, alpha, rho, pulls])

    @property
    def parser_name(self) -> str:
        return self.parser.name

    def files(self) -> tuple[Summary, Parts]:
        facts, parts = super().files()
        name, relations, rho, lambda2, pulls = self.coupling
        twice_each = [each for each in [*relations, None] for _ in range(2)]
        links = {
            "relation": pa.array(twice_each, pa.string()),
            "indirect": [False, True] * (len(relations) + 1),
            "rho": rho,
            "link_count": self.link_counts,
        }
        graph = {"coupling": name, "lambda2": lambda2, "parser": self.parser._asdict()}
        if len(pulls):
            parts = {**parts, _PULLS: pa.table({"pull": pulls})}
        return facts, {**parts, "relations.parquet": pa.table(links), "graph.json": graph}

    @classmethod
    def from_files(cls, manifest: Summary, parts: Parts, **own: object) -> Self:
        links, graph = parts["relations.parquet"].to_pydict(), parts["graph.json"]
        relations, rho = links["relation"][:-2:2], np.array(links["rho"])
        pulls = np.array(parts[_PULLS]["pull"] if _PULLS in parts else [])
        coupling = Coupling(graph["coupling"], relations, rho, graph["lambda2"], pulls)
        parser = Parser(**graph["parser"])
        return super().from_files(
            manifest, parts, coupling=coupling, link_counts=links["link_count"], parser=parser
        )

    def reader(self, corpus: CorpusFacts, parser_model: str | None = None) -> GraphReader:
        """Return a reader that parses texts as the model's were, or takes graphs like its own."""
        self.vocabulary.check_applies(corpus)
        parser = self.parser._replace(model=corpus.model_path(parser_model) or self.parser.model)
        names = {corpus.parser, parser.name}
        if not corpus.parser:
            parser.check_takes(corpus.ready_tokens)
        elif len(names) > 1 and ("conllu" not in names or "neighbours" in names):
            raise InputError(  # CoNLL-U may hold any parser's trees.
                f"{corpus.name} was parsed by {corpus.parser}, and the model's graphs by "
                f"{parser.name}. Give it the texts, or graphs of the same parser."
            )
        relations = [*self.coupling.relations]
        return GraphReader(self.vocabulary.lexicon, parser, relations, parses=not corpus.parser)

    def job(self, corpus: CorpusFacts, settings: JobSettings, refines: bool = False) -> ModelJob:
        reader = self.reader(corpus, settings.parser_model)
        return GraphScanJob(reader, self.topics, self.coupling, self.layout(settings.own))

    def decisive(self, settings: JobSettings) -> Summary:
        parser = self.parser._replace(model=settings.parser_model or self.parser.model)
        return {"parser": parser.identity}

    def scoring_job(self, corpus: CorpusFacts, settings: JobSettings) -> Job:
        reader, top = self.reader(corpus, settings.parser_model), self.coherence_words()
        return GraphCompletionJob(self.unigram(), top, reader, self.topics, self.coupling)

    def scoring_method(self, settings: JobSettings) -> str:
        return self.coupling.name

    def report_content(self, wrong: WrongLabels | None) -> Summary:
        relations = self.relation_weights()[:_MOST_RELATIONS_SHOWN]
        rounds = [*enumerate(self.provenance.perplexities, 1)]
        converged = self.provenance.converged
        return super().report_content(wrong) | {
            "kind": self.KIND,
            "convergence": curve("round", rounds) | {"converged": converged},
            "coupling": self.coupling.name,
            "lambda2": self.coupling.lambda2,
            "parser": self.parser.name,
            "relations": [[clipped(name), *rest] for name, *rest in relations],
        }

    def relation_weights(self) -> list[tuple[str, bool, float, int]]:
        """Return each relation, whether it is indirect, its ρ and its links, commonest first."""
        name, relations, rho, *_ = self.coupling
        rows = [
            (relations[link // 2], bool(link % 2), float(rho[link]), count)
            for link, count in enumerate(self.link_counts[:-2])
            if count and name == "edge"
        ]
        return sorted(rows, key=lambda row: -row[-1])
