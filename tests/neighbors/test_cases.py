"""Small inputs whose right answers are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import geoknn as gk

nan = np.nan
CLARITY = ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"]


@pytest.fixture(params=["haversine", "euclidean", gk.MixedDistance(geo=("lat", "lon"))], ids=str)
def regressor(request):
    return lambda **options: gk.KNNRegressor(metric=request.param, **options)


def at(*lons):
    return pd.DataFrame({"lat": 47.6, "lon": lons})


@pytest.mark.parametrize("values", [[100, 300], [300, 100]])
def test_two_values_on_one_spot_share_the_place(regressor, values):
    assert regressor(k=1).fit(at(1, 1), values).predict(at(1, 2)).tolist() == [200, 200]


def test_leave_one_out_never_sees_its_own_value(regressor):
    model = regressor(k=2).fit(at(1, 1, 1, 1, 1), [0, 0, 0, 0, 100])
    assert model.predict(None).tolist() == [25, 25, 25, 25, 0]
    assert (model.kneighbors()[1] != np.arange(5)[:, None]).all()


def test_inverse_distance_on_a_data_point_is_its_value(regressor):
    model = regressor(k=3, kernel="inverse_distance").fit(at(1, 2, 3), [10, 20, 60])
    assert model.predict(at(2)).tolist() == [20]


def test_two_rows_serve_a_k_of_five(regressor):
    model = regressor(k=5).fit(at(1, 2), [10, 20])
    assert model.predict(at(0)).tolist() == [15]
    assert model.kneighbors(at(0))[1].tolist() == [[0, 1]]


@pytest.mark.parametrize("k", [1, 2])
def test_equally_distant_rows_count_by_weight_and_weight_zero_takes_no_place(regressor, k):
    model = regressor(k=k).fit(at(-122.31, -122.29, -122.3, -122), [10, 20, 999, 50], [1, 9, 0, 1])
    assert model.predict(at(-122.3))[0] == pytest.approx(19)


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
def test_a_row_without_coordinates_is_refused_and_the_rest_answered(algorithm):
    queries, options = at(1, nan, 3).set_axis(list("abc")), {"k": 1, "algorithm": algorithm}
    model = gk.KNNRegressor(metric="haversine", **options).fit(at(1, 3), [10, 30])
    assert_array_equal(model.predict(queries), [10, nan, 30])
    notes = model.refusals(queries)
    assert notes["status"].to_dict() == {"a": "ok", "b": "no_location", "c": "ok"}
    assert "missing" in notes.loc["b", "reason"]
    voter = gk.KNNClassifier(metric="haversine", **options).fit(at(1, 3), ["x", "y"])
    assert pd.Series(voter.predict(queries)).fillna("?").tolist() == ["x", "?", "y"]


def test_an_extreme_row_in_the_batch_changes_nothing(mixed_table, every_kind):
    rows, queries = mixed_table(200), mixed_table(2, seed=1)
    queries.loc[1, ["size", "type"]] = [1e15, "castle"]
    model = gk.KNNRegressor(metric=gk.MixedDistance(**every_kind), kernel="gaussian")
    model.fit(rows, rows["u"])
    assert model.predict(queries)[0] == model.predict(queries[:1])[0]


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "ball_tree"])
def test_golf(sample, algorithm):
    days = pd.get_dummies(sample("golf"), columns=["Outlook"])
    players, weather = days.pop("Num_Players"), ["Temperature", "Humidity"]
    days[weather] = (days[weather] - days[weather][:14].mean()) / days[weather][:14].std(ddof=0)
    model = gk.KNNRegressor(k=5, algorithm=algorithm, leaf_size=5).fit(days[:14], players[:14])
    error = root_mean_squared_error(players[14:], model.predict(days[14:]))
    assert error == pytest.approx(8.6698, abs=5e-5)


def test_imputation():
    rows = [[1, 2, nan], [3, 4, 3], [nan, 6, 5], [8, 8, 7]]
    imputer = gk.KNNImputer(k=2)
    assert_allclose(imputer.fit_transform(rows), [[1, 2, 4], [3, 4, 3], [5.5, 6, 5], [8, 8, 7]])
    distance, row = imputer.kneighbors()
    assert_allclose(distance[0], [3.46, 6.93], atol=0.005)
    assert row[0].tolist() == [1, 2]


def test_a_file_with_question_marks_is_imputed_then_classified(tmp_path):
    rng = np.random.default_rng(0)
    label = rng.integers(1, 3, 200)
    table = pd.DataFrame(rng.normal(label[:, None], 1, (200, 12)).round(1))
    table = table.mask(rng.random(table.shape) < 0.25).assign(label=label)
    table.to_csv(tmp_path / "horses.csv", na_rep="?", header=False, index=False)
    horses = pd.read_csv(tmp_path / "horses.csv", header=None, na_values="?")
    pipeline = make_pipeline(gk.KNNImputer(k=5), gk.KNNClassifier(k=5))
    assert cross_val_score(pipeline, horses.drop(columns=12), horses[12]).mean() > 0.82


def test_iris_agrees_with_scikit_learn_wherever_there_is_no_tie():
    X, y = load_iris(return_X_y=True)
    ours = gk.KNNClassifier(k=5).fit(X[::2], y[::2])
    theirs = KNeighborsClassifier(5).fit(X[::2], y[::2])
    distance, _ = theirs.kneighbors(X[1::2], 6)
    clear = X[1::2][distance[:, 5] - distance[:, 4] > 1e-6]
    assert len(clear) > 50
    assert_array_equal(ours.predict(clear), theirs.predict(clear))
    assert_allclose(ours.predict_proba(clear), theirs.predict_proba(clear))


def test_all_rows_give_the_global_mean(regressor):
    rng = np.random.default_rng(0)
    values = rng.normal(size=300)
    model = regressor(k=300).fit(at(*rng.random(300)), values)
    assert_allclose(model.predict(at(-5, 0.5)), values.mean())


@pytest.mark.parametrize(
    "options", [{}, {"kernel": "bisquare", "k": "auto"}, {"learn_scales": True}], ids=str
)
@pytest.mark.parametrize("scaling", ["standard", "minmax", "robust"])
def test_dollars_or_yen(sample, scaling, options):
    dollars = sample("diamonds")[:700]
    carat, yen = dollars.pop("carat"), dollars.assign(price=dollars["price"] * 151.37)
    model = gk.KNNRegressor(metric=gk.MixedDistance(scaling=scaling), **options)
    found = [model.fit(X[:600], carat[:600]).predict(X[600:]) for X in (dollars, yen)]
    assert_allclose(*found, rtol=1e-6)


def test_clarity_as_ordinal_and_as_category(sample):
    diamonds, asked = sample("diamonds"), pd.DataFrame({"clarity": ["IF", "VVS1", "I1"]})
    ordinal = gk.MixedDistance(ordinal={"clarity": CLARITY}).fit(diamonds).pairwise(asked)[0]
    category = gk.MixedDistance(categorical=["clarity"]).fit(diamonds).pairwise(asked)[0]
    assert ordinal[2] == pytest.approx(7 * ordinal[1])
    assert ordinal[1] > 0
    assert category.tolist() == [0, 1, 1]
