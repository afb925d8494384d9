"""Maps as PNG slides, drawn with matplotlib: no browser is needed."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path as FilePath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from numpy.typing import NDArray
from scipy import ndimage

from geoknn.arrays import Floats
from geoknn.maps.colours import NO_FIGURE, Scale, round_step
from geoknn.maps.drawing import INK, QUIET, house_style
from geoknn.maps.layers import Legend, Shapes, Surface
from geoknn.maps.mercator import Box, ground_scale

# Lengths are in points, from the top left. One row of maps makes a slide of 1920 by 1080 pixels.
_WIDTH, _MARGIN, _GUTTER = 960, 32, 24
_HEADER, _ROW, _FOOTER = 78, 424, 38
_PIXELS_PER_POINT = 2
_LEGEND_WIDTH = 290
_MOST_NAMES = 12
_MOST_OUTLINED_DOTS = 6000
_HALO = patheffects.withStroke(linewidth=2, foreground=(1, 1, 1, 0.85))
_LABEL = {"ha": "center", "va": "center", "weight": "bold", "path_effects": [_HALO], "zorder": 5}
_MARKS: dict[str, dict[str, Any]] = {
    "blank": {"marker": "s", "color": NO_FIGURE, "markersize": 7},
    "land": {"marker": "s", "color": "#e4e1d9", "markersize": 7},
    "refused": {"marker": "x", "color": INK, "markersize": 5},
}


def dot_radius(count: int, side: float) -> float:
    """As Dots.radius in painting.js: dots shrink as they crowd a map of this `side`."""
    return min(max(0.2 * side / math.sqrt(max(count, 1)), 0.6), 5)


class Panel:
    """One map, in metres of the plane."""

    def __init__(self, axes: Axes, view: Box, width: float, height: float) -> None:
        self.axes, self.width, self.height = axes, width, height
        spans = (view.east - view.west) / width, (view.north - view.south) / height
        self.metres_per_point = 1.05 * max(spans)
        x, y = view.centre
        across, up = width * self.metres_per_point / 2, height * self.metres_per_point / 2
        self.box = Box(x - across, y - up, x + across, y + up)
        axes.set(xlim=self.box[::2], ylim=self.box[1::2], autoscale_on=False)
        axes.set_axis_off()

    def land(self, shapes: Shapes, colour: str = "#eceae4") -> None:
        self.axes.add_artist(PathPatch(_path(shapes), facecolor=colour, linewidth=0, zorder=0))

    def districts(self, shapes: Shapes, fills: NDArray[np.str_]) -> None:
        whole = _path(shapes)
        vertex_ends = np.append(0, shapes.ring_ends)[shapes.shape_ends]
        fill_of_vertex = np.repeat(fills, np.diff(vertex_ends, prepend=0))
        for fill in np.unique(fills):
            own = fill_of_vertex == fill
            part = Path(np.asarray(whole.vertices)[own], np.asarray(whole.codes)[own])
            self.axes.add_artist(PathPatch(part, color=fill, linewidth=0.2, zorder=1))

    def borders(self, shapes: Shapes, strength: float) -> None:
        """They fade as districts shrink, or they would hide the colours."""
        across = min(self.width, self.height) / math.sqrt(len(shapes.shape_ends))
        if across < 4:
            return
        white = (1, 1, 1, strength * min(1, across / 35))
        inner = {"edgecolors": [white], "linewidths": 0.6 if across > 40 else 0.35, "zorder": 2}
        outer = {"edgecolors": "#9a978f", "linewidths": 1.3, "zorder": 0}
        pens: list[dict[str, Any]] = [inner, outer]
        for pen in pens:
            lines = PathCollection([_path(shapes)], facecolors="none", joinstyle="round", **pen)
            self.axes.add_collection(lines, autolim=False)

    def surface(self, surface: Surface, scale: Scale, mask: Shapes | None = None) -> None:
        """Interpolated and cut to the `mask`; without one, cell by cell."""
        grid, box = surface.grid, self.box
        step = self.metres_per_point / _PIXELS_PER_POINT / 1.5
        rows = (grid.north - np.arange(box.north - step / 2, box.south, -step)) / grid.cell - 0.5
        columns = (np.arange(box.west + step / 2, box.east, step) - grid.west) / grid.cell - 0.5
        places = np.meshgrid(rows, columns, indexing="ij")
        values = ndimage.map_coordinates(
            surface.values, places, order=1 if mask else 0, cval=np.nan
        )
        palette = ListedColormap([*scale.colours, "none"])
        image = self.axes.imshow(
            palette(scale.classes_of(values), bytes=True),
            extent=(box.west, box.east, box.south, box.north),
            aspect="auto",
            interpolation="bilinear",
            zorder=1,
        )
        if mask:
            image.set_clip_path(_path(mask), self.axes.transData)

    def dots(self, x: Floats, y: Floats, fills: NDArray[np.str_]) -> None:
        shown = np.flatnonzero(self.box.holds(x, y))
        # In an order that is scattered, so that no colour is always on top, but not the rows' own.
        shown = shown[np.argsort(np.sin(x[shown] + 7 * y[shown]), kind="stable")]
        radius = dot_radius(len(shown), min(self.width, self.height))
        names, which = np.unique(fills[shown], return_inverse=True)
        self.axes.scatter(
            x[shown],
            y[shown],
            s=(2 * radius) ** 2,
            c=to_rgba_array(names.tolist())[which],
            edgecolors="white",
            linewidths=radius / 7 if len(shown) <= _MOST_OUTLINED_DOTS else 0,
            zorder=3,
        )

    def sales(self, x: Floats, y: Floats) -> None:
        if self.box.holds(x, y).sum() <= _MOST_OUTLINED_DOTS:
            self.axes.plot(x, y, "o", color="#b7b3a9", markersize=2, markeredgewidth=0, zorder=0.5)

    def crosses(self, x: Floats, y: Floats) -> None:
        for colour, width in (("white", 2.2), (INK, 0.9)):
            self.axes.plot(x, y, "x", color=colour, markersize=4, markeredgewidth=width, zorder=4)

    def places(self, places: pd.DataFrame) -> None:
        """Names in order of importance, as far as they stay well apart."""
        placed = np.empty((0, 3))
        for name, x, y in places.itertuples(index=False):
            left, top, half = x / self.metres_per_point, y / self.metres_per_point, 2.7 * len(name)
            beside = np.abs(placed[:, 0] - left) < placed[:, 2] + half + 26
            if len(placed) < _MOST_NAMES and not (beside & (abs(placed[:, 1] - top) < 42)).any():
                placed = np.vstack([placed, [left, top, half]])
                self.axes.text(x, y, name, _LABEL, size=7.5)

    def labels(self, x: Floats, y: Floats, texts: Sequence[str]) -> None:
        """A figure above each of a few dots."""
        for left, top, text in zip(x, y + 12 * self.metres_per_point, texts, strict=True):
            self.axes.text(left, top, text, _LABEL, size=9, clip_on=True)

    def scale_bar(self) -> None:
        ground_per_point = self.metres_per_point * ground_scale(self.box.centre[1])
        metres = round_step(80 * ground_per_point)
        end, tick = 0.003 + metres / ground_per_point / self.width, 3 / self.height
        place: dict[str, Any] = {"transform": self.axes.transAxes, "color": QUIET, "zorder": 6}
        corners = [0.003, 0.003, end, end], np.array([2, 1, 1, 2]) * tick
        self.axes.plot(*corners, linewidth=0.7, **place)
        label = f"{metres:g} m" if metres < 1000 else f"{metres / 1000:,g} km"
        self.axes.text(0.003, 3 * tick, label, size=8, **place)


class Sheet:
    """The slide: a title, rows of panels and a footer."""

    def __init__(self, rows: int) -> None:
        self.height = _HEADER + rows * _ROW + _FOOTER
        self.figure = Figure((_WIDTH / 72, self.height / 72), dpi=72 * _PIXELS_PER_POINT)
        self.paper = self.figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(self.height, 0))
        self.paper.set_axis_off()
        self.paper.set_zorder(1)
        self._columns = 1

    def write(self, left: float, top: float, text: str, width: float, **style: Any) -> None:
        """One line of text, set smaller if it would be wider than `width`."""
        line = self.paper.text(left, top, " ".join(text.split()), va="baseline", **style)
        used = line.get_window_extent().width / _PIXELS_PER_POINT
        line.set_fontsize(style["size"] * min(1, width / max(used, 1)))

    def panels(self, row: int, headings: Sequence[str], views: Sequence[Box]) -> list[Panel]:
        """Maps side by side. Under an empty heading there is room for the panel's legend."""
        self._columns = len(views)
        top = _HEADER + row * _ROW
        panels = []
        for column, (heading, view) in enumerate(zip(headings, views, strict=True)):
            left, width = self._column(column)
            self.paper.plot([left, left + width], [top, top], color=INK, linewidth=0.6)
            self.write(left, top + 14, heading, width, size=10.5, weight="bold")
            height = _ROW - (20 if all(headings) else 46)
            bottom = 1 - (top + _ROW) / self.height
            place = (left / _WIDTH, bottom, width / _WIDTH, height / self.height)
            panels.append(Panel(self.figure.add_axes(place), view, width, height))
        return panels

    def legend(self, row: int, column: int, legend: Legend, *, above: bool = False) -> None:
        """At the head of a panel, or `above` it, beside the title."""
        left, room = self._column(column)
        top = _HEADER + row * _ROW + (-46 if above else 14)
        width = _LEGEND_WIDTH
        if above:
            left += room - width - (66 if legend.marks else 0)
        self.write(left, top, legend.caption, width, size=9.5 if above else 10.5, weight="bold")
        scale = legend.scale
        step, gap = width / len(scale.colours), -0.5 if scale.is_continuous else 0.8
        for i, colour in enumerate(scale.colours):
            swatch = Rectangle((left + i * step, top + 6), step - gap, 8, color=colour, linewidth=0)
            self.paper.add_artist(swatch)
        for place, text in scale.ticks:
            room = width / max(len(scale.ticks) + 1, 2) - 3
            self.write(left + place * width, top + 25, text, room, size=8.5, ha="center")
        for i, (mark, text) in enumerate(legend.marks.items()):
            self.paper.plot(left + width + 18, top + 10 + 12 * i, **_MARKS[mark])
            self.write(left + width + 26, top + 13 + 12 * i, text, 100, size=8.5)

    def _column(self, column: int) -> tuple[float, float]:
        width = (_WIDTH - 2 * _MARGIN + _GUTTER) / self._columns - _GUTTER
        return _MARGIN + column * (width + _GUTTER), width


@contextmanager
def slide(
    path: FilePath,
    text: dict[str, Any],
    source: str | None,
    *,
    rows: int = 1,
    legend: Legend | None = None,
) -> Iterator[Sheet]:
    """A sheet with the title, subtitle and notes of `text`, saved to `path` once it is drawn on.

    A `legend` that holds for all panels stands beside the title.
    """
    with house_style():
        sheet = Sheet(rows)
        room = _WIDTH - 2 * _MARGIN - (_LEGEND_WIDTH + 90 if legend else 0)
        headline = {"size": 22, "weight": "bold", "family": ["serif", "DejaVu Sans"]}
        sheet.write(_MARGIN, 42, text["title"], room, **headline)
        sheet.write(_MARGIN, 61, text["subtitle"], room, size=11.5, color=QUIET)
        if legend:
            sheet.legend(0, 0, legend, above=True)
        notes = " ".join([*text["notes"], f"Source: {source}" if source else ""])
        for i, line in enumerate(textwrap.wrap(notes, max(215, len(notes) // 2 + 20))):
            top = sheet.height - _FOOTER + 16 + 11 * i
            sheet.write(_MARGIN, top, line, _WIDTH - 2 * _MARGIN, size=8.5, color=QUIET)
        yield sheet
        sheet.figure.savefig(path, format="png", metadata={"Title": text["title"]})


def _path(shapes: Shapes) -> Path:
    codes = np.full(len(shapes.x), Path.LINETO)
    codes[np.append(0, shapes.ring_ends)[:-1]] = Path.MOVETO
    codes[shapes.ring_ends - 1] = Path.CLOSEPOLY
    return Path(np.column_stack([shapes.x, shapes.y]), codes)
