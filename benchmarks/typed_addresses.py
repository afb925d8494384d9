"""Made-up address books, and addresses retyped with the habits and slips that people have."""

import random
import string
import unicodedata

import numpy as np
import pandas as pd

_SYLLABLES = [
    start + end
    for start in ["b", "br", "ch", "d", "f", "gr", "l", "m", "n", "p", "r", "s", "t", "v"]
    for end in ["a", "an", "ar", "e", "el", "er", "i", "in", "o", "on", "ou", "ur"]
]
_TYPES = {
    "fr": ["Rue"] * 6 + ["Avenue", "Boulevard", "Impasse", "Chemin", "Allée", "Place"],
    "en": ["St", "Ave", "Dr", "Ct", "Way", "Ln", "Rd", "Cir", "Blvd"],
}
_RESPELT = {
    "fr": {
        "Rue": ["r.", "Rue", "Rue"],
        "Avenue": ["av.", "Ave", "av"],
        "Boulevard": ["bd", "Bld", "boul."],
        "Impasse": ["imp."],
        "Place": ["pl."],
        "Allée": ["all."],
        "Chemin": ["ch."],
        "Faubourg": ["fbg", "Fg"],
        "Général": ["Gal"],
        "Docteur": ["Dr"],
    },
    "en": {
        "St": ["Street", "St."],
        "Ave": ["Avenue", "Av"],
        "Dr": ["Drive", "Dr."],
        "Ct": ["Court"],
        "Ln": ["Lane"],
        "Rd": ["Road"],
        "Cir": ["Circle"],
        "Blvd": ["Boulevard"],
        "Pl": ["Place"],
        "Pkwy": ["Parkway"],
        "N": ["North", "N."],
        "S": ["South", "S."],
        "E": ["East"],
        "W": ["West"],
        "Unit": ["Apt", "#", "Apt."],
    },
}
_SUFFIXES = {"b": [" bis", "bis", " B"], "t": [" ter", "ter"]}
_HOUSES_A_STREET, _STREETS_A_TOWN = 16, 120


def made_up_book(n: int, language: str, seed: int) -> pd.DataFrame:
    """About `n` houses in OpenAddresses' layout. A few street names recur in most towns."""
    pick, draw = random.Random(seed), np.random.default_rng(seed)
    n_streets = n // _HOUSES_A_STREET

    def word() -> str:
        return "".join(pick.choices(_SYLLABLES, k=pick.choice([2, 3, 3]))).title()

    def street() -> str:
        name, kind = " ".join(word() for _ in range(pick.choice([1, 2]))), pick.choice(types)
        if language == "fr":
            return f"{kind} {pick.choice(['', '', 'de ', 'du ', 'des ', 'Saint-'])}{name}"
        return f"{pick.choice(['N ', 'S ', 'E ', 'W '] + [''] * 12)}{name} {kind}"

    types = _TYPES[language]
    names = np.array([street() for _ in range(n_streets)])
    common = np.minimum(draw.zipf(1.3, n_streets), n_streets) - 1
    named = np.where(draw.random(n_streets) < 0.3, common, np.arange(n_streets))
    town = np.arange(n_streets) // _STREETS_A_TOWN
    towns = np.array([word() + word().lower() for _ in range(town[-1] + 1)])
    centre = draw.uniform(0, 3, (len(towns), 2))[town] + draw.normal(0, 0.01, (n_streets, 2))
    streets = pd.DataFrame(
        {
            "LON": centre[:, 0] + (2 if language == "fr" else -121),
            "LAT": centre[:, 1] + 44,
            "NUMBER": 1 if language == "fr" else draw.integers(1, 60, n_streets) * 100,
            "STREET": names[named],
            "UNIT": "",
            "CITY": towns[town],
            "REGION": "" if language == "fr" else "OR",
            "POSTCODE": (21_000 + 10 * (town // 2)).astype(str),
        }
    ).drop_duplicates(["STREET", "CITY"])
    book = streets.sample(n, replace=True, random_state=seed).sort_index()
    along = book.groupby(level=0).cumcount().to_numpy()
    book = book.assign(NUMBER=book["NUMBER"] + along, LAT=book["LAT"] + 1e-4 * along)
    return book.round(7).reset_index(drop=True).assign(ID=np.arange(n))


def retyped(houses: pd.DataFrame, language: str, seed: int, *, slip_share: float) -> list[str]:
    """Rows of `NUMBER`, `STREET`, `CITY`, `REGION` and `POSTCODE` as people might type them."""
    pick = random.Random(seed)
    columns = houses[["NUMBER", "STREET", "CITY", "REGION", "POSTCODE"]].astype(str)
    return [_typed(pick, language, slip_share, *row) for row in columns.to_numpy().tolist()]


def _typed(
    pick: random.Random,
    language: str,
    slip_share: float,
    number: str,
    street: str,
    city: str,
    region: str,
    postcode: str,
) -> str:
    words = [
        pick.choice(_RESPELT[language].get(word.title(), [word])) if pick.random() < 0.6 else word
        for word in street.split()
    ]
    long = [at for at, word in enumerate(words) if len(word) > 3 and word.isalpha()]
    if long and pick.random() < slip_share:
        at = pick.choice(long)
        words[at] = _slip(pick, words[at])
    street = " ".join(words)
    if language == "fr":
        digits, _, suffix = number.partition(" ")
        number = digits + (suffix and pick.choice(_SUFFIXES.get(suffix, [f" {suffix}"])))
        number += pick.choice(["", "", ","])
        street = street.replace("Saint-", pick.choice(["Saint-", "St ", "St-"]))
        street += pick.choice([""] * 16 + [", bât. B", " appt 12", ", 3ème étage", " esc. A"])
        places = [f", {postcode} {city}"] * 3 + [f" {postcode} {city}", f" {city}", f" {postcode}"]
    else:
        places = [f", {city}, {region} {postcode}"] * 3 + [f" {city} {region} {postcode}"]
        places += [f", {city}", f" {city} {region}", f" {postcode}", f", {city} {postcode}-1234"]
    text = f"{number} {street}{pick.choice([*places, ''])}"
    if pick.random() < 0.4:
        text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return pick.choice([text, text.lower(), text.upper()])


def _slip(pick: random.Random, word: str) -> str:
    """A letter dropped, doubled, added, replaced or exchanged, anywhere after the first."""
    at = pick.randrange(1, len(word) - 1)
    start, here, end = word[:at], word[at], word[at + 1 :]
    letter = pick.choice(string.ascii_lowercase)
    middles = ["", here * 2, here + letter, letter]
    return pick.choice([*(start + m + end for m in middles), start + end[0] + here + end[1:]])
