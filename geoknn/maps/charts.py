"""The charts of the backtest report, each an SVG image in a data URL."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from geoknn.maps.drawing import INK, QUIET, RULE, house_style
from geoknn.maps.page import data_url
from geoknn.maps.units import Unit

_BLUE, _GREY = "#27549b", "#b7b3a9"
_MOST_DOTS = 20_000


def value_against_price(rows: pd.DataFrame, unit: Unit) -> str:
    valued = rows.dropna(subset="value")
    valued = valued.iloc[:: len(valued) // _MOST_DOTS + 1]
    both = np.append(rows["price"], valued["value"])
    ends = np.array([both.min() / 1.15, both.max() * 1.15])
    with _chart("Sale price", "Value") as axes:
        axes.fill_between(ends, 0.8 * ends, 1.2 * ends, color="#f1e9d6", linewidth=0)
        axes.plot(ends, ends, color=INK, linewidth=0.6, zorder=3)
        size = np.clip(4000 / max(len(valued), 1), 2, 14)
        alpha = 0.3 if len(valued) > 1000 else 0.6
        dots: dict[str, Any] = {"color": _BLUE, "alpha": alpha, "linewidths": 0, "rasterized": True}
        axes.scatter(valued["price"], valued["value"], size, **dots)
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
        decades = np.log10(ends[1] / ends[0])
        steps = (1,) if decades > 3.5 else (1, 3) if decades > 2.1 else (1, 2, 5)
        for axis in (axes.xaxis, axes.yaxis):
            narrow = decades < 0.9
            axis.set_major_locator(
                ticker.MaxNLocator(5) if narrow else ticker.LogLocator(10, steps)
            )
            axis.set_minor_locator(ticker.NullLocator())
            axis.set_major_formatter(lambda value, _: unit.short(value))
        return _image(axes)


def error_by_price(rows: pd.DataFrame, unit: Unit) -> str:
    """The median size of the error in each price band, for geoknn and for the baseline."""
    sizes = pd.DataFrame(
        {
            "geoknn": rows["error"].abs(),
            "Nearest sales": (rows["baseline"] / rows["price"] - 1).abs(),
        }
    )
    medians = sizes.groupby(rows["price_band"], observed=True).median().fillna(0)
    spans = rows["price"].groupby(rows["price_band"], observed=True).agg(["min", "max"])
    with _chart("Sale price", "") as axes:
        places = np.arange(len(medians))
        for name, colour, offset in zip(medians, (_BLUE, _GREY), (-0.2, 0.2), strict=True):
            bars = axes.bar(places + offset, medians[name], 0.38, color=colour, label=name)
            axes.bar_label(bars, fmt=_bar_figure, size=7, padding=2)
        ends = [[unit.short(float(f"{end:.3g}")) for end in span] for span in spans.to_numpy()]
        axes.set_xticks(places, [" to\n".join(pair) for pair in ends])
        axes.set_yticks([])
        axes.grid(visible=False)
        axes.margins(y=0.25)
        axes.legend(loc="upper center", ncols=2, frameon=False, fontsize=8, handlelength=1)
        return _image(axes)


def _bar_figure(share: float) -> str:
    """Two digits, since three would run into the next bar's."""
    return f"{share:.0%}" if share >= 0.0995 else f"{share:.1%}"


def coverage(shares: pd.Series) -> str:
    """The share of prices inside the range, against the level that the range claims."""
    with _chart("Stated level of the range", "Prices inside it") as axes:
        axes.plot([0, 1], [0, 1], color=INK, linewidth=0.6)
        axes.plot(shares.index, shares, "o-", color=_BLUE, markersize=4, linewidth=1.4)
        for level, share in shares.dropna().items():
            above = share >= level
            place: dict[str, Any] = {
                "textcoords": "offset points",
                "ha": "right" if above else "left",
            }
            axes.annotate(
                f"{share:.0%}",
                (level, share),
                (-3, 4) if above else (4, -9),
                size=7.5,
                color=_BLUE,
                **place,
            )
        lowest = np.nanmin([*shares.index, *shares]) - 0.07
        axes.set(xlim=(lowest, 1.02), ylim=(lowest, 1.02))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
        return _image(axes)


def market_index(index: pd.Series) -> str:
    with _chart("", "Last training sale = 100") as axes:
        axes.plot(index.index, 100 * index, color=_BLUE, linewidth=1.6)
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, show_offset=False))
        return _image(axes)


@contextmanager
def _chart(x_label: str, y_label: str) -> Iterator[Axes]:
    with house_style():
        axes = Figure((3.5, 2.35), layout="constrained").add_subplot(axisbelow=True)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.spines["bottom"].set(color=QUIET, linewidth=0.6)
        axes.tick_params(length=0, labelsize=7.5, labelcolor=QUIET, pad=4)
        axes.grid(color=RULE, linewidth=0.4)
        axes.set_xlabel(x_label, size=8)
        axes.set_ylabel(y_label, size=8)
        yield axes


def _image(axes: Axes) -> str:
    figure, svg = axes.figure, BytesIO()
    assert isinstance(figure, Figure)
    figure.savefig(svg, format="svg", dpi=220, metadata={"Date": None})
    return data_url(svg.getvalue(), "image/svg+xml")
