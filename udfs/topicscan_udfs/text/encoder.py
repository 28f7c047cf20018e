"""Embeddings of texts, by sentence-transformers. Only a sample is encoded, and never a scan."""

from functools import lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from topicscan_udfs.engine.jobs import ASSIGNED_GPU

_BATCH_SIZE = 32


@lru_cache(maxsize=1)
def _loaded(name: str, gpu: int | None) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    return SentenceTransformer(name, device="cpu" if gpu is None else f"cuda:{gpu}")


class Encoder(NamedTuple):
    name: str  # on Hugging Face, or a folder
    max_tokens: int

    def lacking(self) -> str | None:
        """What this machine lacks. The model is loaded, and so downloaded, to find out."""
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

        model, usual = _loaded(self.name, ASSIGNED_GPU.get()), torch.get_num_threads()
        most = getattr(model[0], "auto_model", None) and model.tokenizer.model_max_length
        if most:  # A model of static vectors reads texts of any length.
            model.max_seq_length = min(self.max_tokens, most)
        torch.set_num_threads(threads)
        try:
            vectors = model.encode(texts, batch_size=_BATCH_SIZE, show_progress_bar=False)
        finally:
            torch.set_num_threads(usual)
        return np.asarray(vectors, np.float32)
