"""Printable reports: one home's valuation, and a backtest."""

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
import shapely

from geoknn.columns.names import match_column
from geoknn.errors import InputError
from geoknn.locations import coordinate_columns
from geoknn.maps.layers import Shapes, positions
from geoknn.maps.market import Market
from geoknn.maps.mercator import Box
from geoknn.maps.names import Label
from geoknn.maps.page import Page
from geoknn.maps.reports import adjustment_grid
from geoknn.maps.style import Style, StyleOptions
from geoknn.maps.units import Unit, day, percent
from geoknn.maps.valued_homes import ValuedHomes

if TYPE_CHECKING:
    from geoknn.valuation.valuer import Valuer


def home_report(
    valuer: "Valuer",
    home: pd.DataFrame | pd.Series | dict[Any, Any] | ValuedHomes,
    *,
    level: float = 0.8,
    as_of: Any = None,
    label: Label = None,
    **options: Unpack[StyleOptions],
) -> Page:
    """One home's value and range, a map of its comparables, and their adjustment grid.

    Args:
        valuer: A fitted valuer.
        home: One row of homes or a dict; or a `ValuedHomes` of one, with its own level and label.
        level: The share of prices that the range is to hold.
        as_of: The date of the value, as for `Valuer.appraise`.
        label: The column or columns that name the home; by default its address, or else its id.
        options: Title, source, unit and basemap; see `StyleOptions`.

    Returns:
        A `folium.Map` that saves as the whole report. For a refused home, it gives the reason.
    """
    style = Style(**options)
    if isinstance(home, pd.Series | dict):
        home = _one_row(pd.Series(home))
    count = home.count if isinstance(home, ValuedHomes) else len(home)
    if count != 1:
        raise InputError(
            f"A report is for one home, but {count:,} were given. Pick one row, or make a map."
        )
    valued = ValuedHomes.of(valuer, home, level=level, as_of=as_of, label=label)
    row, comparables, market = valued.rows().iloc[0], valued.comparables(), Market.of(valuer)
    if comparables is None:
        raise InputError("A report needs the home's comparables: add those of Valuer.explain.")
    unit = market.unit(style)
    text = {
        "title": style.title or row["name"],
        "id": row["id"] if style.title is None else f"{row['name']} {row['id']}",
        "as_of": day(row["as_of"]),
        "market": market.describe(),
        "reason": row["reason"],
        "figures": _home_figures(valued, market, row, comparables, unit)
        if len(comparables)
        else None,
    }

    cited = comparables["sale_row"].to_numpy(np.intp)
    x, y = market.plane.project([row["lat"]], [row["lon"]])
    x, y = np.append(x, market.x[cited]), np.append(y, market.y[cited])
    numbered = adjustment_grid.n_listed(len(comparables))
    if len(cited):
        weighty = 1 + max(int((comparables["weight"].cumsum() < 0.8).sum()), numbered)
        view = Box.around(x[:weighty], y[:weighty]).at_least(300)
    else:
        view = market.view_with(x, y).at_least(300)
    shown = market.backdrop(view)
    data = {
        "land": Shapes.of(market.land(market.area_around(view))).to_data(),
        "sales": positions(market.x[shown], market.y[shown]),
        "points": positions(x[np.isfinite(x)], y[np.isfinite(x)]),
        "weights": comparables["weight"].tolist(),
        "numbered": numbered,
    }
    scripts = ["comparables.js", "reports.js"]
    view = view.grown(view.size / 20)
    return Page("home_report", view=view, style=style, text=text, data=data, scripts=scripts)


def _one_row(home: pd.Series) -> pd.DataFrame:
    frame = home.to_frame().T.infer_objects()
    if coordinate_columns(frame) is None and shapely.is_geometry(home.to_numpy(object)).any():
        raise InputError(
            "A row taken out of a GeoDataFrame has lost its CRS. Give a frame of one row, "
            "with two pairs of brackets: homes.iloc[[0]]."
        )
    return frame


def _home_figures(
    valued: ValuedHomes, market: Market, row: pd.Series, comparables: pd.DataFrame, unit: Unit
) -> dict[str, Any]:
    valuer, home = valued.valuer, valued.first_home
    count, cited = len(comparables), comparables["sale_row"].to_numpy()
    names = market.names(cited[: adjustment_grid.n_listed(count)])
    table = adjustment_grid.with_lesser_summed(comparables, len(names))
    sales = market.sales.iloc[cited[: adjustment_grid.n_in_grid(count, len(valuer.features_))]]
    headings = adjustment_grid.headings(count, [str(rank + 1) for rank in range(len(sales))])
    columns = {name: match_column(home.columns, name) for name in valuer.features_}
    attributes = {name: home[own].iloc[0] for name, own in columns.items() if own is not None}
    subject = pd.Series({"as_of": row["as_of"], "attributes": attributes})

    prices = comparables["adjusted_price"]
    ends = min(row["low"], prices.min()), max(row["high"], prices.max())

    def along(price: float) -> float:
        return round(100 * (price - ends[0]) / (ends[1] - ends[0] or 1), 2)

    return {
        **{name: unit.text(row[name]) for name in ("value", "low", "high")},
        "level": f"{100 * valued.level:g}%",
        "fsd": percent(row["fsd"]),
        "count": count,
        "numbered": len(names),
        "names": adjustment_grid.headings(count, names),
        "headings": headings,
        "in_grid": len(sales),
        "banks": adjustment_grid.banks(len(headings)),
        "adjusted": [*map(unit.text, table["adjusted_price"])],
        "weights": [*map(percent, table["weight"])],
        "lines": adjustment_grid.lines(subject, sales, comparables, valuer.features_, unit),
        "strip": {name: along(row[name]) for name in ("value", "low", "high")},
        "dots": [
            (along(price), round(4 + 26 * weight**0.5, 1))
            for price, weight in zip(prices, comparables["weight"], strict=True)
        ],
    }
