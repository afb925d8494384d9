"""Columns that give the price away, or that only repeat the date or another column."""

from collections.abc import Hashable
from itertools import combinations, compress

import numpy as np
import pandas as pd

from geoknn.arrays import Floats
from geoknn.columns.hints import suggests
from geoknn.columns.profile import Profile
from geoknn.columns.units import is_money

FROM_PRICE = "derived from the price"
FROM_DATE = "derived from the date"
APPRAISAL = "another valuation of the home, such as an assessor's"

_SAMPLE_ROWS = 1_000
_LEAST_ROWS = 10
_LEAST_AMOUNTS = 30  # A column with fewer distinct values is a count or a grade.
_SAME_ORDER = 0.9995
_ROUNDED_ORDER = 0.99
_STEPS_AGAINST = 0.02  # From each price to the next, an honest column falls about as often as not.
_BRACKET_GAP = 0.05  # Prices on the two sides of a bracket's edge are closer than this.
_ROUNDED_SHARE = 0.75  # Of the rows: some rates are stale, or from another area.
# An amount is another valuation if it follows the price this well and is about as large.
_APPRAISAL_CORRELATION = 0.6
_APPRAISAL_RATIO = 1.7
# A scaled price follows the floor area next door, and per unit of area it follows the price.
_CARRIES_AREA, _KNOWS_RATE = 0.3, 0.8
_PLACE_MATTERS = 0.15  # The place's share in the variance of the price per unit of area.
_FEW_SHARES = 5
_LEAST_AMOUNT = 10_000  # Below it, an amount may as well be an area, as beside rents.


def leaks(columns: list[Profile], quantities: list[Profile]) -> dict[Hashable, str]:
    """The reason for each column that tells the price, and not what the home is like.

    What belongs to a zone, such as its income or its usual price, is honest however strong.
    """
    found = {c.name: FROM_PRICE for c in columns if _restates(c, c.evidence.price)}
    amounts = [q for q in quantities if q.name not in found and q.cells.dtype.kind not in "mM"]
    amounts = [q for q in amounts if not q.is_zonal]
    found |= dict.fromkeys(_price_rates(amounts), FROM_PRICE)
    for appraisal in [q for q in amounts if q.name not in found and _is_appraisal(q)]:
        others = [q for q in quantities if q is not appraisal and q.cells.dtype.kind not in "mM"]
        found = dict.fromkeys([appraisal.name, *_parts_of(appraisal, others)], APPRAISAL) | found
    return found


def rate_leaks(columns: list[Profile], area: Profile) -> dict[Hashable, str]:
    """The columns that restate the price per unit of floor area, as its logarithm or bands do."""
    rate = area.evidence.price / area.positive
    found = (c for c in columns if _brackets(c, rate) or (not c.is_zonal and _restates(c, rate)))
    return {column.name: FROM_PRICE for column in found}


def zone_leaks(columns: list[Profile], area: Profile) -> dict[Hashable, str]:
    """The columns that set the price, or its rate, against a zone's: a ratio, a gap or a rank.

    Within each zone they have the order of the price.
    """
    amounts = [c for c in columns if c.is_numeric and len(c.counts) >= _LEAST_AMOUNTS]
    table = np.reshape(
        [column.sampled for column in amounts], (len(amounts), len(area.sampled))
    ).T.copy()
    is_leak = np.zeros(len(amounts), bool)
    for zone in (column for column in columns if column.is_zonal):
        level = zone.levels[area.evidence.rows]
        for price in (area.evidence.price, area.evidence.price / area.positive):
            order = np.lexsort([price, level])
            is_step = (np.diff(level[order]) == 0) & (np.diff(price[order]) > 0)
            some = np.flatnonzero(is_step)[:: is_step.sum() // _SAMPLE_ROWS + 1]
            steps = table[order[some + 1]] - table[order[some]]
            against, along = np.sort([(steps < 0).sum(axis=0), (steps > 0).sum(axis=0)], axis=0)
            is_leak |= (along >= _LEAST_AMOUNTS) & (against <= _STEPS_AGAINST * along)
    return {column.name: FROM_PRICE for column in compress(amounts, is_leak)}


def scaled_prices(columns: list[Profile], sizes: dict[Profile, float]) -> dict[Hashable, str]:
    """Columns that are the price at another scale, such as a fee or a tenth of an assessment.

    They follow the price from door to door, as a floor area does. But they are a few fixed shares
    of it, or they also know what each place adds to a square metre, which no size does.
    """
    found: dict[Hashable, str] = {}
    for column in columns:
        evidence, others = column.evidence, [size for size in sizes if size is not column]
        if not others or len(column.counts) < _LEAST_AMOUNTS or column.is_zonal:
            continue
        area = max(others, key=sizes.__getitem__).positive
        if evidence.correlation(column.positive, area, local=True) < _CARRIES_AREA:
            continue
        share, rate = column.positive / evidence.price, evidence.price / area
        place = evidence.share_of_place(rate)
        if _takes_few_values(share, evidence.price):
            found[column.name] = FROM_PRICE
        elif (
            place > _PLACE_MATTERS
            and evidence.share_of_place(share) < place / 3
            and evidence.correlation(column.positive / area, rate) > _KNOWS_RATE
        ):
            found[column.name] = APPRAISAL
    return found


def comparisons(columns: list[Profile], reasons: dict[Hashable, str]) -> dict[Hashable, str]:
    """The columns that set another valuation against the price, as a sales ratio does."""
    return {
        column.name: FROM_PRICE
        for appraisal in columns
        if reasons.get(appraisal.name) == APPRAISAL
        for gap in (np.divide, np.subtract)
        for column in columns
        if column.name not in reasons
        and _has_order_of(column, gap(appraisal.positive, appraisal.evidence.price), _ROUNDED_ORDER)
    }


def named_leak(column: Profile, *, may_be_area: bool) -> str:
    """The reason, if the name tells of a price or a value, and the cells allow it."""
    is_large = column.typical >= max(_LEAST_AMOUNT, column.evidence.usual_price / 50)
    if not len(column.sampled) or (column.is_zonal and np.mean(column.sampled == 0) < 0.5):
        return ""
    if suggests(column.name, "amount") and (is_large or is_money(column.spelling.unit or "")):
        return APPRAISAL
    is_amount = len(column.counts) >= _LEAST_AMOUNTS and not column.is_years
    is_size = may_be_area or suggests(column.name, "size")
    if suggests(column.name, "price") and is_amount and not is_size:
        return APPRAISAL if is_large else FROM_PRICE
    return ""


def follows_date(column: Profile) -> bool:
    """Whether the date fixes the column, as it does a year of sale. The market index has that."""
    days, levels = pd.factorize(column.evidence.day)[0], column.levels[column.evidence.rows]
    n_days = days.max(initial=-1) + 1
    if n_days < 2 or len(days) < n_days + 30 or np.bincount(levels + 1).max() > 0.98 * len(levels):
        return False
    return len(pd.unique(days * (levels.max() + 2) + levels)) == n_days


def twins(columns: list[Profile]) -> dict[Hashable, str]:
    """Of categories with the same levels under other labels, all but the one in the most words."""
    found: dict[Hashable, str] = {}
    wordiest_first = sorted(columns, key=lambda c: -c.sample.astype(str).str.len().mean())
    for kept, other in combinations(wordiest_first, 2):
        n_levels = len(kept.counts)
        if kept.name in found or n_levels < 3 or abs(len(other.counts) - n_levels) > n_levels / 10:
            continue
        n_pairs = len(pd.unique(kept.levels * (other.levels.max() + 2) + other.levels))
        if n_pairs <= max(len(pd.unique(kept.levels)), len(pd.unique(other.levels))):
            found.setdefault(other.name, f"the same as '{kept.name}'")
    return found


def _restates(column: Profile, price: Floats) -> bool:
    return _brackets(column, price) or (column.is_numeric and _has_order_of(column, price))


def _brackets(column: Profile, price: Floats) -> bool:
    """Whether the levels cut the prices into ranges that touch. Rents and sales do not touch."""
    levels = np.where(np.isnan(price), -1, column.levels[column.evidence.rows])
    order = np.lexsort([levels, price])
    levels, price = levels[order][levels[order] >= 0], price[order][levels[order] >= 0]
    n_levels, cuts = len(pd.unique(levels)), np.flatnonzero(np.diff(levels))
    if n_levels < 2 or len(levels) - np.bincount(levels).max() < max(2 * n_levels, _LEAST_ROWS):
        return False
    return len(cuts) < 1.5 * n_levels - 1 and bool(
        np.median(price[cuts + 1] / price[cuts]) < 1 + _BRACKET_GAP
    )


def _takes_few_values(share: Floats, price: Floats) -> bool:
    """Whether a few shares account for nearly all the different prices."""
    pairs = pd.DataFrame({"share": np.log(share).round(3), "price": price}).dropna()
    counts = pairs.drop_duplicates()["share"].value_counts()
    return bool(
        counts.sum() >= _LEAST_AMOUNTS
        and counts.iloc[:_FEW_SHARES].sum() > _ROUNDED_SHARE * counts.sum()
    )


def _has_order_of(column: Profile, price: Floats, least: float = _SAME_ORDER) -> bool:
    values = np.where(np.isnan(price) | (column.sampled == 0), np.nan, column.sampled)
    is_varied = len(np.unique(values[np.isfinite(values)])) >= _LEAST_ROWS
    return is_varied and abs(column.evidence.correlation(values, price)) > least


def _price_rates(columns: list[Profile]) -> list[Hashable]:
    """Columns that are the price over another one, in any unit, to within their own rounding."""
    columns = [column for column in columns if len(column.counts) >= 5]
    if len(columns) < 2 or np.isnan(columns[0].evidence.price).all():
        return []
    every = slice(None, None, len(columns[0].sampled) // _SAMPLE_ROWS + 1)
    price = columns[0].evidence.price[every]
    values = np.column_stack([column.positive[every] for column in columns])
    logs, steps = np.log(values), [_step(column) for column in values.T]
    found = []
    for a, b in _reciprocal_pairs(np.log(price), logs):
        fits = {
            i: _rounded_share(values[:, i], price / values[:, j], steps[i])
            for i, j in ((a, b), (b, a))
        }
        # If either could be the rate, it is the one with the more digits.
        rate = max(fits, key=lambda i: (round(fits[i], 2), columns[i].typical / steps[i]))
        if fits[rate] >= _ROUNDED_SHARE:
            found.append(columns[rate].name)
    return found


def _reciprocal_pairs(log_price: Floats, logs: Floats) -> list[tuple[int, int]]:
    """Pairs whose product follows the price at least twice as closely as either does alone."""
    rest = log_price[:, None] - logs
    alone = _scatter(rest)
    return [
        (a, int(b))
        for a in range(logs.shape[1])
        for b in a
        + 1
        + np.flatnonzero(
            _scatter(rest[:, [a]] - logs[:, a + 1 :]) < np.minimum(alone[a], alone[a + 1 :]) / 2
        )
    ]


def _scatter(table: Floats) -> Floats:
    """The interquartile range of each column; infinite if it has few values."""
    ordered, n = np.sort(table, axis=0), np.isfinite(table).sum(axis=0)
    columns = np.arange(table.shape[1])
    spread = ordered[3 * n // 4 - 1, columns] - ordered[n // 4, columns]
    return np.where(n >= _LEAST_ROWS, spread, np.inf)


def _step(values: Floats) -> float:
    """The unit to which the values are rounded, as far as their gaps show."""
    return float(np.diff(np.unique(values[np.isfinite(values)])).min(initial=np.inf))


def _rounded_share(rate: Floats, exact: Floats, step: float) -> float:
    known = np.isfinite(rate * exact)
    rate, exact = rate[known], exact[known]
    # Cutting digits off, in place of rounding, shifts all by half a step.
    misses = (
        np.abs(rate + shift - exact * np.median((rate + shift) / exact)) for shift in (0, step / 2)
    )
    return max(float(np.mean(miss <= 0.6 * step + 2e-4 * rate)) for miss in misses)


def _is_appraisal(column: Profile) -> bool:
    evidence = column.evidence
    if column.typical < _LEAST_AMOUNT or not np.isfinite(column.positive).any():
        return False
    is_near = abs(np.log(np.nanmedian(column.positive / evidence.price))) < np.log(_APPRAISAL_RATIO)
    return bool(is_near) and evidence.correlation(column.positive) > _APPRAISAL_CORRELATION


def _parts_of(total: Profile, others: list[Profile]) -> list[Hashable]:
    """The columns that add up to `total`, such as the values of the land and of the building."""
    known = np.isfinite(total.positive)
    others = [column for column in others if np.mean(column.sampled > total.positive) < 0.01]
    if not others:
        return []
    parts = np.nan_to_num(np.column_stack([column.sampled[known] for column in others]))
    whole, rows = total.positive[known], np.arange(known.sum())
    for _ in range(3):  # A few rows never add up.
        shares = np.linalg.lstsq(parts[rows], whole[rows])[0]
        miss = np.abs(parts @ shares - whole) / whole
        rows = np.flatnonzero(miss <= np.quantile(miss, 0.9))
    is_part = (np.abs(shares - 1) < 0.05) & (np.median(miss) < 1e-3)
    return [column.name for column, yes in zip(others, is_part, strict=True) if yes]
