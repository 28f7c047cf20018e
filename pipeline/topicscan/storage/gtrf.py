"""A graph model's files: those of an LDA model, and its coupling."""

from typing import Any

import numpy as np
import pyarrow as pa

from topicscan.engine.locations import Place
from topicscan.gtrf.model import GtrfModel
from topicscan.models.folder import Parts
from topicscan.models.parts import lda_from, write_lda
from topicscan_udfs.gtrf.inference import Coupling
from topicscan_udfs.gtrf.parsing.parsers import Parser

KIND = "gtrf"


def write_gtrf(model: GtrfModel, folder: Place) -> None:
    name, relations, rho, lambda2 = model.coupling
    links = {
        "relation": pa.array([each for each in [*relations, None] for _ in range(2)], pa.string()),
        "indirect": [False, True] * (len(relations) + 1),
        "rho": rho,
        "link_count": model.link_counts,
    }
    parts = {
        "relations.parquet": pa.table(links),
        "graph.json": {"coupling": name, "lambda2": lambda2, "parser": model.parser._asdict()},
    }
    write_lda(model, folder, KIND, parts)


def gtrf_from(manifest: dict[str, Any], parts: Parts) -> GtrfModel:
    links, graph = parts["relations.parquet"].to_pydict(), parts["graph.json"]
    coupling = Coupling(
        graph["coupling"], links["relation"][:-2:2], np.array(links["rho"]), graph["lambda2"]
    )
    return GtrfModel(
        **lda_from(manifest, parts).fields(),
        coupling=coupling,
        link_counts=links["link_count"],
        parser=Parser(**graph["parser"]),
    )
