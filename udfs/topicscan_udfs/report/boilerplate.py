"""Find in the corpus the text of a model's boilerplate, since the model has only its hashes."""

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.texts import holds_tokens, runs
from topicscan_udfs.text.cleaning.blanks import without_blanks
from topicscan_udfs.text.cleaning.boilerplate import NO_PASSAGE, Passage, Table, passages_of
from topicscan_udfs.text.cleaning.cleaner import WIDE_AS_SPACES, Cleaner

MOST_SHOWN = 40
_MOST_WORDS = 60
_UNSEEN = np.iinfo(np.int64).max


class Quotations:
    """Of the first passages, each as the document with the smallest draw has it."""

    def __init__(self, boilerplate: tuple[Passage, ...], most: int = MOST_SHOWN) -> None:
        self._table = Table.of(boilerplate[:most])
        self._draws = np.full(min(len(boilerplate), most), _UNSEEN)
        self.found: dict[int, tuple[int, str]] = {}

    def add(self, texts: pa.Array, draws: np.ndarray) -> None:
        if holds_tokens(texts.type) or not len(self._draws):
            return
        rows = np.flatnonzero(draws < self._draws.max())  # Soon few rows are left.
        chosen = texts.take(rows)
        for run in runs(chosen):
            data, _, spans, offsets, _ = Cleaner()(chosen[run])
            passages = passages_of(data, spans, offsets, self._table)
            words = np.flatnonzero(passages != NO_PASSAGE)
            owners = np.searchsorted(offsets, words, "right") - 1
            order = np.argsort(own := draws[rows[run]][owners], kind="stable")
            for place in order[np.unique(passages[words[order]], return_index=True)[1]]:
                number = passages[first := words[place]]
                if own[place] < self._draws[number]:
                    after = passages[first : offsets[owners[place] + 1]] == number
                    size = int(np.argmin([*after[:_MOST_WORDS], False]))
                    text = data[spans[first, 0] : spans[first + size - 1, 1]].tobytes().decode()
                    text = without_blanks(text.translate(WIDE_AS_SPACES))
                    self._draws[number] = own[place]
                    self.found[number] = own[place], text + " …" * (size == _MOST_WORDS)
