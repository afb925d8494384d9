import datetime as dt

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoknn import InputError
from geoknn.columns.dates import parse_dates


def parsed(cells, date_format=None):
    dates = parse_dates(pd.Series(cells, name="sold"), date_format=date_format)
    return [str(date).removesuffix(" 00:00:00") for date in dates]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (960423, "1996-04-23"),
        ("960423", "1996-04-23"),
        (960423.0, "1996-04-23"),
        (20141013, "2014-10-13"),
        (13102014, "2014-10-13"),
        ("20141013T000000", "2014-10-13"),
        (20141013153000, "2014-10-13 15:30:00"),
        ("Wed May 21 00:00:00 EDT 2008", "2008-05-21"),
        ("Wed, 21 May 2008 23:30:00 -0400", "2008-05-21 23:30:00"),
        ("2016-03-12T23:30:00.250+02:00", "2016-03-12 23:30:00.250000"),
        ("2016-03-12T01:00:00Z", "2016-03-12 01:00:00"),
        ("2016/3/12", "2016-03-12"),
        ("2016年3月12日", "2016-03-12"),
        ("3/13/2016 12:05 AM", "2016-03-13 00:05:00"),
        ("3/13/16 1:05:09 pm", "2016-03-13 13:05:09"),
        ("13.03.2016", "2016-03-13"),
        ("3/3/2016", "2016-03-03"),
        ("21-May-08", "2008-05-21"),
        ("21MAY2008", "2008-05-21"),
        ("September 3rd, 2019", "2019-09-03"),
        ("1er août 2020", "2020-08-01"),
        ("3. März 2021", "2021-03-03"),
        ("12 de marzo de 2016", "2016-03-12"),
        ("May 2008", "2008-05-01"),
        ("2008-05", "2008-05-01"),
        ("2008Q3", "2008-07-01"),
        (2008, "2008-01-01"),
        (43831, "2020-01-01"),
        (41925.5, "2014-10-13 12:00:00"),
        (1413158400, "2014-10-13"),
        (1413158400000, "2014-10-13"),
        (dt.date(2014, 10, 13), "2014-10-13"),
        (pd.Period("2014-10"), "2014-10-01"),
        (pd.Timestamp("2014-10-13 23:00", tz="America/Los_Angeles"), "2014-10-13 23:00:00"),
    ],
)
def test_spellings(cell, expected):
    assert parsed([cell]) == [expected]


def test_one_cell_settles_the_order_for_the_column():
    assert parsed(["3/12/2016", "25/12/2016"]) == ["2016-12-03", "2016-12-25"]
    assert parsed(["3/12/2016", "12/25/2016"]) == ["2016-03-12", "2016-12-25"]
    assert parsed([991231, 104, 50423]) == ["1999-12-31", "2000-01-04", "2005-04-23"]
    assert parsed([141002, 141128, 150115]) == ["2014-10-02", "2014-11-28", "2015-01-15"]
    assert parsed([201210, 201411]) == ["2012-10-01", "2014-11-01"]


@pytest.mark.parametrize("cells", [["3/12/2016"], ["03.04.2016", "05.06.2016"], ["010203"]])
def test_never_guesses_day_and_month(cells):
    with pytest.raises(InputError, match=r"'sold'.*date_format="):
        parsed(cells)


@pytest.mark.parametrize(
    ("cell", "date_format", "expected"),
    [
        ("3/12/2016", "%d/%m/%Y", "2016-12-03"),
        ("3/12/2016", "%m/%d/%Y", "2016-03-12"),
        ("3.12.16 10:30", "DD/MM/YYYY", "2016-12-03 10:30:00"),
        ("3/12/2016", "mdy", "2016-03-12"),
        ("2016-03-12", "%d/%m/%Y", "2016-03-12"),
        ("2016-03-12", "%Y-%d-%m", "2016-12-03"),
        (10203, "%y%m%d", "2001-02-03"),
        (41013, "excel", "2012-04-14"),
        ("2016/061", "%Y/%j", "2016-03-01"),
    ],
)
def test_a_given_format(cell, date_format, expected):
    assert parsed([cell], date_format) == [expected]


def test_a_format_that_the_cells_contradict_is_refused():
    with pytest.raises(InputError, match="12/25/2016"):
        parsed(["3/12/2016", "12/25/2016"], "%d/%m/%Y")
    with pytest.raises(InputError, match="not a date format"):
        parsed(["3/12/2016"], "european")


def test_a_mixture_of_orders_is_refused():
    with pytest.raises(InputError, match="both day-first and month-first"):
        parsed(["25/12/2016", "26/12/2016", "12/25/2016", "12/26/2016", "3/4/2016"])


def test_odd_cells_are_missing_and_the_index_is_kept():
    cells = ["2016-03-12", "soon", None, "2016-02-30", "0", "2016-03-13", "2016-03-14"]
    dates = parse_dates(pd.Series(cells, index=list("abcdeff")))
    assert dates.notna().tolist() == [True, False, False, False, False, True, True]
    assert list(dates.index) == list("abcdeff")
    assert parsed([None, None]) == ["NaT", "NaT"]
    assert parsed([]) == []


@pytest.mark.parametrize("cells", [[1, 2, 3], ["red", "green"], pd.to_datetime([960423])])
def test_never_1970(cells):
    with pytest.raises(InputError):
        parsed(cells)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.dates(dt.date(1980, 1, 1), dt.date(2024, 12, 31)), min_size=1, max_size=6),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%Y%m%d", "%d%m%Y", "%d %b %Y"]),
)
def test_dates_are_right_or_refused(days, spelling):
    cells, expected = [day.strftime(spelling) for day in days], list(map(str, days))
    assert parsed(cells, spelling) == expected
    try:
        assert parsed(cells) == expected
    except InputError as error:
        assert "date_format=" in str(error)
