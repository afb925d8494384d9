"""From encoded sales to a model: the similarity, then the local adjustment, then the range."""

import numpy as np

from geoknn import progress
from geoknn.arrays import Floats, Ints
from geoknn.neighbors.distance import MixedDistance
from geoknn.search.pool import map_slices
from geoknn.valuation.attributes import Encoding
from geoknn.valuation.candidates import Limits
from geoknn.valuation.forest import N_FOLDS
from geoknn.valuation.homes import Homes
from geoknn.valuation.learning import Learner, Study
from geoknn.valuation.local import LocalAdjustment, gather_clues
from geoknn.valuation.model import SLICE, Model
from geoknn.valuation.ranges import Ranges

_FORWARD_SHARE = 0.15
_FORWARD_SALES = range(100, 3000)


def train(
    encoding: Encoding,
    sales: Homes,
    log_price: Floats,
    sale_weight: Floats,
    metric: MixedDistance | None,
    n_jobs: int | None,
) -> Model:
    learner = Learner(encoding, sales, log_price, sale_weight, metric, n_jobs)
    study = learner.learn()
    with progress.task("Learning the local adjustment and the range"):
        return _finish(encoding, learner, study, n_jobs)


def _finish(encoding: Encoding, learner: Learner, study: Study, n_jobs: int | None) -> Model:
    market, comparison = learner.market, study.comparison

    def clues_of(run: slice) -> Floats:
        homes = market.sales.take(study.rows[run])
        return gather_clues(market, homes, study.around.take(run), comparison.take(run))

    clues = np.vstack(map_slices(clues_of, len(study.rows), size=SLICE, n_jobs=n_jobs))
    local = LocalAdjustment.fit(clues, comparison, study.residual, n_jobs)
    by_fold = local.by_fold(clues, comparison)
    error = study.residual - _held_out(by_fold, np.arange(len(clues)))
    days = encoding.calendar.natural(encoding.calendar.knots)
    ranges = Ranges.fit(comparison, error, days, market.rates.curves[-1])
    typical_local = float(np.expm1(np.median(np.abs(by_fold.mean(axis=1)))))
    model = Model(encoding, market, learner.noise, local, ranges, typical_local)
    model.ranges = _aged(model, study, error)
    return model


def _aged(model: Model, study: Study, error: Floats) -> Ranges:
    """Value the latest sales from the earlier ones alone, to see how errors grow with time."""
    market, calendar = model.market, model.encoding.calendar
    cutoff = np.quantile(market.sales.day, 1 - _FORWARD_SHARE, method="lower")
    later = np.flatnonzero(market.sales.day[study.rows] > cutoff)
    if len(later) < _FORWARD_SALES.start or len(calendar.knots) == 1:
        return model.ranges
    later = later[:: len(later) // _FORWARD_SALES.stop + 1]
    homes = market.sales.take(study.rows[later])
    homes.z[:, -1] = calendar.standard(np.array(cutoff))  # They keep their place on the index.
    earlier = model.among(np.flatnonzero(market.sales.day <= cutoff))
    comparison, by_fold = model.compare(homes, earlier.ground, earlier, Limits())
    residual = market.log_price[study.rows[later]] - comparison.log_value
    forward = residual * study.inflation[later] - _held_out(by_fold, later)
    spread = model.ranges.spread
    now = error[later] / spread.of(study.comparison.take(later))
    return model.ranges.aged(now, forward, spread.of(comparison), homes.day - cutoff)


def _held_out(by_fold: Floats, positions: Ints) -> Floats:
    return by_fold[np.arange(len(positions)), positions % N_FOLDS]
