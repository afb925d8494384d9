"""Everything that fitting a valuer produces."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from geoknn.arrays import Ints, Mask
from geoknn.columns.names import match_column
from geoknn.errors import InputError, listed
from geoknn.valuation.estimation import Estimator
from geoknn.valuation.index_fitting import index_through
from geoknn.valuation.intake.attributes import Category, Encoding
from geoknn.valuation.intake.preparation import Intake
from geoknn.valuation.market import Market
from geoknn.valuation.market_index import MarketIndex, check_covers, read_index
from geoknn.valuation.model import Model
from geoknn.valuation.training import train


@dataclass(frozen=True)
class Fitted:
    """The sales as they were read, and what was learned from them."""

    intake: Intake
    model: Model

    @classmethod
    def learn(
        cls,
        intake: Intake,
        monotonic: Mapping[Hashable, int] | None,
        index: MarketIndex | None,
        n_jobs: int | None,
    ) -> Self:
        directions = _directions(intake, monotonic or {})
        if directions.any():
            intake = replace(intake, encoding=_filling_without(intake.encoding, directions != 0))
        estimator = train(intake, directions, index, n_jobs)
        fitted = cls(intake, estimator.model)
        vars(fitted)["estimator"] = estimator
        return fitted

    @cached_property
    def estimator(self) -> Estimator:
        intake, model = self.intake, self.model
        sales = intake.encoded(), np.log(intake.sales.price), model.region
        market = Market(*sales, model.hedonic, model.index, model.similarity, intake.metric)
        return Estimator(model, market)

    def struck(self, exclude: Any) -> Mask | None:
        """Which sales bear these labels. One that was set aside is no comparable anyway."""
        if exclude is None:
            return None
        wanted = list(exclude) if pd.api.types.is_list_like(exclude) else [exclude]
        labels = self.intake.sales.columns.index.to_flat_index()
        struck = labels.isin(wanted)
        known = {*labels[struck], *self.intake.rejected.index}
        if unknown := [label for label in wanted if label not in known]:
            raise InputError(
                f"`exclude=` names {listed(unknown)}, but no sale has such a label. Use those in "
                f"the `sale` column of the comparables, such as {labels[:1].tolist()[0]!r}."
            )
        return struck


def given_index(intake: Intake, series: Any, date_format: str | None) -> MarketIndex | None:
    """The user's own index, if there is one, checked against the sales."""
    if series is None:
        return None
    days, curve = read_index(series, date_format)
    check_covers(days, intake.sales.day)
    return index_through(days, curve)


def _directions(intake: Intake, monotonic: Mapping[Hashable, int]) -> Ints:
    attributes = intake.encoding.attributes
    names = [term.name for term in attributes]
    if not isinstance(monotonic, Mapping) or not all(
        way in (1, 0, -1) for way in monotonic.values()
    ):
        raise InputError(
            "`monotonic=` gives attributes 1 if value rises with them and -1 if it falls, as in "
            f"{{'condition': 1, 'age': -1}}; got {monotonic!r}."
        )
    directions = np.zeros(len(names), dtype=np.int64)
    for wanted, way in monotonic.items():
        name = match_column(names, wanted)
        if name is None:
            why = intake.left_out.get(match_column(list(intake.left_out), wanted))
            raise InputError(
                f"'{wanted}' cannot have a direction, since it is no attribute"
                f"{f' ({why})' if why else ''}. The attributes are {listed(names, 200)}."
            )
        if way and isinstance(attributes[names.index(name)], Category):
            raise InputError(
                f"'{name}' cannot have a direction, since its labels have no order. Give them one "
                "with `ordinal=`."
            )
        if way and intake.metric is not None and name in intake.metric.columns_:
            raise InputError(
                f"'{name}' cannot both have a direction and choose the comparables. Leave it out "
                "of `metric=`."
            )
        directions[names.index(name)] = way
    return directions


def _filling_without(encoding: Encoding, is_directed: Mask) -> Encoding:
    """The encoding, with gaps filled from the free attributes only: row by row, the precision of
    an attribute among those."""
    covariance, precision = np.linalg.inv(encoding.precision), np.zeros_like(encoding.precision)
    for j in range(len(precision)):
        used = np.union1d(np.flatnonzero(~is_directed), [j])
        precision[j, used] = np.linalg.inv(covariance[np.ix_(used, used)])[used == j]
    return replace(encoding, precision=precision)
