"""Printable reports: one home's valuation, and a backtest."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
import shapely

from geoknn.columns.names import match_column
from geoknn.errors import InputError
from geoknn.locations import coordinate_columns
from geoknn.maps import adjustment_grid, colours, packing
from geoknn.maps.layers import Legend, Shapes, positions
from geoknn.maps.market import Market
from geoknn.maps.mercator import Box
from geoknn.maps.names import Label
from geoknn.maps.page import Page
from geoknn.maps.style import Style, StyleOptions
from geoknn.maps.units import Unit, day, percent
from geoknn.maps.valued_homes import ValuedHomes

if TYPE_CHECKING:
    from geoknn.valuation.backtest import Backtest
    from geoknn.valuation.valuer import Valuer

_ERROR_BREAKS_PERCENT = (-20, -10, -5, 5, 10, 20)
_MOST_MAPPED_ERRORS = 200_000
_RATIO_MEANINGS = {
    "median_ratio": "Level: the middle value as a share of price",
    "cod": "Uniformity: the spread round that ratio",
    "prd": "Above 1, dear homes are undervalued",
    "prb": "Change in the ratio as value doubles",
}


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


def backtest_report(result: "Backtest", **options: Unpack[StyleOptions]) -> Page:
    """A backtest's figures and charts, and a map of its errors.

    Args:
        result: What `geoknn.backtest` returned.
        options: Title, source and the prices' unit; the map's colours and basemap.

    Returns:
        A `folium.Map` that saves as the whole report.
    """
    from geoknn.maps import charts
    from geoknn.valuation.figures import formatted

    style = Style(**options)
    if not hasattr(result, "predictions"):
        raise InputError(f"Expected the result of gk.backtest; got {type(result).__name__}.")
    rows, market = result.predictions, Market.of(result.valuer)
    unit, index = market.unit(style), result.valuer.market_index_
    mapped = rows.dropna(subset="error")
    mapped = mapped.iloc[:: len(mapped) // _MOST_MAPPED_ERRORS + 1]
    errors = mapped["error"].to_numpy()
    in_percent = Unit(suffix="%", factor=100, decimals=1)
    scale = style.scale(errors, in_percent, colours.BLUE_TO_RED, _ERROR_BREAKS_PERCENT)
    scale = replace(
        scale, ticks=[(at, f"+{t}" if t[0] in "123456789" else t) for at, t in scale.ticks]
    )

    def typeset(table: pd.DataFrame) -> pd.DataFrame:
        return formatted(table).replace({"^-$": "–", "^-": "−"}, regex=True)

    overall, study = typeset(result.overall), result.ratio_study
    ratios = typeset(study[["value", "iaao_low", "iaao_high"]].T).T
    verdicts = (
        study["meets"].map({True: "Met", False: "Not met"}).where(study["value"].notna(), "–")
    )
    breakdowns = [("price", result.by_price), *result.by.items()]
    text = {
        "title": style.title or f"How the values compare with {result.n_test:,} sale prices",
        "description": result.description,
        "level": f"{100 * result.level:g}%",
        "ours": overall.iloc[0],
        "baseline": overall.iloc[1],
        "overall": overall.rename(index={overall.index[1]: "Nearest sales"}),
        "ratios": pd.DataFrame(
            {
                "What it says": [_RATIO_MEANINGS[name] for name in study.index],
                "Result": ratios["value"],
                "IAAO range": ratios["iaao_low"] + " to " + ratios["iaao_high"],
                "Standard": verdicts.to_numpy(),
            },
            index=ratios.index,
        ),
        "breakdowns": [(str(name), typeset(table)) for name, table in breakdowns],
        "set_aside": len(result.set_aside),
        "legend": Legend("Value below or above the price", scale),
        "scatter": charts.value_against_price(rows, unit),
        "bands": charts.error_by_price(rows, unit),
        "coverage": charts.coverage(result.coverage),
        "index": charts.market_index(index) if len(index) > 1 else None,
    }

    view = Box.around_most(*market.plane.project(rows["lat"], rows["lon"])).at_least(600)
    data = {
        "land": Shapes.of(market.land(market.area_around(view))).to_data(),
        "points": positions(*market.plane.project(mapped["lat"], mapped["lon"])),
        "errors": packing.fixed(np.minimum(errors, 1e5), 1e-3),
        "classes": packing.fixed(scale.classes_of(errors)),
        "scale": scale.to_data(),
    }
    return Page(
        "backtest_report", view=view, style=style, text=text, data=data, scripts=["reports.js"]
    )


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
