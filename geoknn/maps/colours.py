"""Colour scales: where the classes break, and the colour of each."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geoknn.arrays import Floats
from geoknn.errors import InputError, LimitError, listed
from geoknn.maps.units import Unit

Palette = str | Sequence[str]
Classification = str | Sequence[float]

# Lightness falls steadily along the first two, and away from the middle of the third, so they
# survive colour blindness and a grey printer.
TEALS = ("#f3efb9", "#c9e5ad", "#8fd0b4", "#4db0bd", "#2784b3", "#27549b", "#1b2a66")
EMBERS = ("#fbd66f", "#f8a84f", "#ee7548", "#d2485a", "#a02d6e", "#652070", "#2a1450")
BLUE_TO_RED = ("#1f5a9e", "#5b9bcb", "#a9cde3", "#cbc8bf", "#f5b98f", "#dd7350", "#a82328")
# Told apart with the common kinds of colour blindness, as far as so many can be.
HUES = ("#1f5fa8", "#c23b2e", "#2c8a62", "#d99a14", "#7a4a9e", "#1c9fb5", "#8a5a33", "#d2609c")
NO_FIGURE, HATCH, LAND, EDGE = "#dedcd7", "#5c5a54", "#eceae4", "#9a978f"
HATCH_CASING = "#ffffff8c"
DARK_LAND = "#cfccc4"  # dark enough to show the palest dots

MOST_CLASSES = 12
_CONTINUOUS_STEPS = 60
_MOST_LISTED = 20  # a palette of more colours is a gradient
_STEPS_AND_AWKWARDNESS = {10: 0, 5: 0, 2: 0, 1: 0, 2.5: 0.1, 4: 0.15, 3: 0.2, 1.5: 0.25}
_OWN_SCHEMES = ("auto", "quantiles", "equal", "continuous")
_MAPCLASSIFY_SCHEMES = {
    "jenks": "FisherJenks",
    "fisherjenks": "FisherJenks",
    "naturalbreaks": "FisherJenks",
    "headtailbreaks": "HeadTailBreaks",
    "maximumbreaks": "MaximumBreaks",
    "stdmean": "StdMean",
    "boxplot": "BoxPlot",
}
_ALIASES = {"quantile": "quantiles", "equalinterval": "equal"}


@dataclass(frozen=True)
class Scale:
    """Class `i` runs from `breaks[i - 1]` up to, but short of, `breaks[i]`; the ends are open."""

    breaks: Floats
    colours: list[str]
    ticks: list[tuple[float, str]]  # how far along the legend, from 0 to 1, and the text there
    unit: Unit
    spread: float = 0  # from the first decile of the values to the last

    @classmethod
    def fit(
        cls, values: Floats, unit: Unit, scheme: Classification, classes: int, palette: Palette
    ) -> Self:
        """Classes for `values`. Breaks that the user lists are in the legend's units."""
        known = np.sort(values[np.isfinite(values)])
        scheme = parse_classification(scheme)
        if not isinstance(scheme, str):
            breaks = marks = np.array(scheme) / unit.factor
        elif not len(known) or np.isclose(known[0], known[-1], rtol=1e-6, atol=0):
            ticks = [(0.5, unit.text(known[0]))] if len(known) else []
            return cls(np.empty(0), ramp(palette, 1), ticks, unit)
        elif scheme == "continuous":
            low, high = np.quantile(known, [0.02, 0.98])
            low, high = (low, high) if high > low else (known[0], known[-1])
            breaks = np.linspace(low, high, _CONTINUOUS_STEPS - 1)
            marks = _equal_breaks(low, high, 5)
        else:
            breaks = marks = _breaks(known, scheme, classes)
        places = np.interp(marks, breaks, np.arange(1, len(breaks) + 1)) / (len(breaks) + 1)
        abridge_from = 1000 if np.abs(marks * unit.factor).max() >= 10_000 else math.inf
        labels = [unit.short(mark, abridge_from=abridge_from) for mark in marks]
        ticks = list(zip(places.tolist(), labels, strict=True))
        spread = float(np.ptp(np.quantile(known, [0.1, 0.9]))) if len(known) else 0
        return cls(breaks, ramp(palette, len(breaks) + 1), ticks, unit, spread)

    @property
    def is_continuous(self) -> bool:
        return len(self.colours) > MOST_CLASSES

    def classes_of(self, values: ArrayLike) -> NDArray[np.intp]:
        """The class of each value; NaN gets the one after the last, coloured `NO_FIGURE`."""
        classes = np.searchsorted(self.breaks, values, side="right")
        return np.where(np.isnan(values), len(self.colours), classes)

    def colours_of(self, values: ArrayLike) -> NDArray[np.str_]:
        return np.array([*self.colours, NO_FIGURE])[self.classes_of(values)]

    def to_data(self) -> dict[str, Any]:
        colours = [*self.colours, NO_FIGURE]
        return {"breaks": self.breaks.tolist(), "colours": colours, "unit": vars(self.unit)}


def parse_classification(scheme: Classification) -> str | list[float]:
    """A known scheme's name, or rising breaks."""
    if isinstance(scheme, str):
        name = "".join(filter(str.isalpha, scheme.lower()))
        name = _ALIASES.get(name, name)
        if name in _OWN_SCHEMES or name in _MAPCLASSIFY_SCHEMES:
            return name
    try:
        breaks = sorted(
            {float(item) for item in (scheme.split(",") if isinstance(scheme, str) else scheme)}
        )
    except (TypeError, ValueError):
        breaks = []
    if not breaks or not np.isfinite(breaks).all():
        raise InputError(
            f"'{scheme}' is no classification. Give breaks such as 10,20,50, or one of "
            f"{listed([*_OWN_SCHEMES, *_MAPCLASSIFY_SCHEMES])}."
        )
    if len(breaks) >= MOST_CLASSES:
        raise LimitError(f"A legend holds {MOST_CLASSES - 1} breaks at most; got {len(breaks)}.")
    return breaks


def ramp(palette: Palette, count: int) -> list[str]:
    """`count` colours at even steps along a matplotlib colormap or a list of colours."""
    anchors = _anchors(palette)
    places = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    along = np.linspace(0, 1, len(anchors))
    channels = np.column_stack([np.interp(places, along, channel) for channel in anchors.T])
    return ["#" + bytes(colour).hex() for colour in np.rint(channels).astype(np.uint8)]


def hues(palette: Palette | None, count: int) -> list[str]:
    """Return up to `count` colours for categories: those listed, or steps along a colormap."""
    if palette is None:
        return list(HUES[:count])
    anchors = _anchors(palette)
    distinct = len(np.unique(anchors, axis=0))
    return ramp(palette, count if distinct > _MOST_LISTED else distinct)[:count]


def tint(colour: str, strength: float) -> str:
    """Mix a colour with white."""
    return "#" + bytes(round(255 - strength * (255 - c)) for c in bytes.fromhex(colour[1:])).hex()


def round_step(size: float) -> float:
    """The largest of 1, 2 and 5 times a power of ten that is no more than `size`."""
    power = 10.0 ** math.floor(math.log10(size))
    return max(digit for digit in (1, 2, 5) if digit * power <= size * (1 + 1e-9)) * power


def _anchors(palette: Palette) -> Floats:
    if isinstance(palette, tuple) and palette in (TEALS, EMBERS, BLUE_TO_RED):
        return np.array([list(bytes.fromhex(colour[1:])) for colour in palette], dtype=np.float64)
    from matplotlib import colormaps, colors

    if isinstance(palette, str):
        by_lower = {name.lower(): name for name in colormaps}
        name = palette if palette in colormaps else by_lower.get(palette.lower())
        if name:
            return colormaps[name](np.linspace(0, 1, 256))[:, :3] * 255
    named = [part.strip() for part in palette.split(",")] if isinstance(palette, str) else palette
    if len(named) < 2 or not all(map(colors.is_color_like, named)):
        raise InputError(
            f"'{palette}' is no palette. Name a matplotlib colormap, such as viridis, cividis or "
            "YlOrBr, or list two or more colours, such as '#fee8c8,#b30000'."
        )
    return colors.to_rgba_array(named)[:, :3] * 255


def _breaks(known: Floats, scheme: str, classes: int) -> Floats:
    """Round breaks within the range of the sorted, not all equal, values."""
    if scheme == "auto":
        return _auto_breaks(known, classes)
    if scheme == "equal":
        return _equal_breaks(known[0], known[-1], classes)
    distinct = np.unique(known)
    if len(distinct) <= classes:
        exact = (distinct[:-1] + distinct[1:]) / 2
    elif scheme == "quantiles":
        exact = np.quantile(known, np.arange(1, classes) / classes)
        if len(np.unique(exact[exact > known[0]])) < classes / 2:  # mostly one value
            exact = np.quantile(distinct, np.arange(1, classes) / classes)
    else:
        exact = _mapclassify_breaks(known, _MAPCLASSIFY_SCHEMES[scheme], classes)
    return _rounded(exact, known, classes)


def _auto_breaks(known: Floats, classes: int) -> Floats:
    """Equal steps over the bulk of the values, or equal ratios if they have a long upper tail.

    Both read more easily than quantiles, which are left for when one class would hold half.
    """
    low, middle, high = np.quantile(known, [0.02, 0.5, 0.98])
    if not np.isclose(low, high, rtol=1e-6, atol=0):
        if low > 0 and middle - low < 0.3 * (high - low):
            breaks = _rounded(np.geomspace(low, high, classes + 1)[1:-1], known, classes)
        else:
            breaks = _equal_breaks(low, high, classes)
        fullest = np.bincount(np.searchsorted(breaks, known, side="right")).max() / len(known)
        if fullest <= max(0.5, 2 / classes):
            return breaks
    return _breaks(known, "quantiles", classes)


def _rounded(exact: Floats, known: Floats, classes: int) -> Floats:
    """Each break at the roundest number that leaves it well clear of its neighbours."""
    exact = np.unique(exact[(exact > known[0]) & (exact < known[-1])])[: MOST_CLASSES - 1]
    if not len(exact):
        return _equal_breaks(known[0], known[-1], classes)
    gaps = np.diff([known[0], *exact, known[-1]])
    steps = np.array([round_step(0.9 * gap) for gap in np.minimum(gaps[:-1], gaps[1:])])
    return _tidy(np.rint(exact / steps) * steps)


def _equal_breaks(low: float, high: float, classes: int) -> Floats:
    """Multiples of a round step that gives about `classes` classes."""
    power = 10.0 ** math.floor(math.log10((high - low) / classes))
    options = []
    for digits, awkwardness in _STEPS_AND_AWKWARDNESS.items():
        step = digits * power
        breaks = np.arange(math.floor(low / step) + 1, math.ceil(high / step)) * step
        if 0 < len(breaks) < MOST_CLASSES:
            options.append((abs(math.log((len(breaks) + 1) / classes)) + awkwardness, breaks))
    return _tidy(min(options, key=lambda option: option[0])[1])


def _mapclassify_breaks(known: Floats, scheme: str, classes: int) -> Floats:
    import mapclassify

    sample = np.quantile(known, np.linspace(0, 1, min(len(known), 1000)), method="nearest")
    takes_count = scheme in ("FisherJenks", "MaximumBreaks")
    options = {"k": min(classes, len(np.unique(sample)))} if takes_count else {}
    with warnings.catch_warnings(action="ignore"):
        tops = getattr(mapclassify, scheme)(sample, **options).bins
    if scheme != "FisherJenks":
        return np.asarray(tops)
    following = known[np.minimum(np.searchsorted(known, tops, side="right"), len(known) - 1)]
    return np.asarray((tops + following) / 2)


def _tidy(breaks: NDArray[np.floating]) -> Floats:
    """Without the dust of binary arithmetic, so that a figure of 0.3 is in the class from 0.3."""
    return np.unique([float(f"{value:.12g}") for value in breaks])
