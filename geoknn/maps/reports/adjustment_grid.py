"""The appraiser's grid: how each comparable's price becomes its adjusted price."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from geoknn.locations import distance_text
from geoknn.maps.units import Unit, counted, day, number, percent

# What an A4 page holds: a list beside the map, and one wide grid or two short ones.
LISTED = 12
_COLUMNS_ACROSS = 8
_MOST_ATTRIBUTES_TWICE = 4
_LONGEST_REPEATED = 6


@dataclass(frozen=True)
class Line:
    """A row of the grid. Each comparable's cell may hold a fact and an amount."""

    name: str
    subject: str = ""
    facts: list[str] = field(default_factory=list)
    amounts: list[str] = field(default_factory=list)
    is_total: bool = False


def n_listed(n_comparables: int, most: int = LISTED) -> int:
    """How many comparables are shown singly; a lone lesser one is not summed."""
    return n_comparables if n_comparables <= most + 1 else most


def n_in_grid(n_comparables: int, n_attributes: int) -> int:
    """How many comparables get a column of their own."""
    is_short = n_attributes <= _MOST_ATTRIBUTES_TWICE
    return n_listed(n_comparables, LISTED if is_short else _COLUMNS_ACROSS - 1)


def banks(n_columns: int) -> list[list[int]]:
    """The columns of each grid, where they are too many for one."""
    parts = np.array_split(np.arange(n_columns), -(-n_columns // _COLUMNS_ACROSS))
    return [part.tolist() for part in parts]


def with_lesser_summed(comparables: pd.DataFrame, leading: int) -> pd.DataFrame:
    """The `leading` comparables' weights, prices and factors, and one row for all the others.

    That row has their total weight and the weighted geometric mean of each price and factor,
    so its factors still multiply up, and the rows still average to the value.
    """
    factors = [name for name in comparables.columns if "adjust" in str(name)]
    table = comparables[["weight", "price", *factors]].reset_index(drop=True)
    if len(table) <= leading:
        return table
    lesser = table.iloc[leading:]
    means = np.exp(np.average(np.log(lesser), axis=0, weights=lesser["weight"]))
    summed = pd.DataFrame([means], columns=table.columns).assign(weight=lesser["weight"].sum())
    return pd.concat([table.iloc[:leading], summed], ignore_index=True)


def headings(n_comparables: int, names: Sequence[str]) -> list[str]:
    """What to call each row of `with_lesser_summed`, given the leading sales' `names`."""
    n_lesser = n_comparables - len(names)
    return [*names, counted(n_lesser, "other")] if n_lesser else list(names)


def lines(
    home: pd.Series,
    sales: pd.DataFrame,
    comparables: pd.DataFrame,
    attributes: Sequence[Hashable],
    unit: Unit,
) -> list[Line]:
    """The grid for one `home`; `sales` are its leading comparables' own rows.

    Each factor is written as the money that it adds to the running total, so a column adds up.
    """
    table = with_lesser_summed(comparables, len(sales))
    leading = comparables.iloc[: len(sales)]
    running = table["price"].to_numpy()

    def amounts(factor: pd.Series) -> list[str]:
        nonlocal running
        before, running = running, running * factor.to_numpy()
        change = running.round(unit.decimals) - before.round(unit.decimals)
        plain = Unit(decimals=unit.decimals)
        return [plain.text(amount, signed=True) if amount else "–" for amount in change]

    grid = [
        Line("Distance", facts=[distance_text(metres) for metres in leading["distance_m"]]),
        Line("Sale price", amounts=[unit.text(price) for price in table["price"]], is_total=True),
    ]
    if "sale_date" in comparables:
        sold = [day(date) for date in leading["sale_date"]]
        grid.insert(1, Line("Date", day(home["as_of"]), sold))
        grid.append(Line("Time adjustment", amounts=amounts(table["time_adjustment"])))
    for name in attributes:
        subject = number(home["attributes"].get(name))
        ditto = {subject: "same"} if len(subject) > _LONGEST_REPEATED else {}
        facts = [ditto.get(fact, fact) for fact in map(number, sales[name])]
        grid.append(Line(str(name), subject, facts, amounts(table[f"adjustment_{name}"])))
    net = table["adjusted_price"] / table["price"] - 1
    return [
        *grid,
        Line("Local adjustment", amounts=amounts(table["local_adjustment"])),
        Line("Adjusted price", amounts=[*map(unit.text, table["adjusted_price"])], is_total=True),
        Line("Net adjustment", amounts=[percent(change, signed=True) for change in net]),
        Line("Weight", amounts=[*map(percent, table["weight"])]),
    ]
