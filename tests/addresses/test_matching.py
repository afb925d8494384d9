"""Typed addresses and the row of the books in conftest.py that each means, or its status."""

import pytest

FRENCH = {
    "12 Rue de Rivoli, 75004 Paris": 0,
    "12, RUE DE RIVOLI": 0,
    "12 r. rivoli paris": 0,
    "12rue de Rivoli - 75 004 PARIS (France)": 0,
    "n° 12 rue de Rivoli à Paris": 0,
    "12 rue de Rivoli Paris 4ème": 0,
    "12 rue de Rivoli, Paris IV": 0,
    "12 rue de Rivoli Paris IVe": 0,
    "12 rue de Rivoli Paris 4 ème": 0,
    "12 rue de Rivoli 75004Paris": 0,
    "12 rue de Rivoli, F-75004 Paris": 0,
    "12 rue de Rivoli, 75181 Paris Cedex 04": 0,
    "12 rue de Rivoli bât. B esc 2, 3e étage porte gauche, 75004 Paris": 0,
    "Appt 14, 12 rue de Rivoli": 0,
    "3ème étage, 12 rue de Rivoli": 0,
    "Résidence Les Lilas\n12 rue de Rivoli\n75004 Paris": 0,
    "12 rue de Rivoli résidence Les Lilas 75004 Paris": 0,
    "chez Mme Durand 12 rue de Rivoli": 0,
    "Rue de Rivoli 12, 75004 Paris": 0,
    "12-14 rue de Rivoli": 0,
    "12 rue de Rivloi, Pairs": 0,
    "12 Rivoli": 0,
    "12bis rue de Rivoli": 2,
    "12 B, rue de Rivoli": 2,
    "12, bis rue de Rivoli": 2,
    "12 ter rue de Rivoli": 3,
    "5 bd Richard-Lenoir": 4,
    "5 boulevrad Richard Lenoir": 4,
    "7 bis rue du Fbg St-Antoine": 5,
    "3 av. du Gal Leclerc": 6,
    "9 rue d’Alesia": 7,
    "9 RUE D ALESIA": 7,
    "9 rue dalésia": 7,
    "2 rue du 8 mai 1945 75010 Paris": 8,
    "4 rue Lafayette": 9,
    "6 bd Henri 4": 10,
    "8 av Victor Hugo 75016 Paris": 11,
    "1 AV DE LA PORTE D IVRY": 13,
    "7 voie A/12": 14,
    "11 p3 rue Saint-Blaise": 15,
    "11 p3 11P3 Rue Saint-Blaise": 15,
    "20 av J. Jaurès": 17,
    "30 rue de Paris": 20,
    "30 rue de Paris Montreuil": 20,
    "1 pl du Coeur 92200 Neuilly": 21,
    "1 rue de l'église, 21320 Chateauneuf": 22,
    "15 rue de l'église": 26,
    "13 rue de Rivoli": "unknown_number",
    "14 bis rue de Rivoli": "unknown_number",
    "12 quater rue de Rivoli": "unknown_number",
    "7 rue du Faubourg Saint-Antoine": "unknown_number",
    "5 rue de l'église, 21320 Châteauneuf": "unknown_number",
    "5 Rue Richard Lenoir": "unknown_street",
    "20 rue Boulet": "unknown_street",
    "20 rue du Poulot": "unknown_street",
    "2 cour Sablon": "unknown_street",
    "6 bd Henri VI": "unknown_street",
    "2 rue du 9 mai 1945": "unknown_street",
    "7 voie D/12": "unknown_street",
    "3 rue Albert Einstein 75013 Paris": "unknown_street",
    "12 rue de Rivoli, 75011 Paris": "unknown_street",
    "12 rue de Rivoli, Paris 11e": "unknown_street",
    "12 rue de Rivoli Lyon": "unknown_street",
    "12 rue de Rivoli, Lyon": "unknown_place",
    "Lyon, 12 rue de Rivoli": "unknown_place",
    "12 rue de Rivoli 69001": "unknown_place",
    "15 rue de l'église, 21320 Créancey": "unknown_place",
    "1 rue de l'église 21320": "ambiguous",
    "5 rue de l'église": "ambiguous",
    "20 rue Pouget": "ambiguous",
    "rue de Rivoli, 75004 Paris": "no_number",
    "rue du Huit Mai 1945": "no_number",
    "": "no_address",
    "12": "no_address",
    "12 rue " * 60: "no_address",
}
AMERICAN = {
    "1123 North Main Street": 0,
    "123 s. main st., springfield, illinois": 1,
    "123 South Main Street Springfield IL 62701-1234 USA": 1,
    "123 S Main St, Springfield MA": 2,
    "123 S Main St 1103": 2,
    "123 Soutth Mian St, 62701": 1,
    "40 Oak Avenue": 3,
    "40 Oak Ct": 4,
    "41 Elm": 5,
    "41 Elm St #4": 5,
    "#41 Elm St": 5,
    "Apt 4 41 Elm St": 5,
    "4/41 Elm St": 5,
    "Jo Smith, 41 Elm St, 2nd Floor, Springfield": 5,
    "41 Elm St Jerome IL 62701": 5,
    "41½ Elm St": 6,
    "43 A Elm St": 7,
    "43-a Elm St": 7,
    "60 Twenty-First Street": 9,
    "60 Fifth Avenue": 10,
    "70 Saint Marys Road": 11,
    "80 Doctor MLK Boulevard": 12,
    "90 Mc Mahon Dr North Highlands": 13,
    "90 McMahon Drive N Highlands CA": 13,
    "100 Westlake Parkway Unit 1": 14,
    "100 Westlake Pkwy, Apt. #2-B, Sacremento": 15,
    "1600 Pennsylvania Avenue, N.W., Washington, D.C.": 16,
    "200 E Street": 17,
    "37-10 30 Ave, Astoria, New York": 19,
    "500 Hwy 50": 20,
    "10 Downing St London SW1A2AA": 21,
    "7 Main St, Port Washington": 22,
    "123 N Main St": "unknown_number",
    "43 Elm St": "unknown_number",
    "37 30th Ave": "unknown_number",
    "123 Main St, Springfield, IL": "unknown_street",
    "123 Main St S, 62701": "unknown_street",
    "41 N Elm St": "unknown_street",
    "41 Elm St N": "unknown_street",
    "41 Elm St NE, Springfield": "unknown_street",
    "41 Elm St, SW": "unknown_street",
    "41 Elm Ave": "unknown_street",
    "41 Elm Ct": "unknown_street",
    "41 Elm St Extension, 62701": "unknown_street",
    "41 Elk St": "unknown_street",
    "40 Oak": "unknown_street",
    "50 Pine St": "unknown_street",
    "7 Maine St": "unknown_street",
    "60 6th Ave": "unknown_street",
    "60 12th St": "unknown_street",
    "200 F St": "unknown_street",
    "300 Southridge Dr": "unknown_street",
    "500 Highway 51": "unknown_street",
    "1600 Pennsylvania Ave SW": "unknown_street",
    "1600 Pennsylvania Ave": "unknown_street",
    "41 Elm St, Springfield, MA": "unknown_street",
    "41 Elm St, Chicago": "unknown_place",
    "123 S Main St, Springfield": "ambiguous",
    "Elm St, Springfield IL 62701": "no_number",
}


def outcomes(book, texts):
    found = book.match(list(texts))
    answers = found["book_row"].astype(object).where(found["status"] == "ok", found["status"])
    return dict(zip(texts, answers, strict=True))


def test_french(french):
    assert outcomes(french, FRENCH) == FRENCH


def test_american(american):
    assert outcomes(american, AMERICAN) == AMERICAN


@pytest.mark.parametrize("text", ["Rue Richard Lenoir", "5 rue Richard Lenoir, Paris"])
def test_another_street_type_is_only_a_candidate(french, text):
    (row,) = french.match(text).itertuples()
    assert row.status != "ok"
    assert "Boulevard Richard Lenoir" in row.candidates


def test_another_number_is_only_a_candidate(american):
    found = american.match("123 N Main St")
    assert found[["lat", "lon", "matched_address", "score"]].isna().all(axis=None)
    assert found.loc[0, "candidates"].startswith("1123 N Main St")


def test_each_assumption_lowers_the_score(french):
    texts = [
        "5 BD RICHARD LENOIR",
        "5 bd de Richard Lenoir",
        "5 bd Ricard Lenoir",
        "5 bd Ricard Lenior",
    ]
    assert french.match(texts)["score"].tolist() == [1, 0.98, 0.9, 0.8]
