"""Matching a table's rows to the districts by a key, and explaining the keys that do not match."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoknn.errors import InputError, listed
from geoknn.smoothing.cutting import Ints

_CAUSES: tuple[tuple[str, Callable[[pd.Series], pd.Series]], ...] = (
    ("one side has lost its leading zeros", lambda keys: keys.str.lstrip("0")),
    (
        "they differ in accents, spaces or punctuation",
        lambda keys: keys.str.normalize("NFKD").str.replace(r"[\W_\u0300-\u036f]", "", regex=True),
    ),
    ("one side has a prefix", lambda keys: keys.str.replace(r"^.*\D", "", regex=True)),
)


class Join(NamedTuple):
    """`rows` is each district's position in the table, or -1.

    `lost` tells of the districts that have no row, and `spare` of the rows that have no district.
    """

    rows: Ints
    lost: str
    spare: str


def has_key(keys: pd.Series, among: pd.Series) -> NDArray[np.bool_]:
    """Which `keys` are `among` the others, compared as text in any letter case."""
    others = _as_text(among).str.casefold().dropna()
    return _as_text(keys).str.casefold().isin(others).to_numpy(dtype=bool)


def join_rows(district_keys: pd.Series, table_keys: pd.Series, values: pd.DataFrame) -> Join:
    """Match the keys. `values` are the table's columns that are in use.

    It is an `InputError` if nothing matches, or if a key has rows that disagree.
    """
    left, right = _as_text(district_keys), _as_text(table_keys)
    wanted = has_key(table_keys, district_keys)
    keys: pd.Series = right.loc[wanted].str.casefold()
    contents = pd.DataFrame(values).set_axis(right.index).loc[wanted].set_index(keys)
    keys = keys.loc[~contents.reset_index(allow_duplicates=True).duplicated().to_numpy()]
    if keys.duplicated().any():
        raise InputError(
            f"The table has rows with different figures for the same '{table_keys.name}': "
            f"{listed(right[keys.index[keys.duplicated()]].unique(), 5)}. Keep one row for each "
            "district, such as one year's with --where."
        )
    found = pd.Index(keys).get_indexer(pd.Index(left.str.casefold()))
    rows = np.append(keys.index.to_numpy(np.int64), -1)[found]
    lost, spare = left[rows < 0].fillna(""), right[~wanted].dropna()
    cause = _likely_cause(lost, spare)
    if (rows < 0).all():
        raise InputError(
            f"No key matches: the districts' '{district_keys.name}' holds {listed(lost, 3)}, and "
            f"the table's '{table_keys.name}' holds {listed(spare.unique(), 3)}."
            + (cause or " Name the two columns that hold the same codes with --on LEFT=RIGHT.")
        )
    of_lost = f"No row of the table for {len(lost):,} of the districts: {listed(lost, 10)}.{cause}"
    of_spare = f"No district for {len(spare):,} of the table's rows: {listed(spare.unique(), 5)}."
    return Join(rows, of_lost if len(lost) else "", of_spare if len(spare) else "")


def _as_text(keys: pd.Series) -> pd.Series:
    text = keys.astype("string").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return text.mask(text == "").reset_index(drop=True)


def _likely_cause(lost: pd.Series, spare: pd.Series) -> str:
    for cause, simplify in _CAUSES:
        ours, theirs = (simplify(keys.astype(object).str.casefold()) for keys in (lost, spare))
        alike = ours[ours.isin(theirs) & (ours != "")]
        if len(alike):
            other = spare[theirs == alike.iloc[0]].iloc[0]
            return (
                f" '{lost[alike.index[0]]}' looks like the table's '{other}': {cause}. "
                "Save the keys as text, spelt alike in both files."
            )
    return ""
