"""What `geoknn smooth` learns from: the districts, a joined table and support points."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from geoknn.cli import console
from geoknn.cli.pairing import Pair
from geoknn.cli.smooth_options import Figures, Method
from geoknn.cli.tables import Inputs, naming
from geoknn.cli.where import pick_rows, split_condition
from geoknn.columns.names import match_column
from geoknn.columns.numbers import parse_numbers
from geoknn.errors import InputError, missing_column
from geoknn.files.table import Table
from geoknn.locations import locate
from geoknn.smoothing.join import has_key, join_rows
from geoknn.smoothing.smoother import Smoother


@dataclass(frozen=True)
class LoadedDistricts:
    """The districts' `table`, and `X`: its frame with the joined columns and the guides."""

    table: Table
    X: pd.DataFrame
    y: pd.DataFrame
    kinds: dict[str, str]
    populations: dict[str, pd.Series]
    guides: dict[Hashable, str]  # each with its name in --at
    label: Hashable | None
    support: pd.DataFrame | None
    support_weight: Hashable | None
    method: Method

    def fit(self, n_jobs: int | None) -> Smoother:
        """The fitted smoother, once its summary is shown."""
        method = self.method
        smoother = Smoother(
            k="auto" if method.k is None else method.k,
            kernel=method.kernel,
            preserve_means="auto" if method.preserve_means is None else method.preserve_means,
            kind=self.kinds,
            support=self.support,
            support_weight=self.support_weight,
            guides=list(self.guides),
            max_distance_m=method.max_distance,
            n_jobs=n_jobs,
        )
        with naming(self.table.name):
            smoother.fit(self.X, self.y, self.populations)
        _summarise(smoother, self.table.name)
        smoother.support = None  # The fit has what it needs, and workers are sent no more.
        return smoother


def load_districts(
    path: Path, figures: Figures, method: Method, label: str | None, inputs: Inputs
) -> LoadedDistricts:
    table = inputs.table(path)
    locate(table.frame, table=table.name)
    other = inputs.table(figures.join) if figures.join else None
    sources = [table] if other is None else [other, table]
    columns = [column for source in sources for column in source.frame.columns]

    def source_of(name: str) -> Table | None:
        return next((s for s in sources if match_column(s.frame.columns, name) is not None), None)

    def label_of(name: str) -> Hashable:
        if (source := source_of(name)) is None and other is not None:
            raise missing_column(name, columns, f"{table.name} or {other.name}")
        return (source or table).column(name)

    rates = [[label_of(name) for name in _split_rate(rate, source_of)] for rate in figures.rate]
    values, counts = (
        [label_of(name) for name in names] for names in (figures.value, figures.count)
    )
    pairs = [Pair.parse(guide, columns) for guide in method.guide]
    guides = {label_of(own): theirs or own for own, theirs in pairs}
    people = [label_of(figures.population)] if figures.population else []
    numeric = [*values, *counts, *guides, *people, *(name for rate in rates for name in rate)]
    named = None if label is None else label_of(label)

    if other is None:
        table = pick_rows(table, figures.where)
        X = table.frame.copy()
    else:
        table, X = _joined(table, other, figures, [*numeric, named])
    for name in dict.fromkeys(numeric):
        X[name] = _numbers(X[name], inputs, (source_of(str(name)) or table).name)

    population = X[people[0]] if people else None
    variables = [(str(name), "value", X[name], population) for name in values]
    tops = [*values, *counts, *(top for top, _ in rates)]
    for top, bottom in rates:
        name = str(top) if tops.count(top) == 1 < len(tops) else f"{top}/{bottom}"
        variables.append((name, "rate", X[top] / X[bottom], X[people[0] if people else bottom]))
    variables += [(str(name), "count", X[name], population) for name in counts]
    if values and not people:
        console.say("Districts count alike. To weigh them by their people, add --population COL.")

    support, support_weight = None, None
    if method.support:
        places = inputs.table(method.support)
        locate(places.frame, table=places.name)
        support = places.frame
        if method.support_weight:
            support_weight = places.column(method.support_weight)
            support[support_weight] = _numbers(support[support_weight], inputs, places.name)
    return LoadedDistricts(
        table,
        X,
        pd.concat([column.rename(name) for name, _, column, _ in variables], axis=1),
        {name: kind for name, kind, _, _ in variables},
        {name: weights for name, _, _, weights in variables if weights is not None},
        guides,
        named,
        support,
        support_weight,
        method,
    )


def _split_rate(rate: str, source_of: Callable[[str], Table | None]) -> tuple[str, str]:
    """Numerator and denominator. A column's own name may hold a slash."""
    splits = [
        (rate[: at.start()].strip(), rate[at.end() :].strip()) for at in re.finditer("/", rate)
    ]
    if not splits:
        raise InputError(
            f"--rate takes NUM/DEN, such as births/people, not '{rate}'. For a column that is "
            "already a rate, use --value with --population."
        )
    return next((pair for pair in splits if all(map(source_of, pair))), splits[0])


def _numbers(cells: pd.Series, inputs: Inputs, file: str) -> pd.Series:
    with naming(file):
        numbers = parse_numbers(cells, decimal=inputs.reading.decimal)
    if numbers.isna().all():
        held = "is empty" if cells.isna().all() else f"holds text like '{cells.dropna().iloc[0]}'"
        raise InputError(f"Column '{cells.name}' of {file} {held}. Choose a column of numbers.")
    if (odd := numbers.isna() & cells.notna()).any():
        console.warn(
            f"'{cells.name}' of {file} has {console.counted(int(odd.sum()), 'cell')} with no "
            f"number, such as '{cells[odd].iloc[0]}', taken as unknown."
        )
    return numbers


def _joined(
    table: Table, other: Table, figures: Figures, used: list[Hashable | None]
) -> tuple[Table, pd.DataFrame]:
    """The districts that --where keeps, and their frame with the `used` columns of `other`."""
    left, _, right = (figures.on or "").partition("=")
    key, other_key = table.column(left.strip()), other.column((right or left).strip())

    def is_own(condition: str) -> bool:
        name = split_condition(condition)[0]
        in_other = match_column(other.frame.columns, name) is not None
        return not in_other or match_column(table.frame.columns, name) is not None

    table = pick_rows(table, [condition for condition in figures.where if is_own(condition)])
    picked = pick_rows(other, [condition for condition in figures.where if not is_own(condition)])
    was_there, is_there = (has_key(table.frame[key], t.frame[other_key]) for t in (other, picked))
    table = table.take(is_there | ~was_there)

    brought = picked.frame[[name for name in picked.frame.columns if name in used]]
    with naming(other.name):
        rows, lost, spare = join_rows(table.frame[key], picked.frame[other_key], brought)
    console.say(f"Joined {(rows >= 0).sum():,} of {len(rows):,} districts to {other.name}.")
    if lost:
        console.warn(lost)
    if spare:
        console.say(spare)
    X = table.frame.copy()
    for name, cells in brought.reset_index(drop=True).reindex(rows).items():
        if name in X and name != key:
            console.say(f"Both files have '{name}'; that of {other.name} is used.")
        X[name] = cells.set_axis(X.index)
    return table, X


def _summarise(smoother: Smoother, file: str) -> None:
    if smoother.n_repaired_:
        console.say(f"Repaired {console.counted(smoother.n_repaired_, 'invalid polygon')}.")
    districts = console.counted(len(smoother.districts_) - smoother.n_unplaced_, "district")
    for variable in smoother.variables_:
        name = variable.name
        if smoother.preserves_means_:
            how = f"keeping each one's figure (gap: {smoother.gaps_[name]:.1%} of their spread)"
        else:
            how = f"averaging the {smoother.k_[name]} nearest"
        what = f"'{name}', as a density per km²," if variable.kind == "count" else f"'{name}'"
        console.say(f"Smoothed {what} over {districts} of {file}, {how}.")
        filled = variable.filled & ~np.isnan(variable.level)
        if filled.any():
            empty = int((filled & (variable.population == 0)).sum())
            causes = {"with no people": empty, "with no value": int(filled.sum()) - empty}
            told = console.breakdown({cause: number for cause, number in causes.items() if number})
            console.say(f"  Filled {filled.sum():,} from their neighbours: {told}.")
        if smoother.guides:
            explained = smoother.guides_["explained"][name].iloc[0]
            console.say(f"  Guides explain {explained:.0%} of the differences between neighbours.")
