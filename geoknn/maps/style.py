"""The options that every map and report takes, checked once."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack
from urllib.parse import urlsplit

import xyzservices

from geoknn.arrays import Floats
from geoknn.errors import InputError
from geoknn.maps import colours
from geoknn.maps.colours import Classification, Palette, Scale
from geoknn.maps.units import Unit

# It needs no key and, unlike OpenStreetMap's own server, no web page as a referrer.
_STREET_MAP = "Esri.WorldStreetMap"


class StyleOptions(TypedDict, total=False):
    """Keyword options of every map and report. None stands for the default.

    title: the headline.
    source: a credit line for the foot.
    unit: "%", a currency sign or any text, or one for each column by name; by default it is
        read from the column's name and values.
    classification: "auto", "quantiles", "equal", "jenks", "continuous", or a list of breaks.
    classes: how many, from 2 to 12.
    palette: the name of a matplotlib colormap, or a list of colours from low to high.
    tiles: a basemap to start with: True, an xyzservices name, or a URL with {z}, {x} and {y}.
    """

    title: str | None
    source: str | None
    unit: str | Mapping[str, str] | None
    classification: Classification | None
    classes: int | None
    palette: Palette | None
    tiles: bool | str | None


@dataclass(frozen=True)
class Style:
    title: str | None = None
    source: str | None = None
    unit: str | Mapping[str, str] | None = None
    classification: Classification | None = None
    classes: int | None = None
    palette: Palette | None = None
    tiles: bool | str | None = None

    def __post_init__(self) -> None:
        if self.classification is not None:
            colours.parse_classification(self.classification)
        if self.palette is not None:
            colours.ramp(self.palette, 2)
        if self.classes is not None and not (
            isinstance(self.classes, Integral) and 2 <= self.classes <= colours.MOST_CLASSES
        ):
            raise InputError(
                f"classes must be a whole number from 2 to {colours.MOST_CLASSES}; "
                f"got {self.classes}."
            )
        self.basemap()

    def scale(
        self, values: Floats, unit: Unit, palette: Palette, scheme: Classification = "auto"
    ) -> Scale:
        """The colour scale for `values`; `palette` and `scheme` hold unless the user chose."""
        return Scale.fit(
            values,
            unit,
            scheme if self.classification is None else self.classification,
            self.classes or 7,
            palette if self.palette is None else self.palette,
        )

    def unit_of(self, name: str) -> str | None:
        return self.unit.get(name) if isinstance(self.unit, Mapping) else self.unit

    def basemap(self) -> dict[str, Any]:
        """The tile layer that the layer control offers, and whether it starts on."""
        name = self.tiles if self.tiles and isinstance(self.tiles, str) else "streets"
        if re.match("https?://", name):
            if not all(part in name for part in ("{z}", "{x}", "y}")):
                raise InputError(f"The tile URL '{name}' must hold {{z}}, {{x}} and {{y}}.")
            url, credit, zoom = name, f"Basemap: {urlsplit(name).hostname}", 19
        else:
            provider = _provider(name)
            url, credit = provider.build_url(), provider.attribution
            zoom = provider.get("max_zoom", 18)
        label = "Street map" if name.lower() == "streets" else "Basemap"
        return {"label": label, "url": url, "credit": credit, "zoom": zoom, "on": bool(self.tiles)}


def check(
    path: str | PathLike[str], *, report: bool = False, **options: Unpack[StyleOptions]
) -> None:
    """Raise an `InputError` now if a map or `report` could not be saved with these options."""
    style = Style(**options)
    if is_picture(path, report=report) and style.tiles:
        raise InputError(
            f"'{path}' is drawn offline, so it cannot have a basemap. Leave out the tiles, or "
            "save the map as .html."
        )


def is_picture(path: str | PathLike[str], *, report: bool) -> bool:
    """Whether `path` names a PNG rather than a page; anything else is an `InputError`."""
    suffix = Path(path).suffix.lower()
    if suffix in (".html", ".htm") or (suffix == ".png" and not report):
        return suffix == ".png"
    if report:
        raise InputError(f"Cannot save a report as '{path}'. Name it .html; print that for a PDF.")
    raise InputError(f"Cannot save a map as '{path}'. End the name with .html or .png.")


def _provider(name: str) -> Any:
    aliases = {"streets": _STREET_MAP, "osm": "OpenStreetMap.Mapnik"}
    aliases["openstreetmap"] = aliases["osm"]
    try:
        provider = xyzservices.providers.query_name(aliases.get(name.lower(), name))
    except ValueError:
        raise InputError(
            f"No basemap is called '{name}'. Give streets, OpenStreetMap, another xyzservices "
            "name such as Esri.WorldGrayCanvas, or a URL with {z}, {x} and {y}."
        ) from None
    if provider.requires_token():
        raise InputError(f"The basemap '{name}' needs a key. Give its URL, with your key in it.")
    return provider
