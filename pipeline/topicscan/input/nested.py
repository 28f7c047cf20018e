"""Fields inside a column, which are named as a.b.c."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import getitem

from pyspark.sql import Column
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from topicscan.engine.corpus import column
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.names import find_column, plain_name, require_column

MOST_LEVELS = 32  # Arrow stops at 64, and the results add a few.


def is_inside(name: str, outer: str) -> bool:
    return plain_name(name).startswith(plain_name(outer) + ".")


def _paths(kind: DataType, is_in_list: bool = False) -> Iterator[tuple[str, ...]]:
    """Spark picks a field out of a list of structs, but not out of lists within lists."""
    if isinstance(kind, ArrayType) and not is_in_list:
        yield from _paths(kind.elementType, True)
    elif isinstance(kind, StructType):
        for field in kind:
            yield (field.name,)
            yield from ((field.name, *rest) for rest in _paths(field.dataType, is_in_list))


def require_field(wanted: str, names: Sequence[str], place: str) -> int:
    """A refusal lists only what lies in the deepest part of the name that exists."""
    if (index := find_column(wanted, names, place)) is not None:
        return index
    outer = max((name for name in names if is_inside(wanted, name)), key=len)
    inner = [name for name in names if is_inside(name, outer)]
    return require_column(wanted, sorted(inner, key=lambda name: name.count(".")) or [outer], place)


def nested_columns(
    schema: StructType, wanted: Iterable[str], place: str, top: Callable[[str], Column] = column
) -> dict[str, Column]:
    """The wanted fields, by their names as the input spells them. A real column goes first."""
    found = {}
    for name in wanted:
        outer = [field for field in schema if is_inside(name, field.name)]
        if outer and find_column(name, schema.names, place) is None:
            paths = [*_paths(StructType(outer))]
            path = paths[require_field(name, [*map(".".join, paths)], place)]
            found[".".join(path)] = reduce(getitem, path[1:], top(path[0]))
    return found


def levels_of(kind: DataType) -> int:
    if isinstance(kind, StructType):
        return 1 + max((levels_of(field.dataType) for field in kind), default=0)
    if isinstance(kind, MapType):  # Arrow holds it as a list of pairs.
        return 2 + levels_of(kind.valueType)
    return 1 + levels_of(kind.elementType) if isinstance(kind, ArrayType) else 0


def too_deep(name: str, place: str) -> InputError:
    return InputError(
        f"The column {name!r} of {place} is nested more than {MOST_LEVELS} levels deep. "
        "Name a field inside it, as a.b.c."
    )
