"""Homes coloured by value, each with its comparables."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoknn.arrays import Floats
from geoknn.maps import colours, packing
from geoknn.maps.colours import Scale
from geoknn.maps.layers import Legend, Shapes, Surface, positions
from geoknn.maps.market import Market
from geoknn.maps.mercator import Box, Grid
from geoknn.maps.names import Label
from geoknn.maps.page import Page
from geoknn.maps.style import Style, StyleOptions
from geoknn.maps.units import Unit, counted
from geoknn.maps.valued_homes import MOST_AS_POINTS, MOST_WITH_COMPARABLES, ValuedHomes

if TYPE_CHECKING:
    from geoknn.valuation.valuer import Valuer

FACTORS = ("time_adjustment", "attribute_adjustment", "local_adjustment")

_FEW_HOMES = 20
_LEAST_VIEW_M = 600
_IMAGE_CELLS = 900
# Each cell of the typical home's layer is one more home to value, so small maps get fewer.
_TYPICAL_CELLS = (4_000, 16_000)


def values(
    valuer: "Valuer",
    homes: pd.DataFrame | ValuedHomes,
    *,
    level: float = 0.8,
    as_of: Any = None,
    label: Label = None,
    **options: Unpack[StyleOptions],
) -> Page:
    """Value `homes` and map them. A click on one shows its range and its comparables.

    Past 10,000 homes the comparables are left out, and past 250,000 the homes become an image.

    Args:
        valuer: A fitted valuer.
        homes: As for `Valuer.appraise`; or a `ValuedHomes`, which has its own level and label.
        level: The share of prices that a range is to hold.
        as_of: The date of the values, as for `Valuer.appraise`.
        label: The column or columns that name a home; by default its address, or else its id.
        options: Title, unit, classification, palette and basemap; see `StyleOptions`.

    Returns:
        A `folium.Map`.
    """
    style = Style(**options)
    valued = ValuedHomes.of(valuer, homes, level=level, as_of=as_of, label=label)
    rows, comparables, market = valued.rows(), valued.comparables(), Market.of(valuer)
    x, y = market.plane.project(rows["lat"], rows["lon"])
    value = rows["value"].to_numpy(np.float64)
    cited = np.empty(0, np.intp) if comparables is None else comparables["sale_row"].to_numpy()
    view = _view(x, y, value, market, cited)
    land = market.land(market.area_around(view))

    unit = market.unit(style)
    is_few = np.isfinite(value).sum() < _FEW_HOMES
    scale = style.scale(np.append(value, market.prices) if is_few else value, unit, colours.EMBERS)
    is_refused = np.isnan(value) & np.isfinite(x)
    marks = {"refused": "Not valued"} if is_refused.any() else {}
    legends = [Legend("Estimated value", scale, marks | {"land": "Area with sales"})]
    shown = np.union1d(market.backdrop(view), cited)
    outline = Shapes.of(land)
    data: dict[str, Any] = {
        "scale": scale.to_data(),
        "level": f"{100 * valued.level:g}%",
        "land": outline.to_data(),
        "sales": _sales_data(market, shown, cited),
    }

    image = None
    if len(rows) > MOST_AS_POINTS:
        image, refused = _as_image(x, y, value, view)
        data |= {"image": image.to_data(), "refused": positions(*refused)}
    else:
        refused = x[is_refused], y[is_refused]
        data["homes"] = _homes_data(rows, x, y, scale)
    if comparables is not None:
        data["comparables"] = _comparables_data(comparables, shown, len(rows))

    notes = _notes(x, y, view, has_comparables=comparables is not None)
    n_cells = int(np.clip(len(rows) // 2, *_TYPICAL_CELLS))
    typical = market.typical_values(land, _common_date(rows, as_of), n_cells)
    if typical:
        typical_scale = style.scale(typical.under(market.x, market.y), unit, colours.TEALS)
        legends.append(Legend("Value of one typical home", typical_scale))
        data["typical"] = {"scale": typical_scale.to_data(), "surface": typical.to_data()}
        notes.append(market.describe_typical())

    text = {
        "title": style.title or f"What {counted(len(rows), 'home')} would sell for",
        "subtitle": _subtitle(value, unit, market),
        "legends": legends,
        "notes": notes,
        "searchable": image is None,
        "hint": "Select a home to see its range" + (" and comparables." if len(cited) else "."),
    }
    dots = None if image else (x, y, value)
    sales = market.x[shown], market.y[shown]
    picture = _Picture(text, style.source, view, outline, sales, dots, image, refused, typical)
    return Page(
        "values",
        view=view,
        style=style,
        text=text,
        data=data,
        scripts=["comparables.js", "values.js"],
        draw_picture=picture.draw,
    )


def _view(x: Floats, y: Floats, value: Floats, market: Market, cited: NDArray[np.intp]) -> Box:
    """Centred on the homes among the sales; with few of them, wide enough for their comparables."""
    wanted = np.isfinite(value) | Box.around(market.x, market.y).holds(x, y)
    if not wanted.any():
        return market.view_with(x, y).at_least(_LEAST_VIEW_M)
    view = Box.around_most(x[wanted], y[wanted])
    if len(cited) and wanted.sum() < _FEW_HOMES:
        reach = np.abs(np.column_stack([market.x[cited], market.y[cited]]) - view.centre)
        view = view.at_least(2 * np.quantile(reach.max(axis=1), 0.8))
    return view.at_least(_LEAST_VIEW_M)


def _common_date(rows: pd.DataFrame, as_of: Any) -> Any:
    dates = rows["as_of"].dropna().unique() if "as_of" in rows else []
    return dates[0] if len(dates) == 1 else as_of


def _subtitle(value: Floats, unit: Unit, market: Market) -> str:
    known = value[np.isfinite(value)]
    parts = [f"Estimated from {market.describe()}."]
    if len(known) > 1:
        parts.append(f"The median is {unit.text(float(np.median(known)))}.")
    if len(known) < len(value):
        parts.append(f"{counted(len(value) - len(known), 'home')} could not be valued.")
    return " ".join(parts)


def _notes(x: Floats, y: Floats, view: Box, *, has_comparables: bool) -> list[str]:
    notes = []
    if len(x) > MOST_AS_POINTS:
        notes.append(
            f"With more than {MOST_AS_POINTS:,} homes, the map is an image of their average "
            "value: single homes and comparables are left out."
        )
    elif not has_comparables:
        why = f"With more than {MOST_WITH_COMPARABLES:,} homes, comparables"
        notes.append(f"{why if len(x) > MOST_WITH_COMPARABLES else 'Comparables'} are left out.")
    if unplaced := int(np.isnan(x).sum()):
        notes.append(f"Not drawn: {counted(unplaced, 'home')} with no location.")
    if strays := int((~view.holds(x, y)).sum()) - unplaced:
        fate = "Not drawn" if len(x) > MOST_AS_POINTS else "May be out of view"
        notes.append(f"{fate}: {counted(strays, 'outlying home')}.")
    return notes


def _homes_data(rows: pd.DataFrame, x: Floats, y: Floats, scale: Scale) -> dict[str, Any]:
    return {
        **positions(x, y),
        **{name: packing.floating(rows[name]) for name in ("value", "low", "high")},
        "classes": packing.fixed(scale.classes_of(rows["value"])),
        "day": packing.fixed(_days(rows["as_of"])),
        "names": packing.texts(rows["name"]),
        "ids": packing.texts(rows["id"]),
        "reasons": packing.texts(rows["reason"].fillna("")),
    }


def _sales_data(market: Market, shown: NDArray[np.intp], cited: NDArray[np.intp]) -> dict[str, Any]:
    """Where the `shown` sales are. Only comparables carry a price, a date and a name."""
    is_cited = np.isin(shown, cited)
    names = np.full(len(shown), "", dtype=object)
    names[is_cited] = market.names(shown[is_cited])
    return {
        **positions(market.x[shown], market.y[shown]),
        "names": packing.texts(names),
        "price": packing.floating(np.where(is_cited, market.prices[shown], np.nan)),
        "day": packing.fixed(np.where(is_cited, _days(market.dates.iloc[shown]), np.nan)),
    }


def _comparables_data(table: pd.DataFrame, shown: NDArray[np.intp], n_homes: int) -> dict[str, Any]:
    return {
        "ends": packing.fixed(np.cumsum(np.bincount(table["subject_row"], minlength=n_homes))),
        "sale": packing.fixed(np.searchsorted(shown, table["sale_row"])),
        "logFactors": [packing.fixed(np.log(table[name]), 1e-4) for name in FACTORS],
        "adjusted": packing.floating(table["adjusted_price"]),
        "weight": packing.fixed(table["weight"], 1e-3),
    }


def _days(dates: pd.Series) -> Floats:
    """Whole days since 1970, NaN for a gap."""
    return np.asarray((pd.to_datetime(dates) - pd.Timestamp(0)).dt.days, dtype=np.float64)


def _as_image(
    x: Floats, y: Floats, value: Floats, view: Box
) -> tuple[Surface, tuple[Floats, Floats]]:
    """The geometric mean value in each cell, and the cells whose homes were all refused."""
    grid = Grid.over(view, _IMAGE_CELLS)
    within = view.holds(x, y)
    cells, logs = grid.cells_of(x[within], y[within]), np.log(value[within])
    known, size = np.isfinite(logs), grid.rows * grid.columns
    counts = np.bincount(cells[known], minlength=size)
    means = np.bincount(cells[known], logs[known], size) / np.where(counts, counts, np.nan)
    refused = np.unique(cells[counts[cells] == 0])
    surface = Surface(grid, np.exp(means).reshape(grid.shape))
    return surface, grid.centres(*np.divmod(refused, grid.columns))


@dataclass(frozen=True)
class _Picture:
    text: dict[str, Any]
    source: str | None
    view: Box
    land: Shapes
    sales: tuple[Floats, Floats]
    dots: tuple[Floats, Floats, Floats] | None
    image: Surface | None
    refused: tuple[Floats, Floats]
    typical: Surface | None

    def draw(self, path: Path) -> None:
        from geoknn.maps.picture import slide

        legends, views = self.text["legends"], [self.view]
        if self.typical:
            area = self.typical.grid.box
            views.append(self.view if self.view.size > area.size / 4 else area)
        with slide(path, self.text, self.source) as sheet:
            panels = sheet.panels(0, [""] * len(views), views)
            for column, (panel, legend) in enumerate(zip(panels, legends, strict=True)):
                sheet.legend(0, column, legend)
                panel.land(self.land)
                panel.scale_bar()
            panels[0].sales(*self.sales)
            if self.image:
                panels[0].surface(self.image, legends[0].scale)
            if self.dots:
                x, y, value = (part[np.isfinite(self.dots[2])] for part in self.dots)
                panels[0].dots(x, y, legends[0].scale.colours_of(value))
                if len(value) < _FEW_HOMES:
                    panels[0].labels(x, y, [*map(legends[0].scale.unit.text, value)])
            panels[0].crosses(*self.refused)
            if self.typical:
                panels[1].surface(self.typical, legends[1].scale, self.land)
