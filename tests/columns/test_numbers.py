import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoknn import InputError
from geoknn.columns.numbers import parse_numbers


def parsed(cells, decimal=None):
    return parse_numbers(pd.Series(cells, name="price"), decimal=decimal).tolist()


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("$1,234", 1234),
        ("-$1,234.50", -1234.5),
        ("($1,234)", -1234),
        ("350 000 €", 350_000),
        ("350\u202f000,50\xa0EUR", 350_000.5),
        ("350.000 €", 350_000),
        ("R$ 1.234.567,8", 1_234_567.8),
        ("CHF 1'250'000.-", 1_250_000),
        ("12,34,567", 1_234_567),
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("−122,3", -122.3),
        ("122.3-", -122.3),
        ("1,5E+03", 1500),
        ("85 m²", 85),
        ("12.5%", 0.125),
        ("１２", 12),
        (".5", 0.5),
    ],
)
def test_spellings(cell, expected):
    assert parsed([cell]) == [expected]


@pytest.mark.parametrize("cell", ["?", "", "12 bis", "1,2,3", "3-4", "12 34", "(5", "1e999", None])
def test_what_is_no_number_is_missing(cell):
    assert np.isnan(parsed([cell])[0])


def test_an_open_mark_is_asked_for():
    with pytest.raises(InputError, match=r"'price' has '1,234'.*--decimal"):
        parsed(["1,234", "12"])
    assert parsed(["1,234"], "comma") == [1.234]
    assert parsed(["1,234"], "point") == [1234]
    assert parsed(["1,234", "2,5"]) == [1.234, 2.5]
    assert parsed(["1,234", "1,000,000"]) == [1234, 1e6]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_any_convention_gives_the_same_numbers(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    assert parsed(cells) == [cent / 100 for cent in cents]
