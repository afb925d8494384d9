"""Whole jobs on files or frames, as the command line runs them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from geoknn.jobs.evaluation import backtest as backtest
    from geoknn.jobs.evaluation import ratios as ratios
    from geoknn.jobs.filters import pick_rows as pick_rows
    from geoknn.jobs.inspection import inspect as inspect
    from geoknn.jobs.job import Result as Result
    from geoknn.jobs.joins import join as join
    from geoknn.jobs.markets import market as market
    from geoknn.jobs.sales import fit as fit
    from geoknn.jobs.sales import load_sales as load_sales
    from geoknn.jobs.smoothing import smooth as smooth
    from geoknn.jobs.valuing import value as value

_MODULE_OF = {
    "Result": "job",
    "backtest": "evaluation",
    "fit": "sales",
    "inspect": "inspection",
    "join": "joins",
    "load_sales": "sales",
    "market": "markets",
    "pick_rows": "filters",
    "ratios": "evaluation",
    "smooth": "smoothing",
    "value": "valuing",
}
__all__ = [*_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(f"geoknn.jobs.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module 'geoknn.jobs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
