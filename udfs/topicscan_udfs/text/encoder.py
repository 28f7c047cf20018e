"""Embeddings of texts, by sentence-transformers. Only a sample is encoded, and never a scan."""

import re
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from topicscan_udfs.runtime.jobs import ASSIGNED_GPU

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

_BATCH_SIZE = 32
# What their makers prescribe for grouping texts, for families whose files do not hold a prompt.
_PREFIXES = {
    r"e5-(small|base|large)(?!-instruct)": "query: ",
    r"nomic-embed-text|modernbert-embed": "clustering: ",
}


def _prefix(name: str, model: "SentenceTransformer") -> str | None:
    """Return what the model expects in front of a text that is to be grouped with others."""
    prompts = {key.casefold(): prompt for key, prompt in model.prompts.items()}
    choices = [
        prompts.get("clustering"),
        model.prompts.get(model.default_prompt_name),
        *(prefix for family, prefix in _PREFIXES.items() if re.search(family, name.casefold())),
        prompts.get("document"),
        prompts.get("passage"),
    ]
    return next(filter(None, choices), None)


def _most_tokens(model: "SentenceTransformer") -> int | None:
    """Return how many tokens the network has positions for. Its preset length is often less."""
    if (network := getattr(model[0], "auto_model", None)) is None:
        return None  # Static vectors read texts of any length.
    positions = getattr(network.config, "max_position_embeddings", 0)
    # RoBERTa and MPNet number their positions from after the index of the padding.
    padding = getattr(getattr(network, "embeddings", None), "padding_idx", -1)
    return max(model.max_seq_length, positions - padding - 1)


@lru_cache(maxsize=1)
def _loaded(name: str, gpu: int | None) -> tuple["SentenceTransformer", str | None, int | None]:
    """Return the model, its prefix, and the most tokens that it reads."""
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    model = SentenceTransformer(name, device="cpu" if gpu is None else f"cuda:{gpu}")
    return model, _prefix(name, model), _most_tokens(model)


class Encoder(NamedTuple):
    name: str  # on Hugging Face, or a folder
    max_tokens: int

    def lacking(self) -> str | None:
        """Say what this machine lacks, if anything. This loads the model, and so downloads it."""
        if not find_spec("sentence_transformers"):
            return (
                "An encoder needs sentence-transformers. In topicscan's checkout, run "
                "`pip install '.[encoder]'`."
            )
        try:
            _loaded(self.name, None)
        except Exception as error:  # Each library below raises its own kinds.
            reason = str(error).strip().partition("\n")[0]
            return (
                f"Cannot load the encoder {self.name!r}. Give the name of a sentence-transformers "
                f"model on Hugging Face, or a folder that holds one. {reason}"
            )
        return None

    def encode(self, texts: list[str], threads: int) -> np.ndarray:
        import torch

        model, prefix, most_tokens = _loaded(self.name, ASSIGNED_GPU.get())
        if most_tokens:
            model.max_seq_length = min(self.max_tokens, most_tokens)
        usual = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            vectors = model.encode(
                texts, prompt=prefix, batch_size=_BATCH_SIZE, show_progress_bar=False
            )
        finally:
            torch.set_num_threads(usual)
        return np.asarray(vectors, np.float32)
