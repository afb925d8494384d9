"""What a smoothing job learns from: the districts, a joined table and the support."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geoknn.columns.names import match_column
from geoknn.errors import missing_column
from geoknn.files.table import Table
from geoknn.jobs.figures import read_figures, split_rate
from geoknn.jobs.job import Data, Job, Names, counted, naming, several
from geoknn.jobs.joins import join_tables, with_key_parts
from geoknn.jobs.pairing import Pair
from geoknn.locations import locate
from geoknn.smoothing.smoother import Smoother


@dataclass(frozen=True)
class Districts:
    """The districts' own `table`, and `X`: a row for each district, with the joined columns."""

    table: Table
    X: pd.DataFrame
    y: pd.DataFrame
    populations: dict[str, pd.Series]
    guides: dict[Hashable, str]  # Each with its name among the targets.
    label: Hashable | None
    smoother: Smoother

    def fit(self, job: Job) -> Smoother:
        """The fitted smoother, once the summary tells of it."""
        with naming(self.table.name):
            smoother = self.smoother.fit(self.X, self.y, self.populations)
        _summarise(job, smoother, self.table.name)
        smoother.support = None  # The fit has what it needs, and workers are sent no more.
        return smoother


def read_districts(
    job: Job,
    districts: Data,
    *,
    value: Names = (),
    rate: Names = (),
    count: Names = (),
    population: str | None = None,
    join: Data | None = None,
    on: str = "",
    sum: Names = (),
    where: Names = (),
    guides: Names = (),
    label: str | None = None,
    support: Data | None = None,
    support_weight: str | None = None,
    **options: Any,
) -> Districts:
    """Read the figures that `smooth` describes. `options` are the smoother's other arguments."""
    table = job.table(districts, "the districts")
    locate(table.frame, table=table.name)
    other = None if join is None else with_key_parts(job.table(join, "the joined table"))
    sources = [table] if other is None else [other, table]
    columns = list(dict.fromkeys(column for source in sources for column in source.frame.columns))

    def source_of(name: Hashable) -> Table:
        found = (one for one in sources if match_column(one.frame.columns, name) is not None)
        if (source := next(found, None)) is None and other is not None:
            raise missing_column(name, columns, f"{table.name} or {other.name}")
        return table if source is None else source

    def labels(names: Any) -> list[Hashable]:
        return [source_of(name).column(name) for name in several(names)]

    rates = [labels(split_rate(text, columns)) for text in several(rate)]
    values, counts, people, named = map(labels, (value, count, population, label))
    pairs = [Pair.parse(guide, columns) for guide in several(guides)]
    guide_names = {labels(own)[0]: theirs or own for own, theirs in pairs}
    totals = [*counts, *people, *(name for pair in rates for name in pair)]
    figures = list(dict.fromkeys([*values, *guide_names, *totals]))

    for source in sources:
        job.use(source, [name for name in figures if source_of(name) is source])
    if other is None:
        table = job.pick(table, where)
        X = table.frame.copy()
        for name in figures:
            X[name] = read_figures(job, X[name], table.name)
    else:
        used = [*figures, *named]
        table, X = join_tables(
            job,
            table,
            other,
            on=on,
            used=used,
            figures=figures,
            totals=totals,
            sum=sum,
            where=where,
        )

    weights = X[people[0]] if people else None
    variables = [(str(name), "value", X[name], weights) for name in values]
    tops = [*values, *counts, *(top for top, _ in rates)]
    for top, bottom in rates:
        name = str(top) if tops.count(top) == 1 < len(tops) else f"{top}/{bottom}"
        variables.append((name, "rate", X[top] / X[bottom], X[people[0] if people else bottom]))
    variables += [(str(name), "count", X[name], weights) for name in counts]
    if values and not people:
        job.say("Districts count alike. To weigh them by their people, add `population=COL`.")

    if support is not None:
        places = job.table(support, "the support")
        locate(places.frame, table=places.name)
        options["support"] = places.frame
        if support_weight:
            options["support_weight"] = weight = places.column(support_weight)
            options["support"] = places.frame.copy()
            options["support"][weight] = read_figures(job, places.frame[weight], places.name)
    kinds = {name: kind for name, kind, _, _ in variables}
    return Districts(
        table,
        X,
        pd.concat([column.rename(name) for name, _, column, _ in variables], axis=1),
        {name: weights for name, _, _, weights in variables if weights is not None},
        guide_names,
        next(iter(named), None),
        Smoother(kind=kinds, guides=list(guide_names), **options),
    )


def _summarise(job: Job, smoother: Smoother, file: str) -> None:
    if smoother.n_repaired_:
        job.say(f"Repaired {counted(smoother.n_repaired_, 'invalid polygon')}.")
    districts = counted(len(smoother.districts_) - smoother.n_unplaced_, "district")
    for variable in smoother.variables_:
        name = variable.name
        if smoother.preserves_means_:
            how = f"keeping each one's figure (gap: {smoother.gaps_[name]:.1%} of their spread)"
        else:
            how = f"averaging the {smoother.k_[name]} nearest"
        what = f"'{name}', as a density per km²," if variable.kind == "count" else f"'{name}'"
        job.say(f"Smoothed {what} over {districts} of {file}, {how}.")
        filled = variable.filled & ~np.isnan(variable.level)
        if filled.any():
            empty = int((filled & (variable.population == 0)).sum())
            causes = {"with no people": empty, "with no value": int(filled.sum()) - empty}
            told = ", ".join(f"{number:,} {cause}" for cause, number in causes.items() if number)
            job.say(f"  Filled {filled.sum():,} from their neighbours: {told}.")
        if smoother.guides:
            explained = smoother.guides_["explained"][name].iloc[0]
            job.say(f"  Guides explain {explained:.0%} of the differences between neighbours.")
