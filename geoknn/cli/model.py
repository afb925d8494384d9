"""`geoknn value --model`: a saved valuer, and the options that still apply to it."""

from pathlib import Path

import pandas as pd

from geoknn.cli import console
from geoknn.cli.options import SalesOptions
from geoknn.cli.pairing import Pair, Pairing, listed_features
from geoknn.cli.sales import comparable_limits, say_attributes, warn_of_unknown_own_sales
from geoknn.columns.names import find_column, match_column
from geoknn.errors import InputError, listed
from geoknn.valuation.valuer import Valuer


def load_model(
    path: Path, options: SalesOptions, as_of: pd.Timestamp | None, n_jobs: int | None
) -> Valuer:
    """The saved valuer, with any limits on comparables that the options set."""
    valuer = Valuer.load(path)
    needs = {
        "--date": (options.date, valuer.date, "--date"),
        "--as-of": (options.as_of, valuer.date, "--date"),
        "--max-age": (options.max_age, valuer.date, "--date"),
        "--id": (options.id, valuer.id, "--id"),
    }
    for option, (given, column, fit_option) in needs.items():
        if given is not None and column is None:
            raise InputError(
                f"{option} cannot apply: {path} was fitted without {fit_option}. "
                f"Run 'geoknn fit' again with {fit_option} COL."
            )
    sales = valuer.sales_
    same = [find_column(sales, name, str(path)) for name in options.same]
    console.say(f"{path} holds {console.counted(len(sales), 'sale')}.")
    if as_of is not None and valuer.last_sale_ is not None and as_of < valuer.last_sale_:
        console.warn(
            f"{path} has learned from sales after {as_of:%Y-%m-%d}. For values without hindsight, "
            "give --as-of to 'geoknn fit'."
        )
    return valuer.set_params(n_jobs=n_jobs, **comparable_limits(options, same))


def pair_with_model(pairing: Pairing, valuer: Valuer, options: SalesOptions, name: str) -> None:
    """Find the model's columns among the homes'. Here the options only give the homes' names."""
    pairs = listed_features(options.features, valuer.features_)
    columns = [match_column(valuer.features_, pair.sales) for pair in pairs or []]
    if pairs is not None and _asks_for_other_features(pairs, columns, valuer.features_):
        raise InputError(
            f"The attributes of {name} are fixed: {listed(valuer.features_)}. With --model, "
            "--features MODEL_COL=HOMES_COL only gives their names in the homes. "
            "To use others, run 'geoknn fit' again."
        )
    for column, pair in zip(columns, pairs or [], strict=True):
        pairing.add(column, pair.homes)
    for column, option in ((valuer.date, options.date), (valuer.id, options.id)):
        if column is not None:
            pair = Pair.parse(option or str(column), [column])
            is_namesake = pair.homes is None and match_column([column], pair.sales) is not None
            pairing.add(column, None if is_namesake else pair.homes or pair.sales)
    pairing.require([*valuer.features_, *(valuer.same or [])], name)

    say_attributes(valuer.features_)
    pairing.identifier = pairing.homes_column.get(valuer.id)
    if valuer.id is not None and pairing.identifier is None and not valuer.own_sales:
        warn_of_unknown_own_sales(pairing.homes.name, valuer.id)


def _asks_for_other_features(
    pairs: list[Pair], columns: list[object], features: list[object]
) -> bool:
    only_renames = bool(pairs) and any(pair.homes for pair in pairs)
    return None in columns or not (only_renames or {*columns} == {*features})
