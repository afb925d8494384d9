"""What geoknn's valuation is measured against. Each peer fits log price and predicts price."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Predict = Callable[[pd.DataFrame], np.ndarray]


def lightgbm_folds(X: pd.DataFrame, price: pd.Series, *, huber: bool = False) -> Predict:
    """The mean of five early-stopped fold models."""
    import lightgbm

    text = X.select_dtypes(exclude=["number", "datetime", "bool"])
    types = {name: pd.CategoricalDtype(sorted(text[name].dropna().unique())) for name in text}

    def prepared(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame[X.columns].copy()
        for name, dtype in types.items():
            frame[name] = frame[name].where(frame[name].isin(dtype.categories)).astype(dtype)
        for name in frame.select_dtypes("datetime"):
            frame[name] = (frame[name] - pd.Timestamp(0)).dt.days
        return frame

    parameters = {
        "num_leaves": 24,
        "feature_fraction": 0.5,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "min_data_in_leaf": 10,
        "verbose": -1,
        **({"objective": "huber", "alpha": 0.1, "learning_rate": 0.1} if huber else _SQUARED),
    }
    rows = lightgbm.Dataset(prepared(X), np.log(price), params=parameters)
    fold = np.random.default_rng(0).permutation(len(X)) % 5
    models = [
        lightgbm.train(
            parameters,
            rows.subset(np.flatnonzero(fold != held).tolist()),
            3000,
            valid_sets=[rows.subset(np.flatnonzero(fold == held).tolist())],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        for held in range(5)
    ]

    def predict(homes: pd.DataFrame) -> np.ndarray:
        features = prepared(homes)
        return np.exp(np.mean([model.predict(features) for model in models], axis=0))

    return predict


def nearest_ten(X: pd.DataFrame, price: pd.Series) -> Predict:
    """scikit-learn's haversine k-NN."""
    from sklearn.neighbors import KNeighborsRegressor

    model = KNeighborsRegressor(10, metric="haversine", n_jobs=-1)
    model.fit(np.radians(X[["lat", "lon"]]), np.log(price))
    return lambda homes: np.exp(model.predict(np.radians(homes[["lat", "lon"]])))


_SQUARED = {"objective": "l2", "learning_rate": 0.05}
