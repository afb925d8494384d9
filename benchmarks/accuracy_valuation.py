"""Valuation accuracy on held-out sales: python -m benchmarks.accuracy_valuation --data DIR

DIR/markets holds one Parquet file a market, with `test_*` columns that mark each split's test
rows, and `peers.csv` with recorded figures. LightGBM and scikit-learn are also run live.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import geoknn as gk
from benchmarks.valuation_peers import lightgbm_folds, nearest_ten

HEADER = (
    "Market, split",
    "geoknn",
    "Best recorded peer",
    "Ratio",
    "RMSE ratio",
    "LightGBM, live",
    "LightGBM Huber, live",
    "scikit-learn, live",
    "Answered",
    "80% range holds",
    "Its worst fifths",
    "Local adjustment",
)


def errors(value: np.ndarray, price: pd.Series) -> tuple[float, float]:
    """Median error in percent, where a refusal is a miss; and RMSE of log price where answered."""
    ratio = np.asarray(value) / price.to_numpy()
    median = np.median(np.nan_to_num(np.abs(ratio - 1), nan=np.inf))
    return 100 * float(median), float(np.sqrt(np.nanmean(np.log(ratio) ** 2)))


def measure(
    market: pd.DataFrame, split: str, recorded: pd.DataFrame, *, live: bool
) -> tuple[list[str], np.ndarray]:
    """The cells of one line, and our two errors over the best peer's."""
    is_test = market[split]
    X, price = market.drop(columns=["price", *market.filter(like="test_")]), market["price"]
    train, truth = (X[~is_test], price[~is_test]), price[is_test]
    valuer = gk.Valuer(date="date" if "date" in X else None).fit(*train)
    result = valuer.appraise(X[is_test])
    ours = errors(result["value"].to_numpy(), truth)
    ratios = ours / recorded[["mdape", "rmsle"]].min().to_numpy()
    best = recorded.loc[recorded["mdape"].idxmin()]
    inside = truth.between(result["low"], result["high"])[result["status"] == "ok"]
    by_fifth = inside.groupby(pd.qcut(result["value"], 5)).mean()
    peers = (
        [lightgbm_folds(*train), lightgbm_folds(*train, huber=True), nearest_ten(*train)]
        if live
        else []
    )
    cells = [
        f"{ours[0]:.2f}%",
        f"{best['mdape']:.2f}% ({best['peer']})",
        *(f"{ratio:.3f}" for ratio in ratios),
        *([f"{errors(peer(X[is_test]), truth)[0]:.2f}%" for peer in peers] or ["-"] * 3),
        f"{len(inside) / len(truth):.2%}",
        f"{inside.mean():.1%}",
        f"{by_fifth.min():.0%} to {by_fifth.max():.0%}",
        f"{valuer.typical_local_adjustment_:.1%}",
    ]
    return cells, ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--no-live", action="store_true", help="skip the live peers")
    options = parser.parse_args()
    print("|", " | ".join(HEADER), "|\n" + "|---" * len(HEADER) + "|")
    ratios = []
    peers = pd.read_csv(options.data / "markets" / "peers.csv")
    for (name, split), recorded in peers.groupby(["market", "split"]):
        market = pd.read_parquet(options.data / "markets" / f"{name}.parquet")
        cells, ratio = measure(market, split, recorded, live=not options.no_live)
        print(f"| {name}, {split.removeprefix('test_')} |", " | ".join(cells), "|", flush=True)
        ratios.append(ratio)
    median, rmse = np.exp(np.log(ratios).mean(axis=0))
    print(f"\nGeometric mean of the ratios: median error {median:.3f}, RMSE {rmse:.3f}")


if __name__ == "__main__":
    main()
