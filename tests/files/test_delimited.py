import csv
import gzip
import io

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import geoknn as gk
from geoknn.files.reading import read_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLEAN = """parcel,town,sold,price,lat,lon
007,Mérignac,2016-03-25,350000,44.85,-0.64
012,Créteil,2016-04-02,1234567,48.79,2.455
340,Orléans,2016-05-06,,47.9,1.9
"""
EXPECTED = {
    "parcel": ["007", "012", "340"],
    "town": ["Mérignac", "Créteil", "Orléans"],
    "sold": pd.to_datetime(["2016-03-25", "2016-04-02", "2016-05-06"]).as_unit("us"),
    "price": [350_000, 1_234_567, None],
    "lat": [44.85, 48.79, 47.9],
    "lon": [-0.64, 2.455, 1.9],
}
HEADER, ROWS = CLEAN.split("\n", 1)
FRENCH = CLEAN.replace(",", ";").replace(".", ",").replace("350000", "350 000 €")
VARIANTS = {
    "clean": CLEAN,
    "french": FRENCH.replace("2016-03-25", "25/03/2016").replace("2016-04-02", "02/04/2016"),
    "dollars": CLEAN.replace("350000", '"$350,000"').replace(",,", ",N/A,"),
    "tabs": CLEAN.replace(",,", ",?,").replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "title": f'Sales, spring\n"Exported\nby us",2016-06-01\n\n{CLEAN}',
    "blank lines on top": f"\n\nSales\n\n\n{CLEAN}",
    "blank lines and crlf": f"\nSales\n\n{CLEAN}".replace("\n", "\r\n"),
    "padded title": f"Sales,,,,,\n,,,,,\n{CLEAN}",
    "group names": f",,Sale,,Place,\n{CLEAN}",
    "units": f"{HEADER}\n,,,EUR,deg,deg\n{ROWS}",
    "no units": f"{HEADER}\n,,,-,-,-\n{ROWS}",
    "declared separator": f"sep=;\n{FRENCH}",
    "blank rows": f"{HEADER}\n\n,,,,,\n  \n{ROWS},,,,,\n\n",
    "header again": CLEAN.replace("\n012", f"\n{HEADER}\n012"),
    "footer": f"{CLEAN}Total,,,1584567,,\n\nSource: the registry\n",
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "separator after the rows": f"{HEADER}\n" + ROWS.replace("\n", ",\n"),
    "combining accents": CLEAN.replace("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_awkward_files_read_as_the_clean_one(variant, saved, either_parser):
    frame = gk.read(saved(VARIANTS[variant], "sales [1] o'clock.csv"))
    pd.testing.assert_frame_equal(frame, pd.DataFrame(EXPECTED))


@pytest.mark.parametrize(
    ("encoding", "town"),
    [("cp1251", "Санкт-Петербург"), ("gb18030", "上海市浦东新区"), ("cp1252", "Müller Straße")],
)
def test_code_pages_are_recognised_and_said(encoding, town, saved):
    table = read_table(saved("town,price\n" + f"{town},100\n" * 5, encoding=encoding))
    assert table.frame["town"][0] == town
    assert "`encoding=`" in table.warnings[0]


@pytest.mark.parametrize(
    ("cell", "encoding"),
    [("Łódź", "utf-8"), ("€", "utf-8"), ("350 000 €", "cp1252"), ("Kent", "utf-16-le")],
)
def test_short_cells_are_not_taken_for_another_alphabet(cell, encoding, saved):
    path = saved("n,x\n" + f"2014,{cell}\n" * 50, encoding=encoding)
    assert read_table(path).original["x"][0] == cell


def test_an_accent_far_down_is_seen(saved):
    path = saved("town,price\n" + "Paris,100\n" * 20_000 + "Créteil,200\n", encoding="cp1252")
    assert gk.read(path)["town"].iloc[-1] == "Créteil"


def test_an_encoding_can_be_named(saved):
    path = saved("town,price\nŁódź,100\n", encoding="cp1250")
    assert gk.read(path, encoding="cp1250")["town"][0] == "Łódź"
    with pytest.raises(gk.InputError, match="`encoding=`"):
        gk.read(path, encoding="utf-8")


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("3,8 Rue X, Paris,30", "line 6 has 4 cells"),
        ("3,x,30,,,,4", "line 6 has 7 cells"),
        ("3,30", "line 6 has 2 cells"),
        ('3,"open,30', "Line 6 .* quote"),
        ('3,x,"30', "Line 6 .* quote"),
    ],
)
def test_a_ragged_row_is_named_by_its_line(row, fault, saved, either_parser):
    path = saved(f'n,address,area\n1,"two\nlines",10\n\n2,b,20\n{row}\n4,d,40\n')
    with pytest.raises(gk.InputError, match=fault):
        gk.read(path)


def test_empty_cells_may_be_left_off_throughout(saved, either_parser):
    frame = gk.read(saved("n,area,remark\n1,10\n2,20,corner\n3,30\n"))
    assert frame["remark"].isna().tolist() == [True, False, True]


def test_a_file_without_a_header(saved, either_parser):
    table = read_table(saved("2,38.50,?,00000\n1,39.2,88,02208\n"))
    assert table.frame.iloc[1].to_dict() == {
        "column_1": 1,
        "column_2": 39.2,
        "column_3": 88,
        "column_4": "02208",
    }
    assert "`header=`" in table.warnings[0]
    assert list(gk.read(saved("1,2\n3,4\n"), header=1)) == ["1", "2"]
    assert len(gk.read(saved("a,b\nc,d\n"), header=0)) == 2


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("district,2019,2020\nNorth,1,2\nSouth,3,4\n", (2, 3)),
        ("address\n8 Rue Bossuet, Paris\n2 bd Ney, Paris\n", (2, 1)),
        (",name,town\n0,a,b\n", (1, 3)),
        ("id,lat,lon\nh1,unknown,unknown\nh2,1.5,2.5\nh3,1.5,2.5\nh4,1.5,2.5\n", (4, 3)),
        ("lat,lon\n", (0, 2)),
    ],
)
def test_no_row_is_mistaken_for_a_header(text, shape, saved):
    assert gk.read(saved(text)).shape == shape


@pytest.mark.parametrize(
    ("contents", "fault"),
    [
        ("", "is empty"),
        ("<!DOCTYPE html>\n<p>Not found", "web page"),
        (bytes(range(256)) * 4, "not text"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
    ],
)
def test_what_is_no_table_is_refused(contents, fault, saved):
    with pytest.raises(gk.InputError, match=fault):
        gk.read(saved(contents))


def test_a_pipe(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FRENCH.encode())))
    pd.testing.assert_frame_equal(gk.read("-"), pd.DataFrame(EXPECTED))


@settings(max_examples=15, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text('ab1 ,;"\n\\#', max_size=6).map("x".__add__), min_size=1, max_size=5))
def test_any_text_comes_out_as_it_went_in(saved, either_parser, tmp_path, cells):
    text = io.StringIO()
    rows = [["n", "text", "m"], *([n, cell, "1.50"] for n, cell in enumerate(cells))]
    csv.writer(text, lineterminator="\n").writerows(rows)
    gk.write(read_table(saved(text.getvalue())), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().decode() == text.getvalue()
