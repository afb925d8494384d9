"""The table of comparables as it is written: each line with what names its home and its sale."""

from collections.abc import Hashable, Sequence

import pandas as pd

from geoknn.addresses import address_columns
from geoknn.columns.names import free_name
from geoknn.jobs.pairing import Pairing
from geoknn.jobs.rounding import rounded
from geoknn.jobs.sales import Sales
from geoknn.jobs.streaming import Answer
from geoknn.valuation.base import BaseValuer


class NamedComparables:
    """Gives a chunk's comparables. Of the sales it shows only what the model itself keeps."""

    def __init__(
        self,
        valuer: BaseValuer,
        pairing: Pairing,
        labels: Sequence[Hashable],
        sales: Sales | None,
        *,
        exact: bool,
    ) -> None:
        self._labels, self._exact = list(labels) or _naming_columns(pairing), exact
        told = ["price", valuer.date, valuer.id]
        about = pd.DataFrame(valuer.sales_).drop(columns=told, errors="ignore")
        self._about_sales = about.add_prefix("sale_")
        if sales is not None:
            places = sales.places(about.index).drop(columns="sale").set_axis(about.index)
            self._about_sales = pd.concat([places, self._about_sales], axis=1)

    def __call__(self, answer: Answer) -> pd.DataFrame:
        comparables = answer.detail
        homes = answer.table.original[self._labels].add_prefix("subject_")
        figures = comparables.drop(columns=["subject_row", "sale_row"]).reset_index(drop=True)
        figures = figures if self._exact else rounded(figures)
        for extra, rows in ((homes, "subject_row"), (self._about_sales, "sale_row")):
            picked = extra.take(comparables[rows].to_numpy()).reset_index(drop=True)
            picked.columns = [free_name(name, figures.columns) for name in picked.columns]
            figures = pd.concat([figures, picked], axis=1)
        return figures


def _naming_columns(pairing: Pairing) -> list[Hashable]:
    """The homes' id and address. Without an id, their first column if it serves nothing else."""
    homes = pairing.homes
    first = [column for column in homes.original.columns[:1] if column in pairing.spare_columns()]
    identifier = first if pairing.identifier is None else [pairing.identifier]
    names = dict.fromkeys([*identifier, *address_columns(homes.frame)])
    return [name for name in names if name in homes.original]
