"""Files with a line of `name: words` for each class, or for each seeded topic."""

from topicscan.engine.locations import Place
from topicscan.input.small_files import PairNames, check_distinct, read_pairs
from topicscan_udfs.errors import InputError

_COLUMNS = PairNames(
    ("label", "class", "name", "topic"), ("words", "keywords", "seeds", "text", "query")
)


def _read_named_words(place: Place, what: str, named: str, encoding: str) -> dict[str, str]:
    """A name with no words is its own."""
    pairs = read_pairs(place, what, encoding, _COLUMNS)
    for line, name, _ in pairs:
        if not name:
            raise InputError(f"{place}, line {line}: the {named} has no name.")
    check_distinct(pairs, named, place)
    return {name: words or name for _, name, words in pairs}


def read_class_words(place: Place, encoding: str) -> dict[str, str]:
    if len(classes := _read_named_words(place, "class-words file", "class", encoding)) < 2:
        raise InputError(f"{place} names one class only. Give two or more, one on each line.")
    return classes


def read_seed_words(place: Place, encoding: str) -> dict[str, str]:
    if not (topics := _read_named_words(place, "seed-words file", "topic", encoding)):
        raise InputError(f"The seed-words file {place} names no topic.")
    return topics
