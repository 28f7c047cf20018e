"""Junk that its spelling gives away. This needs no evidence, so it serves for any stored model."""

from itertools import pairwise

_ROW_OF_KEY = {
    key: row
    for row, keys in enumerate(
        ("qwertyuiop", "asdfghjkl", "zxcvbnm", "йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю")
    )
    for key in keys
}
# In real words, two letters in a row are on one row of keys about a third of the time.
_MASH_SHARE, _LEAST_KEY_PAIRS = 0.85, 20
# Words of the printers' placeholder. Real Latin has the second kind, but not the first.
_ONLY_PLACEHOLDER = {"lorem", "adipiscing", "adipisicing", "elit", "eiusmod", "incididunt"}
_PLACEHOLDER = _ONLY_PLACEHOLDER | {"ipsum", "dolor", "sit", "amet", "consectetur", "sed", "ut"}
_LEAST_PLACEHOLDER_WORDS = 4
_FRAGMENT_SHARE = 0.7


def is_keyboard_mash(words: list[str]) -> bool:
    on_one_row = [
        _ROW_OF_KEY.get(first, -1) == _ROW_OF_KEY.get(second)
        for word in words
        for first, second in pairwise(word)
        if first != second
    ]
    return len(on_one_row) >= _LEAST_KEY_PAIRS and sum(on_one_row) >= _MASH_SHARE * len(on_one_row)


def is_placeholder(words: list[str]) -> bool:
    found = _PLACEHOLDER.intersection(words)
    return len(found) >= _LEAST_PLACEHOLDER_WORDS and bool(found & _ONLY_PLACEHOLDER)


def are_fragments(words: list[str]) -> bool:
    found = sum(
        word.isascii() and (len(word) <= 2 or any(map(str.isdigit, word))) for word in words
    )
    return found >= _FRAGMENT_SHARE * max(len(words), 1)
