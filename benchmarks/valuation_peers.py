"""What geoknn's valuation is measured against. Each peer fits log price and predicts price."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Predict = Callable[[pd.DataFrame], np.ndarray]

_TREES = {
    "num_leaves": 24,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "min_data_in_leaf": 10,
    "verbose": -1,
}
_SQUARED = {"objective": "l2", "learning_rate": 0.05}
_HUBER = {"objective": "huber", "alpha": 0.1, "learning_rate": 0.1}
_RINGS = (1, 3, 10, 30, 100)


def lightgbm_folds(X: pd.DataFrame, price: pd.Series, *, huber: bool = False) -> Predict:
    """The mean of five early-stopped fold models."""
    prepared = _preparation(X)
    models = _fold_models(prepared(X), np.log(price), _HUBER if huber else _SQUARED)
    return lambda homes: np.exp(_mean_of(models, prepared(homes)))


def lightgbm_neighbours(X: pd.DataFrame, price: pd.Series) -> Predict:
    """Huber fold models that also see the 1 to 100 nearest other sales.

    Of those they see the mean price, and the mean residual from a first model of the attributes.
    """
    from scipy.spatial import KDTree

    prepared, log_price = _preparation(X), np.log(price.to_numpy())
    attributes = prepared(X).drop(columns=["lat", "lon"])
    first, held_out = _fold_models(attributes, log_price, _HUBER), np.empty(len(X))
    for fold, model in enumerate(first):
        is_held = _folds(len(X)) == fold
        held_out[is_held] = model.predict(attributes[is_held])
    tree, k = KDTree(_on_sphere(X)), min(max(_RINGS), len(X) - 1)

    def with_neighbours(homes: pd.DataFrame, guess: np.ndarray, near: np.ndarray) -> pd.DataFrame:
        columns = {"guess": guess}
        for name, values in (("price", log_price), ("residual", log_price - held_out)):
            columns |= {f"{name}_{n}": values[near[:, :n]].mean(axis=1) for n in _RINGS}
        columns |= {f"estimate_{n}": guess + columns[f"residual_{n}"] for n in _RINGS}
        return prepared(homes).assign(**columns)

    near = tree.query(tree.data, k + 1, workers=-1)[1]
    itself_last = np.argsort(near == np.arange(len(X))[:, None], axis=1, kind="stable")
    others = np.take_along_axis(near, itself_last, axis=1)[:, :k]
    second = _fold_models(with_neighbours(X, held_out, others), log_price, _HUBER)

    def predict(homes: pd.DataFrame) -> np.ndarray:
        guess = _mean_of(first, prepared(homes)[attributes.columns])
        near = tree.query(_on_sphere(homes), k, workers=-1)[1]
        return np.exp(_mean_of(second, with_neighbours(homes, guess, near)))

    return predict


def _preparation(X: pd.DataFrame) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """Text as the categories of `X`, and dates as days."""
    text = X.select_dtypes(exclude=["number", "datetime", "bool"])
    types = {name: pd.CategoricalDtype(sorted(text[name].dropna().unique())) for name in text}

    def prepared(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame[X.columns].copy()
        for name, dtype in types.items():
            frame[name] = frame[name].where(frame[name].isin(dtype.categories)).astype(dtype)
        for name in frame.select_dtypes("datetime"):
            frame[name] = (frame[name] - pd.Timestamp(0)).dt.days
        return frame

    return prepared


def _folds(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(n_rows) % 5


def _fold_models(features: pd.DataFrame, target: np.ndarray, loss: dict) -> list:
    import lightgbm

    parameters, fold = _TREES | loss, _folds(len(features))
    rows = lightgbm.Dataset(features, target, params=parameters)
    return [
        lightgbm.train(
            parameters,
            rows.subset(np.flatnonzero(fold != held).tolist()),
            3000,
            valid_sets=[rows.subset(np.flatnonzero(fold == held).tolist())],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        for held in range(5)
    ]


def _mean_of(models: list, features: pd.DataFrame) -> np.ndarray:
    return np.mean([model.predict(features) for model in models], axis=0)


def _on_sphere(frame: pd.DataFrame) -> np.ndarray:
    lat, lon = np.radians(frame[["lat", "lon"]].to_numpy().T)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
