"""Number words as they come, in bounded memory."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from topicscan_udfs.text.interning import MOST_FORMS
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Tokeniser


class OpenVocabulary:
    """The `first` words, followed by the others. It starts afresh when it has grown large."""

    def __init__(
        self, rules: TextRules, first: Sequence[str] = (), name_of: Callable[[str], str] = str
    ) -> None:
        self._rules, self._first, self._name_of = rules, first, name_of
        self._reset()

    def _reset(self) -> None:
        self._numbers: dict[str, int] = {}
        self._names = pa.array([], pa.string())
        self._new_names: list[str] = []
        self._tokenise = Tokeniser(self._rules, self._number_of)
        for word in self._first:
            self._number_of(word)

    def _number_of(self, word: str) -> int:
        if word not in self._numbers:
            self._numbers[word] = len(self._numbers)
            self._new_names.append(self._name_of(word))
        return self._numbers[word]

    def tokeniser(self) -> Tokeniser:
        """Its numbers hold until the next call."""
        if len(self._numbers) > len(self._first) + MOST_FORMS:
            self._reset()
        return self._tokenise

    def names(self) -> pa.Array:
        """The name of each number so far."""
        self._names = pa.concat_arrays([self._names, pa.array(self._new_names, pa.string())])
        self._new_names.clear()
        return self._names
