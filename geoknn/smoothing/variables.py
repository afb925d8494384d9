"""What is smoothed: the districts' figures, their kind, and the people behind them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoknn.errors import InputError, listed
from geoknn.locations import Floats
from geoknn.neighbors.encoding import is_blank, to_floats

KINDS = ("value", "rate", "count")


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

    @property
    def is_share(self) -> bool:
        return self.kind != "count" and self.bounds == (0, 1)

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
    """Check `y` and the populations: a column each, or one population for all."""
    figures = _columns(y, "y", len(index))
    people = _columns(
        np.ones(len(index)) if sample_weight is None else sample_weight, "sample_weight", len(index)
    )
    if len(people) not in (1, len(figures)):
        raise InputError(
            f"sample_weight has {len(people)} columns and y has {len(figures)}. Give one "
            "population for all variables, or one for each."
        )
    names = ["value" if column.name is None else str(column.name) for column in figures]
    if len(set(names)) < len(names):
        raise InputError(f"Variables need different names; got {listed(names)}.")
    variables = []
    for name, column, weights in zip(names, figures, people * len(figures), strict=False):
        its_kind = _option_for(name, names, kind, "kind") or "value"
        if its_kind not in KINDS:
            raise InputError(f"Unknown kind {its_kind!r}. Choose from {listed(KINDS)}.")
        published = numbers(column.set_axis(index), f"'{name}'", negative=its_kind != "count")
        label = "The population" + (f" '{weights.name}'" if weights.name is not None else "")
        population = np.nan_to_num(numbers(weights.set_axis(index), label, negative=False))
        filled = np.isnan(published) | ((population == 0) & (its_kind != "count"))
        if filled.all():
            raise InputError(f"No district has both a figure for '{name}' and people in it.")
        limits = _bounds(name, published[~filled], its_kind, _option_for(name, names, bounds))
        level = np.where(filled, np.nan, published)
        variables.append(Variable(name, its_kind, published, population, level, filled, limits))
    return variables


def numbers(column: pd.Series, label: str, *, negative: bool = True) -> Floats:
    """The column as floats, NaN where it is blank or infinite, as a rate over nobody is."""
    values = to_floats(column)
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


def column_name(variable: Variable, column: str, n_variables: int) -> str:
    """A result's column takes the variable's name only when there are several."""
    return column if n_variables == 1 else f"{variable.name}_{column}"


def spread(values: Floats, weights: Floats) -> float:
    """The weighted standard deviation."""
    centre = np.average(values, weights=weights)
    return float(np.sqrt(np.average((values - centre) ** 2, weights=weights)))


def _columns(data: Any, argument: str, n_rows: int) -> list[pd.Series]:
    if np.ndim(data) not in (1, 2) or len(data) != n_rows or np.size(data) == 0:
        raise InputError(
            f"{argument} needs one row for each of the {n_rows:,} districts, such as "
            f"districts['column']; got {type(data).__name__} of shape {np.shape(data)}."
        )
    if np.ndim(data) == 1:
        return [pd.Series(data)]
    return [column for _, column in pd.DataFrame(data).items()]


def _option_for(name: str, names: list[str], option: Any, argument: str = "bounds") -> Any:
    if not isinstance(option, Mapping):
        return option
    by_name = {str(key): value for key, value in option.items()}
    if unknown := [key for key in by_name if key not in names]:
        raise InputError(f"{argument} names {listed(unknown)}, but y has {listed(names)}.")
    return by_name.get(name)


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
