import pandas as pd
import pytest

from geoknn import InputError
from geoknn.columns.names import find_column, free_name, header_names

FRAME = pd.DataFrame(columns=["Sale Price ", "Année", "area", "AREA"])


@pytest.mark.parametrize(
    ("name", "label"),
    [("sale price", "Sale Price "), ("sale_price", "Sale Price "), ("annee", "Année")],
)
def test_spelling_is_forgiven(name, label):
    assert find_column(FRAME, name) == label


def test_an_exact_name_wins_and_a_tie_is_refused():
    assert find_column(FRAME, "AREA") == "AREA"
    with pytest.raises(InputError, match="could be any of 'area', 'AREA'"):
        find_column(FRAME, "Area")


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(InputError, match=r"in sales\.csv\. Did you mean 'Sale Price '"):
        find_column(FRAME, "sale prise", "sales.csv")


def test_names_are_made_unique():
    assert header_names([" a ", "", "a", "a_2"]) == ["a", "column_2", "a_3", "a_2"]
    assert free_name("value", ["Value", "value_geoknn"]) == "value_geoknn_2"
