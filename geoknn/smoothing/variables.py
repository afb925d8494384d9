"""What is smoothed: the districts' figures, their kind, and the people behind them."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoknn.columns.categories import is_blank
from geoknn.columns.numbers import to_floats
from geoknn.errors import InputError, listed
from geoknn.locations import Floats

KINDS = ("value", "rate", "count")
_CODE = re.compile(r"-(9{3,}|(\d)\2{5,})\.0")


@dataclass(frozen=True)
class Variable:
    """One figure for each district.

    `published` is the figure as given. `level` is on the scale of the surface, which for a count
    is per km², and holds the surface's own mean where the district is `filled`.
    """

    name: str
    kind: str
    published: Floats
    population: Floats
    level: Floats
    filled: NDArray[np.bool_]
    bounds: tuple[float, float]
    has_population: bool  # if not, each district counts as one

    @property
    def is_share(self) -> bool:
        return self.kind != "count" and self.bounds == (0, 1)

    def people(self, counted: Floats) -> Floats:
        """A sum of `population` as it is reported: NaN if none was given."""
        return counted if self.has_population else np.full(len(counted), np.nan)

    def take(self, rows: NDArray[np.integer]) -> "Variable":
        """The districts at these positions."""
        return replace(
            self,
            published=self.published[rows],
            population=self.population[rows],
            level=self.level[rows],
            filled=self.filled[rows],
        )


def read_variables(
    y: Any, sample_weight: Any, kind: Any, bounds: Any, index: pd.Index
) -> list[Variable]:
    """Check `y`, and the options that are given once or as {variable: option}."""
    figures = _columns(y, "y", index)
    names = ["value" if column.name is None else str(column.name) for column in figures]
    if len(set(names)) < len(names):
        raise InputError(f"Variables need different names; got {listed(names)}.")
    options = {"sample_weight": sample_weight, "kind": kind, "bounds": bounds}
    each = [_by_variable(names, option, argument) for argument, option in options.items()]
    return [_variable(*given) for given in zip(names, figures, *each, strict=True)]


def _variable(name: str, column: pd.Series, weights: Any, kind: Any, bounds: Any) -> Variable:
    kind = kind or "value"
    if kind not in KINDS:
        raise InputError(f"Unknown kind {kind!r}. Choose from {listed(KINDS)}.")
    published = numbers(column, f"'{name}'", negative=kind != "count")
    population = np.ones(len(column))
    if weights is not None:
        people, *more = _columns(weights, "sample_weight", column.index)
        if more:
            raise InputError("sample_weight must be one column, or {variable: column}.")
        label = "The population" + ("" if people.name is None else f" '{people.name}'")
        population = np.nan_to_num(numbers(people, label, negative=False))
    filled = np.isnan(published) | ((population == 0) & (kind != "count"))
    if filled.all():
        raise InputError(f"No district has both a figure for '{name}' and people in it.")
    limits = _bounds(name, published[~filled], kind, bounds)
    level = np.where(filled, np.nan, published)
    return Variable(name, kind, published, population, level, filled, limits, weights is not None)


def numbers(column: pd.Series, label: str, *, negative: bool = True) -> Floats:
    """The column as floats, NaN where it is blank or infinite, as a rate over nobody is."""
    values = _without_codes(to_floats(column), label)
    wrong = np.zeros(len(values), bool) if negative else values < 0
    problem = "is negative"
    if not (wrong.any() or pd.api.types.is_numeric_dtype(column)):
        wrong, problem = np.isnan(values) & ~is_blank(column), "is not a number"
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{label} {problem} in row {column.index[row]}: '{column.iloc[row]}'. "
            "Correct it, or leave it empty if it is unknown."
        )
    return values


def result_frame(
    by_variable: Mapping[str, Mapping[str, Any]], notes: pd.DataFrame, **shared: Floats
) -> pd.DataFrame:
    """Each variable's `value`, the `notes`, the variables' other columns, then the `shared`.

    A column takes its variable's name only when there are several.
    """
    values: dict[Any, Any] = {}
    details: dict[Any, Any] = {}
    for name, columns in by_variable.items():
        for column, cells in columns.items():
            label = column if len(by_variable) == 1 else f"{name}_{column}"
            (values if column == "value" else details)[label] = cells
    values.update((label, cells.array) for label, cells in notes.items())
    return pd.DataFrame(values | details | shared, index=notes.index, copy=False)


def spread(values: Floats, weights: Floats) -> float:
    """The weighted standard deviation."""
    centre = np.average(values, weights=weights)
    return float(np.sqrt(np.average((values - centre) ** 2, weights=weights)))


def _without_codes(values: Floats, label: str) -> Floats:
    """Statistical offices write -999 or -666666666 for a figure that they withhold."""
    negative = np.unique(values[values < 0])
    if len(negative) == 0 or not all(_CODE.fullmatch(f"{value:.1f}") for value in negative):
        return values
    warnings.warn(f"{label} holds {negative[0]:.0f}, taken as a code for unknown.", stacklevel=2)
    return np.where(values < 0, np.nan, values)


def _columns(data: Any, argument: str, index: pd.Index) -> list[pd.Series]:
    if np.ndim(data) not in (1, 2) or len(data) != len(index) or np.size(data) == 0:
        raise InputError(
            f"{argument} needs one row for each of the {len(index):,} districts, such as "
            f"districts['column']; got {type(data).__name__} of shape {np.shape(data)}."
        )
    if np.ndim(data) == 1:
        return [pd.Series(data).set_axis(index)]
    return [column for _, column in pd.DataFrame(data).set_axis(index).items()]


def _by_variable(names: list[str], option: Any, argument: str) -> list[Any]:
    if not isinstance(option, Mapping):
        return [option] * len(names)
    by_name = {str(key): value for key, value in option.items()}
    if unknown := [key for key in by_name if key not in names]:
        raise InputError(f"{argument} names {listed(unknown)}, but y has {listed(names)}.")
    return [by_name.get(name) for name in names]


def _bounds(name: str, known: Floats, kind: str, given: Any) -> tuple[float, float]:
    least, most = known.min(), known.max()
    if kind == "count":
        return 0.0, np.inf
    if given is None:
        if least < 0:
            return -np.inf, np.inf
        return 0.0, next(top for top in (1.0, 100.0, np.inf) if most <= top)
    if np.shape(given) != (2,):
        raise InputError(f"bounds must be (low, high), with None for no limit; got {given!r}.")
    low = -np.inf if given[0] is None else float(given[0])
    high = np.inf if given[1] is None else float(given[1])
    if not low <= least <= most <= high:
        raise InputError(
            f"'{name}' runs from {least:g} to {most:g}, outside its bounds {low:g} to {high:g}."
        )
    return low, high
