"""Chooses, from a table of any size, the rows that differ most, since a port's faults depend on a row's form."""

from collections import Counter
from collections.abc import Hashable, Sequence

from muster.core.registry import tokens
from muster.core.registry.row import Row

_LONG_VALUE = 200


def most_varied(rows: Sequence[Row], count: int) -> list[int]:
    """Gives the indexes of `count` rows, the most telling first.

    First come rows that show each key under each status, the commonest keys foremost; then each other form of row;
    then rows at even distances from the last.
    """
    first_of_form: dict[frozenset[Hashable], int] = {}
    uses: Counter[Hashable] = Counter()
    for index, row in enumerate(rows):
        uses.update(traits := _traits(row))
        first_of_form.setdefault(frozenset(traits), index)
    first_with = {trait: index for form, index in reversed(first_of_form.items()) for trait in form}
    spread = range(len(rows) - 1, -1, -max(1, len(rows) // count))
    ranked = [*(first_with[trait] for trait, _ in uses.most_common()), *first_of_form.values(), *spread]
    return list(dict.fromkeys(ranked))[:count]


def _traits(row: Row) -> list[Hashable]:
    pairs = tokens.pairs(row.extra)
    has_prose, has_repeats = len(row.extra.split()) > len(pairs), len(dict(pairs)) < len(pairs)
    return [
        (row.status, has_prose, has_repeats, row.extra.isprintable(), row.wid.isascii()),
        *(
            (row.status, key, not value, value.isascii(), "=" in value, len(value) > _LONG_VALUE)
            for key, value in pairs
        ),
    ]
