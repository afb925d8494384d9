"""How a fitted model values encoded homes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from geoknn.arrays import Floats, Ints
from geoknn.search.index import spatial_order
from geoknn.search.pool import map_slices
from geoknn.valuation import tuning
from geoknn.valuation.comparables import Candidates, Ground, Limits
from geoknn.valuation.covariance import PARTS
from geoknn.valuation.intake.attributes import Encoding
from geoknn.valuation.intake.encoded import Homes
from geoknn.valuation.intervals import Intervals
from geoknn.valuation.market import Comparison, Market, mean_spacing_m, padded
from geoknn.valuation.market_index import Calendar
from geoknn.valuation.residual_model import ResidualModel, gather_features

SLICE = 2048


@dataclass(frozen=True)
class Values:
    """The outcome for each home. A home without comparables has a NaN `log_value`."""

    log_value: Floats
    local: Floats
    spread: Floats
    nearest_m: Floats
    sale: Ints  # These two have no columns unless the comparables were asked for.
    weights: Floats

    @classmethod
    def blank(cls, n: int, width: int) -> "Values":
        log_value, local, spread, nearest_m = np.full((4, n), np.nan)
        sale, weights = np.full((n, width), -1), np.zeros((n, width))
        return cls(log_value, local, spread, nearest_m, sale, weights)


class Model:
    def __init__(
        self,
        encoding: Encoding,
        calendar: Calendar,
        market: Market,
        noise: Floats,
        local: ResidualModel,
        intervals: Intervals,
        typical_local: float,
    ) -> None:
        self.encoding, self.market, self.noise = encoding, market, noise
        self.calendar = calendar
        self.local, self.intervals, self.typical_local = local, intervals, typical_local

    @cached_property
    def everywhere(self) -> Candidates:
        return self.among(np.arange(len(self.noise)))

    def is_consistent(self) -> bool:
        """Whether the kernels, which check no bounds, can safely run on these parts."""
        market, n_columns = self.market, self.market.points.shape[1]
        covariance = market.similarity.covariance
        return (
            len(market.sales.z) == len(self.noise) > 0
            and len(market.hedonic.curves) == len(self.encoding.attributes) + 1
            and covariance.column_scales.shape == (n_columns,)
            and covariance.stretch.shape == PARTS.shape
            and covariance.sill.shape == (len(PARTS),)
            and covariance.sill_by_setting.shape == (len(PARTS), 2)
        )

    def among(self, members: Ints) -> Candidates:
        return self.market.candidates(Ground(self.market.sales, members))

    def compare(
        self, homes: Homes, context: Ground, among: Candidates, limits: Limits
    ) -> tuple[Comparison, Floats]:
        """The homes beside their comparables, and each fold's local adjustment."""
        market = self.market
        around = context.around(homes)
        setting = padded(around)
        near, spacing_m = setting.sale[:, : tuning.N_SETTING], mean_spacing_m(setting)
        adjustments = market.adjustments(homes)
        covariates = market.covariates(homes, adjustments[0], near, spacing_m)
        if among.ground is not context or limits.age_days < np.inf:
            around = among.ground.around(homes, limits.age_days)
        chosen = market.choose(homes, covariates, around, among, limits)
        kriged = market.krige(covariates, chosen, self.noise[chosen])
        comparison = market.compare(adjustments, chosen, kriged)
        features = gather_features(market, homes, setting, comparison)
        return comparison, self.local.by_fold(features, comparison)

    def value(
        self,
        homes: Homes,
        limits: Limits,
        kinds: tuple[Ints, Ints] | None,
        *,
        explain: bool,
        n_jobs: int | None,
    ) -> Values:
        """With `kinds` of the homes and of the sales, a comparable is of its home's kind."""
        n, width = len(homes), tuning.N_COMPARABLES if explain else 0
        values = Values.blank(n, width)
        context = self.everywhere.ground

        def fill(ordered: Ints, among: Candidates, run: slice) -> None:
            rows = ordered[run]
            part = homes.take(rows)
            comparison, by_fold = self.compare(part, context, among, limits)
            values.local[rows] = local = by_fold.mean(axis=1)
            has_any = comparison.sale[:, 0] >= 0
            values.log_value[rows] = np.where(has_any, comparison.log_value + local, np.nan)
            values.spread[rows] = np.where(has_any, self.intervals.spread.of(comparison), np.nan)
            values.nearest_m[rows] = self.market.nearest_m(part, comparison)
            values.sale[rows] = comparison.sale[:, :width]
            values.weights[rows] = comparison.weights[:, :width]

        for rows, among in self._groups(homes, limits, kinds):
            ordered = rows[spatial_order(homes.lat[rows], homes.lon[rows])]
            map_slices(
                partial(fill, ordered, among),
                len(rows),
                size=SLICE,
                n_jobs=n_jobs,
                label="Valuing" if len(rows) > 10 * SLICE else None,
            )
        return values

    def _groups(
        self, homes: Homes, limits: Limits, kinds: tuple[Ints, Ints] | None
    ) -> Iterator[tuple[Ints, Candidates]]:
        """Homes of one kind and about one date share a search over the sales that suit them."""
        if kinds is None and limits.age_days == np.inf:
            yield np.arange(len(homes)), self.everywhere
            return
        sales = self.market.sales
        own_kind, their_kind = kinds or (np.zeros(len(homes)), np.zeros(len(sales)))
        period_days = max(min(limits.age_days, 1e6) // 4, 1)
        keys = np.column_stack([own_kind, homes.day // period_days])
        for rows in map(np.asarray, pd.DataFrame(keys).groupby([0, 1]).indices.values()):
            kind, period = keys[rows[0]]
            apart = np.abs(sales.day - (period + 0.5) * period_days) - period_days / 2
            members = np.flatnonzero((their_kind == kind) & (apart <= limits.age_days))
            if len(members):
                yield rows, self.among(members)
