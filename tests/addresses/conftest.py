import pandas as pd
import pytest

import geoknn as gk

FRENCH = """\
12||Rue de Rivoli|75004|Paris 4e Arrondissement
14||Rue de Rivoli|75004|Paris 4e Arrondissement
12|bis|Rue de Rivoli|75004|Paris 4e Arrondissement
12|t|Rue de Rivoli|75004|Paris 4e Arrondissement
5||Boulevard Richard Lenoir|75011|Paris 11e Arrondissement
7|b|Rue du Faubourg Saint-Antoine|75011|Paris 11e Arrondissement
3||Avenue du Général Leclerc|75014|Paris 14e Arrondissement
9||Rue d'Alésia|75014|Paris 14e Arrondissement
2||Rue du Huit Mai 1945|75010|Paris 10e Arrondissement
4||Rue La Fayette|75010|Paris 10e Arrondissement
6||Boulevard Henri IV|75004|Paris 4e Arrondissement
8||Avenue Victor Hugo|75116|Paris 16e Arrondissement
1||Rue d'Auteuil|75016|Paris 16e Arrondissement
1||Avenue de la Porte d'Ivry|75013|Paris 13e Arrondissement
7||Voie A/12|75012|Paris 12e Arrondissement
11|p3|11P3 Rue Saint-Blaise|75020|Paris 20e Arrondissement
3||Rue Albert|75013|Paris 13e Arrondissement
20||Avenue Jean Jaurès|75019|Paris 19e Arrondissement
20||Rue Poulet|75018|Paris 18e Arrondissement
21||Rue Puget|75018|Paris 18e Arrondissement
30||Rue de Paris|93100|Montreuil
1||Place du Cœur|92200|Neuilly-sur-Seine
1||Rue de l'Église|21320|Châteauneuf
9||Rue de l'Église|21320|Châteauneuf
1||Rue de l'Église|21320|Commarin
5||Rue de l'Église|21320|Commarin
15||Rue de l'Église|21320|Commarin
2||Cours Sablon|63000|Clermont-Ferrand
"""
AMERICAN = """\
1123|N Main St||Springfield|IL|62701
123|S Main St||Springfield|IL|62701
123|S Main St||Springfield|MA|01103
40|Oak Ave||Springfield|IL|62701
40|Oak Ct||Springfield|IL|62701
41|Elm St||Springfield|IL|62701
41 1/2|Elm St||Springfield|IL|62701
43A|Elm St||Springfield|IL|62701
50|Vine St||Springfield|IL|62701
60|21st St||Springfield|IL|62701
60|5th Ave||Springfield|IL|62701
70|St Mary's Rd||Springfield|IL|62701
80|Dr Martin Luther King Jr Blvd||Springfield|IL|62701
90|McMahon Dr||North Highlands|CA|95660
100|Westlake Pkwy|1|Sacramento|CA|95835
100|Westlake Pkwy|2B|Sacramento|CA|95835
1600|Pennsylvania Ave NW||Washington|DC|20500
200|E St||Sacramento|CA|95835
300|Northridge Dr||Sacramento|CA|95835
37-10|30th Ave||Astoria|NY|11103
500|Highway 50||Sacramento|CA|95835
10|Downing Street||London||SW1A 2AA
7|Main St||Port Washington|NY|11050
"""


def located(text, columns):
    """A book whose rows are 50 m apart, and whose towns are 20 km apart."""
    frame = pd.DataFrame([line.split("|") for line in text.splitlines()], columns=columns)
    town = frame.iloc[:, 3:].agg(" ".join, axis=1).str.replace(r"^75.*", "", regex=True)
    return frame.assign(lat=40 + 0.2 * pd.factorize(town)[0], lon=2 + 0.0005 * frame.index)


@pytest.fixture(scope="session")
def french_rows():
    return located(FRENCH, ["numero", "rep", "nom_voie", "code_postal", "nom_commune"])


@pytest.fixture(scope="session")
def american_rows():
    return located(AMERICAN, ["NUMBER", "STREET", "UNIT", "CITY", "REGION", "POSTCODE"])


@pytest.fixture(scope="session", params=["columns", "one column"])
def french(request, french_rows):
    rows = french_rows
    if request.param == "one column":
        start = rows["numero"] + " " + rows["rep"] + " " + rows["nom_voie"]
        whole = start + " " + rows["code_postal"] + " " + rows["nom_commune"]
        rows = rows[["lat", "lon"]].assign(adresse=whole)
    return gk.AddressBook(rows)


@pytest.fixture(scope="session", params=["columns", "one column", "no commas"])
def american(request, american_rows):
    rows = american_rows
    if request.param != "columns":
        comma = ", " if request.param == "one column" else " "
        unit = (" Apt " + rows["UNIT"]).where(rows["UNIT"] != "", "")
        place = rows["CITY"] + comma + rows["REGION"] + " " + rows["POSTCODE"]
        whole = rows["NUMBER"] + " " + rows["STREET"] + unit + comma + place
        rows = rows[["lat", "lon"]].assign(address=whole)
    return gk.AddressBook(rows)
