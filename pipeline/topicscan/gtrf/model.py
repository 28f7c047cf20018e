"""A graph model in memory: topics, their coupling, and how its texts are parsed."""

from dataclasses import dataclass
from functools import cached_property

from topicscan.lda.model import LdaModel
from topicscan.text.vocabulary import fingerprint
from topicscan_udfs.errors import InputError
from topicscan_udfs.gtrf.inference import Coupling
from topicscan_udfs.gtrf.jobs import GraphReader
from topicscan_udfs.gtrf.parsing.parsers import Parser


def check_no_phrases(has_phrases: bool) -> None:
    if has_phrases:
        raise InputError("A graph links single words, so its model cannot have phrases.")


@dataclass(frozen=True, eq=False)
class GtrfModel(LdaModel):
    coupling: Coupling
    link_counts: list[int]  # in the training graphs, for each ρ
    parser: Parser

    def __post_init__(self) -> None:
        check_no_phrases(bool(self.vocabulary.lexicon.phrases))

    @cached_property
    def model_id(self) -> str:
        """Where the parser's files lie is no part of it."""
        (counts, alpha, beta), (name, relations, rho, lambda2) = self.topics, self.coupling
        facts = [beta, name, relations, lambda2, self.parser.name, self.parser.language]
        return fingerprint(self.vocabulary, facts, [counts, alpha, rho])

    def reader(self, parser_model: str | None = None) -> GraphReader:
        parser = self.parser._replace(model=parser_model or self.parser.model)
        return GraphReader(self.vocabulary.lexicon, parser, [*self.coupling.relations])

    def relation_weights(self) -> list[tuple[str, bool, float, int]]:
        """Relation, whether indirect, ρ and the number of links, commonest first."""
        rows = [
            (
                self.coupling.relations[link // 2],
                bool(link % 2),
                float(self.coupling.rho[link]),
                count,
            )
            for link, count in enumerate(self.link_counts[:-2])
            if count and self.coupling.name == "edge"
        ]
        return sorted(rows, key=lambda row: -row[-1])
