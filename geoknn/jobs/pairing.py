"""Which column of the homes stands for which column of the sales."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import pandas as pd

from geoknn.columns.names import match_column
from geoknn.columns.spellings import with_columns
from geoknn.errors import InputError, listed
from geoknn.files.table import Table
from geoknn.jobs.job import Names, several
from geoknn.locations import location_columns


class Pair(NamedTuple):
    """An option's `COL` or `COL=HOMES_COL`."""

    sales: str
    homes: str | None

    @classmethod
    def parse(cls, text: str, columns: Iterable[Hashable] = ()) -> "Pair":
        """Split at the equals sign, unless it belongs to the name of one of `columns`."""
        sales, _, homes = text.partition("=")
        if not homes or match_column(columns, text) is not None:
            return cls(text, None)
        return cls(sales, homes)


def listed_pairs(names: Names, columns: Iterable[Hashable]) -> list[Pair]:
    """The pairs in a list of names, each of which may be several with commas between."""
    columns = list(columns)
    pairs = []
    for word in map(str, several(names)):
        is_one = match_column(columns, Pair.parse(word, columns).sales) is not None
        is_one &= word.count("=") <= 1 and "," not in word.partition("=")[2]
        parts = [word] if is_one else filter(None, map(str.strip, word.split(",")))
        pairs += [Pair.parse(part, columns) for part in parts]
    return pairs


class Pairing:
    """Gives the homes' columns the names that the sales use."""

    def __init__(self, homes: Table) -> None:
        self.homes = homes.take(range(0))
        self.homes_column: dict[Any, Any] = {}
        self.identifier: Hashable | None = None

    def add(self, sales_column: Hashable, homes_name: str | None = None) -> bool:
        """Pair a column with the one named, or else its namesake. False if there is no namesake."""
        if homes_name is not None:
            self.homes_column[sales_column] = self.homes.column(homes_name)
        elif sales_column not in self.homes_column:
            namesake = match_column(self.homes.frame.columns, sales_column)
            if namesake is None:
                return False
            self.homes_column[sales_column] = self.homes.column(namesake)
        return True

    def require(self, sales_columns: Iterable[Hashable], source: str) -> None:
        """Pair each of these columns of the sales in `source`, or ask for the homes' names."""
        if missing := [column for column in sales_columns if not self.add(column)]:
            raise InputError(
                f"{self.homes.name} lacks {listed(missing)}, which {source} has. Its other columns "
                f"are {listed(self.spare_columns())}. If they go by other names there, pair them "
                f"with `features=['{missing[0]}=HOMES_COL']`."
            )

    def spare_columns(self) -> list[Hashable]:
        """The homes' columns that are neither paired nor a location."""
        used = {*self.homes_column.values(), *location_columns(self.homes.frame)}
        return [column for column in self.homes.frame.columns if column not in used]

    def renamed(self, chunk: Table) -> pd.DataFrame:
        """The frame of a chunk of the homes, with the paired columns under the sales' names."""
        for column in self.homes_column.values():  # A later part of a folder may lack one.
            chunk.column(column)
        return with_columns(chunk.frame, self.homes_column)
