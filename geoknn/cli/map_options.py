"""The options of maps and reports. This module imports nothing heavy."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from geoknn.cli.options import MAPS


@Parameter(name="*", group=MAPS)
@dataclass(frozen=True, kw_only=True)
class Style:
    title: Annotated[str | None, Parameter(metavar="TEXT")] = None
    "Title above the map."
    source: Annotated[str | None, Parameter(metavar="TEXT")] = None
    "Credit line below the map."
    unit: Annotated[str | None, Parameter(metavar="TEXT")] = None
    "Unit of the figures, such as $, € or %."
    tiles: Annotated[list[str] | None, Parameter(metavar="[NAME]", consume_multiple=(0, 1))] = None
    "Start with a basemap on: streets, or a provider's name, or a URL with {z}/{x}/{y}."
    classification: Annotated[str | None, Parameter(metavar="NAME", allow_leading_hyphen=True)] = (
        None
    )
    "auto (the default), quantiles, equal, jenks, continuous, or breaks such as 10,20,50."
    classes: Annotated[int | None, Parameter(metavar="N")] = None
    "Number of colour classes."
    palette: Annotated[str | None, Parameter(metavar="NAME")] = None
    "A matplotlib colormap, or colours such as '#fee,#900'."

    def keywords(self) -> dict[str, Any]:
        """These options as the functions of `geoknn.maps` take them."""
        tiles = None if self.tiles is None else next(iter(self.tiles), True)
        return {**asdict(self), "tiles": tiles}


@Parameter(name="*", group=MAPS)
@dataclass(frozen=True, kw_only=True)
class MapStyle(Style):
    pass


@Parameter(name="*", group=MAPS)
@dataclass(frozen=True, kw_only=True)
class SmoothingMapStyle(MapStyle):
    pass
