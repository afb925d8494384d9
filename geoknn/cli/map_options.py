"""The options of maps and reports. This module imports nothing heavy."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from geoknn.cli.options import MAPS, Flag

Text = Annotated[str | None, Parameter(metavar="TEXT")]
TextByColumn = Annotated[tuple[str, ...], Parameter(metavar="[COL=]TEXT", show_default=False)]
Panels = Annotated[
    tuple[str, ...], Parameter(metavar="NAME...", consume_multiple=1, show_default=False)
]


@Parameter(name="*", group=MAPS)
@dataclass(frozen=True, kw_only=True)
class Style:
    title: Text = None
    "Title above the map."
    source: Text = None
    "Credit line below the map."
    unit: TextByColumn = ()
    "Unit of the figures, such as $, € or %. Repeat it as COL=TEXT for several variables."
    classification: Annotated[str | None, Parameter(metavar="NAME", allow_leading_hyphen=True)] = (
        None
    )
    "auto (the default), quantiles, equal, jenks, continuous, or breaks such as 10,20,50."
    classes: Annotated[int | None, Parameter(metavar="N")] = None
    "Number of colour classes."
    palette: Annotated[str | None, Parameter(metavar="NAME")] = None
    "A matplotlib colormap, or colours such as '#fee,#900'."
    overlay: Annotated[tuple[str, ...], Parameter(metavar="[KIND=]FILE", show_default=False)] = ()
    "Draw this file's shapes over the map, as water, roads, boundaries or places. Repeat for more."
    no_towns: Flag = False
    "Leave out the names of towns."
    tiles: Annotated[list[str] | None, Parameter(metavar="[NAME]", consume_multiple=(0, 1))] = None
    "Put an online basemap under a page: OpenTopoMap, a provider's name, or a URL with {z}/{x}/{y}."

    def keywords(self) -> dict[str, Any]:
        """Return these options as the functions of `geoknn.maps` take them."""
        given = {name: value for name, value in asdict(self).items() if name != "no_towns"}
        return given | {
            "towns": not self.no_towns,
            "unit": _by_column(self.unit),
            "overlay": [{kind: path} if kind else path for kind, path in self._overlays()],
            "tiles": None if self.tiles is None else next(iter(self.tiles), True),
        }

    def _overlays(self) -> list[tuple[str, Path]]:
        splits = [(text, *text.partition("=")[::2]) for text in self.overlay]
        return [
            (kind, Path(path)) if path and not Path(text).exists() else ("", Path(text))
            for text, kind, path in splits
        ]


@Parameter(name="*", group=MAPS)
@dataclass(frozen=True, kw_only=True)
class _MapStyle(Style):
    subtitle: Text = None
    "The line under the title."
    legend: TextByColumn = ()
    "The words of the legend. Repeat it as COL=TEXT to name several variables."
    size: Annotated[str | None, Parameter(metavar="WxH")] = None
    "Size of a picture, such as 180x120mm, 7x5in, 1600x900 in pixels, or a width alone."
    dpi: Annotated[float | None, Parameter(metavar="N")] = None
    "Pixels per inch of a picture. By default 300 for a size on paper."
    projection: Annotated[str | None, Parameter(metavar="CRS")] = None
    "Projection of a picture, such as EPSG:5070. By default, one that suits the area."
    font: Annotated[str | None, Parameter(metavar="NAME|FILE")] = None
    "Font of a picture."

    def keywords(self) -> dict[str, Any]:
        given = super().keywords()
        return given | {"legend": _by_column(self.legend), "panels": given["panels"] or None}


@Parameter(name="*", group=MAPS)
@dataclass(frozen=True, kw_only=True)
class MapStyle(_MapStyle):
    panels: Panels = ()
    "Draw only this panel of a picture: homes or typical."


@Parameter(name="*", group=MAPS)
@dataclass(frozen=True, kw_only=True)
class SmoothingMapStyle(_MapStyle):
    panels: Panels = ()
    "Draw only these panels: districts, smoothed, or at for the polygons of --at."
    winner: Flag = False
    "Colour each place by the largest of the shares."
    shared_scale: Annotated[bool | None, Parameter(negative="--no-shared-scale")] = None
    "Give the variables one colour scale, or each its own. By default, one for each unit."
    fade: Annotated[list[float] | None, Parameter(metavar="[WIDTH]", consume_multiple=(0, 1))] = (
        None
    )
    "Fade uncertain places, or those whose 80% range is wider than WIDTH."

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"fade": self.fade is not None and next(iter(self.fade), True)}


def _by_column(texts: Sequence[str]) -> str | dict[str | None, str] | None:
    """Read one text for everything, or several as COL=TEXT. One of those may lack its COL."""
    named: dict[str | None, str] = {}
    for text in texts:
        found = re.fullmatch(r"([^=]*[^=\s<>])=(\S.*|)", text)  # not "100 = the mean" or "n>=5"
        named[found[1] if found else None] = found[2] if found else text
    return named.get(None) if set(named) <= {None} else named
