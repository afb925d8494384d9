"""A picture's layout: the headline, legends, a grid of panels and the notes.

Lengths are in points from the top left, as on a slide of 960 by 540. On other paper they are all
multiplied by one `zoom`, which never makes the type too small to print.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D

from geoknn.errors import InputError
from geoknn.maps.colours import HATCH, NO_FIGURE
from geoknn.maps.drawing import INK, QUIET, RULE
from geoknn.maps.layers import Legend
from geoknn.maps.mercator import Box
from geoknn.maps.overlays import Overlay
from geoknn.maps.pictures import insets
from geoknn.maps.pictures.fonts import Fonts, text_width, wrapped
from geoknn.maps.pictures.frame import FADING, HATCHING, Frame
from geoknn.maps.pictures.paper import Block, Panel, Paper
from geoknn.maps.pictures.projection import Projection

_SLIDE_WIDTH, _SLIDE_HEIGHT, _SLIDE_ROW = 960, 540, 424
_PANELS_PER_SLIDE = 10
_LEAST_ZOOM = 0.8  # the smallest type is then 6 points
_GUTTER, _HEADING, _LINE = 18, 20, 1.25
_RAMP_WIDTH, _KEY_HEIGHT = 290, 13
_LEAST_PANEL = 30


@dataclass(frozen=True)
class Content:
    """Everything that a picture shows."""

    title: str
    subtitle: str
    notes: str
    blocks: list[Block]
    towns: pd.DataFrame
    overlays: list[Overlay]

    def texts(self) -> Iterator[str]:
        yield from (self.title, self.subtitle, self.notes, "0123456789 km")
        yield from self.towns["name"][self.towns["own"]]
        for block in self.blocks:
            yield from (panel.heading for group in block.panels for panel in group)
            yield from (text for _, text in block.legend.scale.ticks)
            yield from (
                block.legend.caption,
                *block.legend.marks.values(),
                *block.legend.categories,
            )


class Sheet:
    """Lays out `content` on `paper`, as `figure`."""

    def __init__(self, content: Content, paper: Paper) -> None:
        self.content, self.paper = content, paper
        self.fonts = Fonts.covering(content.texts(), paper.font)
        area = paper.width * (paper.height or paper.width * _SLIDE_HEIGHT / _SLIDE_WIDTH)
        self.zoom = max(_LEAST_ZOOM, math.sqrt(area / _SLIDE_WIDTH / _SLIDE_HEIGHT))
        self.width = paper.width / self.zoom
        self.figure = Figure(dpi=paper.dpi, facecolor="white")
        self._to_inches = Affine2D()
        self._on_sheet = self._to_inches + self.figure.dpi_scale_trans
        self._projections: dict[int, list[Projection]] = {}

        margin = self.width / 30
        room = self.width - 2 * margin
        top = self._header(margin, 0.7 * margin, room)
        note_style = self.fonts.style(8.5)
        notes = wrapped(content.notes, note_style, room)
        foot = 8 + _LINE * note_style["size"] * len(notes) + 0.45 * margin
        height = self._height(room, top + foot)
        self._to_inches.scale(1, -1).translate(0, height).scale(self.zoom / 72)
        # A thousandth of a pixel, lest rounding down lose a whole one.
        self.figure.set_size_inches(
            np.array([self.width, height]) * self.zoom / 72 + 1e-3 / paper.dpi
        )
        self._blocks(margin, top, room, height - top - foot)
        self._lines(notes, margin, height - foot + 8, note_style, QUIET)

    def _header(self, left: float, top: float, room: float) -> float:
        """Write the headline, and a legend that holds for all panels. Return where they end."""
        (first, *others), is_wide = self.content.blocks, room > 700
        ends, beside = [], 0.0
        if is_wide and not others:
            widths = [width for _, _, width in self._keys(first.legend)]
            is_short = len(widths) <= 2 and max(widths, default=0) < _RAMP_WIDTH / 3
            beside = _RAMP_WIDTH + max(widths, default=0) * is_short
            ends.append(self._legend(first.legend, left + room - beside, top, beside))
        width = room - beside - _GUTTER * bool(beside)
        headline = self.fonts.style(
            22 if is_wide else 17 if room > 400 else 15, "bold", headline=True
        )
        top = self._lines(
            wrapped(self.content.title, headline, width), left, top - 3, headline, INK
        )
        style = self.fonts.style(11.5 if is_wide else 10)
        top = self._lines(wrapped(self.content.subtitle, style, width), left, top + 1, style, QUIET)
        if not (is_wide or others):
            top = self._legend(first.legend, left, top + 7, room) - 6
        return max([top, *ends]) + 10

    def _height(self, room: float, text_height: float) -> float:
        if self.paper.height:
            return self.paper.height / self.zoom
        counts = [sum(map(len, block.panels)) for block in self.content.blocks]
        if self.paper.is_slide:
            rows = math.ceil(
                sum(max(2 * (n > 1), 1, n / _PANELS_PER_SLIDE * 2) for n in counts) / 2
            )
            return _SLIDE_HEIGHT + _SLIDE_ROW * (rows - 1)
        # As tall as the maps need, when they are as large as a page of this width allows.
        tallest = room * (1.1 if room > 400 else 2.2) * max(1, len(counts) / 2)
        heights = np.linspace(tallest / 8, tallest, 60)
        scales = np.array([self._grid(room, height)[0] for height in heights])
        return text_height + float(heights[np.argmax(scales >= 0.97 * scales.max())])

    def _grid(
        self, width: float, height: float
    ) -> tuple[float, list[tuple[Box, list[list[Panel]]]]]:
        """Choose the arrangement with the largest maps. Return their size and each block's rows."""
        blocks, options = self.content.blocks, []
        for columns in range(len(blocks), 0, -1):
            across = _share(width, columns)
            down = _share(height, math.ceil(len(blocks) / columns))
            sizes, placed, legend = [], [], self._legend_height(across)
            for i, block in enumerate(blocks):
                size, rows = max(
                    (
                        (self._map_size(rows, across, down - legend), rows)
                        for rows in _tables(block)
                    ),
                    key=lambda option: option[0],
                )
                left, top = i % columns * (across + _GUTTER), i // columns * (down + _GUTTER)
                sizes.append(size)
                placed.append((Box(left, top, left + across, top + down), rows))
            options.append((min(sizes), placed))
        return max(options, key=lambda option: option[0])

    def _map_size(self, rows: list[list[Panel]], width: float, height: float) -> float:
        extent = self._projected(rows[0][0])[0].extent
        sides = np.maximum(np.subtract(extent[2:], extent[:2]) / extent.size, 0.2)
        room = _share(width, len(rows[0])), _share(height, len(rows), _GUTTER / 3)
        return float((np.subtract(room, (0, _HEADING * bool(rows[0][0].heading))) / sides).min())

    def _blocks(self, left: float, top: float, width: float, height: float) -> None:
        size, placed = self._grid(width, height)
        if size < _LEAST_PANEL:
            raise InputError(
                "The text leaves no room for the maps. Give a larger `size=`, or its width alone."
            )
        for block, (box, rows) in zip(self.content.blocks, placed, strict=True):
            start = top + box.south
            if len(placed) > 1:
                self._rule(left + box.west, start, box.east - box.west, INK)
                self._legend(block.legend, left + box.west, start + 4, box.east - box.west)
                start += self._legend_height(box.east - box.west)
            across = _share(box.east - box.west, len(rows[0]))
            down = _share(top + box.north - start, len(rows), _GUTTER / 3)
            for i, row in enumerate(rows):
                for k, panel in enumerate(row):
                    x, y = (
                        left + box.west + k * (across + _GUTTER),
                        start + i * (down + _GUTTER / 3),
                    )
                    if panel.heading:
                        self._rule(x, y, across, RULE if len(placed) > 1 else INK)
                        self._fit(panel.heading, x, y + 14, across, self.fonts.style(10.5, "bold"))
                    gap = _HEADING * bool(panel.heading)
                    is_corner = i == len(rows) - 1 and k == 0
                    self._panel(panel, x, y + down, across, down - gap, has_bar=is_corner)

    def _projected(self, panel: Panel) -> list[Projection]:
        if id(panel.regions) not in self._projections:
            margin = 0.03 if panel.regions[1:] else 1
            self._projections[id(panel.regions)] = [
                Projection(region, None if i else self.paper.crs, margin)
                for i, region in enumerate(panel.regions)
            ]
        return self._projections[id(panel.regions)]

    def _panel(
        self,
        panel: Panel,
        left: float,
        bottom: float,
        width: float,
        height: float,
        *,
        has_bar: bool,
    ) -> None:
        projections = self._projected(panel)
        to_figure = self._on_sheet + self.figure.transFigure.inverted()
        places = insets.arrange(projections, width, height)
        for i, (projection, (place, shown)) in enumerate(zip(projections, places, strict=True)):
            x, y = left + place.west, bottom - place.south
            across, up = place.east - place.west, place.north - place.south
            start, end = to_figure.transform([(x, y), (x + across, y - up)])
            axes = self.figure.add_axes((*start, *(end - start)))
            frame = Frame(axes, projection, shown, across, self.fonts, self.zoom)
            panel.draw(frame)
            for overlay in self.content.overlays:
                frame.overlay(overlay)
            frame.towns(self.content.towns)
            if i:
                self._box(x, y - up, across, up, fill=False, edgecolor=RULE, linewidth=0.6)
            elif has_bar:
                frame.scale_bar(on_right=len(projections) > 1)

    def _legend(
        self, legend: Legend, left: float, top: float, room: float, *, draw: bool = True
    ) -> float:
        """Draw the caption, the ramp and then the keys, in rows that fit. Return the end."""
        bold, small = self.fonts.style(9.5, "bold"), self.fonts.style(8.5)
        caption, width = wrapped(legend.caption, bold, room), min(room, _RAMP_WIDTH)
        ramp_top = top + _LINE * bold["size"] * len(caption) + 3
        if draw:
            self._lines(caption, left, top, bold, INK)
            self._ramp(legend, left, ramp_top, width, small)
        keys = self._keys(legend)
        is_beside = len(keys) <= 2 and all(needed <= room - width + 0.1 for _, _, needed in keys)
        x, y = (left + width + 12, ramp_top) if is_beside else (left, ramp_top + 25)
        for i, (mark, text, needed) in enumerate(keys):
            if i and (is_beside or x + needed - 12 > left + room):
                x, y = left + (width + 12) * is_beside, y + _KEY_HEIGHT
            if draw:
                self._key(mark, x, y, legend)
                self._fit(text, x + 12, y + 7, left + room - x - 12, small)
            x += needed
        return max(ramp_top + 24, y + _KEY_HEIGHT if keys else 0)

    def _keys(self, legend: Legend) -> list[tuple[str, str, float]]:
        """Return each key's mark or colour, its text, and the width that it needs."""
        keys = [*((c, name) for name, c in legend.categories.items()), *legend.marks.items()]
        return [(mark, text, text_width(text, self.fonts.style(8.5)) + 24) for mark, text in keys]

    def _legend_height(self, room: float) -> float:
        """Return the height that each block gives its legend, so that their maps line up."""
        legends = [block.legend for block in self.content.blocks]
        heights = (self._legend(legend, 0, 4, room, draw=False) for legend in legends)
        return max(heights) if legends[1:] else 0

    def _ramp(self, legend: Legend, left: float, top: float, width: float, style: dict) -> None:
        scale = legend.scale
        step, gap = width / len(scale.colours), -0.5 if scale.is_continuous else 0.8
        for i, colour in enumerate(scale.colours):
            self._box(left + i * step, top, step - gap, 8, facecolor=colour, linewidth=0)
        end = -math.inf
        for place, text in scale.ticks:
            half = text_width(text, style) / 2
            if place * width - half > end:
                self._text(text, left + place * width, top + 18.5, style, INK, ha="center")
                end = place * width + half + 3

    def _key(self, mark: str, left: float, top: float, legend: Legend) -> None:
        """Draw a kind of mark, or a square of the colour `mark`."""
        if marker := {"refused": "x", "missed": "o"}.get(mark):
            pen = {"markersize": 5 * self.zoom, "markeredgewidth": 0.8 * self.zoom}
            self._line([left + 4], [top + 4], marker=marker, color=INK, fillstyle="none", **pen)
            return
        darkest = legend.scale.colours[-1]
        fill = {"blank": NO_FIGURE, "land": "#e4e1d9", "faded": darkest}.get(mark, mark)
        hatch = HATCHING if mark == "blank" else None
        self._box(left, top, 8, 8, facecolor=fill, edgecolor=HATCH, hatch=hatch, linewidth=0)
        if mark == "faded":
            self._box(left, top, 8, 8, facecolor=FADING, linewidth=0)

    def _lines(
        self, lines: Sequence[str], left: float, top: float, style: dict, colour: str
    ) -> float:
        for i, line in enumerate(lines):
            self._text(line, left, top + style["size"] * (_LINE * i + 0.95), style, colour)
        return top + _LINE * style["size"] * len(lines)

    def _fit(self, text: str, left: float, baseline: float, room: float, style: dict) -> None:
        """Write one line, smaller if it would be wider than `room`."""
        size = style["size"] * min(1, room / max(text_width(text, style), 1))
        self._text(text, left, baseline, style | {"size": size}, INK)

    def _text(self, text: str, x: float, y: float, style: dict, colour: str, **place: Any) -> None:
        font = style | {"size": style["size"] * self.zoom, "parse_math": False}
        self.figure.text(x, y, text, font, color=colour, transform=self._on_sheet, **place)

    def _rule(self, left: float, top: float, width: float, colour: str) -> None:
        self._line([left, left + width], [top, top], color=colour, linewidth=0.6 * self.zoom)

    def _line(self, x: list[float], y: list[float], **pen: Any) -> None:
        self.figure.add_artist(Line2D(x, y, transform=self._on_sheet, **pen))

    def _box(self, left: float, top: float, width: float, height: float, **pen: Any) -> None:
        self.figure.add_artist(
            Rectangle((left, top), width, height, transform=self._on_sheet, **pen)
        )


def _share(length: float, parts: int, gutter: float = _GUTTER) -> float:
    return (length + gutter) / parts - gutter


def _tables(block: Block) -> Iterator[list[list[Panel]]]:
    """List the ways to set panels in rows. Those of one variable go side by side, or stacked."""
    groups = block.panels
    for per_row, is_stacked in product(range(len(groups), 0, -1), (False, True)):
        rows: list[list[Panel]] = []
        for start in range(0, len(groups), per_row):
            some = groups[start : start + per_row]
            beside = [[panel for group in some for panel in group]]
            rows += map(list, zip(*some, strict=True)) if is_stacked else beside
        yield rows
