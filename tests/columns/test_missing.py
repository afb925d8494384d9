import numpy as np
import pandas as pd
import pytest

from geoknn.columns.missing import find_codes, is_code, is_declared

GROWTH = [1.5, -2.0, 3.0, 0.5, 2.0, -1.0]
AREAS = [520.0, 900, 1400, 2100, 3900]
YEARS = [1905.0, 1950, 1988, 2020]


@pytest.mark.parametrize(
    ("real", "codes"),
    [
        (GROWTH, [-666666666]),
        (GROWTH, [-999999999, -222222222]),
        (GROWTH, [-99]),
        (GROWTH, [float(np.float32(-3.4e38))]),
        (GROWTH, [9.97e36]),
        (GROWTH, [-32768]),
        (AREAS, [-99997]),
        (AREAS, [-99999999, 999999]),
        (AREAS, [-1]),
        ([107.0, 150, 205], [-9]),
        (AREAS, [-8, -998, -1e9]),
        ([-40.0, 9_000, 250_000], [-99997]),
        ([*np.linspace(-9, 9, 50)], [-99.9]),
        ([1.0, 2, 3], [-9] * 3),
        (AREAS, [9999] * 3),
        (AREAS, [99999.99]),
        (YEARS, [-9, 9999]),
        ([500.0] * 5, [-99997]),
        ([0.0, 1, 2, 3, 5], [99]),
    ],
)
def test_a_code_far_from_the_rest_is_found(real, codes):
    assert find_codes(np.array(real + codes, float)) == sorted(set(codes))


@pytest.mark.parametrize(
    "real",
    [
        [*AREAS, 1_651_359],
        [*AREAS, 9999],
        [*GROWTH, -412.7],
        [-99, -80, -40, 10, 150],
        [-1, 0, 1, 2, 12],
        [-1, 2, 3, 4],
        [*range(-9, 9)] * 3,
        [-9999, -4000, 200, 30_000],
        [310_000, 520_000, 999_999],
        [12, 30, 45, 99],
        [800, 820, 999],
        [99, 100, 102],
        [99, 99],
        [],
    ],
)
def test_real_extremes_and_negatives_stay(real):
    assert find_codes(np.array(real, float)) == []


def test_later_cells_are_judged_alone():
    found = is_code(np.array([999_999, 5000, 999, -9999, np.nan]), 500, 4000)
    assert found.tolist() == [True, False, False, True, False]


def test_declared_codes_match_numbers_and_text():
    assert is_declared(pd.Series([0.0, 7.0, np.nan]), ["0"]).tolist() == [True, False, False]
    assert is_declared(pd.Series(["unk", "No", "-5"]), ["UNK", 0, -5]).tolist() == [1, 0, 1]
