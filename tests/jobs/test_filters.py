import pytest

import geoknn as gk
from geoknn.errors import InputError
from geoknn.jobs import pick_rows


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text(
        "Deal Type,price,sold,zip,new\n"
        "sale,100,2020-01-05,01234,true\n"
        "Rent,2.5,2021-06-01,01234,false\n"
        "a=b,300,2022-03-09,98101,false\n"
        ",,,98101,true\n"
    )
    return gk.read(path)


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        ([], [0, 1, 2, 3]),
        (["deal type = RENT"], [1]),
        (["deal_type=sale", "Deal Type=rent"], [0, 1]),
        (["Deal Type!=rent"], [0, 2, 3]),
        (["Deal Type=a=b"], [2]),
        (["Deal Type="], [3]),
        (["Deal Type!="], [0, 1, 2]),
        (["price=100.0"], [0]),
        (["price>2.5", "price<=100"], [0]),
        (["sold>=2021-06-01"], [1, 2]),
        (["sold=2020-01-05"], [0]),
        (["zip=01234", "new=true"], [0]),
    ],
)
def test_picks(table, conditions, rows):
    assert pick_rows(table, conditions).index.tolist() == rows


@pytest.mark.parametrize(
    ("conditions", "words"),
    [
        (["rent"], "COL=VALUE"),
        (["prce=3"], "Did you mean 'price'"),
        (["Deal Type=gift"], "'Rent'"),
        (["price>cheap"], "not a number"),
        (["price=100", "zip=98101"], "meets all"),
    ],
)
def test_refuses(table, conditions, words):
    with pytest.raises(InputError, match=words):
        pick_rows(table, conditions)
