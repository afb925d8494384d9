"""Maps and reports, each a `folium.Map` that saves as one file and opens with no network."""

from geoknn.maps.page import Page
from geoknn.maps.reports.backtest import backtest_report
from geoknn.maps.reports.home import home_report, home_reports
from geoknn.maps.reports.market import market_report
from geoknn.maps.reports.ratios import ratio_report
from geoknn.maps.smoothing_map import smoothing
from geoknn.maps.style import PictureOptions, StyleOptions, check
from geoknn.maps.value_map import values
from geoknn.maps.valued_homes import ValuedHomes

__all__ = [
    "Page",
    "PictureOptions",
    "StyleOptions",
    "ValuedHomes",
    "backtest_report",
    "check",
    "home_report",
    "home_reports",
    "market_report",
    "ratio_report",
    "smoothing",
    "values",
]
