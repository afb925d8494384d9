"""How often a typed address finds its own house, and how often another.

    python -m benchmarks.accuracy_addresses --data DIR

Each list is matched against its book, then against the book without the list's houses, and then
without their streets. In the last two, every match is a wrong one.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process, utils

import geoknn as gk
from benchmarks.typed_addresses import made_up_book, retyped

SLIP_SHARE = 0.3
FUZZY_CUTOFF = 85

# For each text, the position of the matched row in the book, or -1.
Method = Callable[[pd.DataFrame, list[str]], np.ndarray]


class Trial(NamedTuple):
    """`truth` has the position in `book` of each text's house. Rows of one `house` are equal."""

    name: str
    book: pd.DataFrame
    house: pd.Series
    street: pd.Series
    texts: list[str]
    truth: np.ndarray
    peers: dict[str, Method]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds published/")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    print("| Addresses | Method | Right | Wrong | Matched, house removed | Street removed |")
    print("|---|---|---|---|---|---|")
    for trial in trials(arguments.data):
        for name, method in {
            "geoknn": _geoknn,
            **({} if arguments.no_peers else trial.peers),
        }.items():
            shares = " | ".join(f"{share:.2%}" for share in score(trial, method))
            print(f"| {trial.name} | {name} | {shares} |", flush=True)


def score(trial: Trial, method: Method) -> list[float]:
    """The shares right and wrong, and those that still match without the house or its street."""
    found = method(trial.book, trial.texts)
    houses = trial.house.to_numpy()
    is_right = (found >= 0) & (houses[found] == houses[trial.truth])
    shares = [is_right.mean(), ((found >= 0) & ~is_right).mean()]
    # Only some streets go, or a small book would have none left to be mistaken for them.
    for group, count in ((trial.house, len(trial.book) // 2), (trial.street, 300)):
        is_gone = group.isin(group.iloc[trial.truth[:count]]).to_numpy()
        shares.append((method(trial.book[~is_gone], trial.texts[:count]) >= 0).mean())
    return [float(share) for share in shares]


def trials(data: Path | None) -> Iterator[Trial]:
    if data:
        yield from _paris(data / "published")
        yield _sacramento(data / "published")
    for language, name in (("fr", "French"), ("en", "American")):
        book = made_up_book(100_000, language, seed=3)
        yield _retyped(f"Made-up {name} towns", book, book, language, book["ID"])


def _paris(folder: Path) -> Iterator[Trial]:
    book = pd.read_csv(folder / "ban_paris_adresses-75.csv.gz", sep=";", dtype={"rep": str})
    typed = pd.read_csv(folder / "paris_typed_addresses.csv")
    plain = pd.DataFrame(
        {
            "NUMBER": (book["numero"].astype(str) + " " + book["rep"].fillna("")).str.strip(),
            "STREET": book["nom_voie"].str.replace(r"^\d\w+ ", "", regex=True),
            "CITY": "Paris",
            "REGION": "",
            "POSTCODE": book["code_postal"].astype(str),
        }
    )
    whole = plain["NUMBER"] + " " + plain["STREET"] + " " + plain["POSTCODE"] + " Paris"
    peers: dict[str, Method] = {
        "Exact text": partial(_exact, whole),
        "Nearest whole text": partial(_fuzzy, whole),
    }
    truth = pd.Index(book["id"]).get_indexer(typed["true_ban_id"])
    texts = typed["address"].tolist()
    yield Trial("Paris, typed list", book, book["id"], plain["STREET"], texts, truth, peers)
    yield _retyped("Paris, retyped", book, plain, "fr", book["id"])


def _sacramento(folder: Path) -> Trial:
    book = pd.read_csv(folder / "sacramento_addresses.csv")
    plain = book["street"].str.extract(r"(?P<NUMBER>\d+) (?P<STREET>.*)")
    plain = plain.assign(CITY=book["city"], REGION=book["state"], POSTCODE=book["zip"])
    building = book["street"].str.replace(r" Unit .*", "", regex=True)
    trial = _retyped("Sacramento, retyped", book, plain, "en", building)
    return trial._replace(street=building.str.replace(r"^\d+ ", "", regex=True))


def _retyped(
    name: str, book: pd.DataFrame, plain: pd.DataFrame, language: str, house: pd.Series
) -> Trial:
    truth = np.random.default_rng(5).permutation(len(book))[:5_000]
    texts = retyped(plain.iloc[truth], language, seed=5, slip_share=SLIP_SHARE)
    return Trial(name, book, house, plain["STREET"], texts, truth, {})


def _geoknn(book: pd.DataFrame, texts: list[str]) -> np.ndarray:
    found = gk.AddressBook(book.reset_index(drop=True)).match(texts)
    return found["book_row"].fillna(-1).to_numpy(dtype=int)


def _exact(whole: pd.Series, book: pd.DataFrame, texts: list[str]) -> np.ndarray:
    def plain(text: str) -> str:
        return " ".join(utils.default_process(text).split())

    row_of = {plain(text): row for row, text in enumerate(whole[book.index])}
    return np.array([row_of.get(plain(text), -1) for text in texts])


def _fuzzy(whole: pd.Series, book: pd.DataFrame, texts: list[str]) -> np.ndarray:
    known = [utils.default_process(text) for text in whole[book.index]]
    found = []
    for start in range(0, len(texts), 250):
        typed = [utils.default_process(text) for text in texts[start : start + 250]]
        scores = process.cdist(typed, known, scorer=fuzz.ratio, score_cutoff=FUZZY_CUTOFF)
        found.append(np.where(scores.max(axis=1) > 0, scores.argmax(axis=1), -1))
    return np.concatenate(found)


if __name__ == "__main__":
    main()
