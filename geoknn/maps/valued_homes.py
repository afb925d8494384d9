"""Homes with their appraisals, gathered chunk by chunk for a map."""

import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geoknn.addresses import address_columns
from geoknn.errors import InputError
from geoknn.files.columns import find_column
from geoknn.locations import Floats, locate, location_columns, part_of_batch

if TYPE_CHECKING:
    from geoknn.valuation.valuer import Valuer

MOST_WITH_COMPARABLES = 10_000
MOST_AS_POINTS = 250_000

Label = Hashable | Sequence[Hashable] | None

_ESSENTIALS = ["lat", "lon", "value"]
_ID_NAME = re.compile(r"(?:^|[\W_])(id|ref|reference|parcel|pin|apn|uprn|name|label)(?:$|[\W_])")


class ValuedHomes:
    """What a map needs of homes that were valued elsewhere, so that none is valued twice.

    Call `add` for each chunk, then pass this as the `homes` of `values` or `home_report`. It
    keeps comparables up to 10,000 homes and names up to 250,000; past that, 24 bytes a home.

    Args:
        valuer: The fitted valuer that the appraisals come from.
        level: The level of their ranges.
        label: The column or columns that name a home; by default its address, or else its id.
    """

    def __init__(self, valuer: "Valuer", *, level: float = 0.8, label: Label = None) -> None:
        if not hasattr(valuer, "sales_"):
            raise InputError(
                "A valuation map or report needs a fitted Valuer, such as gk.Valuer().fit(sales, "
                f"prices); got {type(valuer).__name__} that is not one."
            )
        self.valuer = valuer
        self.level = level
        self.label = label
        self.count = 0
        self.first_home = pd.DataFrame()
        self._rows: list[pd.DataFrame] = []
        self._comparables: list[pd.DataFrame] | None = []
        self._naming: tuple[list[Hashable], Hashable | None] | None = None

    @classmethod
    def of(
        cls, valuer: "Valuer", homes: Any, *, level: float, as_of: Any, label: Label
    ) -> "ValuedHomes":
        """`homes` as it is if it has been valued; else valued now."""
        if isinstance(homes, ValuedHomes):
            return homes
        valued = cls(valuer, level=level, label=label)
        if valued.wants_comparables(len(homes)):
            valued.add(homes, *valuer.explain(homes, level=level, as_of=as_of))
        else:
            valued.add(homes, valuer.appraise(homes, level=level, as_of=as_of))
        return valued

    def wants_comparables(self, n_homes: int) -> bool:
        """Whether the comparables of the next `n_homes` would be kept."""
        return self._comparables is not None and self.count + n_homes <= MOST_WITH_COMPARABLES

    def add(
        self, homes: pd.DataFrame, appraisal: pd.DataFrame, comparables: pd.DataFrame | None = None
    ) -> None:
        """Take `homes` with the results of `Valuer.explain`, or of `appraise` alone."""
        if len(homes) != len(appraisal):
            raise InputError(f"Got {len(appraisal):,} appraisals for {len(homes):,} homes.")
        if not len(homes):
            return
        if comparables is None or not self.wants_comparables(len(homes)):
            self._comparables = None
        elif self._comparables is not None:
            rows = comparables["subject_row"] + self.count
            self._comparables.append(comparables.assign(subject_row=rows))
        if not self.count:
            self.first_home = homes.iloc[:1].copy()
        self.count += len(homes)

        with part_of_batch():
            where = locate(homes, table="the homes")
        kept = appraisal.reset_index(drop=True).assign(lat=where.lat, lon=where.lon)
        if self.count > MOST_AS_POINTS:
            self._rows = [part[_ESSENTIALS] for part in (*self._rows, kept)]
            return
        self._naming = self._naming or naming_columns(homes, self.valuer, self.label)
        names, ids = names_and_ids(homes, *self._naming, noun="Home")
        self._rows.append(kept.assign(name=names, id=ids))

    def rows(self) -> pd.DataFrame:
        """`lat`, `lon` and `value`; up to 250,000 homes also `name`, `id` and the appraisal."""
        if not self._rows:
            raise InputError("There are no homes to map.")
        return pd.concat(self._rows, ignore_index=True)

    def comparables(self) -> pd.DataFrame | None:
        """By home and rank, with `subject_row` counted over all chunks; None if not kept."""
        if not self._comparables:
            return None
        return pd.concat(self._comparables).sort_values(["subject_row", "rank"], ignore_index=True)


def naming_columns(
    frame: pd.DataFrame, valuer: "Valuer", label: Label = None
) -> tuple[list[Hashable], Hashable | None]:
    """The columns that spell a row's address, and the one that identifies it, if any."""
    if label is None:
        address = address_columns(frame)
    else:
        wanted = label if isinstance(label, list | tuple) else [label]
        address = [find_column(frame, name, "the homes") for name in wanted]
    if valuer.id in frame.columns and valuer.id not in address:
        return address, valuer.id
    taken = {*address, *valuer.features_, valuer.date, *location_columns(frame)}
    free = [column for column in frame.columns.drop_duplicates(False) if column not in taken]
    by_name = (column for column in free if _ID_NAME.search(str(column).lower()))
    by_content = (
        column
        for column in free
        if pd.api.types.is_string_dtype(frame[column].dropna())
        and frame[column].nunique() > 0.9 * len(frame)
    )
    return address, next(by_name, next(by_content, None))


def names_and_ids(
    frame: pd.DataFrame, address: list[Hashable], id_column: Hashable | None, *, noun: str
) -> tuple[list[str], list[str]]:
    """Each row's name: its address, else its id, else its index label. And its id, if not that."""
    parts = [as_text(frame[column]) for column in address]
    written = [" ".join(filter(None, row)) for row in zip(*parts, strict=True)] or [""] * len(frame)
    ids = [""] * len(frame) if id_column is None else as_text(frame[id_column])
    names = [
        text or code or (label if isinstance(label, str) else f"{noun} {label}")
        for text, code, label in zip(written, ids, frame.index, strict=True)
    ]
    return names, [code if text else "" for text, code in zip(written, ids, strict=True)]


def as_text(column: pd.Series) -> list[str]:
    """Values as they were typed: no '.0' after a whole number, and nothing for a gap."""
    text = column.astype("string").fillna("")
    if pd.api.types.is_float_dtype(column):
        text = text.str.removesuffix(".0")
    return text.tolist()


def days(dates: Any) -> Floats:
    """Days since 1970, NaN for a gap."""
    stamps = pd.to_datetime(pd.Series(dates))
    return np.floor((stamps - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(np.float64)
