"""Maps and reports, each a `folium.Map` that saves as one file and opens with no network."""

from geoknn.maps.look import LookOptions, check
from geoknn.maps.page import Page
from geoknn.maps.reports import backtest_report, home_report
from geoknn.maps.smoothing_map import smoothing
from geoknn.maps.value_map import values
from geoknn.maps.valued_homes import ValuedHomes

__all__ = [
    "LookOptions",
    "Page",
    "ValuedHomes",
    "backtest_report",
    "check",
    "home_report",
    "smoothing",
    "values",
]
