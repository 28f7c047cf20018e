"""Find a column by name, as people type names."""

from collections.abc import Sequence

from topicscan_udfs.errors import InputError, Setting

_MOST_LISTED = 30


def plain_name(name: str) -> str:
    return name.strip().casefold()


def find_column(wanted: str, names: Sequence[str], place: str) -> int | None:
    """The position of the exact name, or else of the name in another case or with spaces around."""
    matches = [index for index, name in enumerate(names) if name == wanted] or [
        index for index, name in enumerate(names) if plain_name(name) == plain_name(wanted)
    ]
    if len(matches) > 1:
        raise InputError(
            f"{place} has {len(matches)} columns named {wanted!r}. Rename all but one."
        )
    return matches[0] if matches else None


def require_column(wanted: str, names: Sequence[str], place: str, *advice: str | Setting) -> int:
    index = find_column(wanted, names, place)
    if index is None:
        listed = ", ".join(map(repr, names[:_MOST_LISTED])) + ", ..." * (len(names) > _MOST_LISTED)
        raise InputError(f"{place} has no column {wanted!r}. It has {listed}.", *advice)
    return index
