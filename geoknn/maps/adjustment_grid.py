"""The appraiser's grid: how each comparable's price becomes its adjusted price."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from geoknn.maps.units import Unit, counted, day, distance, number, percent

LEADING = 4


@dataclass(frozen=True)
class Line:
    """A row of the grid. Each comparable's cell may hold a fact and an amount."""

    name: str
    subject: str = ""
    facts: list[str] = field(default_factory=list)
    amounts: list[str] = field(default_factory=list)
    is_total: bool = False


def with_lesser_summed(comparables: pd.DataFrame) -> pd.DataFrame:
    """The leading comparables' weights, prices and factors, and one row for all the others.

    That row has their total weight and the weighted geometric mean of each price and factor,
    so its factors still multiply up, and the rows still average to the value.
    """
    factors = [name for name in comparables.columns if "adjust" in str(name)]
    table = comparables[["weight", "price", *factors]].reset_index(drop=True)
    if len(table) <= LEADING + 1:
        return table
    lesser = table.iloc[LEADING:]
    means = np.exp(np.average(np.log(lesser), axis=0, weights=lesser["weight"]))
    summed = pd.DataFrame([means], columns=table.columns).assign(weight=lesser["weight"].sum())
    return pd.concat([table.iloc[:LEADING], summed], ignore_index=True)


def headings(n_comparables: int, names: Sequence[str]) -> list[str]:
    """What to call each row of `with_lesser_summed`, given the sales' `names`."""
    if n_comparables <= LEADING + 1:
        return list(names)
    return [*names[:LEADING], counted(n_comparables - LEADING, "other")]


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
    table = with_lesser_summed(comparables)
    leading = comparables.iloc[: len(sales)]
    running = table["price"].to_numpy()

    def amounts(factor: pd.Series) -> list[str]:
        nonlocal running
        before, running = running, running * factor.to_numpy()
        change = running.round(unit.decimals) - before.round(unit.decimals)
        plain = Unit(decimals=unit.decimals)
        return [plain.text(amount, signed=True) if amount else "–" for amount in change]

    grid = [
        Line("Distance", facts=[distance(metres) for metres in leading["distance_m"]]),
        Line("Sale price", amounts=[unit.text(price) for price in table["price"]], is_total=True),
    ]
    if "sale_date" in comparables:
        sold = [day(date) for date in leading["sale_date"]]
        grid.append(Line("Date", day(home["as_of"]), sold, amounts(table["time_adjustment"])))
    for name in attributes:
        facts = [number(value) for value in sales[name]]
        subject = number(home["attributes"].get(name))
        grid.append(Line(str(name), subject, facts, amounts(table[f"adjustment_{name}"])))
    net = table["adjusted_price"] / table["price"] - 1
    return [
        *grid,
        Line("Local adjustment", amounts=amounts(table["local_adjustment"])),
        Line("Adjusted price", amounts=[*map(unit.text, table["adjusted_price"])], is_total=True),
        Line("Net adjustment", amounts=[percent(change, signed=True) for change in net]),
        Line("Weight", amounts=[*map(percent, table["weight"])]),
    ]
