"""The figures that judge values against the prices that were paid."""

import numpy as np
import pandas as pd

from geoknn.valuation.ratio_study import ratio_statistics

_WITHIN_PERCENT = (5, 10, 20)
_N_PRICE_BANDS = 5
_HEADER_AND_FORMAT = {
    "n": ("Sales", "{:,.0f}"),
    "hit_rate": ("Hit rate", "{:.1%}"),
    "median_error": ("Median error", "{:.1%}"),
    "bias": ("Bias", "{:+.1%}"),
    **{f"within_{limit}": (f"Within {limit}%", "{:.1%}") for limit in _WITHIN_PERCENT},
    "coverage": ("In range", "{:.1%}"),
    "median_ratio": ("Median ratio", "{:.3f}"),
    "cod": ("COD", "{:.1f}"),
    "prd": ("PRD", "{:.3f}"),
    "prb": ("PRB", "{:+.3f}"),
}


def figures(rows: pd.DataFrame) -> dict[str, float]:
    """The figures of rows with a `price`, a `value` (NaN if refused), a `low` and a `high`.

    The hit rate and the shares within 5, 10 and 20% are of all rows, so refusing cannot raise
    them. The others describe the rows that have a value.
    """
    error = (rows["value"] - rows["price"]) / rows["price"]
    return {
        "n": len(rows),
        "hit_rate": float(error.notna().mean()),
        "median_error": float(error.dropna().abs().median()),
        "bias": float(error.dropna().median()),
        **{f"within_{n}": float((error.abs() <= n / 100).mean()) for n in _WITHIN_PERCENT},
        "coverage": coverage(rows),
        **ratio_statistics(rows["value"], rows["price"]),
    }


def coverage(rows: pd.DataFrame) -> float:
    """Of the rows with a range, the share whose `price` is from `low` to `high`."""
    ranged = rows[rows["low"].notna()]
    return float(ranged["price"].between(ranged["low"], ranged["high"]).mean())


def figures_by(rows: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """One row of `figures` for each group. Rows without a group come last, as `(missing)`."""
    codes, labels = pd.factorize(groups, sort=True)
    names = [*labels, "(missing)"]
    parts = rows[["price", "value", "low", "high"]].groupby(np.where(codes < 0, len(labels), codes))
    index = pd.Index([names[code] for code in parts.size().index], name=groups.name)
    return pd.DataFrame([figures(part) for _, part in parts], index=index)


def bands(numbers: pd.Series, count: int = _N_PRICE_BANDS) -> "pd.Categorical[str]":
    """Up to `count` bands of about equal size, each named by its least and greatest number."""
    edges = numbers.quantile(np.arange(1, count) / count, interpolation="lower").to_numpy()
    band = pd.Series(np.searchsorted(edges, numbers), index=numbers.index).where(numbers.notna())
    codes, _ = pd.factorize(band, sort=True)
    spans = numbers[codes >= 0].groupby(codes[codes >= 0]).agg(["min", "max"])
    labels = [f"{_plain(low)} to {_plain(high)}" for low, high in spans.to_numpy()]
    return pd.Categorical.from_codes(codes, categories=pd.Index(labels), ordered=True)


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """A frame of figures as text under readable headers; a dash where one is undefined."""
    columns = {}
    for name in table.columns:
        header, pattern = _HEADER_AND_FORMAT[name]
        columns[header] = ["-" if pd.isna(x) else pattern.format(x) for x in table[name]]
    return pd.DataFrame(columns, index=table.index)


def _plain(number: float) -> str:
    return f"{number:,.12g}" if abs(number) >= 10_000 else f"{number:.12g}"
