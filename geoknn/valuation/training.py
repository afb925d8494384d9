"""From encoded sales to a model: the similarity, then the local adjustment, then the range."""

import numpy as np

from geoknn import progress
from geoknn.arrays import Floats, Ints
from geoknn.search.pool import map_slices
from geoknn.valuation.comparables import Limits
from geoknn.valuation.intake.attributes import Encoding
from geoknn.valuation.intake.preparation import Intake
from geoknn.valuation.intervals import Intervals
from geoknn.valuation.learning import Learner, Study
from geoknn.valuation.market_index import Calendar
from geoknn.valuation.model import SLICE, Model
from geoknn.valuation.residual_model import ResidualModel, gather_features
from geoknn.valuation.trees import N_FOLDS

_FORWARD_SHARE = 0.15
_FORWARD_SALES = range(100, 3000)


def train(intake: Intake, n_jobs: int | None) -> Model:
    encoding, calendar = intake.encoding, Calendar.fit(intake.sales.day)
    sales, log_price = calendar.dated(intake.encoded()), np.log(intake.sales.price)
    learner = Learner(
        encoding, calendar, sales, log_price, intake.sales.weight, intake.metric, n_jobs
    )
    study = learner.learn()
    with progress.task("Learning the local adjustment and the range"):
        return _finish(encoding, calendar, learner, study, n_jobs)


def _finish(
    encoding: Encoding, calendar: Calendar, learner: Learner, study: Study, n_jobs: int | None
) -> Model:
    market, comparison = learner.market, study.comparison

    def features_of(run: slice) -> Floats:
        homes = market.sales.take(study.rows[run])
        return gather_features(market, homes, study.around.take(run), comparison.take(run))

    features = np.vstack(map_slices(features_of, len(study.rows), size=SLICE, n_jobs=n_jobs))
    local = ResidualModel.fit(features, comparison, study.residual, n_jobs)
    by_fold = local.by_fold(features, comparison)
    error = study.residual - _held_out(by_fold, np.arange(len(features)))
    days = calendar.natural(calendar.knots)
    intervals = Intervals.fit(comparison, error, days, market.hedonic.curves[-1])
    typical_local = float(np.expm1(np.median(np.abs(by_fold.mean(axis=1)))))
    model = Model(encoding, calendar, market, learner.noise, local, intervals, typical_local)
    model.intervals = _aged(model, study, error)
    return model


def _aged(model: Model, study: Study, error: Floats) -> Intervals:
    """Value the latest sales from the earlier ones alone, to see how errors grow with time."""
    market, calendar = model.market, model.calendar
    cutoff = np.quantile(market.sales.day, 1 - _FORWARD_SHARE, method="lower")
    later = np.flatnonzero(market.sales.day[study.rows] > cutoff)
    if len(later) < _FORWARD_SALES.start or len(calendar.knots) == 1:
        return model.intervals
    later = later[:: len(later) // _FORWARD_SALES.stop + 1]
    homes = market.sales.take(study.rows[later])
    homes.z[:, -1] = calendar.standard(np.array(cutoff))  # They keep their place on the index.
    earlier = model.among(np.flatnonzero(market.sales.day <= cutoff))
    comparison, by_fold = model.compare(homes, earlier.ground, earlier, Limits())
    residual = market.log_price[study.rows[later]] - comparison.log_value
    forward = residual * study.inflation[later] - _held_out(by_fold, later)
    spread = model.intervals.spread
    now = error[later] / spread.of(study.comparison.take(later))
    return model.intervals.aged(now, forward, spread.of(comparison), homes.day - cutoff)


def _held_out(by_fold: Floats, positions: Ints) -> Floats:
    return by_fold[np.arange(len(positions)), positions % N_FOLDS]
