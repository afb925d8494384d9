"""Learning the rates and the similarity, by valuing each sale from the others."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TypeVar

import numpy as np

from geoknn import progress
from geoknn.arrays import Floats, Ints
from geoknn.neighbors.adam import Adam
from geoknn.neighbors.distance import MixedDistance
from geoknn.search.pool import map_slices
from geoknn.valuation import tuning
from geoknn.valuation.comparables import (
    Ground,
    Limits,
    Nearest,
    first_kept,
)
from geoknn.valuation.covariance import BLOCK, Covariance, Kriged, System
from geoknn.valuation.hedonic import HedonicFitter
from geoknn.valuation.intake.attributes import Encoding
from geoknn.valuation.intake.encoded import NOBODY, Homes
from geoknn.valuation.market import (
    Comparison,
    Market,
    Similarity,
    mean_spacing_m,
    non_negative,
    padded,
)
from geoknn.valuation.market_index import Calendar
from geoknn.valuation.outliers import N_SHAPES, LeaveOneOut

N_ROUNDS = 3
_BATCH = 2 * BLOCK
_SLICE = 2048
_FEWEST_SUBJECTS = 20
_MAX_STUDY_SALES = 100_000
_MAX_STUDY_CELLS = 30_000_000

Result = TypeVar("Result")


@dataclass(frozen=True)
class Study:
    """A sample of the sales, each valued without its own parcel."""

    rows: Ints
    around: Nearest
    comparison: Comparison
    inflation: Floats  # Undoes the pull of a sale's own price on the rates.
    residual: Floats  # Log price less its estimate, inflated.


class Learner:
    """Alternates between the hedonic, the covariance, and which sales look odd."""

    def __init__(
        self,
        encoding: Encoding,
        calendar: Calendar,
        sales: Homes,
        log_price: Floats,
        sale_weight: Floats,
        metric: MixedDistance | None,
        n_jobs: int | None,
    ) -> None:
        self._sales, self._log_price, self._sale_weight = sales, log_price, sale_weight
        self._metric, self._n_jobs = metric, n_jobs
        self._random = np.random.default_rng(0)
        self._every = np.arange(len(sales))
        self._turn = self._random.permutation(len(sales))
        # Every sale can be a comparable, but it is learned from with a chance that is its weight.
        full_weight = np.sort(sale_weight)[-max(len(sales) // 10, _FEWEST_SUBJECTS)]
        self._subjects = np.flatnonzero(self._random.random(len(sales)) < sale_weight / full_weight)
        self._fitter = HedonicFitter(encoding, calendar, sales, log_price)
        self._leave_one_out: LeaveOneOut | None = None
        self._steps_done = 0
        self._steps = int(np.clip(len(sales) / tuning.SALES_PER_STEP, *tuning.STEPS_PER_ROUND))
        self._ground = Ground(sales, self._every)
        self._around = Nearest.join(
            self._map(lambda rows: padded(self._ground.around(sales.take(rows))), self._every)
        )
        self._chosen = np.full((len(sales), tuning.N_COMPARABLES), -1)
        self._begin()

    def learn(self) -> Study:
        """Afterwards `market` and `noise` are final."""
        study = self._sample(min(_MAX_STUDY_SALES, _MAX_STUDY_CELLS // self._fitter.size))
        with progress.task("Learning what makes homes alike", N_ROUNDS) as advance:
            # Only a sample has comparables until the similarity has roughly settled.
            sample = self._training_sample()
            self._choose(sample)
            self._descend(sample)
            sample = self._training_sample()
            self._choose(sample)
            self._refit_rates(sample)
            advance(1)

            self._descend(sample)
            self._choose(self._every)
            self._cross_validate()
            self._refit_rates(self._training_sample())
            advance(1)

            self._descend(self._training_sample())
            self._cross_validate()
            self._refit_rates(study)
            advance(1)
        return self._study(study)

    @property
    def noise(self) -> Floats:
        """Each sale's variance about the market."""
        nobody = np.full(len(self._every), NOBODY)
        return self._full_noise(self._every[:, None], nobody, self._driven())[:, 0]

    def _begin(self) -> None:
        """Start from plain averages of the nearest sales."""
        rows = self._training_sample()
        near = np.ascontiguousarray(self._around.sale[rows, : tuning.N_NEAREST])
        hedonic = self._fitter.fit(
            rows, near, np.full(near.shape, 1 / tuning.N_NEAREST), np.ones(len(rows))
        )
        effects = hedonic.effects(self._sales)
        importance = effects[:, :-1].std(axis=0)
        attributes = np.argsort(-importance, kind="stable")[: tuning.MAX_SIMILARITY_ATTRIBUTES]
        level = self._log_price - effects.sum(axis=1)
        variance = max(
            np.median((level[rows] - level[near].mean(axis=1)) ** 2) / tuning.MEDIAN_CHI_SQUARE,
            1e-5,
        )
        self._spacing_m = mean_spacing_m(self._around)
        spacing_m = float(np.median(self._spacing_m)) + 1
        self._start = _first_guess(importance[attributes], variance, spacing_m)
        self._adam = Adam(self._start.to_vector())
        similarity = Similarity(attributes, spacing_m, self._start)
        self._set(Market(self._sales, self._log_price, hedonic, similarity, self._metric))

    def _set(self, market: Market) -> None:
        self.market = market
        near = self._around.sale[:, : tuning.N_SETTING]
        self._covariates = market.covariates(self._sales, market.quality, near, self._spacing_m)

    def _training_sample(self) -> Ints:
        """As many sales as one round of descent uses."""
        return self._sample(self._steps * _BATCH)

    def _sample(self, most: int) -> Ints:
        if most >= len(self._subjects):
            return self._subjects
        return np.sort(self._random.choice(self._subjects, most, replace=False))

    def _map(self, work: Callable[[Ints], Result], rows: Ints) -> list[Result]:
        return map_slices(lambda run: work(rows[run]), len(rows), size=_SLICE, n_jobs=self._n_jobs)

    def _choose(self, rows: Ints) -> None:
        among = self.market.candidates(self._ground)

        def choose(part: Ints) -> None:
            homes, covariates = self._sales.take(part), self._covariates.take(part)
            around = self._around.take(part)
            self._chosen[part] = self.market.choose(homes, covariates, around, among, Limits())

        self._map(choose, rows)

    def _residual_shapes(self, chosen: Ints, without_parcel: Ints) -> Floats:
        """`N_SHAPES` layers that say how odd each chosen sale looks."""
        if self._leave_one_out is None:
            return np.zeros((N_SHAPES, *chosen.shape))
        return self._leave_one_out.shapes(chosen, without_parcel)

    def _noise(self, chosen: Ints, driven: Floats, shapes: Floats) -> Floats:
        """The learned variance of each chosen sale, given what its drivers add to the logarithm."""
        covariance = self.market.similarity.covariance
        by_residual = np.tensordot(covariance.noise_by_residual, shapes, 1)
        return np.exp(covariance.noise + driven + by_residual) / self._sale_weight[chosen]

    def _full_noise(self, chosen: Ints, without_parcel: Ints, driven: Floats) -> Floats:
        learned = self._noise(chosen, driven[chosen], self._residual_shapes(chosen, without_parcel))
        return learned + self._covariates.gap_variance[chosen]

    def _driven(self) -> Floats:
        return self._covariates.drivers @ self.market.similarity.covariance.noise_by_driver

    def _krige(self, rows: Ints, chosen: Ints) -> Kriged:
        driven = self._driven()

        def krige(positions: Ints) -> Kriged:
            part, theirs = rows[positions], chosen[positions]
            noise = self._full_noise(theirs, self._sales.parcel[part], driven)
            return self.market.krige(self._covariates.take(part), theirs, noise)

        return Kriged.join(self._map(krige, np.arange(len(rows))))

    def loss_gradient(self, rows: Ints) -> tuple[float, Floats]:
        """The leave-one-out loss of a batch of sales, and its slope by each parameter."""
        market, chosen = self.market, self._chosen[rows]
        covariance, homes = market.similarity.covariance, self._covariates.take(rows)
        drivers = self._covariates.drivers.take(chosen, axis=0)
        shapes = self._residual_shapes(chosen, self._sales.parcel[rows])
        learned = self._noise(chosen, drivers @ covariance.noise_by_driver, shapes)
        noise = learned + self._covariates.gap_variance[chosen]
        system = System(covariance, homes, market.points, chosen, market.level[chosen], noise)
        slopes, by_noise = system.gradient(market.level[rows])
        by_log_noise = by_noise * learned * (chosen >= 0)
        slopes = replace(
            slopes,
            noise=slopes.noise + by_log_noise.sum(),
            noise_by_driver=slopes.noise_by_driver + np.tensordot(by_log_noise, drivers),
            noise_by_residual=np.tensordot(shapes, by_log_noise),
        )
        return system.loss(market.level[rows]), slopes.to_vector()

    def use(self, covariance: Covariance) -> None:
        self.market.similarity = replace(self.market.similarity, covariance=covariance)

    def _descend(self, rows: Ints) -> None:
        pace, stiffness = _tuning(self._start)
        batch = min(_BATCH, len(rows))
        laps = self._steps * batch // len(rows) + 1
        order = np.concatenate([self._random.permutation(rows) for _ in range(laps)])
        start = self._start.to_vector()
        for sales in np.split(order[: self._steps * batch], self._steps):
            self._steps_done += 1
            left = 1 - self._steps_done / (N_ROUNDS * self._steps + 1)
            prior = stiffness * (self._adam.parameters - start) / len(self._subjects)
            gradient = self.loss_gradient(sales)[1] / batch + prior
            vector = self._adam.step(
                gradient, tuning.LEARNING_RATE * min(1, 2 * left + 0.05) * pace
            )
            self.use(self._start.with_vector(vector))

    def _cross_validate(self) -> None:
        level, chosen = self.market.level, self._chosen.copy()
        kriged = self._krige(self._every, chosen)
        weights = non_negative(kriged.weights, chosen)
        estimate = (weights * level[chosen]).sum(axis=1)
        usual = np.median((level - estimate) ** 2 / kriged.variance) / tuning.MEDIAN_CHI_SQUARE
        spread = np.sqrt(kriged.variance * usual + 1e-6)
        parcels = self._sales.parcel.astype(np.int32)[chosen]
        self._leave_one_out = LeaveOneOut(level, estimate, spread, chosen, parcels, weights)

    def _refit_rates(self, rows: Ints) -> None:
        """Each sale is compared only with those before it in a random order, so that every
        price is counted once (Vecchia's likelihood). Leave-one-out differences overfit."""
        chosen = self._chosen[rows]
        is_earlier = (self._turn[chosen] < self._turn[rows, None]) & (chosen >= 0)
        earlier = first_kept(is_earlier, tuning.N_COMPARABLES // 2, chosen)[0]
        has_any = (earlier >= 0).any(axis=1)
        rows, earlier = rows[has_any], earlier[has_any]
        kriged = self._krige(rows, earlier)
        hedonic = self._fitter.fit(rows, earlier, kriged.weights, kriged.prior_variance)
        self._set(
            Market(self._sales, self._log_price, hedonic, self.market.similarity, self._metric)
        )

    def _study(self, rows: Ints) -> Study:
        chosen = self._chosen[rows]
        kriged = self._krige(rows, chosen)
        adjustments = self.market.adjustments(self._sales.take(rows))
        comparison = self.market.compare(adjustments, chosen, kriged)
        leverage = self._fitter.leverage(rows, chosen, comparison.weights, kriged.prior_variance)
        inflation = 1 / (1 - leverage)
        residual = (self._log_price[rows] - comparison.log_value) * inflation
        return Study(rows, self._around.take(rows), comparison, inflation, residual)


def _first_guess(importance: Floats, variance: float, spacing_m: float) -> Covariance:
    """Ranges in proportion to the spacing of the sales, and scales to the attributes' effects."""
    ground = -2 * np.log(spacing_m / 1000)
    shares = (importance + 0.003) / (importance + 0.003).sum()
    return Covariance(
        scales=np.log(np.append(0.5 * np.sqrt(shares), 0.3)),
        stretch=np.array([[ground - 4, -4, 0], [ground - 2, 0, 0], [ground + 2, -2, 0]]),
        sill=np.log(variance * np.array([1, 0.5, 0.3])),
        stretch_by_setting=np.tile([-0.5, 0], (3, 1)),
        sill_by_setting=np.zeros((3, 2)),
        noise=np.log([0.3 * variance]),
        noise_by_driver=np.zeros(len(importance) + 2),
        noise_by_residual=np.array([1.0, 1, 0, 0]),
        own_noise=np.zeros(1),
        pooling=np.log([20.0]),
    )


def _tuning(like: Covariance) -> tuple[Floats, Floats]:
    """`PACE_AND_PRIOR` for each parameter: its pace, and its stiffness."""
    names = [field.name for field in fields(like)]
    table = np.repeat(
        [tuning.PACE_AND_PRIOR[n] for n in names], [getattr(like, n).size for n in names], axis=0
    )
    return table[:, 0], table[:, 1]
