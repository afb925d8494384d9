import json

import pandas as pd
import pytest

from benchmarks.synthetic import sales

COMMAND = ("backtest", "sales.csv", "--price", "price", "--date", "date")


@pytest.fixture(autouse=True)
def sales_file(tmp_path):
    table = sales(400, 0)
    table.assign(side=["[b]east", "west"] * 200).to_csv(tmp_path / "sales.csv", index=False)


def test_json_agrees_with_the_rows_and_the_report(geoknn, tmp_path):
    run = geoknn(*COMMAND, "--json", "-o", "rows.csv", "--report", "report.html")
    figures, rows = json.loads(run.stdout), pd.read_csv(tmp_path / "rows.csv")
    error = (rows["value"] / rows["price"] - 1).abs().median()
    assert (figures["split"], figures["n_test"]) == ("time", len(rows))
    assert figures["overall"]["median_error"] == pytest.approx(error, abs=1e-5)
    assert rows["date"].min() == figures["cutoff"]
    assert f"{error:.1%}" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_summary_by_a_column(geoknn):
    text = geoknn(*COMMAND, "--split", "blocks", "--block", "900", "--by", "SIDE").stdout
    assert "whole squares of 900 m" in text
    assert "nearest sales" in text
    assert "[b]east" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "sdie"], "'side'"),
        (["--report", "report.pdf"], ".html"),
        (["--json", "-o", "-"], "stdout"),
        (["-o", "sales.csv"], "sales.csv"),
    ],
)
def test_refusals(refused, options, message):
    assert message in refused(*COMMAND, *options)
