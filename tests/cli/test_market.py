import numpy as np
import pandas as pd
import pytest

import geoknn as gk


def test_sales_and_their_model_give_the_same_tables(geoknn, model, tmp_path):
    sales = (model.with_name("sales.csv"), "--price", "price", "--date", "sold", "--id", "parcel")
    run = geoknn("market", *sales, "--by", "kind")
    outputs = ("-o", "index.csv", "--rates", "rates.csv", "--report", "market.html")
    geoknn("market", "--model", model, "--by", "kind", *outputs)
    index, rates = run.table(), pd.read_csv(tmp_path / "rates.csv")
    pd.testing.assert_frame_equal(index, pd.read_csv(tmp_path / "index.csv"))
    assert index.groupby("area")["n"].sum().tolist()[0] == index["n"].sum() / 2 == 300
    assert index["low"][0] < np.exp(-0.1) < index["high"][0]
    assert f"{1 / index['index'][0] - 1:+.1%}" in run.stderr
    np.testing.assert_allclose(
        rates["factor"], gk.Valuer.load(model).adjustment_rates_["factor"], 1e-5
    )


def test_a_ratio_study_takes_the_index_that_market_wrote(geoknn, model):
    geoknn("market", "--model", model, "--by", "kind", "-o", "index.csv")
    command = ("ratios", model.with_name("sales.csv"), "--value", "area", "--price", "price")
    dated = ("--date", "sold", "--as-of", "2023-12-31", "--market-index", "index.csv")
    factor = geoknn(*command, *dated, "--rows", "-").table()["time_adjustment"]
    assert factor.max() == pytest.approx(1 / pd.read_csv("index.csv")["index"][0], rel=1e-3)


def test_rates_need_no_dates(geoknn, refused, model):
    undated = ("market", model.with_name("sales.csv"), "--price", "price")
    assert "area" in geoknn(*undated, "--rates", "-").table()["attribute"].tolist()
    assert "--date" in refused(*undated)
    assert "--date" in refused(*undated, "-o", "index.csv", "--rates", "rates.csv")


def test_refusals(refused, model):
    assert "--model" in refused("market")
    assert "keeps no column 'ward'" in refused("market", "--model", model, "--by", "ward")
