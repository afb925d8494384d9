"""The published figures and the smoothed surface, side by side."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geoknn.arrays import Floats
from geoknn.errors import InputError, LimitError
from geoknn.maps import colours, packing
from geoknn.maps.layers import Legend, Shapes, Surface, footprint, positions
from geoknn.maps.mercator import Box, Grid, Plane
from geoknn.maps.names import Label, Naming
from geoknn.maps.page import Page
from geoknn.maps.style import Style, StyleOptions
from geoknn.maps.units import Unit, counted

if TYPE_CHECKING:
    from geoknn.smoothing.smoother import Smoother
    from geoknn.smoothing.variables import Variable

MOST_CELLS = 4_000
_MOST_PLACES = 2_000


def smoothing(
    smoother: "Smoother",
    *,
    label: Label = None,
    cells: int = 1000,
    **options: Unpack[StyleOptions],
) -> Page:
    """Map a fitted smoother: its districts' figures beside its surface, on one colour scale.

    Args:
        smoother: Fitted on one or several variables.
        label: The column that names the districts; by default, the likeliest one.
        cells: The number of cells along the surface's longer side.
        options: Title, unit, classification, palette and basemap; see `StyleOptions`.

    Returns:
        A `folium.Map`. Layers that are added to it are drawn over the smoothed side.
    """
    style = Style(**options)
    _check(smoother, cells)
    districts = smoother.districts_
    on_points = not smoother.has_polygons_
    noun = "point" if on_points else "district"
    names, codes = Naming.of_districts(districts, label).apply(districts, noun.title())
    geometry, shift = _projected(np.array(districts.geometry.array, dtype=object))
    x, y = shapely.bounds(shapely.point_on_surface(geometry))[:, :2].T
    if on_points:
        geometry = footprint(x, y, Box.around(x, y), joined=0.96)
    shapes = Shapes.of(geometry)
    view = Box.around(shapes.x, shapes.y)

    raster = smoother.surface(size=cells, crs=3857)
    west, _, _, north = raster.bounds
    grid = Grid(west + shift, north, raster.transform.a, *raster.bands.shape[:0:-1])
    legends, figures, surfaces, variables = [], [], [], []
    for variable, band in zip(smoother.variables_, raster.bands, strict=True):
        is_count = variable.kind == "count"
        figure = (
            np.where(variable.filled, np.nan, variable.level) if is_count else variable.published
        )
        surface = Surface(grid, band).marked(x, y, variable.level).spread()
        legend = _legend(variable, figure, style, is_alone=len(raster.bands) == 1)
        variables.append(
            {
                "scale": legend.scale.to_data(),
                "figures": packing.floating(figure),
                "classes": packing.fixed(legend.scale.classes_of(figure)),
                "counts": packing.floating(variable.published) if is_count else None,
                "surface": surface.to_data(),
            }
        )
        legends.append(legend)
        figures.append(figure)
        surfaces.append(surface)

    places = _places(names, x, y, smoother.variables_[0].population)
    text = {
        "title": style.title or _default_title([legend.heading for legend in legends]),
        "subtitle": f"{counted(len(districts), noun)}, as published and smoothed",
        "panels": [f"By {noun}", "Smoothed"],
        "legends": legends,
        "notes": _notes(smoother, noun),
    }
    data = {
        "shapes": shapes.to_data(),
        "points": positions(x, y) if on_points else None,
        "names": packing.texts(names),
        "codes": packing.texts(codes),
        "places": places.to_dict("list"),
        "variables": variables,
    }
    points = (x, y) if on_points else None
    return Page(
        "smoothing",
        view=view,
        style=style,
        text=text,
        data=data,
        scripts=["smoothing.js"],
        draw_picture=partial(_draw, text, style, view, shapes, points, places, figures, surfaces),
        zoom_animation=False,
    )


def _check(smoother: Any, cells: int) -> None:
    if not hasattr(smoother, "districts_"):
        raise InputError(
            "A smoothing map needs a fitted Smoother, such as gk.Smoother().fit(districts, "
            f"values); got {type(smoother).__name__} that is not one."
        )
    if cells > MOST_CELLS:
        raise LimitError(f"A map has at most {MOST_CELLS:,} cells along a side; got {cells:,}.")


def _projected(geometry: NDArray[np.object_]) -> tuple[NDArray[np.object_], float]:
    """The districts in the plane, and how far that moved them from longitudes past 180."""
    west, _, east, _ = shapely.total_bounds(geometry)
    middle = (west + east) / 2
    plane = Plane(middle - 360 * (middle > 180))
    projected = shapely.transform(
        geometry, lambda xy: np.column_stack(plane.project(xy[:, 1], xy[:, 0]))
    )
    return projected, float(plane.project(0, middle)[0] - Plane(middle).project(0, middle)[0])


def _legend(variable: "Variable", figures: Floats, style: Style, *, is_alone: bool) -> Legend:
    symbol = style.unit_of(variable.name)
    if variable.kind == "count":
        symbol = "per km²"
    elif variable.is_share and not is_alone and isinstance(style.unit, str):
        symbol = "%"  # one unit for several variables is meant for the others
    unit = Unit.of(figures, variable.name, symbol, is_ratio=variable.kind == "rate")
    marks = {"blank": "No figure"} if np.isnan(figures).any() else {}
    return Legend(variable.name, style.scale(figures, unit, colours.TEALS), marks)


def _default_title(names: list[str]) -> str:
    return (
        " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more figures"
    )


def _notes(smoother: "Smoother", noun: str) -> list[str]:
    how = "keep each district's average" if smoother.preserves_means_ else "average nearby figures"
    notes = [f"Smoothed values are estimates that {how}."]
    if any(variable.filled.any() for variable in smoother.variables_):
        notes.append(f"Where a {noun} has no figure, they come from its neighbours.")
    return notes


def _places(names: list[str], x: Floats, y: Floats, people: Floats) -> pd.DataFrame:
    """Names to print on the map, most people first. 'Halles 1' and 'Halles 2' are one place."""
    stems = pd.Series(names, dtype="string").str.replace(r"\s+\d+$", "", regex=True)
    rows = pd.DataFrame({"names": stems, "x": x, "y": y, "people": people}).dropna()
    rows = rows[~rows["names"].isin(["District", "Point"])]  # those that had no name
    rows = rows[~rows["names"].str.contains(r"\d") & rows["names"].str.len().between(2, 28)]
    if rows["names"].nunique() < 5 or len(rows) < len(names) / 2:
        return rows.iloc[:0, :3]
    groups = rows.groupby("names")
    rows = rows.assign(
        people=groups["people"].transform("sum"),
        off_centre=((rows[["x", "y"]] - groups[["x", "y"]].transform("mean")) ** 2).sum(axis=1),
    )
    ranked = rows.sort_values(["people", "names", "off_centre"], ascending=[False, True, True])
    return ranked.drop_duplicates("names").iloc[:_MOST_PLACES, :3].round()


def _draw(
    text: dict[str, Any],
    style: Style,
    view: Box,
    shapes: Shapes,
    points: tuple[Floats, Floats] | None,
    places: pd.DataFrame,
    figures: list[Floats],
    surfaces: list[Surface],
    path: Path,
) -> None:
    from geoknn.maps.picture import slide

    shared = text["legends"][0] if len(figures) == 1 else None
    with slide(path, text, style.source, rows=len(figures), legend=shared) as sheet:
        for row, legend in enumerate(text["legends"]):
            headings = text["panels"] if shared else ["", text["panels"][1]]
            flat, smooth = sheet.panels(row, headings, [view, view])
            if not shared:
                sheet.legend(row, 0, legend)
            fills = legend.scale.colours_of(figures[row])
            smooth.surface(surfaces[row], legend.scale, shapes)
            if points:
                for panel in (flat, smooth):
                    panel.land(shapes, "#cfccc4")  # dark enough to show the palest dots
                flat.dots(*points, fills)
            else:
                flat.districts(shapes, fills)
                flat.borders(shapes, 0.85)
                smooth.borders(shapes, 0.35)
            flat.places(places)
            flat.scale_bar()
