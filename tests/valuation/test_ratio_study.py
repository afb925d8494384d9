import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoknn import InputError
from geoknn.valuation.figures import bands, figures, figures_by
from geoknn.valuation.ratio_study import ratio_statistics, ratio_study


def test_agrees_with_assesspy():
    assesspy = pytest.importorskip("assesspy")
    draw = np.random.default_rng(0)
    price = draw.lognormal(12, 0.6, 500)
    value = 3 * price**0.9 * draw.lognormal(0, 0.15, 500)
    study = ratio_study(value, price)
    for name in ("cod", "prd", "prb"):
        theirs = getattr(assesspy, name)(pd.Series(value), pd.Series(price))
        assert study.loc[name, "value"] == pytest.approx(theirs, rel=1e-9)
        assert study.loc[name, "meets"] == getattr(assesspy, f"{name}_met")(theirs)


def test_tied_prices_in_any_order():
    pairs = [(80, 100), (120, 100), (200, 200)]
    first, *others = (ratio_statistics(*np.transpose(p)) for p in itertools.permutations(pairs))
    assert all(other == first for other in others)
    assert [first["median_ratio"], first["cod"], first["prd"]] == pytest.approx([1, 40 / 3, 1])


@given(st.lists(st.tuples(st.floats(1, 1e6), st.floats(1, 1e6)), min_size=1), st.randoms())
def test_order_changes_no_digit(pairs, random):
    shuffled = random.sample(pairs, len(pairs))
    np.testing.assert_equal(*(ratio_statistics(*np.transpose(p)) for p in (pairs, shuffled)))


def test_what_cannot_be_known_is_nan():
    assert np.isnan(ratio_statistics([90], [100])["prb"])
    study = ratio_study([np.nan], [100])
    assert study["value"].isna().all()
    assert not study["meets"].any()


@pytest.mark.parametrize("price", [[100], [100, 0], [100, np.nan]])
def test_bad_prices(price):
    with pytest.raises(InputError):
        ratio_statistics([1, 2], price)


ROWS = pd.DataFrame({"price": 100.0, "value": [104, 90, 130, np.nan]})
ROWS = ROWS.assign(low=ROWS["value"] - 12, high=ROWS["value"] + 12)


def test_a_refused_row_is_a_miss():
    expected = {"n": 4, "hit_rate": 0.75, "median_error": 0.1, "bias": 0.04, "coverage": 2 / 3}
    expected |= {"within_5": 0.25, "within_10": 0.5, "within_20": 0.5}
    assert {name: figures(ROWS)[name] for name in expected} == pytest.approx(expected)


def test_rows_without_a_group_are_counted():
    table = figures_by(ROWS, pd.Series(["b", "a", None, "b"]))
    assert table["n"].to_dict() == {"a": 1, "b": 2, "(missing)": 1}
    assert table.loc["b", "hit_rate"] == 0.5


def test_equal_prices_share_a_band():
    assert bands(pd.Series([5.0] * 8 + [20_000.0, 30_000.0])).value_counts().to_dict() == {
        "5 to 5": 8,
        "20,000 to 30,000": 2,
    }
