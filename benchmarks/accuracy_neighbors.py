"""Accuracy of the k-NN estimators.

    python -m benchmarks.accuracy_neighbors [--data DIR]

Diamonds come from data/. California's split and horse colic need the folder of larger data.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import impute
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import geoknn as gk
from benchmarks.harness import ROOT

GRADES = {
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
    "color": list("JIHGFED"),
    "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
}


def california(data: Path) -> dict[str, float]:
    X = pd.read_parquet(data / "markets" / "california.parquet")
    y, is_test = X.pop("price") / 1e5, X.pop("test_random")
    fill, learned = impute.SimpleImputer(), partial(gk.KNNRegressor, k="auto", learn_scales=True)
    models = {
        "scikit-learn, k=10, raw": make_pipeline(fill, KNeighborsRegressor(10)),
        "scikit-learn, k=10, standardised": make_pipeline(
            fill, StandardScaler(), KNeighborsRegressor(10)
        ),
        "MixedDistance, k=auto": gk.KNNRegressor(k="auto", metric=gk.MixedDistance()),
        "learn_scales": learned(),
        "learn_scales, bisquare": learned(kernel="bisquare"),
        "learn_scales, Manhattan": learned(metric="manhattan"),
        "learn_scales, Manhattan, bisquare": learned(metric="manhattan", kernel="bisquare"),
    }
    return {
        name: root_mean_squared_error(
            y[is_test], model.fit(X[~is_test], y[~is_test]).predict(X[is_test])
        )
        for name, model in models.items()
    }


def diamonds() -> dict[str, float]:
    X = pd.read_csv(ROOT / "data" / "diamonds.csv")
    y, folds = np.log(X.pop("price")), KFold(5, shuffle=True, random_state=0)
    others = {name: GRADES[name] for name in ("cut", "color")}
    distances = {
        "one-hot": gk.MixedDistance(numeric=["carat"], ordinal=others, categorical=["clarity"]),
        "ordinal": gk.MixedDistance(numeric=["carat"], ordinal=GRADES),
    }

    def error(distance: Any, learn: bool) -> float:
        model = gk.KNNRegressor(k="auto", metric=distance, learn_scales=learn)
        return -cross_val_score(model, X, y, cv=folds, scoring="neg_root_mean_squared_error").mean()

    return {
        f"clarity {name}" + ", learn_scales" * learn: error(distance, learn)
        for learn in (False, True)
        for name, distance in distances.items()
    }


def horse_colic(data: Path) -> dict[str, float]:
    X = pd.read_csv(data / "published" / "horse-colic.csv", header=None, na_values="?")
    y, folds = (
        X.pop(X.columns[23]),
        RepeatedStratifiedKFold(n_splits=10, n_repeats=3, random_state=1),
    )
    pipelines = {
        "scikit-learn": make_pipeline(impute.KNNImputer(), KNeighborsClassifier()),
        "geoknn": make_pipeline(gk.KNNImputer(k=5), gk.KNNClassifier(k=5)),
    }
    return {name: cross_val_score(p, X, y, cv=folds).mean() for name, p in pipelines.items()}


def show(title: str, figures: dict[str, float]) -> None:
    print(f"\n| {title} | |\n|---|---|")
    for name, figure in figures.items():
        print(f"| {name} | {figure:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds markets/ and published/")
    data = parser.parse_args().data
    show("Diamonds: RMSE of log price, 5 folds", diamonds())
    if data:
        show("California: test RMSE in $100,000", california(data))
        show("Horse colic: accuracy of imputer and classifier, k=5", horse_colic(data))


if __name__ == "__main__":
    main()
