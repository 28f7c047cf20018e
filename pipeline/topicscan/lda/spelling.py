"""Junk that its spelling gives away. This needs no evidence, so it serves for any stored model."""

from itertools import pairwise, permutations

_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm", "йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю")
# Keys side by side. On the other rows, whole words such as "typewriter" can be typed.
_MASHED = {pair for row in _KEY_ROWS for keys in (row, row[::-1]) for pair in pairwise(keys)}
_MASHED |= {pair for row in _KEY_ROWS[1:3] for pair in permutations(row, 2)}
_MASH_SHARE, _LEAST_KEY_PAIRS = 0.8, 20
# Words of the printers' placeholder. Real Latin has the second kind, but not the first.
_ONLY_PLACEHOLDER = {"lorem", "adipiscing", "adipisicing", "elit", "eiusmod", "incididunt"}
_PLACEHOLDER = _ONLY_PLACEHOLDER | {"ipsum", "dolor", "sit", "amet", "consectetur", "sed", "ut"}
_LEAST_PLACEHOLDER_WORDS = 4
_FRAGMENT_SHARE = 0.7


def is_keyboard_mash(words: list[str]) -> bool:
    mashed = [pair in _MASHED for word in words for pair in pairwise(word) if pair[0] != pair[1]]
    return len(mashed) >= _LEAST_KEY_PAIRS and sum(mashed) >= _MASH_SHARE * len(mashed)


def is_placeholder(words: list[str]) -> bool:
    found = _PLACEHOLDER.intersection(words)
    return len(found) >= _LEAST_PLACEHOLDER_WORDS and bool(found & _ONLY_PLACEHOLDER)


def are_fragments(words: list[str]) -> bool:
    found = sum(
        word.isascii() and (len(word) <= 2 or any(map(str.isdigit, word))) for word in words
    )
    return found >= _FRAGMENT_SHARE * max(len(words), 1)
